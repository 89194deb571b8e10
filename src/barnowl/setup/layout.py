"""An array as points, and the orders of its microphones that sound alike.

An *order* is (mic,): for each microphone, which of the channels is its own.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, far_places, unit_vectors
from barnowl.setup.hearing import Hearing

Order = NDArray[np.intp]

AIR_M_S = 343.0
_THIN_SHARE = 0.15  # an extent this far below the greatest tells too little about a direction
_ALIKE_SHARES = (0.1, 0.3)  # of the width and of the least spacing: how far a symmetry may miss a microphone
# A body's delays stray most from the points' on the horizon, where people are, and a sound array must fit there too.
_SLACK_DEVIATIONS = 3.0
_TABLE_DIRECTIONS = unit_vectors(*np.meshgrid(np.arange(0, 360, 15), [-30, 0, 30, 60])).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class Layout:
    """
    Attributes:
        points_s: (mic, 3) from the centre, in seconds of travel. A far source toward u has the delays −points·u.
        slack_s: How far the array's own delays may stray from that.
    """

    points_s: Floats
    slack_s: float = 0.0

    @staticmethod
    def of(array: Array, hearing: Hearing) -> Layout:
        """A head or a measured array has the points that best explain its steering vectors' delays."""
        if array.positions_m is not None and array.speed_of_sound_m_s is not None:
            return Layout((array.positions_m - array.positions_m.mean(0)) / array.speed_of_sound_m_s)
        places = array.response.snap(far_places(_TABLE_DIRECTIONS))
        steering = array.response.steering(places, hearing.frequencies_hz)
        delays_s = hearing.peak_delays_s(np.exp(1j * np.angle(steering * steering[:, :1].conj())))
        delays_s -= delays_s.mean(1, keepdims=True)
        points_s = -np.linalg.lstsq(places[:, :3], delays_s, rcond=_THIN_SHARE)[0].T
        slack_s = _SLACK_DEVIATIONS * float((delays_s + places[:, :3] @ points_s.T).std())
        return Layout(np.asarray(points_s, np.float64), slack_s)

    def scaled(self, factor: float) -> Layout:
        return replace(self, points_s=self.points_s * factor)

    @cached_property
    def gaps_s(self) -> Floats:
        return np.asarray(np.linalg.norm(self.points_s[:, None] - self.points_s, axis=2))

    @cached_property
    def flattened_s(self) -> Floats:
        """(mic, 1 to 3) along the principal axes in which the array has some extent."""
        left, sizes, _ = np.linalg.svd(self.points_s, full_matrices=False)
        return np.asarray((left * sizes)[:, sizes >= _THIN_SHARE * sizes[0]])

    @cached_property
    def symmetries(self) -> Order:
        """(symmetry, mic) the orders that only turn or mirror the array, the unchanged one first.

        A symmetry is fixed by where it takes up to three microphones that span the array.
        """
        count, gaps_s = len(self.points_s), self.gaps_s
        reach_s = min(_ALIKE_SHARES[0] * gaps_s.max(), _ALIKE_SHARES[1] * gaps_s[np.triu_indices(count, 1)].min())
        radii_s, rest = np.linalg.norm(self.points_s, axis=1), self.points_s
        anchors: list[int] = []
        images: list[list[int]] = [[]]
        while len(anchors) < 3 and (sizes := np.linalg.norm(rest, axis=1)).max() > reach_s / 2:
            anchor = int(sizes.argmax())
            is_alike = np.abs(radii_s - radii_s[anchor]) <= reach_s
            images = [
                [*image, int(mic)]
                for image in images
                for mic in np.flatnonzero(
                    is_alike & (np.abs(gaps_s[:, image] - gaps_s[anchor, anchors]) <= 2 * reach_s).all(1)
                )
            ]
            anchors.append(anchor)
            rest = rest - np.outer(rest @ rest[anchor], rest[anchor]) / sizes[anchor] ** 2
        found = {tuple(range(count))}
        for image in images:
            left, _, right = np.linalg.svd(self.points_s[anchors].T @ self.points_s[image])
            order = np.linalg.norm((self.points_s @ left @ right)[:, None] - self.points_s, axis=2).argmin(1)
            if len(set(order)) == count and np.abs(gaps_s[np.ix_(order, order)] - gaps_s).max() <= 1.5 * reach_s:
                found.add(tuple(order.tolist()))
        return np.array(sorted(found))


def roll_of(order: Order) -> int:
    """The r for which microphone m has channel (m + r) mod M; 0 if the order is no such roll. A pair has none."""
    is_roll = len(order) > 2 and np.array_equal(order, (np.arange(len(order)) + order[0]) % len(order))
    return int(order[0]) if is_roll else 0
