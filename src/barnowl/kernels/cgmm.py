"""The E and M steps of the complex Gaussian mixture, fused so that each point is read once.

With Ψ and n the parameters of q(H), and λ at its optimum (17), equation (14) of Bando et al. becomes

    z[k, t, f] ∝ (a[k, t]·c[k, f] / λ[k, t, f])ᴹ,    λ = n·xᴴΨ⁻¹x / M,

where a = exp(⟨ln π⟩/M) and c = exp(−⟨ln|H|⟩/M). That needs no logarithm or exponential for each class.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, launch, prepare, restore
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.hermitian import invert_into, invert_twin
from barnowl.kernels.lanes import LANES, abs2, exp, if_above, lane_numbers, lane_sum, log, maximum, splat
from barnowl.kernels.scatter import (
    TILE,
    OuterProducts,
    accumulate,
    clear,
    evaluate_forms,
    inner,
    pack_form,
    pack_outer_products,
    unpack,
)
from barnowl.kernels.tensors import TINY, Tensor, at_least, bins_last, by_bin, namespace, squared_magnitude

# No posterior falls below this share of the largest, which keeps denormal numbers, and their cost, out.
_LEAST_POSTERIOR = 1e-12
# λ for a unit vector stays above this, which rounding in the quadratic form could otherwise break.
_LEAST_VARIANCE = 1e-7


class Step(NamedTuple):
    """What one pass over the points yields. Points with no power count nowhere."""

    scale: Prepared  # (class, mic, mic, freq): Ψ = Ψ₀ + Σₜ (z/λ)·xxᴴ
    bin_counts: Tensor  # (class, freq): Σₜ z
    frame_counts: Tensor  # (class, frame): Σ_f z
    log_evidence: Tensor  # Σ ln Σₖ (a·c/λ)ᴹ, for points scaled to unit norm; a scalar that stays on its device
    masks: Prepared | None  # (class, frame, freq): z


def em_step(
    spectra: Prepared,
    prior_scale: Prepared,
    scale: Prepared,
    degrees: Tensor,
    mean_digamma: Tensor,
    frame_roots: Tensor,
    noise_roots: Prepared | None = None,
    *,
    keep_masks: bool = False,
) -> Step:
    """Update z and λ from the given q(H) and q(π), and from those the statistics of the next q(H) and q(π).

    spectra: (frame, mic, freq). prior_scale, scale: Ψ₀ and Ψ, (class, mic, mic, freq). degrees: n, (class, freq).
    mean_digamma: Σₘ ψ(n − m)/M, (class, freq). frame_roots: a, (class, frame).
    noise_roots: (frame, freq), a further factor on the a of class 0.
    """
    if not isinstance(spectra, Bands):
        return _em_step_twin(spectra, prior_scale, scale, degrees, mean_digamma, frame_roots, noise_roots, keep_masks)
    (frames, mics, bins), classes = spectra.shape, len(degrees)
    new_scale, bin_counts = spectra.like(COMPLEX, classes, mics, mics), spectra.like(REAL, classes)
    masks = spectra.like(REAL, classes, frames if keep_masks else 0)
    frame_counts = np.empty((spectra.band_count, classes, frames), np.float32)
    log_evidence = np.empty(spectra.band_count)
    per_class = (
        (REAL, classes, mics * mics),
        (REAL, classes, mics * mics),
        (REAL, classes),
        *[(REAL, classes, TILE)] * 2,
    )
    launch(
        _em_step,
        spectra.band_count,
        *(bins, spectra, prior_scale, scale, prepare(np.stack([degrees, mean_digamma]))),
        *(np.ascontiguousarray(frame_roots), noise_roots or spectra.like(REAL, 0)),
        *(new_scale, bin_counts, frame_counts, log_evidence, masks),
        scratch=((COMPLEX, 2, mics, mics), (REAL, mics * mics, TILE), *per_class),
    )
    return Step(
        new_scale, restore(bin_counts), frame_counts.sum(0), float(log_evidence.sum()), masks if keep_masks else None
    )


def _em_step_twin(
    spectra: Tensor,
    prior_scale: Tensor,
    scale: Tensor,
    degrees: Tensor,
    mean_digamma: Tensor,
    frame_roots: Tensor,
    noise_roots: Tensor | None,
    keep_masks: bool,
) -> Step:
    xp, mics = namespace(spectra), spectra.shape[1]
    power = xp.sum(squared_magnitude(spectra), axis=1)
    present, power = xp.astype(power > TINY, xp.float32), at_least(power, TINY)
    (inverse, log_det), products = invert_twin(scale), OuterProducts(spectra)
    variance = at_least(degrees[:, None, :] / mics * products.forms(inverse) / power, _LEAST_VARIANCE)
    roots = frame_roots[:, :, None] * xp.exp(mean_digamma - log_det / mics)[:, None, :] / variance
    if noise_roots is not None:
        roots = xp.concat([roots[:1, ...] * noise_roots, roots[1:, ...]])
    largest = xp.max(roots, axis=0)
    odds = at_least((roots / largest) ** mics, _LEAST_POSTERIOR)
    total = xp.sum(odds, axis=0)
    masks = present * odds / total
    log_evidence = xp.sum(present * (mics * xp.log(largest) + xp.log(total)), dtype=xp.float64)
    new_scale = prior_scale + products.scatter(masks / (variance * power))
    return Step(new_scale, xp.sum(masks, axis=1), xp.sum(masks, axis=2), log_evidence, masks if keep_masks else None)


@helper
def _integer_power(base: Lanes, exponent: int) -> Lanes:
    result = base if exponent & 1 else splat(1.0)
    while exponent > 1:
        base, exponent = base * base, exponent >> 1
        if exponent & 1:
            result *= base
    return result


@helper
def _tile_power(outer: Lanes, mics: int, u: int) -> Lanes:
    """‖x‖² of one frame of the tile."""
    total = splat(0.0)
    for i in range(mics):
        total += outer[i * mics + i, u]
    return total


@kernel
def _em_step(
    first: int,
    end: int,
    bins: int,
    spectra: Lanes,
    prior_scale: Lanes,
    scale: Lanes,
    degrees_and_digamma: Lanes,
    frame_roots: NDArray[np.float32],
    noise_roots: Lanes,
    new_scale: Lanes,
    bin_counts: Lanes,
    frame_counts: NDArray[np.float32],
    log_evidence: NDArray[np.float64],
    masks: Lanes,
    matrices: Lanes,
    outer: Lanes,
    forms: Lanes,
    sums: Lanes,
    bin_roots: Lanes,
    weights: Lanes,
    odds: Lanes,
) -> None:
    _, frames, mics = spectra.shape
    classes, least_root = len(forms), _LEAST_POSTERIOR ** (1 / mics)
    for band in range(first, end):
        in_range = if_above(bins - band * LANES, lane_numbers(), 1.0, 0.0)
        for k in range(classes):
            log_det = invert_into(scale[band, k], matrices[0], matrices[1])
            pack_form(matrices[0], degrees_and_digamma[band, 0, k] / mics, forms[k])
            bin_roots[k] = exp(degrees_and_digamma[band, 1, k] - log_det / mics)
            bin_counts[band, k] = splat(0.0)
        clear(sums)
        log_evidence[band] = 0.0
        for start in range(0, frames, TILE):
            pack_outer_products(spectra[band], start, outer)
            evaluate_forms(forms, outer, weights)
            evidence = splat(0.0)
            for u in range(TILE):
                t = min(start + u, frames - 1)
                power = _tile_power(outer, mics, u)
                present = if_above(power, TINY, in_range, 0.0) * (1.0 if start + u < frames else 0.0)
                power, largest = maximum(power, TINY), splat(TINY)
                for k in range(classes):
                    weights[k, u] = 1.0 / maximum(weights[k, u], power * _LEAST_VARIANCE)
                    odds[k, u] = weights[k, u] * power * bin_roots[k] * frame_roots[k, t]
                    if k == 0 and noise_roots.shape[1]:
                        odds[k, u] *= noise_roots[band, t]
                    largest = maximum(odds[k, u], largest)
                unit, total = 1.0 / largest, splat(0.0)
                for k in range(classes):
                    odds[k, u] = _integer_power(maximum(odds[k, u] * unit, least_root), mics)
                    total += odds[k, u]
                evidence += if_above(present, 0.0, log(largest) * mics + log(total), 0.0)
                unit = 1.0 / total
                for k in range(classes):
                    z = if_above(present, 0.0, odds[k, u] * unit, 0.0)
                    weights[k, u] *= z
                    if start + u < frames:
                        bin_counts[band, k] += z
                        frame_counts[band, k, t] = lane_sum(z)
                        if masks.shape[2]:
                            masks[band, k, t] = z
            log_evidence[band] += lane_sum(evidence)
            accumulate(weights, outer, sums)
        for k in range(classes):
            unpack(sums[k], new_scale[band, k])
            for i in range(mics):
                for j in range(mics):
                    new_scale[band, k, i, j] += prior_scale[band, k, i, j]


def seed_step(spectra: Prepared, steering: Tensor, sharpness: float, noise_power: float) -> Step:
    """The first statistics, from the initial z and λ of equations (18) to (20), and with no prior in `scale`.

    A point whose ‖x‖² is under `noise_power` is noise, class 0. Any other has z[k] ∝ exp(sharpness·|bₖᴴx|²/‖x‖²),
    and all have λ = ‖x‖². spectra: (frame, mic, freq). steering: b, (source, mic, freq).
    """
    if not isinstance(spectra, Bands):
        return _seed_step_twin(spectra, steering, sharpness, noise_power)
    (frames, mics, _), classes = spectra.shape, len(steering) + 1
    scale, bin_counts = spectra.like(COMPLEX, classes, mics, mics), spectra.like(REAL, classes)
    frame_counts = np.empty((spectra.band_count, classes, frames), np.float32)
    launch(
        _seed_step,
        spectra.band_count,
        *(spectra, prepare(steering), float(sharpness), float(noise_power), scale, bin_counts, frame_counts),
        scratch=((REAL, mics * mics, TILE), (REAL, classes, mics * mics), (REAL, classes, TILE)),
    )
    return Step(scale, restore(bin_counts), frame_counts.sum(0), -np.inf, None)


def _seed_step_twin(spectra: Tensor, steering: Tensor, sharpness: float, noise_power: float) -> Step:
    xp = namespace(spectra)
    power = xp.sum(squared_magnitude(spectra), axis=1)
    present, loud = xp.astype(power > TINY, xp.float32), xp.astype(power >= noise_power, xp.float32)
    power = at_least(power, TINY)
    match = squared_magnitude(bins_last(xp.conj(by_bin(steering)) @ xp.matrix_transpose(by_bin(spectra)))) / power
    odds = at_least(xp.exp(sharpness * (match - xp.max(match, axis=0))), _LEAST_POSTERIOR)
    masks = present * xp.concat([(1 - loud)[None, ...], loud * odds / xp.sum(odds, axis=0)])
    scale = OuterProducts(spectra).scatter(masks / power)
    return Step(scale, xp.sum(masks, axis=1), xp.sum(masks, axis=2), -np.inf, None)


@kernel
def _seed_step(
    first: int,
    end: int,
    spectra: Lanes,
    steering: Lanes,
    sharpness: float,
    noise_power: float,
    scale: Lanes,
    bin_counts: Lanes,
    frame_counts: NDArray[np.float32],
    outer: Lanes,
    sums: Lanes,
    weights: Lanes,
) -> None:
    _, frames, mics = spectra.shape
    classes = len(sums)
    for band in range(first, end):
        clear(sums)
        for k in range(classes):
            bin_counts[band, k] = splat(0.0)
        for start in range(0, frames, TILE):
            pack_outer_products(spectra[band], start, outer)
            clear(weights)
            for u in range(min(TILE, frames - start)):
                x, power = spectra[band, start + u], _tile_power(outer, mics, u)
                present, unit = if_above(power, TINY, 1.0, 0.0), 1.0 / maximum(power, TINY)
                best, total = splat(0.0), splat(0.0)
                for k in range(1, classes):
                    weights[k, u] = abs2(inner(steering[band, k - 1], x)) * unit
                    best = maximum(weights[k, u], best)
                for k in range(1, classes):
                    weights[k, u] = maximum(exp((weights[k, u] - best) * sharpness), _LEAST_POSTERIOR)
                    total += weights[k, u]
                quiet = if_above(noise_power, power, present, 0.0)
                for k in range(classes):
                    z = weights[k, u] * ((present - quiet) / total) if k else quiet
                    bin_counts[band, k] += z
                    frame_counts[band, k, start + u] = lane_sum(z)
                    weights[k, u] = z * unit
            accumulate(weights, outer, sums)
        for k in range(classes):
            unpack(sums[k], scale[band, k])
