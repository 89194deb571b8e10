"""The levels of live audio, which is on the CPU in any case, so there is no twin."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.compiler import kernel


@kernel
def measure_levels(signals: NDArray[np.float32], levels: NDArray[np.float64]) -> None:
    """Set levels (mic,) to the root mean squares of (mic, sample) without DC, in one pass. A constant gives 0."""
    for mic, signal in enumerate(signals):
        first, total, squares = np.float64(signal[0]), 0.0, 0.0
        for n in range(len(signal)):
            total, squares = total + (signal[n] - first), squares + (signal[n] - first) ** 2
        levels[mic] = math.sqrt(max(squares / len(signal) - (total / len(signal)) ** 2, 0.0))
