"""Which of a stream's tracks are reported, and under which ids, for an array that has sectors."""

from __future__ import annotations

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.methods.following import Followed
from barnowl.options import MOST_SOURCES, Options

_GRACE_S = 0.5  # outside the sectors, so that a source on an edge does not come and go


class Admission:
    """The method follows every source, so that those outside are kept out of the others' audio."""

    def __init__(self, array: Array, options: Options, hop_s: float) -> None:
        self._array, self._hop_s, self._most = array, hop_s, options.count or MOST_SOURCES
        self._admits_all = options.toward_deg is not None
        self._ids: dict[int, int] = {}
        self._outside_s: dict[int, float] = {}  # of those admitted now

    def admitted(self, followed: list[Followed], rotation: Floats | None) -> list[Followed]:
        """`rotation` turns the array's frame into that of the directions."""
        if not followed:
            self._outside_s = {}
            return []
        rotation = np.eye(3) if rotation is None else rotation
        directions = np.array([track.direction[:3] for track in followed]) @ rotation
        covered = self._array.covers(directions) | self._admits_all
        is_inside = {track.id: bool(inside) for track, inside in zip(followed, covered, strict=True)}
        self._outside_s = {
            key: 0.0 if is_inside[key] else outside_s + self._hop_s
            for key, outside_s in self._outside_s.items()
            if key in is_inside and (is_inside[key] or outside_s < _GRACE_S)
        }
        for key in sorted(is_inside.keys() - self._outside_s.keys()):
            if is_inside[key] and len(self._outside_s) < self._most:
                self._outside_s[key] = 0.0
                self._ids.setdefault(key, len(self._ids) + 1)
        return [
            track._replace(id=self._ids[track.id], direction=rotation @ direction)
            for track, direction in zip(followed, self._array.on_covered_side(directions), strict=True)
            if track.id in self._outside_s
        ]
