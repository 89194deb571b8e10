"""What the live view serves: the recent updates, with levels and load, and the recent sound."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.sketch import sketch_of
from barnowl.conditioning.rotation import RollWatch, may_roll
from barnowl.conditioning.samples import microphone_signals
from barnowl.io.blocks import Block
from barnowl.results import Update
from barnowl.stream import Stream
from barnowl.view.page import MIXTURE, page
from barnowl.view.ring import Ring

HISTORY_S = 60.0
SOUND_S = 2.0  # a listener who is further behind skips ahead
_FLOOR_DB = -120.0
_LOAD_S = 2.0  # over which the load is averaged
_MOST_WARNINGS = 100

Samples = NDArray[np.float32]


class Feed:
    """One thread gives it a stream's blocks and updates, and any number read from it."""

    def __init__(self, stream: Stream, title: str, *, has_audio: bool) -> None:
        self.rate, self.has_audio, self._array = stream.rate, has_audio, stream.array
        self._facts = {
            "title": title,
            "array": stream.array.name,
            "sketch": asdict(sketch_of(stream.array)),
            "method": stream.options.method,
            "frame": stream.array.frame,
            "sample_rate": stream.rate,
            "has_audio": has_audio,
            "history_s": HISTORY_S,
        }
        self._lines = Ring[str](math.ceil(HISTORY_S / stream.hop_s))
        self._sounds = Ring[dict[int, Samples]](math.ceil(SOUND_S / stream.hop_s))
        self._rolls = RollWatch(stream.array, stream.rate)
        self._unshown = np.zeros((stream.array.mic_count, 0), np.float32)  # the input beyond the last update
        self._levels_db = [_FLOOR_DB] * stream.array.mic_count
        self._busy_s = self._input_s = 0.0
        self._reached = 0
        self._warnings: tuple[str, ...] = ()

    def hear(self, block: Block, busy_s: float) -> None:
        """Take a block that the stream has accepted, and the time that was spent on it."""
        block_s = len(block.audio) / self.rate
        kept = math.exp(-block_s / _LOAD_S)
        self._busy_s, self._input_s = kept * self._busy_s + busy_s, kept * self._input_s + block_s
        audio = block.audio
        if len(audio) and may_roll(self._array, audio.shape[1]):
            self._rolls.see(audio.T)
            audio = np.roll(audio, -self._rolls.roll, axis=1)
        signals = microphone_signals(audio, self.rate, self._array, start_sample=block.start_sample)
        lost = np.zeros((len(signals), block.gap), np.float32)
        self._unshown = np.concatenate([self._unshown, lost, signals], axis=1)

    def show(self, update: Update, line: str) -> None:
        """Take the next update, and its line as the command prints it."""
        start, self._reached = self._reached, round(update.time_s * self.rate)
        signals, self._unshown = np.split(self._unshown, [self._reached - start], axis=1)
        if signals.size:
            powers = signals.var(axis=1, dtype=np.float64)  # without any offset, which nobody hears
            self._levels_db = (10 * np.log10(powers + 10 ** (_FLOOR_DB / 10))).round(1).tolist()
        self._warnings = tuple(dict.fromkeys(self._warnings + update.warnings))[-_MOST_WARNINGS:]
        load = round(self._busy_s / self._input_s, 3) if self._input_s else 0.0
        self._lines.add(_with_keys(line, mic_levels_db=self._levels_db, load=load))
        if self.has_audio:
            self._sounds.add(_sounds_of(update, start, signals[update.reference_mic].copy()))

    def close(self) -> None:
        self._lines.close()
        self._sounds.close()

    def page(self) -> str:
        return page("live", self._facts | {"warnings": self._warnings}, "connect-src 'self'")

    def lines(self, *, with_history: bool) -> Iterator[bytes]:
        """JSON Lines from now on."""
        return (_json_lines(*batch) for batch in self._lines.follow(from_oldest=with_history))

    def sound(self, source_id: int) -> Iterator[bytes]:
        """Little-endian float32 samples from now on, which are silent while the source is absent."""
        return (
            np.concatenate([each.get(source_id, np.zeros_like(each[MIXTURE])) for each in batch], dtype="<f4").tobytes()
            for _, batch in self._sounds.follow()
        )


def _sounds_of(update: Update, start: int, mixture: Samples) -> dict[int, Samples]:
    """Each as long as the mixture, from input sample `start`. What reaches back further is too late to be played."""
    sounds = {MIXTURE: mixture}
    for source in update.sources:
        if source.audio is not None:
            piece = source.audio if source.audio.ndim == 1 else source.audio[:, update.reference_mic]
            piece, at = piece[max(start - source.start_sample, 0) :], max(source.start_sample - start, 0)
            sounds[source.id] = np.pad(piece, (at, len(mixture)))[: len(mixture)]
    return sounds


def _json_lines(missed: int, lines: list[str]) -> bytes:
    first = _with_keys(lines[0], missed_updates=missed) if missed else lines[0]
    return "\n".join([first, *lines[1:], ""]).encode()


def _with_keys(line: str, **more: object) -> str:
    """A JSON object's text with more keys. It is encoded once, however many readers there are."""
    return f"{line[:-1]}, {json.dumps(more)[1:]}"
