"""The chain that live audio goes through, hop by hop: undo a roll, watch the microphones, cancel the playback."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from barnowl.arrays.array import Array
from barnowl.conditioning.channel_watch import ChannelWatch
from barnowl.conditioning.loudspeaker import LiveLoudspeaker
from barnowl.conditioning.playback import UNHEARD, Canceller, Flags, Signals
from barnowl.conditioning.reference import is_audible, playback_signals
from barnowl.conditioning.rotation import RollWatch, may_roll
from barnowl.conditioning.samples import (
    as_samples,
    channel_signals,
    layout_warnings,
    loopback_channels,
    microphone_signals,
)
from barnowl.errors import InputError

Marks = TypeVar("Marks")

_UNHEARD_AFTER_S = 5.0  # of playback


class Conditioned(NamedTuple):
    signals: Signals  # (mic, sample)
    mics: list[int]  # those that work
    warnings: list[str]
    is_unsure: bool  # much of the robot's own voice may be left, or only one microphone works


class Intake(Generic[Marks]):
    """Hops come out in order, each with the caller's marks: at once, or a little later while the robot speaks.

    A block becomes `row_count` rows: the microphones, the playback's left and right, and, where the driver may roll
    them, all the channels as they came. Samples must stay under `largest`.
    """

    def __init__(self, array: Array, rate: int, largest: float) -> None:
        self._largest = largest
        self._array, self._rate, self._watch = array, rate, ChannelWatch(array.mic_count, rate)
        whole = (array.device and array.device.channel_count) or 0
        self._roll_watch = RollWatch(array, rate) if may_roll(array, whole) else None
        self.row_count = array.mic_count + 2 + whole * bool(self._roll_watch)
        self._uses_loopback, self._played_s = True, 0.0
        self._canceller: Canceller | None = None
        self.loudspeaker: LiveLoudspeaker | None = None
        self._waiting: deque[tuple[Conditioned, Marks]] = deque()
        self._clean, self._is_unsure = np.zeros((array.mic_count, 0), np.float32), np.zeros(0, bool)
        self._warnings: list[str] | None = None

    def rows(self, block: ArrayLike, playback: ArrayLike | None, start_sample: int) -> Signals:
        """(row, sample) from a user's (sample, channel), after all checks."""
        samples, mics = as_samples(block), self._array.mic_count
        signals = microphone_signals(samples, self._rate, self._array, start_sample=start_sample, largest=self._largest)
        rows = np.zeros((self.row_count, len(samples)), np.float32)
        rows[:mics] = signals
        if playback is not None:
            played = playback_signals(playback, self._rate, start_sample)
            if played.shape[1] != len(samples):
                raise InputError(
                    f"The playback has {played.shape[1]} samples and the block {len(samples)}; expected what was "
                    "played during the block, at the same rate. Pad it with zeros, or resample it."
                )
            rows[mics : mics + 2] = played
        elif self._uses_loopback and (channels := loopback_channels(samples.shape[1], self._array)):
            rows[mics : mics + 2] = playback_signals(samples[:, channels], self._rate, start_sample)
        if self._roll_watch and may_roll(self._array, samples.shape[1]):
            rows[mics + 2 :] = channel_signals(samples, self._rate, start_sample, "channel", self._largest)
        return rows

    def accept(self, block: ArrayLike, *, has_playback: bool) -> None:
        """The block whose `rows` are about to be taken. A playback that is given replaces the loopback for good."""
        self._uses_loopback = self._uses_loopback and not has_playback
        if self._warnings is None:
            self._warnings = list(layout_warnings(as_samples(block).shape[1], self._array))

    def take(self, rows: Signals, marks: Marks, *, is_broken: bool) -> Iterator[tuple[Conditioned, Marks]]:
        """Take one hop's rows, and give the hops that are ready."""
        mics, warnings, self._warnings = self._array.mic_count, self._warnings or [], []
        signals, playback, channels = rows[:mics], rows[mics : mics + 2], rows[mics + 2 :]
        if self._roll_watch and channels.any():
            warnings += self._roll_watch.see(channels)
            channels = np.roll(channels, -self._roll_watch.roll, axis=0)
            signals = channels[list(self._array.channels or range(mics))]
            if self._uses_loopback and (loopback := loopback_channels(len(channels), self._array)):
                playback = channels[loopback]
        warnings += self._watch.see(signals)
        if is_audible(playback):
            self._canceller = self._canceller or Canceller(mics, self._rate)
            self.loudspeaker = self.loudspeaker or LiveLoudspeaker(self._array, self._rate)
            before_s, self._played_s = self._played_s, self._played_s + rows.shape[1] / self._rate
            warnings += [UNHEARD] * (before_s < _UNHEARD_AFTER_S <= self._played_s and not self._canceller.is_heard)
        hop = Conditioned(signals, self._watch.mics, warnings, is_unsure=self._watch.is_deaf)
        if self._canceller is None:
            return iter([(hop, marks)])
        self._waiting.append((hop, marks))
        return self._ready(*self._canceller.push(signals, playback, is_lost=is_broken))

    def flush(self) -> Iterator[tuple[Conditioned, Marks]]:
        """The hops that are still held."""
        return self._ready(*self._canceller.flush()) if self._canceller else iter([])

    def _ready(self, clean: Signals, is_unsure: Flags) -> Iterator[tuple[Conditioned, Marks]]:
        self._clean = np.concatenate([self._clean, clean], axis=1)
        self._is_unsure = np.concatenate([self._is_unsure, is_unsure])
        while self._waiting and len(self._is_unsure) >= (length := self._waiting[0][0].signals.shape[1]):
            hop, marks = self._waiting.popleft()
            clean, has_echo = self._clean[:, :length].copy(), bool(self._is_unsure[:length].any())
            if self.loudspeaker:
                self.loudspeaker.see_hop(hop.signals, clean, is_unsure=has_echo)
            self._clean, self._is_unsure = self._clean[:, length:], self._is_unsure[length:]
            yield hop._replace(signals=clean, is_unsure=hop.is_unsure or has_echo), marks
