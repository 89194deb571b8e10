"""What a check reports."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from barnowl.arrays.array import Array

FaultKind = Literal[
    "dead",
    "clipped",
    "duplicated",
    "inverted",
    "processed",
    "unlisted",
    "rotated",
    "swapped",
    "scale",
    "misfit",
    "mirrored",
    "turned",
]
DoubtKind = Literal["unheard", "channels", "order", "scale", "facing", "tilt"]


@dataclass(frozen=True)
class Fault:
    """
    Attributes:
        message: What is wrong, and what to do.
        channels: Those of the recording that it concerns, counted from 0; none if it concerns the whole array.
        amount: For "scale", what the positions must be multiplied by. For "turned", the yaw that corrects it, in
            degrees. For "rotated", by how many places.
    """

    kind: FaultKind
    message: str
    channels: tuple[int, ...] = ()
    amount: float | None = None


@dataclass(frozen=True)
class Doubt:
    """Something that this sound cannot tell, and how to settle it."""

    kind: DoubtKind
    message: str


@dataclass(frozen=True, kw_only=True)
class Checkup:
    """The result of `barnowl.check`.

    Attributes:
        corrected: The array with every fault put right that an array can express. None if there is no such fault.
        fit: From 0 to 1, how well the array as it was given explains the delays and the reverberation.
        corrected_fit: Likewise with the order and the scale put right. Both are None if too little was heard.
    """

    faults: tuple[Fault, ...]
    doubts: tuple[Doubt, ...]
    corrected: Array | None = None
    fit: float | None = None
    corrected_fit: float | None = None

    @property
    def verdict(self) -> Literal["faulty", "unheard", "healthy"]:
        """It is "unheard" when no fault shows, but there was too little sound to look for most of them."""
        return "faulty" if self.faults else "unheard" if self.fit is None else "healthy"


def listed(items: Iterable[object]) -> str:
    """As in "1, 2 and 3"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
