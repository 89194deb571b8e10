"""Weighted sums of outer products, and the building blocks that the other kernels share with them.

A Hermitian M×M matrix is *packed* as M² real numbers: the real parts on and below the diagonal, and the imaginary
parts above it. A quadratic form xᴴAx is then a dot product with the packed xxᴴ, at a quarter of the complex cost.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, launch, prepare
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.lanes import abs2, conj, join, multiply_add, splat
from barnowl.kernels.tensors import Tensor, adjoint, bin_groups, bins_last, by_bin, namespace

TILE = 4
"""Frames handled together. Their packed outer products stay in the first-level cache, and the loops below are
unrolled over them."""


def weighted_scatter(spectra: Prepared, weights: Prepared) -> Prepared:
    """S[k, f] = Σₜ w[k, t, f]·x[t, f]·x[t, f]ᴴ.

    spectra: (frame, mic, freq). weights: (class, frame, freq). Returns (class, mic, mic, freq).
    """
    if not isinstance(spectra, Bands):
        return weighted_scatter_twin(spectra, weights)
    classes, mics = weights.shape[0], spectra.shape[1]
    sums = spectra.like(COMPLEX, classes, mics, mics)
    scratch = (REAL, mics * mics, TILE), (REAL, classes, TILE), (REAL, classes, mics * mics)
    launch(_weighted_scatter, spectra.band_count, spectra, weights, sums, scratch=scratch)
    return sums


def covariance(spectra: Prepared) -> Prepared:
    """The mean of xxᴴ over the frames, (1, mic, mic, freq)."""
    frames, _, bins = spectra.shape
    if isinstance(spectra, Bands):
        return weighted_scatter(spectra, prepare(np.full((1, frames, bins), 1 / frames, np.float32)))
    xp = namespace(spectra)
    return weighted_scatter(spectra, xp.full((1, 1, bins), 1 / frames, dtype=xp.float32, device=spectra.device))


def weighted_scatter_twin(spectra: Tensor, weights: Tensor) -> Tensor:
    xp, (frames, mics, bins) = namespace(spectra), spectra.shape
    sums = []
    for group in bin_groups(bins, weights.shape[0] * frames * mics):
        weighted = by_bin(weights[:, :, None, group] * spectra[..., group])
        sums.append(bins_last(xp.matrix_transpose(weighted) @ xp.conj(by_bin(spectra[..., group]))))
    return xp.concat(sums, axis=-1)


class OuterProducts:
    """Every point's xxᴴ, for the twins that weigh it by many classes: each use is then one real matrix product.

    A Hermitian matrix is held as the sum of its real part, which is symmetric, and its imaginary part, which is
    antisymmetric. In a dot product of two such sums the mixed terms cancel.
    """

    def __init__(self, spectra: Tensor) -> None:
        """spectra: x, (frame, mic, freq)."""
        xp, (frames, self._mics, bins) = namespace(spectra), spectra.shape
        real, imag = xp.real(by_bin(spectra)), xp.imag(by_bin(spectra))
        packed = (real + imag)[..., None] * real[..., None, :]
        packed += (imag - real)[..., None] * imag[..., None, :]
        self._packed = xp.reshape(packed, (bins, frames, self._mics**2))

    def forms(self, matrices: Tensor) -> Tensor:
        """xᴴAx (class, frame, freq), for A (class, mic, mic, freq) that is Hermitian up to rounding."""
        xp, (classes, _, _, bins) = namespace(matrices), matrices.shape
        matrices = (matrices + adjoint(matrices)) * 0.5  # or an inverse's errors would not cancel
        packed = xp.reshape(xp.real(matrices) + xp.imag(matrices), (classes, self._mics**2, bins))
        return xp.permute_dims(self._packed @ xp.permute_dims(packed, (2, 1, 0)), (2, 1, 0))

    def scatter(self, weights: Tensor) -> Tensor:
        """As `weighted_scatter`."""
        xp, (classes, _, bins) = namespace(weights), weights.shape
        packed = xp.reshape(bins_last(by_bin(weights) @ self._packed), (classes, self._mics, self._mics, bins))
        sums = xp.astype(packed, xp.complex64) * (0.5 + 0.5j)
        return sums + adjoint(sums)


@helper
def clear(values: Lanes) -> None:
    """Zero a two-dimensional array of real lanes."""
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            values[i, j] = splat(0.0)


@helper
def inner(a: Lanes, b: Lanes) -> Lanes:
    """aᴴb."""
    total = join(0.0, 0.0)
    for i in range(len(a)):
        total = multiply_add(total, conj(a[i]), b[i])
    return total


@helper
def pack_outer_products(spectra: Lanes, start: int, outer: Lanes) -> None:
    """outer[:, u] = the packed xxᴴ of frame start + u; past the last frame, that frame again."""
    frames, mics = spectra.shape
    for u in range(TILE):
        x = spectra[min(start + u, frames - 1)]
        for i in range(mics):
            x_i = x[i]
            outer[i * mics + i, u] = abs2(x_i)
            for j in range(i):
                product = x_i * conj(x[j])
                outer[i * mics + j, u], outer[j * mics + i, u] = product.real, product.imag


@helper
def pack_form(matrix: Lanes, scale: Lanes, form: Lanes) -> None:
    """Pack scale·A, so that its dot product with a packed xxᴴ is scale·xᴴAx."""
    mics = len(matrix)
    for i in range(mics):
        form[i * mics + i] = matrix[i, i].real * scale
        for j in range(i):
            entry = matrix[i, j] * (2.0 * scale)
            form[i * mics + j], form[j * mics + i] = entry.real, entry.imag


@helper
def unpack(packed: Lanes, matrix: Lanes) -> None:
    mics = len(matrix)
    for i in range(mics):
        matrix[i, i] = join(packed[i * mics + i], 0.0)
        for j in range(i):
            entry = join(packed[i * mics + j], packed[j * mics + i])
            matrix[i, j], matrix[j, i] = entry, conj(entry)


@helper
def evaluate_forms(forms: Lanes, outer: Lanes, values: Lanes) -> None:
    """values[k, u] = forms[k]·outer[:, u]. Classes go in pairs, which halves the loads."""
    for k in range(0, len(forms) - 1, 2):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
        for n in range(len(outer)):
            a, b = forms[k, n], forms[k + 1, n]
            p0, p1, p2, p3 = outer[n, 0], outer[n, 1], outer[n, 2], outer[n, 3]
            a0, a1, a2, a3 = a0 + a * p0, a1 + a * p1, a2 + a * p2, a3 + a * p3
            b0, b1, b2, b3 = b0 + b * p0, b1 + b * p1, b2 + b * p2, b3 + b * p3
        values[k, 0], values[k, 1], values[k, 2], values[k, 3] = a0, a1, a2, a3
        values[k + 1, 0], values[k + 1, 1], values[k + 1, 2], values[k + 1, 3] = b0, b1, b2, b3
    if len(forms) % 2:
        k = len(forms) - 1
        a0 = a1 = a2 = a3 = splat(0.0)
        for n in range(len(outer)):
            a = forms[k, n]
            a0, a1, a2, a3 = a0 + a * outer[n, 0], a1 + a * outer[n, 1], a2 + a * outer[n, 2], a3 + a * outer[n, 3]
        values[k, 0], values[k, 1], values[k, 2], values[k, 3] = a0, a1, a2, a3


@helper
def accumulate(weights: Lanes, outer: Lanes, sums: Lanes) -> None:
    """sums[k] += Σᵤ weights[k, u]·outer[:, u]. Classes go in pairs, which halves the loads."""
    for k in range(0, len(sums) - 1, 2):
        a0, a1, a2, a3 = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3]
        b0, b1, b2, b3 = weights[k + 1, 0], weights[k + 1, 1], weights[k + 1, 2], weights[k + 1, 3]
        for n in range(len(outer)):
            p0, p1, p2, p3 = outer[n, 0], outer[n, 1], outer[n, 2], outer[n, 3]
            sums[k, n] = sums[k, n] + a0 * p0 + a1 * p1 + a2 * p2 + a3 * p3
            sums[k + 1, n] = sums[k + 1, n] + b0 * p0 + b1 * p1 + b2 * p2 + b3 * p3
    if len(sums) % 2:
        k = len(sums) - 1
        a0, a1, a2, a3 = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3]
        for n in range(len(outer)):
            sums[k, n] = sums[k, n] + a0 * outer[n, 0] + a1 * outer[n, 1] + a2 * outer[n, 2] + a3 * outer[n, 3]


@kernel
def _weighted_scatter(
    first: int, end: int, spectra: Lanes, weights: Lanes, sums: Lanes, outer: Lanes, tile: Lanes, packed: Lanes
) -> None:
    frames = spectra.shape[1]
    for band in range(first, end):
        clear(packed)
        for start in range(0, frames, TILE):
            pack_outer_products(spectra[band], start, outer)
            for k in range(len(tile)):
                for u in range(TILE):
                    tile[k, u] = weights[band, k, start + u] if start + u < frames else splat(0.0)
            accumulate(tile, outer, packed)
        for k in range(len(tile)):
            unpack(packed[k], sums[band, k])


def pack(matrices: NDArray[np.complexfloating]) -> NDArray[np.float32]:
    """Hermitian (..., M, M, freq) as (..., M², freq)."""
    size = matrices.shape[-2]
    parts = np.where(np.tri(size, dtype=bool)[:, :, None], matrices.real, -matrices.imag)
    return parts.reshape(*matrices.shape[:-3], size * size, -1).astype(np.float32, copy=False)
