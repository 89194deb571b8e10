"""From the engine's steps to each output's messages."""

from __future__ import annotations

from collections.abc import Sequence

from barnowl.bridges.odas import layout
from barnowl.bridges.odas.categories import Categories
from barnowl.bridges.odas.engine import Step
from barnowl.bridges.odas.interfaces import is_stream
from barnowl.bridges.odas.plan import POTENTIAL, TRACKED, Plan, Rows
from barnowl.bridges.odas.pre_roll import Moment, PreRoll, channels
from barnowl.bridges.odas.raw_audio import HopCutter
from barnowl.bridges.odas.slots import Seat, Slots
from barnowl.filters.live import REACH_BACK_S


class Messages:
    """Audio waits for its pre-roll. So do the slots' rows, which then show a track from where its audio begins,
    unless a program reads them live: it gets them at once, and the first word arrives just as the track does."""

    def __init__(self, plan: Plan, rate: int, categories: Categories | None, *, pre_roll: bool) -> None:
        self._plan, self._slots = plan, Slots(plan, rate, categories)
        self._pre_roll = PreRoll(round(REACH_BACK_S * rate) if pre_roll and plan.sounds else 0)
        self._cutters = {sound.key: HopCutter(sound, rate, plan.slot_count) for sound in plan.sounds}
        self._stampers = {rows.key: layout.Stamper(plan.hop_s * rate, is_binary=rows.is_binary) for rows in plan.rows}
        is_live = is_stream(plan.origin)
        self._prompt = {rows.key for rows in plan.rows if is_live and is_stream(rows.destination)}

    def of(self, steps: list[Step], *, is_last: bool) -> dict[str, list[bytes]]:
        """By the output's key."""
        seated = [(step, self._slots.seats(step)) for step in steps]
        final = [moment for step, seats in seated for moment in self._pre_roll.add(step, seats)]
        final += self._pre_roll.flush() if is_last else []
        messages = {}
        for rows in self._plan.rows:
            stamper, bodies = self._stampers[rows.key], self._bodies(rows, seated, final)
            objects = [message for body, end_sample in bodies for message in stamper.objects(body, end_sample)]
            messages[rows.key] = objects + stamper.flush() if is_last else objects
        for index, (key, cutter) in enumerate(self._cutters.items() if final or is_last else ()):
            messages[key] = cutter.hops(channels(final, self._plan.slot_count, index), is_last=is_last)
        return messages

    def _bodies(
        self, rows: Rows, seated: Sequence[tuple[Step, list[Seat | None]]], final: list[Moment]
    ) -> list[tuple[bytes, int]]:
        """Each with the sample at which it ends."""
        if rows.key == POTENTIAL:
            found = ((layout.potentials_of(step.found, self._plan.potential_count), step) for step, _ in seated)
            return [(layout.potential_body(pots, is_binary=rows.is_binary), step.end_sample) for pots, step in found]
        body = layout.tracked_body if rows.key == TRACKED else layout.category_body
        if rows.key in self._prompt:
            return [(body(seats), step.end_sample) for step, seats in seated]
        return [(body(moment.seats), moment.end_sample) for moment in final]
