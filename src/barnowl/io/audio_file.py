"""Audio files in and out, as float32 (sample, channel)."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from barnowl.errors import InputError
from barnowl.io.pcm import HEADERS, PcmLayout
from barnowl.io.problems import PathLike, naming

HeaderCheck = Callable[[int, int, int], object]
"""Is given a recording's sample count, channel count and rate, and may refuse it."""

HEADERLESS_SUFFIXES = (".raw", ".pcm")
_SUBTYPES = {"f32": "FLOAT", "s32": "PCM_32", "s24": "PCM_24", "s16": "PCM_16"}

# A WAV header counts bytes in 32 bits. The margin leaves room for the header itself.
MOST_WAV_BYTES = 2**32 - 2**16

# libsndfile shortens a cut file to what is there, and says so only in its log, in these words.
_SIZE_MISMATCH = re.compile(
    r"^ *(?:RIF[FX]|riff|Riff size|FORM|data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", re.M
)
_CUT_STREAM = re.compile(r"lacks an end-of-stream bit|Junk after the last page|Seems to be a truncated file")
# Some writers count the 8-byte chunk header, or a padding byte, into a size.
_SIZE_SLACK_BYTES = 9
# A program that writes to a pipe cannot know the size, and states about the largest that fits in 31, 32 or 63 bits.
# The furthest from its limit is that of sox for AIFF, 16 MiB below.
_PLACEHOLDER_SIZES = (2**31, 2**32, 2**63)
_PLACEHOLDER_REACH_BYTES = 2**24 + 2**16
_UNKNOWN_LENGTH = 2**63 - 1
# An MP3 may state only an estimate of its length.
_MP3_LEAST_SHARE = 0.99
_SKIPPED_AT_ONCE = 2**16
_CUT_ADVICE = "Copy it again, or convert it with ffmpeg to keep the part that is there."


@dataclass(frozen=True, eq=False)
class Audio:
    """Samples (sample, channel), with integers scaled to ±1, and their rate."""

    samples: NDArray[np.float32]
    rate: int

    def at_rate(self, rate: int) -> NDArray[np.float32]:
        """The samples, resampled if need be."""
        if rate == self.rate:
            return self.samples
        import soxr

        return np.asarray(soxr.resample(self.samples, self.rate, rate))


class AudioFile:
    """An open file, which is decoded in order only, since seeking is inexact in lossy formats.

    The errors of `read` do not name the file.
    """

    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file, self.rate, self.sample_count = file, int(file.samplerate), int(file.frames)
        self.channel_count = int(file.channels)
        self._start, self._held = 0, np.zeros((0, file.channels), np.float32)
        if file.format == "MP3":
            self.sample_count = self._skip(file.frames)
            self._check_count(self.sample_count, file.frames * _MP3_LEAST_SHARE)
            file.seek(0)

    def read(self, start: int, end: int) -> NDArray[np.float32]:
        """(sample, channel). It is quick if `start` lies within the last read or at its end."""
        if start < self._start:
            self._file.seek(0)
            self._start, self._held = 0, self._held[:0]
        reached = self._start + len(self._held)
        reached += self._skip(start - reached)
        kept, new = self._held[start - self._start :], self._decode(max(end - reached, 0))
        self._check_count(reached + len(new), end)
        self._start, self._held = start, np.concatenate([kept, new]) if len(kept) else new
        return self._held[: end - start]

    def _skip(self, count: int) -> int:
        return sum(len(self._decode(min(left, _SKIPPED_AT_ONCE))) for left in range(count, 0, -_SKIPPED_AT_ONCE))

    def _decode(self, count: int) -> NDArray[np.float32]:
        try:
            return np.asarray(self._file.read(count, dtype="float32", always_2d=True))
        except soundfile.LibsndfileError as error:
            raise InputError(f"The file is truncated or damaged ({error.error_string}) {_CUT_ADVICE}") from None

    def _check_count(self, count: int, least: float) -> None:
        if count < least:
            raise InputError(f"The file is truncated: it has {count} of its {self._file.frames} samples. {_CUT_ADVICE}")


