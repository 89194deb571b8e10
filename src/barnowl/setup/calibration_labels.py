"""Checking the directions that a user gave against the sound."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.calibrated import Calibrated, Measurements
from barnowl.arrays.directions import Floats, angles_of, far_places, spiral, unit_vectors
from barnowl.arrays.free_field import FreeField
from barnowl.errors import InputError
from barnowl.setup.calibration_body import scan
from barnowl.setup.calibration_residual import matches

_SMALL_YAW_DEG = 10  # the fitted positions take up a turn this small
_CLEARLY_BETTER = 0.6  # a turned or mirrored array must leave under this share of the misfit
_FREQUENCY_COUNT, _TOP_HZ, _MOST_MICS = 40, 7400.0, 12
_COARSE_COUNT = 300
_REFINING_DEG = (4.0, 1.0, 0.25)  # the steps of ever finer grids of 7 × 7 directions
# A recording is mislabelled if another direction, this far away, leaves under this share of the mismatch, and
# at least this much less of it.
_WRONG_DEG, _WRONG_SHARE, _WRONG_GAIN = 12.0, 0.6, 0.03
# It is of something else if it matches no direction: if its mismatch is this large, and so many times the median.
_STRANGE_MISMATCH, _STRANGE_TIMES = 0.3, 3.0


@dataclass(frozen=True)
class Verdict:
    """One recording against a calibration made without it.

    Attributes:
        match, best_match: At its label, and at the direction `best` (3,).
        error_deg: Between those two, as the array sees them.
    """

    match: float
    best_match: float
    best: Floats
    error_deg: float

    @property
    def is_mislabelled(self) -> bool:
        is_better = 1 - self.best_match < min(_WRONG_SHARE * (1 - self.match), 1 - self.match - _WRONG_GAIN)
        return is_better and self.error_deg > _WRONG_DEG

    def is_strange(self, usual_match: float) -> bool:
        return 1 - self.match > max(_STRANGE_MISMATCH, _STRANGE_TIMES * (1 - usual_match))


def orientation(nominal: FreeField, measured: Measurements) -> tuple[float, float]:
    """The yaw in degrees that turns the nominal positions into the labels' frame, and the scale that they sound at."""
    mics = Array(nominal).spread_mics(_MOST_MICS)
    misfits, yaws_deg, scales = scan(nominal, measured, mics)
    mirrored = scan(nominal, replace(measured, directions=measured.directions * [1, -1, 1]), mics)[0]
    small = np.flatnonzero(np.abs(yaws_deg) <= _SMALL_YAW_DEG)
    best, unturned = int(misfits.argmin()), int(small[misfits[small].argmin()])
    # The mirror image of a line is that line turned, so a mirror that needs no turn counts against both.
    if mirrored.min() < _CLEARLY_BETTER * misfits[best] or (
        mirrored[small].min() < min(_CLEARLY_BETTER * misfits[unturned], misfits[best] / _CLEARLY_BETTER)
    ):
        raise InputError(
            "The recordings fit the mirror image of the array. Azimuths count counter-clockwise seen from above, so "
            "that 90 is to the left: if yours count clockwise, negate them. Otherwise the array's channels are in the "
            "wrong order or it is upside down, which `barnowl check` settles."
        )
    if misfits[best] < _CLEARLY_BETTER * misfits[unturned]:
        return float(yaws_deg[best]), float(scales[best])
    return 0.0, float(scales[unturned])


def judge(others: Calibrated, one: Measurements) -> Verdict:
    """Locate one recording with the calibration of the others."""
    mics = Array(others.nominal).spread_mics(_MOST_MICS)
    response, label = others.select(mics), one.directions[0]
    heard = np.flatnonzero(one.weights[0] * (one.frequencies_hz <= _TOP_HZ))
    heard = heard if len(heard) else np.flatnonzero(one.weights[0])
    bins = np.array(
        [part[one.weights[0, part].argmax()] for part in np.array_split(heard, _FREQUENCY_COUNT) if len(part)]
    )
    transfer, weights = one.transfer[:, mics][..., bins], one.weights[0, bins] / one.weights[0, bins].sum()

    def match_at(vectors: Floats) -> Floats:
        return np.asarray(matches(response.steering(far_places(vectors), one.frequencies_hz[bins]), transfer) @ weights)

    azimuth_deg, elevation_deg = angles_of(*label)
    tried = np.concatenate([unit_vectors(azimuth_deg + np.arange(0, 360, 3), elevation_deg), spiral(_COARSE_COUNT)])
    for step_deg in _REFINING_DEG:
        azimuth_deg, elevation_deg = angles_of(*tried[match_at(tried).argmax()])
        steps_deg = step_deg * np.arange(-3, 4)
        tried = unit_vectors(azimuth_deg + steps_deg[:, None], elevation_deg + steps_deg).reshape(-1, 3)
    found = match_at(tried)
    best = tried[found.argmax()]
    apart = np.linalg.norm(others.symmetry.spots((best - label)[None]))
    error_deg = float(np.degrees(2 * np.arcsin(min(apart / 2, 1))))
    return Verdict(float(match_at(label[None])[0]), float(found.max()), best, error_deg)
