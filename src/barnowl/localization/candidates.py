"""Peaks of the votes. Each takes the votes that it explains with it, and so its aliases and side lobes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from barnowl.arrays.directions import Floats, angles_of
from barnowl.arrays.search import SearchGrid
from barnowl.kernels.peaks import climb, closeness, is_explained, spread_votes
from barnowl.kernels.steering import Indices, Singles
from barnowl.kernels.tensors import TINY
from barnowl.localization.beams import Beams
from barnowl.localization.votes import Votes

# Distances between spots, in steps of the grid.
_TALLY_WIDTH = 0.5  # of the kernel that spreads a vote over the grid
_PEAK_WIDTH = 0.32  # of the kernel that finds the top of a peak: about the scatter of a talker's votes
_REACH_WIDTHS = 7.0  # of the peak, beyond which a vote has no say in its top
_LEAST_APART = 1.25
# Large arrays resolve more finely than a talker's head is wide or stays still. These floors are in radians.
_LEAST_PEAK_WIDTH, _LEAST_APART_RADIANS = 0.025, 0.1

_BLOCK_S = 3.0  # peaks are sought over blocks this long, so that a brief source stands as high as a lasting one
# Floor and ceiling smear a source over elevation: a peak this near in azimuth and in spot is part of it.
_SMEAR_DEG, _SMEAR_RADIANS = 6.0, 0.4


@dataclass(frozen=True, eq=False)
class Candidate:
    """
    Attributes:
        coherence: (vote,), of every vote with the place.
        closeness: (vote,), from 0 to 1, of the votes that no higher peak explains.
    """

    place: Floats
    coherence: Singles
    closeness: Floats


def tally(votes: Votes) -> Floats:
    """(place,) the weight of the votes round each place of the grid."""
    return np.asarray(_heights(votes, votes.weights, np.zeros_like(votes.frames), 1)[0])


def peak_width(grid: SearchGrid) -> float:
    """About how far the spots of a source's votes scatter."""
    return max(_PEAK_WIDTH * grid.step, _LEAST_PEAK_WIDTH)


def peaks(votes: Votes, weights: Floats) -> Iterator[Candidate | None]:
    """Highest first, until the votes that have weight run out. A peak that is part of an earlier one comes as None."""
    grid, symmetry, width = votes.beams.grid, votes.beams.array.response.symmetry, peak_width(votes.beams.grid)
    block_count = max(round(votes.frame_count * votes.beams.stft.hop_s / _BLOCK_S), 1)
    blocks = votes.frames * block_count // votes.frame_count
    heights = _heights(votes, weights, blocks, block_count)
    found: list[Candidate] = []
    while (has_weight := weights > 0).any():
        top = (heights * heights * heights).sum(0).argmax()
        spot = grid.spots[top].copy()
        (near,) = ((votes.distances_from(spot) < _REACH_WIDTHS * width) & has_weight).nonzero()
        if not len(near):
            return
        pull, shares = weights[near] * np.maximum(heights[blocks[near], top], TINY), np.empty(len(near))
        climb(spot, votes.records["spot"][near], pull, width, shares)
        place = np.append(symmetry.direction_at(spot), (shares * grid.places[votes.records["best"][near], 3]).sum())
        coherence, widths_away = votes.coherence_with(place[None])[0], votes.distances_from(spot) / width
        candidate = Candidate(place, coherence, closeness(widths_away) * has_weight)
        is_new = not any(is_part_of(place, higher.place, votes.beams) for higher in found)
        found += [candidate] * is_new
        yield candidate if is_new else None
        withdrawn = weights * is_explained(votes.coherence, coherence, widths_away)
        heights, weights = heights - _heights(votes, withdrawn, blocks, block_count), weights - withdrawn


def _heights(votes: Votes, weights: Floats, blocks: Indices, block_count: int) -> Floats:
    """(block, place), for the weight and the block of each vote."""
    grid = votes.beams.grid
    heights = np.zeros((block_count, len(grid.spots)))
    spread_votes(votes.records, weights, blocks, grid.spots, grid.neighbours, _TALLY_WIDTH * grid.step, heights)
    return heights


def is_part_of(place: Floats, source: Floats, beams: Beams) -> bool:
    """Whether a place is too near a source's to be another source."""
    apart = math.hypot(*beams.array.response.symmetry.spots((place - source)[None, :3])[0])
    if apart < max(_LEAST_APART * beams.grid.step, _LEAST_APART_RADIANS):
        return True
    if apart > _SMEAR_RADIANS or beams.array.ambiguity == "cone":
        return False
    turn_deg = angles_of(*place[:3])[0] - angles_of(*source[:3])[0]
    return bool(abs((turn_deg + 180) % 360 - 180) < _SMEAR_DEG)
