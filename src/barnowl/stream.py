"""The driver for audio as it arrives: `Stream`. It cuts blocks of any size into a method's hops."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, angles_of, rotation_of
from barnowl.conditioning.channel_watch import ChannelWatch
from barnowl.conditioning.recording import noise_signals
from barnowl.conditioning.samples import checked_rate, microphone_signals
from barnowl.errors import InputError
from barnowl.kernels.tensors import TINY
from barnowl.kernels.threads import thread_limit
from barnowl.methods.choice import follower_for
from barnowl.methods.finding import check_request
from barnowl.methods.following import Followed, Hop, Setting, Signals
from barnowl.methods.rehearsal import rehearse
from barnowl.options import Options
from barnowl.results import Event, TrackedSource, Update
from barnowl.tracking.events import events_between

_LARGEST_SAMPLE = 1e13  # the default method works at the input's level, and its powers must fit float32


class Stream:
    """Tracks the sources in audio that arrives block by block, and gives each one's sound.

    The updates do not depend on how the audio is cut into blocks. One thread at a time may use a stream.

    Args:
        array: The array that records.
        rate: Samples per second.
        audio: With False, directions alone, which is cheaper.
        noise: A sample of the robot's own noise, (sample, channel) at the same rate and level.
        options: The fields of `barnowl.Options`, but for `details`.
    """

    def __init__(
        self, array: Array, rate: int, *, audio: bool = True, noise: ArrayLike | None = None, **options: Any
    ) -> None:
        self.options = Options.from_keywords(options)
        check_request(array, self.options, noise)
        if self.options.details:
            raise InputError("A stream keeps no details. Leave `details` out, or use separate on the recording.")
        if not isinstance(audio, bool | np.bool_):
            raise InputError(f"audio is a {type(audio).__name__}; expected True or False. Samples go to `push`.")
        self.array, self.rate = array, checked_rate(rate)
        own_noise = None if noise is None else noise_signals(noise, self.rate, array)
        if own_noise is not None:
            self._check_level(own_noise)
        self._setting = Setting(
            array=array, rate=self.rate, options=self.options, with_audio=bool(audio), noise=own_noise
        )
        self._follower = follower_for(self._setting)
        self._watch, self._ambiguity = ChannelWatch(array.mic_count, self.rate), array.ambiguity
        self._pending = np.zeros((array.mic_count, self._follower.hop), np.float32)
        self._filled = self._hop_count = 0
        self._rotation: Floats | None = None
        self._motors = self._shed = self._is_broken = False
        self._sources: tuple[TrackedSource, ...] = ()
        self._warnings: list[str] = []
        self._end: int | None = None

    @property
    def sample_count(self) -> int:
        """The input's clock: samples pushed so far, and those lost between them."""
        return self._hop_count * self._follower.hop + self._filled if self._end is None else self._end

    @property
    def hop_s(self) -> float:
        """The time from one update to the next."""
        return self._follower.hop / self.rate

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no `push` has to. The stream itself is left as it was."""
        with thread_limit(self.options.threads):
            rehearse(follower_for(self._setting), self._setting)

    def push(
        self,
        block: ArrayLike,
        orientation: ArrayLike | None = None,
        motors: bool = False,
        playback: None = None,
        *,
        gap: int = 0,
        shed: bool = False,
    ) -> list[Update]:
        """Take the next samples, and return the updates that they complete. A refused block changes nothing.

        Args:
            block: (sample, channel), of any length. Integers are scaled to ±1.
            orientation: The quaternion (x, y, z, w) that turns the robot's frame into the world's, at the block's end.
                It holds until the next one, and from the first on, directions are in the world's frame.
            motors: The robot's motors run, so no track is born.
            playback: Must be None: the robot's own voice is not cancelled.
            gap: How many samples were lost just before this block. They count as silence, so the clock stays right.
            shed: The machine is behind: skip the search for new sources and the learning of filters.
        """
        self._check_open()
        if playback is not None:
            raise InputError("barnowl cannot cancel playback. Leave it out, or cancel it before pushing the block.")
        if not isinstance(gap, Integral) or gap < 0:
            raise InputError(f"gap is {gap!r}; expected the number of samples lost, 0 or more.")
        for name, flag in (("motors", motors), ("shed", shed)):
            if hasattr(flag, "__len__") or flag not in (True, False):
                raise InputError(f"{name} is {flag!r}; expected True or False, for the whole block.")
        signals = microphone_signals(block, self.rate, self.array, start_sample=self.sample_count + gap)
        self._check_level(signals)
        rotation = self._rotation if orientation is None else rotation_of(orientation)
        with thread_limit(self.options.threads):
            updates = (
                self._take(np.broadcast_to(np.float32(0), (len(signals), gap)), shed=True, is_broken=True)
                if gap
                else []
            )
            self._rotation = rotation
            return updates + self._take(signals, motors=bool(motors), shed=bool(shed))

    def flush(self) -> list[Update]:
        """End the stream, and return the updates that hold its last audio. In the very last, every source leaves."""
        self._check_open()
        self._end, hop = self.sample_count, self._follower.hop
        missing = self._follower.delay + -(self._end + self._follower.delay) % hop
        with thread_limit(self.options.threads):
            updates = self._take(np.zeros((self.array.mic_count, missing), np.float32), is_broken=True)
        return [*updates, self._update([], self._end)] if self._sources else updates

    def _check_open(self) -> None:
        if self._end is not None:
            raise InputError("The stream has been flushed. Make a new Stream for more audio.")

    def _check_level(self, signals: Signals) -> None:
        if self.options.method == "auto" and (peak := np.abs(signals).max(initial=0)) > _LARGEST_SAMPLE:
            raise InputError(f"The audio reaches {peak:.3g}; expected at most {_LARGEST_SAMPLE:g}. Scale it to ±1.")

    def _take(self, signals: Any, *, motors: bool = False, shed: bool = False, is_broken: bool = False) -> list[Update]:
        updates, hop, taken = [], self._follower.hop, 0
        while taken < signals.shape[1]:
            count = min(hop - self._filled, signals.shape[1] - taken)
            self._pending[:, self._filled : self._filled + count] = signals[:, taken : taken + count]
            self._filled, taken = self._filled + count, taken + count
            self._motors, self._shed = self._motors or motors, self._shed or shed
            self._is_broken = self._is_broken or is_broken
            if self._filled == hop:
                followed, reached = self._follow(), self._hop_count * hop - self._follower.delay
                if reached > 0:
                    updates.append(self._update(followed, reached))
        return updates

    def _follow(self) -> list[Followed]:
        signals, self._pending = self._pending, np.empty_like(self._pending)
        mics = self._watch.mics
        self._warnings += self._watch.see(signals)
        if self._watch.mics != mics:
            self._ambiguity = self.array.select(self._watch.mics).ambiguity
        hop = Hop(signals, self._watch.mics, self._rotation, self._motors, self._shed, self._is_broken)
        self._filled, self._hop_count = 0, self._hop_count + 1
        self._motors = self._shed = self._is_broken = False
        return self._follower.follow(hop)

    def _update(self, followed: list[Followed], reached: int) -> Update:
        end = reached if self._end is None else min(reached, self._end)
        sources = tuple(self._source(track, reached, end) for track in sorted(followed, key=lambda track: track.id))
        events: tuple[Event, ...] = events_between(self._sources, sources, end / self.rate)
        warnings, self._warnings, self._sources = tuple(self._warnings), [], sources
        return Update(
            time_s=end / self.rate,
            sources=sources,
            events=events,
            frame="array" if self._rotation is None else "world",
            reference_mic=self._watch.mics[0],
            warnings=warnings,
        )

    def _source(self, track: Followed, reached: int, end: int) -> TrackedSource:
        start = reached - (self._follower.hop if track.audio is None else track.audio.shape[1])
        audio = None if track.audio is None else track.audio[:, max(-start, 0) : end - start]
        if audio is not None and self.options.all_channels:
            everywhere = np.zeros((audio.shape[1], self.array.mic_count), np.float32)
            everywhere[:, self._watch.mics] = audio.T
            audio = everywhere
        elif audio is not None:
            audio = audio[0]
        azimuth_deg, elevation_deg = angles_of(*track.direction.tolist())
        return TrackedSource(
            id=track.id,
            azimuth_deg=azimuth_deg,
            elevation_deg=elevation_deg,
            level_db=10 * math.log10(track.power_share + TINY),
            confidence=track.confidence,
            ambiguity=track.ambiguity or self._ambiguity,
            active=track.is_active,
            start_sample=max(start, 0),
            audio=audio,
        )
