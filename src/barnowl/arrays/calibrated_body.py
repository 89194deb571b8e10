"""The physical part of a calibration: microphones in free air, or set in a rounded body."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.arrays.free_field import FreeField

Complexes = NDArray[np.complex64]

# The table of `_shading`. Between its points the phase moves by under 0.15 radians, and by more only near the bright
# spot behind a large sphere. Its end is a sphere of 15 cm radius at 23 kHz; beyond that it is held.
_ANGLE_COUNT, _KA_STEP, _KA_COUNT = 181, 0.25, 257


@dataclass(frozen=True, eq=False)
class Body:
    """Each microphone hears a wave as if it sat on a rigid sphere of its own, tangent to the body there:

        bₘ(u, f) = gₘ·exp(−2πjf·(τₘ(u) + dₘ))·S(θₘ, ka)

    τ is the delay in free air, θ the angle between u and the microphone's normal, and S the sphere's response less
    its own delay in free air. Microphones on one sphere get exactly that sphere's response to a plane wave.

    Attributes:
        normals: (mic, 3) unit vectors out of the body.
        radius_m: 0 for free air.
        nearness: One over the distance in metres, from the origin, at which the array was measured.
        gains: (mic,) g, negative for an inverted microphone.
        delays_s: (mic,) d, those of the channels.
    """

    air: FreeField
    normals: Floats
    radius_m: float
    nearness: float
    gains: Floats
    delays_s: Floats

    def transfer(self, vectors: Floats, frequencies_hz: Floats) -> Complexes:
        """(direction, mic, freq) for unit vectors (direction, 3)."""
        return self.shaded(vectors, frequencies_hz, self.shades(frequencies_hz)) * self.channels(frequencies_hz)

    def channels(self, frequencies_hz: Floats) -> Complexes:
        """(mic, freq) g·exp(−2πjfd)."""
        turns = self.delays_s[:, None] * frequencies_hz
        return np.asarray(self.gains[:, None] * np.exp(-2j * np.pi * turns), np.complex64)

    def shades(self, frequencies_hz: Floats) -> Complexes | None:
        """(θ, freq) S, or None in free air."""
        ka = 2 * np.pi * frequencies_hz * self.radius_m / self.air.speed_of_sound_m_s
        return np.ascontiguousarray(between(_shading(), ka / _KA_STEP).T) if self.radius_m else None

    def shaded(self, vectors: Floats, frequencies_hz: Floats, shades: Complexes | None) -> Complexes:
        """`transfer` without the `channels`."""
        seen = vectors - self.nearness * self.air.positions_m.mean(0)  # from the centre of the microphones in use
        places = np.c_[seen, np.full(len(seen), self.nearness)] / np.linalg.norm(seen, axis=1, keepdims=True)
        transfer = self.air.steering(places, frequencies_hz)
        if shades is not None:
            transfer *= between(shades, np.arccos((vectors @ self.normals.T).clip(-1, 1)) / np.pi * (len(shades) - 1))
        return transfer

    def select(self, mics: list[int]) -> Body:
        return replace(
            self,
            air=self.air.select(mics),
            normals=self.normals[mics],
            gains=self.gains[mics],
            delays_s=self.delays_s[mics],
        )

    def turned(self, rotation: Floats) -> Body:
        return replace(self, air=self.air.turned(rotation), normals=self.normals @ rotation.T)


def between(rows: Complexes, positions: Floats) -> Complexes:
    """(*positions.shape, ...) the rows of a table at fractional positions. Past its end, the last row."""
    held = np.minimum(positions, len(rows) - 1)
    below = np.minimum(held.astype(np.intp), len(rows) - 2)
    lower, values = rows[below], rows[below + 1]
    values -= lower
    parts = values.view(np.float32)
    parts *= (held - below).astype(np.float32).reshape(*below.shape, *[1] * (rows.ndim - 1))
    values += lower
    return np.asarray(values)


@functools.cache
def _shading() -> Complexes:
    """(ka, θ) S = H·exp(−j·ka·cos θ), with the H of `sphere_transfer`."""
    from barnowl.arrays.sphere import sphere_transfer  # its special functions are slow to import

    cosines, ka = np.cos(np.linspace(0, np.pi, _ANGLE_COUNT)), np.arange(_KA_COUNT, dtype=np.float64) * _KA_STEP
    shading = sphere_transfer(cosines, ka, 1 / (2 * np.pi)).T * np.exp(-1j * np.outer(ka, cosines))
    return np.ascontiguousarray(shading, np.complex64)
