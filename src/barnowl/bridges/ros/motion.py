"""How the robot was turned, and whether its motors ran, at the time when a block was captured."""

from __future__ import annotations

import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from barnowl.arrays.directions import Floats, rotation_of
from barnowl.bridges.ros.status import PASSING_S, Level, Status
from barnowl.errors import InputError

MOST_WAIT_S = 0.1  # for the orientation that follows a block, which covers tf at 10 Hz
_STALE_S = 0.5
_POLL_S = 0.004
_KEPT_COUNT = 4096  # 4 s of the fastest IMUs, and more than the longest backlog of audio


class Pose(NamedTuple):
    time_s: float
    quaternion: Floats  # (x, y, z, w)
    origin_m: tuple[float, float, float] = (0.0, 0.0, 0.0)


LookUp = Callable[[float | None], Pose | None]
"""The array's pose in the world at a time, or for None the latest. None if it is not known."""


def pose_of(time_s: float, orientation: Any, origin: Any = None) -> Pose:
    """From a Quaternion and a Vector3 message. Raises InputError unless it is a rotation."""
    quaternion = (orientation.x, orientation.y, orientation.z, orientation.w)
    rotation_of(quaternion)
    return Pose(time_s, np.array(quaternion), (0.0, 0.0, 0.0) if origin is None else (origin.x, origin.y, origin.z))


def composed(outer: Floats, inner: Floats) -> Floats:
    """The quaternion that turns by `inner` and then by `outer`."""
    x, y, z, w = outer
    return np.asarray(np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]]) @ inner)


class PoseHistory:
    """An IMU's recent orientations. One thread adds, and another looks up."""

    def __init__(self) -> None:
        self._poses, self._lock = deque[Pose](maxlen=_KEPT_COUNT), threading.Lock()

    def add(self, pose: Pose) -> None:
        with self._lock:
            if self._poses and pose.time_s < self._poses[-1].time_s - _STALE_S:  # the clock was set back
                self._poses.clear()
            if not self._poses or pose.time_s > self._poses[-1].time_s:
                self._poses.append(pose)

    def look_up(self, time_s: float | None) -> Pose | None:
        with self._lock:
            if time_s is None or not self._poses:
                return self._poses[-1] if self._poses else None
            if not self._poses[0].time_s <= time_s <= self._poses[-1].time_s:
                return None
            index = bisect_left(self._poses, time_s, key=lambda pose: pose.time_s)
            before, after = self._poses[max(index - 1, 0)], self._poses[index]
        share = (time_s - before.time_s) / (after.time_s - before.time_s) if index else 0.0
        # q and −q are one rotation. Between close ones, the chord is as good as the arc.
        signed_share = np.copysign(share, before.quaternion @ after.quaternion)
        between = (1 - share) * before.quaternion + signed_share * after.quaternion
        return Pose(time_s, between / np.linalg.norm(between))


class Heading:
    """Waits a little for the pose at a block's time, and says in the status when it has to do without.

    Args:
        source: Where poses should come from, in words.
    """

    def __init__(self, look_up: LookUp, source: str, status: Status) -> None:
        self._look_up, self._source, self._status = look_up, source, status
        self._given_up_s: float | None = None

    def at(self, time_s: float) -> Pose | None:
        try:
            pose = self._look_up(time_s) or self._awaited(time_s)
        except InputError as error:
            self._status.report("orientation", Level.WARN, f"No usable orientation from {self._source}. {error}")
            return None
        if pose and abs(pose.time_s - time_s) <= _STALE_S:
            self._status.clear("orientation")
            return pose
        problem = "There is no orientation from"
        if pose:
            problem = f"The audio's stamps are over {_STALE_S:g} s from those of the latest orientation from"
        text = f"{problem} {self._source}, so the robot counts as standing still. Check its publisher and its clock."
        self._status.report("orientation", Level.WARN, text, PASSING_S)
        return None

    def _awaited(self, time_s: float) -> Pose | None:
        """Or else the latest. A source that has stopped is waited for once, lest the audio pile up."""
        latest = self._look_up(None)
        if latest and 0 < time_s - latest.time_s <= MOST_WAIT_S and latest.time_s != self._given_up_s:
            for _ in range(round(MOST_WAIT_S / _POLL_S)):
                time.sleep(_POLL_S)
                if pose := self._look_up(time_s):
                    return pose
            latest = self._look_up(None) or latest
            self._given_up_s = latest.time_s
        return latest


class Motors:
    """A state that holds from one message to the next. One thread sets it, and another asks, in order of time."""

    def __init__(self) -> None:
        self._changes, self._are_running = deque[tuple[float, bool]](maxlen=_KEPT_COUNT), False
        self._lock = threading.Lock()

    def set(self, time_s: float, *, are_running: bool) -> None:
        with self._lock:
            self._changes.append((time_s, are_running))

    def ran_until(self, end_s: float) -> bool:
        """Whether they ran at any moment between the last time asked and this one."""
        with self._lock:
            ran = self._are_running
            while self._changes and not end_s < self._changes[0][0] < end_s + PASSING_S:  # later is another clock
                self._are_running = self._changes.popleft()[1]
                ran = ran or self._are_running
            return ran
