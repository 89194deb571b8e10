"""How a recording is stored. Each kind opens as a `Reader`; `recording_inputs.py` tells which is meant."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from barnowl.conditioning.samples import Reader
from barnowl.errors import InputError
from barnowl.io.audio_file import HeaderCheck, open_audio
from barnowl.io.pcm import PcmLayout
from barnowl.io.problems import naming

_MOST_LENGTH_GAP_S = 0.1  # recorders stop their files a buffer apart; files further apart do not belong together


class StoredRecording(ABC):
    @property
    @abstractmethod
    def paths(self) -> tuple[Path, ...]:
        """The files that it is read from."""

    @property
    def label(self) -> Path:
        """What messages and results call it."""
        return self.paths[0]

    @abstractmethod
    def open(self, check_header: HeaderCheck) -> AbstractContextManager[Reader]:
        """`check_header` may refuse it before it is decoded. Errors in opening name it; those in reading do not."""


@dataclass(frozen=True)
class OneFile(StoredRecording):
    """All channels in one file, which has a header unless its layout is given."""

    path: Path
    layout: PcmLayout | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    @contextmanager
    def open(self, check_header: HeaderCheck) -> Iterator[Reader]:
        with open_audio(self.path, check_header, self.layout) as file:
            yield Reader(
                file.sample_count, file.rate, file.read, self.layout.warnings(self.path) if self.layout else ()
            )


@dataclass(frozen=True)
class MonoFiles(StoredRecording):
    """A file for each channel, in their order."""

    files: tuple[Path, ...]
    warnings: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.files

    @property
    def label(self) -> Path:
        """What the names begin with, as ES2002a.Array1.wav, or else the folder's name."""
        first = self.files[0]
        columns = takewhile(lambda letters: len(set(letters)) == 1, zip(*(f.stem for f in self.files), strict=False))
        stem = "".join(letters[0] for letters in columns).rstrip("0123456789").rstrip("-_. ")
        return first.with_name((stem or first.absolute().parent.name or "recording") + first.suffix)

    @contextmanager
    def open(self, check_header: HeaderCheck) -> Iterator[Reader]:
        with ExitStack() as stack:
            first = stack.enter_context(open_audio(self.files[0], _check_mono))
            with naming(f"{self.label} ({len(self.files)} files)"):
                check_header(first.sample_count, len(self.files), first.rate)
            opened = [first, *(stack.enter_context(open_audio(path, _check_mono)) for path in self.files[1:])]
            for path, file in zip(self.files, opened, strict=True):
                if (
                    file.rate != first.rate
                    or abs(file.sample_count - first.sample_count) > _MOST_LENGTH_GAP_S * file.rate
                ):
                    raise InputError(
                        f"{path}: It has {file.sample_count} samples at {file.rate} Hz, and {self.files[0].name} has "
                        f"{first.sample_count} at {first.rate} Hz; expected the channels of one recording."
                    )
            shortest, longest = (pick(file.sample_count for file in opened) for pick in (min, max))
            uneven = f"The files differ in length by {longest - shortest} samples, and are taken to start together."

            def read(start: int, end: int) -> NDArray[np.float32]:
                samples = np.zeros((end - start, len(opened)), np.float32)
                for channel, (path, file) in enumerate(zip(self.files, opened, strict=True)):
                    with naming(path.name):
                        part = file.read(min(start, file.sample_count), min(end, file.sample_count))
                    samples[: len(part), channel] = part[:, 0]
                return samples

            yield Reader(longest, first.rate, read, self.warnings + (uneven,) * (longest > shortest))


def _check_mono(_sample_count: int, channel_count: int, _rate: int) -> None:
    if channel_count != 1:
        raise InputError(f"It has {channel_count} channels; expected one, as one of several files of a recording.")
