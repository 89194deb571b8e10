"""A microphone array. Stages know it only through its steering vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.directions import Floats, far_places
from barnowl.arrays.free_field import FreeField
from barnowl.arrays.symmetry import Symmetry
from barnowl.errors import InputError
from barnowl.results import Ambiguity

MOST_CHANNELS = 1024  # libsndfile's limit


class Response(Protocol):
    """What a sound from each place looks like at the microphones. `directions.py` defines places."""

    @property
    def mic_count(self) -> int: ...

    @property
    def symmetry(self) -> Symmetry: ...

    @property
    def gaps_s(self) -> Floats:
        """(mic, mic) the longest delay that a source can cause between two microphones."""

    def steering(self, places: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """(place, mic, freq), scaled to ‖b‖² = M."""

    def diffuse(self, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """(mic, mic, freq) the covariance of a diffuse field, with trace M."""

    def snap(self, places: Floats) -> Floats:
        """The nearest places whose steering vectors are known."""

    def select(self, mics: list[int]) -> Response: ...


class Grid(NamedTuple):
    """Places to search."""

    places: Floats  # (place, 4)
    neighbours: NDArray[np.intp]  # (place, neighbour); a place stands in for the neighbours that it lacks


@dataclass(frozen=True, eq=False, repr=False)
class Array:
    """A microphone array. Make one with `barnowl.load_array` or `Array.from_positions`.

    Attributes:
        name: Shown in results.
        channels: Each microphone's channel in a recording, counted from 0. None when a recording holds exactly the
            microphones, in order.
    """

    response: Response
    name: str = "array"
    channels: tuple[int, ...] | None = None

    @staticmethod
    def from_positions(
        positions_m: ArrayLike,
        *,
        name: str = "array",
        channels: Sequence[int] | None = None,
        front: ArrayLike | None = None,
        speed_of_sound_m_s: float = 343.0,
    ) -> Array:
        """An array of omnidirectional microphones at `positions_m`, (mic, 3): x forward, y left, z up.

        `front` is the side on which a flat or straight array reports its sources.
        """
        response = FreeField.checked(positions_m, speed_of_sound_m_s, front)
        if not isinstance(name, str):
            raise InputError(f"The array's name is {name!r}; expected text.")
        return Array(response, name, None if channels is None else _checked_channels(channels, response.mic_count))

    def __repr__(self) -> str:
        return f"<Array {self.name!r}: {self.mic_count} microphones, ambiguity {self.ambiguity!r}>"

    @property
    def mic_count(self) -> int:
        return self.response.mic_count

    @property
    def channel_count(self) -> int:
        """The fewest channels that a recording can have."""
        return self.mic_count if self.channels is None else max(self.channels) + 1

    @property
    def ambiguity(self) -> Ambiguity:
        return self.response.symmetry.ambiguity

    @property
    def positions_m(self) -> Floats | None:
        """(mic, 3), or None for an array known by its transfer functions."""
        return self.response.positions_m if isinstance(self.response, FreeField) else None

    @property
    def speed_of_sound_m_s(self) -> float | None:
        return self.response.speed_of_sound_m_s if isinstance(self.response, FreeField) else None

    def fold(self, vectors: ArrayLike) -> Floats:
        """The direction that results would report for a source at each unit vector (n, 3)."""
        return self.response.symmetry.fold(np.asarray(vectors, np.float64))

    def select(self, mics: list[int]) -> Array:
        """The array of these microphones alone."""
        if mics == list(range(self.mic_count)):
            return self
        channels = self.channels and tuple(self.channels[mic] for mic in mics)
        return replace(self, response=self.response.select(mics), channels=channels)

    def spread_mics(self, count: int) -> list[int]:
        """At most `count` microphones: the first, then each time the one farthest from those chosen."""
        chosen = [0]
        while len(chosen) < min(count, self.mic_count):
            clearance_s = self.response.gaps_s[chosen].min(0).round(9)
            clearance_s[chosen] = -1
            chosen.append(int(clearance_s.argmax()))
        return sorted(chosen)

    def horizon(self, step_deg: float) -> Grid:
        """Far places round the horizontal plane, or as much of it as the array can tell apart."""
        vectors, closed = self.response.symmetry.horizon(step_deg)
        places = self.response.snap(far_places(vectors))
        places = places[np.sort(np.unique(places, axis=0, return_index=True)[1])]
        beside: NDArray[np.intp] = np.add.outer(np.arange(len(places)), np.array([-1, 1]))
        return Grid(places, beside % len(places) if closed else beside.clip(0, len(places) - 1))


def check_array(array: object) -> None:
    if not isinstance(array, Array):
        raise InputError(
            f"The array is a {type(array).__name__}; expected a barnowl.Array. "
            "Make one with barnowl.load_array(path) or barnowl.Array.from_positions(positions_m)."
        )


def _checked_channels(given: Sequence[int], mic_count: int) -> tuple[int, ...]:
    channels = list(given) if isinstance(given, (Sequence, np.ndarray)) else [None]
    if not all(isinstance(c, Integral) and not isinstance(c, bool) and 0 <= int(c) < MOST_CHANNELS for c in channels):
        raise InputError(f"channels is {given!r}; expected a list of whole numbers from 0 to {MOST_CHANNELS - 1}.")
    if len(channels) != mic_count or len(set(channels)) != mic_count:
        raise InputError(
            f"channels is {given!r}; expected a different channel for each of the {mic_count} microphones."
        )
    return tuple(int(channel) for channel in given if channel is not None)
