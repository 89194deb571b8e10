"""How a rigid sphere bends a plane wave round itself."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import legendre_p_all, spherical_jn, spherical_yn

from barnowl.arrays.directions import Floats

_SPARE_ORDERS = 12  # past ka·1.1, where the series begins to fall off, these take its terms under 1e-6
_LEAST_KA = 1e-4  # the series is 1 below this, and Bessel's functions have a pole at 0


def sphere_transfer(cosines: Floats, frequencies_hz: Floats, radius_s: float) -> NDArray[np.complex64]:
    """(..., freq) the pressure on the surface, over that at the centre without the sphere (Rayleigh's series):

        H = conj[ (ka)⁻² Σₙ (2n + 1)·(−j)ⁿ⁻¹·Pₙ(cos θ) / h′ₙ(ka) ]

    cosines: of the angle θ between a point of the surface and the source. radius_s: the radius over the speed of sound.
    """
    ka = np.maximum(2 * np.pi * frequencies_hz * radius_s, _LEAST_KA)
    last_orders = (1.1 * ka).astype(int) + _SPARE_ORDERS
    orders, bins = np.nonzero(np.arange(last_orders.max() + 1)[:, None] <= last_orders)
    slope = spherical_jn(orders, ka[bins], derivative=True) + 1j * spherical_yn(orders, ka[bins], derivative=True)
    terms = np.zeros((last_orders.max() + 1, len(ka)), np.complex128)
    terms[orders, bins] = (2 * orders + 1) * (-1j) ** ((orders - 1) % 4) / (slope * ka[bins] ** 2)
    legendre = legendre_p_all(len(terms) - 1, np.clip(cosines, -1, 1))[0]
    return np.asarray(np.tensordot(legendre, terms.conj(), (0, 0)), np.complex64)
