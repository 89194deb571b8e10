"""The audio in ROS messages, from rosbags or rclpy. Packages share type names, so messages are told apart by fields."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import MOST_CHANNELS, Array
from barnowl.conditioning.samples import checked_rate
from barnowl.errors import InputError
from barnowl.io.pcm import PcmLayout

KNOWN_TYPES = "AudioFrame, AudioData, AudioDataStamped, AudioStamped or AudioBuffer"
_TYPED_ARRAYS = {
    "float32_data": "F32",
    "int32_data": "S32",
    "int16_data": "S16",
    "int8_data": "S8",
    "uint8_data": "U8",
}
_RAW_CODINGS = ("wave", "wav", "raw", "pcm")
_MP3_STARTS = tuple(bytes([0xFF, second]) for second in (0xFB, 0xFA, 0xF3, 0xF2, 0xE3, 0xE2))
_SURE_MP3_COUNT = 3  # messages in a row; about one in ten thousand raw ones starts like a frame of MP3
_GSTREAMER_NAME = re.compile(r"([SU](?=8|16|24|32)|F(?=32|64))(\d\d?)(?:_(32))?(LE|BE)?")
_AUDIO_UTILS_NAME = re.compile(r"(un)?signed_(padded_(?=24))?(8|16|24|32)")


class UnstatedFormat(InputError):
    """The message is bare bytes, and no AudioInfo has said what they are."""


class Encoding(NamedTuple):
    kind: str  # "S" for signed, "U" for unsigned or "F" for float
    bits: int  # the lowest of `width` bytes
    width: int
    is_big_endian: bool


@dataclass(frozen=True)
class Layout:
    """Of interleaved samples."""

    rate: int
    channel_count: int
    encoding: Encoding

    def __post_init__(self) -> None:
        if self.rate < 1 or self.channel_count < 1:
            raise InputError(f"It states {self}; expected at least 1 of each. Have its publisher fill them in.")

    def __str__(self) -> str:
        return f"{self.channel_count} channels of {self.encoding.kind}{self.encoding.bits} at {self.rate} Hz"

    @property
    def frame_bytes(self) -> int:
        return self.channel_count * self.encoding.width

    def decode(self, content: bytes) -> NDArray[np.float32]:
        """A new (sample, channel) array. Integers are scaled to ±1."""
        kind, bits, width, is_big_endian = self.encoding
        order = ">" if is_big_endian else "<"
        if kind == "F":
            with np.errstate(over="ignore"):  # the drivers refuse what is not finite
                return np.frombuffer(content, f"{order}f{width}").astype(np.float32).reshape(-1, self.channel_count)
        if width == 3:
            weights = np.array([1, 2**8, 2**16], np.uint32)[:: -1 if is_big_endian else 1]
            words = np.frombuffer(content, np.uint8).reshape(-1, 3) @ weights
        else:
            words = np.frombuffer(content, f"{order}u{width}").astype(np.uint32)
        words <<= 32 - bits
        if kind == "U":
            words ^= 2**31
        return np.multiply(words.view(np.int32), 2.0**-31, dtype=np.float32).reshape(-1, self.channel_count)


class Chunk(NamedTuple):
    """One message's audio."""

    layout: Layout
    content: bytes
    stamp_s: float | None

    @property
    def sample_count(self) -> int:
        return len(self.content) // self.layout.frame_bytes


class Stated(NamedTuple):
    """A user's word on bare bytes, with the fields of an AudioInfo."""

    sample_rate: int
    channels: int
    sample_format: str

    @staticmethod
    def given(
        array: Array, rate: int | None = None, channels: int | None = None, sample_format: str | None = None
    ) -> Stated | None:
        """None without a rate and a sample format. The array's board is no evidence, since a driver may convert."""
        if rate is None or sample_format is None:
            return None
        channels = array.stream_channel_count if channels is None else channels
        return Stated(
            *PcmLayout.checked(checked_rate(rate), channels, sample_format, MOST_CHANNELS, is_assumed=False)[:3]
        )


class Unpacker:
    """For the messages of one topic, which must keep to one layout.

    Attributes:
        info: The AudioInfo that describes them if they are bare bytes, or a `Stated`.
    """

    def __init__(self, info: Any = None) -> None:
        self.info, self._mp3_count = info, 0
        self._layout: Layout | None = None

    def unpack(self, message: Any) -> Chunk | None:
        """None if it has no samples."""
        if (chunk := _unpack(message, self.info)) is None:
            return None
        self._layout = self._layout or chunk.layout
        if chunk.layout != self._layout:
            raise InputError(f"It changes from {self._layout} to {chunk.layout}; expected one format throughout.")
        self._mp3_count = self._mp3_count + 1 if chunk.content.startswith(_MP3_STARTS) else 0
        if isinstance(self.info, Stated) and self._mp3_count >= _SURE_MP3_COUNT:
            raise _coded_as("MP3")
        return chunk


