"""Which tracks there are: how they fall silent, leave, and return under their ids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.results import Ambiguity

# After this long unheard a track stops, and then leaves. It lingers unseen for longer than a new track's audio reaches
# back, so that pieces never overlap. Sources are heard at onsets, so a track leaves a little after a pause of 3 s.
_STOPS_S, _LEAVES_S, _LINGERS_S = 0.4, 3.5, 4.6
_KEPT_ABSENT = 64  # tracks whose ids wait for their return


@dataclass(eq=False, kw_only=True)
class Track:
    id: int
    evidence: float
    nearness: float = 0.0
    silent_s: float = 0.0
    power_share: float = 1.0  # of the power that the tracks have lately taken
    ambiguity: Ambiguity | None = None  # where it is not the array's

    @property
    def direction(self) -> Floats:
        """(3,) in the world's frame."""
        raise NotImplementedError

    @property
    def is_active(self) -> bool:
        return self.silent_s < _STOPS_S

    @property
    def is_present(self) -> bool:
        return self.silent_s < _LEAVES_S

    def retire(self) -> None:
        """It leaves at the next step, and lingers no more."""
        self.silent_s = math.inf


def places_of(tracks: Sequence[Track], rotation: Floats) -> Floats:
    """(track, 4) in the array's frame, which `rotation` turns into the world's."""
    return np.array([(*track.direction.dot(rotation).tolist(), track.nearness) for track in tracks]).reshape(-1, 4)


T = TypeVar("T", bound=Track)


class Roster(Generic[T]):
    """`tracks` are the present and the lingering ones, of which there are at most `most`."""

    unexplained: float | None = None  # for a head, the share of the clear points that no track explains

    def __init__(self, step_s: float, most: int) -> None:
        self.tracks: list[T] = []
        self._absent: list[T] = []
        self._step_s, self._most, self._next_id, self._usual_power = step_s, most, 1, 0.0

    def _age(self) -> None:
        for track in self.tracks:
            track.silent_s += self._step_s
        if gone := [track for track in self.tracks if track.silent_s > _LINGERS_S]:
            self._absent = [*self._absent, *gone][-_KEPT_ABSENT:]
            self.tracks = [track for track in self.tracks if track not in gone]

    def _credit(self, are_heard: list[bool], powers: list[float], memory_s: float) -> None:
        """With what each track has taken in this step."""
        before = self._usual_power * (1 - self._step_s / memory_s)
        self._usual_power = before + sum(powers)
        for track, is_heard, power in zip(self.tracks, are_heard, powers, strict=True):
            track.silent_s = 0.0 if is_heard else track.silent_s
            track.power_share = (track.power_share * before + power) / (self._usual_power + 1e-30)

    def _seat(self, known: T | None) -> int | None:
        """The id for a track that returns, or for a new one; None if there is no room yet."""
        if len(self.tracks) >= self._most:
            if not (quietest := max(self.tracks, key=lambda track: track.silent_s)).is_present:
                quietest.retire()
            return None
        if known:
            self._absent.remove(known)
            return known.id
        self._next_id += 1
        return self._next_id - 1
