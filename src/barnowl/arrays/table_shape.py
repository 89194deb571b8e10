"""The shape of an array, as its table of transfer functions shows it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats, angle_between_deg
from barnowl.arrays.symmetry import Symmetry

BAND_HZ = (300.0, 4000.0)  # where a table is judged: microphones and bodies behave well here
SOUND_M_S = 343.0  # only puts delays into the metres of `Symmetry`
# Directions must spread this far (a standard deviation) along an axis to show the microphones' offsets along it.
# A quarter of a ring just does.
_LEAST_SPREAD = 0.08
_SPARE_DIRECTIONS = 2  # beyond the fit's unknowns
_FLAT_SHARE = 0.12  # of the array's width. Fits to HARK's tables of two straight arrays stray by 0.01 and 0.05
# Mirror images that are this coherent sound the same in a room. Those of a PS Eye, whose case is behind it, have 0.96.
_ALIKE_COHERENCE = 0.85
_TWIN_DEG = 8.0  # a direction of the table this near to another's mirror image stands for it
_ONE_SIDED = 0.3  # the length of the directions' mean, which is 0.64 for half a ring


class Shape(NamedTuple):
    """A wave from u reaches the microphones `offsets_s @ u + common_s` early, give or take what the body adds.

    Attributes:
        offsets_s: (mic, 3), with no part along what the symmetry leaves unseen.
        common_s: (mic,).
        is_known: Whether the delays tell directions apart as the table does, and so reach beyond its own.
    """

    offsets_s: Floats
    common_s: Floats
    symmetry: Symmetry
    is_known: bool


def phase_turns(transfer: NDArray[np.complex64], frequencies_hz: Floats) -> tuple[NDArray[np.complex64], float]:
    """(direction, mic, freq) how the phase turns from each bin of the band to the next, and a radian's seconds."""
    band = _in_band(frequencies_hz)
    inside = transfer[..., band]
    return inside[..., 1:] * inside[..., :-1].conj(), float(1 / (2 * np.pi * np.diff(frequencies_hz[band]).mean()))


def shape_of(directions: Floats, frequencies_hz: Floats, unit: NDArray[np.complex64], front: Floats | None) -> Shape:
    """By least squares on the slopes of the phases. unit: (direction, mic, freq), with ‖b‖² = M."""
    turns, radian_s = phase_turns(unit, frequencies_hz)
    leads_s = np.angle(np.einsum("dmf,df->dm", turns, turns.sum(1).conj())).astype(np.float64) * radian_s
    leads_s -= leads_s.mean(1, keepdims=True)
    centre = directions.mean(0)
    variances, axes = np.linalg.eigh(np.cov(directions.T, bias=True))
    spanned = axes.T[variances > _LEAST_SPREAD**2]
    if len(spanned) < 2 or len(directions) <= len(spanned) + _SPARE_DIRECTIONS:
        return Shape(np.zeros((unit.shape[1], 3)), leads_s.mean(0), Symmetry.none(), False)

    offsets_s = np.linalg.lstsq((directions - centre) @ spanned.T, leads_s - leads_s.mean(0))[0].T @ spanned
    left, widths_s, right = np.linalg.svd(offsets_s, full_matrices=False)
    offsets_s = left * np.where(widths_s > _FLAT_SHARE * widths_s[0], widths_s, 0) @ right
    symmetry = _symmetry(offsets_s, front, centre, spanned)
    is_known = _twins_sound_alike(directions, unit[..., _in_band(frequencies_hz)], symmetry)
    return Shape(offsets_s, leads_s.mean(0) - offsets_s @ centre, symmetry if is_known else Symmetry.none(), is_known)


def _in_band(frequencies_hz: Floats) -> NDArray[np.bool_]:
    return (frequencies_hz >= BAND_HZ[0]) & (frequencies_hz <= BAND_HZ[1])


def _symmetry(offsets_s: Floats, front: Floats | None, centre: Floats, spanned: Floats) -> Symmetry:
    """Without a `front`, sources are reported on the side that was measured, if only one was."""
    symmetry = Symmetry.of_positions(offsets_s * SOUND_M_S, front)
    if front is not None or symmetry.ambiguity == "none":
        return symmetry
    side = spanned.T @ spanned @ centre if symmetry.ambiguity == "cone" else centre
    is_one_sided = np.linalg.norm(side) > _ONE_SIDED
    return Symmetry.of_positions(offsets_s * SOUND_M_S, side / np.linalg.norm(side)) if is_one_sided else symmetry


def _twins_sound_alike(directions: Floats, unit: NDArray[np.complex64], symmetry: Symmetry) -> bool:
    """A body can tell apart what delays cannot, as a head does front and back."""
    behind = np.flatnonzero(directions @ symmetry.front < -np.sin(np.radians(_TWIN_DEG)))
    if symmetry.ambiguity == "none" or not len(behind):
        return True
    behind = behind[:: len(behind) // 200 + 1]
    mirrored = directions[behind] - 2 * np.outer(directions[behind] @ symmetry.front, symmetry.front)
    apart_deg = angle_between_deg(mirrored, directions)
    has_twin = apart_deg.min(1) < _TWIN_DEG
    products = (unit[behind[has_twin]] * unit[apart_deg.argmin(1)[has_twin]].conj()).mean(1)
    return not has_twin.any() or bool((np.abs(products) ** 2).mean() > _ALIKE_COHERENCE)
