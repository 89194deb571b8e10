"""Steering vectors from a table of transfer functions, such as measured ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats, angle_between_deg, far_places
from barnowl.arrays.symmetry import Symmetry

_SLOPE_BAND_HZ = (300.0, 4000.0)  # where delays are read off the table: microphones and bodies behave well here


@dataclass(frozen=True, eq=False)
class Tabulated:
    """`transfer` is (direction, mic, freq), for the unit vectors `directions` and the rising `frequencies_hz`.

    Those must be close enough that the phase between two microphones moves by well under a radian from one to the next.
    """

    directions: Floats
    frequencies_hz: Floats
    transfer: NDArray[np.complex64]

    @property
    def mic_count(self) -> int:
        return int(self.transfer.shape[1])

    @property
    def symmetry(self) -> Symmetry:
        return Symmetry.none()

    @cached_property
    def gaps_s(self) -> Floats:
        """From the slope of each pair's phase over frequency."""
        band = (self.frequencies_hz >= _SLOPE_BAND_HZ[0]) & (self.frequencies_hz <= _SLOPE_BAND_HZ[1])
        transfer = self.transfer[..., band]
        turn = transfer[..., 1:] * transfer[..., :-1].conj()
        radians_per_bin = np.abs(np.angle(np.einsum("dif,djf->dij", turn, turn.conj()))).max(0)
        return np.asarray(radians_per_bin / (2 * np.pi * np.diff(self.frequencies_hz[band]).mean()), np.float64)

    def steering(self, places: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """The nearest direction's transfer functions, interpolated over frequency."""
        position = np.interp(frequencies_hz, self.frequencies_hz, np.arange(len(self.frequencies_hz)))
        below = np.minimum(position.astype(int), len(self.frequencies_hz) - 2)
        rows = self.transfer[self._nearest(places)]
        lower, upper, share = rows[..., below], rows[..., below + 1], (position - below).astype(np.float32)
        upper = upper * np.exp(-1j * np.angle((upper * lower.conj()).sum(1, keepdims=True)))  # drop the common delay
        steering = lower + share * (upper - lower)
        size = np.sqrt((np.abs(steering) ** 2).mean(1, keepdims=True))
        return np.asarray(np.divide(steering, size, out=np.ones(steering.shape, np.complex64), where=size > 0))

    def diffuse(self, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """The mean of bbᴴ over the table's directions."""
        by_bin = self.steering(far_places(self.directions), frequencies_hz).T
        return np.asarray(np.moveaxis(by_bin @ by_bin.conj().swapaxes(1, 2), 0, -1) / len(self.directions))

    def snap(self, places: Floats) -> Floats:
        return far_places(self.directions[self._nearest(places)])

    def select(self, mics: list[int]) -> Tabulated:
        return replace(self, transfer=self.transfer[:, mics])

    def turned(self, rotation: Floats) -> Tabulated:
        return replace(self, directions=self.directions @ rotation.T)

    def _nearest(self, places: Floats) -> NDArray[np.intp]:
        return np.asarray(angle_between_deg(places, self.directions).argmin(1))
