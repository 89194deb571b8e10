"""One frame of a Kalman filter for the paths from a loudspeaker to the microphones, in each bin.

    y[m] = Σₗ w[m, l]·x[l] + the room's own sound,    with w drifting as a random walk

The microphones share the regressors x and the power of the room's sound, and so one covariance P of the error in w.
Each frame depends on the last, and is too little work to share out, so all the canceller's kernels stay on one thread
of the CPU. tests/test_echo_kernels.py holds their plain forms.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, empty_lanes, floats, prepare
from barnowl.kernels.compiler import kernel
from barnowl.kernels.lanes import LANES, abs2, conj, join, maximum, minimum, multiply_add, splat
from barnowl.kernels.tensors import TINY

Spectra = NDArray[np.complex64]
Singles = NDArray[np.float32]

OVERLAP_DISCOUNT = 2.0  # overlapping frames repeat each other, so each counts as this many times noisier
LEAST_ERROR = 1e-4  # of the echo's power: no filter on frames gets closer, and float32 could not follow one that did
SMOOTHING = 0.3  # the share of the last frame's error in the power of the room's sound
DRIFT = 3e-5  # of a tap's power, in each frame
ONSET_SHARE, ONSET_TAPS = 0.3, 4  # of the direct sound's power, for the frames beside it

MID, SIDE, CUBE = PLAYED = range(3)  # the playback's channels. A frame holds the microphones, and then these
UNCERTAINTY, REACH, ERROR = range(3)


class Estimate(NamedTuple):
    """The echo in one frame.

    Attributes:
        echo: (mic, freq).
        powers: (3, freq), as means over the microphones. `UNCERTAINTY` is the expected power of the echo's error.
            `REACH` is its own power, or that of an onset which is about to come. `ERROR` is that of all that is left.
        is_unsure: Much of the echo may be missing from it.
    """

    echo: Bands
    powers: Bands
    is_unsure: bool = False

    def power(self, kind: int) -> Singles:
        """A view, (band, lane). Lanes past the last bin hold zero."""
        return floats(self.powers)[:, kind]


def zero_bands(dtype: np.dtype[np.void], bin_count: int, *shape: int) -> Bands:
    """(*shape, freq)."""
    bands = Bands(empty_lanes(dtype, -(-bin_count // LANES), *shape), bin_count)
    floats(bands).fill(0)
    return bands


class Paths:
    """At first, only each tap's expected power is known.

    Args:
        prior: (tap,), that power.
        taps: (tap, 2), which channel of the playback each takes, and from how many frames before the newest.
        scale: Of the playback, to bring it to the microphones' level.
    """

    def __init__(
        self, mic_count: int, bin_count: int, prior: NDArray[np.float64], taps: NDArray[np.intp], scale: float
    ) -> None:
        triangle = np.diag(prior).astype(np.complex64)[np.tril_indices(len(prior))]
        self._mic_count, self._scale = mic_count, np.float32(scale)
        self._turn = zero_bands(COMPLEX, bin_count)
        self._state = (
            *(prior.astype(np.float32), np.ascontiguousarray(taps)),
            zero_bands(COMPLEX, bin_count, mic_count, len(prior)).lanes,  # w
            prepare(np.repeat(triangle[:, None], bin_count, axis=1)).lanes,  # P, row by row up to the diagonal
            zero_bands(REAL, bin_count, 2).lanes,  # σ², and the gain Σₗ mean|w|²
            empty_lanes(COMPLEX, 3, max(len(prior), mic_count)),
        )
        self._cosines, self._sines = np.split(floats(self._turn), 2, axis=1)
        self._bins = np.arange(self._cosines.size, dtype=np.float32).reshape(-1, LANES)

    def step(self, heard: Bands, played: Bands, newest: int, turn: float, doubt: float, *, learns: bool) -> Estimate:
        """The echo ŷ = w·x, whose uncertainty is u = xᵀPx̄. Then it learns:

            k = Px̄/(u + σ²),    w ← w + k·(y − ŷ),    P ← P − k·(Px̄)ᴴ + diag(drift·mean|w|² + doubt·prior)

        σ² follows the error itself, so the filter learns from the points that a talker leaves free. P's diagonal does
        not grow past the prior. heard: y, a frame. played: a ring of frames, (frame, channel, freq), whose row `newest`
        is the first tap's. turn: The radians by which x is turned from one bin to the next.
        """
        angles = self._bins * np.float32(turn)
        self._cosines[:], self._sines[:] = np.cos(angles), np.sin(angles)
        echo, powers = heard.like(COMPLEX, self._mic_count), heard.like(REAL, 3)
        given = heard.lanes, played.lanes, newest, self._turn.lanes, self._scale, np.float32(doubt), learns
        _step(*given, echo.lanes, powers.lanes, *self._state)
        return Estimate(echo, powers)


def no_echo(heard: Bands) -> Estimate:
    """The estimate for a frame before any path is known."""
    mic_count = heard.shape[0] - len(PLAYED)
    estimate = Estimate(zero_bands(COMPLEX, heard.bin_count, mic_count), zero_bands(REAL, heard.bin_count, 3))
    parts = floats(heard)[:, :mic_count].reshape(heard.band_count, -1, LANES)
    estimate.power(ERROR)[:] = np.einsum("bml,bml->bl", parts, parts) / mic_count
    return estimate


@kernel
def _step(
    heard: Lanes,
    played: Lanes,
    newest: int,
    turn: Lanes,
    scale: float,
    doubt: float,
    learns: bool,
    echoes: Lanes,
    powers: Lanes,
    prior: Singles,
    taps: NDArray[np.intp],
    weights: Lanes,
    covariance: Lanes,
    levels: Lanes,
    scratch: Lanes,
) -> None:
    """Sums are made with `+=`, whose chain of dependent steps is shorter than that of `multiply_add`."""
    bands, mics, count = weights.shape
    x, spread, errors, each = scratch[0], scratch[1], scratch[2], 1 / mics
    for band in range(bands):
        w, p, ring = weights[band], covariance[band], played[band]
        uncertainty = error_power = echo_power = onset = splat(0.0)
        for i in range(count):  # spread = Px̄
            x[i] = ring[newest - taps[i, 1], taps[i, 0]] * (turn[band] * scale)
            mine, row = conj(x[i]), p[i * (i + 1) // 2 :]
            total = mine * row[i].real
            for j in range(i):
                total += row[j] * conj(x[j])
                spread[j] = multiply_add(spread[j], conj(row[j]), mine)
            spread[i] = total
        for i in range(count):
            uncertainty += (x[i] * spread[i]).real
        for m in range(mics):
            echo = join(0.0, 0.0)
            for i in range(count):
                echo += w[m, i] * x[i]
            echoes[band, m], errors[m] = echo, heard[band, m] - echo
            error_power += abs2(errors[m]) * each
            echo_power += abs2(echo) * each
        for i in range(ONSET_TAPS):
            onset = maximum(onset, abs2(ring[newest - i, MID]) + abs2(ring[newest - i, SIDE]))
        powers[band, UNCERTAINTY] = uncertainty = maximum(uncertainty, 0.0)
        powers[band, REACH] = maximum(echo_power, onset * scale * scale * ONSET_SHARE * levels[band, 1])
        powers[band, ERROR] = error_power
        if not learns:
            continue
        levels[band, 0] = room_power = SMOOTHING * levels[band, 0] + (1 - SMOOTHING) * error_power
        gain = 1.0 / (uncertainty + OVERLAP_DISCOUNT * room_power + LEAST_ERROR * (echo_power + uncertainty) + TINY)
        path_gain = splat(0.0)
        for i in range(count):
            k, tap_power, row = spread[i] * gain, splat(0.0), p[i * (i + 1) // 2 :]
            for m in range(mics):
                w[m, i] = weight = multiply_add(w[m, i], k, errors[m])
                tap_power += abs2(weight) * each
            for j in range(i):
                row[j] = multiply_add(row[j], k * -1.0, conj(spread[j]))
            left = maximum(row[i].real - abs2(spread[i]) * gain, 0.0)
            row[i] = join(maximum(minimum(left + tap_power * DRIFT + doubt * prior[i], prior[i]), left), 0.0)
            path_gain += tap_power
        levels[band, 1] = path_gain
