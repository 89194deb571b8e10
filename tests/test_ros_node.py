import dataclasses
import runpy
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from live_fakes import Card, EchoFollower, noise, sounddevice_with
from rendering import plane_wave, ring, speech
from ros_fakes import BEST_EFFORT, FakeGraph, FakeRos, time_of, until, yaw
from ros_types import RATE, ROS, START_S, audio_message, header, info_message, new, typestore
from scipy.spatial.transform import Rotation

import barnowl
from barnowl.bridges.ros import bridge as bridge_module
from barnowl.bridges.ros.bridge import Bridge
from barnowl.bridges.ros.messages import Messages
from barnowl.bridges.ros.motion import Pose
from barnowl.bridges.ros.playback import PlaybackQueue
from barnowl.bridges.ros.settings import Settings
from barnowl.bridges.ros.status import Status
from barnowl.io.blocks import Block
from barnowl.io.ros_audio import Unpacker
from barnowl.results import TrackedSource, Update

OK, WARN, ERROR = 0, 1, 2
WORDS = (noise(RATE // 2) * 2**15).astype("<i2")


@pytest.fixture
def array_file(tmp_path):
    (tmp_path / "array.toml").write_text(f"positions_m = {ring(4).tolist()}")
    return str(tmp_path / "array.toml")


@pytest.fixture
def pushes(monkeypatch):
    """The keywords of each push, to a stream whose one source is the first microphone."""
    monkeypatch.setattr(barnowl.stream, "follower_for", EchoFollower)
    return spied_pushes(monkeypatch)


def spied_pushes(monkeypatch):
    seen, push = [], barnowl.Stream.push

    def spy(stream, block, **keywords):
        updates = push(stream, block, **keywords)
        seen.append(SimpleNamespace(end=stream.sample_count, **keywords))
        return updates

    monkeypatch.setattr(barnowl.Stream, "push", spy)
    return seen


def status(graph):
    found = graph.published["/diagnostics"][-1].status[0]
    return found.level, found.message


@contextmanager
def running(array_file, graph, **settings):
    """Yields a function that ticks and gives the status."""
    bridge = Bridge(Settings(array=array_file, threads=1, **settings), graph)
    thread = threading.Thread(target=bridge.run)
    thread.start()

    def tick():
        bridge.tick()
        return status(graph)

    try:
        until(lambda: "Starting." not in tick()[1])
        yield tick
    finally:
        bridge.stop()
        thread.join()


def play(graph, pushes, words, *, kind="AudioFrame", rate=RATE, size=256, lost=(), before=lambda end_s: None):
    """Message by message on /raw, never far ahead of the listener."""
    for number, start in enumerate(range(0, len(words), size)):
        graph.time_s = min(start + size, len(words)) / rate
        before(graph.time_s)
        if number not in lost:
            graph.send("/raw", audio_message(kind, words[start : start + size], start / rate, rate)[1])
        if not lost:
            until(lambda: pushes and pushes[-1].end >= min(start + size, len(words)))  # noqa: B023
    until(lambda: pushes and pushes[-1].end == len(words))


def imu(time_s, orientation, frame_id="base_link", covariance=0.0):
    store, spread = typestore(), np.full(9, covariance)
    still = new(store, "geometry_msgs/Vector3", 0.0, 0.0, 0.0)
    return new(
        store, "sensor_msgs/Imu", header(store, time_s, frame_id), orientation, spread, still, spread, still, spread
    )


def test_a_click_at_one_second_has_that_capture_stamp_at_48_khz(array_file, pushes):
    words, graph = np.tile(WORDS // 8, (9, 1)), FakeGraph(["/raw"])
    words[48_000] = 2**14
    with running(array_file, graph, audio_topic="/raw", frame_id="ears") as tick:
        play(graph, pushes, words, rate=48_000, size=4096)
        assert tick() == (OK, "Listening.")
    piece = max(graph.published["~/separated"], key=lambda piece: piece.samples.max())
    assert (piece.id, piece.sample_rate, piece.samples.max()) == (1, 48_000, 0.5)
    assert piece.start_sample + piece.samples.argmax() == 48_000
    assert time_of(piece) + piece.samples.argmax() / 48_000 == pytest.approx(1.0, abs=1e-6)
    for tracks in graph.published["~/tracks"]:
        assert time_of(tracks) == pytest.approx(tracks.time_s, abs=1e-6) and tracks.header.frame_id == "ears"
    assert [event.kind for event in graph.published["~/tracks"][0].events] == ["appear", "start"]


def test_lost_messages_keep_the_clock_and_show_in_the_status(array_file, pushes):
    graph = FakeGraph(["/raw"])
    with running(array_file, graph, audio_topic="/raw") as tick:
        play(graph, pushes, WORDS, lost=(3, 4))
        assert tick() == (WARN, "Some audio was lost, and counts as silence.")
    assert {pair.key: pair.value for pair in graph.published["/diagnostics"][-1].status[0].values}[
        "lost_samples"
    ] == "512"
    assert all(time_of(tracks) == pytest.approx(tracks.time_s, abs=1e-6) for tracks in graph.published["~/tracks"])


def test_poses_markers_and_odas_s_tracks_point_at_the_source():
    graph, fields = FakeGraph(), {"level_db": np.float32(-3), "confidence": 1, "ambiguity": "none", "start_sample": 0}
    source = TrackedSource(id=np.int64(7), azimuth_deg=120, elevation_deg=np.float32(30), active=np.True_, **fields)
    build, update = Messages(graph.message_class), Update(time_s=1, sources=(source,))
    head, expected = build.header(START_S + 0.25, "odom"), [-(3**0.5) / 4, 0.75, 0.5]
    arrow, label = build.markers(head, update, (2, 1, 0)).markers
    for pose in (build.poses(head, update, (2, 1, 0)).poses[0], arrow.pose):
        assert Rotation.from_quat([*vars(pose.orientation).values()]).apply([1, 0, 0]) == pytest.approx(expected)
        assert [*vars(pose.position).values()] == [2, 1, 0]
    for vector in (build.sst(head, update).sources[0], build.tracks(head, update).tracks[0].direction):
        assert [vector.x, vector.y, vector.z] == pytest.approx(expected)
    assert label.text == "7" and time_of(arrow) == 0.25


def test_without_other_packages_the_standard_topics_remain(array_file, pushes):
    graph = FakeGraph(["/raw"], missing=("barnowl_msgs", "odas_ros_msgs"))
    with running(array_file, graph, audio_topic="/raw"):
        play(graph, pushes, WORDS)
    assert set(graph.published) == {"~/poses", "~/markers", "/diagnostics"}
    assert "barnowl_msgs is not built" in graph.logged[0][1]


def test_each_block_gets_the_imu_s_orientation_at_its_own_end(array_file, pushes):
    graph, upside_down = FakeGraph(["/raw", "/imu"]), Rotation.from_euler("x", 180, degrees=True)
    graph.transforms["imu", "base_link"] = Pose(0.0, upside_down.inv().as_quat())
    with running(array_file, graph, audio_topic="/raw", imu_topic="/imu") as tick:
        for number, time_s in enumerate(np.arange(0, 0.7, 0.03)):
            quaternion = (Rotation.from_euler("z", 200 * time_s, degrees=True) * upside_down).as_quat() * (-1) ** number
            graph.send("/imu", imu(time_s, new(typestore(), "geometry_msgs/Quaternion", *quaternion), "imu"))
        play(graph, pushes, WORDS, size=2000)
        assert tick()[0] == OK
    for push in pushes:
        turn_deg = Rotation.from_quat(push.orientation).as_rotvec(degrees=True)
        assert turn_deg == pytest.approx([0, 0, 200 * push.end / RATE], abs=0.02)
    assert graph.published["~/tracks"][-1].header.frame_id == "world"


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (imu(0.3, yaw(10), covariance=-1.0), "gives no orientation"),
        (imu(0.3, new(typestore(), "geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 0.0)), "length 1"),
        (imu(0.3, yaw(10), "imu"), "tf does not link its frame imu with base_link"),
        (imu(-99, yaw(10)), "over 0.5 s from"),
        (new(typestore(), "std_msgs/Bool", True), "expected sensor_msgs/Imu"),
    ],
)
def test_an_unusable_orientation_is_reported_and_never_passed_off_as_the_world_s(array_file, pushes, message, words):
    graph = FakeGraph(["/raw", "/imu"])
    with running(array_file, graph, audio_topic="/raw", imu_topic="/imu") as tick:
        graph.send("/imu", message)
        play(graph, pushes, WORDS[:2048])
        assert tick()[0] == WARN and words in tick()[1]
    assert {tracks.header.frame_id for tracks in graph.published["~/tracks"]} == {"base_link"}


@pytest.mark.parametrize("clock_ahead_s", [0, 1000])
def test_motors_and_playback_reach_the_blocks_of_their_time(array_file, pushes, clock_ahead_s):
    graph, voice = FakeGraph(["/raw", "/motors", "/voice"]), WORDS[:1000, :1].copy()

    def before(end_s):
        graph.time_s += clock_ahead_s  # as when a bag is played
        if (number := round(end_s / 0.016)) in (10, 12):
            graph.send("/motors", new(typestore(), "std_msgs/Bool", number == 10))
        if number == 20:
            graph.send("/voice", audio_message("AudioFrame", voice, 0.35)[1])

    with running(array_file, graph, audio_topic="/raw", motors_topic="/motors", playback_topic="/voice"):
        play(graph, pushes, WORDS, before=before)
    running_s = [push.end / RATE for push in pushes if push.motors]
    assert running_s[0] == pytest.approx(0.168, abs=0.01) and running_s[-1] == pytest.approx(0.2, abs=0.01)
    played = np.concatenate([np.zeros((256, 2)) if push.playback is None else push.playback for push in pushes])
    assert np.array_equal(played[5600:6600, :1] * 2**15, voice) and not played[:5600].any() and not played[6600:].any()


def _paired(messages, sample_count):
    logged = []
    queue = PlaybackQueue(Status(lambda _, text: logged.append(text)))
    for words, time_s, rate in messages:
        queue.add(Unpacker().unpack(audio_message("AudioFrame", words, 0, rate)[1]), time_s)
    blocks = (Block(audio=np.zeros((250, 4)), start_sample=start) for start in range(0, sample_count, 250))
    parts = (queue.during(block, block.start_sample / RATE, RATE) for block in blocks)
    return np.concatenate([np.zeros(250) if part is None else part[:, 0] for part in parts]), logged


@pytest.mark.parametrize("is_burst", [False, True])
def test_a_playback_at_another_rate_stays_seamless_under_jitter_and_in_a_burst(is_burst):
    words = (speech(0, 0.5, 22_050) * 2**15).astype("<i2")[:, None]
    jitter_s = np.r_[0, np.random.default_rng(0).uniform(0, 0.03, 99)]
    times_s = 0.1 + (0 if is_burst else np.arange(100) * 1024 / 22_050) + jitter_s
    played, _ = _paired([(words[1024 * k :][:1024], times_s[k], 22_050) for k in range(11)], RATE)
    expected = soxr.resample(words[:, 0] / 2**15, 22_050, RATE, "MQ")
    assert played == pytest.approx(np.pad(expected, (1600, RATE - 1600 - len(expected))), abs=1e-5)


def test_a_playback_that_runs_on_in_silence_keeps_up_with_a_faster_loudspeaker():
    silence, voice = np.zeros((160, 1), "<i2"), np.full((160, 1), 999, "<i2")
    played, _ = _paired([(voice if k == 299 else silence, k * 0.0097, RATE) for k in range(300)], 3 * RATE)
    assert np.flatnonzero(played)[0] / RATE == pytest.approx(299 * 0.0097, abs=0.021)


def test_a_late_playback_keeps_its_place_or_is_reported():
    voice = WORDS[:1000, :1].copy()
    played, logged = _paired([(voice, -1.0, RATE), (voice, -0.01, RATE)], 1000)
    assert np.array_equal(played[:840] * 2**15, voice[160:, 0]) and "too late" in logged[0]


def test_bare_bytes_wait_for_their_info_and_mp3_is_refused(array_file, pushes):
    graph = FakeGraph(["/raw", "/raw_info"])
    with running(array_file, graph, audio_topic="/raw") as tick:
        for info, words in ((None, "do not state their format"), (info_message(4, "mp3")[1], "coded as MP3")):
            if info:
                graph.send("/raw_info", info)
            graph.send("/raw", audio_message("AudioData", WORDS[:256], 0)[1])
            assert tick()[0] == ERROR and words in tick()[1] and not pushes
        graph.send("/raw_info", info_message(4)[1])
        play(graph, pushes, WORDS, kind="AudioData")
        assert tick()[0] == OK
    assert time_of(graph.published["~/tracks"][0]) == pytest.approx(0.032, abs=1e-6)


def test_a_missing_or_silent_topic_is_an_error_until_audio_comes(array_file, pushes, monkeypatch):
    graph = FakeGraph()
    with running(array_file, graph, audio_topic="/raw") as tick:
        assert tick()[0] == ERROR and "Nothing publishes /raw" in tick()[1]
        graph.topics.add("/raw")
        tick()
        play(graph, pushes, WORDS)
        assert tick()[0] == OK
        monkeypatch.setattr(bridge_module, "SILENT_S", 0.0)
        assert tick()[0] == ERROR and "No audio has come from /raw" in tick()[1]


def test_the_wrong_channel_count_is_a_failure(array_file, pushes):
    graph = FakeGraph(["/raw"])
    with running(array_file, graph, audio_topic="/raw") as tick:
        graph.send("/raw", audio_message("AudioFrame", WORDS[:256, :2], 0)[1])
        until(lambda: "/raw: The audio has 2 channels" in tick()[1])
        assert tick()[0] == ERROR


def test_a_card_s_tracks_are_on_the_node_s_clock_and_leave_when_it_is_unplugged(array_file, pushes, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(Card()))
    graph = FakeGraph()
    with running(array_file, graph) as tick:
        until(lambda: tick()[0] == ERROR)
        assert "unplugged" in tick()[1]
    first, *_, last = graph.published["~/tracks"]
    assert first.tracks and abs(time_of(first)) < 60
    assert not last.tracks and last.events[-1].kind == "leave"


@contextmanager
def node_in(ros, monkeypatch):
    """Runs the script that colcon installs, and yields a list that gets its exit status."""
    for name, module in ros.modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    sys.modules.pop("barnowl.bridges.ros.node", None)
    codes = []

    def run():
        try:
            runpy.run_path(ROS / "barnowl_ros/scripts/barnowl_node")
        except SystemExit as end:
            codes.append(end.code)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield codes
    finally:
        ros.is_ok = False
        thread.join()
        sys.modules.pop("barnowl.bridges.ros.node", None)


def test_the_node_keeps_a_talker_still_in_the_world_while_the_robot_turns(array_file, monkeypatch):
    talker, times_s = speech(0, 2.0), np.arange(2 * RATE) / RATE
    audio = 1e-3 * np.random.default_rng(0).standard_normal((len(talker), 4))
    for centre_s in np.arange(0, 2.01, 0.05):  # at 45°/s, cross-faded
        weights = np.clip(1 - np.abs(times_s - centre_s) / 0.05, 0, 1)[:, None]
        audio += weights * plane_wave(talker, ring(4), 70 - 45 * centre_s)
    parameters = {"array": array_file, "audio_topic": "raw", "world_frame": "odom", "threads": 1}
    ros = FakeRos(parameters, {"/raw": ("audio_utils_msgs/msg/AudioFrame", BEST_EFFORT)}, lambda time_s: 45 * time_s)
    graph, pushes = ros.graph, spied_pushes(monkeypatch)
    with node_in(ros, monkeypatch) as codes:
        until(lambda: graph.published["/diagnostics"] and "Waiting for audio" in status(graph)[1])
        play(graph, pushes, (audio * 2**15).astype("<i2"), size=1000)
    assert codes == [0] and ros.is_destroyed
    tracks = [track for message in graph.published["~/tracks"] for track in message.tracks]
    assert len(tracks) > 30 and {track.id for track in tracks} == {1}
    assert max(abs(track.azimuth_deg - 70) for track in tracks) < 5
    poses = graph.published["~/poses"][-1]
    assert poses.header.frame_id == "odom" and poses.poses[0].position.x == 2
    assert graph.published["~/markers"] and graph.published["~/separated"] and graph.published["~/sst"][-1].sources


def test_a_card_that_will_not_open_is_loud_and_ends_the_node(array_file, pushes, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(Card(refusal="Device unavailable")))
    ros = FakeRos({"array": array_file})
    with node_in(ros, monkeypatch) as codes:
        until(lambda: ros.graph.published["~/markers"])
        monkeypatch.setattr(bridge_module, "LINGER_S", 0.0)
        until(lambda: codes)
    assert codes == [2] and status(ros.graph)[0] == ERROR and "Device unavailable" in status(ros.graph)[1]
    assert "Device unavailable" in ros.graph.published["~/markers"][0].markers[0].text
    assert [text for level, text in ros.graph.logged if level == ERROR] == [status(ros.graph)[1]]


def test_without_ros_the_node_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(SystemExit, match="needs ROS 2, and rclpy is missing"):
        runpy.run_module("barnowl.bridges.ros", run_name="__main__")


def test_the_launch_file_passes_each_parameter_with_its_type(monkeypatch):
    declare = lambda name, default_value=None, description="": (name, default_value)  # noqa: E731
    actions = SimpleNamespace(DeclareLaunchArgument=declare, OpaqueFunction=SimpleNamespace, Node=SimpleNamespace)
    monkeypatch.setitem(sys.modules, "launch", SimpleNamespace(LaunchDescription=list))
    for name in ("launch.actions", "launch_ros.actions"):
        monkeypatch.setitem(sys.modules, name, actions)
    *arguments, last = runpy.run_path(ROS / "barnowl_ros/launch/barnowl.launch.py")["generate_launch_description"]()
    defaults = dataclasses.asdict(Settings())
    texts = {name: "false" if isinstance(value, bool) else "2" for name, value in defaults.items()}
    node, rviz = last.function(SimpleNamespace(launch_configurations=dict(arguments) | texts | {"rviz": "true"}))
    assert {name: type(value) for name, value in node.parameters[0].items()} == {
        name: type(value) for name, value in defaults.items()
    }
    assert (ROS / node.package / "scripts" / node.executable).is_file() and (ROS / rviz.arguments[1]).is_file()
