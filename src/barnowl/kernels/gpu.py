"""The GPU, through CuPy: whether there is one, and a queue of work on it for each thread."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from barnowl.errors import InputError

_of_thread = threading.local()


def check_gpu() -> None:
    """Raise an InputError that says what is missing, unless CuPy, a driver and a device are all there."""
    runtime = _cupy().cuda.runtime
    try:
        runtime.getDeviceCount()
    except RuntimeError as error:
        raise InputError(f"CuPy finds no NVIDIA driver or GPU ({error}). Install them, or leave `gpu` out.") from None


@contextlib.contextmanager
def own_cuda_stream() -> Iterator[None]:
    """Queue the calling thread's work on a CUDA stream of its own, and wait for all of it at the end of the block.

    A thread keeps its stream from file to file, because CuPy reuses freed memory only within a stream.
    """
    if not hasattr(_of_thread, "stream"):
        check_gpu()
        _of_thread.stream = _cupy().cuda.Stream(non_blocking=True)
    with _of_thread.stream as stream:
        try:
            yield
        finally:
            stream.synchronize()


def _cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise InputError(
            "The GPU needs CuPy, the extra 'gpu': in barnowl's folder, run `pip install '.[gpu]'`."
        ) from None
    return cupy
