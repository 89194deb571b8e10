"""The short-time Fourier transform, with sizes given in seconds so that methods behave alike at every rate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from barnowl.kernels.fourier import frame_spectra, overlap_add
from barnowl.kernels.tensors import Tensor, beside, namespace


@dataclass(frozen=True)
class Stft:
    """Hann windows of `overlap` hops each. White noise of unit power gives bins of unit power.

    Frame t ends at sample (t + 1)·hop, and frames run on until the last sample has had all of its windows.
    A window that stands on a `pedestal` of 0.08 is Hamming's.
    """

    rate: int
    hop: int
    overlap: int
    pedestal: float = 0.0

    @staticmethod
    def lasting(window_s: float, overlap: int, rate: int) -> Stft:
        """With the nearest window, at least this long, that transforms quickly."""
        return Stft(rate, scipy.fft.next_fast_len(round(window_s * rate / overlap), real=True), overlap)

    @property
    def size(self) -> int:
        return self.hop * self.overlap

    @property
    def hop_s(self) -> float:
        return self.hop / self.rate

    @cached_property
    def frequencies_hz(self) -> NDArray[np.float64]:
        return np.asarray(np.arange(self.size // 2 + 1) * (self.rate / self.size), np.float64)

    def bins_up_to(self, frequency_hz: float) -> int:
        """How many bins lie at or below the frequency."""
        return int(self.frequencies_hz.searchsorted(frequency_hz, side="right"))

    def times_s(self, frame_count: int) -> NDArray[np.float64]:
        """The centre of each frame."""
        return (np.arange(frame_count) + 1 - self.overlap / 2) * self.hop_s

    @cached_property
    def _window(self) -> NDArray[np.float64]:
        window = self.pedestal + (1 - self.pedestal) * np.sin(np.pi * np.arange(self.size) / self.size) ** 2
        return np.asarray(window / np.sqrt((window**2).sum()))

    @cached_property
    def _single_window(self) -> NDArray[np.float32]:
        return self._window.astype(np.float32)

    def analyze(self, signals: Tensor, top_hz: float = np.inf) -> Tensor:
        """(channel, sample) float32 to (frame, channel, freq) complex64, up to `top_hz`."""
        xp, (channels, samples), lead = namespace(signals), signals.shape, self.size - self.hop
        before, after = (beside(np.zeros((channels, n)), signals) for n in (lead, lead + -samples % self.hop))
        return self.frames(xp.concat([before, signals, after], axis=1), top_hz)

    def frames(self, signals: Tensor, top_hz: float = np.inf) -> Tensor:
        """As `analyze`, but only the frames that lie within the signals, which are a whole number of hops."""
        window = self._single_window if isinstance(signals, np.ndarray) else beside(self._window, signals)
        return frame_spectra(signals, window, self.hop, self.bins_up_to(top_hz))

    def synthesize(self, spectra: Tensor, sample_count: int) -> Tensor:
        """(..., frame, freq) to (..., sample): the least-squares inverse of `analyze` for each channel."""
        xp, lead = namespace(spectra), self.size - self.hop
        dual = self._window / np.tile((self._window**2).reshape(-1, self.hop).sum(0), self.overlap)
        signals = overlap_add(xp.reshape(spectra, (-1, *spectra.shape[-2:])), beside(dual, spectra), self.hop)
        return xp.reshape(signals[:, lead : lead + sample_count], (*spectra.shape[:-2], sample_count))
