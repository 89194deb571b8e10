"""The node's parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from barnowl.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/ros.md describes them. A ROS parameter cannot be None, so "" and 0 mean that one is not given."""

    array: str = ""
    device: str = ""
    audio_topic: str = ""
    rate: int = 0
    channels: int = 0
    sample_format: str = ""
    stamp_offset_s: float = 0.0
    frame_id: str = "base_link"
    world_frame: str = ""
    imu_topic: str = ""
    motors_topic: str = ""
    playback_topic: str = ""
    audio: bool = True
    noise: str = ""
    method: str = "auto"
    count: int = 0
    filter: str = "best"
    dereverberate: bool = False
    threads: int = 0

    def check(self) -> None:
        if not self.array:
            raise InputError("The parameter `array` is not set; expected a preset or an array file.")
        if self.device and self.audio_topic:
            raise InputError("Both `device` and `audio_topic` are set. Choose one.")
        if not self.frame_id or self.frame_id == self.world_frame_id:
            raise InputError(f"`frame_id` is {self.frame_id!r}; expected the array's own frame, such as base_link.")
        if not math.isfinite(self.stamp_offset_s):
            raise InputError(f"`stamp_offset_s` is {self.stamp_offset_s}; expected a number of seconds.")

    @property
    def is_oriented(self) -> bool:
        return bool(self.world_frame or self.imu_topic)

    @property
    def world_frame_id(self) -> str:
        return self.world_frame or "world"

    def stream_options(self) -> dict[str, Any]:
        counts = {"count": self.count or None, "threads": self.threads or None}
        chosen = {"method": self.method, "filter": self.filter, "dereverberate": self.dereverberate}
        return {"audio": self.audio, **chosen, **counts}

    def layout(self) -> dict[str, Any]:
        """Of a card, or of bare bytes on the audio topic."""
        return {name: getattr(self, name) or None for name in ("rate", "channels", "sample_format")}
