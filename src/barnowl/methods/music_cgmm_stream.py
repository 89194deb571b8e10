"""St-MUSIC-CGMM as published: Bando, Masuyama, Sasaki and Onishi (2021), sections IV and V-C.

The batch method runs on mini-batches that overlap by half, and each one's sources are matched with the last one's.
A hop completes a mini-batch, whose older half both have then seen: that half is the hop's update.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, far_places
from barnowl.conditioning.dereverberation import dereverberated
from barnowl.kernels.gpu import to_gpu
from barnowl.kernels.tensors import beside, namespace, to_host
from barnowl.methods.finding import given_places
from barnowl.methods.following import Followed, Hop, Setting, Signals
from barnowl.methods.music_cgmm import ITERATIONS, OVERLAP, TOP_HZ, WINDOW_S, Batch, Explanation, subspace_sizes
from barnowl.methods.on_gpu import device_queue
from barnowl.mixture.activity import segments_of
from barnowl.stft import Stft
from barnowl.tracking.association import associate

# The paper's settings, with its symbols.
SHIFT_FRAMES = 100  # τ, and half of T
TOLERANCE_DEG = 45.0  # ψᵈ
SIZES_BELOW, SIZES_ABOVE = 3, 2  # ΔL⁻, ΔL⁺

_HOLDING_ITERATIONS = 2  # of the one fit that keeps the tracks going in place of a search
_DEREVERBERATION_HOPS = 8  # a mini-batch alone has too few frames to learn the room from


class _Track(NamedTuple):
    """A source of one mini-batch."""

    older: Followed  # over the mini-batch's older half, with a row of audio for every microphone if all are wanted
    newer: Followed  # likewise, over the newer
    masks: NDArray[np.float32]  # (frame, freq) of the newer half, in the paper's band


def sizes_near(last_size: int | None, mic_count: int) -> range:
    """The L to try after `last_size` won, equation (27); all of them if none has."""
    sizes = subspace_sizes(mic_count)
    if last_size is None:
        return sizes
    centre = min(last_size, sizes[-1])  # microphones may have died since
    return range(max(centre - SIZES_BELOW, 1), min(centre + SIZES_ABOVE, sizes[-1]) + 1)


class MusicCgmmFollower:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._stft = setting, Stft.lasting(WINDOW_S, OVERLAP, setting.rate)
        self._lead = self._stft.size - self._stft.hop  # what a mini-batch's first frame needs from before it
        self.hop = SHIFT_FRAMES * self._stft.hop
        self.delay = self.hop + self._lead
        self._span = self.hop + self.delay  # the samples under a mini-batch's frames
        # The later mini-batch's weight in the half that two share: their mean, between short fades. Its audio is
        # whole only after its lead.
        corners = [self._lead, 2 * self._lead, self.hop - self._lead, self.hop]
        self._later_weight = np.interp(np.arange(self.hop), corners, [0, 0.5, 0.5, 1]).astype(np.float32)
        self._history = np.zeros((setting.array.mic_count, self._lead), np.float32)
        self._last_hop: Hop | None = None
        self._rotation: Floats | None = None  # at the middle of the last mini-batch
        self._tracks: dict[int, _Track] = {}
        self._size: int | None = None
        self._has_searched = False
        self._new_ids = itertools.count(1)

    def follow(self, hop: Hop) -> list[Followed]:
        kept = _DEREVERBERATION_HOPS * self.hop if self._setting.options.dereverberate else self._span
        self._history = np.concatenate([self._history, hop.signals], axis=1)[:, -kept:]
        last_hop, self._last_hop = self._last_hop, hop
        if last_hop is None:
            return []
        self._turn_to(hop.rotation if last_hop.rotation is None else last_hop.rotation)
        # A silent hop, such as one past the end, leaves a search nothing that the last one did not see.
        holds = hop.shed or (self._has_searched and not _sounding(hop.signals[hop.mics]).any())
        earlier = self._tracks
        with device_queue(self._setting.options):
            self._tracks = self._next_tracks(hop.mics, holds=holds, allows_births=not (hop.motors or last_hop.motors))
        self._has_searched = not holds

        followed = {track_id: track.newer for track_id, track in earlier.items()}
        for track_id, track in self._tracks.items():
            followed[track_id] = self._joined(followed.get(track_id), track.older, holds=holds)
        rows = hop.mics if self._setting.options.all_channels else [0]
        return [one if one.audio is None else one._replace(audio=one.audio[rows]) for one in followed.values()]

    def _turn_to(self, rotation: Floats | None) -> None:
        """Tracks from before the first orientation move into the world's frame with it."""
        if self._rotation is None and rotation is not None:
            for track_id, track in self._tracks.items():
                newer = track.newer._replace(direction=rotation @ track.newer.direction)
                self._tracks[track_id] = track._replace(newer=newer)
        self._rotation = rotation

    def _in_world(self, places: Floats) -> Floats:
        return places[:, :3] if self._rotation is None else places[:, :3] @ self._rotation.T

    def _directions(self) -> Floats:
        return np.array([track.newer.direction for track in self._tracks.values()]).reshape(-1, 3)

    def _next_tracks(self, mics: list[int], *, holds: bool, allows_births: bool) -> dict[int, _Track]:
        options, array = self._setting.options, self._setting.array.select(mics)
        given = given_places(options, array)
        if holds and given is None and not self._tracks:
            return {}
        batch, level = self._mini_batch(array, mics)
        if batch is None:
            self._size = None
            return {}
        if given is not None:
            found = batch.toward(given, _HOLDING_ITERATIONS if holds else ITERATIONS)
            ids, directions = (found.proposed_rows + 1).tolist(), self._in_world(found.places)
        elif holds:
            held = self._directions()
            in_array = held if self._rotation is None else held @ self._rotation
            found = batch.toward(array.response.snap(far_places(in_array)), _HOLDING_ITERATIONS)
            ids, directions = np.array(list(self._tracks))[found.proposed_rows].tolist(), held[found.proposed_rows]
        else:
            found = batch.search(sizes_near(self._size if options.prune_subspaces else None, len(mics)), options.count)
            # Of sizes that tie, the largest: from a small one the range leaves out those that part close talkers.
            self._size, id_of = found.best_sizes[-1], self._associated(found, allows_births)
            found = found.only(id_of)
            ids, directions = list(id_of.values()), self._in_world(found.places)
        return self._as_tracks(found, ids, directions, self._audio(batch, found, mics, level))

    def _mini_batch(self, array: Array, mics: list[int]) -> tuple[Batch | None, float]:
        """The latest frames at unit power and without DC, and the input's level; None in silence."""
        signals = self._history[mics].astype(np.float64)
        sounding = _sounding(signals)
        if not sounding[-2 * self.hop :].any():
            return None, 0.0
        signals = (signals - signals[:, sounding].mean(axis=1, keepdims=True)) * sounding
        level = float(np.sqrt(np.mean(signals[:, -self._span :] ** 2)))
        if level == 0:
            return None, 0.0
        scaled = (signals / level).astype(np.float32)
        if self._setting.options.gpu:
            scaled = to_gpu(scaled)
        if self._setting.options.dereverberate:
            scaled = dereverberated(scaled, self._setting.rate) * beside(sounding.astype(np.float32), scaled)
        spectra = self._stft.frames(scaled[:, -self._span :], np.inf if self._setting.with_audio else TOP_HZ)
        return Batch(spectra, self._stft, array), level

    def _associated(self, found: Explanation, allows_births: bool) -> dict[int, int]:
        """The id of each source that goes on or is born.

        The power test is post-processing, so it comes after this matching, and bars only births: a talker who falls
        10 dB under the mixture for a moment keeps the track for as long as the mixture keeps the class.
        """
        ids, earlier_masks = list(self._tracks), np.array([track.masks for track in self._tracks.values()])
        later_masks = to_host(found.masks[:, :SHIFT_FRAMES, : self._stft.bins_up_to(TOP_HZ)])
        pairs = associate(earlier_masks, later_masks, self._directions(), self._in_world(found.places), TOLERANCE_DEG)
        born = [k for k in range(found.loud_count) if allows_births and k not in pairs]
        return {k: ids[earlier] for k, earlier in pairs.items()} | {k: next(self._new_ids) for k in born}

    def _audio(self, batch: Batch, found: Explanation, mics: list[int], level: float) -> Signals | None:
        """(source, output, sample) of both halves. With all the channels, a dead microphone's is silent."""
        options = self._setting.options
        if not self._setting.with_audio or not len(found.places):
            return None
        xp, outputs = namespace(found.masks), batch.extract(found.masks, options)
        outputs = xp.concat([xp.zeros_like(outputs[:, :, : OVERLAP - 1, :]), outputs], axis=2)
        audio: Signals = to_host(self._stft.synthesize(outputs, 2 * self.hop)) * np.float32(level)
        if not options.all_channels:
            return audio
        everywhere = np.zeros((len(audio), self._setting.array.mic_count, audio.shape[2]), np.float32)
        everywhere[:, mics] = audio
        return everywhere

    def _as_tracks(
        self, found: Explanation, ids: list[int], directions: Floats, audio: Signals | None
    ) -> dict[int, _Track]:
        tracks, hop_s = {}, self.hop / self._setting.rate
        times_s = self._stft.times_s(2 * SHIFT_FRAMES) + self._lead / self._setting.rate
        newer_masks = to_host(found.masks[:, SHIFT_FRAMES:, : self._stft.bins_up_to(TOP_HZ)])
        for k, (track_id, direction) in enumerate(zip(ids, directions, strict=True)):
            segments = segments_of(found.frame_power[k], times_s, 2 * hop_s)
            older, newer = (
                Followed(
                    id=track_id,
                    direction=direction,
                    power_share=float(found.power_shares[k]),
                    confidence=float(np.clip(found.confidence[k], 0, 1)),
                    is_active=any(s.start_s < (half + 1) * hop_s and s.end_s > half * hop_s for s in segments),
                    audio=None if audio is None else audio[k, :, half * self.hop : (half + 1) * self.hop],
                    ambiguity="front-back" if self._setting.array.untested_ambiguity == "front-back" else None,
                )
                for half in (0, 1)
            )
            tracks[track_id] = _Track(older, newer, newer_masks[k])
        return tracks

    def _joined(self, earlier: Followed | None, later: Followed, *, holds: bool) -> Followed:
        """One track from what two mini-batches made of the half that they share."""
        if earlier is None:
            return later
        if holds:
            return earlier
        if earlier.audio is None or later.audio is None:
            return later
        return later._replace(audio=earlier.audio + self._later_weight * (later.audio - earlier.audio))


def _sounding(signals: NDArray[np.floating]) -> NDArray[np.bool_]:
    """(sample,) False in digital silence, which is also what lost samples and those past the end are."""
    return np.asarray(signals.any(axis=0))
