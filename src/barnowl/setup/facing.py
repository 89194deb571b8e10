"""Settle which way an array faces, from a talker at the front and one at the left."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.setup.layout import Layout, Order

TOLERANCE_DEG = 25.0  # how far off people stand when they are asked for the front and the left

_YAWS_DEG = np.arange(-175.0, 181.0, 5.0)
_ELEVATIONS_DEG = np.arange(-20.0, 56.0, 5.0)
_MOST_ERROR = 0.25  # of the delays' energy; two talkers 50° apart in place of 90° leave about this
_AS_GOOD = 0.06  # more of that energy than the best choice leaves
_TILT_SHARE = 0.2  # of the array's width
_LEAST_CHANGE = 0.3  # of that energy, between the two talkers' delays


@dataclass(frozen=True, eq=False)
class Facing:
    """The correction, in three steps.

    Attributes:
        symmetry: An order to apply.
        mirror_axis: The coordinate whose sign is to be changed, where no order can mirror the array.
        yaw_deg: The turn that is left, or 0 if it is within `TOLERANCE_DEG`.
        is_mirrored: Whether no turn alone would do.
        may_be_tilted: Whether an order that puts the channels at other heights fits as well.
    """

    symmetry: Order
    mirror_axis: int | None
    yaw_deg: float
    is_mirrored: bool
    may_be_tilted: bool


def facing_of(layout: Layout, delays_s: Floats) -> Facing | None:
    """delays_s: (2, mic) from the front and from the left. None if they fit no two such directions."""
    azimuths_deg = np.array([[0.0], [90.0]]) - _YAWS_DEG
    directions = unit_vectors(azimuths_deg[..., None], _ELEVATIONS_DEG)  # (talker, yaw, elevation, 3)
    energy = (layout.points_s[:, :2] ** 2).sum()
    if ((delays_s[0] - delays_s[1]) ** 2).sum() <= _LEAST_CHANGE * energy:
        return None
    unchanged = layout.symmetries[0]
    choices = [*((symmetry, None) for symmetry in layout.symmetries), (unchanged, 1), (unchanged, 0)]
    errors = np.zeros((len(choices), len(_YAWS_DEG)))
    for row, (symmetry, axis) in zip(errors, choices, strict=True):
        points_s = layout.points_s * np.where(np.arange(3) == axis, -1, 1)
        misses_s = directions @ points_s.T + delays_s[:, None, None, symmetry]
        row[:] = (misses_s**2).sum(-1).min(-1).sum(0) / energy
    if errors.min() > _MOST_ERROR:
        return None
    fits = errors.min(1) < errors.min() + _AS_GOOD
    yaws_deg = np.where(fits, _YAWS_DEG[errors.argmin(1)], np.inf)
    turns_deg, order_count = np.abs(yaws_deg), len(layout.symmetries)
    best = int(turns_deg[:order_count].argmin() if fits[:order_count].any() else turns_deg.argmin())
    # Other channels explain a turn only if it is close to one of the steps that they can make.
    is_step = turns_deg[best] <= min(TOLERANCE_DEG, 90 / max(fits[:order_count].sum(), 1))
    if fits[0] and (turns_deg[0] <= TOLERANCE_DEG or not is_step):
        best = 0
    if turns_deg[best] > TOLERANCE_DEG and turns_deg[order_count:].min() <= TOLERANCE_DEG and not fits[0]:
        best = order_count + int(turns_deg[order_count:].argmin())
    yaw_deg = float(yaws_deg[best]) if turns_deg[best] > TOLERANCE_DEG else 0.0
    heights_s = layout.points_s[np.argsort(layout.symmetries[fits[:order_count]]), 2]
    may_be_tilted = len(heights_s) > 1 and np.ptp(heights_s, axis=0).max() > _TILT_SHARE * layout.gaps_s.max()
    return Facing(*choices[best], yaw_deg, not fits[0], bool(may_be_tilted))
