"""Follow an echo that slides against its reference, as it does when two sound cards each keep their own time."""

from __future__ import annotations

import math

_PULL, _RATE_PULL = 0.15, 0.004  # of a frame's slip, on the turn and on its rate: a loop that settles in a second
_SAME_CLOCK = 2e-6  # a smaller rate is chance, and must not be carried across a long pause


class EchoClock:
    """A phase-locked loop. `turn` is by how much the echo has come forward, in radians from one bin to the next."""

    def __init__(self, overlap: int) -> None:
        self.turn = self._rate = 0.0  # a frame
        self._hop_turn = 2 * math.pi / overlap

    def follow(self, slip: float) -> None:
        """One frame, whose echo was so far ahead of `turn`."""
        self._rate += _RATE_PULL * slip
        self.turn += self._rate + _PULL * slip

    def skip(self, frame_count: int) -> None:
        if abs(self._rate) > _SAME_CLOCK * self._hop_turn:
            self.turn += frame_count * self._rate
