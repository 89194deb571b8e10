"""A head's measured impulse responses, and its transfer functions between the measured directions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy.fft
from numpy.typing import NDArray
from scipy.spatial import KDTree

from barnowl.arrays.delays import delayed
from barnowl.arrays.directions import Floats
from barnowl.arrays.mesh import Mesh

# The search's steps. Half a lateral one is 11 µs between the ears, a ninth of a turn at 10 kHz. Round the ears' axis
# only the pinnae's notches move, and slowly.
LATERAL_STEP_DEG, _POLAR_STEP_DEG = 2.5, 6.0
_APART_STEPS = 0.7  # an interpolated direction is searched unless another is within this many steps
_MOST_SEARCHED = 3000  # measured directions; a denser set is thinned
_ALIGNED_HZ, _UPSAMPLING = 8000.0, 8  # delays are read below the pinna's notches, to a fraction of a sample
_MOST_PLAIN_ROWS = 30  # are multiplied without BLAS, whose threads would go on spinning beside the kernels'
_KEPT_ROWS = 256  # transformed, at 35 kB each: a track wavers between the same few measured directions
_MOST_MATRIX_BINS = 4096  # for more frequencies than this, a transform is cheaper than a product


@dataclass(frozen=True, eq=False)
class MeasuredEars:
    """
    Attributes:
        directions: (direction, 3) distinct unit vectors.
        responses: (direction, ear, tap), the left ear first.
        delays_s: (direction, ear), which come before the responses.
    """

    directions: Floats
    responses: NDArray[np.float32]
    delays_s: Floats
    rate: float

    @property
    def top_hz(self) -> float:
        return self.rate / 2

    @property
    def gap_s(self) -> float:
        return float(np.quantile(np.abs(np.diff(self._arrivals_s + self.delays_s)), 0.99))

    @cached_property
    def searched(self) -> Floats:
        """(direction, 3): the measured ones, and others wherever those are more than a step apart."""
        lattice = self._mesh.within(_lattice())
        measured = self.directions
        if len(measured) > _MOST_SEARCHED:
            measured = measured[np.unique(KDTree(measured).query(lattice)[1])]
        between = lattice[KDTree(_in_steps(measured)).query(_in_steps(lattice))[0] > _APART_STEPS]
        repeats = KDTree(_in_steps(between)).query_pairs(_APART_STEPS, output_type="ndarray")
        is_kept = np.ones(len(between), bool)
        for first, second in repeats[np.argsort(repeats[:, 0], kind="stable")].tolist():
            is_kept[second] &= not is_kept[first]
        return np.concatenate([measured, between[is_kept]])

    def transfer(self, vectors: Floats, frequencies_hz: Floats) -> NDArray[np.complex64]:
        """(direction, ear, freq). Each ear's arrival time, log magnitude and remaining phase are interpolated apart,
        so that neighbours do not cancel. Above the measured band, only the delays go on."""
        corners, weights = self._mesh.shares(vectors)
        needed, rows = np.unique(corners, return_inverse=True)
        aligned = self._aligned(needed, np.minimum(frequencies_hz, self.top_hz))
        sizes = np.abs(aligned) + np.float32(1e-12)
        log_sizes, turns, shares = np.log(sizes), aligned / sizes, weights.astype(np.float32)[..., None, None]
        log_size, turn = (sum(shares[:, c] * part[rows[:, c]] for c in range(3)) for part in (log_sizes, turns))
        delays_s = np.einsum("nc,nce->ne", weights, (self._arrivals_s + self.delays_s)[corners])
        size = np.exp(log_size) / (np.abs(turn) + np.float32(1e-12))
        return np.asarray(size * turn * delayed(delays_s - delays_s.mean(1, keepdims=True), frequencies_hz))

    @cached_property
    def _mesh(self) -> Mesh:
        return Mesh(self.directions)

    @cached_property
    def _arrivals_s(self) -> Floats:
        """(direction, ear), at which each response best matches its own minimum-phase form."""
        size = scipy.fft.next_fast_len(2 * self.responses.shape[2], real=True)
        spectra = scipy.fft.rfft(self.responses, size)
        magnitudes = np.abs(spectra)
        cepstra = scipy.fft.irfft(np.log(magnitudes + 1e-4 * magnitudes.max()), size)
        cepstra[..., 1 : (size + 1) // 2] *= 2
        cepstra[..., size // 2 + 1 :] = 0
        bins = max(round(min(_ALIGNED_HZ / self.rate, 0.5) * size), 2)
        matched = spectra[..., :bins] * np.exp(scipy.fft.rfft(cepstra)[..., :bins]).conj()
        lags = scipy.fft.irfft(matched, 2 * _UPSAMPLING * bins)
        peaks = np.abs(lags).argmax(2)
        before, top, after = (
            np.abs(np.take_along_axis(lags, (peaks[..., None] + step) % lags.shape[2], 2))[..., 0]
            for step in (-1, 0, 1)
        )
        shares = (peaks + (after - before) / (4 * top - 2 * before - 2 * after + 1e-30)) / lags.shape[2]
        return np.asarray(((shares + 0.25) % 1 - 0.25) * size / self.rate, np.float64)

    def _aligned(self, rows: NDArray[np.intp], frequencies_hz: Floats) -> NDArray[np.complex64]:
        """(row, ear, freq), as if each sound arrived at time 0."""
        if len(frequencies_hz) > _MOST_MATRIX_BINS:
            coarse_hz = np.linspace(0, self.top_hz, _MOST_MATRIX_BINS)
            return self._aligned(rows, coarse_hz)[..., np.rint(frequencies_hz / coarse_hz[1]).astype(int)]
        packed_hz = frequencies_hz.astype(np.float64).tobytes()
        if 0 < len(rows) <= _MOST_PLAIN_ROWS:
            return np.array([_aligned_row(self, row, packed_hz) for row in rows.tolist()])
        return self._transformed(rows, packed_hz)

    def _transformed(self, rows: NDArray[np.intp], packed_hz: bytes) -> NDArray[np.complex64]:
        waves = _waves(self.responses.shape[2], self.rate, packed_hz)
        products = np.einsum("ret,tf->ref", self.responses[rows], waves, optimize=len(rows) > 1, order="C")
        spectra = np.ascontiguousarray(products).view(np.complex64)
        return np.asarray(spectra * delayed(-self._arrivals_s[rows], np.frombuffer(packed_hz)))


@lru_cache(maxsize=_KEPT_ROWS)
def _aligned_row(ears: MeasuredEars, row: int, packed_hz: bytes) -> NDArray[np.complex64]:
    return np.asarray(ears._transformed(np.array([row]), packed_hz)[0])


@lru_cache(maxsize=4)
def _waves(taps: int, rate: float, packed_hz: bytes) -> NDArray[np.float32]:
    """(tap, 2·freq) the Fourier transform's real and imaginary parts. A moving track asks for the same again."""
    return delayed(np.arange(taps) / rate, np.frombuffer(packed_hz)).view(np.float32)


def _lattice() -> Floats:
    """(direction, 3) on rings round the ears' axis."""
    rings = []
    for lateral in np.radians(np.arange(-90, 90.1, LATERAL_STEP_DEG)):
        count = 4 * int(np.ceil(90 * np.cos(lateral) / _POLAR_STEP_DEG - 1e-6)) or 1
        polar = 2 * np.pi * np.arange(count) / count
        rings.append(
            np.c_[np.cos(lateral) * np.cos(polar), np.full(count, np.sin(lateral)), np.cos(lateral) * np.sin(polar)]
        )
    return np.concatenate(rings)


def _in_steps(vectors: Floats) -> Floats:
    """(n, 3) between which distances are about in steps of the search."""
    lateral_deg = np.degrees(np.arcsin(vectors[:, 1].clip(-1, 1)))
    return np.column_stack([np.degrees(vectors[:, ::2]) / _POLAR_STEP_DEG, lateral_deg / LATERAL_STEP_DEG])
