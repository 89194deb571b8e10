import json
import sqlite3
import sys
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from rendering import render, ring
from ros_types import KINDS, RATE, audio_message, audio_rows, info_message, new, typestore, write_bag

import barnowl
from barnowl import InputError
from barnowl.io.bag_audio import BagRecording
from barnowl.io.recording_inputs import stored_recording
from barnowl.io.ros_audio import Chunk, Stated, Unpacker
from barnowl.io.ros_timeline import Timeline
from barnowl.jobs.recording import run_on_file

WORDS = np.random.default_rng(0).integers(-(2**15), 2**15, (RATE // 2 + 100, 4)).astype("<i2")
SAMPLES = WORDS / np.float32(2**15)


def read(path, topic=None, stated=None):
    with BagRecording(path, topic, stated).open(lambda *_: None) as reader:
        assert reader.rate == RATE
        return reader.read(0, reader.sample_count), reader.warnings


def info_row(coding="wave", **keywords):
    return ("/audio_info", 0.3, *info_message(4, coding, **keywords))


def chatter_row():
    return ("/chatter", 0.0, typestore(), new(typestore(), "std_msgs/String", "hello"))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "humble", "ros1"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_message_type_reads_exactly_from_each_storage(tmp_path, kind, storage):
    is_ros1 = storage == "ros1"
    rows = [chatter_row(), *audio_rows(WORDS, kind, is_ros1=is_ros1)] + [info_row(is_ros1=is_ros1)] * ("Data" in kind)
    samples, warnings = read(write_bag(tmp_path / "run", rows, storage))
    assert np.array_equal(samples, SAMPLES) and not warnings


@pytest.mark.parametrize(
    ("storage", "compression"), [("mcap", None), ("sqlite3", "FILE"), ("sqlite3", "MESSAGE"), ("mcap", "STORAGE")]
)
def test_any_file_of_a_bag_stands_for_it(tmp_path, storage, compression):
    folder = write_bag(tmp_path / "run", audio_rows(WORDS), storage, compression)
    for path in folder.iterdir():
        assert np.array_equal(read(path)[0], SAMPLES)
    if storage == "mcap":
        (folder / "metadata.yaml").unlink()
        assert np.array_equal(read(folder)[0], SAMPLES)


@pytest.mark.parametrize(
    ("names", "content"),
    [
        (("S8", "signed_8"), "c0 20"),
        (("U8", "unsigned_8"), "40 a0"),
        (("S16LE", "signed_16", "s16"), "00c0 0020"),
        (("S16BE",), "c000 2000"),
        (("U16LE", "unsigned_16"), "0040 00a0"),
        (("S24LE", "signed_24"), "0000c0 000020"),
        (("S24BE",), "c00000 200000"),
        (("U24LE", "unsigned_24"), "000040 0000a0"),
        (("S24_32LE", "signed_padded_24"), "0000c0ff 00002000"),
        (("U24_32LE", "unsigned_padded_24"), "00004000 0000a000"),
        (("S32LE", "signed_32"), "000000c0 00000020"),
        (("F32LE", "float"), "000000bf 0000803e"),
        (("F64BE",), "bfe0000000000000 3fd0000000000000"),
        (("double",), "000000000000e0bf 000000000000d03f"),
    ],
)
def test_sample_formats(names, content):
    for name in names:
        frame = SimpleNamespace(format=name, channel_count=2, sampling_frequency=RATE, data=bytes.fromhex(content))
        chunk = Unpacker().unpack(frame)
        assert chunk.layout.decode(chunk.content).tolist() == [[-0.5, 0.25]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": "opus"}, "format is 'opus'"),
        ({"channel_count": 0}, "at least 1"),
        ({"channel_count": 3}, "does not fit 3 channels"),
        ({"channel_count": 2}, "does not fit 2 channels"),
        ({"sampling_frequency": 48_000}, "changes from 4 channels of S16 at 16000 Hz"),
    ],
)
def test_a_message_that_contradicts_itself_or_the_others_is_refused(tmp_path, change, words):
    rows = audio_rows(WORDS)
    vars(rows[3][3]).update(change)
    with pytest.raises(InputError, match=f"run: /audio: .*{words}"):
        read(write_bag(tmp_path / "run", rows))


def test_a_type_that_is_defined_in_idl_is_read(tmp_path):
    bag = write_bag(tmp_path / "run", audio_rows(WORDS, "AudioData"), "sqlite3")
    idl = "module audio_common_msgs { module msg { struct AudioData { sequence<uint8> data; }; }; };"
    with closing(sqlite3.connect(bag / "run.db3")) as database, database:
        definition = f"{'=' * 80}\nIDL: audio_common_msgs/msg/AudioData\n{idl}"
        database.execute(
            "UPDATE message_definitions SET encoding = 'ros2idl', encoded_message_definition = ?", [definition]
        )
    assert np.array_equal(read(bag, stated=Stated(RATE, 4, "s16"))[0], SAMPLES)


def test_mp3_is_never_taken_for_samples(tmp_path):
    words = WORDS.copy()
    words[::256, 0] = np.frombuffer(b"\xff\xf3", "<i2")[0]
    rows, stated = audio_rows(words, "AudioData"), Stated(RATE, 4, "s16")
    for bag in (write_bag(tmp_path / "told", [*rows, info_row("mp3")]), write_bag(tmp_path / "untold", rows)):
        for given in (None, stated):
            with pytest.raises(InputError, match="MP3"):
                read(bag, stated=given)
    assert np.array_equal(read(write_bag(tmp_path / "raw", audio_rows(WORDS, "AudioData")), stated=stated)[0], SAMPLES)


def test_several_topics_are_listed_and_one_is_chosen(tmp_path):
    rows = audio_rows(WORDS, topic="/head/raw") + audio_rows(WORDS[::-1], "AudioBuffer", "/torso") + [chatter_row()]
    bag = write_bag(tmp_path / "run", rows)
    with pytest.raises(InputError, match=r"2 audio topics: /head/raw \(audio_utils_msgs.*/torso.*--topic"):
        read(bag)
    with pytest.raises(InputError, match=r"no audio on '/chatter'.*/head/raw"):
        read(bag, "/chatter")
    assert np.array_equal(read(bag, "torso")[0], SAMPLES[::-1])
    with pytest.raises(InputError, match=r"no audio\. .*/chatter \(std_msgs/msg/String\)"):
        read(write_bag(tmp_path / "mute", [chatter_row()]))


def test_audio_capture_s_twin_topics_are_one(tmp_path):
    stamped = audio_rows(WORDS, "AudioDataStamped", "/audio_stamped")
    bag = write_bag(tmp_path / "run", [*audio_rows(WORDS[:999], "AudioData"), *stamped, info_row()])
    assert np.array_equal(read(bag)[0], SAMPLES)


@pytest.mark.parametrize("kind", ["AudioFrame", "AudioData", "unstamped"])
def test_lost_messages_become_silence_with_a_warning(tmp_path, kind):
    lost, expected = (1, 9, 10, 12, 30), SAMPLES.copy()
    rows = audio_rows(WORDS, kind.replace("unstamped", "AudioFrame"), lost=lost)
    if kind == "unstamped":
        for *_, message in rows:
            message.header.stamp.sec = message.header.stamp.nanosec = 0
    for number in lost:
        expected[number * 256 : (number + 1) * 256] = 0
    samples, warnings = read(write_bag(tmp_path / "run", [*rows, info_row()]))
    assert np.array_equal(samples, expected)
    assert warnings == (
        "By the bag's stamps, 0.080 s of audio was lost in 4 gaps, first at 0.016 s. It counts as silence.",
    )


def test_a_gap_is_silent_in_an_unsigned_format_too(tmp_path):
    rows = audio_rows(WORDS, lost=[5])
    for *_, message in rows:
        message.format = "unsigned_16"
    assert not read(write_bag(tmp_path / "run", rows))[0][5 * 256 : 6 * 256].any()


def test_a_clock_that_is_set_adds_no_years_of_silence(tmp_path):
    samples, warnings = read(write_bag(tmp_path / "run", audio_rows(WORDS, late_s=lambda number: 1e8 * (number > 9))))
    assert np.array_equal(samples, SAMPLES) and "jump by 100000000 s" in warnings[0]


def _lateness_s(kind, rng, count):
    numbers = np.arange(count)
    return {
        "slight": rng.uniform(0, 0.004, count),
        "normal": rng.normal(0, 0.01, count),
        "long-tailed": rng.exponential(0.01, count),
        "bursts": 0.016 * (7 - numbers % 8),
        "stall": np.clip(0.016 * (240 - numbers), 0, None) * (numbers >= 200),
        "drift": 0.016 * 5e-4 * numbers,
        "set back": -5.0 * (numbers > 300),
    }[kind]


def _gaps(stamps_s, patience_s):
    layout = Unpacker().unpack(audio_message("AudioFrame", WORDS[:256], 0)[1]).layout
    timeline, chunk = Timeline(RATE, patience_s), Chunk(layout, bytes(256 * 8), None)
    placed = [one for stamp_s in stamps_s for one in timeline.add(chunk, 1.8e9 + stamp_s)] + timeline.flush()
    assert len(placed) == len(stamps_s)
    return {number: one.gap for number, one in enumerate(placed) if one.gap}


@pytest.mark.parametrize("patience_s", [0.25, 2.0])
@pytest.mark.parametrize("kind", ["slight", "normal", "long-tailed", "bursts", "stall", "drift", "set back"])
def test_jitter_is_no_loss(kind, patience_s):
    assert not _gaps(np.arange(1500) * 0.016 + _lateness_s(kind, np.random.default_rng(1), 1500), patience_s)


@pytest.mark.parametrize("kind", ["slight", "drift"])
def test_a_loss_is_found_to_the_sample_under_jitter(kind):
    stamps_s = np.arange(1500) * 0.016 + _lateness_s(kind, np.random.default_rng(2), 1500)
    assert _gaps(np.delete(stamps_s, [100, *range(700, 720)]), 2.0) == {100: 256, 699: 20 * 256}


def test_a_driver_s_overrun_need_not_be_whole_messages():
    assert _gaps(np.arange(200) * 0.016 + 0.025 * (np.arange(200) >= 50), 2.0) == {50: 400}


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_a_cut_bag_is_refused(tmp_path, storage):
    bag = write_bag(tmp_path / "run", audio_rows(WORDS, is_ros1=storage == "ros1"), storage)
    file = next(bag.glob("run*")) if bag.is_dir() else bag
    file.write_bytes(file.read_bytes()[:-20_000])
    with pytest.raises(InputError, match=r"run.*damaged.*reindex"):
        read(bag)


def test_a_bag_that_is_partly_in_its_journal_is_refused(tmp_path):
    bag = write_bag(tmp_path / "run", audio_rows(WORDS), "sqlite3")
    (bag / "run.db3-wal").write_bytes(b"more")
    with pytest.raises(InputError, match=r"still in run\.db3-wal"):
        read(bag)


def test_a_path_that_sqlite_would_misread_is_not_called_damaged(tmp_path):
    with pytest.raises(InputError, match="path has '#'"):
        read(write_bag(tmp_path / "run", audio_rows(WORDS), "sqlite3").rename(tmp_path / "take#2"))


def test_without_rosbags_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(InputError, match="extra 'ros'"):
        read(tmp_path / "run.mcap")


def test_memory_does_not_grow_with_the_bag(tmp_path):
    words = np.tile(WORDS, (400, 1))
    bag = write_bag(tmp_path / "run", audio_rows(words, size=4096))
    tracemalloc.start()
    try:
        with BagRecording(bag).open(lambda *_: None) as reader:
            last = reader.read(len(words) - 99, len(words))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(last, SAMPLES[-99:]) and peak_bytes < words.nbytes / 3


def test_a_bag_gives_the_same_result_as_the_wav_that_it_holds(tmp_path):
    scene = render(ring(4), [30, -100])
    words = (scene.audio * 2**15).astype("<i2")
    soundfile.write(tmp_path / "talk.wav", words, RATE)
    late_s = np.random.default_rng(3).uniform(0, 0.012, 999)
    bag = write_bag(tmp_path / "talk", [chatter_row(), *audio_rows(words, late_s=late_s.item)])
    results = [
        barnowl.separate_file(path, scene.array, tmp_path / name, threads=1)
        for path, name in ((tmp_path / "talk.wav", "a"), (bag, "b"))
    ]
    assert len(results[0].sources) == 2
    for one, other in zip(*(result.sources for result in results), strict=True):
        assert np.array_equal(one.audio, other.audio)
    documents = [json.loads((tmp_path / name / "scene.json").read_text()) for name in "ab"]
    assert documents[0] | {"input": "talk"} == documents[1]


def test_a_talker_is_located_across_a_gap_in_the_topic_that_is_named(tmp_path):
    scene = render(ring(4), [30])
    words = (scene.audio * 2**15).astype("<i2")
    bag = write_bag(tmp_path / "run", audio_rows(words, "AudioData", "/a", lost=range(40, 50)) + audio_rows(WORDS))
    recording = stored_recording(bag / "metadata.yaml", scene.array, topic="/a", rate=RATE, sample_format="s16")
    found = run_on_file(recording, scene.array, threads=1)
    assert [round(source.azimuth_deg) for source in found.sources] == [30] and found.duration_s == 1.5
    assert "0.160 s of audio was lost" in found.warnings[0] and recording.label == bag
    with pytest.raises(InputError, match="not one ROS bag"):
        stored_recording(tmp_path / "talk.wav", scene.array, topic="/a")
    with pytest.raises(InputError, match="run: /audio: The audio has 4 channels"):
        run_on_file(stored_recording(bag, scene.array, topic="/audio"), barnowl.Array.from_positions(ring(6)))
