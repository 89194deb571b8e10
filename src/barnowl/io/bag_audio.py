"""An audio topic of a ROS bag as a recording.

The driver goes through a recording several times, and a bag may be mostly images. So the topic's bytes are copied once
into a temporary file, each message at its place in time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from barnowl.conditioning.samples import Reader, checked_rate
from barnowl.errors import InputError
from barnowl.io.audio_file import HeaderCheck
from barnowl.io.bag_topics import INDEX_NAME, Bag, open_bag
from barnowl.io.problems import naming
from barnowl.io.recordings import StoredRecording
from barnowl.io.ros_audio import Chunk, Stated, Unpacker, UnstatedFormat, is_bare, stamp_s
from barnowl.io.ros_timeline import Placed, Timeline

LONGEST_GAP_S = 600.0  # a longer one is more likely a clock that was set, and would cost hours of silence
_PATIENCE_S = 2.0  # for a publisher or a recorder that has stalled to catch up


class _SpooledAudio:
    """With silence where messages were lost."""

    def __init__(self, chunks: Iterator[tuple[Chunk, float]], spool: IO[bytes], check_header: HeaderCheck) -> None:
        first = next(chunks, None)
        if first is None:
            raise InputError("Its messages hold no samples.")
        self._layout, self._spool = first[0].layout, spool
        self.rate, self.sample_count = checked_rate(self._layout.rate), 0
        check_header(self.rate, self._layout.channel_count, self.rate)  # before the long read, as if it lasted 1 s
        self._gaps: list[range] = []
        self._jumps: list[range] = []
        timeline = Timeline(self.rate, _PATIENCE_S)
        for chunk, time_s in chain([first], chunks):
            self._keep(timeline.add(chunk, time_s))
        self._keep(timeline.flush())
        check_header(self.sample_count, self._layout.channel_count, self.rate)

    def read(self, start: int, end: int) -> NDArray[np.float32]:
        """(sample, channel)."""
        self._spool.seek(start * self._layout.frame_bytes)
        samples = self._layout.decode(self._spool.read((end - start) * self._layout.frame_bytes))
        for gap in self._gaps:  # bytes of 0 are not silence in unsigned formats
            if gap.start < end and gap.stop > start:
                samples[max(gap.start - start, 0) : gap.stop - start] = 0
        return samples

    def _keep(self, placed: list[Placed]) -> None:
        try:
            for chunk, gap, _ in placed:
                lost = range(self.sample_count, self.sample_count + gap)
                if gap > LONGEST_GAP_S * self.rate:
                    self._jumps.append(lost)
                elif gap:
                    self._gaps.append(lost)
                    self.sample_count += gap
                    self._spool.seek(self.sample_count * self._layout.frame_bytes)
                self._spool.write(chunk.content)
                self.sample_count += chunk.sample_count
        except OSError as error:
            raise InputError(
                f"Its audio cannot be put aside in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from None

    def warnings(self) -> Iterator[str]:
        if gaps := self._gaps:
            yield (
                f"By the bag's stamps, {sum(map(len, gaps)) / self.rate:.3f} s of audio was lost in {len(gaps)} "
                f"gap{'s' * (len(gaps) != 1)}, first at {gaps[0].start / self.rate:.3f} s. It counts as silence."
            )
        if jumps := self._jumps:
            yield (
                f"The bag's stamps jump by {len(jumps[0]) / self.rate:.0f} s at {jumps[0].start / self.rate:.3f} s. "
                f"Jumps of over {LONGEST_GAP_S:g} s are taken for a clock that was set, and times here leave them out."
            )


@dataclass(frozen=True)
class BagRecording(StoredRecording):
    """The topic that is named, or the only one with audio. `stated` serves for bare bytes without an AudioInfo."""

    path: Path
    topic: str | None = None
    stated: Stated | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.topic, str | None):
            raise InputError(f"topic is {self.topic!r}; expected a name, such as '/audio'.")

    @property
    def label(self) -> Path:
        path = self.path.parent if self.path.name == INDEX_NAME else self.path
        return path.resolve() if path.name in ("", "..") else path

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    @contextmanager
    def open(self, check_header: HeaderCheck) -> Iterator[Reader]:
        with tempfile.TemporaryFile() as spool:
            with naming(self.path), open_bag(self.path) as bag:
                topic = bag.audio_topic(self.topic)
                with naming(topic):
                    audio = _SpooledAudio(self._chunks(bag, topic), spool, check_header)
            yield Reader(audio.sample_count, audio.rate, audio.read, tuple(audio.warnings()))

    def _chunks(self, bag: Bag, topic: str) -> Iterator[tuple[Chunk, float]]:
        """Each with its stamp or, if the topic has none, the time at which it was recorded."""
        firsts = [message for _, message in islice(bag.messages(topic), 2)]
        is_stamped = any(map(stamp_s, firsts))  # simulated time starts at 0, so one such stamp may be a true one
        unpacker = Unpacker((is_bare(firsts[0]) and bag.info(topic)) or self.stated)
        try:
            for recorded_s, message in bag.messages(topic):
                if chunk := unpacker.unpack(message):
                    yield chunk, (chunk.stamp_s or 0.0) if is_stamped else recorded_s
        except UnstatedFormat as error:
            raise InputError(
                f"{error} If they are raw samples, give --rate, --sample-format and --channels "
                "(rate=, sample_format= and channels= in Python)."
            ) from None
