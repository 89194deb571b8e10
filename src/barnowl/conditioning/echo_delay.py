"""Find by how many frames the microphones hear the playback after its reference, if they hear it at all."""

from __future__ import annotations

import numpy as np

from barnowl.kernels.echo import Spectra
from barnowl.kernels.tensors import TINY, squared_magnitude

LAG_COUNT = 38  # frames of 16 ms: half a second, and the head start that a recording gives its reference
_KEPT = 0.98  # of the sums, from one frame to the next
_FAINT_SHARE = 1e-3  # of the reference's usual power, below which a point counts for less
_LEAST_SCORE = 5.0  # chance gives about 2, as frames overlap, and a little more where two voices share a pitch
_LEAST_LEAD = 1.5  # over the lag in use, to replace it


class EchoDelay:
    """Sums each lag's phase differences z in each bin. Its score is Σ_f |Σ_t z|² / Σ_f Σ_t |z|².

    Attributes:
        lag: None until one has stood out.
    """

    def __init__(self, bin_count: int) -> None:
        self.lag: int | None = None
        self._references = np.zeros((LAG_COUNT, 2, bin_count), np.complex64)
        self._sums = np.zeros_like(self._references)
        self._weights, self._chance = np.zeros((2, LAG_COUNT))
        self._usual_power = 0.0

    def see(self, heard: Spectra, reference: Spectra) -> None:
        """The next frame of one microphone, (freq,), and of the references, (2, freq)."""
        power = squared_magnitude(reference)
        self._usual_power = max(_KEPT * self._usual_power, float(power.mean()))
        self._references[1:], self._weights[1:] = self._references[:-1], self._weights[:-1]
        self._references[0] = reference.conj() / np.sqrt(power + (_FAINT_SHARE * self._usual_power + TINY))
        self._weights[0] = squared_magnitude(self._references[0]).sum()
        self._sums *= _KEPT
        self._sums += self._references * (heard / (np.abs(heard) + TINY))
        self._chance = _KEPT**2 * self._chance + self._weights
        parts = self._sums.reshape(LAG_COUNT, -1).view(np.float32)
        scores = np.vecdot(parts, parts) / (self._chance + 1)
        best = int(scores.argmax())
        if self.lag is None:
            self.lag = best if scores[best] > _LEAST_SCORE else None
        elif abs(best - self.lag) > 1 and scores[best] > max(_LEAST_SCORE, _LEAST_LEAD * scores[self.lag]):
            self.lag = best

    def forget(self) -> None:
        """The echo has changed, and what came before would hide its new lag."""
        self.lag, self._sums[:], self._chance[:] = None, 0, 0