def is_audio(message: Any) -> bool:
    """Whether an `Unpacker` knows its fields."""
    body = getattr(message, "audio", message)
    if hasattr(body, "audio_data"):
        return hasattr(getattr(body, "info", None), "rate")
    is_frame = _has(body, "format", "channel_count", "sampling_frequency")
    return is_bare(message) or (hasattr(body, "data") and (is_frame or _channel_map(body) is not None))


def is_bare(message: Any) -> bool:
    """Whether it is audio_common's bytes, which only their type's name tells from any others."""
    body = getattr(message, "audio", message)
    return type(body).__name__.endswith("AudioData") and hasattr(body, "data")


def is_info(message: Any) -> bool:
    """Whether it is audio_common's AudioInfo, which says what the bytes on another topic are."""
    return _has(message, "channels", "sample_rate", "sample_format")


def info_topic(topic: str) -> str:
    """Where the AudioInfo is: audio_capture has audio, audio_stamped and audio_info."""
    return topic.removesuffix("_stamped") + "_info"


def stamp_s(message: Any) -> float | None:
    """The header's stamp; None if there is none, or it was left at 0."""
    if not hasattr(message, "header"):
        return None
    return float(message.header.stamp.sec + message.header.stamp.nanosec / 1e9) or None


def _unpack(message: Any, info: Any) -> Chunk | None:
    if not is_audio(message):
        raise InputError(f"Its messages are {type(message).__name__}; expected the fields of {KNOWN_TYPES}.")
    body = getattr(message, "audio", message)
    if hasattr(body, "audio_data"):
        name = max(_TYPED_ARRAYS, key=lambda name: len(getattr(body.audio_data, name, ())))
        data, stated = getattr(body.audio_data, name, ()), (body.info.rate, body.info.channels, _TYPED_ARRAYS[name])
    elif hasattr(body, "sampling_frequency"):
        data, stated = body.data, (body.sampling_frequency, body.channel_count, body.format)
    elif (channel_map := _channel_map(body)) is not None:
        data, stated = body.data, (body.frequency, len(channel_map), "S16")
    else:
        data, stated = body.data, _stated_by(getattr(message, "info", info))
    if not len(data):
        return None
    layout, content = _layout(*stated), bytes(data)
    count, rest = divmod(len(content), layout.frame_bytes)
    if rest or getattr(body, "frame_sample_count", 0) not in (0, count):
        raise InputError(f"A message has {len(content)} bytes, which does not fit {layout}. Check what it states.")
    return Chunk(layout, content, stamp_s(message))


def _has(message: Any, *names: str) -> bool:
    return all(hasattr(message, name) for name in names)


def _channel_map(body: Any) -> Any:
    return getattr(body, "channel_map", getattr(body, "channelMap", None)) if hasattr(body, "frequency") else None


def _stated_by(info: Any) -> tuple[int, int, str]:
    if not is_info(info):
        raise UnstatedFormat(
            "Its bytes do not state their format, and may be MP3, which is audio_capture's default; expected an "
            "AudioInfo beside it, as on audio_info for audio."
        )
    if (coding := getattr(info, "coding_format", "raw")).lower() not in _RAW_CODINGS:
        raise _coded_as(coding.upper() or "something unnamed")
    return info.sample_rate, info.channels, info.sample_format


def _coded_as(coding: str) -> InputError:
    return InputError(
        f"Its audio is coded as {coding}; expected raw samples, since lossy coding spoils the phases between "
        "microphones. Run audio_capture with format:=wave."
    )


@cache
def _layout(rate: int, channel_count: int, name: str) -> Layout:
    """`name` is GStreamer's, such as S16LE, or audio_utils', such as signed_16."""
    gstreamer_name = {"float": "F32", "double": "F64"}.get(name, name.upper())
    if parts := _AUDIO_UTILS_NAME.fullmatch(name):
        gstreamer_name = ("U" if parts[1] else "S") + parts[3] + ("_32" if parts[2] else "")
    if not (parts := _GSTREAMER_NAME.fullmatch(gstreamer_name)) or int(parts[2]) % 8:
        raise InputError(f"Its sample format is {name!r}; expected raw samples, such as S16LE, signed_16 or float.")
    bits = int(parts[2])
    return Layout(int(rate), int(channel_count), Encoding(parts[1], bits, int(parts[3] or bits) // 8, parts[4] == "BE"))
