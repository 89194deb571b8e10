"""Transcription in `separate_file`, `listen` and their commands."""

import json
import shlex
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
from models import needs_voice, needs_whisper
from sounds import RATE
from talking import RING, Ear, conversation, deaf
from typer.testing import CliRunner

import barnowl
from barnowl.cli import app
from barnowl.jobs import recognition
from barnowl.jobs.rehearing import RecentInput

pytestmark = needs_voice


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in (barnowl.Stream, RecentInput):
        monkeypatch.setattr(kind, "warm_up", lambda _: None)  # it would take half of these tests' time
    soundfile.write("a talk.wav", conversation().audio, RATE, "FLOAT")
    Path("array.toml").write_text(f"positions_m = {RING.tolist()}\n")


def separated(folder, **keywords):
    return barnowl.separate_file("a talk.wav", conversation().array, folder, **keywords)


def listened(folder, **keywords):
    return list(barnowl.listen(conversation().array, input="a talk.wav", out_dir=folder, **keywords))


def saved(folder):
    return json.loads(Path(folder, "scene.json").read_text())


def sounds_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.wav")}


def command(line, status=0):
    result = CliRunner().invoke(app, shlex.split(f"{line} 'a talk.wav' --array array.toml"), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize("run", [separated, listened])
def test_the_users_filter_changes_the_files_and_not_what_is_recognized(run):
    ears = Ear(), Ear()
    run("default", recognizer=ears[0])
    run("masked", recognizer=ears[1], filter="mask")
    run("plain", filter="mask")
    assert sounds_in("masked") == sounds_in("plain") != sounds_in("default")
    assert len(ears[0].heard) == len(ears[1].heard) == 2 and all(map(np.array_equal, ears[0].heard, ears[1].heard))

    document = saved("masked")
    azimuths_deg = {source["id"]: source["azimuth_deg"] for source in document["sources"] if source["is_speech"]}
    assert [azimuths_deg[u["source_id"]] for u in document["utterances"]] == pytest.approx([30, -100], abs=3)
    turns = [line.split() for line in Path("masked/activity.rttm").read_text().splitlines()]
    assert {(turn[1], turn[7]) for turn in turns} == {("a_talk", "source-1"), ("a_talk", "source-2")}
    names = [{path.name for path in Path(folder).iterdir()} for folder in ("masked", "plain")]
    assert names[0] == names[1]
    assert (saved("plain")["utterances"], saved("plain")["sources"][0]["is_speech"]) == ([], None)


@pytest.mark.parametrize("run", [separated, listened])
def test_a_recognizer_that_raises_loses_no_files(run):
    run("out", recognizer=deaf)
    assert len(sounds_in("out")) == 2 and [u["text"] for u in saved("out")["utterances"]] == ["", ""]
    (warning,) = saved("out")["warnings"]
    assert "2 utterances" in warning and "no licence" in warning


def test_tracking_ends_before_a_slow_recognizer_and_the_words_still_come():
    freed = threading.Event()
    listener = barnowl.listen(
        conversation().array, input="a talk.wav", out_dir="out", audio=False, recognizer=lambda _: str(freed.wait(30))
    )
    updates = []
    for update in listener:
        updates.append(update)
        if listener.has_ended:
            freed.set()
    assert [(u.source_id, u.text) for update in updates for u in update.utterances] == [(1, "True"), (2, "True")]
    assert max(update.backlog_s for update in updates) > 2
    assert not sounds_in("out") and len(saved("out")["utterances"]) == 2


def test_the_commands_print_the_words_as_text(monkeypatch):
    asked = []
    monkeypatch.setattr(recognition, "Whisper", lambda *given: asked.append(given[:2]) or (lambda _: "[red]\x1b[2J é"))
    assert r"at 30°: [red]\x1b[2J é" in command("separate --transcribe --language fr -o out").stdout
    lines = map(json.loads, command("listen --transcribe --model mine --input").stdout.splitlines())
    assert [u["text"] for line in lines for u in line.get("utterances", ())] == ["[red]\x1b[2J é"] * 2
    assert asked == [("openai/whisper-base", "fr"), ("mine", None)]


@pytest.mark.parametrize("name", ["separate {} -o out", "listen {} -o out --input"])
@pytest.mark.parametrize(
    ("options", "message"),
    [pytest.param("--transcribe --model .", "Cannot load", marks=needs_whisper), ("--language en", "Add")],
)
def test_a_missing_model_is_refused_before_any_work(name, options, message):
    assert message in command(name.format(options), 2).stderr
    assert not Path("out").exists()
