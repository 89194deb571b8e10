import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from live_fakes import BLOCK, HOP, RATE, Card, EchoFollower, noise, sounddevice_with
from rendering import render, ring
from typer.testing import CliRunner

import barnowl
from barnowl import stream
from barnowl.cli import app
from barnowl.io.audio_file import read_audio
from barnowl.io.growing_wav import GrowingWav
from barnowl.io.marks_file import MarksWriter
from barnowl.io.scene_file import read_scene, scene_json
from barnowl.jobs import scene_log

ARRAY = barnowl.Array.from_positions(ring(4))
TALK = noise(20 * HOP + 77) * np.repeat(np.float32([0, 1, 0, 1, 0]), [4 * HOP] * 4 + [4 * HOP + 77])[:, None]


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("talk.wav", TALK, RATE, "FLOAT")
    Path("array.toml").write_text(f"positions_m = {ring(4).tolist()}\n")


@pytest.fixture
def echo(monkeypatch):
    monkeypatch.setattr(stream, "follower_for", EchoFollower)


def command(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def listen(line, status=0):
    result = command(f"listen --array array.toml {line}", status)
    return [json.loads(text) for text in result.stdout.splitlines()], result.stderr


def tracks(lines):
    return [(line["time_s"], line["sources"], line["events"]) for line in lines]


def test_lines_and_files_are_on_the_inputs_clock(echo):
    lines, _ = listen("--input talk.wav -o out")
    assert [round(line["time_s"] * RATE) for line in lines] == [*range(HOP, len(TALK), HOP), len(TALK)]
    assert lines[4] == {
        "time_s": 0.16,
        "capture_time_s": None,
        "frame": "array",
        "sources": [
            {"id": 1, "azimuth_deg": 30, "elevation_deg": 0, "active": True}
            | {"level_db": -3, "confidence": 0.9, "ambiguity": "mirror"}
        ],
        "events": [{"kind": "appear", "id": 1, "time_s": 0.16}, {"kind": "start", "id": 1, "time_s": 0.16}],
    }
    assert sorted(path.name for path in Path("out").iterdir()) == ["activity.rttm", "scene.json", "source-1.wav"]
    np.testing.assert_array_equal(read_audio(read_scene(Path("out/scene.json")).sources[0].audio).samples, TALK[:, :1])
    scene = json.loads(Path("out/scene.json").read_text())
    assert (scene["input"], scene["duration_s"]) == ("talk.wav", len(TALK) / RATE)
    (source,) = scene["sources"]
    assert source["segments"] == [{"start_s": 0.128, "end_s": 0.256}, {"start_s": 0.384, "end_s": 0.512}]
    assert [(point["time_s"], point["azimuth_deg"]) for point in source["track"]] == [(0.128, 30), (0.384, 30)]


def test_earlier_results_go_only_with_overwrite_and_only_once_audio_comes(echo, monkeypatch):
    listen("--input talk.wav -o out --raw")
    assert "--overwrite" in listen("--input talk.wav -o out", status=2)[1]
    assert "is an input" in listen("--input out/raw.wav -o out --raw --overwrite", status=2)[1]
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(Card(audio=noise(0))))
    listen("-o out --overwrite", status=2)
    assert Path("out/source-1.wav").exists()
    listen("--input out/raw.wav -o out --no-audio --overwrite")
    assert {path.name for path in Path("out").iterdir()} == {
        "activity.rttm",
        "raw.marks.jsonl",
        "raw.wav",
        "scene.json",
    }
    assert read_scene(Path("out/scene.json")).sources[0].audio is None


def test_a_run_with_losses_says_so_and_replays_exactly(echo, monkeypatch):
    audio, lost = noise(170 * BLOCK), (*range(20, 60), 150)  # what is left is also more than the buffer holds
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(Card(audio=audio, lost_blocks=lost)))
    lines, said = listen("-o live --raw", status=2)
    assert all(words in said for words in ("unplugged", "shedding work", "Overrun 1", "lost in 2 overruns"))
    assert lines[-1]["time_s"] == len(audio) / RATE
    assert [line["overruns"] for line in lines if "overruns" in line][-1] == 2
    assert any(line.get("shed") for line in lines)

    raw = read_audio("live/raw.wav").samples
    is_lost = ~raw.any(axis=1)
    assert sum(line.get("lost_samples", 0) for line in lines) == is_lost.sum() > len(lost) * BLOCK
    np.testing.assert_array_equal(raw[~is_lost], audio[~is_lost])

    replayed, _ = listen("--input live/raw.wav -o replay")
    assert tracks(replayed) == tracks(lines)
    live, replay = (json.loads(Path(name, "scene.json").read_text()) for name in ("live", "replay"))
    assert live | {"input": "raw.wav"} == replay
    for source in live["sources"]:
        assert Path("live", source["audio"]).read_bytes() == Path("replay", source["audio"]).read_bytes()


