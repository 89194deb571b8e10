"""A grid over every place that an array can tell apart, and the means to read peaks between its points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, far_places, spiral

# Neighbours differ by this root-mean-square phase at the top frequency. A main lobe then spans enough of them for a
# parabola to find its top within a twentieth of a step.
_STEP_RADIANS = 0.55
_WIDEST_STEP = 0.2  # radians, for the smallest arrays
_NEIGHBOURS = {"cone": 3, "mirror": 9, "none": 11}  # itself included; a parabola over a surface has six unknowns
_NEAREST_M = 1.0  # nearer sources are found by their votes for this distance
_SOUND_M_S = 343.0  # only sizes the grid
_POINTS_PER_CELL = 60  # of the dense set that the grid is picked from


@dataclass(frozen=True, eq=False)
class SearchGrid:
    """The same directions at one or more distances. `Symmetry.spots` defines spots.

    Attributes:
        places: (place, 4).
        spots: (place, 3).
        neighbours: (place, neighbour) at the same distance, the place itself first.
        tangents: (place, 2, 3), the plane of the neighbours' spots, in units of `step`.
        parabolas: (place, 5, neighbour), from values at the neighbours to ∂₁, ∂₂, ∂₁₁, ∂₁₂ and ∂₂₂ in that plane.
        step: The distance between neighbouring spots.
    """

    places: Floats
    spots: Floats
    neighbours: NDArray[np.int32]
    tangents: NDArray[np.float32]
    parabolas: NDArray[np.float32]
    step: float

    @staticmethod
    def of(array: Array, top_hz: float) -> SearchGrid:
        """Fine enough for steering vectors up to `top_hz`."""
        symmetry, step = array.response.symmetry, _step(array, top_hz)
        directions = np.unique(array.response.snap(far_places(_lattice(array, step))), axis=0)
        spots = symmetry.spots(directions[:, :3])
        count = min(_NEIGHBOURS[array.ambiguity], len(spots))
        neighbours = KDTree(spots).query(spots, count)[1].reshape(len(spots), count)
        offsets = (spots[neighbours] - spots[:, None]) / step
        planes = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets)[1][..., :0:-1]
        a, b = np.moveaxis(offsets @ planes, -1, 0)
        terms = np.stack([a, b, a * a / 2, a * b, b * b / 2, np.ones_like(a)], axis=1)
        parabolas = np.linalg.solve(terms @ terms.swapaxes(1, 2) + 1e-6 * np.eye(6), terms)[:, :5]
        layers = _nearness_layers(array, top_hz)
        return SearchGrid(
            places=np.concatenate([np.add(directions, [0, 0, 0, nearness]) for nearness in layers]),
            spots=np.ascontiguousarray(np.tile(spots, (len(layers), 1))),
            neighbours=np.concatenate([neighbours + n * len(spots) for n in range(len(layers))]).astype(np.int32),
            tangents=np.tile(planes.swapaxes(1, 2) * step, (len(layers), 1, 1)).astype(np.float32, order="C"),
            parabolas=np.tile(parabolas, (len(layers), 1, 1)).astype(np.float32, order="C"),
            step=step,
        )


def place_count(array: Array, top_hz: float) -> float:
    """About how many places `SearchGrid.of` gives."""
    (a, b, c), step = array.response.symmetry.widths, _step(array, top_hz)
    area = np.pi * a * b if c == 0 else 4 * np.pi * np.sqrt(((a * b) ** 2 + (a * c) ** 2 + (b * c) ** 2) / 3) * 1.5
    return float((area / step**2 + 2 / step) * len(_nearness_layers(array, top_hz)))


def _width_s(array: Array) -> float:
    """The root-mean-square delay from the centre to a microphone, for a wave along the longest axis."""
    return float(np.sqrt((array.response.gaps_s**2).mean() / 2 / (array.response.symmetry.widths**2).sum()))


def _step(array: Array, top_hz: float) -> float:
    return min(_STEP_RADIANS / (2 * np.pi * top_hz * _width_s(array)), _WIDEST_STEP)


def _nearness_layers(array: Array, top_hz: float) -> Floats:
    """A wavefront from a distance d bends by w²/2d over a width w, which only large arrays notice."""
    if array.positions_m is None:
        return np.zeros(1)
    nearest_m = max(_NEAREST_M, array.response.gaps_s.max() * _SOUND_M_S * 0.75)
    bend_radians = np.pi * top_hz * _width_s(array) ** 2 * _SOUND_M_S / nearest_m
    count = max(int(np.ceil(bend_radians / _STEP_RADIANS)), 1)
    return np.asarray((np.arange(count) + 0.5) / count / nearest_m * (bend_radians > _STEP_RADIANS / 4))


def _lattice(array: Array, step: float) -> Floats:
    """Directions whose spots lie about a step apart: of a dense spiral, the one nearest the middle of each cube."""
    symmetry = array.response.symmetry
    if array.ambiguity == "cone":
        along = np.linspace(-1, 1, int(np.ceil(2 / step)) + 1)[:, None]
        return np.asarray(along * symmetry.axis + np.sqrt(1 - along**2) * symmetry.front)
    dense = symmetry.fold(spiral(min(int(_POINTS_PER_CELL * 4 * np.pi / step**2), 500_000)))
    scaled = symmetry.spots(dense) / step
    cubes = scaled.round()
    offsets = ((scaled - cubes) ** 2).sum(1)
    order = np.argsort(offsets)
    order = order[offsets[order] < 0.3]  # a cube that the surface only grazes would repeat its neighbour's point
    return np.asarray(dense[order[np.unique(cubes[order] @ [1, 1e4, 1e8], return_index=True)[1]]])
