"""A delay, as each frequency sees it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats


def delayed(delays_s: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
    """(..., freq) exp(−2πjfτ), for delays τ (...)."""
    phase = (-2 * np.pi * delays_s).astype(np.float32)[..., None] * frequencies_hz.astype(np.float32)
    turns = np.empty(phase.shape, np.complex64)
    turns.real, turns.imag = np.cos(phase), np.sin(phase)
    return turns
