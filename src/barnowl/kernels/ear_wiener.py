"""The Wiener filter of two ears, for any number of sources (the full-rank model of Duong et al. 2010).

    x[t] ~ N(0, C[t]),    C[t] = Σₖ v[k, t]·Rₖ + N,    y = C⁻¹x

With more sources than ears no one matrix diagonalizes the Rₖ, as `diagonal.py` needs; but 2 × 2 matrices invert in
closed form. A Hermitian one is *packed* as (R₁₁, R₂₂, Re R₁₂, Im R₁₂). The loops run along frequency, which the
compiler vectorizes, since smoothing joins neighbouring bins. Heads are served on the CPU alone.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import launch
from barnowl.kernels.compiler import helper, kernel

Singles = NDArray[np.float32]

_FRAMES_A_PIECE = 32  # fixed, so that sums do not depend on the number of threads
_LEAST_POWER = np.float32(1e-9)  # of v, for points of unit mean power
_ONE, _TWO = np.float32(1), np.float32(2)
_FLOAT = np.dtype(np.float32)


def improved_powers(
    ears: Singles, powers: Singles, covariances: Singles, smoothing: tuple[float, float], with_sums: bool
) -> tuple[Singles, Singles]:
    """v ← v·√(yᴴRy / tr C⁻¹R), and if asked, the packed sums Σₜ v·yyᴴ and Σₜ v·C⁻¹, (source, 2, 4, freq).

    First, v takes the shares `smoothing` from each neighbouring frame and bin.
    ears: (frame, 4, freq), the real and imaginary parts of x₁ and then x₂. powers: v, (source, frame, freq).
    covariances: (source + 1, 4, freq), packed, with N last.
    """
    (sources, frames, bins), improved = powers.shape, np.empty_like(powers)
    sums = np.zeros((-(-frames // _FRAMES_A_PIECE), sources, 2, 4, bins), np.float32)
    arguments = ears, powers, covariances, *np.array(smoothing, np.float32), with_sums, improved, sums
    launch(_improve, len(sums), *arguments, scratch=((_FLOAT, sources, bins), (_FLOAT, 12, bins)))
    return improved, sums.sum(0)


def images(
    ears: Singles, powers: Singles, covariances: Singles, smoothing: tuple[float, float]
) -> NDArray[np.complex64]:
    """(source, ear, frame, freq) v·R·y, from the arguments of `improved_powers`."""
    sources, frames, bins = powers.shape
    result = np.empty((sources, 2, frames, bins), np.complex64)
    arguments = ears, powers, covariances, *np.array(smoothing, np.float32), result.view(np.float32)
    launch(_images, frames, *arguments, scratch=((_FLOAT, sources, bins), (_FLOAT, 12, bins)))
    return result


@helper
def _smooth(powers: Singles, t: int, from_frames: np.float32, from_bins: np.float32, smooth: Singles) -> None:
    frames, bins = powers.shape[1:]
    own = _ONE - _TWO * (from_frames + from_bins)
    for k in range(len(powers)):
        before, now, after = powers[k, max(t - 1, 0)], powers[k, t], powers[k, min(t + 1, frames - 1)]
        out, lower, upper, inner = smooth[k], now[:-2], now[2:], smooth[k, 1:]
        for f in range(bins):
            out[f] = own * now[f] + from_frames * (before[f] + after[f]) + _LEAST_POWER
        for f in range(bins - 2):
            inner[f] += from_bins * (lower[f] + upper[f])


@helper
def _solve(x: Singles, smooth: Singles, covariances: Singles, work: Singles) -> None:
    """Rows 0-3 of `work` get C⁻¹, and rows 4-7 get y, laid out as x is."""
    bins = x.shape[1]
    for part in range(4):
        total, noise = work[part], covariances[len(smooth), part]
        for f in range(bins):
            total[f] = noise[f]
        for k in range(len(smooth)):
            power, own = smooth[k], covariances[k, part]
            for f in range(bins):
                total[f] += power[f] * own[f]
    a, d, re, im = work[0], work[1], work[2], work[3]
    for f in range(bins):
        unit = _ONE / (a[f] * d[f] - re[f] * re[f] - im[f] * im[f])
        a[f], d[f], re[f], im[f] = d[f] * unit, a[f] * unit, -re[f] * unit, -im[f] * unit
    _multiply(work, x, work[4:])


@helper
def _multiply(packed: Singles, x: Singles, out: Singles) -> None:
    re, im = packed[2], packed[3]
    for ear in range(2):
        sign, diagonal = np.float32(1 - 2 * ear), packed[ear]
        for part in range(2):
            own, same, crossed = x[2 * ear + part], x[2 - 2 * ear + part], x[3 - 2 * ear - part]
            turn, result = sign * np.float32(2 * part - 1), out[2 * ear + part]
            for f in range(len(re)):
                result[f] = diagonal[f] * own[f] + re[f] * same[f] + turn * im[f] * crossed[f]


@helper
def _inner(a: Singles, b: Singles, f: int) -> np.float32:
    """tr AB, of packed matrices."""
    return np.float32(a[0, f] * b[0, f] + a[1, f] * b[1, f] + _TWO * (a[2, f] * b[2, f] + a[3, f] * b[3, f]))


@kernel
def _improve(
    first: int,
    end: int,
    ears: Singles,
    powers: Singles,
    covariances: Singles,
    from_frames: np.float32,
    from_bins: np.float32,
    with_sums: bool,
    improved: Singles,
    sums: Singles,
    smooth: Singles,
    work: Singles,
) -> None:
    bins, y, outer = ears.shape[2], work[4:], work[8:]
    for t in range(first * _FRAMES_A_PIECE, min(end * _FRAMES_A_PIECE, len(ears))):
        _smooth(powers, t, from_frames, from_bins, smooth)
        _solve(ears[t], smooth, covariances, work)
        for ear in range(2):
            real, imag, size = y[2 * ear], y[2 * ear + 1], outer[ear]
            for f in range(bins):
                size[f] = real[f] * real[f] + imag[f] * imag[f]
        for f in range(bins):
            outer[2, f] = y[0, f] * y[2, f] + y[1, f] * y[3, f]
        for f in range(bins):
            outer[3, f] = y[1, f] * y[2, f] - y[0, f] * y[3, f]
        for k in range(len(powers)):
            own, power, out = covariances[k], smooth[k], improved[k, t]
            for f in range(bins):
                out[f] = power[f] * np.sqrt(abs(_inner(own, outer, f) / _inner(own, work, f)))
            for part in range(4 * with_sums):
                for side in range(2):
                    total, term = sums[t // _FRAMES_A_PIECE, k, side, part], work[part + 8 * (1 - side)]
                    for f in range(bins):
                        total[f] += power[f] * term[f]


@kernel
def _images(
    first: int,
    end: int,
    ears: Singles,
    powers: Singles,
    covariances: Singles,
    from_frames: np.float32,
    from_bins: np.float32,
    result: Singles,
    smooth: Singles,
    work: Singles,
) -> None:
    for t in range(first, end):
        _smooth(powers, t, from_frames, from_bins, smooth)
        _solve(ears[t], smooth, covariances, work)
        for k in range(len(powers)):
            _multiply(covariances[k], work[4:], work[8:])
            for ear in range(2):
                out, power, real, imag = result[k, ear, t], smooth[k], work[8 + 2 * ear], work[9 + 2 * ear]
                for f in range(len(power)):
                    out[2 * f], out[2 * f + 1] = power[f] * real[f], power[f] * imag[f]
