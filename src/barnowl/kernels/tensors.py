"""Arrays of any library that follows the array API. Stages and the kernels' twins are written against it.

Axes are ordered (class or source, frame, mic, freq): frequency is always last.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import array_api_compat
import numpy as np
from numpy.typing import NDArray

Tensor: TypeAlias = Any

TINY = 1e-20
"""Stands in for zero under a division. Recordings are scaled to unit power first, so it is far below any signal."""

MOST_ENTRIES = 1 << 25
"""Of one temporary in a twin: 270 MB if complex. A step over this many takes a GPU longer than its launch does."""

_QUANTILE_FRAMES = 150  # at least; a tenth percentile of these is steady within a decibel
_SILENT_SHARE = 1e-9  # of the mean power: below any microphone's own noise


def namespace(tensor: Tensor) -> Any:
    """The tensor's library. NumPy 2 follows the standard itself, which spares importing a wrapper."""
    return np if isinstance(tensor, np.ndarray) else array_api_compat.array_namespace(tensor)


def to_host(tensor: Tensor) -> NDArray[Any]:
    """A NumPy array with the tensor's values, for the small decisions that are made on the CPU."""
    if isinstance(tensor, np.ndarray):
        return tensor
    # CuPy's own copy is ordered after the work on the calling thread's stream, and waits for that alone.
    values: NDArray[Any] = tensor.get() if hasattr(tensor, "get") else np.from_dlpack(tensor, device="cpu")
    return np.asarray(values, order="C")


def all_to_host(*tensors: Tensor) -> list[NDArray[Any]]:
    """`to_host` for small tensors of one type, in one copy, since each copy waits for the device to fall idle."""
    if isinstance(tensors[0], np.ndarray):
        return list(tensors)
    xp, ends = namespace(tensors[0]), np.cumsum([math.prod(tensor.shape) for tensor in tensors])
    parts = np.split(to_host(xp.concat([xp.reshape(tensor, (-1,)) for tensor in tensors])), ends[:-1])
    return [part.reshape(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def beside(values: Any, tensor: Tensor) -> Tensor:
    """NumPy values in the library and on the device of `tensor`; floating-point ones in single precision."""
    values = np.asarray(values)
    values = values.astype({"f": np.float32, "c": np.complex64}.get(values.dtype.kind, values.dtype), copy=False)
    return namespace(tensor).asarray(values, device=array_api_compat.device(tensor))


def squared_magnitude(tensor: Tensor) -> Tensor:
    xp = namespace(tensor)
    return xp.real(tensor) ** 2 + xp.imag(tensor) ** 2


def at_least(tensor: Tensor, floor: float) -> Tensor:
    return namespace(tensor).maximum(tensor, float(np.float32(floor)))


def blurred(tensor: Tensor, axis: int, side_weight: float) -> Tensor:
    """Each value mixed with its two neighbours along the axis, by that weight each."""
    xp, values = namespace(tensor), namespace(tensor).moveaxis(tensor, axis, 0)
    result, sides = values * (1 - 2 * side_weight), values * side_weight
    result[1:, ...] += sides[:-1, ...]
    result[:-1, ...] += sides[1:, ...]
    return xp.moveaxis(result, 0, axis)


def quantile_over_frames(power: Tensor, share: float) -> Tensor:
    """(freq,) from (frame, freq), over a few hundred frames, and leaving out those of digital silence."""
    xp, sampled = namespace(power), power[:: max(power.shape[0] // _QUANTILE_FRAMES, 1), :]
    totals = to_host(xp.sum(sampled, axis=1))
    silent = int((totals < _SILENT_SHARE * totals.mean()).sum())
    return xp.sort(sampled, axis=0, stable=False)[silent + int(share * (len(totals) - 1 - silent)), :]


def by_bin(matrices: Tensor) -> Tensor:
    """(..., row, column, freq) to (..., freq, row, column), as linear algebra wants them."""
    return namespace(matrices).moveaxis(matrices, -1, -3)


def bins_last(matrices: Tensor) -> Tensor:
    """The inverse of `by_bin`."""
    return namespace(matrices).moveaxis(matrices, -3, -1)


def product(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product in each bin, of (..., row, inner, freq) and (..., inner, column, freq)."""
    total = a[..., :, :1, :] * b[..., :1, :, :]
    for i in range(1, a.shape[-2]):
        total += a[..., :, i : i + 1, :] * b[..., i : i + 1, :, :]
    return total


def adjoint(a: Tensor) -> Tensor:
    """The conjugate transpose in each bin, of (..., row, column, freq)."""
    return namespace(a).conj(namespace(a).moveaxis(a, -3, -2))


def mean_diagonal(matrices: Tensor) -> Tensor:
    """The real (..., freq) of Hermitian (..., row, column, freq)."""
    xp, size = namespace(matrices), matrices.shape[-2]
    if xp is not np:  # on a device, what costs is the number of steps
        return xp.mean(xp.real(xp.linalg.diagonal(by_bin(matrices))), axis=-1)
    return sum(xp.real(matrices[..., i, i, :]) for i in range(size)) / size


def bin_groups(bins: int, entries_a_bin: int) -> list[slice]:
    """The bins in runs, for a twin whose temporaries would otherwise outgrow a small GPU."""
    step = max(MOST_ENTRIES // max(entries_a_bin, 1), 1)
    return [slice(first, min(first + step, bins)) for first in range(0, bins, step)]


def identity(size: int, tensor: Tensor) -> Tensor:
    """The complex (size, size, 1) identity, beside `tensor`."""
    xp = namespace(tensor)
    return xp.eye(size, dtype=xp.complex64, device=array_api_compat.device(tensor))[:, :, None]
