"""Sparing the workers of a first run from each compiling the same kernels."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core import event


def take_turns_compiling(workshop: Path) -> None:
    """For a worker process. Numba holds a lock while it looks a kernel up in its cache, compiles it and saves it.

    Once any worker has had to compile, that lock spans them all, so the others wait and then find the kernel cached.
    With a full cache nobody waits.
    """
    turns = _Turns(workshop)
    event.register("numba:compiler_lock", turns)
    event.register("numba:compile", _FirstMiss(turns.sign))


class _Turns(event.Listener):  # type: ignore[misc]
    def __init__(self, workshop: Path) -> None:
        self.sign, self._lock = workshop / "compiling", FileLock(workshop / "compiler")

    def on_start(self, _event: Any) -> None:
        if self._lock.is_locked or self.sign.exists():
            self._lock.acquire()  # it counts, for each thread, as Numba's does

    def on_end(self, _event: Any) -> None:
        self._lock.release()


class _FirstMiss(event.Listener):  # type: ignore[misc]
    def __init__(self, sign: Path) -> None:
        self._sign = sign

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].stats.cache_path:  # waiting gains nothing where nothing is kept
            with suppress(OSError):
                self._sign.touch()

    def on_end(self, _compilation: Any) -> None:
        pass
