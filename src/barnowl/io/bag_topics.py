"""Opening a ROS 1 or ROS 2 bag with rosbags, and finding its audio topics."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from barnowl.errors import InputError
from barnowl.io.ros_audio import KNOWN_TYPES, info_topic, is_audio, is_info

INDEX_NAME = "metadata.yaml"
_STORAGE_ENDINGS = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
_MAY_BE_AUDIO = re.compile("audio|sampling_frequency|channel_?map", re.I)  # spares the parsing of all other types
_URI_SIGN = re.compile("[#?]|%[0-9a-f]{2}", re.I)  # rosbags hands SQLite the path as a URI, unquoted
_SEPARATOR = "\n" + "=" * 80 + "\n"
_HEADER = "std_msgs/Header header\n"
# Before Iron, sqlite3 bags hold no definitions. These are the fields that the common packages give each name.
_DEFINITIONS = {
    "AudioFrame": _HEADER + "string format\nuint32 channel_count\nuint32 sampling_frequency\n"
    "uint32 frame_sample_count\nuint8[] data",
    "AudioBuffer": _HEADER + "uint16 frequency\nuint8[] channel_map\nint16[] data",
    "AudioInfo": "uint8 channels\nuint32 sample_rate\nstring sample_format\nuint32 bitrate\nstring coding_format",
    "AudioData": "uint8[] data",
    "AudioDataStamped": _HEADER + f"a/AudioData audio{_SEPARATOR}MSG: a/AudioData\nuint8[] data",
    "AudioStamped": _HEADER + f"a/Audio audio{_SEPARATOR}MSG: a/Audio\na/Data audio_data\na/Info info"
    f"{_SEPARATOR}MSG: a/Data\nfloat32[] float32_data\nint32[] int32_data\nint16[] int16_data\nint8[] int8_data\n"
    f"uint8[] uint8_data{_SEPARATOR}MSG: a/Info\nint32 format\nint32 channels\nint32 rate\nint32 chunk",
}
_HEADER_DEFINITIONS = (
    f"{_SEPARATOR}MSG: std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id"
    f"{_SEPARATOR}MSG: builtin_interfaces/Time\nint32 sec\nuint32 nanosec"
)
_REPAIR = "If its recorder was killed, repair it with `ros2 bag reindex`, `mcap recover` or `rosbag reindex`."


def is_bag(path: Path) -> bool:
    """By its name, or for a folder by the names in it."""
    if path.is_dir():
        return (path / INDEX_NAME).is_file() or bool(_storage_files(path))
    return path.name == INDEX_NAME or path.name.endswith((".bag", *_STORAGE_ENDINGS))


class Bag:
    """An open bag. `open_bag` makes one."""

    def __init__(self, reader: Any, *, is_ros1: bool) -> None:
        self._reader, self._is_ros1 = reader, is_ros1
        self._connections: dict[str, list[Any]] = {}
        for connection in reader.connections:
            if connection.msgcount:
                self._connections.setdefault(connection.topic, []).append(connection)

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """Each with the time at which it was recorded, in that order."""
        connections, count = self._connections[topic], 0
        with _blaming_bag():
            decoders = {c.id: _decoder(c.msgtype, c.msgdef.data, is_ros1=self._is_ros1) for c in connections}
            for connection, time_ns, content in self._reader.messages(connections):
                count += 1
                yield time_ns / 1e9, decoders[connection.id](content)
        if count < (stated := sum(connection.msgcount for connection in connections)):
            raise InputError(f"The bag is truncated: it has {count} of the topic's {stated} messages. {_REPAIR}")

    def audio_topic(self, wanted: str | None) -> str:
        """The topic that the user named, with or without its slash, or else the only one that has audio."""
        firsts, failures = self._first_messages()
        found = sorted(topic for topic, message in firsts.items() if is_audio(message))
        if wanted is not None:
            for topic in (*found, *failures):
                if topic.lstrip("/") == wanted.lstrip("/"):
                    return topic
            raise InputError(f"The bag has no audio on {wanted!r}. {self._offer(found)}")
        # audio_capture sends the same bytes twice, and the stamps tell losses better.
        distinct = [topic for topic in found if f"{topic}_stamped" not in found or hasattr(firsts[topic], "header")]
        distinct += failures  # to pass over one in silence might choose the wrong audio
        if len(distinct) > 1:
            raise InputError(
                f"The bag has {len(distinct)} audio topics: {self._listed(distinct)}. "
                "Choose one with --topic (topic= in Python)."
            )
        if not distinct:
            raise InputError(f"The bag has no audio. {self._offer(found)}")
        return distinct[0]

    def info(self, topic: str) -> Any:
        """The AudioInfo that describes an audio topic, or None."""
        name = info_topic(topic)
        if name not in self._connections or not self._is_candidate(name):
            return None
        infos = {repr(info): info for _, info in self.messages(name) if is_info(info)}
        if len(infos) > 1:
            raise InputError(f"{name} states {len(infos)} different formats; expected one. Cut the bag between them.")
        return next(iter(infos.values()), None)

    def _is_candidate(self, topic: str) -> bool:
        connection = self._connections[topic][0]
        if not connection.msgdef.data:
            return connection.msgtype.rpartition("/")[2] in _DEFINITIONS
        return bool(_MAY_BE_AUDIO.search(connection.msgtype + connection.msgdef.data))

    def _first_messages(self) -> tuple[dict[str, Any], list[str]]:
        """Of the topics that may be audio; and those with an audio type's name that cannot be read."""
        firsts, failures = {}, []
        for topic in filter(self._is_candidate, self._connections):
            try:
                firsts[topic] = next(self.messages(topic))[1]
            except InputError:
                name = self._connections[topic][0].msgtype.rpartition("/")[2]
                failures += [topic] * (name in _DEFINITIONS and name != "AudioInfo")
        return firsts, failures

    def _offer(self, found: list[str]) -> str:
        if found:
            return f"Its audio topics are: {self._listed(found)}."
        return f"Expected {KNOWN_TYPES}. Its topics are: {self._listed(sorted(self._connections)) or 'none'}."

    def _listed(self, topics: list[str]) -> str:
        return ", ".join(f"{topic} ({self._connections[topic][0].msgtype})" for topic in topics)


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """From a ROS 1 file, a ROS 2 folder, or a file in such a folder. The errors do not name it."""
    try:
        from rosbags import rosbag1, rosbag2
    except ImportError:
        raise InputError("ROS bags need the extra 'ros': in barnowl's folder, run `pip install '.[ros]'`.") from None
    path.stat()
    is_ros1 = path.suffix == ".bag" and not path.is_dir()
    with ExitStack() as stack:
        with _blaming_bag():
            reader = stack.enter_context(rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(_ros2_path(path)))
        yield Bag(reader, is_ros1=is_ros1)


