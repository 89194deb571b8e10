"""The votes of the last few seconds, cast as the frames arrive."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.kernels.bands import Bands, Prepared, joined, prepare
from barnowl.kernels.steering import Patches, Singles
from barnowl.kernels.tensors import TINY
from barnowl.localization.beams import Beams
from barnowl.localization.votes import Votes, common_gains, usual_power, votes_of, whitened

_MEMORY_S = 3.0  # a faint source needs about this long to gather its evidence
_USUAL_EVERY = 8  # casts between fresh looks at each row's usual power, and at the gains of any hum


class Claims(NamedTuple):
    """How far the tracks together account for each vote, (vote,)."""

    coherence: Singles
    closeness: Floats
    is_open: NDArray[np.bool_]  # to a new source


class Ballot:
    def __init__(self, beams: Beams, least_power: Singles, frames_a_cast: int) -> None:
        self.beams, self._least_power, self._frames_a_cast = beams, least_power, frames_a_cast
        length = round(_MEMORY_S / beams.stft.hop_s / frames_a_cast)
        self._spectra: deque[Bands] = deque(maxlen=length)
        self._powers: deque[Singles] = deque(maxlen=length)
        self._filed: deque[Floats] = deque(maxlen=length)  # each (field, vote), the claims first
        self._usual, self._cast_count, self._order = np.zeros(0, np.float32), 0, np.zeros(0, np.intp)
        self._probes: Prepared = None
        self.interrupt()

    def interrupt(self) -> None:
        """The next frames do not follow on from the last, so their start is no onset."""
        self._before = np.full((2, len(self.beams.first_bins)), np.inf, np.float32)

    def cast(self, spectra: NDArray[np.complex64]) -> Votes:
        """The votes of the next frames, (frame, mic, freq). `file` them before the next cast."""
        points, power = whitened(self.beams, prepare(spectra))
        self._spectra.append(points)
        recent = np.concatenate([self._before, power])
        self._before = recent[-2:]
        if self._cast_count % _USUAL_EVERY == 0:
            self._probes = self.beams.probes(common_gains(spectra))
        # Digital silence ends on all channels at once, in a click that is no onset. Any hum sets in with it.
        is_silent = recent.max(1, keepdims=True) < 2 * TINY
        if is_silent.any():
            recent = np.where(is_silent, np.float32(np.inf), recent)
            self._usual, self._cast_count = np.full(power.shape[1], np.inf, np.float32), 0
        else:
            self._powers.append(power)
            if self._cast_count % _USUAL_EVERY == 0:
                self._usual = usual_power(np.concatenate(self._powers))
            self._cast_count += 1
        return votes_of(
            self.beams,
            points,
            power,
            np.maximum(recent[:-2], recent[1:-1]),
            self._usual,
            self._least_power,
            self._probes,
        )

    def file(self, votes: Votes, claims: Claims) -> None:
        singles = votes.onset, votes.is_loud, votes.best, votes.coherence, votes.mean_likelihood
        self._filed.append(np.vstack([*claims, *votes.patches, *singles, votes.spots.T, votes.decoy_coherence]))

    def recall(self) -> tuple[Votes, Claims]:
        """All that is on file, as one cast."""
        fields = np.concatenate(self._filed, axis=1)
        fields[3] += np.repeat(np.arange(len(self._filed)) * self._frames_a_cast, self._sizes)
        self._order = np.argsort(fields[4].astype(np.int16), kind="stable")
        fields = fields[:, self._order]
        singles = fields.astype(np.float32, order="C")
        claimed, closeness, is_open, frames, first_bins, units, onset, is_loud, best, coherence, mean = singles[:11]
        votes = Votes(
            beams=self.beams,
            spectra=joined(self._spectra),
            patches=Patches(frames.astype(np.int32), first_bins.astype(np.int32), units),
            onset=onset,
            is_loud=is_loud > 0,
            best=best.astype(np.int32),
            coherence=coherence,
            mean_likelihood=mean,
            spots=np.ascontiguousarray(fields[11:14].T),
            decoy_coherence=singles[14:],
        )
        return votes, Claims(claimed, closeness, is_open > 0)

    def amend(self, claims: Claims) -> None:
        """Replace the claims that `recall` has just returned."""
        amended = np.empty((len(claims), len(self._order)))
        amended[:, self._order] = claims
        for fields, part in zip(self._filed, np.split(amended, np.cumsum(self._sizes)[:-1], axis=1), strict=True):
            fields[: len(claims)] = part

    @property
    def _sizes(self) -> list[int]:
        return [fields.shape[1] for fields in self._filed]
