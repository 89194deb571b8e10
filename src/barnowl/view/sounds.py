"""The report's signals, and getting them into a form that a browser plays: one channel of 16-bit FLAC."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
from numpy.typing import NDArray

from barnowl.view.page import base64_text
from barnowl.view.spectrogram import Read

_PIECE_SAMPLES = 2**18
_PEAK = 0.7  # of the mixture as played; a source may be a little louder than the mixture
_MOST_ODD_RATE_HZ = 2**16 - 1  # above it, FLAC states rates in tens


@dataclass(frozen=True)
class Sound:
    """One channel.

    Attributes:
        file_name: A file beside the report that holds it, if that is one which browsers can play.
    """

    read: Read
    file_name: str | None = None

    @staticmethod
    def of(audio: NDArray[np.float32], channel: int) -> Sound:
        """For (sample,), or that channel of (sample, channel)."""
        samples = audio if audio.ndim == 1 else audio[:, channel]
        return Sound(lambda start, end: samples[start:end])

    def peak(self, sample_count: int) -> float:
        return max(float(np.abs(self.read(*span)).max()) for span in _pieces(sample_count))

    def flac_base64(self, sample_count: int, rate: int, gain: float) -> Iterator[str]:
        """Its first samples, in pieces of text."""
        content = io.BytesIO()
        self._encode(content, sample_count, rate, gain)
        content.seek(0)
        return map(base64_text, iter(lambda: content.read(3 * _PIECE_SAMPLES), b""))  # three bytes need no padding

    def write_flac(self, path: Path, sample_count: int, rate: int, gain: float) -> None:
        """Raises OSError."""
        try:
            with path.open("wb") as file:
                self._encode(file.fileno(), sample_count, rate, gain)
        except soundfile.LibsndfileError as error:
            raise OSError(f"writing {path.name} failed; the disk may be full") from error

    def _encode(self, target: IO[bytes] | int, sample_count: int, rate: int, gain: float) -> None:
        rate = rate if rate <= _MOST_ODD_RATE_HZ else round(rate, -1)
        with soundfile.SoundFile(target, "w", rate, 1, format="FLAC", closefd=False, compression_level=0) as file:
            for span in _pieces(sample_count):
                file.write(np.rint((self.read(*span) * np.float32(gain)).clip(-1, 1) * 32767).astype(np.int16))


def _pieces(sample_count: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + _PIECE_SAMPLES, sample_count)) for start in range(0, sample_count, _PIECE_SAMPLES))


def playing_gain(peak: float) -> float:
    """One gain for all sounds, so that they keep their balance."""
    return _PEAK / peak if peak > np.finfo(np.float32).tiny else 1.0
