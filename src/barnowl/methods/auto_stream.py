"""The default method, live. docs/streaming.md explains it.

Votes are cast as in batch processing, and steer a tracker; a head has a tracker of its own. Every hop goes through a
filter for the tracks' places.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.arrays.head import Head
from barnowl.errors import InputError
from barnowl.filters.live import LiveFilter
from barnowl.kernels.bands import prepare
from barnowl.kernels.tensors import TINY
from barnowl.kernels.threads import thread_limit
from barnowl.localization.balances import Balances
from barnowl.localization.beams import Beams
from barnowl.localization.evidence import confidence_of
from barnowl.localization.votes import deafened
from barnowl.methods.finding import given_places
from barnowl.methods.following import Followed, Hop, Setting, Signals
from barnowl.methods.locating import MOST_VOTING_MICS, match_given
from barnowl.options import MOST_SOURCES
from barnowl.stft import Stft
from barnowl.tracking.ballot import Ballot
from barnowl.tracking.ear_tracker import EarTracker
from barnowl.tracking.roster import Track, places_of
from barnowl.tracking.tracker import Tracker

_HOP_S, _HOPS_A_CAST = 0.032, 2  # audio moves on in whole frames of about this length, and tracks every second time
_MOST_FILTERED_MICS = 8  # the filter costs the cube of their number
_LEVEL_MEMORY_S = 1.0
_UNTURNED = np.eye(3)


@dataclass
class _Target:
    """What the filter listens to. Without an id it is only kept out of the others."""

    key: int
    id: int | None
    place: Floats
    direction: Floats
    track: Track | None

    @property
    def is_active(self) -> bool:
        return self.track is not None and self.track.is_active


class AutoFollower:
    def __init__(self, setting: Setting) -> None:
        if setting.options.filter == "mvdr-ban":
            raise InputError('The default method has no "mvdr-ban" filter live. Choose "mvdr", or "music-cgmm".')
        self._setting, self._given = setting, given_places(setting.options, setting.array)
        self._uncast: list[tuple[Hop, Floats]]
        self._tracker: Tracker | EarTracker
        most = MOST_SOURCES if self._given is not None else setting.options.count or MOST_SOURCES
        mics = list(range(setting.array.mic_count))
        if isinstance(head := setting.array.response, Head):
            balances = Balances.of(head, setting.rate)
            self._start(mics, balances.stft)
            noise = None if setting.noise is None else balances.analyze(setting.noise)
            self._tracker = EarTracker(balances, noise, _HOPS_A_CAST * self._hop_s, most)
        else:
            self._tracker = Tracker(self._listen_with(mics), _HOPS_A_CAST * self._hop_s, most)
        self.delay = self.hop if setting.with_audio else 0
        self._powers: dict[int | None, float] = {}
        self._is_oriented = False
        self._followed: list[Followed] = []
        self._aimed: tuple[Floats | None, list[_Target]] = None, []

    def follow(self, hop: Hop) -> list[Followed]:
        rotation = _UNTURNED if hop.rotation is None else hop.rotation
        if hop.rotation is not None and not self._is_oriented:
            self._is_oriented, self._uncast = True, [(earlier, rotation) for earlier, _ in self._uncast]
            self._tracker.enter_world(rotation)
        self._uncast.append((hop, rotation))
        is_due, has_new_mics = len(self._uncast) == _HOPS_A_CAST, hop.mics != self._mics
        is_turned = rotation is not self._aimed[0]
        if self._filter is None and not (is_due or has_new_mics or is_turned):
            return self._followed
        with thread_limit(1):  # a hop is too little work to share out
            if has_new_mics and isinstance(self._tracker, Tracker):
                self._tracker.listen_with(self._listen_with(hop.mics))
                self._uncast, is_due = [(hop, rotation)], False
            if is_due:
                self._cast()
            if is_due or is_turned:
                self._aimed = rotation, self._targets(rotation)
            targets = self._aimed[1]
            pieces = self._filtered(hop, targets)
        shares = self._power_shares(hop, targets, pieces)
        self._followed = [
            Followed(
                target.id,
                target.direction,
                share,
                confidence_of(target.track.evidence if target.track else 0.0),
                target.is_active,
                piece,
                target.track.ambiguity if target.track else None,
            )
            for target, share, piece in zip(targets, shares, pieces, strict=True)
            if target.id is not None
        ]
        return self._followed

    def _listen_with(self, mics: list[int]) -> Ballot:
        setting = self._setting
        voting = [mics[mic] for mic in setting.array.select(mics).spread_mics(MOST_VOTING_MICS)]
        beams, noise = Beams.of(setting.array, voting, setting.rate, np.zeros(0)), setting.noise
        self._start(mics, beams.stft)
        self._voting_mics = voting
        own = None if noise is None else prepare(beams.stft.analyze(noise[voting], beams.frequencies_hz[-1]))
        return Ballot(*deafened(beams, own), self.hop // beams.stft.hop * _HOPS_A_CAST)

    def _start(self, mics: list[int], stft: Stft) -> None:
        """Afresh on these microphones, for a tracker with this transform."""
        setting, working, noise = self._setting, self._setting.array.select(mics), self._setting.noise
        filtered = working.spread_mics(len(mics) if setting.options.all_channels else _MOST_FILTERED_MICS)
        self._mics, self._filtered_mics = mics, [mics[mic] for mic in filtered]
        self.hop = round(_HOP_S / stft.hop_s) * stft.hop
        self._hop_s, self._voting_mics, self._uncast = self.hop / setting.rate, mics, []
        self._tail: Signals | None = None
        self._filter = self._linear = None
        if setting.with_audio:
            array, sample = working.select(filtered), None if noise is None else noise[self._filtered_mics]
            self._filter = LiveFilter(array, setting.rate, self.hop, setting.options, sample)
            if setting.linear_too:
                linear = replace(setting.options, filter="mvdr")
                self._linear = LiveFilter(array, setting.rate, self.hop, linear, sample)

    def _cast(self) -> None:
        tracker, (first, rotation), (second, _) = self._tracker, *self._uncast
        tail, is_broken, self._uncast = self._tail, first.is_broken or second.is_broken, []
        self._tail = None if is_broken else second.signals[:, -tracker.stft.hop :]
        if tail is None or is_broken:
            tracker.interrupt()
            return
        signals = np.concatenate((tail, first.signals, second.signals), axis=1)
        if len(self._voting_mics) < len(signals):
            signals = signals[self._voting_mics]
        may_bear, may_search = not (first.motors or second.motors), not (first.shed or second.shed)
        tracker.hear(tracker.stft.frames(signals, tracker.top_hz), rotation, may_bear=may_bear, may_search=may_search)

    def _targets(self, rotation: Floats) -> list[_Target]:
        tracks: Sequence[Track] = self._tracker.tracks
        places = places_of(tracks, rotation)
        directions = self._setting.array.fold(places[:, :3]).dot(rotation.T)
        if self._given is None:
            found = zip(tracks, places, directions, strict=True)
            return [_Target(t.id, t.id if t.is_present else None, place, direction, t) for t, place, direction in found]
        is_unsure = np.array([track.ambiguity == "front-back" for track in tracks], bool)
        matches = match_given(self._setting.options, places, self._setting.array, is_unsure).tolist()
        asked = [
            _Target(-n, n, given if k < 0 else places[k], rotation @ given[:3], None if k < 0 else tracks[k])
            for n, (given, k) in enumerate(zip(self._given, matches, strict=True), 1)
        ]
        return asked + [
            _Target(t.id, None, places[k], directions[k], t) for k, t in enumerate(tracks) if k not in matches
        ]

    def _filtered(self, hop: Hop, targets: list[_Target]) -> list[Signals] | list[None]:
        if self._filter is None:
            return [None] * len(targets)
        keys, places = [target.key for target in targets], np.array([target.place for target in targets])
        are_active, may_learn = [target.is_active for target in targets], not (hop.shed or hop.is_broken)
        given = hop.signals[self._filtered_mics], keys, places, are_active, self._tracker.unexplained
        pieces = self._filter.step(*given, may_learn=may_learn)
        if self._linear is None:
            return pieces
        linear = self._linear.step(*given, may_learn=may_learn)
        return [np.concatenate([piece, other[:1]]) for piece, other in zip(pieces, linear, strict=True)]

    def _power_shares(self, hop: Hop, targets: list[_Target], pieces: list[Signals] | list[None]) -> list[float]:
        """From the audio or, without it, from the power of the votes that each track has taken."""
        if self._filter is None:
            return [target.track.power_share if target.track else 0.0 for target in targets]
        heard: dict[int | None, Signals] = {
            t.key: p[0, -self.hop :] for t, p in zip(targets, pieces, strict=True) if p is not None
        }
        heard[None] = hop.signals[self._mics[0]] - hop.signals[self._mics[0]].mean()
        kept = 1 - self._hop_s / _LEVEL_MEMORY_S
        self._powers = {
            key: kept * self._powers.get(key, 0.0) + float(signal @ signal) for key, signal in heard.items()
        }
        return [min(self._powers[target.key] / (self._powers[None] + TINY), 1.0) for target in targets]
