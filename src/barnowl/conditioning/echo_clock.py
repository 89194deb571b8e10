"""Follow an echo that slides against its reference, as it does when two sound cards each keep their own time."""

from __future__ import annotations

import numpy as np

from barnowl.kernels.echo import Singles, Spectra
from barnowl.stft import Stft

_PULL, _RATE_PULL = 0.15, 0.004  # of a frame's slip, on the offset and on its rate: a loop that settles in a second
_LEAST_TRUST = 0.1  # so that a frame with few telling bins pulls less
_SAME_CLOCK = 2e-6  # a smaller rate is chance, and must not be carried across a long pause


class EchoClock:
    """A phase-locked loop. `offset_s` is by how much the echo has come forward."""

    def __init__(self, stft: Stft, band: slice) -> None:
        self.offset_s = self._rate_s = 0.0  # a frame
        self._hop_s, self._radians = stft.hop_s, 2 * np.pi * stft.frequencies_hz
        self._band_radians = self._radians[band]

    def turn(self, offset_s: float) -> Spectra:
        """(freq,), which brings a spectrum forward by that much."""
        return np.asarray(np.exp(1j * offset_s * self._radians), np.complex64)

    def follow(self, misfit: Spectra, trust: Singles) -> None:
        """One frame. In each bin of the band, the misfit is trust·jωδ for an echo that came δ early."""
        squares = self._band_radians**2
        slip_s = float(misfit.imag @ self._band_radians / ((trust + _LEAST_TRUST) @ squares))
        self._rate_s += _RATE_PULL * slip_s
        self.offset_s += self._rate_s + _PULL * slip_s

    def skip(self, frame_count: int) -> None:
        if abs(self._rate_s) > _SAME_CLOCK * self._hop_s:
            self.offset_s += frame_count * self._rate_s
