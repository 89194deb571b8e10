"""Find by how many frames the microphones hear the playback after its reference, if they hear it at all."""

from __future__ import annotations

from barnowl.kernels.bands import Bands
from barnowl.kernels.echo_watch import KEPT, LagSums

LAG_COUNT = 38  # frames of 16 ms: half a second, and the head start that a recording gives its reference
_FAINT_SHARE = 1e-3  # of the reference's usual power, below which a point counts for less
_LEAST_SCORE = 5.0  # chance gives about 2, as frames overlap, and a little more where two voices share a pitch
_LEAST_LEAD = 1.5  # over the lag in use, to replace it


class EchoDelay:
    """
    Attributes:
        lag: None until one has stood out.
    """

    def __init__(self, band: slice) -> None:
        self.lag: int | None = None
        self._sums, self._usual_power = LagSums(LAG_COUNT, band), 0.0

    def see(self, frame: Bands, played_power: float) -> None:
        """The next frame, and the mean power of the playback's mid and side in the band."""
        self._usual_power = max(KEPT * self._usual_power, played_power)
        scores = self._sums.scores(frame, _FAINT_SHARE * self._usual_power)
        best = int(scores.argmax())
        if self.lag is None:
            self.lag = best if scores[best] > _LEAST_SCORE else None
        elif abs(best - self.lag) > 1 and scores[best] > max(_LEAST_SCORE, _LEAST_LEAD * scores[self.lag]):
            self.lag = best

    def forget(self) -> None:
        """The echo has changed, and what came before would hide its new lag."""
        self.lag = None
        self._sums.forget()
