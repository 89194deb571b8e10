"""Tracks from two ears, by the mixture of `localization/ear_mixture.py`.

Front, back and elevation take many words to settle, so a track keeps a score for every direction and stands at the
best. Scores are kept in a frame that is fixed to the world, so a head that turns tells front from back sooner.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from barnowl.arrays.directions import Floats, angle_between_deg
from barnowl.kernels.ears import Singles
from barnowl.localization.balances import Balances
from barnowl.localization.ear_mixture import (
    ENOUGH_GAIN,
    NEWCOMER_WEIGHT,
    Mixture,
    background_likelihood,
    place_gains,
    place_likelihood,
)
from barnowl.localization.ear_points import Points
from barnowl.localization.evidence import ENOUGH
from barnowl.localization.head_fit import band_offsets, is_sure, misfit_of
from barnowl.tracking.ear_picker import MEMORY_S, PointPicker
from barnowl.tracking.roster import Roster, Track

_HEARD_NATS, _HEARD_GAIN = 4.0, 0.06  # a track is heard in a cast that it adds this to, plus so much a point
_SCORE_MEMORY_S, _LEVEL_MEMORY_S = 2.0, 1.0  # the first counts only while the track is heard
# In a step, a move of so many degrees to the side, or round the ears' axis, costs a nat. Pauses allow more.
_SIDEWAYS_DEG, _AROUND_DEG, _PAUSE_S = 1.0, 2.0, 0.2
_LONGEST_MOVE_DEG, _GATE_DEG = 12.0, 20.0  # and no jump changes the lateral angle by more than the second

# What the tracks leave unexplained piles up at each direction, and fades. A pile of this height is examined.
_BIRTH_NATS, _PILE_MEMORY_S, _EXAMINED_DEG = 50.0, 2.0, 5.0
# A few words show less surely than a recording does who is a ghost. A track that proves to be one is retired.
_DISTINCT, _PROVEN_GHOST, _LEAST_WEIGHT, _REVIEW_EVERY = 0.08, 0.01, 0.05, 8
_RETURN_LATERAL_DEG, _RETURN_DEG = 8.0, 25.0  # from where an absent track was; the second if both are sure


@dataclass(eq=False, kw_only=True)
class EarTrack(Track):
    """`scores` (direction,) are log-likelihoods, 0 at `spot`; `nats` is the gain there, over the same memory."""

    world: Floats  # (direction, 3) of the scores
    scores: Singles
    spot: int
    nats: float
    offsets: Floats | float = 0.0  # from `band_offsets`, over that memory

    @property
    def direction(self) -> Floats:
        return np.asarray(self.world[self.spot])


class _Cast(NamedTuple):
    points: Points
    places: NDArray[np.intp]  # (direction,) the head's place that faced each direction then
    likelihoods: dict[int | None, Singles]  # by track; None is the background


class EarTracker(Roster[EarTrack]):
    def __init__(self, balances: Balances, own_noise: NDArray[np.complex64] | None, step_s: float, most: int) -> None:
        super().__init__(step_s, most)
        self.stft, self.top_hz = balances.stft, float(balances.frequencies_hz[-1])
        self._balances, self._picker = balances, PointPicker(balances, step_s, own_noise)
        self._symmetry, places = balances.head.symmetry, balances.places[:, :3]
        behind = places - 2 * np.outer(places @ self._symmetry.front, self._symmetry.front)
        self._world = np.array(places if balances.head.is_measured else [*places, *behind])
        self._tree, self._rotation = KDTree(places), np.full((3, 3), np.nan)
        self._casts: deque[_Cast] = deque(maxlen=round(MEMORY_S / step_s))
        self._piles, self._frame_count, self._cast_count = np.zeros(len(self._world), np.float32), 0, 0

    def enter_world(self, rotation: Floats) -> None:
        """The first orientation has come, and what is known so far is in the head's frame."""
        self._world[:] = self._world @ rotation.T
        self._rotation = np.full((3, 3), np.nan)

    def interrupt(self) -> None:
        """One step without sound."""
        self._picker.interrupt()
        self._age()

    def hear(self, spectra: NDArray[np.complex64], rotation: Floats, *, may_bear: bool, may_search: bool) -> None:
        """One step, with the arguments of `Tracker.hear`."""
        self._age()
        self._face(rotation)
        points, self._frame_count = self._picker.pick(spectra), self._frame_count + len(spectra)
        points = points._replace(frames=points.frames + self._frame_count)
        likelihoods: dict[int | None, Singles] = {None: background_likelihood(points, self._balances)}
        likelihoods |= {t.id: place_likelihood(points, self._balances, self._places[t.spot]) for t in self.tracks}
        self._casts.append(_Cast(points, self._places, likelihoods))
        self._piles *= 1 - self._step_s / _PILE_MEMORY_S
        self._cast_count += 1
        if not len(points.bins):
            return
        mixture = Mixture.of([self._places[track.spot] for track in self.tracks], np.array([*likelihoods.values()]))
        self._steer(mixture, points)
        if may_bear:
            gains = place_gains(points, self._balances, NEWCOMER_WEIGHT / (1 - NEWCOMER_WEIGHT), mixture.density)
            self._piles += gains[self._places] + len(points.bins) * np.log(1 - NEWCOMER_WEIGHT)
            np.maximum(self._piles, 0, out=self._piles)
        if may_bear and may_search and self._piles.max() > _BIRTH_NATS:
            self._examine(int(self._piles.argmax()))
        elif may_search and len(self.tracks) > 1 and self._cast_count % _REVIEW_EVERY == 0:
            self._retire_ghosts()

    def _face(self, rotation: Floats) -> None:
        if not np.array_equal(rotation, self._rotation):
            self._rotation, seen = rotation, self._world @ rotation
            self._places: NDArray[np.intp] = self._tree.query(self._symmetry.fold(seen))[1]
            self._laterals_deg = self._balances.laterals_deg[self._places]

    def _steer(self, mixture: Mixture, points: Points) -> None:
        posteriors, count = mixture.parts[1:] / mixture.density, len(points.bins)
        nats = [count * mixture.gain_of([k + 1]) for k in range(len(self.tracks))]
        are_heard = [gain > _HEARD_NATS + _HEARD_GAIN * count for gain in nats]
        kept = 1 - self._step_s / _SCORE_MEMORY_S
        for k in np.flatnonzero(are_heard).tolist():
            track, gains = self.tracks[k], mixture.gains_of([k + 1], points, self._balances)[self._places]
            track.offsets = kept * track.offsets + band_offsets(
                points, self._balances, mixture.places[k], posteriors[k]
            )
            scores = self._moved(track, kept) + gains
            is_in_gate = np.abs(self._laterals_deg - self._laterals_deg[track.spot]) < _GATE_DEG
            track.spot = int(np.where(is_in_gate, scores, -np.inf).argmax())
            track.scores, track.nats = np.minimum(scores - scores[track.spot], 0), kept * track.nats + gains[track.spot]
            track.evidence = max(track.evidence, ENOUGH * track.nats / _BIRTH_NATS)
        self._credit(are_heard, (posteriors @ points.powers).tolist(), _LEVEL_MEMORY_S)
        if self._cast_count % _REVIEW_EVERY == 0 and self._balances.head.is_measured:
            judged = [track for track in self.tracks if isinstance(track.offsets, np.ndarray)]
            misfit = sum(misfit_of(np.asarray(track.offsets)) for track in judged) / max(len(judged), 1)
            for track in judged:
                sure = is_sure(track.scores + track.nats, track.spot, self._balances, misfit)
                track.ambiguity = "none" if sure else "front-back"

    def _moved(self, track: EarTrack, kept: float) -> Singles:
        """Its scores before the next points: faded, and raised wherever it may have gone."""
        angles_deg = angle_between_deg(track.direction[None], self._world)[0]
        sideways_deg = self._laterals_deg - self._laterals_deg[track.spot]
        costs = ((sideways_deg / _SIDEWAYS_DEG) ** 2 + (angles_deg / _AROUND_DEG) ** 2) / (
            1 + track.silent_s / _PAUSE_S
        )
        return np.maximum(
            kept * track.scores, np.where(angles_deg < _LONGEST_MOVE_DEG, -costs, -np.inf), dtype=np.float32
        )

    def _recall(self) -> tuple[Points, Singles]:
        """The points on file, and the likelihoods (class, point) of the background and each track."""
        points = Points(*map(np.concatenate, zip(*(cast.points for cast in self._casts), strict=True)))
        keys = None, *(track.id for track in self.tracks)
        return points, np.array([np.concatenate([cast.likelihoods[key] for cast in self._casts]) for key in keys])

    def _examine(self, spot: int) -> None:
        """Judge a new place as batch processing would, over the points on file."""
        piles = self._piles.copy()
        self._piles[np.abs(self._laterals_deg - self._laterals_deg[spot]) < _EXAMINED_DEG] = 0
        points, likelihoods = self._recall()
        own = [place_likelihood(cast.points, self._balances, cast.places[spot]) for cast in self._casts]
        without, mixture = Mixture.of([], likelihoods), Mixture.of([], np.array([*likelihoods, np.concatenate(own)]))
        gain, rivals = mixture.score - without.score, np.flatnonzero(without.weights[1:] > _LEAST_WEIGHT) + 1
        if gain < max(ENOUGH_GAIN, _BIRTH_NATS / len(points.bins)):
            return
        if any(mixture.distinctness([rival], [len(likelihoods)], points) < _DISTINCT for rival in rivals):
            return
        if (track_id := self._seat(self._known(spot))) is None:
            return
        for cast, likelihood in zip(self._casts, own, strict=True):
            cast.likelihoods[track_id] = likelihood
        self._piles[:] = 0
        self.tracks.append(
            EarTrack(
                id=track_id,
                evidence=ENOUGH,
                ambiguity="front-back" if self._balances.head.is_measured else None,
                world=self._world,
                scores=piles - piles[spot],
                spot=spot,
                nats=float(piles[spot]),
            )
        )

    def _known(self, spot: int) -> EarTrack | None:
        """The absent track that was nearest to this direction, if any was near."""

        def distance(track: EarTrack) -> float:
            sideways = abs(self._laterals_deg[track.spot] - self._laterals_deg[spot]) / _RETURN_LATERAL_DEG
            angle_deg = angle_between_deg(track.direction[None], self._world[spot][None])[0, 0]
            return float(max(sideways, angle_deg / _RETURN_DEG * (track.ambiguity == "none")))

        return min((track for track in self._absent if distance(track) < 1), key=distance, default=None)

    def _retire_ghosts(self) -> None:
        points, likelihoods = self._recall()
        mixture = Mixture.of([], likelihoods)
        for older, younger in combinations(np.flatnonzero(mixture.weights[1:] > _LEAST_WEIGHT).tolist(), 2):
            if mixture.distinctness([older + 1], [younger + 1], points) < _PROVEN_GHOST:
                self.tracks[younger].retire()
                return
