"""Which of a stream's tracks are reported: those in the array's sectors, but not the robot's own loudspeaker."""

from __future__ import annotations

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.conditioning.loudspeaker import LiveLoudspeaker
from barnowl.methods.following import Followed, Signals
from barnowl.options import MOST_SOURCES, Options
from barnowl.results import Ambiguity

_GRACE_S = 0.5  # outside the sectors, so that a source on an edge does not come and go
_PROBATION_S = 0.5  # for which a track at the loudspeaker must sound too loud to be it; a new track's level is a guess
_HELD_S = 1.0  # of a track's audio is kept until it is reported, so that its first word is whole


class Admission:
    """The method follows the others too, and so keeps them out of the audio. Ids count those that are reported.

    `array` is kept to the microphones that work, since fewer tell fewer directions apart.
    """

    def __init__(self, array: Array, options: Options, rate: int, hop_s: float) -> None:
        self.array, self._hop_s, self._most = array, hop_s, options.count or MOST_SOURCES
        self._are_asked_for = options.toward_deg is not None
        self._ids: dict[int, int] = {}
        self._outside_s: dict[int, float] = {}  # of those that are reported now
        self._probation_s: dict[int, float] = {}  # still to be served
        self._sure_hops: dict[int, int] = {}  # less the unsure ones
        self._held: dict[int, Signals] = {}
        self._most_held = round(_HELD_S * rate)

    def admitted(
        self, followed: list[Followed], rotation: Floats | None, loudspeaker: LiveLoudspeaker | None
    ) -> list[Followed]:
        """`rotation` turns the array's frame into that of the directions."""
        if not followed or (loudspeaker is None and not self.array.sectors):
            self._outside_s, self._held, self._probation_s = {track.id: 0.0 for track in followed}, {}, {}
            self._ids.update((key, key) for key in self._outside_s)
            return followed
        rotation = np.eye(3) if rotation is None else rotation
        directions = np.array([track.direction[:3] for track in followed]) @ rotation
        ambiguities = self._lasting_ambiguities(followed)
        if not self._are_asked_for:
            self._judge(followed, directions, ambiguities, loudspeaker)
        if self.array.sectors:
            followed = [
                track._replace(direction=rotation @ self.array.on_covered_side(direction, ambiguity)[0])
                for track, direction, ambiguity in zip(followed, directions, ambiguities, strict=True)
            ]
        if self._are_asked_for:
            return followed
        followed = [self._with_held_audio(track) for track in followed]
        self._held = {t.id: t.audio for t in followed if t.id not in self._outside_s and t.audio is not None}
        return [track._replace(id=self._ids[track.id]) for track in followed if track.id in self._outside_s]

    def _with_held_audio(self, track: Followed) -> Followed:
        held = self._held.get(track.id)
        if held is None or track.audio is None or len(held) != len(track.audio):
            return track
        audio = np.concatenate([held, track.audio], axis=1)
        return track._replace(audio=audio[:, -max(self._most_held, track.audio.shape[1]) :])

    def _lasting_ambiguities(self, followed: list[Followed]) -> list[Ambiguity | None]:
        """A head's moment of doubt does not let in a track that it has mostly been sure of."""
        self._sure_hops = {t.id: self._sure_hops.get(t.id, 0) + (1 if t.ambiguity == "none" else -1) for t in followed}
        return [None if self._sure_hops[track.id] > 0 else track.ambiguity for track in followed]

    def _judge(
        self,
        followed: list[Followed],
        directions: Floats,
        ambiguities: list[Ambiguity | None],
        loudspeaker: LiveLoudspeaker | None,
    ) -> None:
        tracks = zip(followed, directions, ambiguities, strict=True)
        is_inside = {track.id: self.array.covers(direction, ambiguity)[0] for track, direction, ambiguity in tracks}
        self._outside_s = {
            key: 0.0 if is_inside[key] else outside_s + self._hop_s
            for key, outside_s in self._outside_s.items()
            if key in is_inside and (is_inside[key] or outside_s < _GRACE_S)
        }
        self._probation_s = {key: left_s for key, left_s in self._probation_s.items() if key in is_inside}
        for track, direction in zip(followed, directions, strict=True):
            if track.id in self._outside_s or not is_inside[track.id]:
                continue
            if loudspeaker and (loudspeaker.may_explain(direction) or track.id in self._probation_s):
                left_s = self._probation_s.get(track.id, _PROBATION_S)
                is_person = track.is_active and (
                    loudspeaker.is_too_loud(track.power_share) or not loudspeaker.may_explain(direction)
                )
                self._probation_s[track.id] = left_s - self._hop_s if is_person else _PROBATION_S
            if self._probation_s.get(track.id, 0) <= 0 and len(self._outside_s) < self._most:
                self._outside_s[track.id] = 0.0
                self._ids.setdefault(track.id, max(self._ids.values(), default=0) + 1)
