"""Separate as many sources as there are microphones, or fewer, by inverting their transfer functions."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

_LOADING = 1e-4  # of unit columns: two directions may sound alike at some frequency


def inverted(spectra: NDArray[np.complex64], steering: NDArray[np.complex64]) -> NDArray[np.complex64]:
    """(source, mic, frame, freq) hₖ·sₖ with s = (HᴴH + εI)⁻¹Hᴴx: equation (11) of Keyrouz et al., projected back.

    spectra: (frame, mic, freq). steering: (source, mic, freq).
    """
    mixing = steering.T.astype(np.complex128) / np.sqrt(steering.shape[1])
    adjoint = mixing.conj().swapaxes(1, 2)
    demixing = np.linalg.solve(adjoint @ mixing + _LOADING * np.eye(len(steering)), adjoint).T.astype(np.complex64)
    sources = sum(demixing[mic, :, None, :] * spectra[:, mic] for mic in range(spectra.shape[1]))
    return np.asarray(mixing.T.astype(np.complex64)[:, :, None] * np.asarray(sources)[:, None])
