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
_SQUARINGS = 3  # leave under 1% of a direction with half the power
_MOST_MICS = 16  # are enough to place it; the matrices of more would wake BLAS's threads, which then spin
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
        steering = array.response.steering(self._places, self._stft.frequencies_hz[self._band])
        self._mics = array.spread_mics(_MOST_MICS)
        self._steering = np.ascontiguousarray(steering[:, self._mics].T)  # (freq, mic, place)
        self._unseen: list[NDArray[np.float32]] = []
        self._covariance = np.zeros((len(self._steering), len(self._mics), len(self._mics)), np.complex128)
        self._is_found, self._due_s = np.zeros(len(self._places), bool), _LOOK_S / 2

    def see(self, echo: NDArray[np.float32]) -> None:
        """The next (mic, sample) that was cancelled."""
        if not echo.any():
            return
        self._unseen.append(echo[self._mics])
        self._due_s -= echo.shape[1] / self._stft.rate
        if self._due_s <= 0:
            self._look(np.concatenate(self._unseen, axis=1))
            self._unseen, self._due_s = [], _LOOK_S

    def _look(self, echo: NDArray[np.float32]) -> None:
        spectra = self._stft.analyze(echo)[..., self._band].T.astype(np.complex128, order="C")
        kept = np.exp(-echo.shape[1] / self._stft.rate / _MEMORY_S)
        self._covariance = kept * self._covariance + spectra @ spectra.conj().swapaxes(1, 2)
        vectors = _leading_vectors(self._covariance).conj().astype(np.complex64)
        self._is_found[squared_magnitude((vectors[..., None] * self._steering).sum(1)).sum(0).argmax()] = True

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
        self._echo_power = kept * self._echo_power + _summed_variance(heard if is_unsure else echo)
        self._clean_power = kept * self._clean_power + (not is_unsure) * _summed_variance(clean)

    def may_explain(self, direction: Floats) -> bool:
        """Whether a track in this direction could be the playback now."""
        is_suspect = self._wary_s > 0 or self._is_near(direction)
        return self._clean_power < (1 if is_suspect else _FAINTEST_PERSON) * self._echo_power

    def is_too_loud(self, power_share: float) -> bool:
        """Whether a track with this share of the clean sound is more than what is left of the playback."""
        return power_share * self._clean_power >= _LOUDEST_REST * self._echo_power


def _leading_vectors(covariances: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """(freq, mic) of unit length: the longest column of a power of each matrix, in a fifth of the time of `eigh`."""
    powers = covariances / (np.einsum("fmm->f", covariances).real[:, None, None] + TINY)
    for _ in range(_SQUARINGS):
        powers = powers @ powers
    columns = powers[np.arange(len(powers)), :, np.einsum("fmm->fm", powers).real.argmax(1)]
    return np.asarray(columns / (np.linalg.norm(columns, axis=1, keepdims=True) + TINY))


def _summed_variance(signals: NDArray[np.float32]) -> float:
    doubles = signals.astype(np.float64)
    doubles -= doubles.sum(1, keepdims=True) / doubles.shape[1]
    return float(np.einsum("ms,ms->", doubles, doubles) / doubles.shape[1])
