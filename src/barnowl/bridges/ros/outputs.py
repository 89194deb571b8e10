"""What the node publishes, and when."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from barnowl.bridges.ros.graph import Graph
from barnowl.bridges.ros.messages import TOPIC_TYPES, Messages, Point
from barnowl.bridges.ros.settings import Settings
from barnowl.bridges.ros.status import Level
from barnowl.results import Update

_MARKER_PERIOD_S = 0.09  # markers are many small objects, which rclpy is slow to build


class Outputs:
    """Publishes each topic whose message package is installed."""

    def __init__(self, settings: Settings, graph: Graph) -> None:
        self._settings, self._graph, self._messages = settings, graph, Messages(graph.message_class)
        self._publish: dict[str, Callable[[Any], None]] = {}
        for topic, type_name in TOPIC_TYPES.items():
            with suppress(ImportError):
                self._publish[topic] = graph.publisher(topic, type_name)
        self.has_audio, self._marked_s = "~/separated" in self._publish and settings.audio, -math.inf
        if "~/tracks" not in self._publish:
            graph.log(Level.WARN, "barnowl_msgs is not built and sourced, so ~/tracks and ~/separated are left out.")

    def update(self, update: Update, rate: int, stamp_at: Callable[[float], float], origin_m: Point) -> None:
        """`stamp_at` gives the capture time of a time on the input's clock. `origin_m` is the array's in the world."""
        is_world, build = update.frame == "world", self._messages
        frame_id = self._settings.world_frame_id if is_world else self._settings.frame_id
        header, origin_m = build.header(stamp_at(update.time_s), frame_id), origin_m if is_world else (0, 0, 0)
        self._send("~/tracks", build.tracks, header, update)
        self._send("~/poses", build.poses, header, update, origin_m)
        self._send("~/sst", build.sst, header, update)
        for source in update.sources:
            if source.audio is not None and len(source.audio):
                own_header = build.header(stamp_at(source.start_sample / rate), frame_id)
                self._send("~/separated", build.separated, own_header, source, rate)
        if update.sources and update.time_s >= self._marked_s + _MARKER_PERIOD_S:
            self._marked_s = update.time_s
            self._send("~/markers", build.markers, header, update, origin_m)

    def status(self, summary: tuple[Level, str], facts: Mapping[str, object]) -> None:
        header = self._messages.header(self._graph.now_s(), "")
        self._send("/diagnostics", self._messages.diagnostics, header, self._graph.node_name, summary, facts)
        if summary[0] == Level.ERROR:  # in both frames, since RViz may lack the transform between them
            for frame_id in (self._settings.frame_id, *[self._settings.world_frame_id] * self._settings.is_oriented):
                self._send("~/markers", self._messages.failure_marker, frame_id, summary[1])

    def _send(self, topic: str, build: Callable[..., Any], *arguments: Any) -> None:
        if topic in self._publish:
            self._publish[topic](build(*arguments))
