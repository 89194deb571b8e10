"""Telling whether files and settings are what they were in an earlier run."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np


def stamp_of(files: Iterable[Path]) -> str:
    """Changes whenever a file does, and costs no reading. It also changes when a file is only copied or touched."""
    states = (file.stat() for file in files)
    return digest_of([(state.st_size, state.st_mtime_ns, state.st_ctime_ns, state.st_ino) for state in states])


def content_of(files: Iterable[Path]) -> str:
    """A checksum of the files' bytes, in their order."""

    def checksum(path: Path) -> str:
        if path.is_fifo() or path.is_char_device():
            return ""  # it may never end, and is refused when it is opened as audio
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return digest_of([checksum(path) for path in files])


def digest_of(value: object) -> str:
    """A checksum of plain values, NumPy arrays, and dataclasses of them. Paths do not count, as files may move."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(b"%d:" % len(part) + part)
    return digest.hexdigest()[:32]


def stated_fields(instance: object) -> dict[str, object]:
    """Those of a dataclass that are not at their defaults, so that a field added in a later version changes nothing."""
    assert is_dataclass(instance)
    pairs = ((field, getattr(instance, field.name)) for field in fields(instance) if field.init)
    return {f.name: value for f, value in pairs if type(value) is not type(f.default) or value != f.default}


def _parts(value: object) -> Iterator[bytes]:
    if is_dataclass(value):
        yield from _parts(sorted(stated_fields(value).items()))
    elif isinstance(value, list | tuple):
        yield b"list of %d" % len(value)
        for item in value:
            yield from _parts(item)
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype.name} {value.shape}".encode(), value.tobytes())
    elif not isinstance(value, Path):
        yield ascii(value.item() if isinstance(value, np.generic) else value).encode()
