"""The live filter's mixture: what it remembers, and how well each class fits a frame.

Class 0 is the noise, class 1 the stranger, which is diffuse and takes any source that has no track yet, and the rest
are tracks. Covariances R are packed as in `scatter.py`. `live_filter.py` turns the fits into sound.
"""

from __future__ import annotations

import functools
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, empty_lanes
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.hermitian import invert_into, invert_twin
from barnowl.kernels.lanes import LANES, abs2, conj, exp, if_above, join, lane_sum, log, maximum, minimum, splat
from barnowl.kernels.scatter import pack_form, unpack
from barnowl.kernels.tensors import TINY, Tensor, adjoint, at_least, beside, identity, namespace, to_host

Singles = NDArray[np.float32]
NOISE, STRANGER, FIRST_TRACK = 0, 1, 2

NOISE_LOADING = 1e-3
_INVERT_EVERY = 8  # frames; covariances change slowly, so the bands take turns
_LOUD_OVER_NOISE = 1.5  # beyond this many times its power, a point is ever less likely to be noise
_MOST_NATS = 25.0
_LEAST_VARIANCE = 1e-4  # of the point's power
_COUNT_ROUNDS, _LEAST_COUNT = 4, 1e-3


class Classes(NamedTuple):
    """What the filter remembers, all (class, ..., freq)."""

    covariances: Prepared  # (class, M², freq); the noise's is at its true level, the others' mean diagonal is near 1
    priors: Prepared  # (class, M², freq)
    forms: Prepared  # (class, M² + 1, freq): R⁻¹/M and then ln|R|, for R scaled to a mean diagonal of 1
    powers: Prepared  # (class, 2, freq): the recent and the slow one; for the noise, the smoothed one and the floor


def weigh(spectrum: Prepared, classes: Classes, turn: int, sharpness: float) -> tuple[Prepared, Singles]:
    """The fits (2, class, freq), and how many bins each class takes in this frame, (class,).

    The fits are the likelihoods (|R|·λᴹ)^−sharpness, over the best one's, and the variances λ = xᴴR⁻¹x/M.
    spectrum: x, (mic, freq). turn: Counts frames, to share out the inversions; below 0, all are done now.
    """
    if not isinstance(spectrum, Bands):
        return _weigh_twin(spectrum, classes, turn, sharpness)
    count, mics = classes.covariances.shape[0], spectrum.shape[0]
    fits, bin_counts = spectrum.like(REAL, 2, count), np.empty(count, np.float32)
    scratch = _scratch(mics, count, threading.get_ident())
    state = spectrum.lanes, classes.covariances.lanes, classes.forms.lanes
    _weigh(*state, turn, float(sharpness), fits.lanes, bin_counts, *scratch)
    return fits, bin_counts


