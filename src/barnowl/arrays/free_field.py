"""Steering vectors of omnidirectional microphones in free air."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.delays import delayed
from barnowl.arrays.directions import Floats, checked_direction, finite_numbers
from barnowl.arrays.symmetry import Symmetry
from barnowl.errors import InputError

LEAST_MICS, MOST_MICS = 2, 64
_CLOSEST_M = 0.001  # no two capsules fit closer
_WIDEST_M = 5.0  # wider arrays are nearly always a mistake of units
_SPEED_RANGE_M_S = (100.0, 2000.0)  # from heavy gases to sea water


@dataclass(frozen=True, eq=False)
class FreeField:
    positions_m: Floats
    speed_of_sound_m_s: float
    front: Floats | None

    @staticmethod
    def checked(positions_m: ArrayLike, speed_of_sound_m_s: float, front: ArrayLike | None) -> FreeField:
        """Build from a user's values, naming what is wrong with them."""
        speed = checked_speed(speed_of_sound_m_s)
        return FreeField(_checked_positions(positions_m), speed, None).facing(front)

    @property
    def mic_count(self) -> int:
        return len(self.positions_m)

    @cached_property
    def symmetry(self) -> Symmetry:
        return Symmetry.of_positions(self.positions_m, self.front)

    @cached_property
    def gaps_s(self) -> Floats:
        return _distances_m(self.positions_m) / self.speed_of_sound_m_s

    @cached_property
    def _from_centre(self) -> tuple[Floats, Floats]:
        """The microphones' offsets r (mic, 3), and ‖r‖²."""
        offsets_m = self.positions_m - self.positions_m.mean(0)
        return offsets_m, (offsets_m**2).sum(1)

    def steering(self, places: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """b = exp(−2πjfτ), where τ is the delay at each microphone after the array's centre."""
        (offsets_m, squares_m2), nearness = self._from_centre, places[:, 3:]
        # ‖u/n − r‖ − 1/n, arranged to hold for n = 0 too
        excess = nearness * squares_m2 - 2 * np.einsum("di,mi->dm", places[:, :3], offsets_m)
        delays_s = excess / (np.sqrt(np.maximum(1 + nearness * excess, 0)) + 1) / self.speed_of_sound_m_s
        return delayed(delays_s, frequencies_hz)

    def diffuse(self, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """Γᵢⱼ = sinc(2f·dᵢⱼ/c)."""
        return np.sinc(2 * self.gaps_s[..., None] * frequencies_hz).astype(np.complex64)

    def snap(self, places: Floats) -> Floats:
        return places

    def select(self, mics: list[int]) -> FreeField:
        return replace(self, positions_m=self.positions_m[mics])

    def facing(self, front: ArrayLike | None) -> FreeField:
        """With sources reported on the side that a user gives; None for the default."""
        response = replace(self, front=None if front is None else checked_direction("front", front))
        if response.front is not None:
            response.symmetry.check_front(response.front)
        return response

    def turned(self, rotation: Floats) -> FreeField:
        """Sources stay on the same side of the board, though the default front would now be another."""
        positions_m, side = self.positions_m @ rotation.T, rotation @ self.symmetry.front
        positions_m.flags.writeable = False
        turned = replace(self, positions_m=positions_m, front=None if self.front is None else rotation @ self.front)
        keeps_side = turned.symmetry.ambiguity == "none" or np.allclose(turned.symmetry.front, side)
        return turned if keeps_side else replace(turned, front=side)


def checked_speed(speed_of_sound_m_s: float) -> float:
    speed = finite_numbers("speed_of_sound_m_s", speed_of_sound_m_s)
    if speed.shape != () or not _SPEED_RANGE_M_S[0] <= speed <= _SPEED_RANGE_M_S[1]:
        raise InputError(
            f"speed_of_sound_m_s is {speed_of_sound_m_s!r}; expected metres per second, from "
            f"{_SPEED_RANGE_M_S[0]:g} to {_SPEED_RANGE_M_S[1]:g} (343 in air)."
        )
    return float(speed)


def check_mic_count(count: int) -> None:
    if not LEAST_MICS <= count <= MOST_MICS:
        raise InputError(f"The array has {count} microphones; expected {LEAST_MICS} to {MOST_MICS}.")


def _distances_m(positions_m: Floats) -> Floats:
    return np.asarray(np.linalg.norm(positions_m[:, None] - positions_m, axis=-1))


def _checked_positions(given: ArrayLike) -> Floats:
    positions_m = finite_numbers("positions_m", given)
    if positions_m.ndim != 2 or positions_m.shape[1] != 3:
        hint = "Give [x, y, z] for each microphone, with z = 0 for a flat array."
        if positions_m.ndim == 2 and len(positions_m) == 3:
            hint = "If it is (3, mic), it is transposed: pass positions_m.T. " + hint
        raise InputError(f"positions_m has shape {positions_m.shape}; expected (mic, 3). {hint}")
    check_mic_count(len(positions_m))
    distances_m = _distances_m(positions_m.clip(-1e100, 1e100))
    if distances_m.max() > _WIDEST_M:
        raise InputError(
            f"The array is {distances_m.max():g} m across; expected at most {_WIDEST_M:g} m. "
            "Positions are in metres: are these in millimetres or centimetres?"
        )
    first, second = np.nonzero(np.triu(distances_m < _CLOSEST_M, 1))
    if len(first):
        raise InputError(
            f"Microphones {first[0]} and {second[0]} are coincident: both are within {_CLOSEST_M * 1000:g} mm of "
            f"{positions_m[first[0]].tolist()}. Give each its own position, in metres."
        )
    positions_m.flags.writeable = False
    return positions_m
