"""What changed between two updates."""

from __future__ import annotations

from collections.abc import Sequence

from barnowl.results import Event, TrackedSource


def events_between(before: Sequence[TrackedSource], now: Sequence[TrackedSource], time_s: float) -> tuple[Event, ...]:
    """In order of id. A source appears before it starts, and stops before it leaves."""
    was, is_now = {source.id: source.active for source in before}, {source.id: source.active for source in now}
    events = []
    for source_id in sorted(was | is_now) if was != is_now else ():
        if source_id not in was:
            events.append(Event("appear", source_id, time_s))
        if was.get(source_id, False) != is_now.get(source_id, False):
            events.append(Event("start" if is_now.get(source_id) else "stop", source_id, time_s))
        if source_id not in is_now:
            events.append(Event("leave", source_id, time_s))
    return tuple(events)
