"""Correct the tracks' motions by the votes of one cast. Each motion takes the mean of the votes near it."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.motion import (
    AZIMUTH,
    COMMON,
    ELEVATION,
    Doubles,
    azimuth_variance,
    correct_azimuth,
    correct_elevation,
    mean_of,
)
from barnowl.kernels.onsets import Records
from barnowl.kernels.peaks import squared_distance

_GATE_WIDTHS, _GATE_SIGMAS, _WIDEST_GATE = 2.0, 1.5, 0.35  # in a peak's widths, the track's error, and radians
_SMEAR = 1.7  # floor and ceiling scatter the votes this much more in elevation

# A track's votes have a strength of 1 when their trust is this floor, plus shares of this cast's and of the usual.
_SUPPORT_FLOOR, _SHARE_OF_CAST, _SHARE_OF_USUAL, _LEAST_STRENGTH = 0.03, 0.1, 0.04, 0.3
_STRAYS_A_RADIAN, _LEAST_STRAY_SHARE = 12.0, 0.02  # for each true measurement of strength 1; they fall as its square
_LEAST_BELIEF = 0.7  # that a measurement is the track's own, for it to count as sounding

# A measurement's error, in a peak's widths: reflections bias all of a cast's votes alike; the rest falls with trust.
_BIAS_WIDTHS, _SCATTER_WIDTHS = 0.58, 0.78
_CROSSING_WIDTHS = 4.0  # tracks this near share their votes, and so had better keep their own pace

_SPOT, _SIDEWAYS, _UPWARD = range(3)  # a track's spot, and its derivatives by azimuth and by elevation
_ACROSS, _OFF_COURSE, _NEAR, _DENSITY = range(4)  # of each vote, for each track


def steer(
    motions: Doubles, to_spots: Doubles, votes: Records, usual_trust: float, width: float, is_line: bool
) -> list[bool]:
    """Whether each track is heard. Sets each vote's `widths_away`, from where the nearest track was.

    motions: (track, 7, kind), corrected in place. to_spots: (3, 3), from their directions to spots.
    """
    are_heard = np.zeros(len(motions), bool)
    scratch = np.empty((len(motions), 3, 3)), np.empty((len(motions), 4, len(votes)))
    _steer(motions, to_spots, votes, usual_trust, width, is_line, are_heard, *scratch)
    return list(are_heard.tolist())


@helper
def _bell(squared: float) -> float:
    return math.exp(-0.5 * min(squared, 60.0))


@helper
def _along(spot: Doubles, origin: Doubles, axis: Doubles) -> float:
    """(spot − origin)·axis."""
    return float((spot[0] - origin[0]) * axis[0] + (spot[1] - origin[1]) * axis[1] + (spot[2] - origin[2]) * axis[2])


@helper
def _squared_length(a: Doubles) -> float:
    return float(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])


@helper
def _set_axes(motion: Doubles, to_spots: Doubles, axes: Doubles) -> None:
    azimuth, elevation = mean_of(motion, AZIMUTH), motion[COMMON, ELEVATION]
    cos, sin, flat, up = math.cos(azimuth), math.sin(azimuth), math.cos(elevation), math.sin(elevation)
    for i in range(3):
        x, y, z = to_spots[0, i], to_spots[1, i], to_spots[2, i]
        axes[_SPOT, i] = flat * (cos * x + sin * y) + up * z
        axes[_SIDEWAYS, i] = flat * (cos * y - sin * x)
        axes[_UPWARD, i] = flat * z - up * (cos * x + sin * y)


@helper
def _correct(
    motion: Doubles, axes: Doubles, turn: float, rise: float, error: float, strays: float, is_line: bool
) -> bool:
    """By an offset of its spot, of which `turn` and `rise` are the products with the derivatives."""
    turning, rising = _squared_length(axes[_SIDEWAYS]) + 1e-4, _squared_length(axes[_UPWARD]) + 0.01
    turn = min(max(turn / turning, -1.0), 1.0)
    is_blind = turning < 0.01  # overhead, at the end of a line, or beside an upright one
    if not is_blind and correct_azimuth(motion, turn, error / turning, strays * math.sqrt(turning)) < _LEAST_BELIEF:
        return False
    if is_blind or not is_line:
        correct_elevation(motion, rise / rising, _SMEAR**2 * error / rising)
    return bool(not is_blind or strays < _STRAYS_A_RADIAN)


@kernel
def _steer(
    motions: Doubles,
    to_spots: Doubles,
    votes: Records,
    usual_trust: float,
    width: float,
    is_line: bool,
    are_heard: NDArray[np.bool_],
    all_axes: Doubles,
    seen: Doubles,
) -> None:
    narrow, unit = (_GATE_WIDTHS * width) ** 2, _SUPPORT_FLOOR + _SHARE_OF_USUAL * usual_trust
    for k in range(len(motions)):
        axes, own = all_axes[k], seen[k]
        _set_axes(motions[k], to_spots, axes)
        slope = math.sqrt(_squared_length(axes[_SIDEWAYS])) + 1e-6
        gate = min(narrow + azimuth_variance(motions[k]) * (_GATE_SIGMAS * slope) ** 2, _WIDEST_GATE**2)
        for v in range(len(votes)):
            squared = squared_distance(votes[v].spot, axes[_SPOT])
            votes[v].widths_away = min(votes[v].widths_away if k else math.inf, math.sqrt(squared) / width)
            own[_ACROSS, v] = _along(votes[v].spot, axes[_SPOT], axes[_SIDEWAYS]) / slope
            own[_OFF_COURSE, v] = (squared - own[_ACROSS, v] ** 2) / narrow / _SMEAR**2
            own[_NEAR, v] = _bell(own[_ACROSS, v] ** 2 / gate + own[_OFF_COURSE, v])
            own[_DENSITY, v] = own[_NEAR, v] / math.sqrt(gate)
    for v in range(len(votes)):  # the densities become the trust that each track owns
        unit, total = unit + _SHARE_OF_CAST * votes[v].trust, 0.0
        for k in range(len(motions)):
            total += seen[k, _DENSITY, v]
        for k in range(len(motions)):
            seen[k, _DENSITY, v] = (seen[k, _DENSITY, v] / total) ** 2 * votes[v].trust

    for k in range(len(motions)):
        axes, own, moment, mass = all_axes[k], seen[k], 0.0, 1e-30
        for v in range(len(votes)):
            weight = own[_NEAR, v] * own[_DENSITY, v]
            moment, mass = moment + weight * own[_ACROSS, v], mass + weight
        support = turn = rise = 0.0
        for v in range(len(votes)):
            weight = _bell((own[_ACROSS, v] - moment / mass) ** 2 / narrow + own[_OFF_COURSE, v]) * own[_DENSITY, v]
            turn += weight * _along(votes[v].spot, axes[_SPOT], axes[_SIDEWAYS])
            rise += weight * _along(votes[v].spot, axes[_SPOT], axes[_UPWARD])
            support += weight
        if support < _LEAST_STRENGTH * unit:
            continue
        near_count = 0
        for other in all_axes:
            near_count += squared_distance(other[_SPOT], axes[_SPOT]) < (_CROSSING_WIDTHS * width) ** 2
        error = width**2 * (_BIAS_WIDTHS**2 + _SCATTER_WIDTHS**2 / support + (near_count > 1) * _CROSSING_WIDTHS**2 / 2)
        strays = _STRAYS_A_RADIAN * (_LEAST_STRAY_SHARE + (unit / support) ** 2)
        are_heard[k] = _correct(motions[k], axes, turn / support, rise / support, error, strays, is_line)
