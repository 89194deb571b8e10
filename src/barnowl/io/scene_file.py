"""The files of a result: `scene.json`, a WAV for each source, `activity.rttm` and `details.npz`."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from barnowl.errors import InputError
from barnowl.io.audio_file import write_wav
from barnowl.io.documents import NUMBER, TABLE, TEXT, WHOLE, check_format, optional, read_document, required
from barnowl.io.problems import naming
from barnowl.io.rttm import RTTM_NAME, rttm
from barnowl.results import Scene, Source
from barnowl.version import __version__

FORMAT = 1
SCENE_NAME = "scene.json"
DETAILS_NAME = "details.npz"
RESULT_NAMES = re.compile(r"scene\.json|details\.npz|activity\.rttm|source-[1-9][0-9]*\.wav", re.IGNORECASE)


def audio_name(source_id: int) -> str:
    """The name of a source's file."""
    return f"source-{source_id}.wav"


def scene_json(
    scene: Scene,
    input_name: str,
    noise_name: str | None = None,
    *,
    has_files: bool = False,
    playback_name: str | None = None,
) -> str:
    """The text of `scene.json`, for a scene found in the file of that name.

    With `has_files`, each source's audio file is named even if the source does not hold its samples.
    """
    document = {
        "format": FORMAT,
        "barnowl": __version__,
        "input": input_name,
        "array": scene.array,
        "method": scene.method,
        "options": asdict(scene.options)
        | {key: name for key, name in (("noise", noise_name), ("playback", playback_name)) if name},
        "frame": scene.frame,
        "sample_rate": scene.sample_rate,
        "duration_s": scene.duration_s,
        "reference_mic": scene.reference_mic,
        "warnings": scene.warnings,
        "sources": [_source_entry(source, has_files) for source in scene.sources],
        "utterances": [asdict(utterance) for utterance in scene.utterances],
    }
    return json.dumps(document, indent=2, allow_nan=False, default=np.generic.item) + "\n"


def source_summary(source: Source) -> dict[str, Any]:
    """The keys of a source that have one value."""
    return {
        "id": source.id,
        "azimuth_deg": source.azimuth_deg,
        "elevation_deg": source.elevation_deg,
        "level_db": source.level_db,
        "confidence": source.confidence,
        "ambiguity": source.ambiguity,
        "is_speech": source.is_speech,
    }


def _source_entry(source: Source, has_file: bool) -> dict[str, Any]:
    return source_summary(source) | {
        "audio": audio_name(source.id) if has_file or source.audio is not None else None,
        "segments": [asdict(segment) for segment in source.segments],
        "track": [asdict(point) for point in source.track],
    }


def write_scene(
    folder: Path,
    scene: Scene,
    input_name: str,
    noise_name: str | None = None,
    *,
    has_files: bool = False,
    playback_name: str | None = None,
) -> None:
    """Write a scene's files into a folder from `OutputFolder.writing`. With `has_files`, the audio is there already."""
    for source in scene.sources:
        if source.audio is not None:
            write_wav(folder / audio_name(source.id), source.audio, scene.sample_rate)
    if scene.details is not None:
        arrays = {name: value for name, value in vars(scene.details).items() if value is not None}
        np.savez(folder / DETAILS_NAME, **arrays)
    (folder / RTTM_NAME).write_text(rttm(scene, Path(input_name).stem), encoding="utf-8")
    text = scene_json(scene, input_name, noise_name, has_files=has_files, playback_name=playback_name)
    (folder / SCENE_NAME).write_text(text, encoding="utf-8")


@dataclass(frozen=True)
class SavedSource:
    """A source as `scene.json` has it."""

    id: int
    azimuth_deg: float
    elevation_deg: float
    ambiguity: str
    audio: Path | None


@dataclass(frozen=True)
class SavedScene:
    """The part of `scene.json` that says what was found where."""

    path: Path
    input_name: str | None
    reference_mic: int
    sources: tuple[SavedSource, ...]


def read_scene(path: Path) -> SavedScene:
    """Read back a `scene.json`, or the saved output of `barnowl locate --json`."""
    with naming(path):
        document = read_document(path, json.loads, "JSON")
        check_format(document, FORMAT)
        entries = required(document, "sources", TABLE.listed("a list of sources, as in a scene.json from barnowl"))
        reference_mic = optional(document, "reference_mic", WHOLE) or 0
        if reference_mic < 0:
            raise InputError(f"reference_mic is {reference_mic}; expected a microphone, counted from 0.")
        sources = tuple(_saved_source(entry, path.parent) for entry in entries)
        return SavedScene(path, optional(document, "input", TEXT), reference_mic, sources)


def _saved_source(entry: dict[str, Any], folder: Path) -> SavedSource:
    audio = optional(entry, "audio", TEXT)
    return SavedSource(
        id=required(entry, "id", WHOLE),
        azimuth_deg=required(entry, "azimuth_deg", NUMBER),
        elevation_deg=required(entry, "elevation_deg", NUMBER),
        ambiguity=optional(entry, "ambiguity", TEXT) or "none",
        audio=folder / audio if audio else None,
    )
