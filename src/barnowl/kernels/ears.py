"""How well each direction of a head explains points of two-eared sound.

A point's balance s and a direction's balance u are unit vectors (`localization/balances.py` defines them). Their
misfit is q = (1 − s·u)/2, and the likelihood, relative to a balance drawn at random, is

    L = ε(1 + ε)/(ε + q)²

The kernels' lanes run over directions. Heads are served on the CPU alone, so there is no array-API twin.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import REAL, Bands, Lanes, floats, launch, restore
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.lanes import LANES, lane_sum, log, splat

Singles = NDArray[np.float32]

_FACTORS = 4  # are multiplied before one logarithm is taken; more could overflow
_SCREENING_POINTS, _FINALISTS = 900, 256  # so many points never leave the best direction out of so many


def likelihood(misfit: Singles, width: float) -> Singles:
    """L, from q and ε."""
    return np.asarray(width * (1 + width) / (misfit + width) ** 2)


def gains(table: Bands, bins: NDArray[np.int32], balances: Singles, odds: Singles, width: float) -> Singles:
    """(direction,) Σ ln(1 + odds·L) over the points. Of many points a sample screens the directions, and only the
    best are summed exactly.

    table: u, (bin, 3, direction). bins and odds: (point,). balances: s, (point, 3).
    """
    totals, scales = table.like(REAL), (4 * width * (1 + width) * odds).astype(np.float32)

    def add_up(bands: NDArray[np.intp], step: int) -> None:
        sample = (np.ascontiguousarray(values[::step]) for values in (bins, balances, scales))
        launch(_gains, len(bands), bands, table, *sample, np.float32(width), totals)

    step = len(bins) // _SCREENING_POINTS
    if step < 2 or table.band_count * LANES < 2 * _FINALISTS:
        add_up(np.arange(table.band_count), 1)
        return np.asarray(restore(totals))
    add_up(np.arange(table.band_count), step)
    values = floats(totals).reshape(-1, LANES)
    values *= step
    ranking = np.argsort(-values.max(1), kind="stable")
    finalists, others = ranking[: _FINALISTS // LANES], ranking[_FINALISTS // LANES :]
    add_up(finalists, 1)
    values[others] = np.minimum(values[others], values[finalists].max(1).min())
    return np.asarray(restore(totals))


def mean_likelihoods(table: Bands, bins: NDArray[np.int32], balances: Singles, width: float) -> Singles:
    """(point,) the mean of L over the directions that fill whole lanes."""
    means = np.empty(len(bins), np.float32)
    launch(_mean_likelihoods, len(bins), table, table.bin_count // LANES, bins, balances, np.float32(width), means)
    return means


@helper
def _likelihood(direction: Lanes, balances: Singles, n: int, width: np.float32) -> Lanes:
    """L/4ε(1 + ε)."""
    apart = splat(np.float32(1) + width + width) - direction[0] * balances[n, 0]
    apart = apart - direction[1] * balances[n, 1] - direction[2] * balances[n, 2]
    return 1.0 / (apart * apart)


@kernel
def _gains(
    first: int,
    end: int,
    bands: NDArray[np.intp],
    table: Lanes,
    bins: NDArray[np.int32],
    balances: Singles,
    scales: Singles,
    width: np.float32,
    totals: Lanes,
) -> None:
    for band in bands[first:end]:
        total, directions = splat(0.0), table[band]
        for start in range(0, len(bins), _FACTORS):
            product = splat(1.0)
            for n in range(start, min(start + _FACTORS, len(bins))):
                product *= 1.0 + scales[n] * _likelihood(directions[bins[n]], balances, n, width)
            total += log(product)
        totals[band] = total


@kernel
def _mean_likelihoods(
    first: int,
    end: int,
    table: Lanes,
    band_count: int,
    bins: NDArray[np.int32],
    balances: Singles,
    width: np.float32,
    means: Singles,
) -> None:
    for n in range(first, end):
        total = splat(0.0)
        for band in range(band_count):
            total += _likelihood(table[band, bins[n]], balances, n, width)
        means[n] = lane_sum(total) * 4 * width * (1 + width) / (band_count * LANES)
