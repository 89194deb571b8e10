"""What is wrong now, for diagnostics and the log."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

PASSING_S = 5.0  # how long an incident stays in the status, so that a reader of diagnostics sees it


class Level(IntEnum):
    """As in diagnostic_msgs."""

    OK = 0
    WARN = 1
    ERROR = 2


class _Problem(NamedTuple):
    level: Level
    text: str
    until_s: float


class Status:
    """Any thread may report. A problem is logged when it begins or changes, and not each time that it is seen."""

    def __init__(self, log: Callable[[Level, str], None]) -> None:
        self._log, self._lock = log, threading.Lock()
        self._problems: dict[str, _Problem] = {}

    def report(self, subject: str, level: Level, text: str, lasting_s: float = math.inf) -> None:
        """It replaces the last problem with this subject."""
        with self._lock:
            now_s, before = time.monotonic(), self._problems.get(subject)
            self._problems[subject] = _Problem(level, text, now_s + lasting_s)
        if before is None or before.text != text or before.until_s < now_s:
            self._log(level, text)

    def clear(self, subject: str) -> None:
        with self._lock:
            self._problems.pop(subject, None)

    def summary(self) -> tuple[Level, str]:
        """The worst level, and every problem, worst first."""
        with self._lock:
            self._problems = {key: p for key, p in self._problems.items() if p.until_s >= time.monotonic()}
            problems = sorted(self._problems.values(), key=lambda problem: -problem.level)
        return (problems[0].level, " ".join(p.text for p in problems)) if problems else (Level.OK, "Listening.")
