"""From direct paths at known directions to an array that knows every direction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.calibrated import MOST_RECORDINGS, Calibrated, DirectionFit, Measurements
from barnowl.arrays.calibrated_body import Body
from barnowl.arrays.directions import Floats, angle_between_deg, angles_of, far_places, mounting_rotation
from barnowl.arrays.free_field import FreeField
from barnowl.errors import InputError
from barnowl.setup.calibration_body import fit_bodies
from barnowl.setup.calibration_labels import Verdict, judge, orientation
from barnowl.setup.calibration_recording import DirectPath
from barnowl.setup.calibration_residual import fit_residual, matches

LEAST_DIRECTIONS = 6  # with fewer, the body can bend to a wrong label
_SAME_DIRECTION_DEG = 2.0
_MOST_FAULTY_SHARE = 1 / 3  # with more, nothing says which recordings are the right ones
_LEAST_MATCH, _MOST_ERROR_DEG = 0.5, 8.0  # medians; this match runs from chance, at 0, to perfect
_MISPLACED_SHARE = 0.5  # of the array's spread
_FARTHEST_DEG = 50.0  # from a measured direction, only the body's model is left


@dataclass(frozen=True, eq=False)
class Labelled:
    """A recording's name, its direction (3,) as the user gave it, and what was heard."""

    name: str
    direction: Floats
    path: DirectPath


def nominal_of(array: Array) -> FreeField:
    """The positions to start from."""
    if isinstance(array.response, Calibrated):
        return array.response.nominal
    if array.positions_m is None or array.speed_of_sound_m_s is None:
        raise InputError(
            f"The array {array.name!r} is known by its transfer functions alone. Calibrating starts from positions, "
            "which may be rough: give a preset or an array file that has them."
        )
    return FreeField(array.positions_m, array.speed_of_sound_m_s, array.response.symmetry.front)


def check_directions(directions: Floats) -> None:
    """Refuse unit vectors (recording, 3) that are too many, or too few."""
    if len(directions) > MOST_RECORDINGS:
        raise InputError(f"{len(directions)} recordings were given; expected at most {MOST_RECORDINGS}.")
    count = int((~np.triu(angle_between_deg(directions, directions) < _SAME_DIRECTION_DEG, 1).any(0)).sum())
    if count < LEAST_DIRECTIONS:
        raise InputError(
            f"The recordings come from {count} direction{'s' * (count != 1)}; expected at least {LEAST_DIRECTIONS}, "
            "and best 12, spread round the array."
        )


def calibrated(array: Array, recordings: Sequence[Labelled]) -> Array:
    """The array with a measured response. Refuses recordings that contradict the others, by name."""
    measured, nominal = _measurements(recordings), nominal_of(array)
    yaw_deg, scale = orientation(nominal, measured)
    warnings = []
    if yaw_deg:
        nominal = nominal.turned(mounting_rotation(yaw_deg, None))
        array = array.realigned(yaw_deg)
        warnings.append(
            f"The array's +x points to about {yaw_deg:g}° of the directions that you gave. Results will follow your "
            "directions, and not the nominal array's axes."
        )
    bodies = fit_bodies(nominal, measured, scale)
    response, verdicts = _fitted(nominal, bodies, measured)
    if faults := _faults(recordings, response, verdicts, scale):
        raise InputError(f"{' '.join(faults)} Correct the direction, record it again, or leave it out.")
    _check_agreement(array, verdicts)

    free = matches(nominal.steering(far_places(measured.directions), measured.frequencies_hz), measured.transfer)
    fits = (
        DirectionFit(one.name, *angles_of(*one.direction), one.path.sound, float(before), v.match, v.error_deg)
        for one, before, v in zip(recordings, np.average(free, 1, measured.weights), verdicts, strict=True)
    )
    warnings += _misplaced(response) + _gaps(array, measured)
    return replace(array, response=replace(response, fits=tuple(fits), warnings=tuple(warnings)))


def _measurements(recordings: Sequence[Labelled]) -> Measurements:
    """Recordings at a lower rate than the others weigh nothing above their band."""
    size = max(len(one.path.weights) for one in recordings)
    transfer = np.ones((len(recordings), len(recordings[0].path.transfer), size), np.complex64)
    weights = np.zeros((len(recordings), size), np.float32)
    for row, one in enumerate(recordings):
        count = len(one.path.weights)
        transfer[row, :, :count], weights[row, :count] = one.path.transfer, one.path.weights
    return Measurements(np.array([one.direction for one in recordings]), transfer, weights)


