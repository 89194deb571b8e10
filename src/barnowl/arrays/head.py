"""A head with two ears: an array of two microphones whose steering vectors are its HRTFs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats, far_places, spiral, unit_vectors
from barnowl.arrays.free_field import checked_speed
from barnowl.arrays.head_measured import MeasuredEars
from barnowl.arrays.sphere import sphere_transfer
from barnowl.arrays.symmetry import Symmetry
from barnowl.errors import InputError

_RADIUS_RANGE_M = (0.01, 0.5)
_DIFFUSE_COUNT = 150  # directions, whose mean is the diffuse field to within a few hundredths
_DIFFUSE_HZ = np.r_[0:4000:25, 4000:24001:200].astype(float)  # between which it is smooth; above, it is all but white
_EAR_AXES = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])  # left, forward, up


@dataclass(frozen=True)
class SphereEars:
    """Ears at the left and right poles of a rigid sphere, whose radius sound crosses in `radius_s`."""

    radius_s: float
    top_hz = np.inf

    @property
    def gap_s(self) -> float:
        return 3 * self.radius_s

    @property
    def searched(self) -> Floats:
        """Every degree from right to left. All directions on a cone round the ears' axis sound alike."""
        return unit_vectors(np.arange(-90.0, 91))

    def transfer(self, vectors: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
        return sphere_transfer(vectors[:, 1:2] * [1, -1], frequencies_hz, self.radius_s)


@dataclass(frozen=True, eq=False)
class Head:
    """
    Attributes:
        ears: In the head's own frame, the left one first.
        rotation: (3, 3), which turns that frame into the array's.
        order: Which ear each microphone is.
    """

    ears: MeasuredEars | SphereEars
    rotation: Floats = field(default_factory=lambda: np.eye(3))
    order: tuple[int, ...] = (0, 1)

    @staticmethod
    def rigid_sphere(radius_m: float, speed_of_sound_m_s: float = 343.0) -> Head:
        least, most = _RADIUS_RANGE_M
        if not isinstance(radius_m, Real) or not least <= float(radius_m) <= most:
            raise InputError(
                f"The head's radius is {radius_m!r}; expected metres, from {least:g} to {most:g}. "
                "A person's is about 0.0875."
            )
        return Head(SphereEars(radius_m / checked_speed(speed_of_sound_m_s)))

    @property
    def mic_count(self) -> int:
        return len(self.order)

    @property
    def is_measured(self) -> bool:
        return isinstance(self.ears, MeasuredEars)

    @cached_property
    def symmetry(self) -> Symmetry:
        """Its `axis` runs through the ears, toward the left one."""
        axes = _EAR_AXES @ self.rotation.T
        whole = Symmetry("none", axes, np.ones(3), axes[2])
        return whole if self.is_measured else whole.lateral()

    @cached_property
    def gaps_s(self) -> Floats:
        return self.ears.gap_s * (1 - np.eye(self.mic_count))

    @cached_property
    def searched(self) -> Floats:
        """(place, 4) close enough together that one of them stands for any direction that the head knows."""
        return far_places(self.ears.searched @ self.rotation.T)

    def transfer(self, vectors: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """(direction, mic, freq) the HRTFs of unit vectors (direction, 3) in the array's frame."""
        return self.ears.transfer(vectors @ self.rotation, frequencies_hz)[:, self.order]

    def steering(self, places: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
        transfer = self.transfer(places[:, :3], frequencies_hz)
        return np.asarray(transfer / np.sqrt((transfer.real**2 + transfer.imag**2).mean(1, keepdims=True) + 1e-30))

    def diffuse(self, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """The mean of hhᴴ over the sphere, with trace 2."""
        parts = self._diffuse.reshape(-1, len(_DIFFUSE_HZ))
        covariance = np.array([np.interp(frequencies_hz, _DIFFUSE_HZ, part) for part in parts], np.complex64)
        return covariance.reshape(self.mic_count, self.mic_count, -1)

    @cached_property
    def _diffuse(self) -> NDArray[np.complex64]:
        around = spiral(_DIFFUSE_COUNT)[:, [0, 2, 1]]  # evenly spaced along the ears' axis, where phase turns fastest
        transfer = self.ears.transfer(around, _DIFFUSE_HZ)[:, self.order]
        covariance = np.einsum("dif,djf->ijf", transfer, transfer.conj())
        return np.asarray(covariance * (self.mic_count / (np.trace(covariance).real + 1e-30)), np.complex64)

    def snap(self, places: Floats) -> Floats:
        return far_places(places[:, :3])

    def select(self, mics: list[int]) -> Head:
        return replace(self, order=tuple(self.order[mic] for mic in mics))

    def turned(self, rotation: Floats) -> Head:
        return replace(self, rotation=rotation @ self.rotation)
