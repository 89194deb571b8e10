"""Finding the recordings of a corpus: those that are named, and those anywhere in the folders that are."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from barnowl.arrays.array import Array
from barnowl.errors import InputError
from barnowl.io.audio_file import HEADERLESS_SUFFIXES
from barnowl.io.bag_topics import INDEX_NAME, is_bag
from barnowl.io.playback_input import playback_path
from barnowl.io.problems import naming
from barnowl.io.receipt import RECEIPT_NAME
from barnowl.io.recording_inputs import Headerless, by_recording, stored_recording, stored_recordings
from barnowl.io.recordings import MonoFiles, OneFile, StoredRecording
from barnowl.io.report_file import result_names
from barnowl.io.scene_file import SCENE_NAME

_READABLE = ".wav .wave .bwf .rf64 .w64 .flac .aif .aiff .aifc .caf .ogg .oga .opus .mp3 .au .snd .sph .nist"
_UNREADABLE = ".m4a .aac .wma .wv"  # audio all the same, so it is named as a failure and not passed over in silence
AUDIO_SUFFIXES = frozenset(f"{_READABLE} {_UNREADABLE}".split())
_TRUTH_NAME, _REFERENCE_NAMES = "truth.json", re.compile(r"reference-[0-9]+\.wav")  # of a simulated scene
_EMPTY = (
    "There is no recording in this folder or below it; expected audio files, such as .wav or .flac, or ROS bags. "
    "Check the path."
)


@dataclass(frozen=True, slots=True)
class Found:
    """A recording of a corpus.

    Attributes:
        root: The input folder in which it lies. None if it was named itself.
        problem: Why it cannot be separated, where that is known already.
    """

    recording: StoredRecording
    root: Path | None = None
    problem: str | None = None

    @property
    def key(self) -> str:
        """Its absolute path, which is the same from any current folder and through any link to its folder."""
        paths = self.recording.paths
        path = paths[0] if len(paths) > 1 else self.recording.label
        return str(path.parent.resolve() / path.name)


def is_corpus_folder(path: Path) -> bool:
    """Whether an input is a folder to be searched, which a ROS bag's own folder is not."""
    with naming(path):
        if not path.is_dir():
            return False
        visible = _visible(path)
        return not (_is_indexed_bag(visible) or (len(visible) == 1 and _is_ros2_storage(visible[0])))


def find_recordings(
    inputs: Sequence[Path],
    array: Array,
    skipped: Collection[Path] = (),
    *,
    topic: str | None = None,
    **headerless: Unpack[Headerless],
) -> list[Found]:
    """Each once, the named ones first. In folders, `topic` applies to bags, and `headerless` to files that need it.

    Args:
        skipped: Files and folders that are not part of the corpus even if they lie in it.
    """
    roots = [path for path in inputs if is_corpus_folder(path)]
    named = [path for path in inputs if path not in roots] if roots else inputs
    found = [Found(recording) for recording in stored_recordings(named, array, topic=topic, **headerless)]
    if len({each.recording.label for each in found}) < len(found):
        raise InputError("Two of the recordings would go by the same name. Run them one by one.")
    search = _Search(array, topic, headerless, {path.resolve() for path in skipped})
    empty = []
    for root in roots:
        inside = list(search.under(root, root))
        found += inside
        if not inside:
            empty.append(Found(OneFile(root), root, f"{root}: {_EMPTY}"))
    if not found:
        raise InputError(empty[0].problem)
    # When `separate * -o out` is resumed, the output folder is among the inputs.
    found += [each for each in empty if each.recording.label.resolve() not in search.skipped]
    unique: dict[str, Found] = {}
    for each in found:
        unique.setdefault(each.key, each)
    return list(unique.values())


@dataclass(frozen=True)
class _Search:
    array: Array
    topic: str | None
    headerless: Headerless
    skipped: set[Path]

    def under(self, folder: Path, root: Path, above: tuple[Path, ...] = ()) -> Iterator[Found]:
        """Links to folders are followed, unless they lead back to one of those `above`, which are resolved."""
        real = folder.resolve()
        if above and (real in self.skipped or any(ancestor.is_relative_to(real) for ancestor in above)):
            return
        try:
            with naming(folder):
                visible = _visible(folder)
                folders = {path: None for path in visible if path.is_dir()}
        except InputError as error:
            yield Found(OneFile(folder), root, str(error))
            return
        if _is_indexed_bag(visible):
            yield self._found([folder], root)
            return
        files = _without_sidecars(
            folder, [p for p in visible if p not in folders and real / p.name not in self.skipped]
        )
        for group in by_recording([file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]):
            yield self._found(group, root)
        for file in files:
            if file.suffix.lower() in HEADERLESS_SUFFIXES or (is_bag(file) and file.name != INDEX_NAME):
                yield self._found([file], root)
        for inner in folders:
            yield from self.under(inner, root, (*above, real))

    def _found(self, paths: list[Path], root: Path) -> Found:
        """The recording that these files make."""
        has_header = paths[0].suffix.lower() in AUDIO_SUFFIXES and not paths[0].is_dir()
        try:
            topic = self.topic if is_bag(paths[0]) else None
            recording = stored_recording(paths, self.array, topic=topic, **({} if has_header else self.headerless))
        except InputError as error:
            return Found(OneFile(paths[0]), root, str(error))
        problem = None
        if isinstance(recording, MonoFiles) and recording.warnings:  # nobody has given their order
            problem = (
                f"{recording.label}: The {len(recording.files)} mono files in its folder are not numbered, so the "
                "order of the channels is unknown. Number them, or name them in order in a run of their own."
            )
        return Found(recording, root, problem)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _is_ros2_storage(path: Path) -> bool:
    return path.name != INDEX_NAME and path.suffix != ".bag" and path.is_file() and is_bag(path)


def _is_indexed_bag(visible: list[Path]) -> bool:
    """Either sign alone is too weak: corpora have a metadata.yaml too, and a folder may hold many .mcap files."""
    return any(path.name == INDEX_NAME for path in visible) and any(map(_is_ros2_storage, visible))


def _without_sidecars(folder: Path, files: list[Path]) -> list[Path]:
    """Less the audio that barnowl itself writes beside a recording: results, playback and a simulation's references."""
    patterns = [_REFERENCE_NAMES] if (folder / _TRUTH_NAME).exists() else []
    if (folder / SCENE_NAME).exists() or (folder / RECEIPT_NAME).exists():
        patterns.append(result_names(folder))
    played = {playback_path(file) for file in files}
    return [file for file in files if file not in played and not any(p.fullmatch(file.name) for p in patterns)]
