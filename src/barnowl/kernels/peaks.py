"""Loops over votes, for their peaks and the frames that each wins. Votes are on the CPU, so there are no twins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.onsets import Doubles, Records
from barnowl.kernels.steering import Indices, Singles

_CLOSENESS_WIDTHS, _WITHDRAWN_WIDTHS = 1.3, 2.4  # in widths of a peak
_EXPLAINED_SLACK = 0.1  # a peak explains a vote whose coherence with it is this close to its own best
_CLIMB = (1.5, 1.5, 1.0, 1.0, 1.0, 1.0, 1.0)  # the kernel's width in each step of the mean shift, wide at first


def is_explained(best_coherence: Any, coherence: Any, widths_away: Any) -> Any:
    """Whether a source accounts for a vote, by their coherence and the distance of their spots."""
    return (widths_away < _WITHDRAWN_WIDTHS) | (coherence > best_coherence - _EXPLAINED_SLACK)


def closeness(widths_away: Any) -> Any:
    """From 1 at a source's spot to nothing beyond the scatter of its votes."""
    return np.exp(np.minimum(widths_away, 9.0) ** 2 * (-0.5 / _CLOSENESS_WIDTHS**2))


@helper
def squared_distance(a: Doubles, b: Doubles) -> float:
    return float((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@kernel
def measure_distances(votes: Records, spot: Doubles, distances: Doubles) -> None:
    for n, vote in enumerate(votes):
        distances[n] = math.sqrt(squared_distance(vote.spot, spot))


@kernel
def spread_votes(
    votes: Records,
    weights: Doubles,
    blocks: Indices,
    spots: Doubles,
    neighbours: Indices,
    width: float,
    heights: Doubles,
) -> None:
    """Add each vote's weight to its block of heights (block, place), by a bell over the places round its best."""
    for n, vote in enumerate(votes):
        if weights[n]:
            for place in neighbours[vote.best]:
                share = math.exp(squared_distance(spots[place], vote.spot) * (-0.5 / width**2))
                heights[blocks[n], place] += share * weights[n]


@kernel
def climb(spot: Doubles, spots: Doubles, weights: Doubles, width: float, shares: Doubles) -> None:
    """Move a spot by mean shift to the nearest top of the spots (vote, 3), and set the share of each vote in it."""
    for widening in _CLIMB:
        x = y = z = total = 0.0
        for n in range(len(spots)):
            share = weights[n] * math.exp(squared_distance(spots[n], spot) * (-0.5 / (widening * width) ** 2)) + 1e-300
            x, y, z, total = x + share * spots[n, 0], y + share * spots[n, 1], z + share * spots[n, 2], total + share
            shares[n] = share
        spot[0], spot[1], spot[2] = x / total, y / total, z / total
    for n in range(len(spots)):
        shares[n] /= total


@kernel
def sum_leads(
    log_odds: Singles,
    rivals: Singles,
    frames: Indices,
    onsets: Singles,
    most: float,
    leads: NDArray[np.float64],
) -> None:
    """Add to leads (place, rival, frame) each vote's onset times the lead, up to ±`most`, of log odds (place, vote)
    over those of the rivals (rival, vote)."""
    for place in range(len(log_odds)):
        for rival in range(len(rivals)):
            for n, frame in enumerate(frames):
                lead = min(max(log_odds[place, n] - rivals[rival, n], -most), most)
                leads[place, rival, np.uintp(frame)] += lead * onsets[n]
