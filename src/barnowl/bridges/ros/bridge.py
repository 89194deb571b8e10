"""The node's work: from a device or a topic, through a `Stream`, to messages."""

from __future__ import annotations

import threading
import time
import traceback
from bisect import bisect_right
from collections import deque
from typing import Any

from barnowl.bridges.ros.graph import Graph
from barnowl.bridges.ros.inputs import Inputs
from barnowl.bridges.ros.messages import Point
from barnowl.bridges.ros.outputs import Outputs
from barnowl.bridges.ros.settings import Settings
from barnowl.bridges.ros.status import PASSING_S, Level, Status
from barnowl.errors import InputError
from barnowl.io.array_file import load_array
from barnowl.io.blocks import Block, Capture
from barnowl.io.inputs import capture as open_device
from barnowl.io.problems import naming
from barnowl.io.ros_audio import Stated
from barnowl.jobs.recording import noise_samples
from barnowl.results import Update
from barnowl.stream import Stream

TICK_S = 0.5
SILENT_S = 2.0  # without audio, after which that is an error
LINGER_S = 5.0  # between a failure and the exit, in which subscribers can connect and read of it
_NEWS_S = 30.0  # how long a stream's warning, which comes only once, stays in the status
_REHEARSAL_RATE = 16_000
_KEPT_STAMPS = 1024  # blocks; further back than any piece of audio reaches
_POLL_S = 0.01


class Bridge:
    """`run` listens on a thread of its own, while ROS's thread delivers messages and calls `tick`.

    Attributes:
        failed_s: When listening failed, by `time.monotonic`.
    """

    def __init__(self, settings: Settings, graph: Graph) -> None:
        self._settings, self._graph, self._status = settings, graph, Status(graph.log)
        self._outputs, self._inputs = Outputs(settings, graph), Inputs(settings, graph, self._status)
        self._stopping = threading.Event()
        self._capture: Capture | None = None
        self._stamps = deque[tuple[float, float]](maxlen=_KEPT_STAMPS)  # times on the input's clock, and ROS's
        self._origin_m: Point = (0.0, 0.0, 0.0)
        self._heard_s: float | None = None
        self.failed_s: float | None = None
        self._facts: dict[str, Any] = {"array": settings.array, "input": settings.audio_topic or settings.device}
        self._facts |= {"rate": 0, "channels": 0, "tracks": 0, "lost_samples": 0, "shed_samples": 0, "delay_s": 0.0}
        self._status.report("start", Level.WARN, "Starting.")

    @property
    def is_over(self) -> bool:
        """Listening has failed, and there has been time to tell of it."""
        return self.failed_s is not None and time.monotonic() >= self.failed_s + LINGER_S

    def run(self) -> None:
        """Until `stop` or a failure, which goes into the status and is not raised."""
        try:
            self._listen()
        except Exception as error:
            if not self._stopping.is_set():
                text = str(error) if isinstance(error, InputError) else f"barnowl failed.\n{traceback.format_exc()}"
                self._status.report("failure", Level.ERROR, text)
                self.failed_s = time.monotonic()
        finally:
            self._heard_s = None
            self._status.clear("start")
            self._status.clear("silence")

    def stop(self) -> None:
        self._stopping.set()
        if self._capture:
            self._capture.stop()

    def tick(self) -> None:
        """Every `TICK_S`: find new publishers, and publish the status."""
        self._inputs.connect()
        if (heard_s := self._heard_s) is not None and time.monotonic() > heard_s + SILENT_S:
            text = f"No audio has come from {self._facts['input']} for over {SILENT_S:g} s. Check its driver."
            self._status.report("silence", Level.ERROR, text)
        else:
            self._status.clear("silence")
        self._outputs.status(self._status.summary(), self._facts)

    def _listen(self) -> None:
        settings = self._settings
        settings.check()
        array = load_array(settings.array)
        options = settings.stream_options() | {"audio": self._outputs.has_audio}
        rehearsal = Stream(array, _REHEARSAL_RATE, **options)
        rehearsal.warm_up()
        if settings.audio_topic:
            self._inputs.start(rehearsal.hop_s, Stated.given(array, **settings.layout()))
            self._capture = self._await_topic()
        else:
            self._capture = open_device(array, device=settings.device or None, **settings.layout())
        if self._capture is None:
            return
        with self._capture as capture:
            stream = Stream(
                array, capture.rate, noise=noise_samples(settings.noise or None, array, capture.rate), **options
            )
            self._facts |= {"input": capture.name, "rate": capture.rate, "channels": capture.channel_count}
            if not self._stopping.is_set():
                self._follow(capture, stream)

    def _await_topic(self) -> Capture | None:
        self._heard_s = time.monotonic()
        self._status.report("start", Level.WARN, f"Waiting for audio on {self._settings.audio_topic}.")
        while self._inputs.capture is None and not self._stopping.wait(_POLL_S):
            pass
        return self._inputs.capture

    def _follow(self, capture: Capture, stream: Stream) -> None:
        self._graph.log(
            Level.OK, f"Listening to {capture.name}: {capture.channel_count} channels at {capture.rate} Hz."
        )
        self._status.clear("start")
        blocks = capture.blocks(stream.hop_s)
        try:
            for block in blocks:
                self._heard_s = time.monotonic()
                with naming(capture.name):
                    updates = self._push(stream, block)
                self._publish(updates, stream.rate)
        finally:
            if stream.sample_count and not self._stopping.is_set():  # every track leaves, so none is left standing
                self._publish(stream.flush(), stream.rate)

    def _push(self, stream: Stream, block: Block) -> list[Update]:
        start_s = block.capture_time_s or 0.0
        if not self._settings.audio_topic:  # a card stamps by the system's clock
            start_s += self._graph.now_s() - time.time() + self._settings.stamp_offset_s
        end_s = start_s + len(block.audio) / stream.rate
        self._stamps.append((block.start_sample / stream.rate, start_s))
        pose = self._inputs.heading.at(end_s) if self._inputs.heading else None
        self._origin_m = pose.origin_m if pose else self._origin_m
        self._note_shortfalls(block)
        return stream.push(
            block.audio,
            orientation=pose.quaternion if pose else None,
            motors=self._inputs.motors.ran_until(end_s),
            playback=self._inputs.playback.during(block, start_s, stream.rate),
            gap=block.gap,
            shed=block.shed,
        )

    def _note_shortfalls(self, block: Block) -> None:
        self._facts["lost_samples"] += block.gap
        self._facts["shed_samples"] += block.shed * len(block.audio)
        if block.gap:
            self._status.report("loss", Level.WARN, "Some audio was lost, and counts as silence.", PASSING_S)
        if block.shed:
            text = "Falling behind, so shedding work: new sources wait. To need less, set `audio` to false."
            self._status.report("shedding", Level.WARN, text, PASSING_S)

    def _publish(self, updates: list[Update], rate: int) -> None:
        for update in updates:
            for warning in update.warnings:
                self._status.report(warning, Level.WARN, warning, _NEWS_S)
            self._outputs.update(update, rate, self._stamp_at, self._origin_m)
            delay_s = self._graph.now_s() - self._stamp_at(update.time_s)
            self._facts |= {"tracks": len(update.sources), "delay_s": round(delay_s, 3)}

    def _stamp_at(self, time_s: float) -> float:
        """By the block that holds this time, since the two clocks part where a long gap was cut short."""
        index = bisect_right(self._stamps, time_s, key=lambda stamp: stamp[0])
        block_s, stamp_s = self._stamps[max(index - 1, 0)]
        return stamp_s + time_s - block_s
