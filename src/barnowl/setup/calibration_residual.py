"""What a body leaves unexplained, as a Gaussian process over direction for each microphone and frequency."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from barnowl.arrays.calibrated import STEP_HZ, Measurements, likeness, normalized
from barnowl.arrays.calibrated_body import Body, Complexes
from barnowl.arrays.directions import Floats

_REACHES = (0.5, 1.0, 2.0)  # of `likeness`
# How much the residual varies with direction, over the noise of a measurement of weight 1. At 0 it is only a filter
# for each microphone.
_VARIANCES = np.array([0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0])
_FILTER_VARIANCE = 10.0  # of that filter, likewise
_FIRST_REACH, _FIRST_VARIANCE, _ALIGNING_ROUNDS = 1.0, 1.0, 2
_SMOOTHING_HZ = 150.0  # a body's echoes come within 1 ms; the room's come later, and ripple faster than this
_TRIAL_COUNT, _TRIALS_POOLED = 32, 1.5  # frequencies at which the variances are tried
_SHADOW_POWER = 0.03  # a ratio to the body's response means little where that is fainter


@dataclass(frozen=True, eq=False)
class Residual:
    """
    Attributes:
        precision: (freq, recording, recording) K⁻¹, where K is the covariance of the targets.
        pulls: (freq, recording, mic) K⁻¹y, where y is each measurement over the body's response, less 1.
        variances: (freq,).
    """

    reach: float
    variances: Floats
    precision: Floats
    pulls: NDArray[np.complex128]

    @staticmethod
    def solved(directions: Floats, targets: Complexes, weights: Floats, reach: float, variances: Floats) -> Residual:
        """For targets (freq, recording, mic) and their weights (freq, recording)."""
        covariance = variances[:, None, None] * likeness(directions, directions, reach)[:, :-1] + _FILTER_VARIANCE
        precision = np.linalg.inv(covariance + np.eye(len(directions)) / (weights[..., None] + 1e-9))
        return Residual(reach, variances, np.asarray(precision, np.float64), precision @ targets)

    def coefficients(self, without: int | None = None) -> Complexes:
        """As `Calibrated.residual`; or what it would be if one recording had not been made."""
        pulls = self.pulls
        if without is not None:
            shares = self.precision[:, :, without] / self.precision[:, without, without, None]
            pulls = pulls - shares[..., None] * pulls[:, None, without]
        filters = 1 + _FILTER_VARIANCE * pulls.sum(1, keepdims=True)
        return np.concatenate([self.variances[:, None, None] * pulls, filters], axis=1, dtype=np.complex64)

    @property
    def held_out_errors(self) -> NDArray[np.complex128]:
        """(freq, recording, mic) each target, less what the others predict for it."""
        return np.asarray(self.pulls / self.precision.diagonal(0, 1, 2)[..., None])


def fit_residual(body: Body, measured: Measurements) -> tuple[Residual, float]:
    """The reach, and the variance at each frequency, that best predict each recording from the others; and the mean
    mismatch of those predictions."""
    base = normalized(body.transfer(measured.directions, measured.frequencies_hz))
    bins, directions = np.arange(base.shape[-1]), measured.directions
    targets, weights = _targets(measured, base, base)
    for _ in range(_ALIGNING_ROUNDS):
        first = Residual.solved(directions, targets, weights, _FIRST_REACH, np.full(len(bins), _FIRST_VARIANCE))
        correction = likeness(directions, directions, _FIRST_REACH) @ first.coefficients()
        targets, weights = _targets(measured, base, normalized(base * np.moveaxis(correction, 0, -1)))

    heard = np.flatnonzero(measured.weights.any(0))
    tried = np.unique(np.linspace(heard[0], heard[-1], _TRIAL_COUNT).round().astype(int))

    def mismatch(reach: float, variance: float) -> Floats:
        trial = Residual.solved(directions, targets[tried], weights[tried], reach, np.full(len(tried), variance))
        predicted = base[..., tried] * np.moveaxis(1 + targets[tried] - trial.held_out_errors, 0, -1)
        smoothed = base[..., tried] * np.moveaxis(1 + targets[tried], 0, -1)
        return np.asarray((weights[tried].T * (1 - matches(predicted, smoothed))).sum(0))

    pooled = gaussian_filter1d([[mismatch(reach, v) for v in _VARIANCES] for reach in _REACHES], _TRIALS_POOLED)
    best = int(pooled.min(1).sum(1).argmin())
    steps = np.interp(bins, tried, gaussian_filter1d(pooled[best].argmin(0).astype(float), 1))
    variances = np.interp(steps, np.arange(len(_VARIANCES)), _VARIANCES)
    residual = Residual.solved(directions, targets, weights, _REACHES[best], variances)
    predicted = base * np.moveaxis(1 + targets - residual.held_out_errors, 0, -1)
    return residual, float(np.average(1 - matches(predicted, measured.transfer), weights=measured.weights))


def matches(a: NDArray[np.complexfloating], b: NDArray[np.complexfloating]) -> Floats:
    """(..., freq) |aᴴb|²/(‖a‖²‖b‖²) for (..., mic, freq)."""
    powers = (np.abs(a) ** 2).sum(-2) * (np.abs(b) ** 2).sum(-2)
    return np.asarray(np.abs((a.conj() * b).sum(-2)) ** 2 / (powers + 1e-20), np.float64)


def _targets(measured: Measurements, base: Complexes, expected: Complexes) -> tuple[Complexes, Floats]:
    """h/base − 1 as (freq, recording, mic), smoothed over frequency, and its weights (freq, recording).

    A measurement has no common phase of its own, so it takes the one that brings it nearest to what is expected.
    """
    aligned = measured.transfer * np.exp(1j * np.angle((measured.transfer.conj() * expected).sum(1, keepdims=True)))
    ratios = (aligned - base) * base.conj() / (np.abs(base) ** 2 + _SHADOW_POWER)
    width = _SMOOTHING_HZ / STEP_HZ
    weights = gaussian_filter1d(measured.weights.astype(np.float64), width)
    smooth = gaussian_filter1d(ratios * measured.weights[:, None], width) / (weights[:, None] + 1e-9)
    smooth[..., -1] = 0
    return np.moveaxis(smooth, -1, 0).astype(np.complex64), weights.T
