"""The memory layout of the CPU kernels, and how they are launched.

`Bands` holds an array cut into bands of `LANES` bins, each contiguous, so that one thread works through one band
while it is in cache. Stages call `prepare` once, pass the result from kernel to kernel, and `restore` what they
need. For arrays that are not NumPy's both do nothing, and each kernel runs its array-API twin instead.
"""

from __future__ import annotations

import ctypes
import functools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import typeof_impl
from numpy.typing import NDArray

from barnowl.kernels.compiler import kernel
from barnowl.kernels.lanes import COMPLEX_LANES, LANES, REAL_LANES
from barnowl.kernels.tensors import Tensor, beside, namespace
from barnowl.kernels.threads import share, thread_count

REAL = np.dtype([("real", np.float32, LANES)])
COMPLEX = np.dtype([("real", np.float32, LANES), ("imag", np.float32, LANES)])

Lanes: TypeAlias = Any
"""Inside a kernel: a value of `lanes.py`, or an array of them."""

_CACHE_LINE_BYTES = 64
_PIECES_PER_THREAD = 4  # enough to even out a busy core, few enough that launching costs little
_MOST_KEPT_ITEMS = 4096  # scratch this small is kept for the next launch, since making it would outlast the work


class LaneArray(np.ndarray[Any, Any]):
    """An array whose items Numba sees as lanes."""

    @property
    def _numba_type_(self) -> Any:
        return _numba_type(self.itemsize, self.ndim)


typeof_impl.register(LaneArray)(lambda array, context: array._numba_type_)


@functools.cache
def _numba_type(itemsize: int, ndim: int) -> Any:
    return types.Array(REAL_LANES if itemsize == REAL.itemsize else COMPLEX_LANES, ndim, "C")


