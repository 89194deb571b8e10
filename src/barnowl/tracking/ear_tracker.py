"""Tracks from two ears, by the mixture of `localization/ear_mixture.py`.

Each cast steers the tracks there are, and what they leave unexplained may bear a new one.
"""

from __future__ import annotations

from collections import deque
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
from barnowl.tracking.ear_track import EarTrack
from barnowl.tracking.roster import Roster

_HEARD_NATS, _HEARD_GAIN = 4.0, 0.06  # a track is heard in a cast that it adds this to, plus so much a point
_WAKING_GAIN = 0.25  # if it has stopped; it would gain less as another source's ghost
_LEAST_OF_BEST = 0.75  # and if a place in its reach does this well beside the best one; else the sound is a stranger's
_LEAST_TRIED_WEIGHT = 0.2  # a track that has moved has lost its weight at the old place
_LEVEL_MEMORY_S = 1.0

# What the tracks leave unexplained piles up at each direction, and fades. A pile of this height is examined.
_BIRTH_NATS, _PILE_MEMORY_S, _EXAMINED_DEG = 50.0, 2.0, 5.0
# A few words show less surely than a recording does who is a ghost. A track that proves to be one is retired.
_DISTINCT, _PROVEN_GHOST, _LEAST_WEIGHT, _REVIEW_EVERY = 0.08, 0.01, 0.05, 8
_OUSTED_SHARE = 0.25  # a track that a new place leaves less of its points was misplaced, and moves there
# A track this near, with so few points beside a new place's, has moved there.
_HANDOVER_REACHES, _MOST_SHARED = 1.5, 0.6
_RETURN_LATERAL_DEG, _RETURN_DEG = 8.0, 25.0  # from where an absent track was; the second if both are sure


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
        mixture = self._steer(mixture, points)
        likelihoods.update(zip(list(likelihoods), mixture.likelihoods, strict=True))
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

    def _steer(self, mixture: Mixture, points: Points) -> Mixture:
        """Move the tracks that are heard, and return the mixture at their new places."""
        count, are_heard = len(points.bins), []
        for k, track in enumerate(self.tracks, 1):
            weight = max(float(mixture.weights[k]), _LEAST_TRIED_WEIGHT)
            others = mixture.density_without([k])
            gains = place_gains(points, self._balances, weight, max(1 - weight, 0.01) * others)[self._places]
            near = gains[track.reach(self._laterals_deg) < 1].max()
            least_gain = _HEARD_GAIN if track.is_active else _WAKING_GAIN
            is_enough = near + count * np.log(max(1 - weight, 0.01)) > _HEARD_NATS + least_gain * count
            are_heard.append(bool(is_enough and near > _LEAST_OF_BEST * gains.max()))
            if are_heard[-1]:
                track.hear(gains, self._laterals_deg, self._step_s)
                mixture = mixture.moved(k - 1, int(self._places[track.spot]), points, self._balances)
                posteriors = mixture.parts[k] / mixture.density
                track.offsets += band_offsets(points, self._balances, mixture.places[k - 1], posteriors)
        self._credit(are_heard, (mixture.parts[1:] / mixture.density @ points.powers).tolist(), _LEVEL_MEMORY_S)
        if self.tracks and self._cast_count % _REVIEW_EVERY == 0:
            self._judge()
        return mixture

    def _judge(self) -> None:
        misfit = sum(misfit_of(track.offsets) for track in self.tracks) / len(self.tracks)
        self.unexplained = float(Mixture.of([], self._recall()[1]).weights[0])
        for track in self.tracks if self._balances.head.is_measured else ():
            sure = is_sure(track.scores + track.nats, track.spot, self._balances, misfit)
            track.ambiguity = "none" if sure else "front-back"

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
        posteriors = mixture.parts[-1] / mixture.density
        ousted = rivals[mixture.weights[rivals] < _OUSTED_SHARE * without.weights[rivals]]
        track = self.tracks[ousted[0] - 1] if len(ousted) else self._mover(spot, mixture, points)
        if track is None:
            if any(mixture.distinctness([k], [len(likelihoods)], points) < _DISTINCT for k in rivals.tolist()):
                return
            if (track_id := self._seat(self._known(spot))) is None:
                return
            self.tracks.append(track := EarTrack(id=track_id, evidence=ENOUGH, world=self._world, spot=spot))
        offsets = band_offsets(points, self._balances, self._places[spot], posteriors)
        track.start(spot, piles, offsets, self._laterals_deg)
        for cast, likelihood in zip(self._casts, own, strict=True):
            cast.likelihoods[track.id] = np.maximum(cast.likelihoods.get(track.id, likelihood), likelihood)
        self._piles[:] = 0
        self._judge()

    def _mover(self, spot: int, mixture: Mixture, points: Points) -> EarTrack | None:
        """The nearest track that can have reached the place, and has fallen silent since the place began to sound."""
        sounding = np.array(
            [np.bincount(points.frames - points.frames.min(), part / mixture.density) for part in mixture.parts]
        )
        shares = sounding[1:-1] @ sounding[-1] / (sounding[-1] @ sounding[-1] + 1e-9)
        reaches = [track.reach(self._laterals_deg)[spot] / _HANDOVER_REACHES for track in self.tracks]
        movers = [k for k, share in enumerate(shares) if share < _MOST_SHARED and reaches[k] < 1]
        return self.tracks[min(movers, key=reaches.__getitem__)] if movers else None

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
