"""An array, reduced to what a drawing of it shows."""

from __future__ import annotations

from barnowl.arrays.array import Array
from barnowl.arrays.directions import angles_of
from barnowl.backdrop import Sketch


def sketch_of(array: Array) -> Sketch:
    symmetry, positions_m = array.response.symmetry, array.positions_m
    mirrors: dict[str, list[float]] = {} if array.ambiguity == "none" else {array.ambiguity: symmetry.front.tolist()}
    facing_deg = None
    if hasattr(array.response, "ears"):  # a `Head`, whose module is slow to import
        forward = symmetry.axes[1].tolist()
        facing_deg, mirrors["front-back"] = angles_of(*forward)[0], forward
    return Sketch(
        mic_count=array.mic_count,
        positions_m=None if positions_m is None else positions_m.tolist(),
        facing_deg=facing_deg,
        mirrors=mirrors,
    )
