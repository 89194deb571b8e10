"""What a folder of results was made from. The receipt is moved in with them, so a kill cannot part the two."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from barnowl.io.bag_topics import is_bag
from barnowl.io.fingerprint import content_of
from barnowl.io.recordings import StoredRecording
from barnowl.io.scene_file import SCENE_NAME

FORMAT = 1
RECEIPT_NAME = ".barnowl-receipt"  # it sorts before every result, so `OutputFolder` moves it in first and out last


@dataclass(frozen=True)
class Receipt:
    """The origin of one recording's results.

    Attributes:
        barnowl: The version that made the results.
        stamp: Of the recording's files, as is `content`. See `fingerprint.py`.
        settings: All else that the results depend on.
        files: The `mark_of` each result, by name.
    """

    barnowl: str
    stamp: str
    content: str
    settings: dict[str, Any]
    files: dict[str, str]
    duration_s: float
    source_count: int

    def write(self, folder: Path) -> None:
        (folder / RECEIPT_NAME).write_text(json.dumps({"format": FORMAT} | asdict(self)) + "\n", encoding="utf-8")

    def other_settings(self, settings: dict[str, Any]) -> list[str]:
        """The names of those that differ."""
        return sorted(name for name in {*settings, *self.settings} if settings.get(name) != self.settings.get(name))

    def missing(self, folder: Path) -> list[str]:
        return [name for name in self.files if not (folder / name).is_file()]

    def edited(self, folder: Path) -> list[str]:
        present = (folder / name for name in self.files if (folder / name).is_file())
        return [file.name for file in present if mark_of(file) != self.files[file.name]]


def read_receipt(folder: Path) -> Receipt | None:
    """None unless there is one that this version understands. Results without one are nobody's to skip or replace."""
    try:
        document = dict(json.loads((folder / RECEIPT_NAME).read_bytes()))
        return Receipt(**document) if document.pop("format", None) == FORMAT else None
    except (OSError, ValueError, TypeError):
        return None


def mark_of(result: Path) -> str:
    """Quick to take, and the same in a copy: the checksum of `scene.json`, and the size of any other file."""
    return content_of([result]) if result.name == SCENE_NAME else f"{result.stat().st_size} bytes"


def files_of(recording: StoredRecording) -> list[Path]:
    """Those that hold its samples: for a bag that is a folder, the files in it."""
    if len(recording.paths) == 1 and recording.label.is_dir():
        return sorted(file for file in recording.label.iterdir() if file.is_file() and is_bag(file))
    return list(recording.paths)
