"""Cutting one source's audio into the stretches of speech that a recognizer is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from barnowl.arrays.directions import Floats, angles_deg, unit_vectors
from barnowl.errors import InputError
from barnowl.jobs.voice import FRAME_S, LEAST_SURE_FRAMES, LIKELY, SURE, Samples, VoiceDetector
from barnowl.results import TrackedSource, Utterance

# In a reverberant room, a fifth of the frames of speech are below the detector's usual 0.5. So a phrase is whatever may
# be speech, and is then judged as a whole: by one sure syllable, or by being likely for longer than a sneeze lasts.
_POSSIBLE = 0.2
_LEAST_LIKELY_FRAMES, _LEAST_LIKELY_SHARE = 22, 1 / 3
_PAUSE_FRAMES = round(0.7 / FRAME_S)  # ends a phrase; most pauses within a sentence are shorter
_LEAD_FRAMES, _TAIL_FRAMES = round(0.35 / FRAME_S), round(0.2 / FRAME_S)  # the detector is late, and misses soft ends
LONGEST_S = 28  # Whisper reads 30 s
_MOST_FRAMES = round(LONGEST_S / FRAME_S)
_LULL_FRAMES = 5  # longer than the closure of a stop consonant, so that a forced cut falls between words
# A voice in the audio of a source that has not been active for this long is another source's, leaking in.
_GRACE_FRAMES = round(0.5 / FRAME_S)


@dataclass(frozen=True, eq=False)
class Phrase:
    """An utterance whose text is not known yet, and its float32 (sample,) at 16 kHz.

    Attributes:
        rehear: Takes its time to give cleaner samples, or None if it cannot.
    """

    utterance: Utterance
    samples: Samples = field(repr=False)
    rehear: Callable[[], Samples | None] | None = field(default=None, repr=False)

    @property
    def duration_s(self) -> float:
        return self.utterance.end_s - self.utterance.start_s


class _Frame(NamedTuple):
    samples: Samples
    probability: float
    direction: Floats


def _is_speech(probabilities: Floats) -> bool:
    least_likely = max(_LEAST_LIKELY_FRAMES, _LEAST_LIKELY_SHARE * len(probabilities))
    return bool((probabilities > SURE).sum() >= LEAST_SURE_FRAMES or (probabilities > LIKELY).sum() >= least_likely)


class PhraseCutter:
    """Takes a source's pieces of audio, which follow each other without a gap, and holds at most 28 s of them."""

    def __init__(self, first: TrackedSource, rate: int) -> None:
        self._detector, self._latest = VoiceDetector(rate), first
        self._start_s = first.start_sample / rate  # of the frames held
        self._rate, self.next_sample = rate, first.start_sample
        self._frames: list[_Frame] = []
        self._pause_frames: int | None = None  # None between phrases
        self._idle_frames = _GRACE_FRAMES

    def push(self, piece: TrackedSource) -> list[Phrase]:
        """The phrases that end in this piece."""
        assert piece.audio is not None
        self._latest, self.next_sample = piece, self.next_sample + len(piece.audio)
        return self._take(*self._detector.judge(piece.audio))

    def flush(self) -> list[Phrase]:
        """The audio has ended, perhaps in the middle of a phrase."""
        phrases = self._take(*self._detector.judge([], last=True))
        return phrases if self._pause_frames is None else phrases + self._end_phrase(self._pause_frames)

    def _take(self, frames: Samples, probabilities: Samples) -> list[Phrase]:
        direction, phrases = unit_vectors(self._latest.azimuth_deg, self._latest.elevation_deg), []
        for samples, heard in zip(frames, probabilities.tolist(), strict=True):
            self._idle_frames = 0 if self._latest.active else self._idle_frames + 1
            probability = heard if self._idle_frames < _GRACE_FRAMES else 0.0
            self._frames.append(_Frame(samples, probability, direction))
            if self._pause_frames is not None:
                self._pause_frames = 0 if probability > _POSSIBLE else self._pause_frames + 1
            elif probability > _POSSIBLE and self._latest.active:
                self._pause_frames = 0
            if self._pause_frames is None:
                self._release(max(len(self._frames) - _LEAD_FRAMES, 0))
            elif self._pause_frames >= _PAUSE_FRAMES:
                phrases += self._end_phrase(self._pause_frames)
            elif len(self._frames) >= _MOST_FRAMES:
                phrases += self._cut(self._deepest_lull())
        return phrases

    def _end_phrase(self, pause_frames: int) -> list[Phrase]:
        self._pause_frames = None
        return self._cut(max(len(self._frames) - max(pause_frames - _TAIL_FRAMES, 0), 0))

    def _deepest_lull(self) -> int:
        """The frame in the later half round which the sound is least, weighted by how surely it is speech."""
        half = len(self._frames) // 2
        loudness = [frame.samples.std() * frame.probability for frame in self._frames[half:]]
        return half + int(np.convolve(loudness, np.ones(_LULL_FRAMES), "valid").argmin()) + _LULL_FRAMES // 2

    def _release(self, count: int) -> list[_Frame]:
        released, self._frames = self._frames[:count], self._frames[count:]
        self._start_s += count * FRAME_S
        return released

    def _cut(self, count: int) -> list[Phrase]:
        """The first frames as a phrase, if they are speech."""
        start_s, frames = self._start_s, self._release(count)
        probabilities = np.array([frame.probability for frame in frames])
        if not _is_speech(probabilities):
            return []
        azimuth_deg, elevation_deg = angles_deg(probabilities @ [frame.direction for frame in frames]).tolist()
        utterance = Utterance(
            source_id=self._latest.id,
            start_s=round(start_s, 3),
            end_s=min(round(self._start_s, 3), self.next_sample / self._rate),
            azimuth_deg=azimuth_deg,
            elevation_deg=elevation_deg,
            text="",
        )
        return [Phrase(utterance, np.concatenate([frame.samples for frame in frames]))]


class Phrases:
    """The phrases of several sources, from their pieces in order of time.

    Attributes:
        speakers: The ids of the sources that have had one.
    """

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._cutters: dict[int, PhraseCutter] = {}
        self.speakers: set[int] = set()

    def push(self, piece: TrackedSource) -> list[Phrase]:
        """The phrases of this source that are now complete. A gap in its audio ends one."""
        if piece.audio is None:
            raise InputError("The sources have no audio to transcribe. Use separate, or a stream with audio=True.")
        goes_on = piece.id in self._cutters and self._cutters[piece.id].next_sample == piece.start_sample
        phrases = []
        if not goes_on:
            phrases = self.end(piece.id)
            self._cutters[piece.id] = PhraseCutter(piece, self._rate)
        return phrases + self._noted(self._cutters[piece.id].push(piece))

    def end(self, source_id: int) -> list[Phrase]:
        """The source has left, for now."""
        return self._noted(self._cutters.pop(source_id).flush()) if source_id in self._cutters else []

    def flush(self) -> list[Phrase]:
        """Every source has left."""
        return [phrase for source_id in list(self._cutters) for phrase in self.end(source_id)]

    def _noted(self, phrases: list[Phrase]) -> list[Phrase]:
        self.speakers.update(phrase.utterance.source_id for phrase in phrases)
        return phrases
