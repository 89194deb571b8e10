import json
import logging
import re
import shlex
import shutil
from pathlib import Path

import pytest
import soundfile
from typer.testing import CliRunner

from barnowl import __version__
from barnowl.cli import app
from barnowl.cli.terminal import command_terminal
from barnowl.lab.demo import demo_scene

DEMO = demo_scene()
MICS = [0, 2, 4, 6]
AZIMUTH_DEG = DEMO.placements[2].azimuth_deg


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    """A current folder with a second of one talker on four microphones, their silence, and their array."""
    monkeypatch.chdir(tmp_path)
    audio = DEMO.references[2, : DEMO.rate][:, MICS]
    soundfile.write("talk.wav", audio, DEMO.rate)
    soundfile.write("quiet.wav", 0 * audio, DEMO.rate)
    Path("array.toml").write_text(f"positions_m = {DEMO.array.positions_m[MICS].tolist()}\n")


def barnowl(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_version_and_help():
    assert barnowl("--version").stdout == f"barnowl {__version__}\n"
    assert re.findall(r"^  (\w+)  ", barnowl("-h").stdout, re.M) == [
        "demo",
        "separate",
        "locate",
        "listen",
        "odas",
        "arrays",
        "devices",
        "check",
        "calibrate",
        "simulate",
        "score",
    ]


def test_separate_writes_results_and_tabulates_them():
    printed = barnowl("separate talk.wav --array array.toml -o out --count 1").stdout
    (source,) = json.loads(Path("out/scene.json").read_text())["sources"]
    assert source["azimuth_deg"] == pytest.approx(AZIMUTH_DEG, abs=10)
    assert re.search(rf"^ +1 +{source['azimuth_deg']:.1f}°", printed, re.M)
    assert soundfile.info("out/source-1.wav").frames == DEMO.rate


def test_every_option_reaches_the_scene():
    shutil.copy("talk.wav", "fans.wav")
    barnowl(
        "separate quiet.wav --array array.toml -o out --count 2 --toward -97 --toward -30,-10.5 --noise fans.wav "
        "--filter mvdr --dereverberate --all-channels --details --threads 1"
    )
    assert json.loads(Path("out/scene.json").read_text())["options"] == {
        "method": "auto",
        "count": 2,
        "toward_deg": [-97, [-30, -10.5]],
        "noise": "fans.wav",
        "filter": "mvdr",
        "dereverberate": True,
        "all_channels": True,
        "details": True,
        "prune_subspaces": True,
        "gpu": False,
        "threads": 1,
    }
    barnowl("separate quiet.wav --array array.toml -o out --method music-cgmm", status=2)
    barnowl("separate quiet.wav --array array.toml -o out --method music-cgmm --overwrite")
    assert json.loads(Path("out/scene.json").read_text())["method"] == "music-cgmm"


def test_locate_prints_only_json_on_stdout_and_warnings_on_stderr():
    audio, rate = soundfile.read("talk.wav")
    soundfile.write("dead.wav", audio * [1, 1, 1, 0], rate)
    result = barnowl("locate dead.wav --array array.toml --json --count 1")
    document = json.loads(result.stdout)
    (source,) = document["sources"]
    assert source["audio"] is None
    assert source["azimuth_deg"] == pytest.approx(AZIMUTH_DEG, abs=10)
    assert f"warning: dead.wav: {document['warnings'][0]}" in result.stderr
    assert "no sources" in barnowl("locate quiet.wav --array array.toml").stdout


def test_one_bad_input_does_not_lose_the_others():
    Path("tue").mkdir()
    Path("bad.wav").write_text("not audio")
    shutil.copy("quiet.wav", "tue/quiet.wav")
    result = barnowl("separate quiet.wav bad.wav tue/quiet.wav --array array.toml -o out", status=2)
    assert "1 of 3 inputs failed: bad.wav" in result.stderr
    assert sorted(len(list(folder.glob("scene.json"))) for folder in Path("out").glob("*/")) == [1, 1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("separate absent.wav --array array.toml -o out", "absent.wav: There is no such file"),
        ("separate array.toml --array array.toml -o out", "array.toml: This is not an audio file"),
        ("separate talk.wav --array talk.wav -o out", "talk.wav: This is not UTF-8 text"),
        ("separate talk.wav --array array.toml -o quiet.wav", "quiet.wav is a file"),
        ("separate talk.wav quiet.wav --array array.toml -o out --count 0", "count is 0"),
        ("separate talk.wav --array array.toml -o out --method odas", "'odas' is not one of"),
        ("locate talk.wav --array array.toml --toward left", "--toward is 'left'"),
        ("locate talk.wav --array array.toml --toward 0,120", "elevation outside"),
        ("locate talk.wav --array array.toml --noise absent.wav", "absent.wav: There is no such file"),
        ("locate . --array array.toml", "This is a folder"),
        ("simulate --array array.toml -o out --room 5x4x3", "--room is '5x4x3'"),
        ("score . --labels absent.json", "absent.json: There is no such file"),
    ],
)
def test_bad_input_is_one_message_and_status_2(line, cause):
    result = barnowl(line, status=2)
    assert (result.stdout, result.stderr.count(cause)) == ("", 1)
    assert not Path("out").exists()


def test_names_are_neither_markup_nor_escapes():
    name = "[red]:owl:\x1b[2J.wav"
    shutil.copy("quiet.wav", name)
    with Path("array.toml").open("a") as file:
        file.write('name = "[/bold]\\u001b]0;title\\u0007"')
    result = barnowl(f"separate '{name}' 'no{name}' --array array.toml -o out", status=2)
    assert r"[red]:owl:\x1b[2J.wav: no sources in 1.0 s ([/bold]\x1b]0;title\x07)" in result.stdout
    assert r"error: no[red]:owl:\x1b[2J.wav" in result.stderr
    assert "\x1b" not in result.output


@pytest.mark.parametrize("is_terminal", [False, True])
def test_the_log_gets_a_line_of_its_own_and_only_a_terminal_gets_a_bar(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    with command_terminal() as terminal, terminal.progress() as bar:
        bar("[/Fitting]", 0.5)
        logging.getLogger("barnowl.kernels").warning("Compiling.")
    printed = capsys.readouterr()
    assert printed.out == ""
    if is_terminal:
        assert "\r\x1b[2KCompiling.\n" in printed.err  # The bar's line is cleared first.
        assert re.search(r"\[/Fitting\].*50%", printed.err)
    else:
        assert printed.err == "Compiling.\n"


def test_simulate_separate_and_score_work_together():
    pytest.importorskip("pyroomacoustics")
    barnowl("simulate --array array.toml -o sim --source -120,0,1 --source 15 --rt60 0 --duration 2 --snr 40")
    barnowl("separate sim/mixture.wav --array array.toml -o sim --count 2")
    result = json.loads(barnowl("score sim --labels sim/truth.json --json").stdout)
    assert (result["f"], result["matched"]) == (1, 2)
    assert result["si_sdr_gain_db"] > 6
    assert "Found 2 of 2" in barnowl("score sim/scene.json --labels sim/truth.json --array array.toml").stdout


def test_real_recordings_are_scored_against_their_labels(shared_data):
    folder = shared_data / "recordings" / "respeaker4"
    (recording,) = folder.glob("1src_50cm_*.flac")
    Path("found.json").write_text(barnowl(f"locate '{recording}' --array '{folder}/array.toml' --json").stdout)
    result = barnowl(f"score found.json --labels '{folder}/truth.json' --json")
    assert json.loads(result.stdout)["recall"] == 1
    assert "8 of the 9 labelled recordings have no result" in result.stderr
