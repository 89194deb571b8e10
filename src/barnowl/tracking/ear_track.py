"""Where one source is, for two ears.

Front, back and elevation take many words to settle, so a track keeps a score for every direction and stands at the
best. The directions are fixed to the world, so a head that turns tells front from back sooner.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from barnowl.arrays.directions import Floats, angle_between_deg
from barnowl.kernels.ears import Singles
from barnowl.tracking.roster import Track

_MOST_NATS = 40.0  # that one cast counts for: its points err together
_MEMORY_S, _PACE_MEMORY_S = 2.0, 0.7  # of the time in which the track is heard
_NATS_FOR_EVIDENCE = 60.0  # so that confidence is a half at birth
# In a step, a move of so many degrees to the side, or round the ears' axis, costs a nat. Pauses allow more.
_SIDEWAYS_DEG, _AROUND_DEG, _PAUSE_S = 2.0, 4.0, 0.2
# A track reaches this far, and as far again as its pace has carried it while silent, up to the limit. A slower
# pace than the last is only the jitter of its fixes.
_REACH_DEG, _LONGEST_REACH_DEG, _JITTER_DEG_S = 7.0, 40.0, 5.0


@dataclass(eq=False, kw_only=True)
class EarTrack(Track):
    """
    Attributes:
        world: (direction, 3), of which the track stands at `spot`.
        scores: (direction,) log-likelihoods, 0 at the spot. `nats` is what the track has gained there.
        offsets: From `band_offsets`, over the same memory.
        velocity: (3,) in radians a second.

    `laterals_deg` is always (direction,), as the head faces now.
    """

    world: Floats
    spot: int
    scores: Singles = field(init=False)
    nats: float = 0.0
    offsets: Floats = field(init=False)
    velocity: Floats = field(default_factory=lambda: np.zeros(3))

    @property
    def direction(self) -> Floats:
        return np.asarray(self.world[self.spot])

    def start(self, spot: int, gains: Singles, offsets: Floats, laterals_deg: Floats) -> None:
        """Afresh at a spot, from the gains (direction,) that have led there."""
        self._move(spot, laterals_deg, max(self.silent_s, _PAUSE_S))
        self.scores, self.nats, self.offsets, self.silent_s = gains - gains[spot], float(gains[spot]), offsets, 0.0

    def reach(self, laterals_deg: Floats) -> Floats:
        """(direction,) under 1 wherever it may be now. Unless it is sure, that is all round the ears' axis."""
        sideways_deg = np.abs(laterals_deg - laterals_deg[self.spot])
        around_deg = self._angles_deg() * (_SIDEWAYS_DEG / _AROUND_DEG) if self.ambiguity == "none" else 0
        return np.asarray(np.maximum(sideways_deg, around_deg) / self._reach_deg())

    def hear(self, gains: Singles, laterals_deg: Floats, step_s: float) -> None:
        """With one cast's gains (direction,). Its scores fade, and are raised wherever it may have gone."""
        kept, gains = 1 - step_s / _MEMORY_S, gains * min(_MOST_NATS / gains.max(), 1)
        angles_deg, sideways_deg = self._angles_deg(), np.abs(laterals_deg - laterals_deg[self.spot])
        costs = ((sideways_deg / _SIDEWAYS_DEG) ** 2 + (angles_deg / _AROUND_DEG) ** 2) / (1 + self.silent_s / _PAUSE_S)
        moved = np.where(angles_deg < 2 * _REACH_DEG, -costs, -np.inf)
        scores = np.maximum(kept * self.scores, moved, dtype=np.float32) + gains
        is_in_gate = sideways_deg < 2 * self._reach_deg()
        self._move(int(np.where(is_in_gate, scores, -np.inf).argmax()), laterals_deg, self.silent_s)
        self.scores, self.nats = np.minimum(scores - scores[self.spot], 0), kept * self.nats + gains[self.spot]
        self.offsets, self.evidence = kept * self.offsets, max(self.evidence, self.nats / _NATS_FOR_EVIDENCE)

    def _reach_deg(self) -> float:
        pace_deg_s = max(np.degrees(np.linalg.norm(self.velocity)) - _JITTER_DEG_S, 0)
        return float(min(_REACH_DEG + pace_deg_s * self.silent_s, _LONGEST_REACH_DEG))

    def _angles_deg(self) -> Floats:
        return np.asarray(angle_between_deg(self.direction[None], self.world)[0])

    def _move(self, spot: int, laterals_deg: Floats, taken_s: float) -> None:
        """A jump round the ears' axis, or any such move while unsure, is a change of mind and no motion."""
        step, self.spot, before = self.world[spot] - self.direction, spot, self.spot
        if self.ambiguity != "none" or np.degrees(np.linalg.norm(step)) > 2 * _REACH_DEG:
            step = np.array([0, np.radians(laterals_deg[spot] - laterals_deg[before]), 0])
        self.velocity += (step - self.velocity * taken_s) / max(_PACE_MEMORY_S, taken_s)
