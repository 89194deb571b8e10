"""Weighted prediction error (Nakatani et al. 2010): subtract the late reverberation that past frames predict."""

from __future__ import annotations

from typing import NamedTuple

from barnowl.conditioning.subspace import Subspace
from barnowl.kernels.bands import Prepared, prepare, restore, subtract
from barnowl.kernels.linear import transform
from barnowl.kernels.regression import predict
from barnowl.kernels.tensors import Tensor, identity, namespace
from barnowl.stft import Stft

_WINDOW_S, _OVERLAP = 0.064, 4
_TAPS = 10  # frames, which span 160 ms
_FULL_TAPS_HZ = 8000.0  # above, sounds are brief and air soon absorbs them, so half the taps do as well
_DIMENSIONS = 4  # that predict; more of them mostly cancel the speech itself
_LEAST_FRAMES_A_TAP = 4  # with fewer frames for each coefficient, the fit would predict the sources themselves

_PROBED_HZ, _PROBED_STEP, _PROBE_TAPS = (180.0, 4200.0), 4, 4  # every fourth bin of speech's band is enough to judge by
_LOUD_OVER_FLOOR = 5.0


class Tuning(NamedTuple):
    delay: int  # frames of 16 ms; what follows a sound sooner is kept
    least_power: float  # of a bin's mean: quieter points weigh no more than this


# Sources are easiest to tell apart without their early echoes too, even though that takes some of their own sound.
FOR_SEPARATING, FOR_LISTENING = Tuning(2, 0.1), Tuning(3, 1e-3)


def dereverberated(signals: Tensor, rate: int, tuning: Tuning = FOR_SEPARATING) -> Tensor:
    """(mic, sample), in and out. A first round finds the dry power, whose inverse weighs the second."""
    stft = Stft.lasting(_WINDOW_S, _OVERLAP, rate)
    xp, spectra = namespace(signals), prepare(stft.analyze(signals))
    subspace = Subspace.of(spectra, _DIMENSIONS)
    frames, size, _ = subspace.points.shape
    taps = min(_TAPS, frames // (size * _LEAST_FRAMES_A_TAP))
    if taps == 0:
        return signals

    fit = _Fit(subspace, taps, tuning, stft.bins_up_to(_FULL_TAPS_HZ))
    spectra = fit.unpredicted(spectra, fit.unpredicted_power())
    spectra = restore(spectra)  # under one name, so that a large array's spectra are never held three times
    return stft.synthesize(xp.moveaxis(spectra, 1, 0), signals.shape[1])


def reverberant_share(spectra: Tensor, stft: Stft) -> float:
    """How much of the loud points' power the frames before them predict, beyond chance: about 0.03 in a dry room,
    and 0.15 to 0.4 in a live one. spectra: (frame, mic, freq), of which a few bins are looked at."""
    lowest, highest = (min(stft.bins_up_to(frequency_hz), spectra.shape[2]) for frequency_hz in _PROBED_HZ)
    xp, subspace = namespace(spectra), Subspace.of(prepare(spectra[..., lowest:highest:_PROBED_STEP]), _DIMENSIONS)
    frames, size, _ = subspace.points.shape
    if frames < _PROBE_TAPS * size * _LEAST_FRAMES_A_TAP:
        return 0.0
    weights = xp.astype(subspace.power > _LOUD_OVER_FLOOR * subspace.floor, xp.float32) / (
        subspace.power + FOR_SEPARATING.least_power
    )
    left, whole = (
        float(xp.sum(weights * (power - subspace.floor)))
        for power in (_Fit(subspace, _PROBE_TAPS, FOR_SEPARATING).unpredicted_power(), subspace.power)
    )
    return 1 - left / whole - _PROBE_TAPS * size / frames if whole > 0 else 0.0


class _Fit(NamedTuple):
    subspace: Subspace
    taps: int
    tuning: Tuning
    full_bins: int | None = None

    def unpredicted(self, targets: Prepared, power: Tensor) -> Prepared:
        points, weights = self.subspace.points, prepare(1 / (power + self.tuning.least_power))
        predicted = predict(points, targets, weights, self.tuning.delay, self.taps, full_bins=self.full_bins)
        return subtract(targets, predicted)

    def unpredicted_power(self) -> Tensor:
        """(frame, freq) after one round."""
        power, (_, size, bins) = self.subspace.power, self.subspace.points.shape
        unchanged = namespace(power).broadcast_to(identity(size, power), (size, size, bins))
        return restore(transform(prepare(unchanged), self.unpredicted(self.subspace.points, power))[1])
