"""Find which channel belongs to which microphone, by how well each order explains the delays and the spacings.

The cost of an order does not depend on the array's scale. It is the sum of
    for each talker, M·log(1 + mean r²/σ²), where r is what no direction explains of the delays, and
    for each pair, trust·log(1 + (log(measured gap/gap) − log scale)²/σ²).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.setup.arrivals import Arrivals
from barnowl.setup.layout import AIR_M_S, Layout, Order, roll_of
from barnowl.setup.spacings import Spacings

_PLACING_S = 0.0007 / AIR_M_S  # how well microphones are placed
_ECHO_SHARE = 0.012  # of the array's width: how far echoes pull a delay
_CURVE_PER_S = 0.03 * AIR_M_S  # times the width squared: how far the wave of a talker a metre off is from flat
_MANY_MICS, _SOME_MICS, _WIDE_S = (
    12,
    6,
    0.5 / AIR_M_S,
)  # with many, or some in a wide array, the curve is fitted instead
_WIDEST_GAP_S = 0.5 / AIR_M_S  # beyond it, reverberation is coherent only below the band of speech
_FULL_SUPPORT = 150.0
_GAP_ERROR = 0.15  # of the logarithm of a measured gap
_GAP_PARTNERS = 4  # a channel's gaps err together, and count as no more than this many
_PRICE = 1.5  # the fall in cost that each swap, or a roll, must bring
_TELLING = 0.5  # a swap that raises the cost by less is not ruled out
_MOST_SWAPS, _MOST_SWAPS_AFTER_ROLL = 24, 3
_MOST_MICS_FOR_SHUFFLES, _SHUFFLES = 16, 12


@dataclass(frozen=True, eq=False)
class Evidence:
    """What was measured at the channels, against a layout that is about `factor` times too small."""

    layout: Layout
    arrivals: Arrivals
    spacings: Spacings
    factor: float

    @property
    def unchanged(self) -> Order:
        return np.arange(len(self.layout.points_s))

    @property
    def width_s(self) -> float:
        return float(self.layout.gaps_s.max() * self.factor)

    def cost(self, order: Order) -> float:
        return float(self._delay_costs(order) + self._gap_costs(order).sum() / 2)

    def fit(self, order: Order) -> float:
        """From 0 to 1. It is about 0.6 when every error is as large as its σ, and a right array's are smaller."""
        weight = len(order) * self._talker_weights.sum() + self._gap_weights.sum() / 2
        return float(np.exp(-0.75 * self.cost(order) / weight))

    def best_order(self) -> Order:
        """The order of least cost and price, by descent from the given one, its reverse, rolls and shuffles."""
        count = len(self.unchanged)
        rolls = sorted((np.roll(self.unchanged, places) for places in range(1, count)), key=self.cost)
        rng = np.random.default_rng(0)
        shuffles = [rng.permutation(count) for _ in range(_SHUFFLES * (count <= _MOST_MICS_FOR_SHUFFLES))]
        ends = [
            *self._descent(self.unchanged, min(count, _MOST_SWAPS)),
            *(
                end
                for start in (*rolls[:2], self.unchanged[::-1])
                for end in self._descent(start, _MOST_SWAPS_AFTER_ROLL)
            ),
            *(self._descent(shuffle, count)[-1] for shuffle in shuffles),
        ]
        simplest = [min(np.take(end, self.layout.symmetries), key=_steps) for end in dict.fromkeys(map(tuple, ends))]
        return min([self.unchanged, *simplest], key=lambda order: self.cost(order) + _PRICE * _steps(order))

    def untold_swaps(self, order: Order) -> list[tuple[int, int]]:
        """Pairs of microphones whose swap is no symmetry, and would explain this sound as well."""
        swapped, changes = self._swaps(order)
        alike = {tuple(row) for row in order[self.layout.symmetries].tolist()}
        pairs = zip(*np.triu_indices(len(order), 1), swapped.tolist(), changes, strict=True)
        return [(int(a), int(b)) for a, b, row, change in pairs if change < _TELLING and tuple(row) not in alike]

    def _descent(self, order: Order, most_swaps: int) -> list[Order]:
        """The orders on the way, each by the best swap."""
        way = [order]
        for _ in range(most_swaps):
            swapped, changes = self._swaps(way[-1])
            if changes.min() > -_TELLING:
                break
            way.append(swapped[changes.argmin()])
        return way

    def _swaps(self, order: Order) -> tuple[Order, Floats]:
        """(swap, mic) every order that is one swap away, and (swap,) its change in cost, in O(M³) for all."""
        first, second = np.triu_indices(len(order), 1)
        swapped, rows = np.tile(order, (len(first), 1)), np.arange(len(first))
        swapped[rows, first], swapped[rows, second] = order[second], order[first]
        measured, weights = (table[np.ix_(order, order)] for table in (self._log_measured, self._gap_weights))
        # moved[a, b]: the cost of the gaps of microphone a's channel, were it at b and the others where they are
        errors = _gap_cost(measured[:, None] - self._log_gaps) * (1 - np.eye(len(order), dtype=np.float32))
        moved = np.einsum("abm,am->ab", errors, weights)
        change = moved - moved.diagonal()[:, None] + self._gap_costs(order)
        return swapped, (change + change.T)[first, second] + self._delay_costs(swapped) - self._delay_costs(order)

    def _delay_costs(self, orders: Order) -> Floats:
        """(...) for orders (..., mic)."""
        delays = self.arrivals.delays_s[:, orders] / self._delay_error_s
        unexplained = (delays**2).sum(-1) - ((delays @ self._wave_shapes) ** 2).sum(-1)
        count = orders.shape[-1]
        return np.asarray(self._talker_weights @ (count * np.log1p(unexplained / count)))

    def _gap_costs(self, order: Order) -> Floats:
        pairs = np.ix_(order, order)
        return np.asarray(self._gap_weights[pairs] * _gap_cost(self._log_measured[pairs] - self._log_gaps))

    @cached_property
    def _wave_shapes(self) -> Floats:
        """(mic, shape) orthonormal columns that span the delays that a talker can cause."""
        axes = list((self.layout.points_s / self.layout.gaps_s.max()).T)
        if self._fits_curve:
            axes += [a * b - (a * b).mean() for a, b in combinations_with_replacement(axes, 2)]
        shapes, sizes, _ = np.linalg.svd(np.transpose(axes), full_matrices=False)
        return np.asarray(shapes[:, sizes > 0.01 * sizes[0]])

    @cached_property
    def _delay_error_s(self) -> float:
        curve_s = 0 if self._fits_curve else _CURVE_PER_S * self.width_s**2
        return float(np.hypot(_PLACING_S + _ECHO_SHARE * self.width_s + curve_s, self.layout.slack_s))

    @property
    def _fits_curve(self) -> bool:
        return len(self.unchanged) >= (_SOME_MICS if self.width_s > _WIDE_S else _MANY_MICS)

    @cached_property
    def _talker_weights(self) -> Floats:
        return np.minimum(self.arrivals.supports / _FULL_SUPPORT, 1)

    @cached_property
    def _gap_weights(self) -> Floats:
        share = min(1, _GAP_PARTNERS / (len(self.unchanged) - 1)) / (1 + (self.width_s / 2 / _WIDEST_GAP_S) ** 4)
        return (self.spacings.trust * share).astype(np.float32)

    @cached_property
    def _log_measured(self) -> Floats:
        return _relative_logs(self.spacings.gaps_s)

    @cached_property
    def _log_gaps(self) -> Floats:
        return _relative_logs(self.layout.gaps_s)


def _relative_logs(gaps_s: Floats) -> Floats:
    """Less their mean over the pairs, which is the same in every order."""
    logs = np.log(gaps_s.clip(_PLACING_S))
    return np.asarray(logs - logs[np.triu_indices(len(logs), 1)].mean(), np.float32)


def _gap_cost(errors: Floats) -> Floats:
    return np.log1p((errors / _GAP_ERROR) ** 2)


def _steps(order: Order) -> float:
    """How far-fetched an order is: about its swaps, or 1 for a roll or a reversal. Short moves win a tie."""
    moves = np.abs(order - np.arange(len(order)))
    is_reversed = (np.diff(order) < 0).all()
    return 1.0 if roll_of(order) else float((1 if is_reversed else (moves > 0).sum() / 2) + 1e-4 * moves.sum())
