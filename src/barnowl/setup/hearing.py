"""A recording's spectra, split into what comes straight from a talker and what comes from all round the room."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.stft import Stft

Spectra = NDArray[np.complex64]

_WINDOW_S = 0.032  # holds the delays of an array 2 m across, and still resolves the start of a syllable
_BAND_HZ = (90.0, 7000.0)
_FLOOR_QUANTILE = 0.15  # of a frequency's power over time: speech leaves at least this much to the background
_ABOVE_FLOOR = 8.0  # steady noise hardly ever rises this far, in the mean of several microphones
_ONSET_RISE = 2.5  # over the two frames before, so that echoes of earlier sound are the smaller part
_MOST_ONSETS = 6000  # more add time and no precision
_LAGS_PER_SAMPLE = 4
_TINY = 1e-20


@dataclass(frozen=True, eq=False)
class Onsets:
    """The bins at which sound rises, and so has not yet met a wall.

    Attributes:
        phases: (onset, channel) of unit size.
        bins, frames: (onset,) indices, in order of frequency.
    """

    phases: Spectra
    bins: NDArray[np.intp]
    frames: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.bins)

    def where(self, chosen: NDArray[np.bool_]) -> Onsets:
        return Onsets(self.phases[chosen], self.bins[chosen], self.frames[chosen])


@dataclass(frozen=True, eq=False)
class Hearing:
    """`spectra` is (freq, channel, frame) at `frequencies_hz`, which are evenly spaced."""

    spectra: Spectra
    frequencies_hz: Floats

    @staticmethod
    def of(signals: NDArray[np.float32], rate: int) -> Hearing:
        """From (channel, sample). Each channel's gain at each frequency is taken out."""
        stft = Stft.lasting(_WINDOW_S, 2, rate)
        lowest = stft.bins_up_to(_BAND_HZ[0])
        whole = signals[:, : signals.shape[1] // stft.hop * stft.hop]
        spectra = stft.frames(whole, min(_BAND_HZ[1], 0.45 * rate))[..., lowest:].T.copy()
        spectra /= np.sqrt(power_of(spectra).mean(2, keepdims=True) + _TINY)
        return Hearing(spectra, stft.frequencies_hz[lowest : lowest + len(spectra)])

    def select(self, channels: list[int]) -> Hearing:
        is_all = channels == list(range(self.spectra.shape[1]))
        return self if is_all else replace(self, spectra=self.spectra[:, channels])

    def flipped(self, channels: list[int]) -> Hearing:
        signs = np.ones((self.spectra.shape[1], 1), np.float32)
        signs[channels] = -1
        return replace(self, spectra=self.spectra * signs) if channels else self

    @cached_property
    def _power(self) -> NDArray[np.float32]:
        """(freq, frame) the mean over channels."""
        return np.asarray(power_of(self.spectra).mean(1) + _TINY)

    @cached_property
    def _before(self) -> NDArray[np.float32]:
        """(freq, frame) the greater power of the two frames before."""
        padded = np.pad(self._power, ((0, 0), (2, 0)), "edge")
        return np.maximum(padded[:, :-2], padded[:, 1:-1])

    @cached_property
    def _above_floor(self) -> NDArray[np.float32]:
        """(freq, frame) the power over that of the background. Digital silence is no part of that."""
        sounding = self._power[:, self._power.max(0) > 1e-9]
        floor = np.quantile(sounding, _FLOOR_QUANTILE, axis=1, keepdims=True) if sounding.size else 1.0
        return np.asarray(self._power / floor)

    @cached_property
    def onsets(self) -> Onsets:
        # With few channels their mean power is less steady.
        is_loud = self._above_floor > _ABOVE_FLOOR * (1 + 8 / self.spectra.shape[1] ** 2)
        rise = np.where(is_loud, self._power / self._before, 0)
        least = max(_ONSET_RISE, np.quantile(rise, max(1 - _MOST_ONSETS / rise.size, 0)))
        bins, frames = np.nonzero(rise > least)
        values = self.spectra[bins, :, frames]
        return Onsets(values / (np.abs(values) + _TINY), bins, frames)

    @cached_property
    def onset_coherence(self) -> Spectra:
        """(freq, channel, channel) the mean of zzᴴ over each frequency's onsets z, and less where they are few."""
        parts = np.split(self.onsets.phases, np.searchsorted(self.onsets.bins, np.arange(1, len(self.spectra))))
        return np.array([part.T @ part.conj() / (len(part) + 3) for part in parts])

    @cached_property
    def coherence(self) -> Spectra:
        """(freq, channel, channel) with every frame counted alike, however loud."""
        return self._coherence(1 / self._power)

    @cached_property
    def decay_coherence(self) -> Spectra:
        """(freq, channel, channel) of the bins at which sound dies away, which hold the most reverberation."""
        weights = (self._power < self._before / 2) * (1 - 1 / self._above_floor.clip(1.1)) ** 2
        return self._coherence(weights / np.sqrt(self._power * self._before))

    def _coherence(self, weights: NDArray[np.floating]) -> Spectra:
        covariance = np.array(
            [(x * w) @ x.conj().T for x, w in zip(self.spectra, weights.astype(np.float32), strict=True)]
        )
        sizes = np.sqrt(np.einsum("fmm->fm", covariance).real + _TINY)
        return np.asarray(covariance / sizes[:, :, None] / sizes[:, None])

    def correlation(self, cross: Spectra) -> tuple[NDArray[np.float32], float]:
        """r(τ) = mean over f of Re c(f)·exp(2πjfτ), from (..., freq) to (..., lag), and the lags' step in seconds.

        Negative lags are at the end.
        """
        step_hz = self.frequencies_hz[1] - self.frequencies_hz[0]
        lowest = round(self.frequencies_hz[0] / step_hz)
        size = scipy.fft.next_fast_len(2 * _LAGS_PER_SAMPLE * (lowest + cross.shape[-1]), real=True)
        padded = np.pad(cross, [(0, 0)] * (cross.ndim - 1) + [(lowest, 0)])
        return scipy.fft.irfft(padded, size) * (size / 2 / cross.shape[-1]), float(1 / (size * step_hz))

    def peak_delays_s(self, cross: Spectra) -> Floats:
        """(...) the lag of the highest correlation, between lags by a parabola."""
        correlation, step_s = self.correlation(cross)
        size, peak = correlation.shape[-1], correlation.argmax(-1)
        before, at, after = np.moveaxis(
            np.take_along_axis(correlation, (peak[..., None] + [-1, 0, 1]) % size, -1), -1, 0
        )
        lag = (peak + size // 2) % size - size // 2 + (after - before) / (2 * (2 * at - before - after) + _TINY)
        return np.asarray(lag * step_s, np.float64)


def power_of(spectra: Spectra) -> NDArray[np.float32]:
    return np.asarray(spectra.real**2 + spectra.imag**2)