def _fitted(nominal: FreeField, bodies: list[Body], measured: Measurements) -> tuple[Calibrated, list[Verdict]]:
    """With the body that best predicts each recording from the others."""
    body, residual, _ = min(((body, *fit_residual(body, measured)) for body in bodies), key=lambda trial: trial[2])
    response = Calibrated(nominal, body, measured, residual.coefficients(), residual.reach)
    return response, [
        judge(replace(response, residual=residual.coefficients(without=row)), measured.only([row]))
        for row in range(len(measured.directions))
    ]


def _suspects(verdicts: list[Verdict]) -> list[int]:
    """The worst first."""
    usual = float(np.median([verdict.match for verdict in verdicts]))
    rows = [row for row, verdict in enumerate(verdicts) if verdict.is_mislabelled or verdict.is_strange(usual)]
    return sorted(rows, key=lambda row: verdicts[row].match)


def _faults(recordings: Sequence[Labelled], response: Calibrated, verdicts: list[Verdict], scale: float) -> list[str]:
    """A bad recording spoils what is predicted for its neighbours. So the suspects are set aside, the worst first,
    and are then judged by a calibration made of the rest alone."""
    measured, nominal = response.measurements, response.nominal
    kept, most_faulty = list(range(len(recordings))), max(int(_MOST_FAULTY_SHARE * len(recordings)), 1)
    while suspects := _suspects(verdicts):
        if len(recordings) - len(kept) >= most_faulty:
            raise InputError(
                "Many recordings contradict each other, among them "
                f"{', '.join(recordings[kept[row]].name for row in suspects[:4])}. Check every direction: degrees, "
                "counter-clockwise from the front. Check the array's channels with `barnowl check`."
            )
        worst = suspects[: 1 + len(recordings) // 24]
        kept = [row for index, row in enumerate(kept) if index not in worst]
        _, verdicts = _fitted(nominal, [response.body], measured.only(kept))
    if len(kept) == len(recordings):
        return []
    rest, verdicts = _fitted(nominal, fit_bodies(nominal, measured.only(kept), scale), measured.only(kept))
    usual, faults = float(np.median([verdict.match for verdict in verdicts])), []
    for row in sorted(set(range(len(recordings))) - set(kept)):
        verdict, one = judge(rest, measured.only([row])), recordings[row]
        labelled = f"{one.name}: It is labelled {_spoken(one.direction)}, but"
        if verdict.is_mislabelled:
            heard = nominal.symmetry.fold(verdict.best[None])[0]
            faults.append(f"{labelled} sounds as if it came from {_spoken(heard)}.")
        elif verdict.is_strange(usual):
            faults.append(f"{labelled} fits no direction of the array that made the other recordings.")
    return faults


def _spoken(direction: Floats) -> str:
    return "azimuth {:z.0f}°, elevation {:z.0f}°".format(*angles_of(*direction))


def _check_agreement(array: Array, verdicts: list[Verdict]) -> None:
    match, error_deg = np.median([(verdict.match, verdict.error_deg) for verdict in verdicts], axis=0)
    chance = 1 / array.mic_count
    if match < chance + _LEAST_MATCH * (1 - chance) or error_deg > _MOST_ERROR_DEG:
        raise InputError(
            f"The recordings do not predict each other: their median match is {match:.2f} of 1, and their median error "
            f"{error_deg:.0f}°. Check their directions, and with `barnowl check` that the array {array.name!r} made "
            "them. In a live room, use the sweep, from nearer."
        )


def _misplaced(response: Calibrated) -> list[str]:
    """A warning if microphones sound far from their nominal positions, whatever the scale."""
    given, fitted = (air.positions_m - air.positions_m.mean(0) for air in (response.nominal, response.body.air))
    given, fitted = (offsets_m / np.sqrt((offsets_m**2).sum(1).mean()) for offsets_m in (given, fitted))
    mics = np.flatnonzero(np.linalg.norm(fitted - given, axis=1) > _MISPLACED_SHARE)
    if not len(mics):
        return []
    return [
        f"Microphone {', '.join(map(str, mics))} sounds far from its nominal position, and channels may be swapped. "
        "The calibration makes up for most of that; `barnowl check` can correct the array for a closer one."
    ]


def _gaps(array: Array, measured: Measurements) -> list[str]:
    """A warning if some of the horizon that results can name lies far from every recording."""
    horizon = array.horizon(5.0).places[:, :3]
    horizon = horizon[array.covers(horizon)]
    apart_deg = angle_between_deg(horizon, array.fold(measured.directions)).min(1)
    if not len(horizon) or apart_deg.max() <= _FARTHEST_DEG:
        return []
    return [
        f"No recording is within {apart_deg.max():.0f}° of {_spoken(horizon[apart_deg.argmax()])}, so directions "
        "there rest on the model of the body alone. Add recordings there if sources may be."
    ]
