"""Where a source is heading: Kalman filters on its azimuth for three kinds of motion, mixed by how well each fits.

This is the interacting multiple model filter (Blom and Bar-Shalom 1988). A *motion* is (7, kind): the rows named below.
Angles are in radians. Each step depends on the last, so there is no twin.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.compiler import helper, kernel

Doubles = NDArray[np.float64]

SHARE, AZIMUTH, RATE, VARIANCE, COVARIANCE, RATE_VARIANCE, COMMON = range(7)
ELEVATION, ELEVATION_VARIANCE, TOP_PACE = range(3)  # the row that is common to all kinds
_KINDS = 3

# For a source that stands, walks steadily, or lunges and turns back:
FIRST_SHARES = (0.5, 0.45, 0.05)
_RATE_WANDER = (0.0, math.radians(6.0), math.radians(120.0))  # how far its turning rate wanders in a second
_AZIMUTH_WANDER = (math.radians(0.4), math.radians(1.0), math.radians(1.0))
_COAST_S = (1.5, 1.5, 0.4)  # how long it keeps its pace when silent

_SWITCH = 0.01  # the chance, at each measurement, that the kind of motion has changed
_PACE_MEMORY_S = 1.0
_ELEVATION_WANDER, _STEEPEST = math.radians(3.0), math.radians(89.0)


@helper
def mean_of(motion: Doubles, row: int) -> float:
    return float(
        motion[SHARE, 0] * motion[row, 0] + motion[SHARE, 1] * motion[row, 1] + motion[SHARE, 2] * motion[row, 2]
    )


@helper
def azimuth_variance(motion: Doubles) -> float:
    azimuth, total = mean_of(motion, AZIMUTH), 0.0
    for kind in range(_KINDS):
        total += motion[SHARE, kind] * (motion[VARIANCE, kind] + (motion[AZIMUTH, kind] - azimuth) ** 2)
    return total


@kernel
def measure_variance(motion: Doubles, result: Doubles) -> None:
    result[0] = azimuth_variance(motion)


@kernel
def advance(motion: Doubles, step_s: float, silent_s: float) -> None:
    common = motion[COMMON]
    common[TOP_PACE] = max(common[TOP_PACE] * (1 - step_s / _PACE_MEMORY_S), abs(mean_of(motion, RATE)))
    for kind in range(_KINDS):
        moved_s, own = step_s * math.exp(-((silent_s / _COAST_S[kind]) ** 2)), motion[:, kind]
        own[AZIMUTH] += moved_s * own[RATE]
        own[VARIANCE] += moved_s * (2 * own[COVARIANCE] + moved_s * own[RATE_VARIANCE] + _AZIMUTH_WANDER[kind] ** 2)
        own[COVARIANCE] += moved_s * own[RATE_VARIANCE]
        own[RATE_VARIANCE] += moved_s * _RATE_WANDER[kind] ** 2
        common[ELEVATION_VARIANCE] += (kind == 0) * moved_s * _ELEVATION_WANDER**2


@helper
def _mix(motion: Doubles, switch: float) -> None:
    """Let each kind of motion start from all of them, by the chance that it has just taken over."""
    azimuth, rate = mean_of(motion, AZIMUTH), mean_of(motion, RATE)
    variance = covariance = rate_variance = 0.0
    for kind in range(_KINDS):
        own = motion[:, kind]
        ahead, faster = own[AZIMUTH] - azimuth, own[RATE] - rate
        variance += own[SHARE] * (own[VARIANCE] + ahead * ahead)
        covariance += own[SHARE] * (own[COVARIANCE] + ahead * faster)
        rate_variance += own[SHARE] * (own[RATE_VARIANCE] + faster * faster)
    for kind in range(_KINDS):
        own = motion[:, kind]
        own[SHARE] = (1 - switch) * own[SHARE] + switch * FIRST_SHARES[kind]
        taken = switch * FIRST_SHARES[kind] / own[SHARE]
        ahead, faster, kept = own[AZIMUTH] - azimuth, own[RATE] - rate, 1 - taken
        own[VARIANCE] = kept * (own[VARIANCE] + taken * ahead * ahead) + taken * variance
        own[COVARIANCE] = (kept * (own[COVARIANCE] + taken * ahead * faster) + taken * covariance) * (kind > 0)
        own[RATE_VARIANCE] = (kept * (own[RATE_VARIANCE] + taken * faster * faster) + taken * rate_variance) * (
            kind > 0
        )
        own[AZIMUTH], own[RATE] = own[AZIMUTH] - taken * ahead, (own[RATE] - taken * faster) * (kind > 0)


@helper
def correct_azimuth(motion: Doubles, turn: float, error_variance: float, stray_density: float) -> float:
    """With a measurement that lies this `turn` from the present azimuth. Returns the chance that it is the source's and
    not a stray, of which there are `stray_density` a radian for each true one."""
    measured, total, belief = mean_of(motion, AZIMUTH) + turn, 0.0, 0.0
    for kind in range(_KINDS):
        own = motion[:, kind]
        surprise, expected = measured - own[AZIMUTH], own[VARIANCE] + error_variance
        density = math.exp(-0.5 * surprise**2 / expected) / math.sqrt(2 * math.pi * expected) + 1e-30
        is_own, gain, rate_gain = (
            density / (density + stray_density),
            own[VARIANCE] / expected,
            own[COVARIANCE] / expected,
        )
        own[AZIMUTH] += is_own * gain * surprise
        own[RATE] += is_own * rate_gain * surprise
        widening = is_own * ((1 - is_own) * surprise**2 - expected)
        own[VARIANCE] += widening * gain * gain
        own[COVARIANCE] += widening * gain * rate_gain
        own[RATE_VARIANCE] += widening * rate_gain * rate_gain
        own[SHARE] *= density + stray_density
        total, belief = total + own[SHARE], belief + own[SHARE] * is_own
    for kind in range(_KINDS):
        motion[SHARE, kind] /= total
    _mix(motion, _SWITCH * belief / total)
    return belief / total


@kernel
def correct_surely(motion: Doubles, turn: float, error_variance: float) -> None:
    correct_azimuth(motion, turn, error_variance, 0.0)


@helper
def correct_elevation(motion: Doubles, offset: float, error_variance: float) -> None:
    common = motion[COMMON]
    gain = common[ELEVATION_VARIANCE] / (common[ELEVATION_VARIANCE] + error_variance)
    common[ELEVATION] = min(max(common[ELEVATION] + gain * offset, -_STEEPEST), _STEEPEST)
    common[ELEVATION_VARIANCE] *= 1 - gain
