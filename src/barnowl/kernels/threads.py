"""A thread pool for work that releases the GIL.

Numba's own thread layers abort under concurrent callers or after a fork; this pool survives both. Every piece of
work writes only its own outputs, so results never depend on the number of threads.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar

_limit: ContextVar[int | None] = ContextVar("barnowl_thread_limit", default=None)
_pool: ThreadPoolExecutor


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count() or 1, thread_name_prefix="barnowl")  # threads start on demand


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


class thread_limit:
    """Use at most this many threads, for the calling thread's work within the block. A class is quicker to enter than a
    generator, and a stream enters it for every block."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        self._token = _limit.set(self._threads)

    def __exit__(self, *raised: object) -> None:
        _limit.reset(self._token)


def thread_count() -> int:
    return 1 if (limit := _limit.get()) == 1 else min(limit or core_count(), core_count())


def share(work: Callable[[Iterator[int]], None], count: int) -> None:
    """Call `work` once on each thread, the caller's included, with one shared iterator over range(count)."""
    pieces = iter(list(range(count)))  # a list's iterator hands each item to exactly one thread
    others = []
    with contextlib.suppress(RuntimeError):  # pools close when the main thread ends; a later caller works alone
        for _ in range(min(thread_count(), count) - 1):
            others.append(_pool.submit(work, pieces))
    try:
        work(pieces)
    finally:
        for _ in pieces:  # after an error or Ctrl-C, leave nothing for the others
            pass
        started = [other for other in others if not other.cancel()]
        wait(started)
    for other in started:
        other.result()


def for_each(work: Callable[[int], None], count: int) -> None:
    """work(0), ..., work(count - 1), spread over the threads."""

    def drain(pieces: Iterator[int]) -> None:
        for piece in pieces:
            work(piece)

    if count == 1:
        work(0)
    else:
        share(drain, count)
