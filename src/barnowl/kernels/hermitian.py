"""Inverses of small Hermitian positive semi-definite matrices."""

from __future__ import annotations

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, launch
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.lanes import abs2, conj, join, log, maximum, multiply_add, splat, sqrt
from barnowl.kernels.tensors import TINY, Tensor, bins_last, by_bin, identity, mean_diagonal, namespace

# Sums of outer products go indefinite in float32 when their rank is low. This share of the mean diagonal, about
# ten rounding errors, is added to the diagonal first.
LOADING = 1e-6


def invert(matrices: Prepared) -> tuple[Prepared, Prepared]:
    """A⁻¹ (n, row, column, freq) and ln|A| (n, freq) of A (n, row, column, freq), loaded by `LOADING`."""
    if not isinstance(matrices, Bands):
        return invert_twin(matrices)
    count, size = matrices.shape[:2]
    inverse, log_det = matrices.like(COMPLEX, count, size, size), matrices.like(REAL, count)
    launch(_invert, matrices.band_count, matrices, inverse, log_det, scratch=((COMPLEX, size, size),))
    return inverse, log_det


def loaded(matrices: Tensor, share: float = LOADING) -> Tensor:
    """A + share·tr(A)/M·I for A (..., M, M, freq)."""
    return matrices + (share * mean_diagonal(matrices) + TINY)[..., None, None, :] * identity(
        matrices.shape[-2], matrices
    )


def whitener(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """W with W·A·Wᴴ = I, and W⁻¹, for a positive definite A. All are (row, column, freq)."""
    xp = namespace(matrices)
    factor = xp.linalg.cholesky(by_bin(matrices))
    return bins_last(xp.linalg.inv(factor)), bins_last(factor)


def inverse_factor_twin(matrices: Tensor) -> Tensor:
    """L⁻¹, with LLᴴ = the loaded A (n, row, column, freq), by elimination.

    As in `cholesky`, no pivot falls below the load. A library's factor is not a number where rounding has left A
    indefinite, and on a GPU nothing says so.
    """
    xp, size, load = namespace(matrices), matrices.shape[1], LOADING * mean_diagonal(matrices) + TINY
    rest = xp.concat([loaded(matrices), xp.broadcast_to(identity(size, matrices), matrices.shape)], axis=2)
    rows = []
    for i in range(size):
        row = rest[:, 0, ...] / xp.sqrt(xp.maximum(xp.real(rest[:, 0, i, :]), load))[:, None, :]
        rows.append(row[:, size:, :])
        if i + 1 < size:
            rest = rest[:, 1:, ...] - xp.conj(row[:, i + 1 : size, None, :]) * row[:, None, ...]
    return xp.stack(rows, axis=1)


def invert_twin(matrices: Tensor) -> tuple[Tensor, Tensor]:
    xp, factor = namespace(matrices), by_bin(inverse_factor_twin(matrices))
    log_det = -2 * xp.sum(xp.log(xp.real(xp.linalg.diagonal(factor))), axis=-1)
    return bins_last(xp.conj(xp.matrix_transpose(factor)) @ factor), log_det


@helper
def cholesky(matrix: Lanes, factor: Lanes, loading: float) -> Lanes:
    """Put L, with LLᴴ = the loaded matrix, into `factor`, but with 1/Lᵢᵢ on its diagonal. Returns ln|matrix|.

    Only lower triangles are touched, and `factor` may be `matrix` itself.
    """
    size = len(matrix)
    trace, log_det = splat(0.0), splat(0.0)
    for i in range(size):
        trace += matrix[i, i].real
    load = trace * (loading / size) + TINY
    for i in range(size):
        pivot = matrix[i, i].real + load
        for j in range(i):
            known = join(0.0, 0.0)
            for k in range(j):
                known = multiply_add(known, factor[i, k], conj(factor[j, k]))
            factor[i, j] = (matrix[i, j] - known) * factor[j, j].real
            pivot -= abs2(factor[i, j])
        pivot = maximum(pivot, load)
        log_det += log(pivot)
        factor[i, i] = join(1.0 / sqrt(pivot), 0.0)
    return log_det


@helper
def solve_in_place(factor: Lanes, vector: Lanes) -> None:
    """Replace `vector` by A⁻¹·vector, given the `cholesky` factor of A."""
    size = len(factor)
    for i in range(size):
        known = join(0.0, 0.0)
        for k in range(i):
            known = multiply_add(known, factor[i, k], vector[k])
        vector[i] = (vector[i] - known) * factor[i, i].real
    for i in range(size - 1, -1, -1):
        known = join(0.0, 0.0)
        for k in range(i + 1, size):
            known = multiply_add(known, conj(factor[k, i]), vector[k])
        vector[i] = (vector[i] - known) * factor[i, i].real


@helper
def invert_into(matrix: Lanes, inverse: Lanes, factor: Lanes) -> Lanes:
    """Write the inverse of one matrix, with `factor` as scratch. Returns ln|matrix|."""
    size = len(matrix)
    log_det = cholesky(matrix, factor, LOADING)
    for i in range(size):  # L⁻¹, in place
        for j in range(i):
            total = join(0.0, 0.0)
            for k in range(j, i):
                total = multiply_add(total, factor[i, k], factor[k, j])
            factor[i, j] = total * (0.0 - factor[i, i].real)
    for i in range(size):  # L⁻ᴴL⁻¹
        for j in range(i + 1):
            total = join(0.0, 0.0)
            for k in range(i, size):
                total = multiply_add(total, conj(factor[k, i]), factor[k, j])
            inverse[i, j], inverse[j, i] = total, conj(total)
    return log_det


@kernel
def _invert(first: int, end: int, matrices: Lanes, inverse: Lanes, log_det: Lanes, factor: Lanes) -> None:
    for band in range(first, end):
        for n in range(matrices.shape[1]):
            log_det[band, n] = invert_into(matrices[band, n], inverse[band, n], factor)
