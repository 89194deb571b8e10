"""Windowed real Fourier transforms of overlapping frames."""

from __future__ import annotations

import math

import numpy as np
import scipy.fft

from barnowl.kernels.tensors import Tensor, namespace
from barnowl.kernels.threads import for_each

_SAMPLES_AT_ONCE = 1 << 17  # half a megabyte of frames, which stays in cache from the window to the transform


def frame_spectra(signals: Tensor, window: Tensor, hop: int, bin_count: int) -> Tensor:
    """The first bins of rfft(window·frame): (channel, sample) to (frame, channel, freq).

    The hop divides both the window's length and the signals'.
    """
    if not isinstance(signals, np.ndarray):
        return frame_spectra_twin(signals, window, hop, bin_count)
    signals = np.ascontiguousarray(signals)
    shape = (signals.shape[1] - len(window)) // hop + 1, len(signals), len(window)
    frames = np.ndarray(shape, signals.dtype, signals, strides=(hop * signals.itemsize, *signals.strides))
    step = max(_SAMPLES_AT_ONCE // (shape[1] * shape[2]), 1)
    if len(frames) <= step:
        return np.ascontiguousarray(_windowed_spectra(frames, window)[..., :bin_count], np.complex64)
    spectra = np.empty((*shape[:2], bin_count), np.complex64)

    def transform(piece: int) -> None:
        span = slice(piece * step, (piece + 1) * step)
        spectra[span] = _windowed_spectra(frames[span], window)[..., :bin_count]

    for_each(transform, -(-len(frames) // step))
    return spectra


def _windowed_spectra(frames: Tensor, window: Tensor) -> Tensor:
    return scipy.fft.rfft(np.multiply(frames, window, order="C"))


def frame_spectra_twin(signals: Tensor, window: Tensor, hop: int, bin_count: int) -> Tensor:
    xp, overlap = namespace(signals), window.shape[0] // hop
    hops = xp.moveaxis(xp.reshape(signals, (signals.shape[0], -1, hop)), 1, 0)
    frames = xp.concat([hops[i : hops.shape[0] - overlap + 1 + i, ...] for i in range(overlap)], axis=-1)
    frames *= window
    return xp.fft.rfft(frames)[..., :bin_count]


def overlap_add(spectra: Tensor, window: Tensor, hop: int) -> Tensor:
    """Σ window·irfft(frame), each at its place: (channel, frame, freq) to (channel, sample). Missing bins are zero."""
    if not isinstance(spectra, np.ndarray):
        return overlap_add_twin(spectra, window, hop)
    (channels, frames, _), overlap = spectra.shape, len(window) // hop
    hops = np.zeros((channels, frames + overlap - 1, hop), np.float32)
    step = max(_SAMPLES_AT_ONCE // len(window), 1)

    def transform(channel: int) -> None:
        for start in range(0, frames, step):
            pieces = scipy.fft.irfft(spectra[channel, start : start + step], len(window))
            pieces *= window
            for i in range(overlap):
                hops[channel, start + i : start + i + len(pieces)] += pieces[:, i * hop : (i + 1) * hop]

    for_each(transform, channels)
    return hops.reshape(channels, hops.shape[1] * hop)


def overlap_add_twin(spectra: Tensor, window: Tensor, hop: int) -> Tensor:
    xp, (channels, frames, _), overlap = namespace(spectra), spectra.shape, window.shape[0] // hop
    spectra = xp.asarray(spectra, copy=True)
    for k in range(0, spectra.shape[2], window.shape[0] // math.gcd(window.shape[0], 2)):
        spectra[..., k] = xp.astype(xp.real(spectra[..., k]), spectra.dtype)  # cuFFT expects the end bins to be real
    pieces = xp.fft.irfft(spectra, n=window.shape[0])
    pieces *= window
    hops = xp.zeros((channels, frames + overlap - 1, hop), dtype=xp.float32, device=spectra.device)
    for i in range(overlap):
        hops[:, i : i + frames, :] += pieces[..., i * hop : (i + 1) * hop]
    return xp.reshape(hops, (channels, hops.shape[1] * hop))
