"""What a streaming method is given and what it hands back, hop by hop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.options import Options
from barnowl.results import Ambiguity

Signals = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class Setting:
    """
    Attributes:
        noise: (mic, sample) of the robot's own noise, at the input's level.
    """

    array: Array
    rate: int
    options: Options
    with_audio: bool
    noise: Signals | None
    linear_too: bool = False  # the audio has one more output, last: the first through the linear filter


class Hop(NamedTuple):
    """The next `Follower.hop` samples."""

    signals: Signals  # (mic, sample) of all the microphones, at the input's level
    mics: list[int]  # those that work now
    rotation: Floats | None  # (3, 3), which turns the array's frame into the world's
    motors: bool  # no track may be born
    shed: bool  # do only what cannot be left out
    is_broken: bool  # some samples were lost or lie past the end, and are zeros


class Followed(NamedTuple):
    """One track after a hop."""

    id: int
    direction: Floats  # (3,), in the world's frame if there is a rotation
    power_share: float
    confidence: float
    is_active: bool
    audio: Signals | None  # (output, sample) that ends where the hop's audio does. The outputs are as in `Finding`
    ambiguity: Ambiguity | None = None  # where it is not the array's


class Follower(Protocol):
    """A streaming method. After n hops its audio has reached sample n·hop − delay; any before sample 0 is dropped."""

    @property
    def hop(self) -> int: ...

    @property
    def delay(self) -> int: ...

    def follow(self, hop: Hop) -> list[Followed]:
        """The very list of the last hop, only if there is no audio and nothing has changed."""
