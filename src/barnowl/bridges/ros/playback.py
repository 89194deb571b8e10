"""Pairing what a playback topic carries with the microphones' samples."""

from __future__ import annotations

import threading
from collections import deque
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from barnowl.bridges.ros.status import PASSING_S, Level, Status
from barnowl.conditioning.reference import is_audible, playback_signals
from barnowl.conditioning.samples import checked_rate
from barnowl.errors import InputError
from barnowl.io.blocks import Block
from barnowl.io.ros_audio import Chunk

Samples = NDArray[np.float32]

MOST_WAIT_S = 0.15  # for the next message of a sound that is playing
_MOST_SLIP_S = 0.05  # a message that is later than this starts a new run; any less is jitter
_MOST_TRAIL_S = 0.02  # of a run behind its stamps; the canceller cannot use a reference that trails its echo
_MOST_QUEUED_S = 600.0
_LONG_AGO = -(2**62)


class PlaybackQueue:
    """Works as a player does: a message sounds from its time on, or after those before it if they still sound.

    Messages that follow each other form a run. It is paired with the microphones once, by time, and from then on by
    counting, since the canceller could not follow a reference that jitters. One thread adds, and another takes.
    """

    def __init__(self, status: Status) -> None:
        self._status, self._change = status, threading.Condition()
        self._arrived: deque[tuple[float, Samples, int]] = deque()
        self._queued_s = self._last_time_s = 0.0
        self._placed: deque[tuple[int, Samples]] = deque()  # each from a sample of the microphones' clock on
        self._run_rate: int | None = None
        self._resampler: Any = None
        self._placed_end, self._played_end = _LONG_AGO, 0.0  # the resampler holds back what lies between them

    def add(self, chunk: Chunk, time_s: float) -> None:
        rate = checked_rate(chunk.layout.rate)
        samples = playback_signals(chunk.layout.decode(chunk.content), rate).T.copy()
        with self._change:
            if self._queued_s > _MOST_QUEUED_S:
                raise InputError(f"Over {_MOST_QUEUED_S:g} s of it wait to be played. Publish it as it is played.")
            self._arrived.append((time_s, samples, rate))
            self._queued_s += len(samples) / rate
            self._change.notify()

    def during(self, block: Block, start_s: float, rate: int) -> Samples | None:
        """(sample, 2) at the microphones' rate; None for silence. Blocks come in order, each with its capture time."""
        with self._change:
            while self._place_next(block, start_s, rate):
                pass
        played = None
        while self._placed and self._placed[0][0] < block.end_sample:
            start, samples = self._placed.popleft()
            if len(rest := samples[block.end_sample - start :]):
                self._placed.appendleft((block.end_sample, rest))
            skipped, offset = max(block.start_sample - start, 0), max(start - block.start_sample, 0)
            if len(part := samples[skipped : block.end_sample - start]):
                played = np.zeros((len(block.audio), 2), np.float32) if played is None else played
                played[offset : offset + len(part)] = part
        return played

    def _place_next(self, block: Block, start_s: float, rate: int) -> bool:
        """False once the block is covered, or nothing more is to be had."""
        if self._placed_end >= block.end_sample:
            return False
        if not self._change.wait_for(lambda: self._arrived, MOST_WAIT_S if self._run_rate else 0):
            self._end_run()
            return False
        time_s, samples, own_rate = self._arrived.popleft()
        self._queued_s -= len(samples) / own_rate
        start = block.start_sample + round((time_s - start_s) * rate)
        is_paced, self._last_time_s = time_s - self._last_time_s > len(samples) / own_rate / 2, time_s
        if (
            is_paced
            and 0 < (self._played_end - start) / rate - _MOST_TRAIL_S < _MOST_SLIP_S
            and not is_audible(samples)
        ):
            return True  # the loudspeaker's clock is the faster, so some silence is left out to catch up
        if own_rate != self._run_rate or start > self._played_end + _MOST_SLIP_S * rate:
            self._end_run()
            start, length = max(start, self._placed_end), len(samples) * rate / own_rate
            if start + length <= block.start_sample - block.gap:
                text = "The playback comes after its sound, too late to be cancelled. Publish it as it is played."
                self._status.report("late playback", Level.WARN, text, PASSING_S)
                return True
            self._run_rate, self._placed_end, self._played_end = own_rate, start, start
            self._resampler = None if own_rate == rate else soxr.ResampleStream(own_rate, rate, 2, quality="MQ")
        self._played_end += len(samples) * rate / own_rate
        self._place(self._resampler.resample_chunk(samples) if self._resampler else samples)
        return True

    def _end_run(self) -> None:
        if self._run_rate and self._resampler:
            self._place(self._resampler.resample_chunk(np.zeros((0, 2), np.float32), last=True))
        self._run_rate = None

    def _place(self, samples: Samples) -> None:
        self._placed.append((self._placed_end, samples))
        self._placed_end += len(samples)
