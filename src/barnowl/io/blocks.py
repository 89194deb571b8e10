"""What every input of a live stream has in common: it yields blocks, stamped on one clock."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

LIVE_BLOCK_S = 0.016  # half of the default method's hop, so that an update waits little for its last block
_Opened = TypeVar("_Opened")


@dataclass(frozen=True, kw_only=True, eq=False)
class Block:
    """The next samples of an input.

    `Stream.push(block.audio, playback=block.playback, gap=block.gap, shed=block.shed)` takes them.

    Attributes:
        audio: float32 (sample, channel), with integers scaled to ±1.
        start_sample: On the input's clock, which counts lost samples too.
        capture_time_s: The Unix time of the first sample; None for a file that does not say.
        gap: How many samples were lost just before this block.
        shed: The reader is behind, and should do only what cannot be left out.
        playback: (sample, 2) from a second input, what the robot's loudspeaker played meanwhile.
    """

    audio: NDArray[np.float32] = field(repr=False)
    start_sample: int
    capture_time_s: float | None = None
    gap: int = 0
    shed: bool = False
    playback: NDArray[np.float32] | None = field(default=None, repr=False)

    @property
    def end_sample(self) -> int:
        return self.start_sample + len(self.audio)


class Capture(ABC):
    """An open input. Iterating over it starts it, and closes it afterwards; it can be read once.

    Attributes:
        name: The device's or the file's.
        rate: Samples per second.
        channel_count: Of each block, microphones or not.
        is_stopped: Whether `stop` was called.
        warnings: What had to be assumed in order to read it.
    """

    name: str
    rate: int
    channel_count: int
    warnings: tuple[str, ...] = ()

    def __init__(self) -> None:
        self.is_stopped = False
        self._resources = ExitStack()

    @abstractmethod
    def blocks(self, pause_s: float = 0.0) -> Iterator[Block]:
        """Start, for a reader that may pause this long between two blocks without being behind."""

    def closing_with(self, resource: AbstractContextManager[_Opened]) -> _Opened:
        """Open something that is closed when this input is."""
        return self._resources.enter_context(resource)

    def stop(self) -> None:
        """End the blocks soon. Any thread or signal handler may call it."""
        self.is_stopped = True

    def close(self) -> None:
        self.stop()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Block]:
        with self:
            yield from self.blocks()
