"""Writing to files, listeners and the terminal. A message is a whole object, or a whole hop of audio."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from barnowl.bridges.odas.connection import RETRY_S, connect, reason
from barnowl.bridges.odas.interfaces import Destination, Socket, is_stream
from barnowl.errors import InputError

STALE_S = 2.0  # a live message that has waited this long is dropped
_MOST_WAITING_BYTES = 2**20  # beyond this, a recording waits for its reader
_LAST_WORDS_S = 1.0  # for what is still waiting, once there is no more reason to wait
REPEAT_AFTER_S = 10.0  # between two warnings of the same kind
_log = logging.getLogger(__name__)

Write = Callable[[memoryview], int | None]
"""Writes some of the bytes and says how many, or raises `TimeoutError`."""


class ReaderLeft(Exception):
    """Nobody reads standard output any more."""


class Sink(Protocol):
    def send(self, messages: Sequence[bytes]) -> None: ...

    def close(self) -> None: ...


def open_sink(key: str, destination: Destination, may_wait: Callable[[], bool]) -> Sink:
    """may_wait: Whether the input can wait for a slow or absent reader. If not, the reader misses messages."""
    if isinstance(destination, Socket):
        return _Sender(key, str(destination), partial(_socket_line, destination), OSError, may_wait)
    if not isinstance(destination, Path):
        stdout = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)  # a buffer's lock would hold up the exit
        return _Sender(key, str(destination), lambda: nullcontext(stdout.write), (), may_wait)
    with _writing(key, destination):
        if is_stream(destination):
            return _Sender(key, str(destination), partial(_pipe_line, destination), BrokenPipeError, may_wait)
        return _File(key, destination)


@contextmanager
def _writing(key: str, name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{key}: Cannot write to {name}: {reason(error)}.") from error


class _File:
    """An earlier run's content stays until there is something to put in its place."""

    def __init__(self, key: str, path: Path) -> None:
        self._key, self._path, self._file, self._is_fresh = key, path, path.open("ab"), True

    def send(self, messages: Sequence[bytes]) -> None:
        with _writing(self._key, self._path):
            if self._is_fresh:
                self._file.truncate(0)
                self._is_fresh = False
            self._file.writelines(messages)
            self._file.flush()

    def close(self) -> None:
        with suppress(OSError):  # `send` has told of it
            self._file.close()


@contextmanager
def _socket_line(address: Socket) -> Iterator[Write]:
    with connect(address) as connection:
        yield connection.send
        connection.setblocking(False)
        with suppress(OSError):  # closing with a greeting unread would reset the connection, and lose its end
            connection.recv(_MOST_WAITING_BYTES)


@contextmanager
def _pipe_line(path: Path) -> Iterator[Write]:
    with path.open("wb", buffering=0) as pipe:
        yield pipe.write


class _Sender:
    """Writes from a thread of its own, one message a write. After one of the `passing` errors it opens the line again,
    and starts with the message that was cut."""

    def __init__(
        self,
        key: str,
        name: str,
        open_line: Callable[[], AbstractContextManager[Write]],
        passing: type[OSError] | tuple[()],
        may_wait: Callable[[], bool],
    ) -> None:
        self._key, self._name, self._open_line, self._passing, self._may_wait = key, name, open_line, passing, may_wait
        self._waiting: deque[tuple[float, bytes]] = deque()
        self._waiting_bytes, self._drop_told_s = 0, -REPEAT_AFTER_S
        self._is_down = self._is_closed = self._is_abandoned = False
        self._failure: OSError | None = None
        self._change = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=f"barnowl-{key}", daemon=True)
        self._thread.start()

    def send(self, messages: Sequence[bytes]) -> None:
        with self._change:
            while self._waiting_bytes > _MOST_WAITING_BYTES and self._may_wait() and not self._failure:
                self._change.wait(RETRY_S)
            now_s = time.monotonic()
            has_dropped = not self._may_wait() and self._drop(before_s=now_s - STALE_S)
            self._waiting.extend((now_s, message) for message in messages)
            self._waiting_bytes += sum(map(len, messages))
            self._change.notify()
        if has_dropped and not self._is_down and now_s >= self._drop_told_s + REPEAT_AFTER_S:
            self._drop_told_s = now_s
            _log.warning(f"{self._key}: {self._name} does not keep up, so it misses hops.")
        if isinstance(self._failure, BrokenPipeError):
            raise ReaderLeft
        self._check()

    def close(self) -> None:
        with self._change:
            self._is_closed = True
            self._change.notify()
        while self._thread.is_alive() and self._may_wait():
            self._thread.join(RETRY_S)
        self._thread.join(0 if self._is_down else _LAST_WORDS_S)
        self._is_abandoned = True
        if not isinstance(self._failure, BrokenPipeError):
            self._check()

    def _check(self) -> None:
        if self._failure:
            with _writing(self._key, self._name):
                raise self._failure

    def _drop(self, before_s: float) -> bool:
        count = len(self._waiting)
        while self._waiting and self._waiting[0][0] < before_s:
            self._waiting_bytes -= len(self._waiting.popleft()[1])
        return len(self._waiting) < count

    def _run(self) -> None:
        message = None
        while not self._is_abandoned:
            try:
                with self._open_line() as write:
                    if self._is_down:
                        self._is_down = False
                        _log.warning(f"{self._key}: connected to {self._name}.")
                    while message := message or self._next():
                        self._write_whole(write, message)
                        message = None
                return
            except self._passing as error:
                if not (self._is_down or self._is_abandoned):
                    _log.warning(f"{self._key}: no connection to {self._name} ({reason(error)}). Retrying.")
                self._is_down = True
            except OSError as error:
                self._failure = error
                return
            if not self._may_wait():  # a listener that comes starts with the present
                with self._change:
                    message, _ = None, self._drop(before_s=time.monotonic())
            time.sleep(RETRY_S)

    def _next(self) -> bytes | None:
        with self._change:
            self._change.wait_for(lambda: self._waiting or self._is_closed)
            if not self._waiting or self._is_abandoned:
                return None
            message = self._waiting.popleft()[1]
            self._waiting_bytes -= len(message)
            if self._waiting_bytes < _MOST_WAITING_BYTES // 2:
                self._change.notify()
            return message

    def _write_whole(self, write: Write, message: bytes) -> None:
        rest = memoryview(message)
        while rest and not self._is_abandoned:
            with suppress(TimeoutError):
                rest = rest[write(rest) or 0 :]
