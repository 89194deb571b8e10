"""Interleaved little-endian samples without a header, as sound cards and pipes deliver them."""

from __future__ import annotations

from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from barnowl.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SampleFormat = Literal["f32", "s32", "s24", "s16"]
SAMPLE_BYTES: dict[SampleFormat, int] = {"f32": 4, "s32": 4, "s24": 3, "s16": 2}  # the most exact first
HEADERS = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"FORM")  # with which files that are not headerless begin


class PcmLayout(NamedTuple):
    rate: int
    channel_count: int
    sample_format: SampleFormat
    is_assumed: bool  # not all of it was given by the user

    @staticmethod
    def checked(rate: int, channels: object, sample_format: str, most_channels: int, *, is_assumed: bool) -> PcmLayout:
        if sample_format not in tuple(SAMPLE_BYTES):
            raise InputError(f"Unknown sample format {sample_format!r}. Choose one of: {', '.join(SAMPLE_BYTES)}.")
        if not (isinstance(channels, Integral) and 1 <= int(channels) <= most_channels):
            raise InputError(f"channels is {channels!r}; expected a whole number from 1 to {most_channels}.")
        return PcmLayout(rate, int(channels), sample_format, is_assumed)

    def warnings(self, path: Path) -> tuple[str, ...]:
        assumed = f"It was read as headerless: {self.channel_count} channels of {self.sample_format} at {self.rate} Hz."
        is_ragged = path.stat().st_size % (self.channel_count * SAMPLE_BYTES[self.sample_format]) > 0
        ragged = "It ends within a frame. Check the channel count and the sample format."
        return (assumed,) * self.is_assumed + (ragged,) * is_ragged


def decode(content: bytes, sample_format: SampleFormat, channel_count: int) -> NDArray[np.float32]:
    """(sample, channel) from whole frames. Integers are scaled to ±1."""
    import numpy as np  # The commands' help needs `SampleFormat`, and must not wait for NumPy.

    if sample_format == "f32":
        return np.frombuffer(content, "<f4").reshape(-1, channel_count)
    width = SAMPLE_BYTES[sample_format]
    words = np.zeros((len(content) // width, 4), np.uint8)
    words[:, 4 - width :] = np.frombuffer(content, np.uint8).reshape(-1, width)
    return words.view("<i4").reshape(-1, channel_count).astype(np.float32) * np.float32(2**-31)
