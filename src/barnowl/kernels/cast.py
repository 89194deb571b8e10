"""A stream's cast of votes in a few calls. They chain the kernels that recordings use, over buffers that are kept.

A cast has a few dozen votes, so calling each kernel from Python would take longer than running it.
"""

from __future__ import annotations

import math

import numpy as np

from barnowl.kernels.bands import Lanes, copy_rows
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.linear import transform_point
from barnowl.kernels.onsets import Doubles, Records, find_onsets, largest, settle_votes, sum_patches
from barnowl.kernels.peaks import closeness, is_explained
from barnowl.kernels.steering import Indices, Singles, coherence_kernel, match_singly
from barnowl.kernels.tensors import TINY

EARLIER_FRAMES = 2  # against which a patch's power must rise

_closeness, _is_explained = helper(closeness), helper(is_explained)


@helper
def _unless_silent(power: Singles) -> float:
    """Infinity for a frame of digital silence, which ends on all channels at once, in a click that is no onset."""
    return math.inf if largest(power) < 2 * TINY else 0.0


@kernel
def whiten_frames(
    spectra: Singles,
    slot: int,
    whitening: Lanes,
    first_bins: Indices,
    ring: Lanes,
    power: Singles,
    before: Singles,
    points: Lanes,
    point_floats: Singles,
    bin_power: Lanes,
    bin_floats: Singles,
) -> bool:
    """Whiten spectra (frame·mic, freq·part) into the ring from this frame on, and say whether any frame is silent.

    power: (earlier and new frame, row) moves on by these frames. before: (frame, row) is set for `find_onsets`. The
    rest is scratch, each as lanes and as the same floats: points (band, frame, mic) and bin_power (frame, band).
    """
    frames, rows = before.shape
    copy_rows(0, len(spectra), spectra, point_floats, True)
    for band in range(len(ring)):
        for t in range(frames):
            bin_power[t, band] = transform_point(whitening[band], points[band, t], ring[band, slot + t])
    for t in range(EARLIER_FRAMES):
        for row in range(rows):
            power[t, row] = power[frames + t, row]
    sum_patches(bin_floats, first_bins, power[EARLIER_FRAMES:])
    silence = _unless_silent(power[-1])
    for t in range(frames):
        floor = max(_unless_silent(power[t]), _unless_silent(power[t + 1]))
        silence += floor
        for row in range(rows):
            before[t, row] = max(power[t, row], power[t + 1, row], floor)
    return bool(silence)


@kernel
def cast_frames(
    votes: Records,
    slot: int,
    usual: Singles,
    probes: Lanes,
    ring: Singles,
    power: Singles,
    before: Singles,
    least_power: Singles,
    first_bins: Indices,
    table: Lanes,
    neighbours: Indices,
    spots: Doubles,
    tangents: Singles,
    parabolas: Singles,
    loudest: Singles,
    around: Singles,
    probed: Singles,
    steered: Lanes,
    halves: Lanes,
    half_bins: Indices,
    points: Singles,
) -> tuple[int, float]:
    """Write the votes of the frames that `whiten_frames` has just taken. Returns their number and their total trust."""
    count = find_onsets(power, before, usual, least_power, first_bins, ring.shape[2], votes, loudest)
    for vote in votes[:count]:
        vote.frame += slot
    match_singly(ring, votes[:count], table, neighbours, around, steered, halves, half_bins, points)
    coherence_kernel(0, count, ring, votes, probes, probed, points)
    count, trust = settle_votes(votes[:count], around, probed, spots, tangents, parabolas), 0.0
    for vote in votes[:count]:
        vote.is_open, vote.claimed, vote.closeness = True, 0, 0
        trust += vote.trust
    return count, trust


@kernel
def claim_votes(
    votes: Records, ring: Singles, table: Lanes, coherence: Singles, points: Singles, taken: Doubles
) -> None:
    """For the tracks at the table's places, once `widths_away` is set. Adds to each one's power, (track,)."""
    coherence_kernel(0, len(votes), ring, votes, table, coherence, points)
    for n, vote in enumerate(votes):
        owner = 0
        for track in range(1, len(coherence)):
            owner = track if coherence[track, n] > coherence[owner, n] else owner
        taken[owner] += 1 / np.float64(vote.unit)
        vote.claimed, vote.closeness = coherence[owner, n], _closeness(vote.widths_away)
        vote.is_open = not _is_explained(vote.coherence, vote.claimed, vote.widths_away)


@kernel
def pile_votes(votes: Records, neighbours: Indices, piles: Doubles) -> tuple[int, float]:
    """Add the open votes to the piles (place,). Returns the place that has most on and round it, and how much."""
    for vote in votes:
        piles[vote.best] += math.sqrt(vote.trust) * vote.onset * vote.is_open
    top, most = 0, -1.0
    for place in range(len(piles)):
        total = piles[place]  # and again as the first of its neighbours, so that a lone pile's own place wins
        for neighbour in neighbours[place]:
            total += piles[np.uintp(neighbour)]
        if total > most:
            top, most = place, total
    return top, most - piles[top]
