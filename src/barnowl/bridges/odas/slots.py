"""ODAS's slots: which track each row of the output, and each channel of the audio, belongs to."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import NamedTuple

from barnowl.bridges.odas.categories import Categories, Category
from barnowl.bridges.odas.engine import Step, Vector, Voice
from barnowl.bridges.odas.plan import Plan

_log = logging.getLogger(__name__)


class Seat(NamedTuple):
    """A slot's occupant at one moment. Its `key` is barnowl's id, which may return, or below 0 for a target."""

    id: int
    key: int
    tag: str
    direction: Vector
    activity: float = 0.0
    category: Category = "undefined"


def keyed(step: Step) -> dict[int, Voice]:
    return {voice.source.id: voice for voice in step.found} | {-voice.source.id: voice for voice in step.targets}


@dataclass
class _Occupant:
    seat: Seat
    heard_s: float


class Slots:
    """Targets have the first slots for good. A track that sounds takes the lowest free one and the next id, and leaves
    when it has been silent for as long as the plan allows."""

    def __init__(self, plan: Plan, rate: int, categories: Categories | None) -> None:
        self._plan, self._rate, self._categories = plan, rate, categories
        self._occupants: list[_Occupant | None] = [None] * plan.slot_count
        self._last_id, self._has_overflowed = 0, False
        for slot, target in enumerate(plan.targets):
            self._admit(slot, -1 - slot, target.tag, tuple(target.direction.tolist()), 0.0)

    def seats(self, step: Step) -> list[Seat | None]:
        """One for each slot. A slot is empty for at least a step between two tracks."""
        time_s, voices = step.end_sample / self._rate, keyed(step)
        taken = {occupant.seat.key for occupant in self._occupants if occupant}
        for voice in step.found if self._plan.adds_tracks else ():
            if voice.source.active and voice.source.id not in taken | step.on_target:
                if None in self._occupants:
                    self._admit(self._occupants.index(None), voice.source.id, "dynamic", voice.direction, time_s)
                elif not self._has_overflowed:
                    self._has_overflowed = True
                    _log.warning(f"A source at {time_s:.1f} s found every slot taken. Lengthen sst.N_inactive.")
        patience_s = self._plan.patience_s[len(self._occupants) - self._occupants.count(None) - 1]
        seated = {occupant.seat.id: voices.get(occupant.seat.key) for occupant in self._occupants if occupant}
        categories = self._categories.of(seated, time_s) if self._categories else {}
        for slot, occupant in enumerate(self._occupants):
            if occupant:
                _follow(occupant, seated[occupant.seat.id], categories.get(occupant.seat.id, "undefined"), time_s)
                if occupant.seat.key > 0 and round(time_s - occupant.heard_s, 6) > patience_s:
                    self._occupants[slot] = None
        return [occupant.seat if occupant else None for occupant in self._occupants]

    def _admit(self, slot: int, key: int, tag: str, direction: Vector, time_s: float) -> None:
        self._last_id += 1
        self._occupants[slot] = _Occupant(Seat(self._last_id, key, tag, direction), time_s)


def _follow(occupant: _Occupant, voice: Voice | None, category: Category, time_s: float) -> None:
    """Without a voice, barnowl has let the track go, but may yet find it again."""
    seat, is_active = occupant.seat, bool(voice and voice.source.active)
    if is_active:
        occupant.heard_s = time_s
    direction = voice.direction if voice and seat.key > 0 else seat.direction
    occupant.seat = Seat(*seat[:3], direction, float(is_active), category)
