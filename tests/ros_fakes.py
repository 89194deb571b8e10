"""A small stand-in for ROS 2: message classes as strict as rclpy's, and topics that carry real CDR."""

import array
import functools
import queue
import time
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from ros_types import START_S, header, new, typestore
from rosbags.interfaces import Nodetype

_CODES = {"float32": "f", "float64": "d", "uint8": "B", "int16": "h"}
RELIABLE, BEST_EFFORT, TRANSIENT_LOCAL, VOLATILE = "reliable", "best effort", "transient local", "volatile"


def _python_type(base):
    return {"string": str, "bool": bool, "byte": bytes, "float32": float, "float64": float}.get(base, int)


def _default(kind, detail):
    if kind == Nodetype.BASE:
        return b"\0" if detail[0] == "byte" else _python_type(detail[0])()
    if kind == Nodetype.NAME:
        return message_class(detail)()
    item_kind, item = detail[0]
    return array.array(_CODES[item[0]], [0] * detail[1]) if item_kind == Nodetype.BASE else []


def _check(kind, detail, value):
    if kind == Nodetype.BASE:
        assert type(value) is _python_type(detail[0]), f"{value!r} is no {detail[0]}"
    elif kind == Nodetype.NAME:
        assert type(value) is message_class(detail)
    elif detail[0][0] == Nodetype.BASE:
        assert value.typecode == _CODES[detail[0][1][0]]
    else:
        for item in value:
            _check(*detail[0], item)


@functools.cache
def message_class(name):
    fields = dict(typestore().fielddefs[name][1])

    def construct(self, **given):
        assert given.keys() <= fields.keys()
        for key, field in fields.items():
            setattr(self, key, given[key] if key in given else _default(*field))
            _check(*field, getattr(self, key))

    return type(name.rpartition("/")[2], (), {"__init__": construct, "type_name": name})


def _to_rosbags(value):
    if hasattr(value, "type_name"):
        return typestore().types[value.type_name](**{key: _to_rosbags(item) for key, item in vars(value).items()})
    if isinstance(value, list):
        return list(map(_to_rosbags, value))
    return np.asarray(value) if isinstance(value, array.array) else value[0] if isinstance(value, bytes) else value


def _to_rclpy(value):
    if hasattr(value, "__msgtype__"):
        names = dict(typestore().fielddefs[value.__msgtype__][1])
        return message_class(value.__msgtype__)(**{name: _to_rclpy(getattr(value, name)) for name in names})
    return array.array(value.dtype.char, value.tobytes()) if isinstance(value, np.ndarray) else value


def _through_cdr(message):
    return typestore().deserialize_cdr(typestore().serialize_cdr(message, message.__msgtype__), message.__msgtype__)


def until(condition):
    """The limit only keeps a failure from hanging."""
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.001)


def time_of(message):
    return message.header.stamp.sec - START_S + message.header.stamp.nanosec / 1e9


class FakeGraph:
    """The bridge's view of ROS. Messages are delivered on the thread that sends them."""

    node_name = "/barnowl"

    def __init__(self, topics=(), missing=()):
        self.topics, self.missing, self.time_s = set(topics), missing, 0.0
        self.published, self.receivers, self.logged, self.transforms = defaultdict(list), {}, [], {}

    def now_s(self):
        return START_S + self.time_s

    def log(self, level, text):
        self.logged.append((int(level), text))

    def message_class(self, name):
        if name.startswith(self.missing):
            raise ImportError(name)
        return message_class(name)

    def publisher(self, topic, name):
        expected = self.message_class(name)

        def publish(message):
            assert type(message) is expected
            self.published[topic].append(_through_cdr(_to_rosbags(message)))

        return publish

    def subscribe(self, topic, receive, *, is_state):
        if topic in self.topics:
            self.receivers[topic] = receive
        return topic in self.topics

    def transform(self, parent, child, time_s):
        return self.transforms.get((parent, child))

    def send(self, topic, message):
        self.receivers[topic](_to_rclpy(_through_cdr(message)))


