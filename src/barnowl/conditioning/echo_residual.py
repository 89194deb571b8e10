"""Replace what a linear filter leaves of an echo by noise that comes from nowhere.

The methods find a source however faint it is, so a residual 40 dB down would still be reported. A point is kept or
replaced on all microphones alike, which leaves the directions of what is kept as they were.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.conditioning.echo_path import Estimate
from barnowl.kernels.echo import Singles, Spectra
from barnowl.kernels.tensors import TINY, squared_magnitude

_DECAY = 0.7  # of the echo's power from frame to frame, as in a room whose RT60 is 0.6 s
# The filter errs beside each loud bin, and distortion carries the echo's power into every bin.
_BESIDE, _SPREAD = np.array([0.1, 0.2, 0.4, 0.5, 1, 0.5, 0.4, 0.2, 0.1], np.float32) / 2, 0.1
# The leak is the residual's share of that power. A talker only adds to it, so a low quantile is followed.
_FIRST_LEAK, _LEAK_RANGE, _LEAK_QUANTILE, _LEAK_STEP = 5e-4, (2e-4, 3e-3), 0.1, 0.15
_GROUP_BINS = 16  # share a leak
_OVER_LEAK, _OVER_UNCERTAINTY = 3.0, 0.5  # a point this many times louder than expected is the room's own
# One that comes from the loudspeaker's side must be louder still, and reach this share of the echo's power.
_ALIGNED_RISE, _ALIGNED_SHARE = 3.0, 0.005
_OVER_SPILL, _MOST_SPILL, _OVER_FLOOR, _SIGNATURE_KEPT = 3.0, 0.15, 2.0, 0.98
# A frame holds nobody if few of its points come from elsewhere or are this far over their limit. All of it then goes.
_CLEAR_SHARES, _ALIGNED_CLEAR, _EMPTY_FRAME_RISE, _PRESENCE_DECAY = (0.01, 0.03), 60.0, 400.0, 0.85
# Low frequencies hold most of a voice and tell little of a direction, so the limits fade in.
_FADE_HZ, _LEAST_FADE = (250.0, 700.0), 0.1
_SMOOTHING, _FLOOR_RISE, _FLOOR_BIAS = 0.2, 1.005, 1.5  # the floor is the least smoothed power, rising 1 dB a second
_NOISE_GAIN = 2.0  # for each of two parts; four overlapping frames of unrelated noise add up to a quarter of its power
_FIRST_FRAMES = 8  # may lie partly before the first sample


class Residual:
    def __init__(self, mic_count: int, frequencies_hz: NDArray[np.float64]) -> None:
        bin_count, self._fade = len(frequencies_hz), np.interp(frequencies_hz, _FADE_HZ, (_LEAST_FADE, 1)) ** 2
        self._groups = np.arange(bin_count) // _GROUP_BINS
        self._leaks = np.full(self._groups[-1] + 1, _FIRST_LEAK)
        self._reach, self._smoothed, self._floor, self._echo_sum, self._spill_sum = np.zeros((5, bin_count), np.float32)
        self._signature = np.full((mic_count, bin_count), mic_count**-0.5, np.complex64)
        self._frame_count, self._presence = 0, 0.0
        self._random = np.random.default_rng(0)

    def without(self, error: Spectra, estimate: Estimate) -> Spectra:
        """(mic, freq), from the microphones less the estimated echo."""
        mic_powers = squared_magnitude(error)
        power = mic_powers.mean(0)
        if not power.any():
            return error
        floor = self._follow_floor(power)
        spread = np.convolve(estimate.reach, _BESIDE, "same") + _SPREAD * estimate.reach.mean()
        self._reach = np.maximum(_DECAY * self._reach, spread)
        leaked = self._leaks[self._groups].astype(np.float32) * self._reach
        self._follow_leaks(power > leaked, leaked > floor)
        limit = _OVER_LEAK * leaked + _OVER_UNCERTAINTY * estimate.uncertainty
        is_aligned = self._is_aligned(error, power, _OVER_FLOOR * floor + limit, estimate.echo)
        aligned_limit = np.maximum(_ALIGNED_RISE * limit, _ALIGNED_SHARE * self._reach)
        is_clear = ~is_aligned | (power > _ALIGNED_CLEAR * aligned_limit + _OVER_FLOOR**2 * floor)
        clear_share = np.mean(is_clear & (power > _OVER_FLOOR**2 * floor))
        self._presence = max(_PRESENCE_DECAY * self._presence, float(clear_share))
        rise = np.interp(self._presence, _CLEAR_SHARES, (1, 0)) ** 4 * _EMPTY_FRAME_RISE
        limit = np.maximum(np.where(is_aligned, aligned_limit, limit), rise * aligned_limit) * self._fade
        kept = np.clip(2 * power / (limit + TINY) - 1, 0, 1)
        # Each microphone gets its own share of the noise, so that a dead one stays silent.
        totals = mic_powers.sum(1, keepdims=True)
        noise_power = (1 - kept**2) * np.minimum(floor, self._smoothed) * (_NOISE_GAIN * totals / totals.mean())
        noise = self._random.standard_normal((len(error), 2 * len(power)), np.float32).view(np.complex64)
        return np.asarray(kept * error + np.sqrt(noise_power) * noise, np.complex64)

    def _is_aligned(self, error: Spectra, power: Singles, slack: Singles, echo: Spectra) -> NDArray[np.bool_]:
        """(freq,) whether no more of a point lies off the echo's signature than the slack and the echo's spill explain.

        The signature is the principal eigenvector of the echo's covariance, by one power iteration a frame.
        """
        along = (self._signature.conj() * echo).sum(0)
        echo_power = squared_magnitude(echo).sum(0)
        self._echo_sum = _SIGNATURE_KEPT * self._echo_sum + echo_power
        self._spill_sum = _SIGNATURE_KEPT * self._spill_sum + echo_power - squared_magnitude(along)
        share = 1 / (self._echo_sum + TINY)
        self._signature += (echo * along.conj() - self._signature * squared_magnitude(along)) * share
        self._signature /= np.sqrt(squared_magnitude(self._signature).sum(0))
        across = power - squared_magnitude((self._signature.conj() * error).sum(0)) / len(error)
        return np.asarray(across < np.minimum(_OVER_SPILL * self._spill_sum * share, _MOST_SPILL) * power + slack)

    def _follow_floor(self, power: Singles) -> Singles:
        self._frame_count += 1
        self._smoothed += max(_SMOOTHING, 1 / self._frame_count) * (power - self._smoothed)
        risen = _FLOOR_RISE * self._floor + TINY if self._frame_count > _FIRST_FRAMES else np.inf
        self._floor = np.minimum(risen, self._smoothed)
        return _FLOOR_BIAS * self._floor

    def _follow_leaks(self, is_above: NDArray[np.bool_], is_telling: NDArray[np.bool_]) -> None:
        steps = np.bincount(self._groups, (is_above - (1 - _LEAK_QUANTILE)) * (is_telling | ~is_above))
        self._leaks = np.clip(self._leaks * np.exp(_LEAK_STEP / _GROUP_BINS * steps), *_LEAK_RANGE)
