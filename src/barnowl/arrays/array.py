"""A microphone array. Stages know it only through its steering vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.device import Device, Notes
from barnowl.arrays.directions import Floats, far_places, mounting_rotation
from barnowl.arrays.free_field import FreeField
from barnowl.arrays.sectors import Coverage, Sector
from barnowl.arrays.symmetry import Symmetry
from barnowl.errors import InputError
from barnowl.results import Ambiguity, Frame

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

    def turned(self, rotation: Floats) -> Response:
        """The same microphones in another frame, in which a direction u of this one is `rotation @ u`."""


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
        frame: What the axes are fixed to: "array", or "robot" once it is `mounted`.
        sectors: Only sources in one of these are reported. With none, all are.
        playback_channels: The recording's loopback channels, which hold what the loudspeaker plays.
        device: The board's stream, where it is known.
    """

    response: Response
    name: str = "array"
    channels: tuple[int, ...] | None = None
    frame: Frame = "array"
    sectors: tuple[Sector, ...] = ()
    playback_channels: tuple[int, ...] = ()
    device: Device | None = None
    notes: Notes = field(default_factory=Notes)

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
        return Array(response, _checked_name(name)).with_channels(channels)

    @staticmethod
    def from_head_radius(
        radius_m: float, *, name: str = "head", channels: Sequence[int] | None = None, speed_of_sound_m_s: float = 343.0
    ) -> Array:
        """Two ears, the left one first, on a rigid sphere that faces +x."""
        from barnowl.arrays.head import Head  # its special functions are slow to import

        return Array(Head.rigid_sphere(radius_m, speed_of_sound_m_s), _checked_name(name)).with_channels(channels)

    def with_channels(self, channels: Sequence[int] | None, playback_channels: Sequence[int] = ()) -> Array:
        """The same microphones on these channels of a recording, beside these loopback channels."""
        mics = None if channels is None else _checked_channels("channels", channels)
        if mics is not None and not len(mics) == len(set(mics)) == self.mic_count:
            raise InputError(
                f"channels is {channels!r}; expected a different channel for each of the {self.mic_count} microphones."
            )
        playback = _checked_channels("playback_channels", playback_channels)
        if playback and mics is None:
            mics = tuple(range(self.mic_count))
        if len({*playback} - {*(mics or ())}) < len(playback):
            raise InputError(
                f"playback_channels is {list(playback)}; expected channels that differ from each other and from the "
                f"microphones', {list(mics or ())}. All are counted from 0."
            )
        return replace(self, channels=mics, playback_channels=playback)

    def mounted(self, *, yaw_deg: float | None = None, rotation: ArrayLike | None = None) -> Array:
        """The array on a robot, with results in the robot's frame. Its sectors turn with it.

        yaw_deg: The robot's azimuth of the array's +x. rotation: In place of that, a quaternion (x, y, z, w) or a
        (3, 3) matrix that turns the array's directions into the robot's.
        """
        matrix = mounting_rotation(yaw_deg, rotation)
        sectors = tuple(part for sector in self.sectors for part in sector.turned(matrix))
        return replace(self, response=self.response.turned(matrix), frame="robot", sectors=sectors)

    def realigned(self, yaw_deg: float) -> Array:
        """`mounted` at a yaw that was measured. A range of azimuths says where round the robot sources are wanted,
        and stays; cones alone, as in ODAS's files, say where the board faces, and turn."""
        matrix = mounting_rotation(yaw_deg, None)
        sectors = (part for s in self.sectors for part in ([s] if s.width_deg < 360 else s.turned(matrix)))
        return replace(self.mounted(yaw_deg=yaw_deg), sectors=tuple(sectors))

    def within(self, *sectors: Sector) -> Array:
        """The array that reports only sources in these sectors, in place of those that it had."""
        if not all(isinstance(sector, Sector) for sector in sectors):
            raise InputError(f"The sectors are {sectors!r}; expected such as barnowl.Sector(azimuth_deg=(-60, 60)).")
        limited = replace(self, sectors=sectors)
        limited.covers([1, 0, 0])  # refuses sectors that hold nothing
        return limited

    def __repr__(self) -> str:
        return f"<Array {self.name!r}: {self.mic_count} microphones, ambiguity {self.ambiguity!r}>"

    @cached_property
    def mic_count(self) -> int:
        return self.response.mic_count

    @cached_property
    def channel_count(self) -> int:
        """The fewest channels that a recording can have."""
        return self.mic_count if self.channels is None else max(self.channels) + 1

    @property
    def stream_channel_count(self) -> int:
        """The channels that its board delivers, as far as is known: with the loopbacks, and any that it leaves out."""
        known = self.device.channel_count if self.device else None
        return max(known or 0, self.channel_count, *(channel + 1 for channel in self.playback_channels))

    @property
    def ambiguity(self) -> Ambiguity:
        return self.response.symmetry.ambiguity

    @property
    def untested_ambiguity(self) -> Ambiguity:
        """Of a direction that nothing has checked against a head's finer cues."""
        return "front-back" if hasattr(self.response, "ears") and self.ambiguity == "none" else self.ambiguity

    @property
    def positions_m(self) -> Floats | None:
        """(mic, 3), or None for an array known by its transfer functions."""
        return self.response.positions_m if isinstance(self.response, FreeField) else None

    @property
    def speed_of_sound_m_s(self) -> float | None:
        return self.response.speed_of_sound_m_s if isinstance(self.response, FreeField) else None

    @property
    def top_hz(self) -> float:
        """The highest frequency whose steering vectors are known well enough to find directions by."""
        return float(getattr(self.response, "top_hz", np.inf))

    def fold(self, vectors: ArrayLike) -> Floats:
        """The direction that results would report for a source at each unit vector (n, 3)."""
        return self.response.symmetry.fold(np.asarray(vectors, np.float64))

    def covers(self, vectors: ArrayLike, ambiguity: Ambiguity | None = None) -> NDArray[np.bool_]:
        """(n,) whether each unit vector (n, 3), or a direction that the array cannot tell from it, is in a sector.

        ambiguity: The source's own. Of one that is "front-back", only the angle to the left or right is known.
        """
        directions = np.asarray(vectors, np.float64).reshape(-1, 3)
        if not self.sectors:
            return np.ones(len(directions), bool)
        return (self._lateral_coverage if ambiguity == "front-back" else self._coverage).covers(directions)

    def on_covered_side(self, vectors: ArrayLike, ambiguity: Ambiguity | None = None) -> Floats:
        """`fold`, but in a sector where a direction that sounds the same lies in one. The last step before a result."""
        directions = np.asarray(vectors, np.float64).reshape(-1, 3)
        if not self.sectors:
            return self.fold(directions)
        sides = self._coverage.on_covered_side(directions)
        if ambiguity == "front-back" and (moves := self.covers(sides, ambiguity) & ~self.covers(sides)).any():
            return np.where(moves[:, None], self._lateral_coverage.on_covered_side(sides), sides)
        return sides

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.sectors, self.response.symmetry)

    @cached_property
    def _lateral_coverage(self) -> Coverage:
        return Coverage(self.sectors, self.response.symmetry.lateral())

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


def _checked_name(name: str) -> str:
    if not isinstance(name, str):
        raise InputError(f"The array's name is {name!r}; expected text.")
    return name


def _checked_channels(name: str, given: Sequence[int]) -> tuple[int, ...]:
    channels = list(given) if isinstance(given, (Sequence, np.ndarray)) else [None]
    if not all(isinstance(c, Integral) and not isinstance(c, bool) and 0 <= int(c) < MOST_CHANNELS for c in channels):
        raise InputError(f"{name} is {given!r}; expected a list of whole numbers from 0 to {MOST_CHANNELS - 1}.")
    return tuple(int(channel) for channel in given)
