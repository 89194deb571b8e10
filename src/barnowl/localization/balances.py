"""What two ears hear of a direction at one frequency: how the sound is balanced between them.

The Stokes parameters of x = (x₁, x₂) are its power E = |x₁|² + |x₂|², and s = (|x₁|² − |x₂|², 2 Re x₁x̄₂, 2 Im x₁x̄₂).
Scaled to length 1, s is the *balance*: a point on a sphere whose latitude is the difference in level, and whose
longitude is that in phase. Sound from one direction has ‖s‖ = E, and a mixture less.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.arrays.head import Head
from barnowl.kernels.bands import Bands, prepare
from barnowl.kernels.ears import Singles
from barnowl.kernels.hermitian import whitener
from barnowl.kernels.tensors import TINY, identity, squared_magnitude
from barnowl.localization.beams import USABLE_SHARE_OF_RATE
from barnowl.stft import Stft

BAND_HZ = (200.0, 11_000.0)  # in which a head shapes speech by its direction
WINDOW_S, OVERLAP = 0.0232, 2  # 1024 samples at 44.1 kHz; a longer one holds more of a room
_UNCORRELATED_SHARE = 0.1  # beside the diffuse field that is whitened; it limits the gain on the ears' own noise


def stokes(spectra: NDArray[np.complex64]) -> Singles:
    """(4, ..., freq) E and s, from (..., ear, freq)."""
    left, right = spectra[..., 0, :], spectra[..., 1, :]
    left_power, right_power, cross = squared_magnitude(left), squared_magnitude(right), 2 * left * right.conj()
    return np.stack([left_power + right_power, left_power - right_power, cross.real, cross.imag])


def balances_of(pairs: NDArray[np.complex64]) -> Singles:
    """(3, ..., freq) s/E, from transfer functions (..., ear, freq)."""
    parameters = stokes(pairs)
    return np.asarray(parameters[1:] / (parameters[0] + TINY))


@dataclass(frozen=True, eq=False)
class Balances:
    """A head's balances for every searched place. Diffuse sound is whitened first, so that it favours no balance.

    Attributes:
        frequencies_hz: (bin,) of the band, which starts at the transform's `first_bin`.
        whitening: (ear, ear, bin).
        of_places: (place, bin, 3).
        table: The same as (bin, 3, place), for the kernels.
        common: (bin, 3) of a sound that is the same in both channels.
    """

    head: Head
    stft: Stft
    first_bin: int
    frequencies_hz: Floats
    whitening: NDArray[np.complex64]
    of_places: Singles
    table: Bands
    common: Singles

    @staticmethod
    @functools.lru_cache(maxsize=2)
    def of(head: Head, rate: int) -> Balances:
        stft = Stft.lasting(WINDOW_S, OVERLAP, rate)
        first_bin, frequencies_hz = band_of(head, stft)
        diffuse = head.diffuse(frequencies_hz)
        whitening = np.asarray(whitener(diffuse + _UNCORRELATED_SHARE * identity(2, diffuse))[0])
        steering = np.concatenate([head.steering(head.searched, frequencies_hz), np.ones_like(diffuse[:1])])
        balances = np.ascontiguousarray(np.moveaxis(balances_of(_whitened(whitening, steering)), 0, -1))
        table = prepare(np.moveaxis(balances[:-1], 0, -1))
        return Balances(head, stft, first_bin, frequencies_hz, whitening, balances[:-1], table, balances[-1])

    @property
    def places(self) -> Floats:
        return self.head.searched

    @functools.cached_property
    def laterals_deg(self) -> Floats:
        """(place,) the angle from the median plane toward the left ear."""
        return np.asarray(np.degrees(np.arcsin((self.places[:, :3] @ self.head.symmetry.axis).clip(-1, 1))))

    def analyze(self, signals: Singles) -> NDArray[np.complex64]:
        """(frame, ear, freq) from 0 Hz to the band's top."""
        return np.asarray(self.stft.analyze(signals, self.frequencies_hz[-1]))

    def heard(self, spectra: NDArray[np.complex64]) -> Singles:
        """(4, frame, bin) the whitened Stokes parameters of spectra from `analyze`."""
        return stokes(_whitened(self.whitening, spectra[..., self.first_bin :]))


def band_of(head: Head, stft: Stft) -> tuple[int, Floats]:
    """The first bin of the band that the rate and the head's measurements allow, and the band's frequencies."""
    top_hz = min(BAND_HZ[1], USABLE_SHARE_OF_RATE * min(stft.rate, 2 * head.ears.top_hz))
    first_bin = stft.bins_up_to(BAND_HZ[0])
    return first_bin, stft.frequencies_hz[first_bin : stft.bins_up_to(top_hz)]


def _whitened(whitening: NDArray[np.complex64], spectra: NDArray[np.complex64]) -> NDArray[np.complex64]:
    return np.asarray(whitening[:, 0] * spectra[..., :1, :] + whitening[:, 1] * spectra[..., 1:, :])
