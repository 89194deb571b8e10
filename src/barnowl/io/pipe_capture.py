"""Capture from raw samples on standard input."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterator

from barnowl.errors import InputError
from barnowl.io.blocks import Block, Capture
from barnowl.io.pcm import HEADERS, SAMPLE_BYTES, SampleFormat, decode
from barnowl.io.problems import naming
from barnowl.io.relay import Relay

_MOST_READ_S = 0.1
_log = logging.getLogger(__name__)


class PipeCapture(Capture):
    """Blocks are stamped with the time at which they arrive. Unless it `is_live`, the writer waits for the reader."""

    name = "stdin"

    def __init__(self, rate: int, channel_count: int, sample_format: SampleFormat, *, is_live: bool) -> None:
        super().__init__()
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input; expected raw samples, as from `arecord -t raw`.")
        self.rate, self.channel_count = rate, channel_count
        self._sample_format, self._is_live = sample_format, is_live
        # A thread that waits in a buffered read holds a lock that the interpreter needs in order to exit.
        self._pipe = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)

    def blocks(self, pause_s: float = 0.0) -> Iterator[Block]:
        relay = Relay(self, pause_s, is_live=self._is_live)
        relay.feed_from(self._read())
        return relay.blocks()

    def _read(self) -> Iterator[Block]:
        frame_bytes = self.channel_count * SAMPLE_BYTES[self._sample_format]
        content, start = b"", 0
        with naming(self.name):
            while not self.is_stopped and (more := self._pipe.read(round(_MOST_READ_S * self.rate) * frame_bytes)):
                content += more
                if start == 0 and content.startswith(HEADERS):
                    raise InputError(
                        "It begins with a file's header; expected raw samples. "
                        "Give arecord or sox `-t raw`, or give the file itself as the input."
                    )
                if count := len(content) // frame_bytes:
                    audio = decode(content[: count * frame_bytes], self._sample_format, self.channel_count)
                    yield Block(audio=audio, start_sample=start, capture_time_s=time.time() - count / self.rate)
                    content, start = content[count * frame_bytes :], start + count
            if start == 0 and not self.is_stopped:
                raise InputError("It ended before its first sample. Check the program that writes to the pipe.")
        if content and not self.is_stopped:
            _log.warning("Standard input ended within a frame. Check the channel count and the sample format.")
