"""Fitting a `Body` to measurements: where the microphones really are, and how round a thing they sit in."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from barnowl.arrays.calibrated import Measurements
from barnowl.arrays.calibrated_body import Body, Complexes
from barnowl.arrays.directions import Floats, far_places, mounting_rotation
from barnowl.arrays.free_field import FreeField

_MOST_RECORDINGS, _FREQUENCY_COUNT = 36, 48  # are plenty for a few numbers a microphone
# The fit widens its band in steps, to these many cycles across the array, so that it never slips by a whole cycle.
_BAND_CYCLES, _BAND_HZ = (0.8, 4.0), (500.0, 7400.0)
_MOST_ITERATIONS = 60
_OUTLIER_MISMATCH = 0.15  # Cauchy's scale: a recording that matches much worse, as a mislabelled one does, pulls little
_PRIOR_WEIGHT = 1e-4  # the mismatch that is worth one standard deviation of one unknown
# Standard deviations: of the log of the scale and of the radius; of the centre and of a microphone's position as
# shares of the array's spread; of the nearness in 1/m; of the log of a gain; and of a channel's delay in seconds.
_SCALE, _RADIUS, _CENTRE, _POSITION, _NEARNESS, _GAIN, _DELAY_S = 0.2, 0.4, 1.0, 0.15, 0.3, 0.5, 2e-5
_USUAL_NEARNESS = 0.5
_SHARED_COUNT, _NUDGE = 6, 2e-3  # the unknowns that all microphones share are differentiated numerically
_DEPTHS = (0.15, 1.0)  # first guesses at how far behind a flat array the body's centre lies, in spreads

_SCAN_YAWS_DEG, _SCAN_SCALES = np.arange(-175, 181, 5), (1.0, 1.3, 1.7, 0.75, 0.55)
_SCAN_FREQUENCY_COUNT, _SCAN_CYCLES, _SCAN_MICS = 16, 1.5, 8


@dataclass(frozen=True, eq=False)
class Sample:
    """`Measurements` at a few frequencies, with weights that sum to 1 for each recording."""

    directions: Floats
    frequencies_hz: Floats
    transfer: Complexes
    weights: Floats

    @staticmethod
    def of(measured: Measurements, gap_s: float, cycles: float, count: int = _FREQUENCY_COUNT) -> Sample:
        """Up to the frequency that has so many cycles in the gap, and of some recordings if there are very many."""
        heard = np.flatnonzero(measured.weights.any(0))
        last = min(heard[-1], np.searchsorted(measured.frequencies_hz, np.clip(cycles / gap_s, *_BAND_HZ)))
        bins = np.unique(np.linspace(heard[0], last, count).round().astype(int))
        rows = np.unique(np.linspace(0, len(measured.directions) - 1, _MOST_RECORDINGS).round().astype(int))
        weights = measured.weights[rows][:, bins].astype(np.float64) + 1e-9
        return Sample(
            measured.directions[rows],
            measured.frequencies_hz[bins],
            measured.transfer[rows][..., bins],
            weights / weights.sum(1, keepdims=True),
        )


def scan(nominal: FreeField, measured: Measurements, mics: list[int]) -> tuple[Floats, NDArray[np.int64], Floats]:
    """How badly the positions fit when turned by each yaw: the misfit (yaw,), the yaws in degrees, the best scales.

    What is left of a phase between two microphones must be the same from every direction, whatever their gains.
    """
    air = nominal.select(mics[:_SCAN_MICS])
    sample = Sample.of(measured, air.gaps_s.max(), _SCAN_CYCLES, _SCAN_FREQUENCY_COUNT)
    phases = np.exp(1j * np.angle(sample.transfer[:, mics[:_SCAN_MICS]]))
    places = far_places(
        np.concatenate([sample.directions @ mounting_rotation(yaw, None) for yaw in _SCAN_YAWS_DEG.tolist()])
    )
    misfits, others = [], ~np.eye(air.mic_count, dtype=bool)
    for scale in _SCAN_SCALES:
        left = air.steering(places, scale * sample.frequencies_hz).reshape(-1, *phases.shape).conj() * phases
        by_bin = (left * np.sqrt(sample.weights)[:, None]).transpose(0, 3, 2, 1)
        agreement = np.abs(by_bin @ by_bin.conj().swapaxes(2, 3)).sum(1)[:, others].mean(1)
        misfits.append(1 - agreement / len(phases))
    return np.min(misfits, axis=0), _SCAN_YAWS_DEG, np.take(_SCAN_SCALES, np.argmin(misfits, axis=0))


def fit_bodies(nominal: FreeField, measured: Measurements, scale: float) -> list[Body]:
    """The best in free air, and the best that is round. scale: About how much larger the array sounds than it is."""
    offsets_m = nominal.positions_m - nominal.positions_m.mean(0)
    spread_m = float(np.sqrt((offsets_m**2).sum(1).mean()))
    if nominal.symmetry.ambiguity == "none":
        design = np.c_[2 * offsets_m, np.ones(len(offsets_m))]  # ‖p‖² = 2p·c + r² − ‖c‖²
        centres_m = [np.zeros(3), np.linalg.lstsq(design, (offsets_m**2).sum(1))[0][:3]]
    else:
        centres_m = [-depth * spread_m * nominal.symmetry.front for depth in _DEPTHS]
    gap_s = scale * nominal.gaps_s.max()
    samples = [Sample.of(measured, gap_s, cycles) for cycles in _BAND_CYCLES]
    gains = _first_gains(replace(nominal, positions_m=scale * offsets_m), samples[0])
    air = _Unknowns(replace(nominal, positions_m=scale * offsets_m), spread_m, None, gains).fitted(samples)
    # A sphere makes its microphones sound up to 1.5 times as far apart, so the round bodies start smaller.
    smaller = replace(nominal, positions_m=(scale if scale < 1 else max(scale / 1.35, 1)) * offsets_m)
    rounds = [_Unknowns(smaller, spread_m, centre_m, gains).fitted(samples) for centre_m in centres_m]
    return [air[1], min(rounds, key=lambda result: result[0])[1]]


def _first_gains(air: FreeField, sample: Sample) -> Floats:
    """(mic,) each microphone's level, negative if it is inverted."""
    left = sample.transfer * air.steering(far_places(sample.directions), sample.frequencies_hz).conj()
    scatter = np.einsum("df,dif,djf->ij", sample.weights, left, left.conj()).real / len(left)
    principal = np.linalg.eigh(scatter)[1][:, -1]
    return np.asarray(np.sqrt(scatter.diagonal() + 1e-6) * np.where(principal * np.sign(principal).sum() < 0, -1, 1))


