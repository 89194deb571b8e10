"""Telling which recordings a user means by some paths."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from barnowl.arrays.array import MOST_CHANNELS, Array
from barnowl.conditioning.samples import checked_rate
from barnowl.errors import InputError
from barnowl.io.audio_file import HEADERLESS_SUFFIXES, check_headerless, open_audio
from barnowl.io.bag_audio import BagRecording
from barnowl.io.bag_topics import is_bag
from barnowl.io.pcm import PcmLayout, SampleFormat
from barnowl.io.problems import PathLike, naming
from barnowl.io.recordings import MonoFiles, OneFile, StoredRecording
from barnowl.io.ros_audio import Stated

Given = PathLike | Sequence[PathLike] | StoredRecording
"""A file, a ROS bag, or the mono files of one recording: listed, or as a pattern with * or ? in the name."""

_NUMBER, _LAST_NUMBER = re.compile(r"([0-9]+)"), re.compile(r"[0-9]+(?=[^0-9]*$)")


class Headerless(TypedDict, total=False):
    """What a user says of files without a header. The array's board supplies the rest."""

    rate: int | None
    channels: int | None
    sample_format: SampleFormat | None


def listed_paths(given: PathLike | Sequence[PathLike], what: str) -> list[Path]:
    listed = [given] if isinstance(given, str | os.PathLike) else given
    if not isinstance(listed, Sequence) or not listed or not all(isinstance(p, str | os.PathLike) for p in listed):
        raise InputError(f"The {what} is a {type(given).__name__}; expected a path, or a list of one or more paths.")
    return [Path(path) for path in listed]


def stored_recording(
    given: Given, array: Array, *, topic: str | None = None, **headerless: Unpack[Headerless]
) -> StoredRecording:
    if isinstance(given, StoredRecording):
        return given
    paths = [match for path in listed_paths(given, "recording") for match in _matches(path)]
    is_described = any(value is not None for value in headerless.values())
    with naming(paths[0]):
        if len(paths) == 1 and is_bag(paths[0]):
            return BagRecording(paths[0], topic, Stated.given(array, **headerless))
        if topic is not None:
            raise InputError("A topic is given, but this is not one ROS bag. Check the path, or leave the topic out.")
    if len(paths) > 1:
        if is_described:
            raise InputError("A rate, channels or a sample format describe one headerless file. Leave them out.")
        return _mono_files(paths, array)
    if not is_described and paths[0].suffix.lower() not in HEADERLESS_SUFFIXES:
        return OneFile(paths[0])
    with naming(paths[0]):
        check_headerless(paths[0])
        return OneFile(paths[0], _layout(array, **headerless))


def stored_recordings(
    paths: Sequence[Path], array: Array, *, topic: str | None = None, **headerless: Unpack[Headerless]
) -> list[StoredRecording]:
    """For a command's inputs."""
    found = list(dict.fromkeys(match for path in paths for match in _matches(path)))
    groups = [[path] for path in found] if any(headerless.values()) else by_recording(found)
    return [stored_recording(group, array, topic=topic, **headerless) for group in groups]


def by_recording(paths: Sequence[Path]) -> list[list[Path]]:
    """A mono file is no recording by itself, so mono files are channels.

    Those whose names differ only in their last number belong together, and if none do, all of them. A damaged file
    stays with those that it is numbered with, or the others would move up to the wrong channels.
    """
    counts = {path: _channel_count(path) for path in paths}
    mono = [path for path in paths if counts[path] == 1]
    families = {_family(path) for path in mono}
    keys = {path: _family(path) for path in paths if counts[path] in (1, None) and _family(path) in families}
    if mono and len(families) == len(mono):
        keys = dict.fromkeys(mono, mono[0])
    groups: dict[Path, list[Path]] = {}
    for path in paths:
        groups.setdefault(keys.get(path, path), []).append(path)
    return list(groups.values())


def _family(path: Path) -> Path:
    return path.parent / (_LAST_NUMBER.sub("*", path.stem) + path.suffix.lower())


def _matches(path: Path) -> list[Path]:
    if not {"*", "?"} & set(path.name) or os.path.lexists(path):
        return [path]
    return sorted(path.parent.glob(re.sub(r"\*+", "*", path.name))) or [path]


def _channel_count(path: Path) -> int | None:
    try:
        with open_audio(path) as file:
            return file.channel_count
    except InputError:  # a bad file is reported when its turn comes
        return None


def _mono_files(paths: list[Path], array: Array) -> MonoFiles:
    if len(paths) > MOST_CHANNELS:
        raise InputError(f"{paths[0]}: The recording has {len(paths)} files; expected at most {MOST_CHANNELS}.")
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError(f"{paths[0]}: A file of the recording is given twice; expected one for each channel.")
    parts = {path: _NUMBER.split(str(path.absolute()).casefold()) for path in paths}
    if len({tuple(pieces[::2]) for pieces in parts.values()}) == 1:
        numbers = {path: [int(number) for number in pieces[1::2]] for path, pieces in parts.items()}
        files = MonoFiles(tuple(sorted(paths, key=numbers.__getitem__)))
        varying = [column for column in zip(*numbers.values(), strict=True) if len(set(column)) > 1]
        if len(varying) == 1:
            with naming(files.label):
                _check_none_missing(sorted(varying[0]), array)
        return files
    order = ", ".join(path.name for path in paths)
    return MonoFiles(tuple(paths), (f"The files are not numbered, so the channels are in this order: {order}.",))


def _check_none_missing(numbers: list[int], array: Array) -> None:
    """An array that picks some of the channels does so by their places, which a missing file would shift."""
    if array.channels is None or len(numbers) <= array.mic_count:
        return
    steps = {after - before for before, after in itertools.pairwise(numbers[: array.stream_channel_count])}
    if len(steps) > 1 or (numbers[0] > 0 and len(numbers) < array.stream_channel_count):
        raise InputError(
            f"The mono files are numbered {', '.join(map(str, numbers))}, so one seems to be missing; expected the "
            f"{array.stream_channel_count} channels of {array.name!r}. Add it, or number them from 0 without a gap."
        )


def _layout(
    array: Array, rate: int | None = None, channels: int | None = None, sample_format: str | None = None
) -> PcmLayout:
    device, is_assumed = array.device, None in (rate, channels, sample_format)
    rate = device.rate if rate is None and device else rate
    sample_format = device.sample_format if sample_format is None and device else sample_format
    if rate is None or sample_format is None:
        raise InputError(
            "Headerless audio does not state its rate, channels and sample format. Give --rate, --sample-format and, "
            f"unless there are {array.stream_channel_count}, --channels (rate=, sample_format=, channels= in Python)."
        )
    channels = array.stream_channel_count if channels is None else channels
    return PcmLayout.checked(checked_rate(rate), channels, sample_format, MOST_CHANNELS, is_assumed=is_assumed)
