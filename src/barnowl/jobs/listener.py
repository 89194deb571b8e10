"""The listening loop: from a capture, through a `Stream`, to updates and files."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from barnowl.errors import InputError
from barnowl.io.blocks import Block, Capture
from barnowl.io.live_folder import LiveFolder
from barnowl.io.playback_input import Played
from barnowl.io.problems import naming
from barnowl.io.rttm import rttm
from barnowl.jobs.live_transcript import LiveTranscript
from barnowl.jobs.scene_log import SceneLog
from barnowl.results import Scene, Update, Utterance
from barnowl.stream import Stream


@dataclass(frozen=True, kw_only=True, eq=False)
class LiveUpdate(Update):
    """An `Update` from `listen`, with what happened to the input since the one before.

    Attributes:
        capture_time_s: The Unix time at which the sample at `time_s` was captured; None for a file that does not say.
        lost_samples: How many the input lost, or were dropped because the listener was too slow.
        overruns: How many such losses there have been since the start.
        shed: Work was shed because the listener was behind.
        utterances: Those that the recognizer has finished.
        backlog_s: How much speech waits for the recognizer.
    """

    capture_time_s: float | None = None
    lost_samples: int = 0
    overruns: int = 0
    shed: bool = False
    utterances: tuple[Utterance, ...] = ()
    backlog_s: float = 0.0


class Listener:
    """The updates of one input, which can be read once. However the loop over them ends, the files are completed.

    Attributes:
        capture: The input, with its `name`, `rate` and `channel_count`.
        stream: What the blocks are pushed into.
        on_block: If set, it is called with each block before its updates, and the seconds that were spent on it.
        overruns: How many times samples were lost so far.
        lost_samples: How many in all.
        shed_samples: For how many work was shed.
        has_ended: The input has; only the recognizer may still be at work.
    """

    def __init__(
        self,
        source: Capture,
        stream: Stream,
        folder: LiveFolder | None,
        to_json: partial[str],
        played: Played | None,
        transcript: LiveTranscript | None,
    ) -> None:
        self.capture, self.stream, self._folder, self._to_json = source, stream, folder, to_json
        self.overruns = self.lost_samples = self.shed_samples = 0
        self._log, self._played, self._untold_warnings = SceneLog(stream), played, source.warnings
        self._untold_loss, self._untold_shed = 0, False
        self._stamped: Block | None = None
        self._transcript, self.has_ended = transcript, False
        self.on_block: Callable[[Block, float], None] | None = None

    def __iter__(self) -> Generator[LiveUpdate, None, None]:
        with self.capture:  # closed last, since a broken device may take long over it
            if self.capture.is_stopped:
                return
            try:
                yield from self._updates()
            finally:
                if self._transcript:
                    self._transcript.finish(wait=False)
                if self._folder:
                    scene = self.scene()
                    turns = rttm(scene, Path(self.capture.name).stem)
                    self._folder.finish(self._to_json(scene), round(scene.duration_s * scene.sample_rate), turns)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.capture.close()

    def stop(self) -> None:
        """End the loop soon, after its last updates. Any thread or signal handler may call it."""
        self.capture.stop()

    def skip_backlog(self) -> None:
        """Do not wait for the recognizer: the speech that it has not finished stays without text."""
        if self._transcript:
            self._transcript.transcriber.skip_backlog()

    def scene(self) -> Scene:
        """All that was found so far, without audio."""
        scene = self._log.scene(self.shortfalls())
        return self._transcript.added_to(scene) if self._transcript else scene

    def shortfalls(self) -> tuple[str, ...]:
        """What was lost and shed so far, in words."""
        lost_s, shed_s = self.lost_samples / self.capture.rate, self.shed_samples / self.capture.rate
        lost = f"{lost_s:.3f} s of the input was lost in {self.overruns} overrun{'s' * (self.overruns != 1)}."
        shed = f"The listener was behind, and shed work for {shed_s:.3f} s of the input."
        untold = self._transcript.transcriber.warnings() if self._transcript else ()
        return (lost,) * bool(self.overruns) + (shed,) * bool(self.shed_samples) + untold

    def _updates(self) -> Iterator[LiveUpdate]:
        try:
            for block in self.capture.blocks(self.stream.hop_s):
                self.overruns += bool(block.gap)
                for piece in _with_short_gaps(block, self.capture.rate):
                    piece = replace(piece, playback=self._played(piece)) if self._played else piece
                    began_s = time.perf_counter()
                    with naming(self.capture.name):
                        updates = self.stream.push(piece.audio, playback=piece.playback, gap=piece.gap, shed=piece.shed)
                    live = self._keep(piece, updates)
                    if self.on_block:
                        self.on_block(piece, time.perf_counter() - began_s)
                    yield from live
        except (InputError, GeneratorExit) as ending:
            last: list[LiveUpdate] = []
            with suppress(InputError):  # a disk that is still full
                last = self._flush()
            if isinstance(ending, InputError):
                yield from last
                yield from self._last_words()
            elif self._folder:
                self._last_words()
            raise
        yield from self._flush()
        yield from self._last_words()

    def _last_words(self) -> list[LiveUpdate]:
        """Wait for the recognizer. What it had left comes in one more update, without sources."""
        if not self._transcript:
            return []
        self._transcript.finish(wait=True)
        scene = self._log.scene()
        end = Update(time_s=scene.duration_s, sources=(), frame=scene.frame, reference_mic=scene.reference_mic)
        last = LiveUpdate(**vars(end), capture_time_s=self._capture_time_s(end.time_s), overruns=self.overruns)
        return [replace(last, utterances=words)] if (words := self._transcript.new_utterances()) else []

    def _flush(self) -> list[LiveUpdate]:
        self.has_ended = True
        return self._keep(None, self.stream.flush()) if self.stream.sample_count else []

    def _keep(self, block: Block | None, updates: list[Update]) -> list[LiveUpdate]:
        if block:
            self._stamped = self._stamped if block.capture_time_s is None else block
            self.lost_samples += block.gap
            self.shed_samples += block.shed * len(block.audio)
            self._untold_loss, self._untold_shed = self._untold_loss + block.gap, self._untold_shed or block.shed
        if self._transcript:
            self._transcript.add(block, updates)
        if self._folder:
            most_bytes = self._log.most_bytes + (self._transcript.most_bytes if self._transcript else 0)
            self._folder.add(block, updates, self.capture.rate, most_bytes)
        live = []
        if updates and self._untold_warnings:
            updates[0] = replace(updates[0], warnings=self._untold_warnings + updates[0].warnings)
            self._untold_warnings = ()
        for update in updates:
            self._log.add(update)
            live.append(
                LiveUpdate(
                    **vars(update),
                    capture_time_s=self._capture_time_s(update.time_s),
                    lost_samples=self._untold_loss,
                    overruns=self.overruns,
                    shed=self._untold_shed or bool(block and block.shed),
                )
            )
            self._untold_loss, self._untold_shed = 0, False
        if live and self._transcript:
            live[-1] = replace(
                live[-1],
                utterances=self._transcript.new_utterances(),
                backlog_s=self._transcript.transcriber.backlog_s,
                warnings=live[-1].warnings + self._transcript.new_warnings(),
            )
        return live

    def _capture_time_s(self, time_s: float) -> float | None:
        if self._stamped is None or self._stamped.capture_time_s is None:
            return None
        return self._stamped.capture_time_s + time_s - self._stamped.start_sample / self.capture.rate


def _with_short_gaps(block: Block, rate: int) -> Iterator[Block]:
    """Empty blocks take a long gap second by second, so that its updates are never all in memory."""
    gap = block.gap
    while gap > rate:
        gap -= rate
        yield Block(audio=block.audio[:0], start_sample=block.start_sample - gap, gap=rate)
    yield replace(block, gap=gap)
