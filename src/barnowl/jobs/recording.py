"""Running the offline driver on a recording in a file."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from barnowl.arrays.array import Array, check_array
from barnowl.batch import Store, analyze
from barnowl.conditioning.recording import LONGEST_NOISE_S
from barnowl.conditioning.samples import Reader, check_shape
from barnowl.errors import InputError
from barnowl.io.audio_file import open_audio, read_audio
from barnowl.io.problems import PathLike
from barnowl.options import Options, Progress
from barnowl.results import Scene

Noise = PathLike | ArrayLike | None
"""A sample of the robot's own noise: a file at any rate, or (sample, channel) at the recording's rate."""


def noise_path(noise: Noise) -> Path | None:
    """The file that holds the noise, if it is given as one."""
    return Path(noise) if isinstance(noise, str | os.PathLike) else None


def run_on_file(
    path: PathLike,
    array: Array,
    store: Store | None = None,
    *,
    noise: Noise = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """Separate into the store, or without one, locate. Errors name the file at fault."""
    checked = Options.from_keywords(options)
    check_array(array)
    check_header = partial(check_shape, array=array)
    with open_audio(path, check_header) as file:
        if isinstance(noise, str | os.PathLike):
            noise = read_audio(noise, check_header, LONGEST_NOISE_S).at_rate(file.rate)
        try:
            return analyze(
                Reader(file.sample_count, file.rate, file.read), array, checked, store, noise, None, progress
            )
        except InputError as error:  # An OSError is the store's, and no fault of the recording.
            raise InputError(f"{path}: {error}") from None
