"""An array's microphones and its coverage, drawn in characters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, far_places, spiral, unit_vectors
from barnowl.arrays.table_shape import BAND_HZ, SOUND_M_S, shape_of

_ROWS, _ROWS_FOR_MANY, _MANY_MICS = 12, 30, 16
_COLUMNS_A_ROW = 2  # a character is about twice as tall as it is wide
# By the axis that a view looks along: from where, and the axes that point up and left on the page.
_VIEWS = {2: ("above", 0, 1), 0: ("behind", 2, 1), 1: ("the left", 2, 0)}
_AZIMUTHS_DEG, _ELEVATIONS_DEG = np.arange(180, -181, -6), np.arange(60, -61, -30)


def drawn_positions_m(array: Array) -> Floats:
    """(mic, 3). For an array without positions, those that fit its delays."""
    if array.positions_m is not None:
        return array.positions_m
    directions, frequencies_hz = spiral(100), np.linspace(*BAND_HZ, 200)
    steering = array.response.steering(far_places(directions), frequencies_hz)
    return shape_of(directions, frequencies_hz, steering, None).offsets_s * SOUND_M_S


def layout_lines(positions_m: Floats, channels: Sequence[int]) -> list[str]:
    """To scale, from above unless the array stands upright. A + marks the origin, where it is in view."""
    extents_m = np.ptp(positions_m, axis=0)
    is_upright = extents_m[2] > max(4 * extents_m[:2].min(), extents_m.max() / 10)
    along = int(extents_m[:2].argmin()) if is_upright else 2
    seen_from, up, left = _VIEWS[along]
    points = np.vstack([positions_m, np.zeros(3)])[:, [up, left]]
    rows = _ROWS if len(channels) <= _MANY_MICS else _ROWS_FOR_MANY
    scale = rows / max(extents_m[[up, left]].max(), 1e-6) * np.array([1, _COLUMNS_A_ROW])
    *cells, origin = ((points[:-1].max(0) - points) * scale).round().astype(int).tolist()

    labels: dict[tuple[int, int], list[int]] = {}
    for (row, column), channel in zip(cells, channels, strict=True):
        labels.setdefault((row, column), []).append(channel)
    texts = {cell: ",".join(map(str, sharing)) for cell, sharing in labels.items()}
    lines = [""] * (max(row for row, _ in cells) + 1)
    if 0 <= origin[0] < len(lines) and 0 <= origin[1] <= max(column for _, column in cells):
        texts.setdefault((origin[0], origin[1]), "+")
    for (row, column), text in sorted(texts.items()):
        lines[row] = (lines[row] + " " * bool(lines[row])).ljust(column) + text

    middle, margin = len(lines) // 2, f"+{'xyz'[left]} < "
    above = " " * (len(margin) + max(column for _, column in cells) // 2)
    body = [((margin if row == middle else " " * len(margin)) + line).rstrip() for row, line in enumerate(lines)]
    return [f"{above}+{'xyz'[up]}    (seen from {seen_from})", f"{above}^", *body]


def coverage_lines(array: Array) -> list[str]:
    """A map of the directions from which a source is reported."""
    if not array.sectors:
        return ["Coverage: every direction."]
    lines = ["Coverage: # is in a sector; + is not, but sounds like a direction that is; . is left out."]
    for elevation_deg in _ELEVATIONS_DEG:
        vectors = unit_vectors(_AZIMUTHS_DEG, elevation_deg)
        is_inside = np.any([sector.holds(vectors) for sector in array.sectors], axis=0)
        marks = np.where(is_inside, "#", np.where(array.covers(vectors), "+", "."))
        lines.append(f"{elevation_deg:4}°  {''.join(marks)}")
    return [*lines, "       " + "".join(f"{f'{azimuth}°':15}" for azimuth in _AZIMUTHS_DEG[::15]).rstrip() + " azimuth"]
