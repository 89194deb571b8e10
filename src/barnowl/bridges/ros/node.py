"""The node itself: a `Graph` made of rclpy, and nothing else."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import cache
from importlib import import_module
from typing import Any

import rclpy
import tf2_ros
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time

from barnowl.bridges.ros.bridge import TICK_S, Bridge
from barnowl.bridges.ros.motion import Pose, pose_of
from barnowl.bridges.ros.settings import Settings
from barnowl.bridges.ros.status import Level
from barnowl.io.ros_audio import stamp_s

_QUEUE_DEPTH = 200  # the 5 of the profile for sensor data would lose audio in any pause of 50 ms
_JOIN_S = 2.0


class _RclpyGraph(logging.Handler):
    """It also passes barnowl's own log on to ROS's."""

    def __init__(self, node: Any, settings: Settings) -> None:
        super().__init__()
        self._node, self._tf = node, tf2_ros.Buffer()
        self.node_name = node.get_fully_qualified_name()
        self._tf_listener = tf2_ros.TransformListener(self._tf, node) if settings.is_oriented else None

    def emit(self, record: logging.LogRecord) -> None:
        self.log(Level.WARN, record.getMessage())

    def now_s(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def log(self, level: Level, text: str) -> None:
        # rclpy raises if one line of code logs at two severities.
        if level == Level.ERROR:
            self._node.get_logger().error(text)
        elif level == Level.WARN:
            self._node.get_logger().warning(text)
        else:
            self._node.get_logger().info(text)

    @staticmethod
    @cache
    def message_class(type_name: str) -> Any:
        module, _, name = type_name.replace("/", ".").rpartition(".")
        try:
            return getattr(import_module(module), name)
        except AttributeError as error:  # two packages are called audio_common_msgs
            raise ImportError(str(error)) from None

    def publisher(self, topic: str, type_name: str) -> Callable[[Any], None]:
        publisher = self._node.create_publisher(self.message_class(type_name), topic, _QUEUE_DEPTH)
        return lambda message: publisher.publish(message)

    def subscribe(self, topic: str, receive: Callable[[Any], None], *, is_state: bool) -> bool:
        publishers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        if publishers:
            offers = [publisher.qos_profile for publisher in publishers]
            is_reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            is_latched = is_state and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
            quality = QoSProfile(
                depth=_QUEUE_DEPTH,
                reliability=ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE,
            )
            message_class = self.message_class(publishers[0].topic_type)
            # rclpy counts a callback's parameters, to tell whether it wants the message's info too.
            self._node.create_subscription(message_class, topic, lambda message: receive(message), quality)
        return bool(publishers)

    def transform(self, parent: str, child: str, time_s: float | None) -> Pose | None:
        try:
            found = self._tf.lookup_transform(parent, child, Time(nanoseconds=max(round((time_s or 0) * 1e9), 0)))
        except tf2_ros.TransformException:
            return None
        return pose_of(time_s or stamp_s(found) or 0.0, found.transform.rotation, found.transform.translation)


def main() -> int:
    """Run until ROS shuts down, or with the status 2 until listening has failed."""
    rclpy.init()
    node = rclpy.create_node("barnowl")
    settings = Settings(
        **{field.name: node.declare_parameter(field.name, field.default).value for field in fields(Settings)}
    )
    graph = _RclpyGraph(node, settings)
    logging.getLogger("barnowl").addHandler(graph)
    bridge, executor = Bridge(settings, graph), SingleThreadedExecutor()
    # The status must go out even while simulated time stands still.
    node.create_timer(TICK_S, bridge.tick, clock=Clock(clock_type=ClockType.STEADY_TIME))
    executor.add_node(node)
    listening = threading.Thread(target=bridge.run, name="barnowl-listening", daemon=True)
    listening.start()
    try:
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            while rclpy.ok() and not bridge.is_over:
                executor.spin_once(timeout_sec=TICK_S)
        return 2 if bridge.is_over else 0
    finally:
        bridge.stop()
        listening.join(_JOIN_S)
        logging.getLogger("barnowl").removeHandler(graph)
        node.destroy_node()
        rclpy.try_shutdown()