class FakeRos:
    """`modules` stand in for rclpy, tf2_ros and the message packages, and this object is their one node.

    Args:
        offers: {topic: (type, reliability)} of other nodes' publishers.
        yaw_deg: Of base_link in odom, as a function of time.
    """

    def __init__(self, parameters, offers=None, yaw_deg=None):
        self.parameters, self.offers, self.yaw_deg = parameters, offers or {}, yaw_deg
        self.graph, self.callbacks, self.is_ok, self.is_destroyed = FakeGraph(), queue.SimpleQueue(), False, False
        self.modules = {
            "rclpy": SimpleNamespace(
                init=lambda: setattr(self, "is_ok", True),
                ok=lambda: self.is_ok,
                try_shutdown=lambda: setattr(self, "is_ok", False),
                create_node=lambda name: self,
            ),
            "rclpy.clock": SimpleNamespace(
                Clock=lambda *, clock_type: clock_type, ClockType=SimpleNamespace(STEADY_TIME=3)
            ),
            "rclpy.executors": SimpleNamespace(
                ExternalShutdownException=SystemExit, SingleThreadedExecutor=lambda: self
            ),
            "rclpy.qos": SimpleNamespace(
                QoSProfile=SimpleNamespace,
                ReliabilityPolicy=SimpleNamespace(RELIABLE=RELIABLE, BEST_EFFORT=BEST_EFFORT),
                DurabilityPolicy=SimpleNamespace(TRANSIENT_LOCAL=TRANSIENT_LOCAL, VOLATILE=VOLATILE),
            ),
            "rclpy.time": SimpleNamespace(Time=lambda *, nanoseconds: nanoseconds),
            "tf2_ros": SimpleNamespace(
                Buffer=lambda: self, TransformListener=lambda buffer, node: None, TransformException=LookupError
            ),
        }
        for name in typestore().fielddefs:
            package, _, kind = name.split("/")
            setattr(self.modules.setdefault(f"{package}.msg", SimpleNamespace()), kind, message_class(name))

    def declare_parameter(self, name, default):
        assert type(self.parameters.get(name, default)) is type(default) and default is not None
        return SimpleNamespace(value=self.parameters.get(name, default))

    def get_fully_qualified_name(self):
        return self.graph.node_name

    def get_clock(self):
        return SimpleNamespace(now=lambda: SimpleNamespace(nanoseconds=round(self.graph.now_s() * 1e9)))

    def get_logger(self):
        levels = enumerate(("info", "warning", "error"))
        return SimpleNamespace(**{name: functools.partial(self.graph.log, level) for level, name in levels})

    def resolve_topic_name(self, topic):
        return "/" + topic.lstrip("/")

    def get_publishers_info_by_topic(self, topic):
        if topic not in self.offers:
            return []
        quality = SimpleNamespace(reliability=self.offers[topic][1], durability=VOLATILE)
        return [SimpleNamespace(topic_type=self.offers[topic][0], qos_profile=quality)]

    def create_publisher(self, kind, topic, depth):
        return SimpleNamespace(publish=self.graph.publisher(topic, kind.type_name))

    def create_subscription(self, kind, topic, callback, quality):
        topic = self.resolve_topic_name(topic)
        assert (kind.type_name, quality.reliability, quality.durability) == (*self.offers[topic], VOLATILE)
        self.graph.receivers[topic] = lambda message: self.callbacks.put(lambda: callback(message))

    def create_timer(self, period_s, callback, *, clock):
        self.tick = callback

    def add_node(self, node):
        assert node is self

    def spin_once(self, *, timeout_sec):
        """The timer fires whenever there is a short lull."""
        try:
            self.callbacks.get(timeout=0.05)()
        except queue.Empty:
            self.tick()

    def destroy_node(self):
        self.is_destroyed = True

    def lookup_transform(self, target, source, time_ns):
        time_s, store = time_ns / 1e9 - START_S if time_ns else self.graph.time_s, typestore()
        if (target, source) != ("odom", "base_link") or time_s > self.graph.time_s + 1e-6:
            raise LookupError
        transform = SimpleNamespace(
            translation=SimpleNamespace(x=2.0, y=1.0, z=0.5), rotation=yaw(self.yaw_deg(time_s))
        )
        return SimpleNamespace(header=header(store, time_s), transform=transform)


def yaw(angle_deg):
    half = np.radians(angle_deg) / 2
    return new(typestore(), "geometry_msgs/Quaternion", 0.0, 0.0, float(np.sin(half)), float(np.cos(half)))