def empty_lanes(dtype: np.dtype[Any], *shape: int) -> LaneArray:
    """Uninitialized lanes, aligned as vector loads need."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE_BYTES, np.uint8)
    return LaneArray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE_BYTES)


@dataclass(frozen=True)
class Bands:
    """An array (..., freq) stored as (band, ...) lanes. Lanes past the last bin hold no meaning."""

    lanes: LaneArray
    bin_count: int

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return (*self.lanes.shape[1:], self.bin_count)

    @property
    def band_count(self) -> int:
        return len(self.lanes)

    def like(self, dtype: np.dtype[Any], *shape: int) -> Bands:
        """An uninitialized array (*shape, freq) over the same bins."""
        return Bands(empty_lanes(dtype, self.band_count, *shape), self.bin_count)


Prepared: TypeAlias = Any
"""What `prepare` returns: `Bands` on the CPU, else the tensor itself. Stages only read its shape."""


def launch(
    compiled: Callable[..., None], count: int, *arguments: Any, scratch: tuple[tuple[Any, ...], ...] = ()
) -> None:
    """Run `compiled(first, end, *arguments, *scratch)` over range(count), on every thread.

    Each entry of `scratch` is (dtype, *shape), for lanes or plain numbers that every thread gets for itself.
    """
    operands = [argument.lanes if isinstance(argument, Bands) else argument for argument in arguments]
    threads = thread_count()
    if threads == 1 and all(math.prod(shape) <= _MOST_KEPT_ITEMS for _, *shape in scratch):  # as in a stream's hop
        compiled(0, count, *operands, *_kept_scratch(scratch, threading.get_ident()))
        return
    size = -(-count // (threads * _PIECES_PER_THREAD if threads > 1 else 1)) or 1

    def work(pieces: Iterator[int]) -> None:
        own = _scratch(scratch)
        for piece in pieces:
            compiled(piece * size, min((piece + 1) * size, count), *operands, *own)

    if size >= count:
        work(iter(range(min(count, 1))))
    else:
        share(work, -(-count // size))


def _scratch(kinds: tuple[tuple[Any, ...], ...]) -> list[NDArray[Any]]:
    return [empty_lanes(kind, *shape) if kind.names else np.empty(shape, kind) for kind, *shape in kinds]


@functools.lru_cache(maxsize=64)
def _kept_scratch(kinds: tuple[tuple[Any, ...], ...], thread: int) -> list[NDArray[Any]]:
    return _scratch(kinds)


def prepare(tensor: Tensor) -> Prepared:
    """A real or complex (..., freq) array in the form that kernels take."""
    if not isinstance(tensor, np.ndarray):
        return tensor
    is_complex, bin_count = tensor.dtype.kind == "c", tensor.shape[-1]
    values = np.ascontiguousarray(tensor, np.complex64 if is_complex else np.float32)
    values = values if values.flags.writeable else values.copy()  # Numba would compile for it anew
    bands = Bands(empty_lanes(COMPLEX if is_complex else REAL, -(-bin_count // LANES), *tensor.shape[:-1]), bin_count)
    _copy(values, bands, to_bands=True)
    return bands


def restore(prepared: Prepared) -> Tensor:
    """The inverse of `prepare`."""
    if not isinstance(prepared, Bands):
        return prepared
    values = np.empty(prepared.shape, np.complex64 if prepared.lanes.dtype == COMPLEX else np.float32)
    _copy(values, prepared, to_bands=False)
    return values


def take(prepared: Prepared, rows: NDArray[np.intp]) -> Prepared:
    """These entries of the first axis."""
    if not isinstance(prepared, Bands):
        return namespace(prepared).take(prepared, beside(rows, prepared), axis=0)
    taken = prepared.like(prepared.lanes.dtype, len(rows), *prepared.shape[1:-1])
    np.take(floats(prepared), rows, axis=1, out=floats(taken), mode="clip")
    return taken


def add(a: Prepared, b: Prepared) -> Prepared:
    """a + b, of the same type."""
    return _combine(np.add, a, b, a.like(a.lanes.dtype, *a.shape[:-1])) if isinstance(a, Bands) else a + b


def subtract(a: Prepared, b: Prepared) -> Prepared:
    """a − b, of the same type and size, in the shape of a. It may overwrite b."""
    return (
        _combine(np.subtract, a, b, Bands(b.lanes.reshape(a.lanes.shape), a.bin_count))
        if isinstance(a, Bands)
        else a - namespace(a).reshape(b, a.shape)
    )


def _combine(operation: np.ufunc, a: Bands, b: Bands, result: Bands) -> Bands:
    operation(floats(a), floats(b).reshape(floats(a).shape), out=floats(result))
    return result


def floats(bands: Bands) -> NDArray[np.float32]:
    """The same memory as (band, ..., LANES) floats; for complex lanes, the real parts and then the imaginary."""
    return np.ndarray((*bands.lanes.shape, bands.lanes.itemsize // 4), np.float32, bands.lanes)


_ROWS_AT_ONCE = 32  # read this many rows band by band, so that both sides of the copy stay in cache
_SMALL_COPY_BYTES = 1 << 18  # below this, waking another thread costs more than it saves


def _copy(values: NDArray[Any], bands: Bands, *, to_bands: bool) -> None:
    if values.size == 0:
        return
    rows, parts = math.prod(values.shape[:-1]), values.itemsize // 4
    flat = values.reshape(rows, -1).view(np.float32)
    planes = floats(bands).reshape(bands.band_count, rows, parts * LANES)
    if values.nbytes < _SMALL_COPY_BYTES:
        copy_rows(0, rows, flat, planes, to_bands)
    else:
        launch(copy_rows, rows, flat, planes, to_bands)


@kernel
def copy_rows(first: int, end: int, flat: NDArray[np.float32], planes: NDArray[np.float32], to_bands: bool) -> None:
    width = planes.shape[2]
    for start in range(first, end, _ROWS_AT_ONCE):
        for band in range(len(planes)):
            filled = min(width, flat.shape[1] - band * width)
            for row in range(start, min(start + _ROWS_AT_ONCE, end)):
                values, plane = flat[row, band * width :], planes[band, row]
                if to_bands and filled < width:
                    for lane in range(width):
                        plane[lane] = 0
                if width == LANES and to_bands:
                    for lane in range(filled):
                        plane[lane] = values[lane]
                elif width == LANES:
                    for lane in range(filled):
                        values[lane] = plane[lane]
                elif to_bands:
                    for lane in range(filled // 2):
                        plane[lane], plane[LANES + lane] = values[2 * lane], values[2 * lane + 1]
                else:
                    for lane in range(filled // 2):
                        values[2 * lane], values[2 * lane + 1] = plane[lane], plane[LANES + lane]
