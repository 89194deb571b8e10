"""Late echoes. One that comes after its syllable has ended wins frames as a source does, but it repeats another."""

from __future__ import annotations

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.localization.beams import PATCH_STEP_BINS
from barnowl.localization.candidates import Candidate
from barnowl.localization.votes import Votes

_LONGEST_DELAY_S = 0.3  # a detour of 100 m
# Of an echo's votes, 0.4 to 0.6 more follow its source's at one delay than at the others. Of another talker's, under
# 0.1 do, or up to 0.3 in a recording of half a second.
_REPEATED_SHARE = 0.33
_LOUDEST_ECHO_DB = -2.0  # two alarms of one make may also sound in turn
_LEAST_CLOSENESS = 0.05  # votes with less would only cost time


def without_echoes(candidates: list[Candidate], evidence: Floats, votes: Votes, enough: float) -> Floats:
    """The evidence (candidate,), with none for a candidate that is a fainter, delayed copy of one that has `enough`."""
    sources = np.flatnonzero(evidence >= enough)
    if len(sources) < 2:
        return evidence
    frames, rows = votes.frames, votes.records["first_bin"] // PATCH_STEP_BINS
    weights = [candidates[k].closeness * votes.onset for k in sources]
    level_db = -10 * np.log10(votes.records["unit"])
    own = [np.flatnonzero(candidates[k].closeness > _LEAST_CLOSENESS) for k in sources]
    lags = np.arange(1, round(_LONGEST_DELAY_S / votes.beams.stft.hop_s))[:, None]
    # The vote of each patch, or −1. Frames before the first wrap round into the padding.
    vote_at = np.full((votes.frame_count + len(lags), rows.max() + 1), -1, np.int32)
    vote_at[frames, rows] = np.arange(len(frames))

    evidence = evidence.copy()
    for echo, later in enumerate(own):
        earlier, later_weights = vote_at[frames[later] - lags, rows[later]], weights[echo][later]
        for source in np.flatnonzero(evidence[sources] > evidence[sources[echo]]):
            pairs = np.append(weights[source], 0)[earlier] * later_weights
            repeated = pairs.sum(1)
            lag = repeated.argmax()
            if repeated[lag] - np.median(repeated) > _REPEATED_SHARE * later_weights.sum() and (
                np.average(level_db[later] - level_db[earlier[lag]], weights=pairs[lag]) < _LOUDEST_ECHO_DB
            ):
                evidence[sources[echo]] = 0
    return evidence
