"""The driver for audio as it arrives: `Stream`. It cuts blocks of any size into a method's hops."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, angles_of, rotation_of
from barnowl.conditioning.channel_watch import ChannelWatch
from barnowl.conditioning.channels import on_every_mic
from barnowl.conditioning.intake import Conditioned, Intake
from barnowl.conditioning.playback import rehearse_cancelling
from barnowl.conditioning.recording import noise_signals
from barnowl.conditioning.samples import LARGEST_SAMPLE, checked_rate, peak_of, too_loud
from barnowl.errors import InputError
from barnowl.kernels.tensors import TINY
from barnowl.kernels.threads import thread_limit
from barnowl.methods.admission import Admission
from barnowl.methods.choice import follower_for
from barnowl.methods.finding import check_request
from barnowl.methods.following import Followed, Hop, Setting, Signals
from barnowl.methods.on_gpu import check_gpu_request
from barnowl.methods.rehearsal import rehearse
from barnowl.options import Options
from barnowl.results import Event, TrackedSource, Update
from barnowl.tracking.events import events_between

_LARGEST_FOR_AUTO = 1e13  # the default method works at the input's level, and its powers must fit float32


class _Marks(NamedTuple):
    """What the pushes that filled a hop said of it."""

    rotation: Floats | None = None
    motors: bool = False
    shed: bool = False
    is_broken: bool = False


class Stream:
    """Tracks the sources in audio that arrives block by block, and gives each one's sound.

    The updates do not depend on how the audio is cut into blocks. One thread at a time may use a stream.

    Args:
        array: The array that records.
        rate: Samples per second.
        audio: With False, directions alone, which is cheaper.
        noise: A sample of the robot's own noise, (sample, channel) at the same rate and level.
        linear_too: Also give each source's `linear_audio`, for less than a second stream would cost.
        options: The fields of `barnowl.Options`, but for `details`.
    """

    def __init__(
        self,
        array: Array,
        rate: int,
        *,
        audio: bool = True,
        noise: ArrayLike | None = None,
        linear_too: bool = False,
        **options: Any,
    ) -> None:
        self.options = Options.from_keywords(options)
        check_request(array, self.options, noise)
        if self.options.details:
            raise InputError("A stream keeps no details. Leave `details` out, or use separate on the recording.")
        if not isinstance(audio, bool | np.bool_):
            raise InputError(f"audio is a {type(audio).__name__}; expected True or False. Samples go to `push`.")
        check_gpu_request(array, self.options, is_stream=True, with_audio=bool(audio))
        if linear_too and not (audio and self.options.method == "auto"):
            raise InputError('linear_too needs audio, and the method "auto". Leave it out.')
        self.array, self.rate = array, checked_rate(rate)
        own_noise = None if noise is None else noise_signals(noise, self.rate, array)
        largest = _LARGEST_FOR_AUTO if self.options.method == "auto" else LARGEST_SAMPLE
        if own_noise is not None and (peak := peak_of(own_noise)) >= largest:
            raise too_loud(peak, largest)
        unlimited = replace(self.options, count=None) if array.sectors else self.options
        self._setting = Setting(
            array=array,
            rate=self.rate,
            options=unlimited,
            with_audio=bool(audio),
            noise=own_noise,
            linear_too=bool(linear_too),
        )
        self._follower = follower_for(self._setting)
        self._admission = Admission(array, self.options, self.rate, self.hop_s)
        self._intake = Intake[_Marks](array, self.rate, largest)
        self._pending = np.zeros((self._intake.row_count, self._follower.hop), np.float32)
        self._filled = self._hop_count = self._followed_count = 0
        self._marks, self._frame = _Marks(), array.frame
        self._mics, self._ambiguity = list(range(array.mic_count)), array.ambiguity
        self._sources: tuple[TrackedSource, ...] = ()
        self._followed: list[Followed] = []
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
            rehearse_cancelling()
            ChannelWatch(self.array.mic_count, self.rate).see(self._silence(self.rate)[: self.array.mic_count].copy())

    def push(
        self,
        block: ArrayLike,
        orientation: ArrayLike | None = None,
        motors: bool = False,
        playback: ArrayLike | None = None,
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
            playback: What the robot's loudspeaker was given during the block, mono or stereo, at the same rate. It is
                cancelled. None is silence or, until a playback has been given, the array's loopback channels.
            gap: How many samples were lost just before this block. They count as silence, so the clock stays right.
            shed: The machine is behind: skip the search for new sources and the learning of filters.
        """
        self._check_open()
        if not isinstance(gap, (int, np.integer)) or gap < 0:
            raise InputError(f"gap is {gap!r}; expected the number of samples lost, 0 or more.")
        for name, flag in (("motors", motors), ("shed", shed)):
            if flag is not False and (hasattr(flag, "__len__") or flag not in (True, False)):
                raise InputError(f"{name} is {flag!r}; expected True or False, for the whole block.")
        rows = self._intake.rows(block, playback, self.sample_count + gap)
        rotation = self._marks.rotation if orientation is None else rotation_of(orientation)
        self._intake.accept(block, has_playback=playback is not None)
        updates = self._take(self._silence(gap), shed=True, is_broken=True) if gap else []
        if orientation is not None:
            self._marks = self._marks._replace(rotation=rotation)
        return updates + self._take(rows, motors=bool(motors), shed=bool(shed))

    def flush(self) -> list[Update]:
        """End the stream, and return the updates that hold its last audio. In the very last, every source leaves."""
        self._check_open()
        self._end, hop = self.sample_count, self._follower.hop
        missing = self._follower.delay + -(self._end + self._follower.delay) % hop
        with thread_limit(self.options.threads):
            updates = self._take(self._silence(missing), is_broken=True) + self._follow(self._intake.flush())
        return [*updates, self._update([], self._end)] if self._sources else updates

    def _silence(self, sample_count: int) -> Signals:
        return np.broadcast_to(np.float32(0), (self._intake.row_count, sample_count))

    def _check_open(self) -> None:
        if self._end is not None:
            raise InputError("The stream has been flushed. Make a new Stream for more audio.")

    def _take(
        self, rows: Signals, *, motors: bool = False, shed: bool = False, is_broken: bool = False
    ) -> list[Update]:
        updates: list[Update] = []
        hop, taken, length = self._follower.hop, 0, rows.shape[1]
        while taken < length:
            count, marks = min(hop - self._filled, length - taken), self._marks
            self._pending[:, self._filled : self._filled + count] = rows[:, taken : taken + count]
            self._filled, taken = self._filled + count, taken + count
            if motors or shed or is_broken:
                marks = _Marks(marks.rotation, marks.motors or motors, marks.shed or shed, marks.is_broken or is_broken)
                self._marks = marks
            if self._filled == hop:
                whole, self._pending = self._pending, np.empty(self._pending.shape, np.float32)
                self._filled, self._hop_count, self._marks = 0, self._hop_count + 1, _Marks(marks.rotation)
                with thread_limit(self.options.threads):
                    updates += self._follow(self._intake.take(whole, marks, is_broken=marks.is_broken))
        return updates

    def _follow(self, hops: Iterable[tuple[Conditioned, _Marks]]) -> list[Update]:
        updates = []
        for (signals, mics, warnings, is_unsure), marks in hops:
            if mics != self._mics:
                working = self.array.select(mics)
                self._mics, self._ambiguity, self._admission.array = mics, working.ambiguity, working
            self._warnings += warnings
            self._frame = self.array.frame if marks.rotation is None else "world"
            # A hop that is unsure tells no more than a broken one.
            motors, is_broken = marks.motors or is_unsure, marks.is_broken or is_unsure
            followed = self._follower.follow(Hop(signals, mics, marks.rotation, motors, marks.shed, is_broken))
            followed = self._admission.admitted(followed, marks.rotation, self._intake.loudspeaker)
            self._followed_count += 1
            if (reached := self._followed_count * self._follower.hop - self._follower.delay) > 0:
                updates.append(self._update(followed, reached))
        return updates

    def _update(self, followed: list[Followed], reached: int) -> Update:
        end = reached if self._end is None else min(reached, self._end)
        events: tuple[Event, ...] = ()
        if followed is self._followed:  # nothing is new, as in every other hop without audio
            sources = tuple([source._starting_at(reached - self._follower.hop) for source in self._sources])
        else:
            sources = tuple([self._source(track, reached, end) for track in sorted(followed, key=attrgetter("id"))])
            events, self._followed = events_between(self._sources, sources, end / self.rate), followed
        warnings, self._warnings, self._sources = tuple(self._warnings), [], sources
        return Update(
            time_s=end / self.rate,
            sources=sources,
            events=events,
            frame=self._frame,
            reference_mic=self._mics[0],
            warnings=warnings,
        )

    def _source(self, track: Followed, reached: int, end: int) -> TrackedSource:
        start = reached - (self._follower.hop if track.audio is None else track.audio.shape[1])
        audio = None if track.audio is None else track.audio[:, max(-start, 0) : end - start]
        linear = None
        if audio is not None and self._setting.linear_too:
            audio, linear = audio[:-1], audio[-1]
        if audio is not None and self.options.all_channels:
            audio = on_every_mic(audio.T, self._mics, self.array.mic_count)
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
            linear_audio=linear,
        )
