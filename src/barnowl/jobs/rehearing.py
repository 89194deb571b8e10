"""Giving a recognizer the output that it understands best, whichever one the user listens to.

A stream's audio must be ready within 64 ms, and a recognizer makes far more errors on it. A phrase has no such
deadline, so the input round it is separated again in one piece.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, angle_between_deg, unit_vectors
from barnowl.batch import separate
from barnowl.conditioning.reference import is_audible, playback_signals
from barnowl.conditioning.samples import as_samples, channel_signals, loopback_channels
from barnowl.errors import InputError
from barnowl.jobs.phrases import LONGEST_S, Phrase
from barnowl.jobs.voice import VOICE_RATE, Samples
from barnowl.results import Source, TrackedSource, Update, Utterance
from barnowl.stream import Stream

# The options with the fewest word errors in benchmarks/words.py.
FOR_RECOGNITION: dict[str, Any] = {"method": "auto", "filter": "mvdr", "dereverberate": True}

_SAME_SOURCE_DEG = 25.0  # two estimates of one direction; a flat array's elevations differ most
_LEAST_EXCERPT_S, _LEAST_LEAD_S = 8.0, 1.0  # filters that are fitted to less separate worse
_KEPT_S = LONGEST_S + _LEAST_EXCERPT_S
_REHEARSAL_S = 2.0


def counterparts(wanted: Floats, found: Floats) -> list[int | None]:
    """For each direction (n, 3), the index of the nearest of (m, 3); None if that is far, or nearest to another too."""
    if not len(found):
        return [None] * len(wanted)
    gaps_deg = angle_between_deg(wanted, found)
    nearest = [int(row.argmin()) if row.min() <= _SAME_SOURCE_DEG else None for row in gaps_deg]
    return [index if nearest.count(index) == 1 else None for index in nearest]


def directions_of(things: Sequence[Any]) -> Floats:
    """(n, 3) of anything that has an azimuth and an elevation."""
    return unit_vectors([thing.azimuth_deg for thing in things], [thing.elevation_deg for thing in things])


def samples_during(source: Source, rate: int, start_s: float, end_s: float) -> Samples:
    """(sample,) at 16 kHz, from the source's first channel."""
    assert source.audio is not None
    samples = source.audio[max(round(start_s * rate), 0) : round(end_s * rate)]
    return np.asarray(soxr.resample(samples[:, 0] if samples.ndim == 2 else samples, rate, VOICE_RATE))


class _Block(NamedTuple):
    start: int
    samples: NDArray[np.float32]  # (sample, channel)
    has_playback: bool

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


class RecentInput:
    """The last half minute of what a stream was given."""

    def __init__(self, stream: Stream, noise: ArrayLike | None) -> None:
        self._array, self._rate = stream.array, stream.rate
        self._settings = FOR_RECOGNITION | {"noise": noise, "toward_deg": stream.options.toward_deg, "threads": 1}
        self._blocks: deque[_Block] = deque()
        self._end = 0

    def warm_up(self) -> None:
        """Compile or load the kernels of `separate` now: compiling beside a stream would slow it."""
        shape = round(_REHEARSAL_S * self._rate), self._array.stream_channel_count
        hiss = np.zeros(shape, np.float32)
        mics = list(self._array.channels or range(self._array.mic_count))
        hiss[:, mics] = np.random.default_rng(0).standard_normal((shape[0], len(mics))) / 10
        with suppress(InputError):
            separate(hiss, self._rate, self._array, count=2, threads=1, **FOR_RECOGNITION)

    def add(self, block: ArrayLike, playback: ArrayLike | None, gap: int) -> None:
        samples = as_samples(block)
        start, self._end = self._end + gap, self._end + gap + len(samples)
        if not len(samples):
            return
        if playback is None and (channels := loopback_channels(samples.shape[1], self._array)):
            playback = samples[:, channels]
        has_playback = playback is not None and is_audible(playback_signals(playback, self._rate))
        scaled = samples if samples.dtype.kind == "f" else channel_signals(samples, self._rate, start, "channel").T
        self._blocks.append(_Block(start, np.array(scaled, np.float32), has_playback))

    def forget_before(self, update: Update) -> None:
        """Drop what no phrase that ends after this update can need."""
        while self._blocks and self._blocks[0].end < (update.time_s - _KEPT_S) * self._rate:
            self._blocks.popleft()

    def attached_to(self, phrase: Phrase, update: Update) -> Phrase:
        """The phrase, which ended at this update, with a way to hear it again.

        There is none if the robot turns or speaks: `separate` knows no orientation, and an excerpt is too short to
        learn the loudspeaker's echo from.
        """
        start_s = max(min(phrase.utterance.start_s - _LEAST_LEAD_S, update.time_s - _LEAST_EXCERPT_S), 0)
        start, end = round(start_s * self._rate), round(update.time_s * self._rate)
        blocks = [block for block in self._blocks if block.start < end and block.end > start]
        if not blocks or update.frame == "world" or any(block.has_playback for block in blocks):
            return phrase
        others = [source for source in update.sources if source.id != phrase.utterance.source_id]
        excerpt = _Excerpt(blocks, start, end, self._rate, self._array, self._settings, phrase.utterance, others)
        return replace(phrase, rehear=excerpt.phrase_samples)


@dataclass(frozen=True, eq=False)
class _Excerpt:
    blocks: list[_Block]
    start: int
    end: int
    rate: int
    array: Array
    settings: dict[str, Any]
    utterance: Utterance
    others: list[TrackedSource]

    def phrase_samples(self) -> Samples | None:
        """(sample,) at 16 kHz; None unless `separate` finds this source, and apart from the others."""
        try:
            scene = separate(self._audio(), self.rate, self.array, **self.settings)
        except InputError:  # too short, or its microphones fell silent
            return None
        span_s = np.array([self.utterance.start_s, self.utterance.end_s]) - self.start / self.rate
        sounding = [s for s in scene.sources if any(t.start_s < span_s[1] and t.end_s > span_s[0] for t in s.segments)]
        found = np.reshape([_direction_during(source, *span_s) for source in sounding], (-1, 3))
        index = counterparts(directions_of([self.utterance, *self.others]), found)[0]
        return None if index is None else samples_during(sounding[index], self.rate, *span_s)

    def _audio(self) -> Samples:
        """(sample, channel), in which lost samples are silence."""
        audio = np.zeros((self.end - self.start, self.blocks[0].samples.shape[1]), np.float32)
        for block in self.blocks:
            first, last = max(block.start, self.start), min(block.end, self.end)
            audio[first - self.start : last - self.start] = block.samples[first - block.start : last - block.start]
        return audio


def _direction_during(source: Source, start_s: float, end_s: float) -> Floats:
    points = [point for point in source.track if start_s <= point.time_s <= end_s]
    heading: Floats = directions_of(points or [source]).sum(axis=0)
    return heading / np.linalg.norm(heading)