@contextmanager
def open_audio(
    path: PathLike, check_header: HeaderCheck | None = None, layout: PcmLayout | None = None
) -> Iterator[AudioFile]:
    """Open a file of any format that soundfile opens or, given its layout, a headerless one."""
    with naming(path):
        file = _open(Path(path), layout)
    with file:
        with naming(path):
            _check_complete(file)
            if check_header:
                check_header(file.frames, file.channels, file.samplerate)
            opened = AudioFile(file)
        yield opened


def read_audio(path: PathLike, check_header: HeaderCheck | None = None, most_s: float = np.inf) -> Audio:
    """Read a whole file, or its first seconds. The other arguments are those of `open_audio`."""
    with open_audio(path, check_header) as file, naming(path):
        return Audio(file.read(0, int(min(file.sample_count, most_s * file.rate))), file.rate)


def check_headerless(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) in HEADERS:
                raise InputError(
                    "A file with a header states its own rate, channels and sample format. Leave them out, and name it "
                    "by its format, such as .wav."
                )


def write_wav(path: Path, samples: NDArray[np.floating[Any]], rate: int) -> None:
    """Write (sample,) or (sample, channel) as float32 WAV, or RF64 when WAV cannot hold it. Raises OSError."""
    container = "WAV" if samples.size * np.float32().nbytes <= MOST_WAV_BYTES else "RF64"
    try:
        soundfile.write(_native(path), samples, rate, subtype="FLOAT", format=container)
    except soundfile.LibsndfileError as error:
        raise OSError(f"writing {path.name} failed; the disk may be full") from error


def _native(path: Path) -> str | bytes:
    """The path as soundfile takes it even when the name is not valid Unicode."""
    return os.fsencode(path.absolute()) if os.name == "posix" else str(path)


def _open(path: Path, layout: PcmLayout | None) -> soundfile.SoundFile:
    if path.is_fifo() or path.is_char_device():
        raise InputError("This is a pipe or a device; expected a file. Save the recording first.")
    with path.open("rb") as file:
        if not file.read(1):
            raise InputError("The file is empty; expected audio.")
    if not layout and path.suffix.lower() in HEADERLESS_SUFFIXES:
        raise InputError("Headerless audio does not state its rate and channels. Convert it to WAV.")
    try:
        if layout:
            subtype = _SUBTYPES[layout.sample_format]
            return soundfile.SoundFile(_native(path), "r", layout.rate, layout.channel_count, subtype, "LITTLE", "RAW")
        return soundfile.SoundFile(_native(path))
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"This is not an audio file, or its header is truncated or damaged ({error.error_string}) "
            "Expected WAV, FLAC, AIFF, Ogg or another format that libsndfile reads. "
            "For headerless samples, give --rate and --sample-format."
        ) from None


def _check_complete(file: soundfile.SoundFile) -> None:
    for stated, present in (map(int, sizes) for sizes in _SIZE_MISMATCH.findall(file.extra_info)):
        is_placeholder = any(abs(stated - size) <= _PLACEHOLDER_REACH_BYTES for size in _PLACEHOLDER_SIZES)
        if stated > present + _SIZE_SLACK_BYTES and not is_placeholder:
            raise InputError(f"The file is truncated: it has {present} of its {stated} bytes. {_CUT_ADVICE}")
    if _CUT_STREAM.search(file.extra_info):
        raise InputError(f"The file is truncated: its stream has no end. {_CUT_ADVICE}")
    if file.frames == _UNKNOWN_LENGTH:
        raise InputError(
            "The file does not state its length: it is truncated, or was written to a pipe. Convert it to WAV."
        )
    if file.frames == 0:
        raise InputError("The file is empty: it has a header but no samples.")
