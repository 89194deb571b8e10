"""What a picture of a result needs beside the result itself."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """As much of an array as it takes to draw it, in the frame of its results.

    Attributes:
        positions_m: (mic, 3); None for an array known by its transfer functions.
        facing_deg: The azimuth of a head's nose; None for any other array.
        mirrors: For each ambiguity that the array has, the unit normal n for which u - 2(u·n)n sounds like u.
    """

    mic_count: int
    positions_m: list[list[float]] | None
    facing_deg: float | None
    mirrors: dict[str, list[float]]


@dataclass(frozen=True, eq=False)
class Backdrop:
    """For a scene's display in Jupyter.

    Attributes:
        mixture: (sample,) at the reference microphone, where the sources' audio is in memory too.
    """

    sketch: Sketch
    mixture: NDArray[np.float32] | None = field(default=None, repr=False)
