"""Where the robot's own voice comes from, so that what is left of it is not reported as a source."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, far_places, spiral
from barnowl.kernels.tensors import TINY, squared_magnitude
from barnowl.stft import Stft

_WINDOW_S, _BAND_HZ, _DIRECTION_COUNT = 0.016, (700.0, 3700.0), 800
_MEMORY_S, _LOOK_S = 0.4, 0.2
_NEAR_DEG = 20.0
_LOUDEST_REST = 10 ** (-21 / 10)  # of the cancelled power; a louder source is a person, even at the loudspeaker
# The canceller leaves about this much, mostly at low frequencies, which two ears may place anywhere.
_FAINTEST_PERSON = 10 ** (-40 / 10)
# A settled canceller that is unsure has met a changed path. For a while, what is left may seem to come from anywhere.
_SETTLED_S, _WARY_S = 1.0, 1.2


class Loudspeaker:
    """The steered response of what was cancelled has its peak at a loudspeaker. Every such place is remembered."""

    def __init__(self, array: Array, rate: int) -> None:
        self._stft, self._symmetry = Stft.lasting(_WINDOW_S, 1, rate), array.response.symmetry
        if array.untested_ambiguity == "front-back":
            self._symmetry = self._symmetry.lateral()
        self._band = slice(*map(self._stft.bins_up_to, _BAND_HZ))
        self._places = array.response.snap(far_places(spiral(_DIRECTION_COUNT)))
        self._steering = array.response.steering(self._places, self._stft.frequencies_hz[self._band]).transpose(2, 0, 1)
        self._covariance = np.zeros((len(self._steering), array.mic_count, array.mic_count), np.complex128)
        self._is_found, self._due_s = np.zeros(len(self._places), bool), _LOOK_S / 2

    def see(self, echo: NDArray[np.float32]) -> None:
        """The next (mic, sample) that was cancelled."""
        if not echo.any():
            return
        spectra = self._stft.analyze(echo)[..., self._band].transpose(2, 1, 0).astype(np.complex128)
        duration_s = echo.shape[1] / self._stft.rate
        self._covariance = np.exp(-duration_s / _MEMORY_S) * self._covariance + spectra @ spectra.conj().swapaxes(1, 2)
        self._due_s -= duration_s
        if self._due_s <= 0:
            self._due_s, power = _LOOK_S, np.einsum("fmm->f", self._covariance).real + TINY
            vectors = np.linalg.eigh(self._covariance / power[:, None, None])[1][..., -1:].astype(np.complex64)
            self._is_found[squared_magnitude(self._steering @ vectors.conj()).sum((0, 2)).argmax()] = True

    def explains(self, direction: Floats, power: float, echo_power: float) -> bool:
        """Whether a source of this direction (3,) and power is what is left of an echo of that power."""
        return power < (_LOUDEST_REST if self._is_near(direction) else _FAINTEST_PERSON) * echo_power

    def _is_near(self, direction: Floats) -> bool:
        apart = self._symmetry.spots(self._places[self._is_found, :3]) - self._symmetry.spots(direction[None])
        return bool((np.linalg.norm(apart, axis=1) < np.radians(_NEAR_DEG)).any())


class LiveLoudspeaker(Loudspeaker):
    """Also knows the latest powers, so that a track's share of the clean sound is enough to judge it by."""

    _clean_power = _echo_power = _heard_s = _wary_s = 0.0

    def see_hop(self, heard: NDArray[np.float32], clean: NDArray[np.float32], *, is_unsure: bool) -> None:
        self.see(echo := heard - clean)
        hop_s = clean.shape[1] / self._stft.rate
        kept, self._heard_s = float(np.exp(-hop_s / _MEMORY_S)), self._heard_s + hop_s * bool(self._is_found.any())
        has_changed = is_unsure and self._heard_s > _SETTLED_S and bool(echo.any())
        self._wary_s = _WARY_S if has_changed else self._wary_s - hop_s
        self._echo_power = kept * self._echo_power + float((heard if is_unsure else echo).var(1, np.float64).sum())
        self._clean_power = kept * self._clean_power + (not is_unsure) * float(clean.var(1, np.float64).sum())

    def may_explain(self, direction: Floats) -> bool:
        """Whether a track in this direction could be the playback now."""
        is_suspect = self._wary_s > 0 or self._is_near(direction)
        return self._clean_power < (1 if is_suspect else _FAINTEST_PERSON) * self._echo_power

    def is_too_loud(self, power_share: float) -> bool:
        """Whether a track with this share of the clean sound is more than what is left of the playback."""
        return power_share * self._clean_power >= _LOUDEST_REST * self._echo_power
