"""Where the separated audio of a recording goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]


class Store(Protocol):
    """Where separated audio goes. All of it is (sample, output)."""

    def put_aside(self, samples: Samples) -> Callable[[], Samples]:
        """Keep one window of one place. Nothing is fetched until everything has been put aside."""

    def assemble(
        self, source_id: int, runs: Iterable[tuple[int, Samples]], shape: tuple[int, int], rate: int
    ) -> Samples | None:
        """Make a source's audio from runs, each with its first sample. Returns it if it is in memory."""


class MemoryStore:
    def put_aside(self, samples: Samples) -> Callable[[], Samples]:
        return lambda: samples

    def assemble(
        self, source_id: int, runs: Iterable[tuple[int, Samples]], shape: tuple[int, int], rate: int
    ) -> Samples:
        audio = np.zeros(shape, np.float32)
        for start, samples in runs:
            audio[start : start + len(samples)] = samples
        return audio
