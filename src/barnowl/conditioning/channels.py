"""Find the microphones that work."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

# Microphones of one array differ by a few decibels, or by 20 behind a head. One that is this far below the
# loudest ones carries only its converter's noise.
_DEAD_DB = -35.0
# One that is this far above all the others is at fault itself, if those hear a sound in common.
_HOT_DB, _LEAST_CORRELATION = 30.0, 0.3


def working_mics(signals: NDArray[np.float32], levels: NDArray[np.float64]) -> tuple[list[int], list[str]]:
    """The microphones to use, and a warning for each of the others. None work in silence, which needs no warning.

    signals: (mic, sample). levels: (mic,) their root mean squares, without DC.
    """
    if not any(sizes := levels.tolist()):
        return [], []
    hot = _hot_mic(signals, sizes)
    rising = sorted(size for mic, size in enumerate(sizes) if size > 0 and mic != hot)
    least = rising[math.ceil(0.75 * (len(rising) - 1))]
    working: list[int] = []
    warnings = []
    for mic, level in enumerate(sizes):
        twins = [other for other in working if sizes[other] == level and np.array_equal(signals[other], signals[mic])]
        if mic == hot:
            warnings.append(f"Microphone {mic} is far louder than all the others and was left out.")
        elif level < least * 10 ** (_DEAD_DB / 20):
            warnings.append(f"Microphone {mic} is dead (silent or nearly so) and was left out.")
        elif twins:
            warnings.append(f"Microphone {mic} is an exact duplicate of microphone {twins[0]} and was left out.")
        else:
            working.append(mic)
    if len(working) == 1:
        warnings.append("Only one microphone carries a signal of its own, and finding a source takes two.")
    return working, warnings


def on_every_mic(outputs: NDArray[np.float32], mics: list[int], mic_count: int) -> NDArray[np.float32]:
    """(sample, mic) from the (sample, output) of the working microphones. The others are silent."""
    everywhere = np.zeros((len(outputs), mic_count), np.float32)
    everywhere[:, mics] = outputs
    return everywhere


def _hot_mic(signals: NDArray[np.float32], levels: list[float]) -> int | None:
    loudest, *others = sorted((mic for mic, level in enumerate(levels) if level > 0), key=lambda mic: -levels[mic])
    if len(others) < 2 or levels[loudest] < levels[others[0]] * 10 ** (_HOT_DB / 20):
        return None
    return loudest if np.abs(np.triu(np.corrcoef(signals[others]), 1)).max() > _LEAST_CORRELATION else None
