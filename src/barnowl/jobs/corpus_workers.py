"""Handing the recordings of a corpus to workers, and the two kinds of worker on this machine."""

from __future__ import annotations

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, cast

from barnowl.errors import InputError
from barnowl.jobs.corpus_child import receive, send
from barnowl.jobs.corpus_task import Answer, Order, Separator, Task

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_MOST_FAILED_STARTS = 3  # in a row; one may be a kill from outside, and more would fail every recording in turn
_TICK_S = 1.0


class WorkerLost(Exception):
    """The worker died before it answered. The message says how."""


@dataclass(frozen=True)
class Workers:
    """Somewhere to send tasks.

    Attributes:
        room: How many tasks should be out at once.
        answer: Of a future that is done. Raises `WorkerLost`, or `InputError` if the run cannot go on.
    """

    submit: Callable[[Task], Future[Answer]]
    room: Callable[[], int]
    answer: Callable[[Future[Answer]], Answer] = Future.result


def answers(workers: Workers, tasks: Iterable[Task], tick: Callable[[], None]) -> Iterator[tuple[Task, Answer]]:
    """As they come. `tick` is called at least once a second.

    Tasks whose worker died get a second try at the end, one at a time: then they have the memory to themselves, and
    one that kills its worker takes no other along.
    """
    lost = []
    for task, future in _finished(workers.submit, tasks, workers.room, tick):
        try:
            yield task, workers.answer(future)
        except WorkerLost as how:
            logging.getLogger("barnowl").warning(
                "%s: Its worker %s. It will be tried again.", task.recording.label, how
            )
            lost.append(task)
    for task, future in _finished(workers.submit, lost, lambda: 1, tick):
        try:
            yield task, workers.answer(future)
        except WorkerLost as how:
            error = f"{task.recording.label}: Its worker died twice, and the second {how}. It may need more memory."
            yield task, Answer(error=error)


def _finished(
    submit: Callable[[Task], Future[Answer]], tasks: Iterable[Task], room: Callable[[], int], tick: Callable[[], None]
) -> Iterator[tuple[Task, Future[Answer]]]:
    waiting = deque(tasks)
    out: dict[Future[Answer], Task] = {}
    while waiting or out:
        for _ in range(min(room() - len(out), len(waiting))):
            out[submit(waiting[0])] = waiting[0]
            waiting.popleft()
        done = wait(out, _TICK_S, FIRST_COMPLETED).done
        for future in [future for future in out if future in done]:
            yield out.pop(future), future
        tick()


@contextmanager
def threads(order: Order, count: int) -> Iterator[Workers]:
    """For a GPU, which the threads of one process share best. They stop at their next step when the run ends."""
    with _on_threads(Separator(order), count, lambda: order.sign_of_life.unlink(missing_ok=True)) as workers:
        yield workers


@contextmanager
def processes(order: Order, count: int) -> Iterator[Workers]:
    """Each has one recording at a time, so its death costs only that one's attempt."""
    children = _Children(order)
    try:
        with _on_threads(children.answer, count, children.kill) as workers:
            yield workers
    finally:
        children.close()


@contextmanager
def _on_threads(work: Callable[[Task], Answer], count: int, stop: Callable[[], None]) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(count, thread_name_prefix="barnowl-job")
    try:
        yield Workers(lambda task: pool.submit(work, task), lambda: 2 * count)  # the next task is always at hand
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


class _Child:
    """A fresh interpreter and not a fork, which threads make unsafe. Unlike those of `multiprocessing`, it does not run
    the caller's script again, and it gets its own environment, which BLAS reads only once."""

    def __init__(self) -> None:
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, "1") | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "barnowl.jobs.corpus_child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is the run's to handle
        )
        self._pipes = cast(tuple[IO[bytes], IO[bytes]], (self.process.stdin, self.process.stdout))

    def ask(self, message: Order | Task, log: Callable[[str], None]) -> Any:
        with suppress(OSError):
            send(self._pipes[0], message)
        while pickled := receive(self._pipes[1]):
            reply = pickle.loads(pickled)
            if isinstance(reply, InputError):
                raise reply
            if not isinstance(reply, str):
                return reply
            log(reply)
        status = self.close()
        raise WorkerLost(f"was ended ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}")

    def close(self) -> int:
        for pipe in self._pipes:
            with suppress(OSError):
                pipe.close()
        return self.process.wait()


class _Children:
    """Started as they are needed, also in place of one that has died."""

    def __init__(self, order: Order) -> None:
        self._order, self._lock, self._is_ended = order, threading.Lock(), False
        self._all: list[_Child] = []
        self._idle: list[_Child] = []
        self._said: set[str] = set()

    def answer(self, task: Task) -> Answer:
        child = self._take() or self._start()
        answer: Answer = child.ask(task, self._log)
        self._idle.append(child)
        return answer

    def kill(self) -> None:
        with self._lock:
            self._is_ended = True
            for child in self._all:
                child.process.kill()

    def close(self) -> None:
        for child in self._all:
            child.close()

    def _take(self) -> _Child | None:
        with self._lock:
            while self._idle:
                if (child := self._idle.pop()).process.poll() is None:
                    return child
        return None

    def _start(self) -> _Child:
        for _ in range(_MOST_FAILED_STARTS):
            try:
                with self._lock:
                    if self._is_ended:
                        raise InputError("The run has ended.")
                    self._all.append(child := _Child())
                child.ask(self._order, self._log)
                return child
            except (WorkerLost, OSError) as error:
                how = error
        raise InputError(f"A worker cannot start ({how}). Try fewer --jobs (jobs= in Python).")

    def _log(self, line: str) -> None:
        with self._lock:
            is_new = line not in self._said
            self._said.add(line)
        if is_new:
            logging.getLogger("barnowl").warning("%s", line)
