"""A model whose spatial covariances one matrix diagonalizes jointly, as in FastMNMF (Sekiguchi et al. 2020).

In each bin, Q turns the channels into as many *slots*, which are independent:

    y[t] = Q·x[t],    y[t, m] ~ N(0, v[t, m]),    v[t, m] = Σₖ λ[k, t]·g[k, m] + n[m]

λ is a source's power, g its gain in a slot, and n the steady noise. Bins share nothing, so one pass fits and filters.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, launch
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.hermitian import LOADING, cholesky, inverse_factor_twin, solve_in_place
from barnowl.kernels.lanes import abs2, conj, join, maximum, splat, sqrt
from barnowl.kernels.linear import dot, transform
from barnowl.kernels.scatter import TILE, accumulate, clear, inner, pack_outer_products, unpack, weighted_scatter_twin
from barnowl.kernels.tensors import (
    TINY,
    Tensor,
    at_least,
    beside,
    bins_last,
    by_bin,
    identity,
    namespace,
    squared_magnitude,
)

_LEAST_POWER = 1e-7  # of λ, g and n, for points of unit mean power


def diagonal_filter(
    spectra: Prepared,
    powers: Prepared,
    noise: Prepared,
    gains: NDArray[np.float32],
    back: Prepared,
    sweeps: int,
    rounds: int,
) -> Prepared:
    """Fit the model from first guesses, and return each source's Wiener estimate, (source, output, frame, freq):

        B·Q⁻¹·diag(λ[k]·g[k]/v)·y

    Q comes from `sweeps` of iterative projection from the identity. Then g, n and λ get `rounds` of multiplicative
    updates. spectra: x, (frame, slot, freq). powers: λ, (source, frame, freq). noise: n, (freq,), for every slot.
    gains: g, (source, slot), for every bin. back: B, (output, slot, freq).
    """
    if not isinstance(spectra, Bands):
        return _diagonal_filter_twin(spectra, powers, noise, gains, back, sweeps, rounds)
    (frames, slots, _), sources = spectra.shape, len(gains)
    estimates = spectra.like(COMPLEX, sources, back.shape[0], frames)
    launch(
        _diagonal_filter,
        spectra.band_count,
        *(spectra, powers, noise, gains, back, sweeps, rounds, estimates),
        scratch=(
            *((COMPLEX, slots + 3, slots, slots), (COMPLEX, frames, slots), (REAL, frames, sources + 1)),
            *((REAL, 3, sources + 1, slots), (REAL, slots * slots, TILE), (REAL, slots, TILE)),
            (REAL, slots, slots * slots),
        ),
    )
    return estimates


def _diagonal_filter_twin(
    spectra: Tensor,
    powers: Tensor,
    noise: Tensor,
    first_gains: NDArray[np.float32],
    back: Tensor,
    sweeps: int,
    rounds: int,
) -> Tensor:
    xp, (frames, slots, bins) = namespace(spectra), spectra.shape
    # The noise is one more source, whose λ stays 1. Axes are (source, frame, slot, freq).
    gains = xp.concat(
        [
            beside(first_gains[:, None, :, None], noise) * xp.ones_like(noise),
            xp.broadcast_to(noise, (1, 1, slots, bins)),
        ]
    )
    powers = xp.concat([powers, xp.ones_like(powers[:1, ...])])[:, :, None, :]

    def variances() -> Tensor:
        return xp.sum(powers * gains, axis=0)

    scatters = weighted_scatter_twin(spectra, xp.moveaxis(1 / (frames * variances()), 1, 0))
    factors = by_bin(inverse_factor_twin(scatters))
    demixing = xp.asarray(xp.broadcast_to(by_bin(identity(slots, spectra)), (bins, slots, slots)), copy=True)
    for m in list(range(slots)) * sweeps:
        white = factors[m, ...] @ xp.linalg.inv(demixing)[..., m : m + 1]
        white = white / xp.sqrt(xp.sum(xp.abs(white) ** 2, axis=1, keepdims=True))
        demixing[:, m, :] = xp.sum(xp.conj(white) * factors[m, ...], axis=1)
    heard = transform(bins_last(demixing), spectra)[0]
    heard_power = squared_magnitude(heard)

    def ratio(weights: Tensor, axis: int) -> Tensor:
        below = 1 / variances()
        above = heard_power * below * below
        return xp.sum(weights * above, axis=axis, keepdims=True) / xp.sum(weights * below, axis=axis, keepdims=True)

    for _ in range(rounds):
        gains = at_least(gains * ratio(powers, 1), _LEAST_POWER)
        powers = xp.concat([at_least(powers * xp.sqrt(ratio(gains, 2)), _LEAST_POWER)[:-1, ...], powers[-1:, ...]])
    shares = (powers * gains)[:-1, ...] * (heard / variances())
    return bins_last(by_bin(back) @ xp.linalg.inv(demixing) @ xp.matrix_transpose(by_bin(shares)))


@helper
def _precision(powers: Lanes, gains: Lanes, slot: int) -> Lanes:
    """1/v of one slot, from the powers (source,) of one frame."""
    variance = splat(0.0)
    for k in range(len(powers)):
        variance += powers[k] * gains[k, slot]
    return 1.0 / variance


@helper
def _project(factors: Lanes, demixing: Lanes, mixing: Lanes, row: Lanes, sweeps: int) -> None:
    """Iterative projection: row m of Q becomes (Vₘ⁻¹aₘ)ᴴ, scaled to qᴴVₘq = 1. A = Q⁻¹, by columns, follows it."""
    slots = len(row)
    for m in range(slots):
        for i in range(slots):
            demixing[m, i] = mixing[m, i] = join(1.0 if m == i else 0.0, 0.0)
    for step in range(sweeps * slots):
        m = step % slots
        for i in range(slots):
            row[i] = mixing[m, i]
        solve_in_place(factors[m], row)
        unit = 1.0 / sqrt(maximum(inner(row, mixing[m]).real, TINY))
        for i in range(slots):
            demixing[m, i], mixing[m, i] = conj(row[i]) * unit, mixing[m, i] * unit
        for other in range(slots):
            if other != m:
                overlap = dot(demixing[m], mixing[other])
                for i in range(slots):
                    mixing[other, i] -= mixing[m, i] * overlap


@helper
def _update_gains(heard: Lanes, powers: Lanes, gains: Lanes, above: Lanes, below: Lanes) -> None:
    """g ← g·Σₜ(λ|y|²/v²) / Σₜ(λ/v)."""
    clear(above)
    clear(below)
    for t in range(len(heard)):
        for m in range(heard.shape[1]):
            precision = _precision(powers[t], gains, m)
            misfit = abs2(heard[t, m]) * precision * precision
            for k in range(len(gains)):
                above[k, m] += powers[t, k] * misfit
                below[k, m] += powers[t, k] * precision
    for k in range(len(gains)):
        for m in range(heard.shape[1]):
            gains[k, m] = maximum(gains[k, m] * above[k, m] / below[k, m], _LEAST_POWER)


@helper
def _update_powers(heard: Lanes, powers: Lanes, gains: Lanes, precisions: Lanes, misfits: Lanes) -> None:
    """λ ← λ·√(Σₘ(g|y|²/v²) / Σₘ(g/v))."""
    for t in range(len(heard)):
        for m in range(len(misfits)):
            precisions[m] = _precision(powers[t], gains, m)
            misfits[m] = abs2(heard[t, m]) * precisions[m] * precisions[m]
        for k in range(len(gains) - 1):
            above = below = splat(0.0)
            for m in range(len(misfits)):
                above, below = above + gains[k, m] * misfits[m], below + gains[k, m] * precisions[m]
            powers[t, k] = maximum(powers[t, k] * sqrt(above / below), _LEAST_POWER)


@kernel
def _diagonal_filter(
    first: int,
    end: int,
    spectra: Lanes,
    first_powers: Lanes,
    noise: Lanes,
    first_gains: NDArray[np.float32],
    back: Lanes,
    sweeps: int,
    rounds: int,
    estimates: Lanes,
    matrices: Lanes,
    heard: Lanes,
    powers: Lanes,
    per_gain: Lanes,
    outer: Lanes,
    weights: Lanes,
    sums: Lanes,
) -> None:
    (frames, slots), sources = heard.shape, len(first_gains)
    demixing, mixing, row, gains = matrices[slots], matrices[slots + 1], matrices[slots + 2, 0], per_gain[0]
    for band in range(first, end):
        for k in range(sources + 1):
            for m in range(slots):
                gains[k, m] = splat(first_gains[k, m]) if k < sources else noise[band]
            for t in range(frames):
                powers[t, k] = first_powers[band, k, t] if k < sources else splat(1.0)
        clear(sums)
        for start in range(0, frames, TILE):
            pack_outer_products(spectra[band], start, outer)
            clear(weights)
            for u in range(min(TILE, frames - start)):
                for m in range(slots):
                    weights[m, u] = _precision(powers[start + u], gains, m) * (1 / frames)
            accumulate(weights, outer, sums)
        for m in range(slots):
            unpack(sums[m], matrices[m])
            cholesky(matrices[m], matrices[m], LOADING)
        _project(matrices, demixing, mixing, row, sweeps)
        for t in range(frames):
            for m in range(slots):
                heard[t, m] = dot(demixing[m], spectra[band, t])
        for _ in range(rounds):
            _update_gains(heard, powers, gains, per_gain[1], per_gain[2])
            _update_powers(heard, powers, gains, per_gain[1, 0], per_gain[2, 0])
        for t in range(frames):
            for m in range(slots):
                heard[t, m] *= _precision(powers[t], gains, m)
        for k in range(sources):
            for output in range(back.shape[1]):
                for m in range(slots):
                    row[m] = dot(back[band, output], mixing[m]) * gains[k, m]
                for t in range(frames):
                    estimates[band, k, output, t] = dot(row, heard[t]) * powers[t, k]