def _storage_files(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if file.name.endswith(_STORAGE_ENDINGS)]


def _ros2_path(path: Path) -> Path:
    """The folder where it can stand for the file, since only its index tells of compression; else the file."""
    folder = path if path.is_dir() else path.parent
    index, is_whole = folder / INDEX_NAME, path.is_dir() or path.name == INDEX_NAME
    files = _storage_files(folder)
    for file in files if is_whole else [path]:
        if file.suffix == ".db3" and (sign := _URI_SIGN.search(str(file))):
            raise InputError(f"rosbags cannot open an sqlite3 bag whose path has {sign[0]!r}. Rename its folder.")
        if (log := file.with_name(f"{file.name}-wal")).is_file() and log.stat().st_size:
            raise InputError(
                f"Some of the bag is still in {log.name}: it is being recorded, or its recorder was killed. "
                f"Stop the recorder, or run `sqlite3 {file.name} 'PRAGMA wal_checkpoint'`."
            )
    if index.is_file() and (is_whole or (files == [path] and path.name in index.read_text())):
        return folder
    if is_whole and len(files) != 1:
        raise InputError(f"The folder has {len(files)} bag files and no {INDEX_NAME}. Give one of them. {_REPAIR}")
    return files[0] if is_whole else path


@cache
def _decoder(type_name: str, definition: str, *, is_ros1: bool) -> Callable[[bytes], Any]:
    """Each type has a store of its own, since one bag may hold two types of one name."""
    from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

    store = get_typestore(Stores.EMPTY)
    if idl_files := re.split(r"={80}\nIDL: .*\n", definition)[1:]:
        store.register({name: fields for text in idl_files for name, fields in get_types_from_idl(text).items()})
    else:
        text = definition or _DEFINITIONS[type_name.rpartition("/")[2]] + _HEADER_DEFINITIONS
        if is_ros1:  # its `time` is no type that a definition lists
            store.register(get_types_from_msg("int32 sec\nuint32 nanosec", "builtin_interfaces/msg/Time"))
        store.register(get_types_from_msg(text, type_name))
    deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    return lambda content: deserialize(content, type_name)


@contextmanager
def _blaming_bag() -> Iterator[None]:
    """rosbags lets through whatever its parsers, databases and decompressors raise."""
    try:
        yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"The bag is damaged, or of an unknown kind ({error}) {_REPAIR}") from None
