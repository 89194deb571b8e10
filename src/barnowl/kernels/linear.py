"""Linear maps between the channels of each bin."""

from __future__ import annotations

import numpy as np

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, launch, prepare
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.hermitian import LOADING, loaded
from barnowl.kernels.lanes import abs2, join, multiply_add, splat, sqrt
from barnowl.kernels.scatter import inner
from barnowl.kernels.tensors import TINY, Tensor, beside, bins_last, by_bin, mean_diagonal, namespace, squared_magnitude

# Each round shrinks a dimension that is left out by its share of a kept one's power. Dimensions that four rounds
# do not tell apart are equally worth keeping.
_SUBSPACE_ROUNDS = 4


def transform(matrices: Prepared, spectra: Prepared) -> tuple[Prepared, Prepared]:
    """y = A·x, (frame, output, freq), and the mean of |y|² over the outputs, (frame, freq).

    matrices: A, (output, input, freq). spectra: x, (frame, input, freq).
    """
    if not isinstance(spectra, Bands):
        outputs = bins_last(by_bin(spectra) @ namespace(spectra).matrix_transpose(by_bin(matrices)))
        return outputs, namespace(outputs).mean(squared_magnitude(outputs), axis=1)
    outputs, power = spectra.like(COMPLEX, spectra.shape[0], matrices.shape[0]), spectra.like(REAL, spectra.shape[0])
    launch(_transform, spectra.band_count, matrices, spectra, outputs, power)
    return outputs, power


def principal_subspace(covariances: Prepared, size: int) -> Prepared:
    """Orthonormal rows (1, size, mic, freq) that span the leading eigenvectors of C (1, mic, mic, freq).

    They come from orthogonal iteration, U ← orth(C·U), from a fixed start.
    """
    mics, bins = covariances.shape[-2:]
    start = np.exp(2j * np.pi * np.random.default_rng(0).random((size, mics, 1))) * np.ones(bins, np.complex64)
    if not isinstance(covariances, Bands):
        return _principal_subspace_twin(covariances, beside(start, covariances))
    rows = prepare(start[None])
    launch(_principal_subspace, covariances.band_count, covariances, rows, scratch=((COMPLEX, mics),))
    return rows


def _principal_subspace_twin(covariances: Tensor, start: Tensor) -> Tensor:
    """By Gram-Schmidt, twice over, in all bins at once: CuPy's QR goes through them one by one."""
    xp, rows = namespace(covariances), by_bin(start)
    scaled = xp.matrix_transpose(by_bin(loaded(covariances) / (mean_diagonal(covariances) + TINY)))[0, ...]
    for _ in range(_SUBSPACE_ROUNDS):
        rows = rows @ scaled
        for n in range(rows.shape[1]):
            row, earlier = rows[:, n : n + 1, :], rows[:, :n, :]
            conjugates = xp.conj(xp.matrix_transpose(earlier))
            for _ in range(2 if n else 0):
                row = row - (row @ conjugates) @ earlier
            rows[:, n : n + 1, :] = row / xp.sqrt(xp.sum(squared_magnitude(row), axis=2, keepdims=True) + TINY)
    return bins_last(rows)[None, ...]


@helper
def dot(a: Lanes, b: Lanes) -> Lanes:
    """aᵀb."""
    total = join(0.0, 0.0)
    for i in range(len(a)):
        total = multiply_add(total, a[i], b[i])
    return total


@helper
def transform_point(matrix: Lanes, point: Lanes, outputs: Lanes) -> Lanes:
    """Set y = A·x, and return the mean of |y|²."""
    total = splat(0.0)
    for output in range(len(outputs)):
        y = dot(matrix[output], point)
        outputs[output] = y
        total += abs2(y)
    return total * (1 / len(outputs))


@kernel
def _transform(first: int, end: int, matrices: Lanes, spectra: Lanes, outputs: Lanes, power: Lanes) -> None:
    for band in range(first, end):
        for t in range(spectra.shape[1]):
            power[band, t] = transform_point(matrices[band], spectra[band, t], outputs[band, t])


@kernel
def _principal_subspace(first: int, end: int, covariances: Lanes, subspaces: Lanes, vector: Lanes) -> None:
    mics = len(vector)
    for band in range(first, end):
        covariance, rows, trace = covariances[band, 0], subspaces[band, 0], splat(TINY)
        for i in range(mics):
            trace += covariance[i, i].real
        for step in range(_SUBSPACE_ROUNDS * len(rows)):
            n = step % len(rows)
            for i in range(mics):
                vector[i] = dot(covariance[i], rows[n]) / trace + rows[n, i] * (LOADING / mics)
            for earlier in range(2 * n):  # twice over, since once leaves rounding errors as large as what remains
                overlap = inner(rows[earlier % n], vector)
                for i in range(mics):
                    vector[i] -= rows[earlier % n, i] * overlap
            length = sqrt(inner(vector, vector).real + TINY)
            for i in range(mics):
                rows[n, i] = vector[i] / length
