"""Calibrating an array from recordings, in files or in memory."""

from __future__ import annotations

import io
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from barnowl.arrays.array import Array, check_array
from barnowl.arrays.calibrated import DirectionFit
from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.conditioning.rotation import unrolled
from barnowl.conditioning.samples import Reader
from barnowl.errors import InputError
from barnowl.io.audio_file import read_audio
from barnowl.io.calibration_file import calibration_of
from barnowl.io.output_file import OutputFile
from barnowl.io.problems import PathLike, naming
from barnowl.options import Options, Progress
from barnowl.setup.calibration import Labelled, calibrated, check_directions, nominal_of
from barnowl.setup.calibration_recording import DirectPath, check_size, direct_path
from barnowl.setup.sweep import SWEEP_RATE, calibration_sweep

Direction = float | Sequence[float]
Recording = PathLike | ArrayLike

_READING_SHARE = 0.5  # of the work


def calibrate(
    recordings: Mapping[Any, Direction] | Iterable[tuple[Recording, Direction]],
    array: Array,
    *,
    rate: int | None = None,
    progress: Progress | None = None,
) -> Array:
    """Measure an array's steering vectors. `save_calibration` keeps the result, and `calibration_fits` reports on it.

    Args:
        recordings: Pairs of a recording and its direction, or a dict from paths to directions. A recording is a file
            or (sample, channel) audio, of `calibration_sweep()` or of one talker. A direction is an azimuth or an
            (azimuth, elevation) pair, in degrees.
        array: The nominal one. Its positions may be rough; its name, channels and the rest carry over.
        rate: Of the recordings that are not files.

    Raises:
        InputError: Naming every recording that is silent or clipped, or else every one that is mislabelled.
    """
    check_array(array)
    nominal_of(array)
    pairs = _pairs(recordings)
    names = [
        os.fspath(one) if isinstance(one, str | os.PathLike) else f"recording {n}" for n, (one, _) in enumerate(pairs)
    ]
    directions = np.array([_vector(name, angles) for name, (_, angles) in zip(names, pairs, strict=True)])
    check_directions(directions.reshape(-1, 3))
    report = progress or (lambda step, done: None)
    measured, problems = [], []
    for number, (name, direction, (recording, _)) in enumerate(zip(names, directions, pairs, strict=True)):
        report("Measuring", _READING_SHARE * number / len(pairs))
        try:
            measured.append(Labelled(name, direction, _direct_path(name, recording, rate, array)))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(" ".join(problems))
    report("Fitting", _READING_SHARE)
    result = calibrated(array, measured)
    for warning in calibration_of(result).warnings:
        logging.getLogger(__name__).warning(warning)
    report("Fitting", 1.0)
    return result


def calibration_fits(array: Array) -> tuple[DirectionFit, ...]:
    """How well the other recordings predict each recording of a calibrated array."""
    return calibration_of(array).fits


def write_sweep(path: Path, overwrite: bool) -> None:
    """As 16-bit WAV, which every player takes."""
    encoded = io.BytesIO()
    soundfile.write(encoded, calibration_sweep(), SWEEP_RATE, subtype="PCM_16", format="WAV")
    with OutputFile(path, ".wav", overwrite).writing() as file:
        file.write(encoded.getvalue())


def _pairs(recordings: Any) -> list[Any]:
    given = recordings.items() if isinstance(recordings, Mapping) else recordings
    pairs = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputError(
            "Each recording needs its direction. Expected pairs such as [('front.wav', 0), ('left.wav', (90, 20))], "
            "or a dict from paths to directions."
        )
    return pairs


def _vector(name: str, direction: Direction) -> Floats:
    with naming(name):
        (angles,) = Options.from_keywords({"toward_deg": [direction]}).toward_deg or ()
    return unit_vectors(*np.atleast_1d(angles))


def _direct_path(name: str, recording: Recording, rate: int | None, array: Array) -> DirectPath:
    if isinstance(recording, str | os.PathLike):
        audio = read_audio(recording, partial(check_size, array=array))
        recording, rate = audio.samples, audio.rate
    with naming(name):
        if rate is None:
            raise InputError("Audio in memory does not state its rate. Give rate=.")
        reader = Reader.of(recording, rate, array)
        check_size(reader.sample_count, array.channel_count, reader.rate, array)
        reader, _ = unrolled(reader, array)  # the roll differs from one recording to the next
        return direct_path(reader.signals(0, reader.sample_count, array), reader.rate, array)
