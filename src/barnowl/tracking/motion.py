"""One source's motion, which `kernels/motion.py` filters. Angles are in radians."""

from __future__ import annotations

import math

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.kernels.motion import AZIMUTH, COMMON, ELEVATION, FIRST_SHARES, SHARE, TOP_PACE, measure_variance

# For a source that stands, walks steadily, or lunges and turns back:
_FIRST_RATE = np.radians([0.0, 20.0, 60.0])  # how fast it may turn when first heard
_SWERVING_SHARES = (0.05, 0.15, 0.8)

_SURELY_STANDING = 0.6
_FAST = math.radians(35.0)  # a source that has lately turned this fast a second may turn back
_FIRST_ERROR = math.radians(4.0)


class Motion:
    def __init__(self, direction: Floats) -> None:
        x, y, z = direction
        self.values = np.zeros((COMMON + 1, len(FIRST_SHARES)))
        self.values[COMMON] = math.atan2(z, math.hypot(x, y)), (2 * _FIRST_ERROR) ** 2, 0
        self._start(math.atan2(y, x), _FIRST_ERROR, FIRST_SHARES)

    @property
    def angles(self) -> tuple[float, float]:
        """The azimuth and the elevation."""
        rows = self.values.tolist()
        (a, b, c), (x, y, z) = rows[SHARE], rows[AZIMUTH]
        return a * x + b * y + c * z, rows[COMMON][ELEVATION]

    @property
    def direction(self) -> Floats:
        azimuth, elevation = self.angles
        flat = math.cos(elevation)
        return np.array((flat * math.cos(azimuth), flat * math.sin(azimuth), math.sin(elevation)))

    @property
    def may_be_moving(self) -> bool:
        return bool(self.values[SHARE, 0] < _SURELY_STANDING)

    @property
    def was_fast(self) -> bool:
        return bool(self.values[COMMON, TOP_PACE] > _FAST)

    @property
    def variance(self) -> float:
        """Of the azimuth."""
        variance = np.empty(1)
        measure_variance(self.values, variance)
        return float(variance[0])

    def overshoot(self, silent_s: float) -> float:
        """How far a fast source would be from here, had it turned back when last heard."""
        return float(2 * self.values[COMMON, TOP_PACE] * silent_s * self.was_fast)

    def turn_to(self, direction: Floats) -> float:
        """The azimuth from here to a direction, the short way round."""
        return (math.atan2(direction[1], direction[0]) - self.angles[0] + math.pi) % (2 * math.pi) - math.pi

    def swerve(self) -> None:
        """Its pace has changed abruptly, to one that is not known."""
        self._start(self.angles[0], 2 * _FIRST_ERROR, _SWERVING_SHARES)

    def _start(self, azimuth: float, error: float, shares: tuple[float, ...]) -> None:
        self.values[:COMMON] = np.broadcast_arrays(shares, azimuth, 0, error**2, 0, _FIRST_RATE**2)
