"""Telling lost messages from late ones, by their stamps.

A message's lag is its stamp less the time that all samples before it last. Jitter raises the lag for a moment, and
drift moves it slowly. A loss raises it at once and for good.
"""

from __future__ import annotations

from collections import deque
from statistics import median
from typing import NamedTuple

from barnowl.io.ros_audio import Chunk

_REMEMBERED = 64  # messages: enough for a steady median, and too few for drift to show
_MOST_HELD_S = 10.0  # of audio, should the stamps jump and then stand still


class Placed(NamedTuple):
    chunk: Chunk
    gap: int  # samples lost just before it
    time_s: float  # of its first sample, without the jitter


class _Held(NamedTuple):
    chunk: Chunk
    stamp_s: float
    start_s: float  # on a clock that counts only the samples that came

    @property
    def lag_s(self) -> float:
        return self.stamp_s - self.start_s


class Timeline:
    """Messages on time pass at once. Late ones are held until one is on time again, or for `patience_s` of stamps."""

    def __init__(self, rate: int, patience_s: float) -> None:
        self._rate, self._patience_s = rate, patience_s
        self._held: deque[_Held] = deque()
        self._lags_s: deque[float] = deque(maxlen=_REMEMBERED)
        self._sample_count = self._usual_count = 0
        self._worst_jitter_s = 0.0

    def add(self, chunk: Chunk, stamp_s: float) -> list[Placed]:
        """Take the next message, and give those whose place is now known."""
        newest = _Held(chunk, stamp_s, self._sample_count / self._rate)
        self._held.append(newest)
        self._sample_count += chunk.sample_count
        if not self._lags_s or self._lateness_s(newest) <= 0:
            return [self._release(0) for _ in range(len(self._held))]
        placed = []
        while self._held and (
            stamp_s - self._held[0].stamp_s >= self._patience_s or newest.start_s - self._held[0].start_s > _MOST_HELD_S
        ):
            placed += self._decide(0.0)
        return placed

    def flush(self) -> list[Placed]:
        """The rest. With too few messages left to tell, a loss must stand well out of all jitter so far."""
        placed = []
        while self._held:
            placed += self._decide(2 * self._worst_jitter_s)
        return placed

    def _lateness_s(self, held: _Held) -> float:
        """Beyond half a message, which is half of the least that can be lost."""
        return held.lag_s - median(self._lags_s) - self._usual_count / self._rate / 2

    def _decide(self, least_s: float) -> list[Placed]:
        """Release the oldest message, and all up to the last one that is then on time."""
        earliest = min(self._held, key=lambda held: held.lag_s)
        placed = [self._release(self._lost_count(earliest.lag_s) if self._lateness_s(earliest) > least_s else 0)]
        on_time = [number for number, held in enumerate(self._held, start=1) if self._lateness_s(held) <= 0]
        return placed + [self._release(0) for _ in range(max(on_time, default=0))]

    def _lost_count(self, lag_s: float) -> int:
        """Whole messages, unless the stamps are exact enough to say otherwise, as after a driver's overrun."""
        count = (lag_s - min(self._lags_s)) * self._rate
        whole = round(count / self._usual_count) * self._usual_count
        lags_s = self._lags_s if len(self._lags_s) > 2 else [held.lag_s for held in self._held]
        is_whole = self._held[0].chunk.sample_count == self._usual_count
        doubt = 2 * (max(lags_s) - min(lags_s)) * self._rate + 1
        return whole if is_whole and abs(count - whole) <= doubt else round(count)

    def _release(self, gap: int) -> Placed:
        held = self._held.popleft()
        if gap:
            self._lags_s = deque((lag_s + gap / self._rate for lag_s in self._lags_s), _REMEMBERED)
        elif self._lags_s and held.lag_s < min(self._lags_s) - _MOST_HELD_S:  # the clock was set back
            self._lags_s.clear()
        self._lags_s.append(held.lag_s)
        least_s, self._usual_count = min(self._lags_s), held.chunk.sample_count
        self._worst_jitter_s = max(self._worst_jitter_s, held.lag_s - least_s)
        return Placed(held.chunk, gap, held.start_s + least_s)
