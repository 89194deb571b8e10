"""Tell whether an array's positions have the wrong scale.

Delays longer than the array allows prove that it is larger. Short ones prove nothing for a flat or straight array,
whose talker may stand broadside, so there the spacings that the reverberation shows must agree.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from barnowl.setup.arrivals import Arrivals
from barnowl.setup.layout import Layout, Order
from barnowl.setup.spacings import Spacings

_USUAL_FACTORS = np.array([0.01, 0.1, 0.5, 2.0, 10.0, 100.0])  # units, and a radius taken for a diameter
_USUAL_WITHIN = 1.4
_LONG_REACH = 1.45  # sound that bends round a solid body takes up to about 1.3 times as long
_FULL_REACH = 1.1  # a little over what a right array gives
_SHORT_REACH = 0.62  # half the size gives at most 0.5
_USUAL_REACH = 0.9  # of a talker a little above a flat array
_TINY_REACH = 0.12  # two talkers are hardly ever both within 7° of a flat array's axis
_WIDE_RATIO, _NARROW_RATIO, _TINY_RATIO = 1.7, 0.8, 0.3
_GOOD_TRUST, _SOME_TRUST = 0.35, 0.15
_GOOD_BIAS, _SOME_BIAS = 1.08, 1.3  # noise makes spacings seem wider, the more so in a dry room
# The misfit at the measured scale over that at the given one: where the delays point the same way, and where not.
_BETTER, _FAR_BETTER = 0.99, 0.85
_FIRM_SHARE = 0.25  # of the first talker's support


@dataclass(frozen=True)
class Scale:
    """
    Attributes:
        factor: What the positions must be multiplied by; 1 if nothing speaks against them.
        is_open: Whether the array may be half the size or less, for all that this sound tells.
    """

    factor: float = 1.0
    is_open: bool = False

    @property
    def is_usual(self) -> bool:
        return self.factor in _USUAL_FACTORS


def rough_factor(layout: Layout, arrivals: Arrivals, spacings: Spacings) -> float:
    """The scale as far as it shows in any order of the channels."""
    ratio, trust = _spacing_ratio(layout, spacings)
    least = np.ptp(arrivals.delays_s[0]) / layout.gaps_s.max()
    return float(max(ratio / _GOOD_BIAS if trust > _GOOD_TRUST else 1.0, least))


def scale_of(layout: Layout, arrivals: Arrivals, spacings: Spacings, order: Order) -> Scale:
    is_firm = arrivals.supports >= _FIRM_SHARE * arrivals.supports[0]
    directions = np.linalg.lstsq(layout.flattened_s, arrivals.delays_s[is_firm][:, order].T)[0]
    # A talker's reach is the length of the vector that explains its delays: 1 in the array's plane or along its line.
    reaches = np.linalg.norm(directions, axis=0)
    if len(directions) == 3:
        return Scale() if _SHORT_REACH < reaches[0] < _LONG_REACH else _usual(reaches[0])
    reach, (ratio, trust) = reaches.max(), _spacing_ratio(layout, spacings)
    is_trusted = trust > _GOOD_TRUST
    measured = ratio / (_GOOD_BIAS if is_trusted else _SOME_BIAS)
    if reaches[0] > _LONG_REACH or (reach > _LONG_REACH and not is_trusted):
        least = reaches[0] if is_trusted else reach / _USUAL_REACH
        is_only_bound = is_trusted or (len(directions) == 1 and trust > _SOME_TRUST)
        return _usual(max(measured, least) if is_only_bound else least)
    if len(directions) == 2 and len(reaches) > 1 and reach < _TINY_REACH and ratio < _TINY_RATIO:
        return _usual(max(measured, reach))
    is_wide = ratio > _WIDE_RATIO and is_trusted
    is_narrow = reach < _SHORT_REACH and ratio < _NARROW_RATIO and trust > _SOME_TRUST
    if len(order) == 2:  # One pair cannot tell reverberation from direct sound.
        return Scale(is_open=bool(reach < _SHORT_REACH))
    if is_wide or is_narrow:
        gaps_s = layout.gaps_s[np.ix_(np.argsort(order), np.argsort(order))]
        needed = _BETTER if is_narrow or reach > _FULL_REACH else _FAR_BETTER
        if spacings.misfit(gaps_s * ratio) < needed * spacings.misfit(gaps_s * _GOOD_BIAS):
            return _usual(max(measured, reach))
    return Scale(is_open=bool(reach < _SHORT_REACH and not (is_trusted and ratio > _NARROW_RATIO)))


def _spacing_ratio(layout: Layout, spacings: Spacings) -> tuple[float, float]:
    """The typical measured gap over the layout's, with both sorted, and the typical trust."""
    pairs = np.triu_indices(len(layout.gaps_s), 1)
    ratios = np.sort(spacings.gaps_s[pairs]) / np.sort(layout.gaps_s[pairs])
    return float(np.median(ratios)), float(np.median(spacings.trust[pairs]))


def _usual(factor: float) -> Scale:
    misses = np.abs(np.log(_USUAL_FACTORS / max(factor, 1e-6)))
    is_near = misses.min() < np.log(_USUAL_WITHIN)
    return Scale(float(_USUAL_FACTORS[misses.argmin()] if is_near else f"{factor:.2g}"))
