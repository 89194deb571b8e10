"""The live tracker, run over the windows of a recording in which someone may be walking."""

from __future__ import annotations

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.conditioning.recording import Recording
from barnowl.kernels.tensors import to_host
from barnowl.methods.following import Follower, Hop, Setting
from barnowl.options import Options
from barnowl.tracking.walks import Path

_STEP_S = 0.06  # between the fixes kept: the fastest walker is then heard twice in 5°


class PathWatch:
    """The tracker carries on from one window to the next, unless one was left out or the microphones change."""

    def __init__(self) -> None:
        self._follower: Follower | None = None
        self._mics: list[int] = []
        self._reached, self._hop_count, self._step_s = 0, 0, _STEP_S
        self._open: dict[int, list[list[float]]] = {}
        self._paths: list[Path] = []

    def follow(self, recording: Recording, start: int) -> None:
        """The window that begins at this sample."""
        if self._follower is None or start > self._reached or recording.mics != self._mics:
            self._close(set(self._open))
            self._follower, self._mics, self._reached = _follower(recording), recording.mics, start
        hop, signals, mics = self._follower.hop, to_host(recording.signals), list(range(len(recording.mics)))
        hops_a_fix = max(round(_STEP_S * recording.rate / hop), 1)
        self._step_s = hops_a_fix * hop / recording.rate
        for first in range(self._reached - start, recording.sample_count - hop + 1, hop):
            heard = signals[:, first : first + hop] * np.float32(recording.level)
            tracks = self._follower.follow(Hop(heard, mics, None, motors=False, shed=False, is_broken=False))
            self._reached, self._hop_count = self._reached + hop, self._hop_count + 1
            self._close(self._open.keys() - {track.id for track in tracks})
            if self._hop_count % hops_a_fix == 0:
                time_s = max(self._reached - self._follower.delay, 0) / recording.rate
                for track in tracks:
                    if track.is_active:
                        self._open.setdefault(track.id, []).append([time_s, *track.direction[:3].tolist()])

    def paths(self) -> list[Path]:
        """All of them, after the last window."""
        self._close(set(self._open))
        return self._paths

    def _close(self, ids: set[int]) -> None:
        for track_id in sorted(ids):
            fixes: Floats = np.array(self._open.pop(track_id))
            self._paths.append(Path(fixes[:, 0], fixes[:, 1:], self._step_s))


def _follower(recording: Recording) -> Follower:
    from barnowl.methods.auto_stream import AutoFollower  # most recordings need no tracker, which is slow to import

    noise = None if recording.noise is None else to_host(recording.noise) * np.float32(recording.level)
    return AutoFollower(
        Setting(array=recording.array, rate=recording.rate, options=Options(), with_audio=False, noise=noise)
    )
