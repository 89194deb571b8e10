"""The labels file, `truth.json`: where the sources of some recordings really are."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from barnowl.arrays.array import Array
from barnowl.errors import InputError
from barnowl.io.array_file import CHANNELS, POSITIONS
from barnowl.io.documents import NUMBERS, TABLE, TEXT, check_format, optional, read_document, required
from barnowl.io.problems import naming

FORMAT = 1
LABELS_NAME = "truth.json"


@dataclass(frozen=True)
class Truth:
    """The sources of one recording. `references` are files of each source alone, as the microphones heard it."""

    recording: Path
    azimuth_deg: list[float]
    elevation_deg: list[float] | None = None
    references: list[Path] | None = None


@dataclass(frozen=True)
class Labels:
    """The truth of each recording, and the array and its channels if the file describes them."""

    recordings: list[Truth]
    array: Array | None
    channels: list[int] | None


def labels_json(array: Array, recording_name: str, entry: dict[str, Any], **notes: Any) -> str:
    """The text of a labels file for one recording, with `notes` on how it was made."""
    document = {
        "format": FORMAT,
        "array": array.name,
        "mic_positions_m": None if array.positions_m is None else array.positions_m.tolist(),
        "channels": array.channels,
        "files": {recording_name: entry},
        **notes,
    }
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def read_labels(path: Path) -> Labels:
    """Read a labels file. Paths in it are relative to it; keys that scoring has no use for are ignored."""
    with naming(path):
        document = read_document(path, json.loads, "JSON")
        check_format(document, FORMAT)
        files = required(document, "files", TABLE)
        positions_m = optional(document, "mic_positions_m", POSITIONS)
        channels = optional(document, "channels", CHANNELS)
        array = None if positions_m is None else Array.from_positions(positions_m, channels=channels)
        return Labels([_truth(name, required(files, name, TABLE), path.parent) for name in files], array, channels)


def _truth(name: str, entry: dict[str, Any], folder: Path) -> Truth:
    with naming(name):
        azimuth_deg = required(entry, "azimuth_deg", NUMBERS)
        elevation_deg = optional(entry, "elevation_deg", NUMBERS)
        references = optional(entry, "references", TEXT.listed("a list of file names"))
        for key, values in (("elevation_deg", elevation_deg), ("references", references)):
            if values is not None and len(values) != len(azimuth_deg):
                raise InputError(f"{key} has {len(values)} entries; expected one per azimuth, {len(azimuth_deg)}.")
        if any(abs(angle) > 90 for angle in elevation_deg or ()):
            raise InputError(f"elevation_deg is {elevation_deg}; expected -90 to 90 degrees, up from the xy-plane.")
    return Truth(folder / name, azimuth_deg, elevation_deg, references and [folder / file for file in references])
