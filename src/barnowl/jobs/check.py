"""Checking an array from files or from its sound card, and writing down the outcome."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from barnowl.arrays.array import Array
from barnowl.conditioning.samples import check_shape
from barnowl.errors import InputError
from barnowl.io.array_file import array_toml
from barnowl.io.audio_file import Audio
from barnowl.io.blocks import Capture
from barnowl.io.problems import PathLike, naming
from barnowl.io.recording_inputs import Given, Headerless, stored_recording
from barnowl.io.toml_writing import assignments
from barnowl.setup.check import LONGEST_S, check
from barnowl.setup.findings import Checkup, Doubt
from barnowl.setup.wiring import with_listed_channels
from barnowl.version import __version__

FORMAT = 1

# What the person is told, for how many seconds, and whether the sound of those seconds is used.
GUIDE = (
    ("Stand about a metre in front of the array (+x).", 3.0, False),
    ("Speak now.", 5.0, True),
    ("Go to the array's own left (+y), which is your right while you face it.", 5.0, False),
    ("Speak now.", 5.0, True),
)


def check_files(
    given: Given,
    array: Array,
    *,
    left: Given | None = None,
    front_then_left: bool = False,
    **headerless: Unpack[Headerless],
) -> Checkup:
    """`barnowl.check` on stored recordings. Errors name the file, and warnings about it become doubts."""
    recordings = [stored_recording(part, array, **headerless) for part in (given, left) if part is not None]
    sounds, doubts = [], []
    for recording in recordings:
        with recording.open(partial(check_shape, array=with_listed_channels(array))) as reader, naming(recording.label):
            samples = reader.read(0, min(reader.sample_count, round(LONGEST_S * reader.rate)))
            sounds.append(Audio(np.asarray(samples, np.float32), reader.rate))
            doubts += [Doubt("channels", warning) for warning in reader.warnings]
    first, second = sounds[0], None if left is None else sounds[1].at_rate(sounds[0].rate)
    with naming(" and ".join(str(recording.label) for recording in recordings)):
        checkup = check(first.samples, first.rate, array, left=second, front_then_left=front_then_left)
    return replace(checkup, doubts=(*doubts, *checkup.doubts))


def check_live(source: Capture, array: Array, tell: Callable[[str], object]) -> Checkup:
    """Lead a person through `GUIDE`. It is one capture, since some drivers reorder the channels at each start."""
    spoken = []
    with source:
        blocks = source.blocks(pause_s=sum(duration_s for _, duration_s, _ in GUIDE))  # a slow terminal loses nothing
        for words, duration_s, is_used in GUIDE:
            tell(words)
            taken, count = [], 0
            while count < duration_s * source.rate:
                if (block := next(blocks, None)) is None:
                    raise InputError(f"{source.name}: The input ended before the check did.")
                taken.append(block.audio)
                count += len(block.audio)
            spoken += [np.concatenate(taken)] * is_used
    return check(spoken[0], source.rate, array, left=spoken[1])


def corrected_toml(checkup: Checkup, given: Array, base: PathLike, folder: Path = Path()) -> str | None:
    """The corrected array's file, to be kept in `folder`.

    An array with no positions is written as changes to `base`, the file or preset that `given` came from. That cannot
    leave a microphone out, and there is then no file.
    """
    if (array := checkup.corrected) is None:
        return None
    caveats = "".join(f"# Not settled: {doubt.message}\n" for doubt in checkup.doubts if doubt.kind != "channels")
    if array.positions_m is not None:
        return caveats + array_toml(array)
    if array.mic_count < given.mic_count:
        return None
    keys = {
        "format": 1,
        "name": array.name,
        "base": os.path.relpath(Path(base).resolve(), folder.resolve()) if Path(base).is_file() else str(base),
        "channels": array.channels,
        "playback_channels": array.playback_channels or None,
        "yaw_deg": next((fault.amount for fault in checkup.faults if fault.kind == "turned"), None),
        "sectors": array.sectors or None,
    }
    return caveats + assignments(keys)


def checkup_document(checkup: Checkup, array: Array, toml: str | None) -> dict[str, Any]:
    """What --json prints."""
    fits = {"fit": checkup.fit, "corrected_fit": checkup.corrected_fit}
    return {
        "format": FORMAT,
        "barnowl": __version__,
        "array": array.name,
        "verdict": checkup.verdict,
        **{key: fit and round(fit, 2) for key, fit in fits.items()},
        "faults": [asdict(fault) for fault in checkup.faults],
        "doubts": [asdict(doubt) for doubt in checkup.doubts],
        "corrected_toml": toml,
    }
