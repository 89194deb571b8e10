"""The streams that a plan needs, kept in step.

A `Stream` either searches or listens toward given directions, so a plan may need two.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from barnowl.arrays.directions import angles_of, far_places
from barnowl.bridges.odas.plan import POTENTIAL, Plan
from barnowl.io.blocks import Block
from barnowl.methods.following import Signals
from barnowl.methods.locating import match_given
from barnowl.options import Filter, Options
from barnowl.results import TrackedSource, Update
from barnowl.stream import Stream

Vector = tuple[float, float, float]


class Voice(NamedTuple):
    """A track or a target in one step. Each of its `sounds`, one a filter, ends where the step does."""

    source: TrackedSource
    direction: Vector
    sounds: tuple[Signals, ...]


class Step(NamedTuple):
    """One hop of the streams, which ends at `end_sample`. Of those `found`, the ids `on_target` are a target's."""

    end_sample: int
    found: list[Voice]
    targets: list[Voice]
    on_target: set[int]
    warnings: tuple[str, ...]


class Engine:
    def __init__(self, plan: Plan, rate: int, filters: Sequence[Filter], threads: int | None) -> None:
        def stream(kinds: Sequence[Filter], **options: Any) -> Stream:
            """Two filters are "mvdr" and then another."""
            options |= {"filter": kinds[-1], "linear_too": len(kinds) > 1} if kinds else {"audio": False}
            return Stream(plan.array, rate, threads=threads, **options)

        toward_deg = tuple(angles_of(*target.direction) for target in plan.targets)
        has_room = plan.adds_tracks and len(plan.targets) < plan.slot_count
        aimed = [stream(filters, toward_deg=toward_deg)] if toward_deg else []
        searching = [stream(filters if has_room else ())] if has_room or plan.writes(POTENTIAL) or not aimed else []
        self._streams, self._searching_count = searching + aimed, len(searching)
        self._updates = [deque[Update]() for _ in self._streams]
        self._plan, self._rate, self._end_sample = plan, rate, 0
        self._aim = Options(toward_deg=toward_deg or None)
        self.hop_s = self._streams[0].hop_s

    def warm_up(self) -> None:
        for stream in self._streams:
            stream.warm_up()

    def push(self, block: Block) -> Iterator[list[Step]]:
        """The steps that the block completes. A long gap is taken second by second, to bound the memory."""
        seconds, gap = divmod(block.gap, self._rate)
        for _ in range(seconds):
            yield self._steps([stream.push(block.audio[:0], gap=self._rate) for stream in self._streams])
        yield self._steps([stream.push(block.audio, gap=gap, shed=block.shed) for stream in self._streams])

    def flush(self) -> list[Step]:
        return self._steps([stream.flush() for stream in self._streams]) if self._streams[0].sample_count else []

    def _steps(self, news: list[list[Update]]) -> list[Step]:
        for waiting, updates in zip(self._updates, news, strict=True):
            waiting.extend(updates)
        steps = []
        while all(self._updates):  # a stream without audio is a hop ahead
            updates = [waiting.popleft() for waiting in self._updates]
            end_sample = round(updates[0].time_s * self._rate)
            if end_sample > self._end_sample:  # the very last update has no samples, and only ends the tracks
                self._end_sample = end_sample
                found, targets = _voices(updates[: self._searching_count]), _voices(updates[self._searching_count :])
                steps.append(Step(end_sample, found, targets, self._on_target(found), updates[0].warnings))
        return steps

    def _on_target(self, found: list[Voice]) -> set[int]:
        if not (found and self._plan.targets):
            return set()
        matches = match_given(self._aim, far_places(np.array([voice.direction for voice in found])), self._plan.array)
        return {found[match].source.id for match in matches if match >= 0}


def _voices(updates: list[Update]) -> list[Voice]:
    return [
        Voice(source, _direction(source), tuple(s for s in (source.linear_audio, source.audio) if s is not None))
        for update in updates
        for source in update.sources
    ]


def _direction(source: TrackedSource) -> Vector:
    """`unit_vectors` for one direction, on which it would take a quarter of the bridge's time."""
    azimuth, elevation = math.radians(source.azimuth_deg), math.radians(source.elevation_deg)
    return math.cos(elevation) * math.cos(azimuth), math.cos(elevation) * math.sin(azimuth), math.sin(elevation)
