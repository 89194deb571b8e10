"""What the votes are cast with: a transform, a band, and steering vectors over a grid, all derived from the array."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.arrays.search import SearchGrid, place_count
from barnowl.kernels.bands import Prepared, prepare, restore
from barnowl.kernels.hermitian import whitener
from barnowl.kernels.onsets import DECOY_COUNT
from barnowl.kernels.steering import HALF_BINS, PATCH_BINS, tabulated
from barnowl.kernels.tensors import Tensor, beside, identity
from barnowl.stft import Stft

WINDOW_S, OVERLAP = 0.032, 2  # short, so that an onset is heard before most of its echoes
PATCH_STEP_BINS = HALF_BINS

# Below this a wave turns too little across the array to show a direction, and above it no room is quiet.
_LOWEST_CYCLES, _LOWEST_HZ = 0.07, (90.0, 300.0)
# Speech ends near the first frequency. An array too small to hold this many cycles of it listens higher.
_TOP_CYCLES, _TOP_HZ = 1.75, (7400.0, 16000.0)
USABLE_SHARE_OF_RATE = 0.465  # converters filter above this
# The grid grows with the square of the band, so large arrays give up its top to keep the table this small.
_MOST_TABLE_ENTRIES, _LEAST_TOP_HZ = 6e6, 1000.0
# Diffuse sound reaches all the microphones of a small array alike, and would vote for the zenith. So it is whitened
# first, together with this much uncorrelated noise, which limits how far errors in the array are amplified.
_UNCORRELATED_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Beams:
    """
    Attributes:
        field: (mic, mic, freq), the covariance of what is not a source.
        first_bins: Where each row of patches starts.
        like: Any tensor of the library that the tables are made for.
    """

    array: Array
    stft: Stft
    frequencies_hz: Floats
    first_bins: NDArray[np.int32]
    grid: SearchGrid
    field: NDArray[np.complex64]
    like: Tensor

    @staticmethod
    def of(array: Array, mics: list[int], rate: int, like: Tensor) -> Beams:
        """For these microphones, and signals of the library of `like`. NumPy's are kept for the next recording."""
        beams = _designed(array, tuple(mics), rate)
        return beams if isinstance(like, np.ndarray) else replace(beams, like=beside(0.0, like))

    def against(self, noise: NDArray[np.complex64]) -> Beams:
        """Deaf to a noise of this covariance, (mic, mic, freq), in units of the diffuse field's."""
        return replace(self, field=self.field + noise)

    @functools.cached_property
    def whitening(self) -> NDArray[np.complex64]:
        """Of `field`. Spectra go through it before they meet a table."""
        return np.asarray(whitener(self.field)[0])

    @functools.cached_property
    def _whitening_by_bin(self) -> NDArray[np.complex64]:
        return np.ascontiguousarray(np.moveaxis(self.whitening, -1, 0), np.complex64)

    @functools.cached_property
    def prepared_whitening(self) -> Prepared:
        return prepare(beside(self.whitening, self.like))

    @functools.cached_property
    def grid_table(self) -> Prepared:
        return self.table(self.grid.places)

    @functools.cached_property
    def _decoy_steering(self) -> NDArray[np.complex64]:
        return self.array.response.steering(self.decoys, self.frequencies_hz)

    @property
    def decoys(self) -> Floats:
        """Places scattered over the grid, which show how much evidence chance alone gives."""
        golden_steps = (0.3 + np.arange(DECOY_COUNT) * (np.sqrt(5) - 1) / 2) % 1
        return np.asarray(self.grid.places[(golden_steps * len(self.grid.places)).astype(int)])

    def probes(self, gains: Floats) -> Prepared:
        """A table for a sound common to all channels, equally and with these gains (mic,), and then for the decoys."""
        steering = self._decoy_steering
        common = np.ones((2, *steering.shape[1:]), np.complex64)
        common[1] = gains[:, None]
        return self._whitened(np.concatenate([common, steering]))

    def table(self, places: Floats) -> Prepared:
        """The conjugates of the whitened steering vectors, (freq, mic, place), scaled to ‖b‖² = M."""
        return self._whitened(self.array.response.steering(places, self.frequencies_hz))

    def _whitened(self, steering: NDArray[np.complex64]) -> Prepared:
        table = tabulated(steering, self._whitening_by_bin)
        return table if isinstance(self.like, np.ndarray) else beside(restore(table), self.like)


@functools.lru_cache(maxsize=2)
def _designed(whole: Array, mics: tuple[int, ...], rate: int) -> Beams:
    array = whole.select(list(mics))
    stft, gap_s = Stft.lasting(WINDOW_S, OVERLAP, rate), array.response.gaps_s.max()
    top_hz = min(float(np.clip(_TOP_CYCLES / gap_s, *_TOP_HZ)), USABLE_SHARE_OF_RATE * rate, array.top_hz)
    while (
        top_hz > _LEAST_TOP_HZ
        and place_count(array, top_hz) * stft.bins_up_to(top_hz) * array.mic_count > _MOST_TABLE_ENTRIES
    ):
        top_hz *= 0.9
    frequencies_hz = stft.frequencies_hz[: stft.bins_up_to(top_hz)]
    lowest_bin = stft.bins_up_to(float(np.clip(_LOWEST_CYCLES / gap_s, *_LOWEST_HZ))) - 1
    first_bins = np.arange(lowest_bin, len(frequencies_hz) - PATCH_BINS + 1, PATCH_STEP_BINS, dtype=np.int32)
    diffuse = array.response.diffuse(frequencies_hz)
    field = diffuse + _UNCORRELATED_SHARE * identity(array.mic_count, diffuse)
    return Beams(array, stft, frequencies_hz, first_bins, SearchGrid.of(array, top_hz), field, np.zeros((), np.float32))
