"""Joining the sightings of all windows into histories, one for each source."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.arrays.symmetry import Symmetry
from barnowl.tracking.sightings import SAME_PLACE_DEG, Sighting, apart_deg, sounding_s, within
from barnowl.tracking.walks import Path

_WALK_SLACK_DEG = 15.0  # a tracker's first and last fixes are its worst
_SCATTER_DEG = 3.0  # of one talker's sightings
_INERTIA = 0.5  # the share of a source's old direction in its new one, so that one poor sighting does not lose it
_MOST_SHARED_S = 1.0  # a source that sounds for longer during a walk is not the walker

# Chance gives a window a false source now and then, and an hour has hundreds of windows. False sources are less
# confident than this, and half a second of speech is more so. A source that never is must be found in a share of
# all windows, or in several in a row.
_SURE, _LEAST_SHARE_OF_WINDOWS, _LEAST_IN_A_ROW = 0.7, 0.25, 3
_HEARD = 0.5  # a less confident sighting was forced by the user's count or directions


@dataclass(eq=False)
class History:
    """One source.

    Attributes:
        sightings: In order of window, each with the walk that it is part of.
        direction: (3,) where it is, as far as the joining has come.
        walk: Its latest.
    """

    direction: Floats
    sightings: list[tuple[Sighting, Path | None]] = field(default_factory=list)
    walk: Path | None = None

    def is_credible(self, window_count: int) -> bool:
        windows = np.unique([sighting.window for sighting, _ in self.sightings])
        in_a_row = np.bincount(windows - np.arange(len(windows))).max()
        is_sure = any(sighting.confidence >= _SURE for sighting, _ in self.sightings)
        return bool(is_sure or len(windows) >= _LEAST_SHARE_OF_WINDOWS * window_count or in_a_row >= _LEAST_IN_A_ROW)

    @property
    def evidence(self) -> float:
        return sum(sighting.confidence**2 * sounding_s(sighting.segments) for sighting, _ in self.sightings)

    def without_forced_segments(self) -> History:
        """A window that is made to report a silent source takes the loudest leakage for its speech."""
        if all(sighting.confidence < _HEARD for sighting, _ in self.sightings):
            return self
        kept = [(s if s.confidence >= _HEARD else replace(s, segments=()), walk) for s, walk in self.sightings]
        return replace(self, sightings=kept)


def joined_toward(sightings: list[Sighting], given: Floats, symmetry: Symmetry) -> list[History]:
    """A history for each given direction (source, 3), of which every window has a sighting."""
    histories = [History(direction) for direction in given]
    for _, group in groupby(sightings, lambda sighting: sighting.window):
        found = list(group)
        costs = np.array([apart_deg(symmetry, sighting.direction, given) for sighting in found])
        for row, column in _cheapest_pairs(costs).items():
            histories[column].sightings.append((replace(found[row], direction=given[column]), None))
    return [history for history in histories if history.sightings]


def joined(sightings: list[tuple[Sighting, Path | None]], symmetry: Symmetry) -> list[History]:
    """Each sighting goes to the source whose walk it is on, or that was last heard from there, or to a new one."""
    histories: list[History] = []
    walkers: dict[Path, History] = {}
    for _, group in groupby(sightings, lambda pair: pair[0].window):
        found = list(group)
        for walk in sorted(dict.fromkeys(w for _, w in found if w and w not in walkers), key=lambda w: w.times_s[0]):
            walkers[walk] = _walker(walk, histories, symmetry)
        for sighting, on_walk in found:
            if on_walk:
                walkers[on_walk].sightings.append((sighting, on_walk))
        _join_standing([sighting for sighting, on_walk in found if not on_walk], histories, symmetry)
    return histories


def _walker(walk: Path, histories: list[History], symmetry: Symmetry) -> History:
    """The source that was where the walk begins, or a new one."""
    free = [
        history
        for history in histories
        if not history.walk or history.walk.times_s[-1] < walk.times_s[0] + _MOST_SHARED_S
    ]
    distances = apart_deg(symmetry, walk.directions[0], np.reshape([history.direction for history in free], (-1, 3)))
    if distances.min(initial=np.inf) < _WALK_SLACK_DEG:
        walker = free[distances.argmin()]
    else:
        histories.append(walker := History(walk.directions[0]))
    walker.walk, walker.direction = walk, walk.directions[-1]
    return walker


def _join_standing(sightings: list[Sighting], histories: list[History], symmetry: Symmetry) -> None:
    """The sightings of one window. Two places of it are never one source; the parts of one place always are."""
    places = [list(parts) for _, parts in groupby(sightings, lambda sighting: sighting.row)]
    costs = np.reshape(
        [[_cost(parts, h, symmetry) for h in histories] for parts in places], (len(places), len(histories))
    )
    pairs = _cheapest_pairs(costs)
    for row, parts in enumerate(places):
        if row in pairs:
            history = histories[pairs[row]]
        else:
            histories.append(history := History(parts[0].direction))
        history.sightings += [(part, None) for part in parts]
        if not _is_before_walk(parts, history):
            may_flip = parts[0].ambiguity == "front-back"  # a mean of front and back would be neither
            history.direction = parts[0].direction + _INERTIA * (history.direction - parts[0].direction) * (
                not may_flip
            )


def _is_before_walk(parts: list[Sighting], history: History) -> bool:
    segments = parts[0].segments
    return bool(history.walk and segments and segments[0].start_s < history.walk.times_s[0])


def _cost(parts: list[Sighting], history: History, symmetry: Symmetry) -> float:
    """Minus the log of the chance that this source is the one at the place. One that is often heard is likelier."""
    direction, most_deg = history.direction, SAME_PLACE_DEG
    if walk := history.walk:
        if sum(sounding_s(within(part.segments, *walk.times_s[[0, -1]])) for part in parts) > _MOST_SHARED_S:
            return np.inf
        direction = walk.directions[0] if _is_before_walk(parts, history) else direction
        most_deg = _WALK_SLACK_DEG if not history.sightings or history.sightings[-1][1] else most_deg
    distance = apart_deg(symmetry, parts[0].direction, direction[None])[0]
    if "front-back" in (parts[0].ambiguity, *(sighting.ambiguity for sighting, _ in history.sightings[-1:])):
        distance = symmetry.lateral_gaps_deg(parts[0].direction[None], direction[None])[0, 0]
    return float(
        (distance / _SCATTER_DEG) ** 2 / 2 - np.log1p(len(history.sightings)) if distance < most_deg else np.inf
    )


def _cheapest_pairs(costs: Floats) -> dict[int, int]:
    """A column for each row that can have one at a finite cost, cheapest first."""
    pairs, costs = {}, costs.copy()
    while costs.min(initial=np.inf) < np.inf:
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        pairs[int(row)] = int(column)
        costs[row], costs[:, column] = np.inf, np.inf
    return pairs
