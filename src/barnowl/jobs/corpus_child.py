"""A worker process of a corpus run. It reads an `Order` and then `Task`s, and ends the moment that stdin does.

Its stdin ends when the run does, however that happens, so no worker outlives it. It writes None when it is ready, an
`Answer` for each task, a str for each line of its log, and an `InputError` if it cannot start.
"""

from __future__ import annotations

import gc
import logging
import os
import pickle
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

from barnowl.errors import InputError


def send(pipe: IO[bytes], message: object) -> None:
    """Pickled twice, so that it can be taken from the pipe without importing what it holds."""
    pipe.write(pickle.dumps(pickle.dumps(message)))
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes | None:
    """A pickled message, or None once the other end has gone."""
    with suppress(EOFError, pickle.UnpicklingError):
        return bytes(pickle.load(pipe))
    return None


class _Outbox(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._pipe = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever a library prints stays out of the pipe

    def put(self, message: object) -> None:
        try:
            send(self._pipe, message)
        except OSError:
            os._exit(0)

    def emit(self, record: logging.LogRecord) -> None:
        self.put(record.getMessage())


def _read_until_end(inbox: SimpleQueue[bytes]) -> None:
    pipe = os.fdopen(0, "rb", closefd=False)  # Python cannot shut down while a thread reads sys.stdin
    while message := receive(pipe):
        inbox.put(message)
    os._exit(0)


def _serve() -> None:
    inbox: SimpleQueue[bytes] = SimpleQueue()
    outbox = _Outbox()
    threading.Thread(target=_read_until_end, args=[inbox], daemon=True).start()
    logging.getLogger("barnowl").addHandler(outbox)
    gc.disable()  # importing makes many objects and little garbage
    try:
        from barnowl.jobs.corpus_compiling import take_turns_compiling
        from barnowl.jobs.corpus_task import Separator

        order = pickle.loads(inbox.get())
        take_turns_compiling(order.workshop)
        separator = Separator(order)
    except Exception as error:
        outbox.put(error if isinstance(error, InputError) else InputError(f"A worker cannot start: {error!r}."))
        sys.exit(1)
    gc.freeze()
    gc.enable()
    outbox.put(None)
    while True:
        outbox.put(separator(pickle.loads(inbox.get())))


if __name__ == "__main__":
    _serve()
