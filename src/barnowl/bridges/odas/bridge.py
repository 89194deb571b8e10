"""Running a plan: from its input, through the streams, to its outputs."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Self

from barnowl.bridges.odas.categories import Categories
from barnowl.bridges.odas.engine import Engine, Step
from barnowl.bridges.odas.inputs import open_input
from barnowl.bridges.odas.interfaces import Stdout, is_stream
from barnowl.bridges.odas.messages import Messages
from barnowl.bridges.odas.plan import CATEGORY, Plan
from barnowl.bridges.odas.sinks import REPEAT_AFTER_S, ReaderLeft, Sink, open_sink
from barnowl.errors import InputError
from barnowl.io.blocks import Block
from barnowl.jobs.voice import voice_model
from barnowl.options import Filter

_log = logging.getLogger(__name__)


class Bridge:
    """Opens the input and warms up. It can `run` once.

    Args:
        pre_roll: Hold the audio back, so that each track's channel has its first word.

    Attributes:
        capture: The input, with its `name`, `rate` and `channel_count`.
    """

    def __init__(self, plan: Plan, *, threads: int | None = None, pre_roll: bool = True) -> None:
        with ExitStack() as on_failure:
            self.capture = on_failure.enter_context(open_input(plan))
            rate = self.capture.rate
            categories = _categories(rate) if plan.writes(CATEGORY) else None
            filters: list[Filter] = [sound.filter for sound in plan.sounds]
            if categories and "best" not in filters:  # the least of a talker leaks through it
                filters.append("best")
            self._engine = Engine(plan, rate, filters, threads)
            self._engine.warm_up()
            self._messages = Messages(plan, rate, categories, pre_roll=pre_roll)
            on_failure.pop_all()
        self._plan, self._is_recording = plan, not is_stream(plan.origin)
        self._sinks: dict[str, Sink] = {}
        self._behind_told_s = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.capture.close()

    def stop(self) -> None:
        """End the run soon, after its last hops. Any thread or signal handler may call it."""
        self.capture.stop()

    def run(self) -> float:
        """Until the input ends or `stop` is called. Returns the seconds of input that were heard."""
        heard_s = 0.0
        with self.capture, ExitStack() as sinks:
            try:
                self._open_sinks(sinks)
                for block in self._blocks():
                    heard_s = block.end_sample / self.capture.rate
                    self._tell_if_behind(block, heard_s)
                    for steps in self._engine.push(block):
                        self._write(steps, is_last=False)
                self._write(self._engine.flush(), is_last=True)
            except BaseException as ending:
                self.stop()  # so that no sink waits for its reader
                if not isinstance(ending, ReaderLeft):
                    raise
            finally:
                del self._messages  # soxr reports a leak if a thread or a traceback keeps it until the exit
        return heard_s

    def _open_sinks(self, stack: ExitStack) -> None:
        """Outputs to the terminal share a sink, so that their objects stay whole."""
        opened: dict[object, Sink] = {}
        for key, destination, *_ in self._plan.outputs:
            line = destination if isinstance(destination, Stdout) else key
            if line not in opened:
                opened[line] = stack.enter_context(closing(open_sink(key, destination, self._may_wait)))
            self._sinks[key] = opened[line]

    def _may_wait(self) -> bool:
        return self._is_recording and not self.capture.is_stopped

    def _blocks(self) -> Iterator[Block]:
        """If the input fails, what it gave is written first."""
        try:
            yield from self.capture.blocks(self._engine.hop_s)
        except InputError:
            self._write(self._engine.flush(), is_last=True)
            raise

    def _tell_if_behind(self, block: Block, time_s: float) -> None:
        if (block.gap or block.shed) and time_s >= self._behind_told_s + REPEAT_AFTER_S:
            self._behind_told_s = time_s
            effect = "lost input counts as silence" if block.gap else "new sources wait"
            _log.warning(f"Falling behind at {time_s:.1f} s: {effect}. Send audio that nobody needs to a blackhole.")

    def _write(self, steps: list[Step], *, is_last: bool) -> None:
        for warning in (warning for step in steps for warning in step.warnings):
            _log.warning(warning)
        if steps or is_last:
            for key, messages in self._messages.of(steps, is_last=is_last).items():
                if messages:
                    self._sinks[key].send(messages)


def _categories(rate: int) -> Categories | None:
    try:
        voice_model()
    except InputError as error:
        _log.warning(f'{CATEGORY} will be "undefined". {error}')
        return None
    return Categories(rate)
