"""Holding the latest steps back, so that a track's channel can begin with the word by which it was found."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from barnowl.bridges.odas.engine import Step
from barnowl.bridges.odas.raw_audio import Samples
from barnowl.bridges.odas.slots import Seat, keyed
from barnowl.methods.following import Signals


@dataclass
class Moment:
    """A step's samples, with each slot's seat and, by key, each voice's sounds."""

    start_sample: int
    end_sample: int
    seats: list[Seat | None]
    sounds: dict[int, list[Signals]] = field(default_factory=dict)


def channels(moments: list[Moment], slot_count: int, filter_index: int) -> Samples:
    """(sample, slot) for consecutive moments. An empty slot is silent."""
    first, last = (moments[0].start_sample, moments[-1].end_sample) if moments else (0, 0)
    samples = np.zeros((last - first, slot_count), np.float32)
    for moment in moments:
        for slot, seat in enumerate(moment.seats):
            if seat and (sounds := moment.sounds.get(seat.key)):
                end = moment.end_sample - first
                samples[end - len(sounds[filter_index]) : end, slot] = sounds[filter_index]
    return samples


class PreRoll:
    """A newcomer is seated in the moments that are held too, with an activity of 0, as far back as it has sound.

    It never goes back past the start of the newcomer before it, so ids still rise and slots fill from the lowest.
    """

    def __init__(self, sample_count: int) -> None:
        self._sample_count, self._held = sample_count, deque[Moment]()
        self._end_sample = self._last_id = self._last_start = 0
        self._last_final: list[Moment] = []

    def add(self, step: Step, seats: list[Seat | None]) -> list[Moment]:
        """The moments that are now final."""
        self._held.append(Moment(self._end_sample, step.end_sample, list(seats)))
        self._end_sample = step.end_sample
        for key, voice in keyed(step).items():
            self._spread(key, voice.sounds)
        for slot, seat in enumerate(seats):
            if seat and seat.id > self._last_id:
                self._last_id = seat.id
                self._backdate(slot, seat._replace(activity=0.0))
        final = []
        while self._held and self._held[0].end_sample <= self._end_sample - self._sample_count:
            final.append(self._held.popleft())
        self._last_final = final[-1:] or self._last_final
        return final

    def flush(self) -> list[Moment]:
        final, self._held = list(self._held), deque()
        return final

    def _spread(self, key: int, sounds: tuple[Signals, ...]) -> None:
        first = self._end_sample - (len(sounds[0]) if sounds else 0)
        for moment in reversed(self._held):
            if moment.end_sample <= first:
                return
            part = slice(max(moment.start_sample - first, 0), moment.end_sample - first)
            moment.sounds[key] = [sound[part] for sound in sounds]

    def _backdate(self, slot: int, seat: Seat) -> None:
        known, start = [*self._last_final, *self._held], self._held[-1].start_sample
        for index in reversed(range(len(self._last_final), len(known) - 1)):
            moment, before = known[index], known[max(index - 1, 0)]
            is_taken = any(m.seats[slot] or seat.key in [s.key for s in m.seats if s] for m in (moment, before))
            if is_taken or moment.start_sample < self._last_start or seat.key not in moment.sounds:
                break
            moment.seats[slot], start = seat, moment.start_sample
        self._last_start = start
