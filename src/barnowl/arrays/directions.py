"""Directions and places: x forward, y left, z up.

A *place* is where a source stands as the array can tell it: (x, y, z, nearness), a unit vector toward the source
and one over its distance in metres. A nearness of 0 is a plane wave.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.errors import InputError

Floats = NDArray[np.float64]

_QUATERNION_SLACK = 0.1  # in its squared length: rounding passes, and angles in place of a quaternion do not
_MATRIX_SLACK = 0.02  # entries with two decimals pass


def unit_vectors(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> Floats:
    """(..., 3) from azimuth, counter-clockwise from +x, and elevation, up from the xy-plane."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=-1)


def spiral(count: int) -> Floats:
    """(count, 3) unit vectors spread evenly over the sphere, each a golden angle round from the one below."""
    turn = np.arange(count)
    return unit_vectors(turn * 137.50776405, np.degrees(np.arcsin((2 * turn + 1) / count - 1)))


def angles_deg(vectors: Floats) -> Floats:
    """(..., 2) azimuth in (-180, 180] and elevation of vectors (..., 3) or places (..., 4)."""
    angles = [angles_of(*vector) for vector in vectors[..., :3].reshape(-1, 3).tolist()]
    return np.array(angles, np.float64).reshape(*vectors.shape[:-1], 2)


def angles_of(x: float, y: float, z: float) -> tuple[float, float]:
    """The azimuth and elevation of one vector, in degrees."""
    azimuth, elevation = _rounded_deg(math.atan2(y, x)), _rounded_deg(math.atan2(z, math.hypot(x, y)))
    return 180.0 if azimuth <= -180 else azimuth, elevation


def _rounded_deg(radians: float) -> float:
    """To a billionth of a degree, and never −0."""
    return round(math.degrees(radians) * 1e9) / 1e9


def angle_between_deg(a: Floats, b: Floats) -> Floats:
    """(A, B) angles between the directions of a (A, 3 or 4) and of b (B, 3 or 4)."""
    cosine = np.einsum("ai,bi->ab", a[:, :3], b[:, :3])
    return np.asarray(np.degrees(np.arccos(cosine.clip(-1, 1))))


def far_places(vectors: Floats) -> Floats:
    """(..., 4) places of plane waves from the unit vectors (..., 3)."""
    return np.concatenate([vectors, np.zeros_like(vectors[..., :1])], axis=-1)


def rotation_of(quaternion: ArrayLike) -> Floats:
    """The (3, 3) matrix of a user's unit quaternion (x, y, z, w)."""
    try:
        x, y, z, w = np.asarray(quaternion, np.float64).tolist()
        squared = x * x + y * y + z * z + w * w
    except (TypeError, ValueError):
        squared = 0.0
    if not abs(squared - 1) < _QUATERNION_SLACK:
        raise InputError(f"The orientation is {quaternion!r}; expected a quaternion (x, y, z, w) of length 1.")
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.asarray(np.eye(3) + 2 / squared * (w * cross + cross @ cross))


def mounting_rotation(yaw_deg: float | None, rotation: ArrayLike | None) -> Floats:
    """The (3, 3) matrix of a user's yaw, or of a rotation given as a matrix or a quaternion (x, y, z, w)."""
    if (yaw_deg is None) == (rotation is None):
        raise InputError("A mounting is either yaw_deg or a full rotation. Give one of them.")
    if rotation is None:
        yaw = finite_numbers("yaw_deg", yaw_deg)
        if yaw.shape != ():
            raise InputError(f"yaw_deg is {yaw_deg!r}; expected one angle in degrees.")
        return np.stack([unit_vectors(yaw), unit_vectors(yaw + 90), [0, 0, 1]], axis=1)
    given = finite_numbers("rotation", rotation)
    if given.shape == (4,):
        return rotation_of(given.tolist())
    if given.shape != (3, 3) or np.abs(given.T @ given - np.eye(3)).max() > _MATRIX_SLACK or np.linalg.det(given) < 0:
        raise InputError(
            f"rotation is {given.tolist()}; expected a quaternion (x, y, z, w), or a 3 × 3 matrix that only turns: "
            "its columns are the array's x, y and z axes as the robot sees them."
        )
    left, _, right = np.linalg.svd(given)
    return np.asarray(left @ right)


def finite_numbers(name: str, given: ArrayLike | None) -> Floats:
    """A user's number, or nested lists of them."""
    try:
        values = np.array(given)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length; expected [x, y, z] in each.") from None
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must hold only finite numbers, but is {np.array2string(values, threshold=12)}.")
    return values.astype(np.float64)


def checked_direction(name: str, given: ArrayLike) -> Floats:
    """The unit vector along a user's [x, y, z]."""
    vector = finite_numbers(name, given)
    if vector.shape != (3,) or not vector.any():
        raise InputError(f"{name} is {given!r}; expected a direction [x, y, z] that is not zero.")
    vector /= np.abs(vector).max()
    return np.asarray(vector / np.linalg.norm(vector))
