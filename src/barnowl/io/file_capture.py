"""Capture from an audio file, with the marks that a raw recording has beside it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from barnowl.arrays.array import Array
from barnowl.conditioning.samples import check_channels, checked_rate
from barnowl.io.blocks import LIVE_BLOCK_S, Block, Capture
from barnowl.io.marks_file import Mark, marks_path, read_marks
from barnowl.io.problems import naming
from barnowl.io.recording_inputs import Given, stored_recording
from barnowl.io.relay import Relay

_BLOCK_S = 0.25


class FileCapture(Capture):
    """As fast as it is read, and without loss. If it `is_live`, at its own speed, by a sound card's rules."""

    def __init__(self, given: Given, array: Array, *, is_live: bool) -> None:
        super().__init__()
        recording = stored_recording(given, array)
        self.name, self._path, self._is_live = recording.label.name, recording.label, is_live

        def check_header(_sample_count: int, channel_count: int, rate: int) -> None:
            self.rate, self.channel_count = checked_rate(rate), channel_count
            check_channels(channel_count, array)

        deque(read_marks(marks_path(self._path)), maxlen=0)  # a bad mark is refused before any work
        self._file = self._resources.enter_context(recording.open(check_header))
        self.warnings = self._file.warnings

    def blocks(self, pause_s: float = 0.0) -> Iterator[Block]:
        if not self._is_live:
            return self._read(_BLOCK_S)
        relay = Relay(self, pause_s, is_live=True)
        self._resources.callback(relay.feed_from(self._paced(self._read(LIVE_BLOCK_S))).join)
        return relay.blocks()

    def _paced(self, blocks: Iterator[Block]) -> Iterator[Block]:
        began_s = time.monotonic()
        for block in blocks:
            while (early_s := began_s + block.end_sample / self.rate - time.monotonic()) > 0 and not self.is_stopped:
                time.sleep(min(early_s, _BLOCK_S))
            yield replace(block, capture_time_s=time.time() + early_s - len(block.audio) / self.rate)

    def _read(self, block_s: float) -> Iterator[Block]:
        length, size, start, gap = self._file.sample_count, round(block_s * self.rate), 0, 0
        marks = chain([Mark(0, "heard")], read_marks(marks_path(self._path)), [Mark(length, "heard")])
        for mark, following in pairwise(marks):
            while not self.is_stopped and (end := min(start + size, following.sample, length)) > start:
                if mark.state == "lost":
                    gap += end - start
                else:
                    with naming(self._path):
                        audio = np.asarray(self._file.read(start, end))
                    time_s = mark.capture_time_s and mark.capture_time_s + (start - mark.sample) / self.rate
                    shed = mark.state == "shed"
                    yield Block(audio=audio, start_sample=start, capture_time_s=time_s, gap=gap, shed=shed)
                    gap = 0
                start = end
        if gap:
            yield Block(audio=np.zeros((0, self.channel_count), np.float32), start_sample=start, gap=gap)
