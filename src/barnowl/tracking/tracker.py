"""Tracks from votes. Each cast steers the tracks there are, and the votes that they leave open may bear a new one."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.kernels.bands import Prepared
from barnowl.kernels.course import steer
from barnowl.kernels.motion import advance, correct_surely
from barnowl.localization.candidates import Candidate, closeness, is_explained, is_part_of, peak_width, peaks
from barnowl.localization.echoes import without_echoes
from barnowl.localization.evidence import ENOUGH, evidence_for
from barnowl.localization.votes import Votes
from barnowl.tracking.ballot import Ballot, Claims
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
        self.stft, self.top_hz = ballot.beams.stft, float(ballot.beams.frequencies_hz[-1])
        self._symmetry, self._width = ballot.beams.array.response.symmetry, peak_width(ballot.beams.grid)
        self._to_spots = self._symmetry.spots(np.eye(3))
        self._tabled: tuple[Floats, Prepared] = np.zeros((0, 4)), None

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
        votes = self.ballot.cast(spectra)
        self._age()
        self._rotation, trust = rotation, votes.trust
        self._usual_trust += (float(trust.sum()) - self._usual_trust) * self._step_s / _USUAL_MEMORY_S
        claims = self._claims(votes, trust)
        self.ballot.file(votes, claims._replace(is_open=claims.is_open & may_bear))
        if not may_bear:
            return
        self._piles += np.bincount(votes.best, np.sqrt(trust) * votes.onset * claims.is_open, len(self._piles))
        grid = self.ballot.beams.grid
        around = self._piles.take(grid.neighbours) @ np.ones(grid.neighbours.shape[1])
        top = grid.neighbours[(around + self._piles).argmax()]
        if may_search and self._piles[top].sum() > _TRIGGER + _TRIGGER_SHARE * math.sqrt(self._usual_trust):
            self._piles[top] = 0
            self._examine(grid.spots[top[0]])

    def _places(self, tracks: list[MovingTrack]) -> Floats:
        """(track, 4) in the array's frame."""
        return places_of(tracks, self._rotation)

    def _claims(self, votes: Votes, trust: Floats) -> Claims:
        if not self.tracks or not len(trust):
            return Claims(np.zeros_like(votes.onset), np.zeros(len(trust)), np.ones(len(trust), bool))
        motions, is_line = np.array([track.motion.values for track in self.tracks]), self._symmetry.ambiguity == "cone"
        to_spots = self._rotation @ self._to_spots
        are_heard, widths_away = steer(motions, to_spots, votes.spots, trust, self._usual_trust, self._width, is_line)
        for track, values in zip(self.tracks, motions, strict=True):
            track.motion.values = values
        places = self._places(self.tracks)
        if places.shape != self._tabled[0].shape or np.abs(places - self._tabled[0]).max() > self._width / 2:
            self._tabled = places, self.ballot.beams.table(places)
        coherence = votes.coherence_in(self._tabled[1])
        powers = 1 / votes.patches.units.astype(np.float64)
        taken = np.bincount(coherence.argmax(0), powers, len(self.tracks)).tolist()
        self._credit(are_heard, taken, _RECENT_S)
        best = coherence.max(0)
        return Claims(best, closeness(widths_away), ~is_explained(votes, best, widths_away))

    def _examine(self, spot: Floats) -> None:
        """Judge the peak of the open votes near a spot as batch processing would, against the tracks together."""
        votes, claims = self.ballot.recall()
        age_s = (votes.frame_count - votes.patches.frames) * votes.beams.stft.hop_s
        away = np.minimum(((votes.spots - spot) ** 2).sum(1) / (_FOCUS_WIDTHS * self._width) ** 2, 60)
        candidate = next(peaks(votes, votes.weights * claims.is_open * np.exp(-age_s / _RECENT_S - away / 2)), None)
        if candidate is None:
            return
        if not any(is_part_of(candidate.place, place, votes.beams) for place in self._places(self.tracks)):
            rivals = [Candidate(np.zeros(4), claims.coherence, claims.closeness)] * bool(claims.coherence.any())
            ranked = [*rivals, candidate]
            if not self._adopt(candidate, without_echoes(ranked, evidence_for(ranked, votes), votes, _TO_RETURN)[-1]):
                return
        widths_away = (
            np.linalg.norm(votes.spots - self._symmetry.spots(candidate.place[None, :3]), axis=1) / self._width
        )
        is_open = claims.is_open & ~is_explained(votes, candidate.coherence, widths_away)
        self.ballot.amend(
            Claims(
                np.maximum(claims.coherence, candidate.coherence),
                np.maximum(claims.closeness, candidate.closeness),
                is_open,
            )
        )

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
