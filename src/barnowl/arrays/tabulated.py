"""Steering vectors from a table of transfer functions, such as measured ones.

Each is taken apart as b(u, f) = r(u, f)·exp(2πjf·τ(u)). The delays τ are those of the positions that fit the table
best, and hold for any direction. The rest r, which the body and the capsules add, changes slowly and is interpolated.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.delays import delayed
from barnowl.arrays.directions import Floats, checked_direction, far_places, spiral
from barnowl.arrays.symmetry import Symmetry
from barnowl.arrays.table_shape import Shape, phase_turns, shape_of

Spectra = NDArray[np.complex64]

_TRUSTED_SHARE = 0.93  # of the table's band; the converters that measured it filtered the rest
_BLENDED = 3  # directions round each place
_DIFFUSE_DIRECTIONS = 500


@dataclass(frozen=True, eq=False)
class Tabulated:
    """`transfer` is (direction, mic, freq), for the unit vectors `directions` and the rising `frequencies_hz`.

    Those must be close enough that the phase between two microphones moves by well under a radian from one to the next.
    """

    directions: Floats
    frequencies_hz: Floats
    transfer: Spectra
    front: Floats | None = None

    @property
    def mic_count(self) -> int:
        return int(self.transfer.shape[1])

    @property
    def symmetry(self) -> Symmetry:
        return self._shape.symmetry

    @property
    def top_hz(self) -> float:
        """Above this the table is not to be trusted with a direction."""
        return _TRUSTED_SHARE * float(self.frequencies_hz[-1])

    @cached_property
    def gaps_s(self) -> Floats:
        """From the slope of each pair's phase over frequency."""
        turns, radian_s = phase_turns(_unit(self.transfer), self.frequencies_hz)
        return np.asarray(np.abs(np.angle(turns @ turns.conj().swapaxes(1, 2))).max(0) * radian_s, np.float64)

    def steering(self, places: Floats, frequencies_hz: Floats) -> Spectra:
        """Above the table's frequencies, from the delays alone."""
        directions = self.snap(places)[:, :3]
        rest = self._at(self._rest_toward(directions), frequencies_hz, 1)
        return _unit(rest * self._delayed(directions, frequencies_hz))

    def diffuse(self, frequencies_hz: Floats) -> Spectra:
        """The mean of bbᴴ over the sphere, and Γᵢⱼ = sinc(2f·τᵢⱼ) above the table."""
        above = np.sinc(2 * self.gaps_s[..., None] * frequencies_hz).astype(np.complex64)
        return self._at(self._diffuse, frequencies_hz, above)

    def snap(self, places: Floats) -> Floats:
        """Any direction will do where the delays are known; else only the table's own."""
        if self._shape.is_known:
            return far_places(places[:, :3])
        return far_places(self.directions[(places[:, :3] @ self.directions.T).argmax(1)])

    def select(self, mics: list[int]) -> Tabulated:
        return replace(self, transfer=self.transfer[:, mics])

    def facing(self, front: ArrayLike) -> Tabulated:
        """With sources reported on the side that a user gives."""
        side = checked_direction("front", front)
        response = replace(self, front=side)
        response.symmetry.check_front(side)
        return response

    def turned(self, rotation: Floats) -> Tabulated:
        front = None if self.symmetry.ambiguity == "none" else rotation @ self.symmetry.front
        return replace(self, directions=self.directions @ rotation.T, front=front)

    @cached_property
    def _shape(self) -> Shape:
        return shape_of(self.directions, self.frequencies_hz, _unit(self.transfer), self.front)

    @cached_property
    def _rest(self) -> Spectra:
        """(direction, mic, freq), without the phase that all microphones share from one bin to the next."""
        rest = _unit(self.transfer) * self._delayed(self.directions, self.frequencies_hz).conj()
        turns = np.angle((rest[..., 1:] * rest[..., :-1].conj()).sum(1, keepdims=True))
        rest[..., 1:] *= np.exp(-1j * turns.cumsum(-1))
        return rest

    @cached_property
    def _diffuse(self) -> Spectra:
        total = np.zeros((len(self.frequencies_hz), self.mic_count, self.mic_count), np.complex64)
        for part in np.array_split(far_places(spiral(_DIFFUSE_DIRECTIONS)), 10):
            by_bin = self.steering(part, self.frequencies_hz).T
            total += by_bin @ by_bin.conj().swapaxes(1, 2)
        return np.asarray(np.moveaxis(total, 0, -1) / _DIFFUSE_DIRECTIONS)

    def _delayed(self, directions: Floats, frequencies_hz: Floats) -> Spectra:
        leads_s = directions @ self._shape.offsets_s.T + self._shape.common_s
        return delayed(-leads_s, frequencies_hz)

    def _rest_toward(self, directions: Floats) -> Spectra:
        """From the table's directions that the array sees nearest, on the reported side, by inverse distance."""
        symmetry = self.symmetry
        wanted, known = symmetry.spots(directions), symmetry.spots(self.directions)
        squared = (wanted**2).sum(1)[:, None] - 2 * wanted @ known.T + (known**2).sum(1)
        if symmetry.ambiguity != "none":
            squared += self.directions @ symmetry.front < -0.1
        nearest = np.argsort(squared, axis=1)[:, :_BLENDED]
        weights = 1 / np.sqrt(np.take_along_axis(squared, nearest, 1).clip(1e-12)).astype(np.float32)
        first = self._rest[nearest[:, 0]]
        blend = first * weights[:, :1, None]
        for rows, weight in zip(nearest.T[1:], weights.T[1:], strict=True):
            agreement = (first * self._rest[rows].conj()).sum(1, keepdims=True)
            blend += self._rest[rows] * (agreement * (weight[:, None, None] / (np.abs(agreement) + 1e-20)))
        return _unit(blend)

    def _at(self, table: Spectra, frequencies_hz: Floats, above: Spectra | int) -> Spectra:
        """(..., freq) interpolated from the table's frequencies."""
        position = np.interp(frequencies_hz, self.frequencies_hz, np.arange(len(self.frequencies_hz)))
        below = np.minimum(position.astype(int), len(self.frequencies_hz) - 2)
        lower, share = table[..., below], (position - below).astype(np.float32)
        inside = lower + share * (table[..., below + 1] - lower)
        return np.asarray(np.where(frequencies_hz > self.frequencies_hz[-1], above, inside), np.complex64)


def _unit(spectra: Spectra) -> Spectra:
    """(direction, mic, freq) scaled to ‖b‖² = M; a silent bin becomes ones."""
    size = np.abs(spectra).max(1, keepdims=True)
    scaled = np.divide(spectra, size, out=np.ones(spectra.shape, np.complex64), where=size > 1e-30)
    return np.asarray(scaled / np.sqrt((scaled.real**2 + scaled.imag**2).mean(1, keepdims=True)))
