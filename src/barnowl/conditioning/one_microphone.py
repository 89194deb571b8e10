"""What one microphone heard, untouched."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.conditioning.rotation import unrolled
from barnowl.conditioning.samples import Reader

_PIECE_SAMPLES = 2**18  # of all microphones together, so that a piece stays in the processor's cache


def microphone_pieces(reader: Reader, array: Array, mic: int) -> Iterator[NDArray[np.float32]]:
    """Its whole signal, in pieces (sample,)."""
    reader, size = unrolled(reader, array)[0], _PIECE_SAMPLES // array.mic_count
    for start in range(0, reader.sample_count, size):
        yield reader.signals(start, min(start + size, reader.sample_count), array)[mic].copy()
