"""Find the microphones that work, again and again, in audio that keeps coming."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.conditioning.channels import working_mics
from barnowl.kernels.levels import measure_levels

_FIRST_LOOK_S, _LOOK_EVERY_S = 0.03, 0.25  # at once, so that a dead microphone never misleads a track
_LEAST_HOPS = 2  # between looks, for a method whose hops are long
_REVIVING_RISE = 3.0  # a dead microphone's own hiss passes for a signal while the room is quiet, so it must get louder


class ChannelWatch:
    """`mics` are those that worked when last looked at. Silence, or too few microphones, leaves them as they were.

    `is_deaf` says that only one worked, so that any direction would be false.
    """

    def __init__(self, mic_count: int, rate: int) -> None:
        self.mics, self.is_deaf = list(range(mic_count)), False
        self._rate, self._due = rate, _FIRST_LOOK_S * rate
        self._seen: list[NDArray[np.float32]] = []
        self._warnings: list[str] = []
        self._dead_levels = np.zeros(mic_count)

    def see(self, signals: NDArray[np.float32]) -> list[str]:
        """Take the next (mic, sample), and return any warnings that are new."""
        self._seen.append(signals)
        self._due -= signals.shape[1]
        if self._due > 0:
            return []
        recent, self._seen = np.concatenate(self._seen, axis=1), []
        levels = np.empty(len(recent))
        measure_levels(recent, levels)
        levels *= levels > _REVIVING_RISE * self._dead_levels
        mics, warnings = working_mics(recent, levels)
        if not mics:
            self._due = _FIRST_LOOK_S * self._rate
            return []
        self._due = max(_LOOK_EVERY_S * self._rate, _LEAST_HOPS * signals.shape[1])
        news, self._warnings = [warning for warning in warnings if warning not in self._warnings], warnings
        self.is_deaf = len(mics) < 2
        if not self.is_deaf:
            self.mics = mics
            is_faint = (levels > 0) & (levels < levels[mics].min())  # and so no duplicate
            self._dead_levels[is_faint], self._dead_levels[mics] = levels[is_faint], 0
        return news