def test_the_default_method_replays_marks_as_they_were_pushed():
    audio = render(ring(4), [60], duration_s=2).audio
    live, pushed = barnowl.Stream(ARRAY, RATE), []
    marks = MarksWriter(Path("talk.marks.jsonl"))
    with GrowingWav(Path("talk.wav"), RATE, 4) as raw:
        for start in sorted(set(range(0, len(audio), 100)) - set(range(20_000, 21_100))):
            gap, shed = start - live.sample_count, 12_300 <= start < 24_700
            block = barnowl.Block(audio=audio[start : start + 100], start_sample=start, gap=gap, shed=shed)
            marks.add(block)
            raw.write_at(start, block.audio)
            pushed += live.push(block.audio, gap=gap, shed=shed)

    def heard(updates):
        return [(u.time_s, s.id, s.azimuth_deg, s.audio.tobytes()) for u in updates for s in u.sources]

    assert heard(barnowl.listen(ARRAY, input="talk.wav")) == heard(pushed + live.flush()) != []


def test_capture_times_follow_the_sample_clock(echo):
    Path("talk.marks.jsonl").write_text('{"sample": 0, "state": "heard", "capture_time_s": 1000}\n')
    for update in barnowl.listen(ARRAY, input="talk.wav"):
        assert update.capture_time_s == pytest.approx(1000 + update.time_s, abs=1e-9)


def test_leaving_the_loop_completes_the_files(echo):
    soundfile.write("long.wav", audio := noise(2 * RATE), RATE, "FLOAT")
    for _ in barnowl.listen(ARRAY, input="long.wav", out_dir="out", raw=True):
        break
    heard = read_audio("out/raw.wav").samples
    assert 0 < len(heard) < len(audio)
    np.testing.assert_array_equal(read_audio("out/source-1.wav").samples, heard[:, :1])
    assert json.loads(Path("out/scene.json").read_text())["duration_s"] == len(heard) / RATE


def test_the_summary_of_a_long_stream_stays_small_and_within_its_reserve(echo, monkeypatch):
    monkeypatch.setattr(scene_log, "MOST_ENTRIES", 40)
    log, rng = scene_log.SceneLog(barnowl.Stream(ARRAY, RATE)), np.random.default_rng(0)
    fixed = {"id": 1, "level_db": -3.0, "confidence": 1.0, "ambiguity": "none", "start_sample": 0}
    for hop in range(1, 1001):
        is_active = hop % 4 > 0 and not 500 < hop < 600
        azimuth_deg, elevation_deg = rng.uniform(-90, 0, 2).tolist()
        source = barnowl.TrackedSource(azimuth_deg=azimuth_deg, elevation_deg=elevation_deg, active=is_active, **fixed)
        log.add(barnowl.Update(time_s=hop / 31, sources=(source,)))
    (source,) = log.scene().sources
    assert len(source.segments) + len(source.track) <= 42
    assert (source.segments[0].start_s, source.segments[-1].end_s) == (0, 999 / 31)
    assert not any(segment.start_s < 550 / 31 < segment.end_s for segment in source.segments)
    assert len(json.dumps(json.loads(scene_json(log.scene(), "a"))["sources"], indent=2)) < log.most_bytes


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--input absent.wav -o out", "absent.wav: There is no such file"),
        ("--input talk.wav --device x", "Choose one"),
        ("--input talk.wav --raw", "Give -o"),
        ("--input talk.wav --rate 8000", "states its own rate"),
        ("--input talk.wav --noise absent.wav -o out", "absent.wav: There is no such file"),
        ("--input -", "Give --rate"),
        ("--input - --rate 100", "The sample rate is 100"),
        ("--input - --rate 16000 --channels 2", "stdin: The audio has 2 channels"),
    ],
)
def test_bad_input_is_one_message_and_status_2(line, cause):
    lines, said = listen(line, status=2)
    assert (lines, said.count(cause)) == ([], 1)
    assert not Path("out").exists()


def test_devices_lists_those_that_record(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(Card("Array"), Card("Speaker", noise(1, 0))))
    assert command("devices").stdout.split()[-6:] == ["Array", "ALSA", "4", "16000", "Hz", "yes"]
    assert [device["name"] for device in json.loads(command("devices --json").stdout)] == ["Array"]
