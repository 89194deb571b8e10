"""Which candidates are sources.

A source *wins* frames: taken over the whole band, it explains some of them better than any higher candidate does,
and better than no source at all. An echo or an alias sounds only while its source does, and loses to it. So the
evidence depends neither on a source's level nor on how much of the recording it fills.
"""

from __future__ import annotations

import functools
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.kernels.peaks import sum_leads
from barnowl.kernels.steering import Singles, likelihood
from barnowl.kernels.tensors import TINY
from barnowl.localization.candidates import Candidate, peaks
from barnowl.localization.votes import Votes

_STRAY_SHARE = 0.2  # of the votes in a source's frame come from anywhere
_MOST_NATS_A_VOTE = 3.0  # so that no single frequency decides a frame
_NATS_TO_WIN = 1.5  # a frame counts for what it is won by beyond this

# Chance wins frames too: as many nats a frame as the decoys do, plus a share of the highest candidate's for its
# echoes, plus a floor. Evidence is the best run of nats in excess of several times that, in units of what chance
# would win in a few seconds.
_ECHO_SHARE, _LEAST_CHANCE, _CHANCE_MULTIPLE = 2.5e-4, 0.004, 8.0
_CHANCE_FRAMES, _LEAST_UNIT_NATS = 440, 8.0
_DECOY_RIVALS = 3  # the highest candidates, which the decoys must beat too

# Two sources within a main lobe of each other, in steps of the grid, blend. A candidate is between them if the way
# through it is at most this much longer. They sound while they have this much support within so many frames.
_BLEND_STEPS, _BLEND_DETOUR, _BLEND_SUPPORT, _BLEND_FRAMES = 6.0, 1.15, 0.5, 4

# A peak of sharp, coherent onsets is more believable, in itself and beside the highest.
# It is judged by its best second.
_HEIGHT_FRAMES, _USUAL_HEIGHT, _HEIGHT_EXPONENT = 60, 0.05, 0.3
# So is one whose votes stand above the usual power, as those of a babble seldom do: the belief at these shares of them.
_LOUD_SHARES, _LOUD_BELIEFS = (0.0, 0.5), (0.5, 1.45)

# On simulated rooms and real recordings, these give about as many false sources as missed ones, which are both rare.
# Noise alone gets further than the leftovers beside a source do, so the first source needs more.
ENOUGH, _ENOUGH_FOR_FIRST = 0.85, 2.6
_LEAST_PEAKS, _SPARE_PEAKS = 7, 4  # to look at, in all and beyond the sources among them


def weigh_candidates(votes: Votes, least_count: int = 0) -> tuple[list[Candidate], Floats]:
    """The highest peaks, and the evidence for each, (candidate,). `ENOUGH` of it makes a source."""
    remaining, seen = peaks(votes, votes.weights), 0
    candidates: list[Candidate] = []
    evidence = np.zeros(0)
    while (wanted := max(_LEAST_PEAKS, max(int((evidence >= ENOUGH).sum()), least_count) + _SPARE_PEAKS)) > seen:
        candidates += filter(None, islice(remaining, wanted - seen))
        evidence, seen = evidence_for(candidates, votes), wanted
    return candidates, evidence


def confidence_of(evidence: float) -> float:
    """From 0 to 1; a half is just enough for a source."""
    return float(evidence / (evidence + ENOUGH))


def loud_share(candidate: Candidate, votes: Votes) -> float:
    """Of its votes, those that stand well above their row's usual power."""
    weights = candidate.closeness * votes.onset * votes.coherence
    return float(weights[votes.records["is_loud"]].sum() / (weights.sum() + TINY))


def evidence_for(candidates: list[Candidate], votes: Votes) -> Floats:
    """(candidate,), for candidates in order of height."""
    if not candidates:
        return np.zeros(0)
    coherences = [np.zeros_like(votes.coherence), *(c.coherence for c in candidates)]
    log_odds = _log_odds(np.array([*coherences, *votes.records["decoy_coherence"].T]), votes)
    rivals, decoys = log_odds[: len(coherences)], log_odds[len(coherences) :]
    rivals[0] = 0  # no source
    wins = np.concatenate([_wins(rivals[k : k + 1], rivals[:k], votes) for k in range(1, len(rivals))])
    by_chance = _wins(decoys, rivals[: 1 + _DECOY_RIVALS], votes).mean()
    if len(candidates) > 2:
        wins *= ~_is_blend(candidates, votes)
    chance = by_chance + _ECHO_SHARE * wins[0].mean() + _LEAST_CHANCE
    running = np.cumsum(wins - _CHANCE_MULTIPLE * chance, axis=1)
    best_run = (running - np.minimum.accumulate(np.minimum(running, 0), axis=1)).max(1)
    heights = np.array([_height(candidate, votes) for candidate in candidates])
    belief = (heights / _USUAL_HEIGHT * heights / (heights.max() + TINY)) ** _HEIGHT_EXPONENT
    belief *= np.interp([loud_share(candidate, votes) for candidate in candidates], _LOUD_SHARES, _LOUD_BELIEFS)
    evidence = best_run / (_LEAST_UNIT_NATS + _CHANCE_FRAMES * chance) * belief
    is_anything = evidence.max() >= _ENOUGH_FOR_FIRST
    return np.asarray(evidence if is_anything else evidence * (ENOUGH / _ENOUGH_FOR_FIRST))


def _is_blend(candidates: list[Candidate], votes: Votes) -> NDArray[np.bool_]:
    """(candidate, frame): whether it lies between two higher ones that both sound, whose blend would vote for it."""
    spots = votes.beams.array.response.symmetry.spots(np.array([candidate.place[:3] for candidate in candidates]))
    apart = np.linalg.norm(spots[:, None] - spots, axis=2)

    @functools.cache
    def sounds(k: int) -> NDArray[np.bool_]:
        support = votes.per_frame(candidates[k].closeness * votes.onset)
        return np.convolve(support, np.ones(2 * _BLEND_FRAMES + 1))[_BLEND_FRAMES:-_BLEND_FRAMES] > _BLEND_SUPPORT

    is_blend = np.zeros((len(candidates), votes.frame_count), bool)
    for a, b, k in combinations(range(len(candidates)), 3):
        if apart[a, k] + apart[k, b] < _BLEND_DETOUR * apart[a, b] < _BLEND_STEPS * votes.beams.grid.step:
            is_blend[k] |= sounds(a) & sounds(b)
    return is_blend


def _log_odds(coherence: Singles, votes: Votes) -> Singles:
    """(place, vote), of a source at each place against sound from anywhere."""
    unit = (1 - _STRAY_SHARE) / votes.records["mean_likelihood"]
    return np.asarray(np.log(_STRAY_SHARE + likelihood(coherence) * unit))


def _wins(log_odds: Singles, rivals: Singles, votes: Votes) -> Floats:
    """(place, frame) nats by which log odds (place, vote) beat every one of the rivals' (rival, vote)."""
    leads = np.zeros((len(log_odds), len(rivals), votes.frame_count))
    sum_leads(log_odds, rivals, votes.frames, votes.onset, _MOST_NATS_A_VOTE, leads)
    return np.asarray(np.maximum(leads.min(1) - _NATS_TO_WIN, 0))


def _height(candidate: Candidate, votes: Votes) -> float:
    per_frame = votes.per_frame(candidate.closeness * (votes.onset * votes.coherence) ** 2)
    return float(np.convolve(per_frame, np.ones(_HEIGHT_FRAMES)).max() / _HEIGHT_FRAMES)
