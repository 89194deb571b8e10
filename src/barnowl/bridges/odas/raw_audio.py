"""ODAS's raw audio: interleaved signed little-endian integers of 8 to 32 bits, with 24 packed in three bytes."""

from __future__ import annotations

import logging

import numpy as np
import soxr
from numpy.typing import NDArray

from barnowl.bridges.odas.plan import Sound
from barnowl.io import pcm

Samples = NDArray[np.float32]
"""(sample, channel), with full scale at ±1."""

_FORMATS: dict[int, pcm.SampleFormat] = {16: "s16", 24: "s24", 32: "s32"}
_log = logging.getLogger(__name__)


def decode(content: bytes, bits: int, channel_count: int) -> Samples:
    if bits == 8:
        return np.frombuffer(content, np.int8).reshape(-1, channel_count).astype(np.float32) * np.float32(2**-7)
    return pcm.decode(content, _FORMATS[bits], channel_count)


def encode(samples: Samples, bits: int, gain: float = 1.0) -> bytes:
    """Rounded, and clamped to full scale."""
    full_scale = 2 ** (bits - 1)
    levels: NDArray[np.floating] = np.multiply(
        samples, gain * full_scale, dtype=np.float64 if bits == 32 else np.float32, order="C"
    )
    np.rint(np.clip(levels, -full_scale, full_scale - 1, out=levels), out=levels)
    if bits == 24:
        return levels.astype("<i4").reshape(-1, 1).view(np.uint8)[:, :3].tobytes()
    return levels.astype(f"<i{bits // 8}").tobytes()


class HopCutter:
    """From the slots' channels at the input's rate to an output's hops. Resampling does not shift them in time."""

    def __init__(self, sound: Sound, rate: int, slot_count: int) -> None:
        self._sound, self._hop_bytes = sound, sound.hop * slot_count * sound.bits // 8
        self._resampler = None if sound.rate == rate else soxr.ResampleStream(rate, sound.rate, slot_count)
        self._rest, self._has_clipped = b"", False

    def hops(self, channels: Samples, *, is_last: bool) -> list[bytes]:
        """The hops that these samples complete. The last is filled with silence."""
        sound, size = self._sound, self._hop_bytes
        samples = self._resampler.resample_chunk(channels, is_last) if self._resampler else channels
        if not self._has_clipped and np.abs(samples).max(initial=0) * sound.gain > 1:
            self._has_clipped = True
            _log.warning(
                f"{sound.key} clips at a gain of {sound.gain:g}. Lower {sound.gain_key}: 1 is the input's level."
            )
        content = self._rest + encode(samples, sound.bits, sound.gain)
        content += bytes(-len(content) % size if is_last else 0)
        whole = len(content) - len(content) % size
        self._rest = content[whole:]
        return [content[start : start + size] for start in range(0, whole, size)]
