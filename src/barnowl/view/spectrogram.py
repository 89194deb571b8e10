"""Spectrograms as small images, at a cost that does not grow with the recording's length."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from barnowl.kernels.tensors import TINY

Read = Callable[[int, int], NDArray[np.float32]]
"""Gives (sample,) of a signal from one sample up to another, in any order."""

BAND_COUNT = 112
_RANGE_DB = 60.0
_WINDOW_S, _SHORTEST_COLUMN_S = 0.032, 0.008
_MOST_FRAMES = 4  # in a column; one that lasts longer than these is sampled
_SPAN_SAMPLES = 2**17  # read at once
_MEL_CORNER_HZ = 700.0
_TOP_PERCENTILE = 99.8  # a click does not darken the rest
_CONTRAST = 1.4  # keeps a dense mixture from filling the image
_GREY_STEP = 8  # 32 shades look the same as 256, and compress to half


def band_levels_db(read: Read, sample_count: int, rate: int, most_columns: int, gain: float) -> NDArray[np.float32]:
    """(column, band): the mean power of up to four frames spread over each column, summed in mel bands."""
    size = 2 * scipy.fft.next_fast_len(round(_WINDOW_S * rate / 2), real=True)
    size = min(size, sample_count - sample_count % 2)
    columns = max(min(most_columns, int(sample_count / rate / _SHORTEST_COLUMN_S)), 1)
    frames = min(-(-2 * sample_count // (columns * size)), _MOST_FRAMES)
    centres = (np.arange(columns * frames) + 0.5) * (sample_count / (columns * frames))
    starts = (centres - size / 2).clip(0, sample_count - size).astype(np.int64)
    window = (gain * np.hanning(size)).astype(np.float32)
    weights, powers = _band_weights(size, rate), []
    for group in np.split(starts, np.flatnonzero(np.diff(starts // _SPAN_SAMPLES)) + 1):
        span = read(int(group[0]), int(group[-1]) + size)
        spectra = scipy.fft.rfft(sliding_window_view(span, size)[group - group[0]] * window)
        powers.append((spectra.real**2 + spectra.imag**2) @ weights)
    return np.asarray(10 * np.log10(np.concatenate(powers).reshape(columns, frames, -1).mean(axis=1) + TINY))


def top_db(levels_db: NDArray[np.float32]) -> float:
    """The level to draw brightest. Silence stays dark."""
    return max(float(np.percentile(levels_db, _TOP_PERCENTILE)), 10 * np.log10(TINY) + _RANGE_DB)


def height_share(frequency_hz: float, rate: int) -> float:
    """How far up the image a frequency lies, from 0 to 1."""
    return float(np.log1p(frequency_hz / _MEL_CORNER_HZ) / np.log1p(rate / 2 / _MEL_CORNER_HZ))


def png(levels_db: NDArray[np.float32], brightest_db: float) -> bytes:
    """A grey image of (column, band), with the lowest band at the bottom."""
    shares = ((levels_db.T[::-1] - brightest_db) / _RANGE_DB + 1).clip(0, 1)
    greys = (shares**_CONTRAST * 255).astype(np.uint8) // _GREY_STEP * _GREY_STEP
    rows = np.pad(greys, ((0, 0), (1, 0)))  # each begins with its filter: none
    header = struct.pack(">IIBBBBB", *greys.shape[::-1], 8, 0, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes(), 1), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def _band_weights(size: int, rate: int) -> NDArray[np.float32]:
    """(freq, band) triangles, none narrower than a bin. Wider ones gather more, which lifts the faint treble."""
    centres = _MEL_CORNER_HZ * np.expm1(
        (np.arange(BAND_COUNT) + 0.5) / BAND_COUNT * np.log1p(rate / 2 / _MEL_CORNER_HZ)
    )
    widths = np.maximum(np.gradient(centres), rate / size)
    offsets = np.subtract.outer(scipy.fft.rfftfreq(size, 1 / rate), centres)
    return np.asarray((1 - np.abs(offsets) / widths).clip(0), np.float32)
