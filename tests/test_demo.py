from pathlib import Path

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from barnowl import InputError, load_array
from barnowl.cli import app
from barnowl.lab import demo
from barnowl.lab.assets import ASSET_RATE, DATA, dry_speech
from barnowl.lab.room import room_responses


def test_the_shipped_audio_is_small_and_varied():
    assert sum(path.stat().st_size for path in DATA.iterdir()) < 1_500_000
    speech = dry_speech()
    assert len({clip.tobytes() for clip in speech}) == 6
    assert all(clip.dtype == np.float32 and clip.ndim == 1 and len(clip) > 5 * ASSET_RATE for clip in speech)


def test_the_shipped_responses_are_those_of_the_stated_placements():
    pytest.importorskip("pyroomacoustics")
    mics_m = load_array(demo.ARRAY_FILE).positions_m
    for path, placement in demo.TALKERS.items():
        direct = room_responses(mics_m, placement.offset_m, demo.defaults.ROOM_M, 0, ASSET_RATE, 343.0)
        np.testing.assert_array_equal(soundfile.read(path)[0][: len(direct)].argmax(axis=0), direct.argmax(axis=0))


def test_the_demo_finds_its_talkers_and_replaces_only_its_own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert first.exit_code == 0
    assert "Found 3 of 3 within 15° in azimuth, and no false sources" in first.stdout
    folder = Path("barnowl-demo")
    assert soundfile.info(folder / "mixture.wav").channels == load_array(folder / "array.toml").mic_count
    assert '"title":"mixture.wav"' in (folder / "report.html").read_text(encoding="utf-8")

    (folder / "notes.txt").write_text("mine")
    again = demo.run_demo(folder)
    assert again.si_sdr_gain_db > 9  # The published method gains 12 dB here.
    assert (folder / "notes.txt").read_text() == "mine"

    (folder / "array.toml").write_text("my own microphones")
    with pytest.raises(InputError, match="--overwrite"):
        demo.run_demo(folder)
    assert (folder / "array.toml").read_text() == "my own microphones"


def test_the_demo_leaves_a_users_file_of_the_same_name(tmp_path):
    (tmp_path / "mixture.wav").write_text("mine")
    with pytest.raises(InputError, match=r"already has mixture\.wav"):
        demo.run_demo(tmp_path)
