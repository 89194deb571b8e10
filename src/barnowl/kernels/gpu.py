"""The GPU, through CuPy: whether there is one, a queue of work on it for each thread, and what stays on it.

Threads share nothing on the device. CuPy hands freed memory straight back to the stream that it came from, so a table
that two streams read could be overwritten under one of them.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from barnowl.errors import InputError
from barnowl.kernels.tensors import Tensor, namespace, to_host

_Table = TypeVar("_Table")

_INSTALL = "in barnowl's folder, run `pip install '.[gpu]'`"
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # CUDA's error codes
_MOST_TABLES = 4  # for each thread: two arrays, as the CPU keeps, and two methods


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Any] = {}  # by device
        self.tables: dict[Hashable, Any] = {}  # the latest used is last


_of_thread = _OfThread()


def check_gpu() -> None:
    """Raise an InputError that says what is missing, unless CuPy, a driver, a device and CUDA's libraries are there."""
    _check(_cupy())


@contextlib.contextmanager
def own_cuda_stream() -> Iterator[None]:
    """Queue the calling thread's work on a CUDA stream of its own, and wait for all of it at the end of the block.

    A thread keeps its stream from file to file, because CuPy reuses freed memory only within a stream. Blocks may nest.
    """
    check_gpu()
    cuda = _cupy().cuda
    if (device := cuda.runtime.getDevice()) not in _of_thread.streams:
        _of_thread.streams[device] = cuda.Stream(non_blocking=True)
    with _of_thread.streams[device] as stream:
        try:
            yield
        finally:
            stream.synchronize()


def to_gpu(values: NDArray[Any]) -> Tensor:
    """On the current device. Whatever is computed from the result stays there."""
    return _cupy().asarray(values)


def kept(key: Hashable, like: Tensor, make: Callable[[], _Table]) -> _Table:
    """`make()`, which this thread keeps for its next recording if `like` is on a device."""
    if isinstance(like, np.ndarray):
        return make()
    tables, key = _of_thread.tables, (key, repr(like.device))
    table: _Table = tables.pop(key) if key in tables else make()
    tables[key] = table
    if len(tables) > _MOST_TABLES:
        del tables[next(iter(tables))]
    return table


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            raise InputError(f"The GPU needs CuPy, which is the extra 'gpu': {_INSTALL}.") from None
        cause = error.__cause__ or error
        raise InputError(f"CuPy is installed but does not load ({cause}). Uninstall it and, {_INSTALL}.") from None
    return cupy


@functools.cache
def _check(cupy: Any) -> None:
    runtime = cupy.cuda.runtime
    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        raise InputError(f"{_missing(error, runtime)}, or leave `gpu` out.") from None
    try:  # CuPy loads each library at its first use: the compiler, cuFFT, cuBLAS and cuSOLVER
        square = cupy.asarray(np.eye(2, dtype=np.complex64)[None])
        xp = namespace(square)
        to_host(xp.linalg.cholesky(xp.fft.fft(square * square)[:, :1, :1] @ square[:, :1, :1]))
    except Exception as error:  # they fail with errors that have no other base in common
        raise InputError(
            f"There is a GPU, but CuPy cannot compute on it ({str(error).strip()}). "
            f"For CUDA's libraries, {_INSTALL}; or leave `gpu` out."
        ) from None


def _missing(error: Any, runtime: Any) -> str:
    if error.status == _NO_DEVICE:
        return (
            "NVIDIA's driver finds no GPU. See that `nvidia-smi` lists one, and CUDA_VISIBLE_DEVICES does not hide it"
        )
    if error.status != _INSUFFICIENT_DRIVER:
        return f"The GPU does not start ({error}). See what `nvidia-smi` says"
    if version := runtime.driverGetVersion():
        return f"NVIDIA's driver is for CUDA {version // 1000}.{version % 1000 // 10}, too old for CuPy. Update it"
    return "CuPy finds no NVIDIA driver. Install one (a container needs `--gpus all`)"
