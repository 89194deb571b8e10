"""Triangles between measured directions, for finding what lies between them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree

from barnowl.arrays.directions import Floats, spiral, unit_vectors

# A direction is unmeasured if no measurement is nearer than this angle, or than most are to their own neighbours.
_LEAST_GAP_DEG, _SPACING_QUANTILE = 15.0, 0.9
_FILLER_COUNT = 400  # about 10° apart
_POLE = unit_vectors(10.0, -89.3)  # of the projection: below, where few heads are measured, and on nobody's grid
_PLANE = np.linalg.svd(_POLE[None])[2][1:]


class Mesh:
    """Over unit vectors (direction, 3), which may leave parts of the sphere out, or lie on one ring."""

    def __init__(self, directions: Floats) -> None:
        self._directions, self._tree = directions, KDTree(directions)
        spacing = np.quantile(self._tree.query(directions, 2)[0][:, 1], _SPACING_QUANTILE)
        # Unmeasured parts get corners of no weight, so that no triangle bridges them.
        fillers = spiral(_FILLER_COUNT)
        is_far = self._tree.query(fillers)[0] > max(spacing, np.radians(_LEAST_GAP_DEG))
        self._corners = np.concatenate([directions, fillers[is_far]])
        self._triangles = Delaunay(_projected(self._corners))

    def shares(self, vectors: Floats) -> tuple[NDArray[np.intp], Floats]:
        """For unit vectors (n, 3), three measured directions (n, 3) and their weights (n, 3), which sum to 1.

        Outside the measured part, they make the nearest direction of its edge.
        """
        triangles = self._triangles.find_simplex(_projected(vectors))
        corners = self._triangles.simplices[triangles].astype(np.intp)
        weights = np.einsum("nij,nj->ni", np.linalg.pinv(self._corners[corners].swapaxes(1, 2)), vectors).clip(0)
        weights[(corners >= len(self._directions)) | (triangles < 0)[:, None]] = 0
        is_outside = weights.sum(1) < 1e-6
        corners[is_outside, 0], weights[is_outside, 0] = self._tree.query(vectors[is_outside])[1], 1
        return np.minimum(corners, len(self._directions) - 1), weights / weights.sum(1, keepdims=True)

    def within(self, vectors: Floats) -> Floats:
        """The unit vectors (n, 3), with those outside the measured part moved onto its edge."""
        corners, weights = self.shares(vectors)
        moved = np.einsum("nc,nci->ni", weights, self._directions[corners])
        return np.asarray(moved / np.linalg.norm(moved, axis=1, keepdims=True))


def _projected(vectors: Floats) -> Floats:
    """(n, 2) stereographically, which keeps circles, and so keeps Delaunay's triangles."""
    return np.asarray(vectors @ _PLANE.T / np.maximum(1 - vectors @ _POLE, 1e-9)[:, None])
