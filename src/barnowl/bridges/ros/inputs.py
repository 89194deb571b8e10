"""What the node subscribes to. Messages come on ROS's thread, and the listening thread takes what they hold."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from barnowl.bridges.ros.graph import Graph
from barnowl.bridges.ros.motion import Heading, Motors, Pose, PoseHistory, composed, pose_of
from barnowl.bridges.ros.playback import PlaybackQueue
from barnowl.bridges.ros.settings import Settings
from barnowl.bridges.ros.status import PASSING_S, Level, Status
from barnowl.bridges.ros.topic_capture import TopicCapture
from barnowl.errors import InputError
from barnowl.io.ros_audio import Stated, Unpacker, UnstatedFormat, info_topic, is_info, stamp_s

_OTHER_CLOCK_S = 1.0  # audio that arrives this far from its stamp is on another clock, as when a bag is played
_MOST_LEAD_S = 30.0  # of a playback's stamp over the audio; beyond it, that stamp is on another clock


class Inputs:
    """The topics that the settings name, each subscribed to once it has a publisher.

    Attributes:
        capture: Of the audio topic, from its first message on.
        heading: None if the robot gives no orientation.
    """

    def __init__(self, settings: Settings, graph: Graph, status: Status) -> None:
        self._settings, self._graph, self._status = settings, graph, status
        self.capture: TopicCapture | None = None
        self.motors, self.playback = Motors(), PlaybackQueue(status)
        self._audio, self._played, self._imu = Unpacker(), Unpacker(), PoseHistory()
        self._imu_frame, self._behind_s = "", 0.0
        self._pause_s: float | None = None
        self.heading = None
        if settings.imu_topic:
            self.heading = Heading(self._imu_pose, settings.imu_topic, status)
        elif settings.world_frame:
            frames = settings.world_frame, settings.frame_id
            self.heading = Heading(partial(graph.transform, *frames), "tf ({} to {})".format(*frames), status)
        receivers: list[tuple[str, Callable[[Any], None]]] = [
            (settings.audio_topic, self._receive_audio),
            (settings.playback_topic, self._receive_playback),
            (settings.imu_topic, self._receive_imu),
            (settings.motors_topic, self._receive_motors),
        ]
        self._wanted = [(topic, receive, True) for topic, receive in receivers if topic]
        for topic, unpacker in ((settings.audio_topic, self._audio), (settings.playback_topic, self._played)):
            if topic:
                self._wanted.insert(0, (info_topic(topic), partial(self._receive_info, unpacker), False))

    def start(self, pause_s: float, stated: Stated | None) -> None:
        """Take audio from now on, for a reader that pauses this long."""
        self._audio.info, self._pause_s = self._audio.info or stated, pause_s

    def connect(self) -> None:
        """Subscribe to the topics whose publishers have appeared, and report the others."""
        for wanted in list(self._wanted):
            topic, receive, is_needed = wanted
            try:
                is_state = not is_needed or topic == self._settings.motors_topic
                is_found = self._graph.subscribe(topic, partial(self._guarded, topic, receive), is_state=is_state)
                problem = f"Nothing publishes {topic}."
            except ImportError as error:
                is_found, problem = (
                    False,
                    f"The messages on {topic} are of an unknown type ({error}). Source its package.",
                )
            if is_found:
                self._wanted.remove(wanted)
                self._status.clear(topic)
            elif is_needed:
                self._status.report(topic, self._level_of(topic), problem)

    def _level_of(self, topic: str) -> Level:
        return Level.ERROR if topic == self._settings.audio_topic else Level.WARN

    def _guarded(self, topic: str, receive: Callable[[Any], None], message: Any) -> None:
        try:
            receive(message)
        except InputError as error:
            advice = ""
            if isinstance(error, UnstatedFormat) and topic == self._settings.audio_topic:
                advice = " If they are raw samples, set `rate`, `sample_format` and `channels`."
            self._status.report(topic, self._level_of(topic), f"{topic}: {error}{advice}", PASSING_S)
            if self.capture and topic == self._settings.audio_topic:
                self.capture.fail(error)
        else:
            self._status.clear(topic)

    def _audio_now_s(self) -> float:
        return self._graph.now_s() - self._behind_s

    def _receive_info(self, unpacker: Unpacker, message: Any) -> None:
        unpacker.info = message if is_info(message) else unpacker.info

    def _receive_audio(self, message: Any) -> None:
        if self._pause_s is None or (chunk := self._audio.unpack(message)) is None:
            return
        by_arrival_s = self._graph.now_s() - chunk.sample_count / chunk.layout.rate
        time_s = (by_arrival_s if chunk.stamp_s is None else chunk.stamp_s) + self._settings.stamp_offset_s
        self._behind_s = by_arrival_s - time_s if abs(by_arrival_s - time_s) > _OTHER_CLOCK_S else 0.0
        capture = self.capture or TopicCapture(self._settings.audio_topic, chunk, self._pause_s)
        capture.receive(chunk, time_s)
        self.capture = capture

    def _receive_playback(self, message: Any) -> None:
        if chunk := Unpacker(self._played.info).unpack(message):  # a new one, as each sound may have its own format
            now_s = self._audio_now_s()
            is_on_clock = chunk.stamp_s is not None and -PASSING_S < chunk.stamp_s - now_s < _MOST_LEAD_S
            self.playback.add(chunk, (is_on_clock and chunk.stamp_s) or now_s)

    def _receive_motors(self, message: Any) -> None:
        if not isinstance(getattr(message, "data", None), bool):
            raise InputError(f"Its messages are {type(message).__name__}; expected std_msgs/Bool.")
        self.motors.set(self._audio_now_s(), are_running=message.data)

    def _receive_imu(self, message: Any) -> None:
        if not hasattr(message, "orientation_covariance"):
            raise InputError(f"Its messages are {type(message).__name__}; expected sensor_msgs/Imu.")
        if message.orientation_covariance[0] == -1:
            raise InputError("The IMU gives no orientation. Use the output of a filter, such as imu_filter_madgwick.")
        self._imu_frame = message.header.frame_id
        self._imu.add(pose_of(stamp_s(message) or self._audio_now_s(), message.orientation))

    def _imu_pose(self, time_s: float | None) -> Pose | None:
        """The array's. An IMU in another frame may be mounted any way up, and on another link, so tf must tell."""
        pose, frames = self._imu.look_up(time_s), (self._imu_frame, self._settings.frame_id)
        if pose is None or frames[0] in ("", frames[1]):
            return pose
        mounting = self._graph.transform(*frames, pose.time_s) or self._graph.transform(*frames, None)
        if mounting is None:
            raise InputError(
                "tf does not link its frame {} with {}. Publish that transform, or set `frame_id` to the IMU's frame "
                "if their axes agree.".format(*frames)
            )
        return pose._replace(quaternion=composed(pose.quaternion, mounting.quaternion))
