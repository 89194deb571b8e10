"""The workers of a Dask cluster, which must see the same files under the same paths."""

from __future__ import annotations

import functools
import logging
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from barnowl.errors import InputError
from barnowl.jobs.corpus_task import Answer, Order, Separator, Task
from barnowl.jobs.corpus_workers import WorkerLost, Workers
from barnowl.version import __version__

_CONNECT_S = 10
_loading = threading.Lock()


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A `distributed.Client`."""
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise InputError(
            "A scheduler needs Dask, the extra 'cluster': in barnowl's folder, run `pip install '.[cluster]'`."
        ) from None
    if not isinstance(address, str) or not address:
        raise InputError(f"The scheduler is {address!r}; expected an address, such as 'tcp://head:8786'.")
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}: {error}. Expected the address that `dask scheduler` prints."
        ) from None
    with client:
        yield client


@contextmanager
def cluster(client: Any, order: Order, inputs: Sequence[Path], most_at_once: int | None) -> Iterator[Workers]:
    """Checks every worker before any task is sent. Tasks that are running stop at their next step when the run ends."""
    killed = import_module("distributed").KilledWorker
    with _reaching_cluster():
        if not client.nthreads():
            logging.getLogger("barnowl").warning("The cluster has no workers yet. Waiting for one.")
        sent = client.submit(bytes, pickle.dumps(order), pure=False)  # sent once, and made anew if its worker dies
        sent.result()
        for worker, problem in client.run(_problem, __version__, order.sign_of_life, inputs).items():
            if problem:
                raise InputError(f"The cluster's worker {worker} {problem}")
    executor = client.get_executor(pure=False)

    def submit(task: Task) -> Future[Answer]:
        with _reaching_cluster():
            future: Future[Answer] = executor.submit(_separate, sent, pickle.dumps(task))
        return future

    def room() -> int:
        with _reaching_cluster():
            return most_at_once or 2 * max(sum(client.nthreads().values()), 1)

    def answer(future: Future[Answer]) -> Answer:
        with _reaching_cluster():
            try:
                return future.result()
            except killed:
                raise WorkerLost("was lost to the cluster") from None

    try:
        yield Workers(submit, room, answer)
    finally:
        order.sign_of_life.unlink(missing_ok=True)


@contextmanager
def _reaching_cluster() -> Iterator[None]:
    try:
        yield
    except (InputError, WorkerLost):
        raise
    except Exception as error:  # Dask passes on whatever a connection or a worker raises
        raise InputError(
            f"The cluster failed with {type(error).__name__}: {error}. Check that it runs, and that its workers have "
            "barnowl. Finished results are kept."
        ) from error


def _problem(version: str, sign_of_life: Path, inputs: Sequence[Path]) -> str | None:
    """On a worker. The sign of life has a new, random path, so another disk with the same folders does not have it."""
    if version != __version__:
        return f"has barnowl {__version__}, and this is {version}. Install the same version on both."
    out_dir = sign_of_life.parent.parent
    unseen = [path for path in inputs if not path.exists()] + [out_dir] * (not sign_of_life.exists())
    if unseen:
        return f"does not see {unseen[0]}. Put the inputs and the output on a file system that all of them share."
    return None if os.access(sign_of_life.parent, os.W_OK) else f"may not write in {out_dir}. Give it the right to."


def _separate(order: bytes, task: bytes) -> Answer:
    with _loading:
        separator = _separator(order)
    return separator(pickle.loads(task))


@functools.lru_cache(maxsize=1)
def _separator(order: bytes) -> Separator:
    """One for all of a worker's threads and tasks, so that the model is loaded once."""
    return Separator(pickle.loads(order))