@dataclass(frozen=True, eq=False)
class _Unknowns:
    """A body as a vector of departures from a first guess, in standard deviations.

    It holds the scale, the nearness, the radius and the centre, and for each microphone a position, a gain and a delay.
    """

    air: FreeField
    spread_m: float
    centre_m: Floats | None
    gains: Floats

    def body(self, vector: Floats) -> Body:
        (scale, nearness, radius), centre, own = (
            vector[:3],
            vector[3:_SHARED_COUNT],
            vector[_SHARED_COUNT:].reshape(-1, 5),
        )
        start_m, grown = self.air.positions_m, np.exp(_SCALE * scale)
        outward_m = start_m - (0 if self.centre_m is None else self.centre_m + _CENTRE * self.spread_m * centre)
        lengths_m = np.linalg.norm(outward_m, axis=1, keepdims=True)
        return Body(
            air=replace(self.air, positions_m=grown * start_m + _POSITION * self.spread_m * own[:, :3]),
            normals=np.where(lengths_m > 0, outward_m, self.air.symmetry.front) / np.where(lengths_m > 0, lengths_m, 1),
            radius_m=0.0 if self.centre_m is None else float(grown * lengths_m.mean() * np.exp(_RADIUS * radius)),
            nearness=float(abs(_USUAL_NEARNESS + _NEARNESS * nearness)),
            gains=self.gains * np.exp(_GAIN * own[:, 3]),
            delays_s=_DELAY_S * own[:, 4],
        )

    def fitted(self, samples: list[Sample]) -> tuple[float, Body]:
        vector = np.zeros(_SHARED_COUNT + 5 * self.air.mic_count)
        for sample in samples:
            result = minimize(
                self._cost,
                vector,
                args=(sample,),
                jac=True,
                method="L-BFGS-B",
                bounds=[(-8, 8)] * len(vector),
                options={"maxiter": _MOST_ITERATIONS, "ftol": 1e-6, "maxls": 8},
            )
            vector = result.x
        return float(result.fun), self.body(vector)

    def _cost(self, vector: Floats, sample: Sample) -> tuple[float, Floats]:
        """Cauchy's loss of each recording's mismatch Σ w·(1 − |bᴴh|²/(‖b‖²M)), plus the prior; and its gradient."""

        def transfer(at: Floats) -> Complexes:
            return self.body(at).transfer(sample.directions, sample.frequencies_hz)

        b, h, mic_count = transfer(vector), sample.transfer, self.air.mic_count
        power = (b.real**2 + b.imag**2).sum(1, keepdims=True, dtype=np.float64)
        inner = (b.conj() * h).sum(1, keepdims=True, dtype=np.complex128)
        match = np.abs(inner) ** 2 / (power * mic_count)
        mismatch = 1 - (sample.weights * match[:, 0]).sum(1)
        cost = _OUTLIER_MISMATCH * np.log1p(mismatch / _OUTLIER_MISMATCH).mean()

        pull = (sample.weights / (len(b) * (1 + mismatch / _OUTLIER_MISMATCH))[:, None])[:, None]
        slope = 2 * pull / power * (match * b.conj() - inner * h.conj() / mic_count)  # d cost = Re Σ slope·db
        shared = np.zeros(_SHARED_COUNT)
        for index in range(2 if self.centre_m is None else _SHARED_COUNT):
            nudged = transfer(vector + _NUDGE * (np.arange(len(vector)) == index))
            shared[index] = (slope * (nudged - b)).real.sum() / _NUDGE
        by_log = slope * b
        by_delay = by_log.imag @ (2 * np.pi * sample.frequencies_hz)
        by_position = -by_delay.T @ sample.directions / self.air.speed_of_sound_m_s  # as for a plane wave
        own = np.c_[
            _POSITION * self.spread_m * by_position, _GAIN * by_log.real.sum((0, 2)), _DELAY_S * by_delay.sum(0)
        ]
        # Each microphone's own unknowns reach only its share of the mismatch, so their prior shrinks with it.
        prior = _PRIOR_WEIGHT * np.r_[np.ones(_SHARED_COUNT), np.full(own.size, min(1, 8 / mic_count))]
        return float(cost + prior @ vector**2 / 2), np.r_[shared, own.ravel()] + prior * vector
