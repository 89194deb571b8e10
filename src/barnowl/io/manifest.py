"""`manifest.json`: every recording of a corpus, where its results are, and how it fared."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from barnowl.errors import InputError
from barnowl.io.documents import TABLES, TEXT, check_format, read_document, required
from barnowl.io.problems import naming
from barnowl.version import __version__

FORMAT = 1
MANIFEST_NAME, SPARE_NAME = "manifest.json", "barnowl-manifest.json"
_LEAST_PAUSE_S = 1.0
_PAUSE_IN_SAVES = 100  # so that saving takes a hundredth of the time, however long the list


@dataclass(frozen=True, slots=True)
class Entry:
    """A line of the manifest.

    Attributes:
        input: The recording's absolute path; for mono files, the first one's.
        folder: Of its results, relative to the manifest and with forward slashes.
    """

    input: str
    folder: str
    status: Literal["done", "failed", "pending"] = "pending"
    error: str | None = None
    duration_s: float | None = None
    source_count: int | None = None


class Manifest:
    """The file is replaced whole, so it is valid at every moment. `manifest.json` is a common name, so a file that
    barnowl did not write keeps it.

    Attributes:
        entries: By input, those of earlier runs included.
    """

    def __init__(self, out_dir: Path, workshop: Path) -> None:
        self.path, self._draft, self._due_s = out_dir / MANIFEST_NAME, workshop / MANIFEST_NAME, 0.0
        if (out_dir / SPARE_NAME).exists() or (self.path.exists() and not _is_ours(self.path)):
            self.path = out_dir / SPARE_NAME
        self.entries = {entry.input: entry for entry in _read(self.path)} if self.path.exists() else {}

    def record(self, entry: Entry) -> None:
        self.entries[entry.input] = entry

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due_s:
            self.save()

    def save(self) -> None:
        """Raises OSError."""
        began_s = time.monotonic()
        with self._draft.open("w", encoding="utf-8") as file:
            file.write(f'{{"format": {FORMAT}, "barnowl": "{__version__}", "recordings": [')
            for number, entry in enumerate(self.entries.values()):
                file.write("," * bool(number) + "\n" + json.dumps({key: getattr(entry, key) for key in _KEYS}))
            file.write("\n]}\n")
            file.flush()
            os.fsync(file.fileno())
        self._draft.replace(self.path)
        self._due_s = time.monotonic() + max(_LEAST_PAUSE_S, _PAUSE_IN_SAVES * (time.monotonic() - began_s))


_KEYS = tuple(Entry.__dataclass_fields__)


def _is_ours(path: Path) -> bool:
    try:
        return {"format", "barnowl", "recordings"} <= read_document(path, json.loads, "JSON").keys()
    except (InputError, OSError):
        return False


def _read(path: Path) -> Iterable[Entry]:
    with naming(path):
        document = read_document(path, json.loads, "JSON")
        check_format(document, FORMAT)
        return [_entry(table) for table in required(document, "recordings", TABLES)]


def _entry(table: dict[str, Any]) -> Entry:
    required(table, "input", TEXT)
    folder = Path(required(table, "folder", TEXT))
    if folder.anchor or not folder.parts or ".." in folder.parts:
        raise InputError(f"folder is {table['folder']!r}; expected one inside the output folder. Correct it.")
    return Entry(**{key: table[key] for key in _KEYS if key in table})
