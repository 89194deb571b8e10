"""Transcribing a recording whose sources have just been written into a folder."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from barnowl.io.audio_store import FolderStore, with_stored_audio
from barnowl.jobs.recognition import Recognizer
from barnowl.jobs.rehearing import FOR_RECOGNITION, counterparts, directions_of
from barnowl.jobs.transcribe import transcribe
from barnowl.options import Progress
from barnowl.results import Scene, Source


def transcribe_folder(
    scene: Scene,
    folder: Path,
    mic_count: int,
    run: Callable[..., Scene],
    recognizer: Recognizer,
    progress: Progress | None,
) -> Scene:
    """The scene with its transcript. The files in the folder stay as they are.

    Speech is looked for in the default output, into which the other talkers leak least, and is recognized in the
    output with the fewest word errors. Whichever of them the folder lacks is made for the while, on its disk.

    Args:
        scene: Without audio, which is in the folder.
        run: Separates the recording again, given a store, `progress` and the options as keywords.
    """
    with tempfile.TemporaryDirectory(dir=folder) as scratch:

        def output(**changes: Any) -> Scene:
            if not scene.sources or replace(scene.options, **changes) == scene.options:
                return with_stored_audio(scene, folder, mic_count)
            options = asdict(scene.options) | {"all_channels": False, "details": False} | changes
            place = Path(tempfile.mkdtemp(dir=scratch))
            with tempfile.TemporaryFile(dir=place) as spool:
                other = run(FolderStore(place, spool), progress=progress, **options)
            return with_stored_audio(other, place, mic_count)

        told = transcribe(
            _heard_as(output(), output(filter="best") if scene.options.filter != "best" else None),
            recognizer,
            audio_from=output(**FOR_RECOGNITION),
            progress=progress,
        )
        labels = (
            replace(own, is_speech=other.is_speech) for own, other in zip(scene.sources, told.sources, strict=True)
        )
        told = replace(told, sources=tuple(labels))  # lets go of the files
    return told  # noqa: RET504


def _heard_as(scene: Scene, other: Scene | None) -> Scene:
    """The scene's sources, with the audio and activity that they have in the other."""
    if other is None:
        return scene

    def swapped(source: Source, match: int | None) -> Source:
        heard = source if match is None else other.sources[match]
        return replace(source, audio=heard.audio, segments=heard.segments)

    matches = counterparts(directions_of(scene.sources), directions_of(other.sources))
    return replace(scene, sources=tuple(map(swapped, scene.sources, matches)))
