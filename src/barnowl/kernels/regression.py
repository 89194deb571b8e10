"""Weighted least squares on past frames, in each bin."""

from __future__ import annotations

import numpy as np

from barnowl.kernels.bands import COMPLEX, Bands, Lanes, Prepared, launch
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.hermitian import cholesky, loaded, solve_in_place
from barnowl.kernels.lanes import LANES, conj, join, multiply_add
from barnowl.kernels.tensors import Tensor, bin_groups, bins_last, by_bin, namespace

_LOADING = 1e-5  # overlapping frames are nearly dependent, so their normal equations need more than the usual
_MOST_LANES = 16  # on any processor, so that results do not depend on it
_BLOCK = 48  # frames whose products are summed together; they stay in the first-level cache


def predict(
    regressors: Prepared,
    targets: Prepared,
    weights: Prepared,
    delay: int,
    taps: int,
    *,
    by_regressor: bool = False,
    full_bins: int | None = None,
) -> Prepared:
    """The best prediction of the targets, (1, frame, target, freq), or each regressor's part in it, (regressor, ...).

        ŷ[t] = Σᵢ Σₗ h[i, l]·x[t − delay − l, i] for l < taps,    with h minimizing Σₜ w[t]·|y[t] − ŷ[t]|²

    regressors: x, (frame, regressor, freq). targets: y, (frame, target, freq). weights: w, (frame, freq).
    full_bins: Only so many, rounded up to a multiple of 16, have all the taps. The others have half.
    """
    (frames, count, bins), target_count = regressors.shape, targets.shape[1]
    edge = bins if full_bins is None else min(full_bins + -full_bins % _MOST_LANES, bins)
    runs = [(0, edge, taps), (edge, bins, -(-taps // 2))][: 1 + (edge < bins)]
    if not isinstance(regressors, Bands):
        groups = [
            (slice(first + g.start, first + g.stop), n)
            for first, end, n in runs
            for g in bin_groups(end - first, frames * count * max(n, target_count))
        ]
        fits = [
            _predict_twin(regressors[..., g], targets[..., g], weights[..., g], delay, n, by_regressor)
            for g, n in groups
        ]
        return namespace(regressors).concat(fits, axis=-1)
    parts = regressors.like(COMPLEX, count if by_regressor else 1, frames, target_count)
    for first, end, n in runs:
        *given, found = (x.lanes[first // LANES : -(-end // LANES)] for x in (regressors, targets, weights, parts))
        past = COMPLEX, (frames + delay + n + 1) * count + 1
        sums = COMPLEX, count * n + target_count + 1, count * n + 1
        launch(_predict, len(found), *given, delay, found, scratch=(past, sums, (COMPLEX, _BLOCK, 2)))
    return parts


def _predict_twin(
    regressors: Tensor, targets: Tensor, weights: Tensor, delay: int, taps: int, by_regressor: bool
) -> Tensor:
    xp, (frames, count, bins) = namespace(regressors), regressors.shape
    before = xp.zeros((delay + taps - 1, count, bins), dtype=regressors.dtype, device=regressors.device)
    padded = xp.concat([before, regressors])
    past = by_bin(xp.concat([padded[lag : lag + frames, ...] for lag in range(taps)], axis=1))
    weighted = xp.conj(xp.matrix_transpose(past * xp.matrix_transpose(weights)[..., None]))
    filters = xp.linalg.solve(by_bin(loaded(bins_last(weighted @ past), _LOADING)), weighted @ by_bin(targets))
    step = count if by_regressor else 1
    return xp.stack([bins_last(past[..., i::step] @ filters[:, i::step, :]) for i in range(step)])


@helper
def _correlate(pair: Lanes, past: Lanes, stride: int, upper: Lanes, lower: Lanes, columns: int) -> None:
    """upper[j] += Σᵤ pair[u, 0]·past[u·stride + j], and lower likewise with pair[u, 1], for j up to `columns`."""
    for j in range(0, columns, 2):
        a0, a1, b0, b1 = upper[j], upper[j + 1], lower[j], lower[j + 1]
        for u in range(len(pair)):
            at = np.uintp(u * stride + j)
            a, b, x0, x1 = pair[u, 0], pair[u, 1], past[at], past[at + np.uintp(1)]
            a0, a1 = multiply_add(a0, a, x0), multiply_add(a1, a, x1)
            b0, b1 = multiply_add(b0, b, x0), multiply_add(b1, b, x1)
        upper[j], upper[j + 1], lower[j], lower[j + 1] = a0, a1, b0, b1


@kernel
def _predict(
    first: int,
    end: int,
    regressors: Lanes,
    targets: Lanes,
    weights: Lanes,
    delay: int,
    parts: Lanes,
    past: Lanes,
    sums: Lanes,
    pair: Lanes,
) -> None:
    """`past` holds the frames end to end after some of silence, so that those of one prediction are one slice, z.

    The rows of `sums` are Σ w·z̄ᵢ·z, on and below the diagonal, and then Σ w·ȳ·z for each target.
    """
    (_, frames, count), target_count, size = regressors.shape, targets.shape[2], sums.shape[1] - 1
    lead = size + (delay - 1) * count
    for band in range(first, end):
        for i in range(len(past)):
            past[i] = join(0.0, 0.0)
        for t in range(frames):
            for i in range(count):
                past[lead + t * count + i] = regressors[band, t, i]
        for i in range(len(sums)):
            for j in range(size + 1):
                sums[i, j] = join(0.0, 0.0)
        for start in range(0, frames, _BLOCK):
            length = min(_BLOCK, frames - start)
            for i in range(0, size + target_count, 2):
                for side in range(2):
                    target = min(i + side - size, target_count - 1)
                    for u in range(length):
                        t = start + u
                        value = past[t * count + i + side] if target < 0 else targets[band, t, target]
                        pair[u, side] = conj(value) * weights[band, t]
                _correlate(pair[:length], past[start * count :], count, sums[i], sums[i + 1], min(i + 2, size))
        cholesky(sums[:size], sums[:size], _LOADING)
        for target in range(target_count):
            taps = sums[size + target]
            for j in range(size):
                taps[j] = conj(taps[j])
            solve_in_place(sums[:size], taps)
            for part in range(parts.shape[1]):
                for t in range(0, frames, 2):
                    this = following = join(0.0, 0.0)
                    for j in range(part, size, parts.shape[1]):
                        at, tap = np.uintp(t * count + j), taps[np.uintp(j)]
                        this = multiply_add(this, tap, past[at])
                        following = multiply_add(following, tap, past[at + np.uintp(count)])
                    parts[band, part, min(t + 1, frames - 1), target] = following
                    parts[band, part, t, target] = this
