"""The messages that the node publishes.

rclpy's fields take Python's own types only: a float field refuses an int or a NumPy float32, a `byte` is bytes, and a
long sequence is checked item by item unless it is an `array.array`.
"""

from __future__ import annotations

import array
import colorsys
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from barnowl.arrays.directions import unit_vectors
from barnowl.bridges.ros.status import Level
from barnowl.results import TrackedSource, Update

Point = Sequence[float]

TOPIC_TYPES = {
    "~/tracks": "barnowl_msgs/msg/Tracks",
    "~/separated": "barnowl_msgs/msg/SourceAudio",
    "~/poses": "geometry_msgs/msg/PoseArray",
    "~/markers": "visualization_msgs/msg/MarkerArray",
    "~/sst": "odas_ros_msgs/msg/OdasSstArrayStamped",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}
_ARROW, _TEXT = 0, 9  # Marker's types
_ARROW_M, _LABEL_M = 1.0, 1.15
_TRACK_LIFE_S, _FAILURE_LIFE_S = 0.5, 2.0  # a marker outlasts the wait for the next, and goes if none comes
_GOLDEN_TURN = 0.618  # hues this far apart stay distinct


class Messages:
    """Builds them from classes that `message_class("package/msg/Name")` gives."""

    def __init__(self, message_class: Callable[[str], Any]) -> None:
        self._class = message_class

    def header(self, time_s: float, frame_id: str) -> Any:
        return self._new("std_msgs/Header", stamp=self._time("Time", max(time_s, 0.0)), frame_id=frame_id)

    def tracks(self, header: Any, update: Update) -> Any:
        tracks = [
            self._new(
                "barnowl_msgs/Track",
                id=int(source.id),
                direction=self._xyz("Vector3", _direction(source)),
                azimuth_deg=float(source.azimuth_deg),
                elevation_deg=float(source.elevation_deg),
                level_db=float(source.level_db),
                confidence=float(source.confidence),
                ambiguity=str(source.ambiguity),
                active=bool(source.active),
            )
            for source in update.sources
        ]
        events = [self._new("barnowl_msgs/Event", kind=event.kind, id=int(event.id)) for event in update.events]
        return self._new(
            "barnowl_msgs/Tracks", header=header, time_s=float(update.time_s), tracks=tracks, events=events
        )

    def separated(self, header: Any, source: TrackedSource, rate: int) -> Any:
        return self._new(
            "barnowl_msgs/SourceAudio",
            header=header,
            id=int(source.id),
            start_sample=int(source.start_sample),
            sample_rate=int(rate),
            samples=array.array("f", np.asarray(source.audio, np.float32).tobytes()),
        )

    def poses(self, header: Any, update: Update, origin_m: Point) -> Any:
        poses = [self._pose(origin_m, source) for source in update.sources]
        return self._new("geometry_msgs/PoseArray", header=header, poses=poses)

    def sst(self, header: Any, update: Update) -> Any:
        sources = [
            self._new("odas_ros_msgs/OdasSst", id=int(source.id), x=x, y=y, z=z, activity=float(source.active))
            for source in update.sources
            for x, y, z in [_direction(source)]
        ]
        return self._new("odas_ros_msgs/OdasSstArrayStamped", header=header, sources=sources)

    def markers(self, header: Any, update: Update, origin_m: Point) -> Any:
        """An arrow and an id for each track, pale while it is silent."""
        markers = []
        for source in update.sources:
            color = (*colorsys.hsv_to_rgb(source.id * _GOLDEN_TURN % 1, 0.7, 1), 1 if source.active else 0.3)
            tip_m = [start + _LABEL_M * step for start, step in zip(origin_m, _direction(source), strict=True)]
            for name, kind, pose, scale, text in (
                ("directions", _ARROW, self._pose(origin_m, source), (_ARROW_M, 0.04, 0.04), ""),
                ("ids", _TEXT, self._pose(tip_m), (0, 0, 0.15), str(source.id)),
            ):
                fields = {"ns": name, "id": int(source.id), "type": kind, "pose": pose, "text": text}
                markers.append(self._marker(header, scale, color, _TRACK_LIFE_S, fields))
        return self._new("visualization_msgs/MarkerArray", markers=markers)

    def failure_marker(self, frame_id: str, text: str) -> Any:
        """Red words at the array, so that RViz is not merely empty. The stamp of 0 takes any transform."""
        lines = text.replace(". ", ".\n")
        fields = {"ns": f"failure in {frame_id}", "type": _TEXT, "pose": self._pose((0, 0, 0.5)), "text": lines}
        marker = self._marker(self.header(0.0, frame_id), (0, 0, 0.1), (1, 0.2, 0.2, 1), _FAILURE_LIFE_S, fields)
        return self._new("visualization_msgs/MarkerArray", markers=[marker])

    def diagnostics(self, header: Any, name: str, summary: tuple[Level, str], facts: Mapping[str, object]) -> Any:
        status = self._new(
            "diagnostic_msgs/DiagnosticStatus",
            level=bytes([summary[0]]),
            name=name,
            message=summary[1],
            hardware_id=str(facts.get("input", "")),
            values=[self._new("diagnostic_msgs/KeyValue", key=key, value=str(value)) for key, value in facts.items()],
        )
        return self._new("diagnostic_msgs/DiagnosticArray", header=header, status=[status])

    def _marker(self, header: Any, scale: Point, color: Point, life_s: float, fields: dict[str, Any]) -> Any:
        return self._new(
            "visualization_msgs/Marker",
            header=header,
            scale=self._xyz("Vector3", scale),
            color=self._new("std_msgs/ColorRGBA", **dict(zip("rgba", map(float, color), strict=True))),
            lifetime=self._time("Duration", life_s),
            **fields,
        )

    def _pose(self, position_m: Point, source: TrackedSource | None = None) -> Any:
        """Its x axis points at the source: a yaw by the azimuth, and then a pitch by minus the elevation."""
        yaw, pitch = (math.radians(source.azimuth_deg), -math.radians(source.elevation_deg)) if source else (0, 0)
        (sy, cy), (sp, cp) = ((math.sin(angle / 2), math.cos(angle / 2)) for angle in (yaw, pitch))
        orientation = self._new("geometry_msgs/Quaternion", x=-sy * sp, y=cy * sp, z=sy * cp, w=cy * cp)
        return self._new("geometry_msgs/Pose", position=self._xyz("Point", position_m), orientation=orientation)

    def _xyz(self, name: str, values: Point) -> Any:
        return self._new(f"geometry_msgs/{name}", **dict(zip("xyz", map(float, values), strict=True)))

    def _time(self, name: str, time_s: float) -> Any:
        whole_s = math.floor(time_s)
        return self._new(
            f"builtin_interfaces/{name}", sec=whole_s, nanosec=min(round((time_s - whole_s) * 1e9), 10**9 - 1)
        )

    def _new(self, type_name: str, /, **fields: Any) -> Any:
        return self._class(type_name.replace("/", "/msg/"))(**fields)


def _direction(source: TrackedSource) -> list[float]:
    return list(unit_vectors(source.azimuth_deg, source.elevation_deg).tolist())
