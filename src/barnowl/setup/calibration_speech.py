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
_NOISE_S, _QUIET_SHARE = 20.0, 0.15  # of the frames of the first seconds, this share stand for the noise
_LOADING = 0.03  # of the noise's covariance, as a share of its mean power
_POOLED_BINS = 3
_EARLIER_HOPS = range(3, 25)  # a point's power is compared with the most in these frames before it
_ABOVE_NOISE = 2.0  # whitened noise seldom rises further above its mean
_HALF_WEIGHT_RISE = 10.0
_HALF_WEIGHT_POINTS = 2.0


def speech_transfer(signals: NDArray[np.float32], rate: int, gap_s: float) -> tuple[Complexes, NDArray[np.float32]]:
    """The direct path (mic, freq) and its weights (freq,), from signals (mic, sample).

    With the noise's covariance LLᴴ and y = L⁻¹x, it is L times the principal eigenvector of Σₜ wₜ·yₜyₜᴴ/‖yₜ‖², where
    w is near 1 only if ‖y‖² has just risen steeply. A steady fan thus has no say, wherever it stands.
    gap_s: The longest delay across the array. The rate is a multiple of 8·`STEP_HZ`.
    """
    stride = int(np.ceil(_LEAST_GAPS_IN_WINDOW * gap_s * STEP_HZ))
    stft = Stft(rate, round(rate / STEP_HZ / _OVERLAP) * stride, _OVERLAP)
    root = np.linalg.cholesky(_noise_covariance(signals, Stft(rate, stft.size // 2, 2), stride))
    whitening = np.linalg.inv(root).astype(np.complex64)
    pieces = np.array_split(signals, int(np.ceil(signals.shape[1] / rate / _PIECE_S)), axis=1)
    scatter = np.sum([_onset_scatter(whitening @ _by_bin(stft.analyze(piece), stride)) for piece in pieces], axis=0)
    values, vectors = np.linalg.eigh(scatter)
    points = values[:, -1] - values[:, -2]
    transfer = (root @ vectors[..., -1:])[..., 0].T
    return transfer.astype(np.complex64), (points / (points + _HALF_WEIGHT_POINTS)).astype(np.float32)


def _by_bin(spectra: Complexes, stride: int) -> Complexes:
    """(freq, mic, frame) from (frame, mic, freq), with bins `STEP_HZ` apart."""
    return np.ascontiguousarray(spectra[..., ::stride].T)


def _noise_covariance(signals: NDArray[np.float32], stft: Stft, stride: int) -> NDArray[np.complex128]:
    """(freq, mic, mic) of the quietest frames, but not of the zeros with which a recorder may begin."""
    spectra = _by_bin(stft.analyze(signals[:, : round(_NOISE_S * stft.rate)]), stride)
    power = squared_magnitude(spectra).mean(1, dtype=np.float64)
    floor = 1e-9 * power.mean() + TINY
    levels, sounding = np.log(power + floor).mean(0), np.flatnonzero(power.max(0) > floor)
    quiet = spectra[..., sounding[np.argsort(levels[sounding])[: int(_QUIET_SHARE * len(sounding)) + 1]]]
    covariance = (quiet @ quiet.conj().swapaxes(1, 2)).astype(np.complex128) / quiet.shape[-1]
    loading = _LOADING * squared_magnitude(quiet).mean((1, 2)) + floor
    return np.asarray(covariance + loading[:, None, None] * np.eye(len(signals)))


def _onset_scatter(spectra: Complexes) -> NDArray[np.complex128]:
    """(freq, mic, mic) from whitened (freq, mic, frame)."""
    own = squared_magnitude(spectra).sum(1, dtype=np.float64) + TINY
    power = uniform_filter1d(own, _POOLED_BINS, axis=0)
    earlier = np.full_like(power, _ABOVE_NOISE * (spectra.shape[1] + 1))
    for hops in _EARLIER_HOPS:
        np.maximum(earlier[:, hops:], power[:, :-hops], out=earlier[:, hops:])
    earlier[:, : 2 * _OVERLAP] = earlier[:, -_OVERLAP:] = np.inf  # the edges of a piece are no onsets
    rise = np.maximum(power / earlier - 1, 0)
    scaled = spectra * (rise / (rise + _HALF_WEIGHT_RISE) / np.sqrt(own)).astype(np.float32)[:, None]
    return np.asarray(scaled @ scaled.conj().swapaxes(1, 2), np.complex128)
