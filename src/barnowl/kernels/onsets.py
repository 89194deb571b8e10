"""The bookkeeping round a cast of votes: which patches vote, where between the grid's places, and with what weight.

It works on the small arrays that come back to the CPU in any case, so there are no twins.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.steering import PATCH, PATCH_BINS, Indices, Singles, likelihood_of
from barnowl.kernels.tensors import TINY

Doubles = NDArray[np.float64]
Records = NDArray[Any]
"""Of `VOTE`."""

COMMON_COUNT, DECOY_COUNT = 2, 7  # of the probes: sounds common to all channels, and then places that chance alone fits

VOTE = np.dtype(
    [
        ("spot", np.float64, 3),  # between the grid's
        *PATCH,
        ("coherence", np.float32),  # with that spot
        ("decoy_coherence", np.float32, DECOY_COUNT),
        ("onset", np.float32),  # 1 − the patch's power in the frames before over its power now
        ("sharpness", np.float32),  # high for a sudden, coherent onset, whose spot is to be trusted
        ("trust", np.float32),  # how surely it points at its source
        ("is_loud", np.bool_),  # it stands well above its row's usual power
        # How far a stream's tracks together account for it:
        ("is_open", np.bool_),  # to a new source
        ("claimed", np.float32),  # its highest coherence with one
        ("widths_away", np.float32),  # from the nearest, in widths of a peak
        ("closeness", np.float32),
    ],
    align=True,
)

_LEAST_ONSET = 0.2  # a smaller rise in power is mostly reverberation or chance, and would weigh under 1%
_LEAST_SHARE_OF_FRAME = 1e-6  # fainter patches hold only what leaks from the frame's loudest, as in an empty band
_CHANCE_COHERENCE = 0.2  # and below it, no weight
_PRECISION_LIMIT = 0.05  # a vote weighs 1/(1 + this − g), since its error grows with the power left unexplained
_TELLING_NATS = 3.0  # a vote that favours its own spot less than this is trusted less: low bins are coherent but vague
# Hum and hiss common to all channels look like a source at zero delay. A patch is theirs when that explains it
# within this much coherence of its best, and it is no louder than so many times its row's usual power.
_COMMON_SLACK, _COMMON_RISE = 0.1, 5.0


@kernel
def sum_patches(bin_power: Singles, first_bins: Indices, power: Singles) -> None:
    """Set power (frame, row) to the sums of (frame, freq) over each row's bins."""
    for t in range(len(power)):
        for row, first_bin in enumerate(first_bins):
            total = np.float32(0)
            for offset in range(PATCH_BINS):
                total += bin_power[t, np.uintp(first_bin + offset)]
            power[t, row] = total + np.float32(TINY)


@helper
def largest(values: Singles) -> float:
    most = np.float32(0)
    for value in values:
        most = max(most, value)
    return most  # type: ignore[return-value]


@kernel
def find_onsets(
    power: Singles,
    before: Singles,
    usual: Singles,
    least_power: Singles,
    first_bins: Indices,
    mic_count: int,
    votes: Records,
    loudest: Singles,
) -> int:
    """Start a vote for each patch in which a sound sets in, in order of row, and return their number.

    power: (frame, row). before: the most power in each patch's two earlier frames. usual: (row,). least_power: (row,),
    or (1,) for all. votes: with room for every patch. loudest: (frame,) scratch.
    """
    count = 0
    for t in range(len(power)):
        loudest[t] = largest(power[t])
    for row, first_bin in enumerate(first_bins):
        least = least_power[row % len(least_power)]
        for t in range(len(power)):
            now = power[t, row]
            onset = np.float32(1) - before[t, row] / now
            if onset > _LEAST_ONSET and now > max(least, _LEAST_SHARE_OF_FRAME * loudest[t]):
                vote, count = votes[count], count + 1
                vote.frame, vote.first_bin, vote.onset, vote.unit = t, first_bin, onset, 1 / (mic_count**2 * now)
                vote.is_loud = now > _COMMON_RISE * usual[row]
    return count


@helper
def _climb_parabola(vote: Any, around: Singles, spot: Doubles, tangents: Singles, parabola: Singles) -> None:
    """To the top of the one through the logarithms of the coherence round its best place."""
    middle = math.log(around[0] + np.float32(1e-9))
    slope_a = slope_b = aa = ab = bb = 0.0
    for n in range(1, len(around)):
        drop, terms = math.log(around[n] + np.float32(1e-9)) - middle, parabola[:, n]
        slope_a, slope_b = slope_a + terms[0] * drop, slope_b + terms[1] * drop
        aa, ab, bb = aa + terms[2] * drop, ab + terms[3] * drop, bb + terms[4] * drop
    # A ridge or a saddle has no top: bend it down in every direction, so that the step stays small.
    half_sum, half_gap = (aa + bb) / 2, math.sqrt((aa - bb) ** 2 / 4 + ab * ab)
    bend = max(half_sum + half_gap + 0.05 * (abs(half_sum) + half_gap), 0.0) + 1e-6
    aa, bb = aa - bend, bb - bend
    a, b = (ab * slope_b - bb * slope_a) / (aa * bb - ab * ab), (ab * slope_a - aa * slope_b) / (aa * bb - ab * ab)
    length = max(math.sqrt(a * a + b * b), 1.0)
    for i in range(3):
        vote.spot[i] = spot[i] + (a * tangents[0, i] + b * tangents[1, i]) / length
    vote.coherence = math.exp(min(middle + (slope_a * a + slope_b * b) / (2 * length), 0.0))


@kernel
def settle_votes(
    votes: Records, around: Singles, probed: Singles, spots: Doubles, tangents: Singles, parabolas: Singles
) -> int:
    """Finish the votes that `match_patches` has seen. Those that are no hum move to the front; returns their number.

    around: (vote, neighbour) and probed: (probe, vote) are coherences. The other arguments are a `SearchGrid`'s.
    """
    count = 0
    for n, vote in enumerate(votes):
        _climb_parabola(vote, around[n], spots[vote.best], tangents[vote.best], parabolas[vote.best])
        if not vote.is_loud and largest(probed[:COMMON_COUNT, n]) >= vote.coherence - _COMMON_SLACK:
            continue
        for decoy in range(DECOY_COUNT):
            vote.decoy_coherence[decoy] = probed[COMMON_COUNT + decoy, n]
        above_chance = max(vote.coherence - _CHANCE_COHERENCE, 0.0)
        vote.sharpness = above_chance**2 / (1 + _PRECISION_LIMIT - vote.coherence) * vote.onset**3
        nats = math.log(likelihood_of(vote.coherence) / vote.mean_likelihood)
        vote.trust = vote.sharpness * min(max(nats / _TELLING_NATS, 0.0), 1.0) ** 2
        votes[count], count = vote, count + 1
    return count
