"""Two looks at each frame of an echo: at which lag it follows the playback, and whether its path has changed."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, empty_lanes, floats, prepare
from barnowl.kernels.compiler import kernel
from barnowl.kernels.echo import ERROR, PLAYED, UNCERTAINTY, Estimate, zero_bands
from barnowl.kernels.lanes import LANES, abs2, conj, join, lane_sum, maximum, splat, sqrt
from barnowl.kernels.tensors import TINY

KEPT = 0.98  # of the lags' sums, from one frame to the next
COHERENT_BINS, TOLERATED_ERROR = 41, 0.03
# Only bins tell whose echo stands well above its uncertainty, and is not far below the latest loud ones.
SURE_OVER_UNCERTAINTY, TELLING_SHARE, LOUDNESS_DECAY = 3.0, 3e-3, 0.98
LEAST_TRUST = 0.1  # so that a frame with few telling bins shows less of a slip

_PLAYED_COUNT = len(PLAYED)


class LagSums:
    """Sums the phase differences z between the microphones' mean and the playback, for each lag and these bins."""

    def __init__(self, lag_count: int, bins: slice) -> None:
        self._first, self._newest = bins.start // LANES, 0
        self._is_used = prepare(np.arange(bins.stop) >= bins.start)
        self._played, self._sums = (zero_bands(COMPLEX, bins.stop, lag_count, 2) for _ in range(2))
        self._weights, self._chance = np.zeros((2, lag_count))
        self._totals = empty_lanes(REAL, lag_count)

    def scores(self, frame: Bands, faint_power: float) -> NDArray[np.float64]:
        """(lag,) Σ_f |Σ_t z|² / (1 + Σ_f Σ_t |z|²) after this frame. Fainter points of the playback count for less."""
        self._newest, scores = (self._newest + 1) % len(self._chance), np.empty(len(self._chance))
        state = self._played.lanes, self._sums.lanes, self._weights, self._chance, self._totals
        _score_lags(frame.lanes, faint_power + TINY, self._first, self._is_used.lanes, self._newest, *state, scores)
        return scores

    def forget(self) -> None:
        floats(self._sums)[:], self._chance[:] = 0, 0


class ErrorWatch:
    """Compares the error with the echo, in these bins."""

    def __init__(self, mic_count: int, bins: slice) -> None:
        runs = (np.arange(bins.stop) - bins.start) // COHERENT_BINS
        self._first, self._runs = bins.start // LANES, prepare(runs == np.arange(runs[-1] + 1)[:, None])
        self._bins = prepare(np.arange(bins.stop) * (runs >= 0))
        self._loudness, self._sums = zero_bands(REAL, bins.stop), empty_lanes(COMPLEX, runs[-1] + 1, mic_count)

    def see(self, heard: Bands, estimate: Estimate) -> tuple[float, float]:
        """The coherence, 0 to 1: how far the error keeps one angle to the echo over runs of neighbouring bins. And the
        slip: the radians by which the true echo turns ahead of the estimate from one bin to the next."""
        found = np.empty(2)
        state = self._first, self._runs.lanes, self._bins.lanes, self._loudness.lanes, self._sums
        _compare(heard.lanes, estimate.echo.lanes, estimate.powers.lanes, *state, found)
        return float(found[0]), float(found[1])


@kernel
def _score_lags(
    frame: Lanes,
    faint_power: float,
    first: int,
    is_used: Lanes,
    newest: int,
    played: Lanes,
    sums: Lanes,
    weights: NDArray[np.float64],
    chance: NDArray[np.float64],
    totals: Lanes,
    scores: NDArray[np.float64],
) -> None:
    """`played` and `weights` are rings, of the playback's unit phasors and of their summed power."""
    mics, weight = frame.shape[1] - _PLAYED_COUNT, splat(0.0)
    for lag in range(len(totals)):
        totals[lag] = splat(0.0)
    for band in range(first, len(is_used)):
        heard = join(0.0, 0.0)
        for m in range(mics):
            heard += frame[band, m]
        heard /= sqrt(abs2(heard)) + TINY
        for channel in range(2):
            point = frame[band, mics + channel] * is_used[band]
            played[band, newest, channel] = point = conj(point) / sqrt(abs2(point) + faint_power)
            weight += abs2(point)
            for lag in range(len(totals)):
                total = sums[band, lag, channel] * KEPT + played[band, newest - lag, channel] * heard
                sums[band, lag, channel] = total
                totals[lag] += abs2(total)
    weights[newest] = lane_sum(weight)
    for lag in range(len(totals)):
        chance[lag] = KEPT * KEPT * chance[lag] + weights[newest - lag]
        scores[lag] = lane_sum(totals[lag]) / (chance[lag] + 1)


@kernel
def _compare(
    heard: Lanes,
    echoes: Lanes,
    powers: Lanes,
    first: int,
    runs: Lanes,
    bins: Lanes,
    loudness: Lanes,
    sums: Lanes,
    found: NDArray[np.float64],
) -> None:
    """`runs` is 1 where a bin belongs to a run, and `bins` holds the numbers of those that do."""
    run_count, mics = sums.shape
    slip = leverage = splat(0.0)
    for run in range(run_count):
        for m in range(mics):
            sums[run, m] = join(0.0, 0.0)
    for band in range(first, len(bins)):
        power = ahead = splat(0.0)
        for m in range(mics):
            power += abs2(echoes[band, m]) / mics
        loudness[band] = maximum(LOUDNESS_DECAY * loudness[band], power)
        padded = power + TELLING_SHARE * loudness[band] + SURE_OVER_UNCERTAINTY * powers[band, UNCERTAINTY]
        error_power = powers[band, ERROR] + TINY
        scale = 1.0 / (sqrt(error_power + TOLERATED_ERROR * padded) * sqrt(padded + TINY) * COHERENT_BINS)
        for m in range(mics):
            product = (heard[band, m] - echoes[band, m]) * conj(echoes[band, m])
            ahead += product.imag / mics
            for run in range(run_count):
                sums[run, m] += product * scale * runs[band, run]
        slip += ahead / (error_power + padded) * bins[band]
        leverage += (power / (error_power + padded) + LEAST_TRUST) * bins[band] * bins[band]
    found[0], found[1] = 0.0, lane_sum(slip) / lane_sum(leverage)
    for run in range(run_count):
        for m in range(mics):
            real, imag = lane_sum(sums[run, m].real), lane_sum(sums[run, m].imag)
            found[0] += (real * real + imag * imag) / (run_count * mics)
