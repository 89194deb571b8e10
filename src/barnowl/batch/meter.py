"""How much of the work on a recording is done."""

from __future__ import annotations

from barnowl.options import Progress

_SURVEY_SHARE, _SPLICING_SHARE = 0.03, 0.02  # of the work


class Meter:
    """Takes each phase's own share done, and reports the whole's, which never falls."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._share_done = progress, 0.0

    def surveying(self, share: float) -> None:
        self.report("Checking", _SURVEY_SHARE * share)

    def hearing(self, step: str, share: float) -> None:
        self.report(step, _SURVEY_SHARE + (1 - _SURVEY_SHARE - _SPLICING_SHARE) * share)

    def splicing(self, share: float) -> None:
        self.report("Joining", 1 - _SPLICING_SHARE * (1 - share))

    def report(self, step: str, share_done: float) -> None:
        self._share_done = max(self._share_done, share_done)
        if self._progress:
            self._progress(step, self._share_done)
