"""One frame of a Kalman filter for the paths from a loudspeaker to the microphones, in each bin.

    y[m] = Σₗ w[m, l]·x[l] + the room's own sound,    with w drifting as a random walk

The microphones share the regressors x and the power of the room's sound, and so one covariance P of the error in w.
Each frame depends on the last, so this stays on the CPU; tests/test_playback.py holds the plain form.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, Bands, Lanes, launch, prepare, restore
from barnowl.kernels.compiler import kernel
from barnowl.kernels.lanes import abs2, conj, join, maximum, minimum, multiply_add, splat
from barnowl.kernels.tensors import TINY

Spectra = NDArray[np.complex64]
Singles = NDArray[np.float32]

OVERLAP_DISCOUNT = 2.0  # overlapping frames repeat each other, so each counts as this many times noisier
LEAST_ERROR = 1e-4  # of the echo's power: no filter on frames gets closer, and float32 could not follow one that did
SMOOTHING = 0.3  # the share of the last frame's error in the power of the room's sound


class Paths(NamedTuple):
    weights: Bands  # w, (mic, tap, freq)
    covariance: Bands  # P, (tap, tap, freq), on and below the diagonal
    room_power: Bands  # (freq,)


def new_paths(mic_count: int, prior: Singles, bin_count: int) -> Paths:
    """Paths of which only each tap's expected power, (tap,), is known."""
    covariance = np.broadcast_to(np.diag(prior)[..., None], (len(prior), len(prior), bin_count))
    return Paths(
        prepare(np.zeros((mic_count, len(prior), bin_count), np.complex64)),
        prepare(covariance.astype(np.complex64)),
        prepare(np.zeros(bin_count, np.float32)),
    )


def predict_and_learn(
    paths: Paths, regressors: Spectra, heard: Spectra, prior: Singles, drift: float, doubt: float, *, learns: bool
) -> tuple[Spectra, Singles, Singles]:
    """The echo ŷ = w·x, (mic, freq); the expected power of its error, u = xᵀPx̄, and the paths' gain Σₗ mean|w|², both
    (freq,). Then it learns:

        k = Px̄/(u + σ²),    w ← w + k·(y − ŷ),    P ← P − k·(Px̄)ᴴ + diag(drift·mean|w|² + doubt·prior)

    σ² follows the error itself, so the filter learns from the points that a talker leaves free. P's diagonal does not
    grow past the prior. regressors: x, (tap, freq). heard: y, (mic, freq).
    """
    frame = prepare(np.concatenate([regressors, heard]))
    outputs = frame.like(COMPLEX, len(heard) + 1)
    arguments = frame, *paths, prior, np.float32(drift), np.float32(doubt), learns, outputs
    launch(_predict_and_learn, frame.band_count, *arguments, scratch=((COMPLEX, len(regressors)),))
    result = restore(outputs)
    return result[:-1], result[-1].real, result[-1].imag


@kernel
def _predict_and_learn(
    first: int,
    end: int,
    frame: Lanes,
    weights: Lanes,
    covariance: Lanes,
    room_power: Lanes,
    prior: Singles,
    drift: float,
    doubt: float,
    learns: bool,
    outputs: Lanes,
    spread: Lanes,
) -> None:
    _, mics, taps = weights.shape
    for band in range(first, end):
        x, w, p = frame[band], weights[band], covariance[band]
        for i in range(taps):  # spread = Px̄
            mine = conj(x[i])
            total = mine * p[i, i].real
            for j in range(i):
                total = multiply_add(total, p[i, j], conj(x[j]))
                spread[j] = multiply_add(spread[j], conj(p[i, j]), mine)
            spread[i] = total
        uncertainty = path_gain = error_power = echo_power = splat(0.0)
        for i in range(taps):
            uncertainty += (x[i] * spread[i]).real
        uncertainty = maximum(uncertainty, 0.0)
        for m in range(mics):
            echo = join(0.0, 0.0)
            for i in range(taps):
                echo = multiply_add(echo, w[m, i], x[i])
                path_gain += abs2(w[m, i])
            outputs[band, m] = echo
            error_power += abs2(x[taps + m] - echo) / mics
            echo_power += abs2(echo) / mics
        outputs[band, mics] = join(uncertainty, path_gain / mics)
        if not learns:
            continue
        room_power[band] = SMOOTHING * room_power[band] + (1 - SMOOTHING) * error_power
        least = LEAST_ERROR * (echo_power + uncertainty) + TINY
        gain = 1.0 / (uncertainty + OVERLAP_DISCOUNT * room_power[band] + least)
        for m in range(mics):
            step = (x[taps + m] - outputs[band, m]) * gain
            for i in range(taps):
                w[m, i] = multiply_add(w[m, i], spread[i], step)
        for i in range(taps):
            against, tap_power = spread[i] * (0.0 - gain), splat(0.0)
            for j in range(i):
                p[i, j] = multiply_add(p[i, j], against, conj(spread[j]))
            for m in range(mics):
                tap_power += abs2(w[m, i])
            left = maximum(p[i, i].real - abs2(spread[i]) * gain, 0.0)
            grown = left + tap_power * (drift / mics) + doubt * prior[i]
            p[i, i] = join(maximum(minimum(grown, prior[i]), left), 0.0)
