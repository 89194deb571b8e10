"""The directions that a user wants sources from, and how far an array can tell that a source is among them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats, spiral, unit_vectors
from barnowl.arrays.symmetry import Symmetry
from barnowl.errors import InputError

# A source on a sector's edge is found on either side of it. This is about the error of a direction in a room, as a
# distance between spots: 3° along the array's width, and more where the array is thin, as its errors are.
_SLACK = np.radians(3.0)
# Reverberation shortens the delays across a flat array, and so lifts a level talker: by 20° in an ordinary room.
_UNSHRINKING = (1.0, 1.06, 1.12)
_SAMPLE_COUNT = 20_000  # directions 1.4° apart stand for the sectors
LEAST_WIDTH_DEG = 3.0  # so that some of those fall in every sector
MOST_SECTORS, MOST_CONES = 256, 64  # each cone is tried on every one of those directions
_ROUNDING = 1e-9

Range = tuple[float, float]


class Cone(NamedTuple):
    """The directions within an angle of a unit vector."""

    direction: tuple[float, ...]
    within_deg: float

    @staticmethod
    def about(unit_vector: Floats, within_deg: float) -> Cone:
        return Cone(tuple(unit_vector.tolist()), within_deg)


@dataclass(frozen=True)
class Sector:
    """The directions that lie in both ranges and in every cone.

    Attributes:
        azimuth_deg: From the first, counter-clockwise, to the second: (135, -135) is the quarter behind.
    """

    azimuth_deg: Range = (-180.0, 180.0)
    elevation_deg: Range = (-90.0, 90.0)
    cones: tuple[Cone, ...] = ()

    def __post_init__(self) -> None:
        if len(self.azimuth_deg) != 2 or not LEAST_WIDTH_DEG <= self.width_deg <= 360:
            raise InputError(
                f"A sector's azimuth_deg is {list(self.azimuth_deg)}; expected [from, to], counter-clockwise and "
                f"{LEAST_WIDTH_DEG:g} to 360 degrees apart, such as [-60, 60]."
            )
        low, high = self.elevation_deg if len(self.elevation_deg) == 2 else (0, 0)
        if not -90 <= low <= high - LEAST_WIDTH_DEG <= 90 - LEAST_WIDTH_DEG:
            raise InputError(
                f"A sector's elevation_deg is {list(self.elevation_deg)}; expected [lowest, highest] within -90 to 90 "
                f"and at least {LEAST_WIDTH_DEG:g} degrees apart."
            )

    @property
    def width_deg(self) -> float:
        start, end = self.azimuth_deg
        return end - start if end >= start else end - start + 360

    def holds(self, vectors: Floats) -> NDArray[np.bool_]:
        """(...,) for unit vectors (..., 3)."""
        inside = np.zeros(vectors.shape[:-1], bool)
        for part in self._as_cones:
            axes, angles_deg = zip(*part.cones, strict=True)
            inside |= (vectors @ np.transpose(axes) >= np.cos(np.radians(angles_deg)) - _ROUNDING).all(-1)
        return inside

    def turned(self, rotation: Floats) -> list[Sector]:
        """Sectors that together hold these directions, turned by the matrix. Only a yaw leaves ranges as ranges."""
        parts = self._as_cones
        if rotation[2, 2] > 1 - _ROUNDING:
            start = (self.azimuth_deg[0] + float(np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0]))) + 180) % 360
            turned = (start - 180, start - 180 + self.width_deg)
            parts = [replace(self, azimuth_deg=turned) if self.width_deg < 360 else self]
        return [replace(p, cones=tuple(Cone.about(rotation @ axis, angle) for axis, angle in p.cones)) for p in parts]

    @cached_property
    def _as_cones(self) -> list[Sector]:
        """Elevations lie in a cone round each pole, and half a turn of azimuths or less in two half-spaces."""
        low, high = self.elevation_deg
        cones = (*self.cones, Cone((0.0, 0.0, 1.0), 90 - low), Cone((0.0, 0.0, -1.0), 90 + high))
        if self.width_deg == 360:
            return [Sector(cones=cones)]
        edges = self.azimuth_deg[0] + np.linspace(0, self.width_deg, 2 + (self.width_deg > 180))
        sides = zip(unit_vectors(edges[:-1] + 90), unit_vectors(edges[1:] - 90), strict=True)
        return [Sector(cones=(*cones, Cone.about(left, 90), Cone.about(right, 90))) for left, right in sides]


class Coverage:
    """Sectors as an array of this symmetry hears them."""

    def __init__(self, sectors: tuple[Sector, ...], symmetry: Symmetry) -> None:
        from scipy.spatial import KDTree  # slow to import, and most arrays have no sectors

        if len(sectors) > MOST_SECTORS or any(len(sector.cones) > MOST_CONES for sector in sectors):
            raise InputError(
                f"There are too many sectors; expected at most {MOST_SECTORS}, of {MOST_CONES} cones each."
            )
        self._sectors, self._symmetry, dense = sectors, symmetry, spiral(_SAMPLE_COUNT)
        inside = dense[self._holds(dense)]
        if not len(inside):
            raise InputError(
                "The sectors hold no direction, so nothing would be reported. Widen them, or leave them out."
            )
        self._directions, self._spots = KDTree(inside), KDTree(symmetry.spots(inside))

    def covers(self, vectors: Floats) -> NDArray[np.bool_]:
        scales = _UNSHRINKING if self._symmetry.ambiguity == "mirror" else (1.0,)
        spots = np.multiply.outer(scales, self._symmetry.spots(vectors))
        return np.asarray(self._spots.query(spots)[0].min(0) <= _SLACK)

    def on_covered_side(self, vectors: Floats) -> Floats:
        """Of the directions that sound like each, the first that is inside, and else the one nearest to a sector."""
        folded = self._symmetry.fold(vectors)
        if self._holds(folded).all():
            return folded
        alike = self._symmetry.alike(vectors)
        outside = np.where(self._holds(alike), -1, self._directions.query(alike)[0])
        is_nearest = outside <= outside.min(1, keepdims=True) + _SLACK  # so that the front wins a tie
        best = np.where(self.covers(vectors), is_nearest.argmax(1), 0)
        return np.asarray(alike[np.arange(len(alike)), best])

    def _holds(self, vectors: Floats) -> NDArray[np.bool_]:
        return np.asarray(np.any([sector.holds(vectors) for sector in self._sectors], axis=0))