def _weigh_twin(spectrum: Tensor, classes: Classes, turn: int, sharpness: float) -> tuple[Tensor, Singles]:
    xp, (mics, bins), forms = namespace(spectrum), spectrum.shape, classes.forms
    outer, levels = outer_twin(spectrum), level_twin(classes.covariances)
    power, numbers = level_twin(outer), np.arange(forms.shape[0])[:, None, None]
    is_noise, eye = beside(numbers == NOISE, power), identity(mics, power)
    scaled = unpacked_twin(classes.covariances / levels[:, None, :])
    inverses, log_dets = invert_twin(xp.where(is_noise[..., None], scaled + NOISE_LOADING * eye, scaled))
    fresh = xp.concat([_packed_twin(inverses * ((2 - eye) / mics)), log_dets[:, None, :]], axis=1)
    is_due = (turn < 0) | ((turn + np.arange(bins) // LANES) % _INVERT_EVERY == 0)
    forms[...] = xp.where(beside(is_due, power), fresh, forms)

    variances = xp.maximum(xp.sum(forms[:, :-1, :] * outer, axis=1), power * _LEAST_VARIANCE)
    nats = xp.log(variances / power) * -mics - forms[:, -1, :]
    loud = levels[NOISE, :] * _LOUD_OVER_NOISE
    excess = at_least(xp.minimum(power, loud * 1e3) / loud, 1.0)
    nats[NOISE, :] -= xp.minimum(excess - 1 - xp.log(excess), _MOST_NATS)
    likelihoods = xp.exp(at_least(nats - xp.max(nats, axis=0), -_MOST_NATS) * sharpness)
    likelihoods = xp.where(power > 2 * TINY, likelihoods, 0.0)
    counts = is_counted = beside((numbers[:, 0, 0] != STRANGER).astype(np.float32), power)
    for _ in range(_COUNT_ROUNDS):
        counts = counts * (likelihoods @ (1 / (counts @ likelihoods + TINY))) + _LEAST_COUNT * is_counted
    return xp.stack([likelihoods, variances]), to_host(counts)


def _packing(mics: int, like: Tensor) -> Tensor:
    """(M, M, 1): the unit by which each packed number enters its own place in the matrix."""
    xp = namespace(like)
    below = xp.tril(xp.ones((mics, mics), dtype=xp.complex64, device=like.device))[:, :, None]
    return below * (1 + 1j) - 1j


def _packed_twin(matrices: Tensor) -> Tensor:
    xp, (*leading, mics, _, bins) = namespace(matrices), matrices.shape
    return xp.reshape(xp.real(matrices * xp.conj(_packing(mics, matrices))), (*leading, mics * mics, bins))


def unpacked_twin(packed: Tensor) -> Tensor:
    """(..., M², freq) as Hermitian (..., M, M, freq)."""
    xp, mics = namespace(packed), round(packed.shape[-2] ** 0.5)
    units = _packing(mics, packed) - identity(mics, packed) / 2
    halves = xp.reshape(packed, (*packed.shape[:-2], mics, mics, packed.shape[-1])) * units
    return halves + adjoint(halves)


def outer_twin(spectrum: Tensor) -> Tensor:
    """The packed xxᴴ."""
    return _packed_twin(spectrum[:, None, :] * namespace(spectrum).conj(spectrum))


def level_twin(packed: Tensor) -> Tensor:
    """The mean diagonal (..., freq) of (..., M², freq)."""
    return namespace(packed).mean(packed[..., :: round(packed.shape[-2] ** 0.5) + 1, :], axis=-2) + TINY


@functools.lru_cache(maxsize=32)
def _scratch(mics: int, count: int, thread: int) -> tuple[Lanes, Lanes, Lanes]:
    """Kept from frame to frame, for each thread."""
    return empty_lanes(COMPLEX, 3, mics, mics), empty_lanes(REAL, mics * mics), empty_lanes(REAL, count)


@helper
def pack_outer(x: Lanes, outer: Lanes) -> None:
    mics = len(x)
    for i in range(mics):
        outer[i * mics + i] = abs2(x[i])
        for j in range(i):
            product = x[i] * conj(x[j])
            outer[i * mics + j], outer[j * mics + i] = product.real, product.imag


@helper
def level_of(packed: Lanes, mics: int) -> Lanes:
    """The mean diagonal."""
    total = splat(0.0)
    for i in range(mics):
        total += packed[i * mics + i]
    return total * (1 / mics) + TINY


@helper
def _invert(covariance: Lanes, loading: float, form: Lanes, matrices: Lanes) -> None:
    matrix, mics = matrices[0], matrices.shape[1]
    unpack(covariance, matrix)
    unit = 1.0 / level_of(covariance, mics)
    for i in range(mics):
        for j in range(i + 1):
            matrix[i, j] = matrix[i, j] * unit + join(loading * (i == j), 0.0)
    form[mics * mics] = invert_into(matrix, matrices[1], matrices[2])
    pack_form(matrices[1], splat(1 / mics), form)


@helper
def _count_bins(fits: Lanes, bin_counts: Singles, sums: Lanes) -> None:
    """By EM on the weights alone. The stranger is so broad that it would take them all, and is left out."""
    for k in range(len(sums)):
        bin_counts[k] = k != STRANGER
    for _ in range(_COUNT_ROUNDS):
        for k in range(len(sums)):
            sums[k] = splat(0.0)
        for band in range(len(fits)):
            total = splat(TINY)
            for k in range(len(sums)):
                total += fits[band, 0, k] * bin_counts[k]
            unit = 1.0 / total
            for k in range(len(sums)):
                sums[k] += fits[band, 0, k] * unit
        for k in range(len(sums)):
            bin_counts[k] = bin_counts[k] * lane_sum(sums[k]) + _LEAST_COUNT * (k != STRANGER)


@kernel
def _weigh(
    spectrum: Lanes,
    covariances: Lanes,
    forms: Lanes,
    turn: int,
    sharpness: float,
    fits: Lanes,
    bin_counts: Singles,
    matrices: Lanes,
    outer: Lanes,
    sums: Lanes,
) -> None:
    mics = spectrum.shape[1]
    for band in range(len(spectrum)):
        pack_outer(spectrum[band], outer)
        power, most, likelihoods = level_of(outer, mics), splat(-1e30), fits[band, 0]
        for k in range(len(sums)):
            form = forms[band, k]
            if turn < 0 or (k != STRANGER and (turn + band) % _INVERT_EVERY == 0):
                _invert(covariances[band, k], NOISE_LOADING * (k == NOISE), form, matrices)
            variance = splat(0.0)
            for n in range(len(outer)):
                variance += form[n] * outer[n]
            fits[band, 1, k] = variance = maximum(variance, power * _LEAST_VARIANCE)
            nats = log(variance / power) * -mics - form[mics * mics]
            if k == NOISE:
                excess = maximum(minimum(power / (level_of(covariances[band, k], mics) * _LOUD_OVER_NOISE), 1e3), 1.0)
                nats -= minimum(excess - 1.0 - log(excess), _MOST_NATS)
            likelihoods[k], most = nats, maximum(nats, most)
        for k in range(len(sums)):
            likelihood = exp(maximum(likelihoods[k] - most, -_MOST_NATS) * sharpness)
            likelihoods[k] = if_above(power, 2 * TINY, likelihood, 0.0)
    _count_bins(fits, bin_counts, sums)
