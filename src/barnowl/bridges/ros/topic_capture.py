"""Capture from an audio topic."""

from __future__ import annotations

from collections.abc import Iterator

from barnowl.conditioning.samples import checked_rate
from barnowl.errors import InputError
from barnowl.io.blocks import LIVE_BLOCK_S, Block, Capture
from barnowl.io.relay import Relay
from barnowl.io.ros_audio import Chunk
from barnowl.io.ros_timeline import Timeline

LONGEST_GAP_S = 10.0  # by then every track has left, and more silence would only make the node late
_PATIENCE_S = 0.25  # for late stamps to catch up; the updates after a loss are late by as much


class TopicCapture(Capture):
    """Made from the first message, for a reader that pauses for `pause_s`. Its times are on the stamps' clock."""

    def __init__(self, name: str, first: Chunk, pause_s: float) -> None:
        super().__init__()
        self.name, self.rate, self.channel_count = name, checked_rate(first.layout.rate), first.layout.channel_count
        self._timeline, self._next_sample = Timeline(self.rate, _PATIENCE_S), 0
        # A long message, and those that were held after a loss, come at once. That is no backlog of the reader's.
        self._relay = Relay(self, pause_s + _PATIENCE_S + 2 * first.sample_count / self.rate, is_live=True)

    def receive(self, chunk: Chunk, stamp_s: float) -> None:
        """Never waits. The message is cut into short blocks, so that each gets the orientation of its own time."""
        size = round(LIVE_BLOCK_S * self.rate)
        for placed, gap, time_s in self._timeline.add(chunk, stamp_s):
            audio, start = placed.layout.decode(placed.content), self._next_sample + min(gap, self._longest_gap)
            for first in range(0, len(audio), size):
                piece, piece_s = audio[first : first + size], time_s + first / self.rate
                self._relay.put(Block(audio=piece, start_sample=start + first, capture_time_s=piece_s))
            self._next_sample = start + len(audio)

    def fail(self, failure: InputError) -> None:
        self._relay.end(failure)

    def blocks(self, pause_s: float = 0.0) -> Iterator[Block]:
        return self._relay.blocks()

    @property
    def _longest_gap(self) -> int:
        return round(LONGEST_GAP_S * self.rate)
