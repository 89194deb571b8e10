"""Running the offline driver on a recording in a file."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from barnowl.arrays.array import Array, check_array
from barnowl.batch import Store, analyze, given_playback
from barnowl.conditioning.recording import LONGEST_NOISE_S
from barnowl.conditioning.samples import check_shape
from barnowl.errors import InputError
from barnowl.io.audio_file import read_audio
from barnowl.io.playback_input import open_playback
from barnowl.io.problems import PathLike
from barnowl.io.recording_inputs import Given, stored_recording
from barnowl.options import Options, Progress
from barnowl.results import Scene

Sound = PathLike | ArrayLike | None
"""The robot's own noise or playback: a file at any rate, or (sample, channel) at the recording's rate."""


def path_of(sound: Sound) -> Path | None:
    """The file that holds the sound, if it is given as one."""
    return Path(sound) if isinstance(sound, str | os.PathLike) else None


def name_of(sound: Sound) -> str | None:
    return path.name if (path := path_of(sound)) else None


def noise_samples(noise: Sound, array: Array, rate: int) -> ArrayLike | None:
    if isinstance(noise, str | os.PathLike):
        return read_audio(noise, partial(check_shape, array=array), LONGEST_NOISE_S).at_rate(rate)
    return noise


def run_on_file(
    given: Given,
    array: Array,
    store: Store | None = None,
    *,
    noise: Sound = None,
    playback: Sound = None,
    playback_rate: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """Separate into the store, or without one, locate. Errors name the file at fault."""
    checked = Options.from_keywords(options)
    check_array(array)
    recording = stored_recording(given, array)
    with ExitStack() as stack:
        reader = stack.enter_context(recording.open(partial(check_shape, array=array)))
        own_noise = noise_samples(noise, array, reader.rate)
        played = given_playback(
            None if isinstance(playback, str | os.PathLike) else playback, playback_rate, reader.rate
        )
        if playback_file := path_of(playback):
            played = stack.enter_context(open_playback(playback_file))
        try:
            return analyze(reader, array, checked, store, own_noise, played, progress)
        except InputError as error:  # An OSError is the store's, and no fault of the recording.
            raise InputError(f"{recording.label}: {error}") from None
