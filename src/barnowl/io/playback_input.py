"""The second input of a run: what the robot's loudspeaker plays, from a file or a sound card."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.conditioning.reference import Reference, check_playback_channels
from barnowl.conditioning.samples import Reader, checked_rate
from barnowl.errors import InputError
from barnowl.io.audio_file import open_audio
from barnowl.io.blocks import Block, Capture
from barnowl.io.device_capture import DeviceCapture
from barnowl.io.devices import find_device
from barnowl.io.problems import PathLike, naming

Played = Callable[[Block], NDArray[np.float32]]
"""The (sample, 2) that were played during a block. Blocks come in order."""

_MOST_WAIT_S, _KEPT_BLOCKS = 0.25, 512  # for a card that is late; about 8 s, for a listener that is
_MOST_SLIP_S = 0.1  # between the two cards' clocks, beyond which the samples are paired afresh


def playback_path(recording: Path) -> Path:
    """Where the playback is kept beside a raw recording."""
    return recording.parent / f"{recording.stem}.playback.wav"


@contextmanager
def open_playback(path: PathLike) -> Iterator[Reader]:
    def check_header(_sample_count: int, channel_count: int, rate: int) -> None:
        check_playback_channels(channel_count)
        checked_rate(rate)

    def read(start: int, end: int) -> NDArray[np.float32]:
        with naming(path):
            return file.read(start, end)

    with open_audio(path, check_header) as file:
        yield Reader(file.sample_count, file.rate, read)


@contextmanager
def played_from_file(path: PathLike, rate: int) -> Iterator[Played]:
    """The file starts with the input, and runs on through its gaps."""
    with open_playback(path) as reader:
        reference = Reference(reader, rate)
        yield lambda block: reference.next(block.gap + len(block.audio))[:, block.gap :].T


@contextmanager
def played_from_device(name: str, rate: int) -> Iterator[Played]:
    """From a stereo input that carries the loudspeaker's signal, such as a sound server's monitor."""
    stereo = Array.from_positions([[0, 0.1, 0], [0, -0.1, 0]], name="playback", channels=[0, 1])
    with DeviceCapture(find_device(name), stereo, rate, 2, None) as card:
        yield SecondCard(card).played


class SecondCard:
    """Its samples are paired with the microphones' once, by their capture times, and from then on by counting."""

    def __init__(self, card: Capture) -> None:
        self._card, self._blocks = card, deque[Block](maxlen=_KEPT_BLOCKS)
        self._change, self._thread = threading.Condition(), threading.Thread(target=self._collect, daemon=True)
        self._failure: InputError | None = None
        self._offset: int | None = None  # from the microphones' clock to this card's

    def played(self, block: Block) -> NDArray[np.float32]:
        if self._thread.ident is None:
            self._thread.start()
        samples = np.zeros((len(block.audio), 2), np.float32)
        with self._change:
            if len(samples) and self._change.wait_for(lambda: self._blocks, _MOST_WAIT_S):
                start = block.start_sample + self._paired(block, self._blocks[-1])
                end = start + len(samples)
                self._change.wait_for(lambda: self._failure or self._blocks[-1].end_sample >= end, _MOST_WAIT_S)
                while len(self._blocks) > 1 and self._blocks[0].end_sample <= start:
                    self._blocks.popleft()
                for own in self._blocks:
                    if (first := max(start, own.start_sample)) < (last := min(end, own.end_sample)):
                        samples[first - start : last - start] = own.audio[first - own.start_sample :][: last - first]
            if self._failure and (
                not self._blocks or self._blocks[-1].end_sample < block.end_sample + (self._offset or 0)
            ):
                raise self._failure
        return samples

    def _paired(self, block: Block, own: Block) -> int:
        later_s = (block.capture_time_s or 0.0) - (own.capture_time_s or 0.0)
        offset = own.start_sample + round(later_s * self._card.rate) - block.start_sample
        if self._offset is None or abs(offset - self._offset) > _MOST_SLIP_S * self._card.rate:
            self._offset = offset
        return self._offset

    def _collect(self) -> None:
        try:
            for block in self._card.blocks():
                with self._change:
                    self._blocks.append(block)
                    self._change.notify()
        except InputError as failure:
            with self._change:
                self._failure = failure
                self._change.notify()
