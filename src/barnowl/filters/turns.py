"""How likely each track is to sound in a frame.

Talkers who take turns are best kept apart by silencing all but one. That would cut into talkers who speak at once,
whose votes are sparse. So the weights are as sharp as the tracks' activity has lately been exclusive.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.live import FIRST_TRACK

_OVERLAP_MEMORY_S = 5.0
_TURNS_OVERLAP, _AT_ONCE_OVERLAP = 0.35, 0.6  # shares of the active time in which several tracks are active
_RELEASE_S = 0.2  # of a track's count of bins, which rises at once
_SILENCING_S = 0.1  # after a track has stopped
_REVIVING_LEAD, _REVIVING_SHARE = (
    2.0,
    0.2,
)  # a stopped track sounds if it takes so many times any other's bins, and of all

# Each of these runs from its value for turns to that for talk at once.
_COUNT_EXPONENT = (1.7, 0.95)
_LEAST_WEIGHT = (0.018, 0.27)
_STOPPED_WEIGHT = (0.003, 1.0)
_STRANGER_WEIGHT = (0.004, 0.3)


class Turns:
    def __init__(self, hop_s: float) -> None:
        self._hop_s, self._overlap, self._heard_s = hop_s, _AT_ONCE_OVERLAP, 0.5
        self._counts: dict[int, float] = {}
        self._stopped_s: dict[int, float] = {}

    @property
    def at_once(self) -> float:
        """From 0, when the tracks take turns, to 1."""
        return min(max((self._overlap - _TURNS_OVERLAP) / (_AT_ONCE_OVERLAP - _TURNS_OVERLAP), 0.0), 1.0)

    def between(self, ends: tuple[float, float]) -> float:
        """Geometrically, from a value for turns to one for talk at once."""
        return float(ends[0] * (ends[1] / ends[0]) ** self.at_once)

    def advance(self, ids: Sequence[int], are_active: Sequence[bool]) -> None:
        self._counts = {track: self._counts.get(track, 0.0) for track in ids}
        self._stopped_s = {
            track: 0.0 if is_active else self._stopped_s.get(track, 0.0) + self._hop_s
            for track, is_active in zip(ids, are_active, strict=True)
        }
        if len(ids) > 1 and any(are_active):
            self._heard_s = min(self._heard_s + self._hop_s, _OVERLAP_MEMORY_S)
            self._overlap += ((sum(are_active) > 1) - self._overlap) * self._hop_s / self._heard_s

    def weights(self, bin_counts: NDArray[np.float32]) -> NDArray[np.float32]:
        """(class,) from the bins that each class takes in this frame."""
        counts, released = bin_counts[FIRST_TRACK:].tolist(), math.exp(-self._hop_s / _RELEASE_S)
        second = sorted([0.0, 0.0, *counts])[-2]
        for track, count in zip(self._counts, counts, strict=True):
            self._counts[track] = max(count, self._counts[track] * released)
            if count > max(_REVIVING_LEAD * second, _REVIVING_SHARE * float(bin_counts.sum())):
                self._stopped_s[track] = 0.0
        most, exponent = max(self._counts.values(), default=1.0), self.between(_COUNT_EXPONENT)
        least, stopped = self.between(_LEAST_WEIGHT), self.between(_STOPPED_WEIGHT)
        tracks = [
            ((count / most) ** exponent + least) * max(math.exp(-self._stopped_s[track] / _SILENCING_S), stopped)
            for track, count in self._counts.items()
        ]
        return np.array([1.0, self.between(_STRANGER_WEIGHT), *tracks], np.float32)
