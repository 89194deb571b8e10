"""The bookkeeping round a cast of votes: which patches vote, and where between the grid's places each vote lies.

It works on the small arrays that come back to the CPU in any case, so there are no twins.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.compiler import kernel
from barnowl.kernels.steering import PATCH_BINS, Indices, Singles
from barnowl.kernels.tensors import TINY

Doubles = NDArray[np.float64]

_LEAST_ONSET = 0.2  # a smaller rise in power is mostly reverberation or chance, and would weigh under 1%
_LEAST_SHARE_OF_FRAME = 1e-6  # fainter patches hold only what leaks from the frame's loudest, as in an empty band


def patch_powers(bin_power: Singles, first_bins: Indices) -> Singles:
    """(frame, row) sums of (frame, freq) over each row's bins."""
    power = np.empty((len(bin_power), len(first_bins)), np.float32)
    _patch_powers(np.ascontiguousarray(bin_power), first_bins, power)
    return power


def onsets(power: Singles, before: Singles, least_power: Singles) -> tuple[Indices, Indices, Singles, Singles]:
    """The frames, rows, onsets 1 − before/power, and powers of the patches in which a sound sets in, in order of row.

    power and before: (frame, row). least_power: (row,), or (1,) for all.
    """
    places, values = np.empty((2, power.size + 1), np.int32), np.empty((2, power.size), np.float32)
    _onsets(power, before, least_power, places, values, np.empty(len(power), np.float32))
    count = places[0, -1]
    return places[0, :count], places[1, :count], values[0, :count], values[1, :count]


def summits(
    best: Indices, coherence: Singles, spots: Doubles, tangents: Singles, parabolas: Singles
) -> tuple[Doubles, Singles]:
    """The spot (vote, 3) and the coherence (vote,) at the top of the parabola through the logarithms of the coherence
    (vote, neighbour) round each vote's best place. The other arguments are a `SearchGrid`'s."""
    tops, heights = np.empty((len(best), 3)), np.empty(len(best), np.float32)
    _summits(best, np.log(coherence + np.float32(1e-9)), spots, tangents, parabolas, tops, heights)
    return tops, heights


@kernel
def _patch_powers(bin_power: Singles, first_bins: Indices, power: Singles) -> None:
    for t in range(len(power)):
        for row, first_bin in enumerate(first_bins):
            total = np.float32(0)
            for offset in range(PATCH_BINS):
                total += bin_power[t, first_bin + offset]
            power[t, row] = total + np.float32(TINY)


@kernel
def _onsets(
    power: Singles, before: Singles, least_power: Singles, places: Indices, values: Singles, loudest: Singles
) -> None:
    """The very last of the first row of `places` gets the count."""
    (frames, rows), count = power.shape, 0
    for t in range(frames):
        loudest[t] = 0
        for row in range(rows):
            loudest[t] = max(loudest[t], power[t, row])
    for row in range(rows):
        least = least_power[row % len(least_power)]
        for t in range(frames):
            onset = np.float32(1) - before[t, row] / power[t, row]
            if onset > _LEAST_ONSET and power[t, row] > max(least, _LEAST_SHARE_OF_FRAME * loudest[t]):
                places[0, count], places[1, count], values[0, count], values[1, count] = t, row, onset, power[t, row]
                count += 1
    places[0, -1] = count


@kernel
def _summits(
    best: Indices,
    values: Singles,
    spots: Doubles,
    tangents: Singles,
    parabolas: Singles,
    tops: Doubles,
    heights: Singles,
) -> None:
    for vote, place in enumerate(best):
        slope_a = slope_b = aa = ab = bb = 0.0
        for n in range(1, values.shape[1]):
            drop, terms = values[vote, n] - values[vote, 0], parabolas[place, :, n]
            slope_a, slope_b = slope_a + terms[0] * drop, slope_b + terms[1] * drop
            aa, ab, bb = aa + terms[2] * drop, ab + terms[3] * drop, bb + terms[4] * drop
        # A ridge or a saddle has no top: bend it down in every direction, so that the step stays small.
        half_sum, half_gap = (aa + bb) / 2, math.sqrt((aa - bb) ** 2 / 4 + ab * ab)
        bend = max(half_sum + half_gap + 0.05 * (abs(half_sum) + half_gap), 0.0) + 1e-6
        aa, bb = aa - bend, bb - bend
        a, b = (ab * slope_b - bb * slope_a) / (aa * bb - ab * ab), (ab * slope_a - aa * slope_b) / (aa * bb - ab * ab)
        length = max(math.sqrt(a * a + b * b), 1.0)
        for i in range(3):
            tops[vote, i] = spots[place, i] + (a * tangents[place, 0, i] + b * tangents[place, 1, i]) / length
        heights[vote] = math.exp(min(values[vote, 0] + (slope_a * a + slope_b * b) / (2 * length), 0.0))
