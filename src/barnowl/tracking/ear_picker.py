"""The clear points of two-eared sound, picked as the frames arrive."""

from __future__ import annotations

from collections import deque

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.ears import Singles
from barnowl.localization.balances import Balances
from barnowl.localization.ear_points import Background, Points, costs_of, points_at, smoothed

MEMORY_S = 3.0
_KEPT_SHARE = 0.12  # of each bin's points: more than in batch, so that a track is heard between onsets too
_REVIEW_EVERY = 8  # casts between fresh looks at the background, once there have been that many


class PointPicker:
    """A point is kept if it is among the clearest that its bin has had lately. Points lag the frames by one."""

    def __init__(self, balances: Balances, step_s: float, own_noise: NDArray[np.complex64] | None) -> None:
        self._balances, self._cast_count = balances, 0
        self._own_noise = None if own_noise is None else Background.of_sample(smoothed(balances.heard(own_noise)))
        self._heard: deque[Singles] = deque(maxlen=round(MEMORY_S / step_s))
        self._before: deque[Singles] = deque(maxlen=self._heard.maxlen)
        self._background: Background
        self._highest_costs: Singles
        self.interrupt()

    def interrupt(self) -> None:
        """The next frames do not follow on from the last, so their start is no onset."""
        self._tail: Singles | None = None
        self._powers = np.full((3, len(self._balances.frequencies_hz)), np.inf, np.float32)

    def pick(self, spectra: NDArray[np.complex64]) -> Points:
        """From the next frames, (frame, ear, freq)."""
        fresh = self._balances.heard(spectra)
        frames = np.concatenate([fresh[:, [0, 0]] if self._tail is None else self._tail, fresh], axis=1)
        heard, self._tail = smoothed(frames)[:, 1:-1], fresh[:, -2:]
        powers = np.concatenate([self._powers, heard[0]])
        before, self._powers = np.maximum(powers[:-3], powers[1:-2]), powers[-3:]
        self._heard.append(heard)
        self._before.append(before)
        if self._cast_count < _REVIEW_EVERY or self._cast_count % _REVIEW_EVERY == 0:
            self._review()
        self._cast_count = self._cast_count + 1 if heard.any() else 0  # digital silence says nothing of the noise
        is_chosen = costs_of(heard, before, self._background) < self._highest_costs
        return points_at(is_chosen, heard, self._background, self._balances)

    def _review(self) -> None:
        heard = np.concatenate(self._heard, axis=1)
        self._background = Background.of(heard, self._own_noise)
        costs = costs_of(heard, np.concatenate(self._before), self._background)
        kept = int(_KEPT_SHARE * len(costs))
        self._highest_costs = np.partition(costs, kept, axis=0)[kept]
