"""Tracks from votes. Each cast steers the tracks there are, and the votes that they leave open may bear a new one."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.kernels.bands import Prepared
from barnowl.kernels.cast import pile_votes
from barnowl.kernels.course import steer
from barnowl.kernels.motion import advance, correct_surely
from barnowl.kernels.onsets import Records
from barnowl.kernels.peaks import is_explained
from barnowl.localization.candidates import Candidate, is_part_of, peak_width, peaks
from barnowl.localization.echoes import without_echoes
from barnowl.localization.evidence import ENOUGH, evidence_for
from barnowl.tracking.ballot import Ballot
from barnowl.tracking.motion import Motion
from barnowl.tracking.roster import Roster, Track, places_of

# Open votes pile up on the grid, and fade. A pile is examined at this height, plus a share for a busy scene.
_TRIGGER, _TRIGGER_SHARE, _PILE_MEMORY_S, _USUAL_MEMORY_S = 0.1, 0.2, 1.5, 3.0
_RECENT_S, _FOCUS_WIDTHS = 1.0, 5.0  # its peak is sought among the votes this recent and this near

_TO_RETURN = 0.3  # the evidence that a known source needs; a new one needs `ENOUGH`, as in batch
_RETURN_DEG = 14.0  # from where an absent track was
# A moving track that has just lost its votes, or a fast one, takes a peak within this plus so many times its error.
_REGAIN_DEG, _REGAIN_SIGMAS, _LOST_S, _REGAINED_ERROR = 10.0, 3.0, 0.1, math.radians(2.0)
_WIDEST_REGAIN, _ELEVATION_SLACK = 1.0, 0.3  # radians


@dataclass(eq=False, kw_only=True)
class MovingTrack(Track):
    motion: Motion

    @property
    def direction(self) -> Floats:
        return self.motion.direction


class Tracker(Roster[MovingTrack]):
    def __init__(self, ballot: Ballot, step_s: float, most: int) -> None:
        super().__init__(step_s, most)
        self._rotation, self._usual_trust = np.eye(3), 0.0
        self.listen_with(ballot)

    def listen_with(self, ballot: Ballot) -> None:
        self.ballot, self._piles = ballot, np.zeros(len(ballot.beams.grid.spots))
        self.stft, self.top_hz = ballot.beams.stft, math.inf  # the ballot passes over the bins that it does not need
        self._symmetry, self._width = ballot.beams.array.response.symmetry, peak_width(ballot.beams.grid)
        self._to_spots = self._symmetry.spots(np.eye(3))
        self._tabled: tuple[list[float], Prepared] = [], None

    def enter_world(self, rotation: Floats) -> None:
        """The first orientation has come, and what is known so far is in the array's frame."""
        for track in (*self.tracks, *self._absent):
            track.motion = Motion(rotation @ track.direction)

    def interrupt(self) -> None:
        """One step without sound."""
        self.ballot.interrupt()
        self._age()

    def _age(self) -> None:
        for track in self.tracks:
            advance(track.motion.values, self._step_s, track.silent_s)
        super()._age()
        self._piles *= 1 - self._step_s / _PILE_MEMORY_S

    def hear(self, spectra: NDArray[np.complex64], rotation: Floats, *, may_bear: bool, may_search: bool) -> None:
        """One step, with its frames (frame, mic, freq). `rotation` turns the array's frame into the world's. Unless
        `may_bear`, these frames never bear a track; unless `may_search`, they do not yet."""
        votes, trust = self.ballot.cast(spectra)
        self._age()
        self._rotation = rotation
        self._usual_trust += (trust - self._usual_trust) * self._step_s / _USUAL_MEMORY_S
        if self.tracks and len(votes):
            self._claim(votes)
        if not may_bear:
            votes["is_open"] = False
            return
        grid = self.ballot.beams.grid
        top, height = pile_votes(votes, grid.neighbours, self._piles)
        if may_search and height > _TRIGGER + _TRIGGER_SHARE * math.sqrt(self._usual_trust):
            self._piles[grid.neighbours[top]] = 0
            self._examine(grid.spots[top])

    def _places(self, tracks: list[MovingTrack]) -> Floats:
        """(track, 4) in the array's frame."""
        return places_of(tracks, self._rotation)

    def _claim(self, votes: Records) -> None:
        """Steer the tracks by the latest votes, and let them take those that they explain."""
        motions, is_line = np.array([track.motion.values for track in self.tracks]), self._symmetry.ambiguity == "cone"
        are_heard = steer(motions, self._rotation.dot(self._to_spots), votes, self._usual_trust, self._width, is_line)
        for k, track in enumerate(self.tracks):
            track.motion.values = motions[k]
        places = self._places(self.tracks)
        now, then = places.ravel().tolist(), self._tabled[0]
        if len(now) != len(then) or max(abs(a - b) for a, b in zip(now, then, strict=True)) > self._width / 2:
            self._tabled = now, self.ballot.beams.table(places)
        self._credit(are_heard, self.ballot.claim(votes, self._tabled[1]), _RECENT_S)

    def _examine(self, spot: Floats) -> None:
        """Judge the peak of the open votes near a spot as batch processing would, against the tracks together."""
        votes = self.ballot.recall()
        is_open, claimed, closeness = (votes.records[field] for field in ("is_open", "claimed", "closeness"))
        age_s = (votes.frame_count - votes.frames) * votes.beams.stft.hop_s
        away = np.minimum((votes.distances_from(spot) / (_FOCUS_WIDTHS * self._width)) ** 2, 60)
        candidate = next(peaks(votes, votes.weights * is_open * np.exp(-age_s / _RECENT_S - away / 2)), None)
        if candidate is None:
            return
        if not any(is_part_of(candidate.place, place, votes.beams) for place in self._places(self.tracks)):
            ranked = [Candidate(np.zeros(4), claimed, closeness)] * bool(claimed.any()) + [candidate]
            if not self._adopt(candidate, without_echoes(ranked, evidence_for(ranked, votes), votes, _TO_RETURN)[-1]):
                return
        widths_away = votes.distances_from(self._symmetry.spots(candidate.place[None, :3])[0]) / self._width
        is_open &= ~is_explained(votes.coherence, candidate.coherence, widths_away)
        claimed[:], closeness[:] = np.maximum(claimed, candidate.coherence), np.maximum(closeness, candidate.closeness)

    def _adopt(self, candidate: Candidate, evidence: float) -> bool:
        """Give the candidate to a track that has lost its votes, to an absent one or to a new one, if it earns that."""
        if evidence < _TO_RETURN:
            return False
        direction = self._rotation @ candidate.place[:3]
        straying = [t for t in self.tracks if t.motion.was_fast or (t.silent_s > _LOST_S and t.motion.may_be_moving)]
        if evidence >= ENOUGH and (track := self._nearest(straying, direction, _REGAIN_DEG, _REGAIN_SIGMAS)):
            if track.motion.was_fast:
                track.motion.swerve()
            correct_surely(track.motion.values, track.motion.turn_to(direction), _REGAINED_ERROR**2)
            track.silent_s = 0.0
            return True
        known = self._nearest(self._absent, direction, _RETURN_DEG, 0.0)
        if (known is None and evidence < ENOUGH) or (track_id := self._seat(known)) is None:
            return False
        evidence, nearness = float(max(evidence, known.evidence if known else 0.0)), float(candidate.place[3])
        self.tracks.append(MovingTrack(id=track_id, motion=Motion(direction), nearness=nearness, evidence=evidence))
        return True

    def _nearest(
        self, tracks: list[MovingTrack], direction: Floats, slack_deg: float, sigmas: float
    ) -> MovingTrack | None:
        """The track whose gate holds the direction best. Elevation, which rooms bias, may be further off."""
        if not tracks:
            return None
        apart = np.linalg.norm(self._symmetry.spots(self._places(tracks)[:, :3] - direction @ self._rotation), axis=1)
        gates = math.radians(slack_deg) + sigmas * np.sqrt([track.motion.variance for track in tracks])
        if sigmas:
            gates += [track.motion.overshoot(track.silent_s) for track in tracks]
        turns = np.where(
            apart < gates + _ELEVATION_SLACK, np.abs([t.motion.turn_to(direction) for t in tracks]), np.inf
        )
        shares = np.minimum(apart, turns) / np.minimum(gates, _WIDEST_REGAIN)
        return tracks[int(shares.argmin())] if shares.min() < 1 else None
