"""Replace what a linear filter leaves of an echo by noise that comes from nowhere.

The methods find a source however faint it is, so a residual 40 dB down would still be reported. A point is kept or
replaced on all microphones alike, which leaves the directions of what is kept as they were.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import Bands
from barnowl.kernels.echo import ERROR, REACH, Estimate
from barnowl.kernels.echo_gate import Gate

# The filter errs beside each loud bin, and distortion carries the echo's power into every bin.
_BESIDE, _SPREAD = np.array([0.1, 0.2, 0.4, 0.5, 1, 0.5, 0.4, 0.2, 0.1], np.float32) / 2, 0.1
_FIRST_LEAK, _LEAST_LEAK, _MOST_LEAK, _LEAK_STEP = 5e-4, 2e-4, 3e-3, 0.15  # the residual's share of that power
_GROUP_BINS = 16  # share a leak
# A frame holds nobody if few of its points come from elsewhere or are far over their limit. All of it then goes.
_NOBODY_SHARE, _SOMEBODY_SHARE, _EMPTY_FRAME_RISE, _PRESENCE_DECAY = 0.01, 0.03, 400.0, 0.85
# Low frequencies hold most of a voice and tell little of a direction, so the limits fade in.
_FADE_HZ, _LEAST_FADE = (250.0, 700.0), 0.1


class Residual:
    """What spans bins is here, and `Gate` has the rules for each point."""

    def __init__(self, mic_count: int, frequencies_hz: NDArray[np.float64]) -> None:
        self._gate = Gate(mic_count, np.interp(frequencies_hz, _FADE_HZ, (_LEAST_FADE, 1)).astype(np.float32) ** 2)
        self._group_starts = np.arange(0, len(frequencies_hz), _GROUP_BINS)
        self._leaks, self._presence = np.full(len(self._group_starts), _FIRST_LEAK, np.float32), 0.0

    def with_echo(self, heard: Bands, estimate: Estimate) -> Bands:
        """(mic, freq): all that is to be subtracted from this frame."""
        if not estimate.power(ERROR).any():
            return estimate.echo
        gate, bin_count = self._gate, heard.bin_count
        reach = estimate.power(REACH).ravel()[:bin_count]
        gate.spread[:] = np.correlate(reach, _BESIDE, "same") + _SPREAD / bin_count * reach.sum()
        gate.leaks[:] = self._leaks.repeat(_GROUP_BINS)[:bin_count]
        self._presence = max(_PRESENCE_DECAY * self._presence, gate.judge(heard, estimate))
        self._leaks *= np.exp(_LEAK_STEP / _GROUP_BINS * np.add.reduceat(gate.leak_steps, self._group_starts))
        self._leaks = np.minimum(np.maximum(self._leaks, _LEAST_LEAK), _MOST_LEAK)
        emptiness = min(max((_SOMEBODY_SHARE - self._presence) / (_SOMEBODY_SHARE - _NOBODY_SHARE), 0.0), 1.0)
        return gate.removed(heard, estimate, emptiness**4 * _EMPTY_FRAME_RISE)
