"""The direct path in a recording of speech, from the moments at which a sound sets in before its echoes."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from barnowl.arrays.calibrated import STEP_HZ
from barnowl.arrays.calibrated_body import Complexes
from barnowl.kernels.tensors import TINY, squared_magnitude
from barnowl.stft import Stft

_OVERLAP = 8  # a hop is 2 ms, so that some frame has an onset at its very end, and none of its echoes
_LEAST_GAPS_IN_WINDOW = 8
_PIECE_S = 4.0  # at most, are transformed at once
_POOLED_BINS = 3
_EARLIER_HOPS = range(3, 25)  # a point's power is compared with the most in these frames before it
_QUIET_QUANTILE, _ABOVE_QUIET = 0.15, 4.0  # steady noise seldom rises further above its quiet moments
_HALF_WEIGHT_RISE = 10.0
_HALF_WEIGHT_POINTS = 10.0


def speech_transfer(signals: NDArray[np.float32], rate: int, gap_s: float) -> tuple[Complexes, NDArray[np.float32]]:
    """The direct path (mic, freq) and its weights (freq,), from signals (mic, sample).

    It is the principal eigenvector of Σₜ wₜ·xₜxₜᴴ/‖xₜ‖², where w is near 1 only if the power has just risen steeply.
    gap_s: The longest delay across the array. The rate is a multiple of 8·`STEP_HZ`.
    """
    stride = int(np.ceil(_LEAST_GAPS_IN_WINDOW * gap_s * STEP_HZ))
    stft = Stft(rate, round(rate / STEP_HZ / _OVERLAP) * stride, _OVERLAP)
    pieces = np.array_split(signals, int(np.ceil(signals.shape[1] / rate / _PIECE_S)), axis=1)
    scatter = np.sum([_onset_scatter(stft.analyze(piece)[..., ::stride]) for piece in pieces], axis=0)
    values, vectors = np.linalg.eigh(scatter)
    points = values[:, -1] - values[:, -2]
    return vectors[..., -1].T.astype(np.complex64), (points / (points + _HALF_WEIGHT_POINTS)).astype(np.float32)


def _onset_scatter(spectra: Complexes) -> NDArray[np.complex128]:
    """(freq, mic, mic) from (frame, mic, freq)."""
    own = squared_magnitude(spectra).sum(1) + TINY
    power = uniform_filter1d(own.astype(np.float64), _POOLED_BINS).clip(TINY)
    earlier = np.tile(_ABOVE_QUIET * np.quantile(power, _QUIET_QUANTILE, axis=0), (len(power), 1))
    for hops in _EARLIER_HOPS:
        earlier[hops:] = np.maximum(earlier[hops:], power[:-hops])
    earlier[: 2 * _OVERLAP] = earlier[-_OVERLAP:] = np.inf  # the edges of a piece are no onsets
    rise = np.maximum(power / earlier - 1, 0)
    weights = (rise / (rise + _HALF_WEIGHT_RISE)) ** 2
    frames = np.flatnonzero(weights.max(1) > 1e-3)
    scaled = np.ascontiguousarray((spectra[frames] * np.sqrt(weights / own)[frames, None].astype(np.float32)).T)
    return np.asarray(scaled @ scaled.conj().swapaxes(1, 2), np.complex128)
