"""All that the bridge asks of ROS. `node.py` answers with rclpy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from barnowl.bridges.ros.motion import Pose
from barnowl.bridges.ros.status import Level


class Graph(Protocol):
    node_name: str

    def now_s(self) -> float:
        """On the node's clock."""

    def log(self, level: Level, text: str) -> None: ...

    def message_class(self, type_name: str) -> Any:
        """Raises ImportError if its package is not installed."""

    def publisher(self, topic: str, type_name: str) -> Callable[[Any], None]: ...

    def subscribe(self, topic: str, receive: Callable[[Any], None], *, is_state: bool) -> bool:
        """With the type and the quality of service of its publishers. False if there are none yet.

        Of a topic that `is_state`, a latched message from before counts too.
        """

    def transform(self, parent: str, child: str, time_s: float | None) -> Pose | None:
        """The child's pose in the parent frame by tf, at a time or the latest; None if it is not known."""
