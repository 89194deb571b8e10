"""ROS message types in rosbags' stores, audio as each package's messages, and bags that hold them."""

import functools
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

ROS = Path(__file__).parent.parent / "ros"
START_S, RATE = 1_800_000_000, 16_000
_HEADER = "std_msgs/Header header\n"
_PEERS = {
    "audio_utils_msgs/msg/AudioFrame": _HEADER + "string format\nuint32 channel_count\nuint32 sampling_frequency\n"
    "uint32 frame_sample_count\nuint8[] data",
    "naoqi_bridge_msgs/msg/AudioBuffer": _HEADER + "uint16 frequency\nuint8[] channel_map\nint16[] data",
    "odas_ros_msgs/msg/OdasSst": "int64 id\nfloat64 x\nfloat64 y\nfloat64 z\nfloat64 activity",
    "odas_ros_msgs/msg/OdasSstArrayStamped": _HEADER + "OdasSst[] sources",
}
_DRIVERS = {
    "AudioData": "uint8[] data",
    "AudioDataStamped": _HEADER + "AudioData audio",
    "AudioInfo": "uint8 channels\nuint32 sample_rate\nstring sample_format\nuint32 bitrate\nstring coding_format",
}
_NAMESAKE = {  # of the other package that is called audio_common_msgs
    "AudioData": "float32[] float32_data\nint32[] int32_data\nint16[] int16_data\nint8[] int8_data\nuint8[] uint8_data",
    "AudioInfo": "int32 format\nint32 channels\nint32 rate\nint32 chunk",
    "Audio": "AudioData audio_data\nAudioInfo info",
    "AudioStamped": _HEADER + "Audio audio",
}
KINDS = ("AudioFrame", "AudioBuffer", "AudioData", "AudioDataStamped", "AudioStamped")


@functools.cache
def typestore(*, is_ros1=False, is_namesake=False):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    texts = {f"audio_common_msgs/msg/{name}": text for name, text in (_NAMESAKE if is_namesake else _DRIVERS).items()}
    texts |= {f"barnowl_msgs/msg/{file.stem}": file.read_text() for file in (ROS / "barnowl_msgs/msg").iterdir()}
    for name, text in (texts | _PEERS).items():
        store.register(get_types_from_msg(text.replace("channel_map", "channelMap") if is_ros1 else text, name))
    return store


def new(store, name, /, *values, **fields):
    return store.types[name.replace("/", "/msg/")](*values, **fields)


def header(store, time_s, frame_id=""):
    """Times here count from `START_S`; None leaves the stamp unset."""
    sec, nanosec = (0, 0) if time_s is None else divmod(START_S * 10**9 + round(time_s * 1e9), 10**9)
    stamp = new(store, "builtin_interfaces/Time", sec, nanosec)
    return new(
        store, "std_msgs/Header", *[0] * ("seq" in dict(store.fielddefs["std_msgs/msg/Header"][1])), stamp, frame_id
    )


def audio_message(kind, words, time_s, rate=RATE, *, is_ros1=False):
    """From int16 (sample, channel). Returns the store too."""
    store = typestore(is_ros1=is_ros1, is_namesake=True) if kind == "AudioStamped" else typestore(is_ros1=is_ros1)
    head, (count, channels), flat = header(store, time_s), words.shape, words.ravel()
    if kind == "AudioFrame":
        return store, new(
            store, "audio_utils_msgs/AudioFrame", head, "signed_16", channels, rate, count, flat.view("u1")
        )
    if kind == "AudioBuffer":
        return store, new(store, "naoqi_bridge_msgs/AudioBuffer", head, rate, np.arange(channels, dtype="u1"), flat)
    make = lambda name, *values: new(store, f"audio_common_msgs/{name}", *values)  # noqa: E731
    if kind == "AudioStamped":
        data = make("AudioData", np.zeros(0, "f4"), np.zeros(0, "i4"), flat, np.zeros(0, "i1"), np.zeros(0, "u1"))
        return store, make(kind, head, make("Audio", data, make("AudioInfo", 8, channels, rate, count)))
    bare = make("AudioData", flat.view("u1"))
    return store, bare if kind == "AudioData" else make(kind, head, bare)


def info_message(channels, coding="wave", *, is_ros1=False):
    store = typestore(is_ros1=is_ros1)
    return store, new(store, "audio_common_msgs/AudioInfo", channels, RATE, "S16LE", 192, coding)


def audio_rows(words, kind="AudioFrame", topic="/audio", *, size=256, lost=(), late_s=None, is_ros1=False):
    """Rows for `write_bag`. `late_s(number)` is added to a message's stamp and to the time at which it is recorded."""
    rows = []
    for number, start in enumerate(range(0, len(words), size)):
        time_s = start / RATE + (late_s(number) if late_s else 0)
        if number not in lost:
            rows.append((topic, time_s, *audio_message(kind, words[start : start + size], time_s, is_ros1=is_ros1)))
    return rows


def write_bag(path, rows, storage="mcap", compression=None):
    """From (topic, time_s, store, message). `storage` may also be "sqlite3", "humble" or "ros1"."""
    if storage == "ros1":
        writer = rosbag1.Writer(path := path.with_suffix(".bag"))
    else:
        plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, time_s, store, message in rows:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            serialize = store.serialize_ros1 if storage == "ros1" else store.serialize_cdr
            writer.write(
                connections[topic], START_S * 10**9 + round(time_s * 1e9), serialize(message, message.__msgtype__)
            )
    if storage == "humble":  # which keeps no definitions
        with closing(sqlite3.connect(next(path.glob("*.db3")))) as database:
            database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    return path
