"""What an array's shape leaves ambiguous, and which directions are then worth searching."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.errors import InputError
from barnowl.results import Ambiguity

# An array is flat (or straight) when its microphones stray from a plane (or line) by less than this share of
# their spread, or than this many metres: either is within the tolerance to which arrays are built.
_FLAT_SHARE = 0.01
_FLAT_M = 0.0005
_LEAST_SINE = 0.02  # `front` picks no side when it is within about a degree of the plane or line
_ALONG_AXIS_SINE = 0.17  # a line or plane within 10° of an axis takes the default front of one along it
_UNSEEN_WIDTH = 1e-4  # stands in for no width, so that one formula serves lines, planes and solids
_CONE_STEP_DEG = 2
_SHIFTS = np.geomspace(1e-14, 10, 200)

_X, _Y, _Z = np.eye(3)


@dataclass(frozen=True, eq=False)
class Symmetry:
    """For a "mirror", `front` is the plane's normal on the reported side. For a "cone", `axis` is the line and
    `front`, at right angles to it, spans the reported half-plane.

    `axes` (3, 3) are the array's principal axes, and `widths` (3,) its width along each, as a share of the first.
    """

    ambiguity: Ambiguity
    axes: Floats
    widths: Floats
    front: Floats

    @staticmethod
    def none() -> Symmetry:
        return Symmetry("none", np.eye(3), np.ones(3), _Z)

    @staticmethod
    def of_positions(positions_m: Floats, front: Floats | None) -> Symmetry:
        """Uses `front` if it picks a side, and else the default."""
        _, spread_m, axes = np.linalg.svd((positions_m - positions_m.mean(0)) / np.sqrt(len(positions_m)))
        rank = 1 + int((spread_m[1:] > max(_FLAT_SHARE * spread_m[0], _FLAT_M)).sum())
        widths = np.r_[spread_m[:rank] / spread_m[0], np.zeros(3 - rank)]
        if rank == 3:
            return Symmetry("none", axes, widths, _Z)
        fronts = [_X, _Y, _Z] if rank == 1 or abs(axes[2] @ _Z) < np.sqrt(0.5) else [_Z]
        for candidate in fronts if front is None else [front, *fronts]:
            unseen = candidate - (axes[:rank] @ candidate) @ axes[:rank]
            if np.linalg.norm(unseen) > (_LEAST_SINE if candidate is front else _ALONG_AXIS_SINE):
                break
        return Symmetry("cone" if rank == 1 else "mirror", axes, widths, unseen / np.linalg.norm(unseen))

    @property
    def axis(self) -> Floats:
        return np.asarray(self.axes[0])

    def lateral(self) -> Symmetry:
        """What is left when only the angle to the first axis is known. The second is then the front."""
        return Symmetry("cone", self.axes, np.array([1.0, 0, 0]), self.axes[1])

    def picks_side(self, front: Floats) -> bool:
        return self.ambiguity == "none" or bool(front @ self.front > _LEAST_SINE)

    def check_front(self, front: Floats) -> None:
        if not self.picks_side(front):
            shape = "line" if self.ambiguity == "cone" else "plane"
            raise InputError(
                f"front {front.round(3).tolist()} lies in the {shape} of the microphones. It says on which side "
                f"of that {shape} sources are reported, so it must point out of it; or leave it out."
            )

    def fold(self, vectors: Floats) -> Floats:
        """The reported direction for each unit vector (n, 3): one that sounds the same, on the side of `front`."""
        if self.ambiguity == "mirror":
            return np.asarray(vectors - np.minimum(vectors.dot(self.front), 0.0)[:, None] * (2 * self.front))
        if self.ambiguity == "cone":
            return self._round_axis(np.arccos((vectors @ self.axis).clip(-1, 1)))
        return vectors

    def alike(self, vectors: Floats) -> Floats:
        """(n, alike, 3) the directions that sound like each unit vector (n, 3): its `fold` and that one's mirror
        image first, then those round a cone that leave their plane further and further."""
        folded = self.fold(vectors)[:, None]
        if self.ambiguity == "none":
            return folded
        out = (folded @ self.front)[..., None]
        if self.ambiguity == "mirror":
            return np.concatenate([folded, folded - 2 * out * self.front], axis=1)
        turns = np.radians(np.add.outer(np.outer(np.arange(0, 91, _CONE_STEP_DEG), [1, -1]), [0, 180])).reshape(-1, 1)
        round_axis = np.cos(turns) * self.front + np.sin(turns) * np.cross(self.axis, self.front)
        return np.asarray(folded + out * (round_axis - self.front))

    def spots(self, vectors: Floats) -> Floats:
        """Directions (n, 3) as the array sees them: along each of its axes, shrunk by its width there.

        Distances between spots are proportional to differences in delay. They fill a disc for a ring, and a segment
        for a line.
        """
        return np.asarray(np.einsum("ni,ai->na", vectors, self.axes) * self.widths)

    def lateral_gaps_deg(self, a: Floats, b: Floats) -> Floats:
        """(A, B) how far the directions a (A, 3 or 4) and b (B, 3 or 4) differ in their angle to the axis."""
        angles = (np.arcsin((vectors[:, :3] @ self.axis).clip(-1, 1)) for vectors in (a, b))
        return np.asarray(np.degrees(np.abs(np.subtract.outer(*angles))))

    def direction_at(self, spot: Floats) -> Floats:
        """The reported direction (3,) whose spot is nearest to this one: uᵢ = wᵢ·sᵢ/(wᵢ² + μ), with μ for ‖u‖ = 1."""
        widths = np.maximum(self.widths, _UNSEEN_WIDTH)
        pull = widths * spot + _UNSEEN_WIDTH**3 * (self.axes @ self.front)
        trials = pull / (widths**2 - widths[2] ** 2 + _SHIFTS[:, None])  # their lengths fall as μ rises
        rising = -np.sqrt((trials * trials).sum(1))
        nearest = np.array([np.interp(-1, rising, part) for part in trials.T]).dot(self.axes)
        return np.asarray(self.fold(nearest[None] / math.hypot(*nearest))[0])

    def horizon(self, step_deg: float) -> tuple[Floats, bool]:
        """Directions in order round the horizontal plane, or a line's half-plane, and whether they close a circle."""
        half_turn_deg = np.linspace(0, 180, round(180 / step_deg) + 1)
        if self.ambiguity == "cone":
            return self._round_axis(np.radians(half_turn_deg)), False
        if self.ambiguity == "mirror" and abs(self.front @ _Z) < _LEAST_SINE:
            return unit_vectors(np.degrees(np.arctan2(self.front[1], self.front[0])) - 90 + half_turn_deg), False
        return self.fold(unit_vectors(np.arange(0, 360, step_deg))), True

    def _round_axis(self, angle: Floats) -> Floats:
        return np.cos(angle)[:, None] * self.axis + np.sin(angle)[:, None] * self.front
