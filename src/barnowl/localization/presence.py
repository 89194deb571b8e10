"""When a source that two ears have found is there, by its clear points."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.localization.ear_mixture import Explained
from barnowl.localization.ear_points import Points

_PRESENT_SHARE = 0.2  # of a source's best share of the points; more would cut the words of one of four talkers


def presence(source: Explained, points: Points, frames: NDArray[np.intp], frames_a_word: int) -> NDArray[np.bool_]:
    """For each of these frames, whether the source has a good share of the points within a word of it."""
    length = max(frames.max(), points.frames.max()) + 1
    counts = (np.bincount(points.frames, weights, length) for weights in (source.posteriors, None))
    own, every = (_sums_around(values, frames_a_word // 8) for values in counts)
    shares = own / (every + every.mean() / 10)
    return np.asarray(_sums_around(shares >= _PRESENT_SHARE * shares.max(), frames_a_word // 2)[frames] > 0)


def _sums_around(values: NDArray[Any], reach: int) -> Floats:
    return np.convolve(values, np.ones(2 * reach + 1))[reach : reach + len(values)]
