"""The report among the other results."""

import pickle
from pathlib import Path

import pytest
import soundfile
from rendering import render, ring

import barnowl
from barnowl.io.report_file import SIGNATURE
from barnowl.view import report
from barnowl.view.sounds import Sound

RESULTS = {"activity.rttm", "scene.json", "source-1.wav"}


@pytest.fixture
def talk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rendering = render(ring(4), [40], duration_s=1.0)
    soundfile.write("talk.wav", rendering.audio, rendering.rate, "FLOAT")
    return rendering


def contents():
    return {file.name: file.read_bytes() for file in Path("out").iterdir()}


def test_a_report_is_replaced_with_its_results_and_leaves_nothing_stale(talk, monkeypatch):
    with monkeypatch.context() as long:
        long.setattr(report, "MOST_EMBEDDED_SAMPLES", 1)
        barnowl.separate_file("talk.wav", talk.array, "out")
    assert contents().keys() == RESULTS | {"report.html", "report-mixture.flac"}
    barnowl.separate_file("talk.wav", talk.array, "out", overwrite=True)
    assert contents().keys() == RESULTS | {"report.html"}
    barnowl.separate_file("talk.wav", talk.array, "out", overwrite=True, report=False)
    assert contents().keys() == RESULTS


@pytest.mark.parametrize("name", ["report.html", "Report.HTML"])
def test_a_users_own_report_keeps_its_name(talk, name):
    Path("out").mkdir()
    Path("out", name).write_text("<!doctype html>mine")
    for overwrite in (False, True):
        barnowl.separate_file("talk.wav", talk.array, "out", overwrite=overwrite)
        assert contents().keys() == RESULTS | {name, "barnowl-report.html"}
        assert contents()[name] == b"<!doctype html>mine"
        assert contents()["barnowl-report.html"].startswith(SIGNATURE.encode())


def test_a_report_that_cannot_be_written_changes_nothing(talk, monkeypatch):
    def full_disk(*_):
        raise soundfile.LibsndfileError(2)

    barnowl.separate_file("talk.wav", talk.array, "out")
    before = contents()
    monkeypatch.setattr(report, "MOST_EMBEDDED_SAMPLES", 1)
    monkeypatch.setattr(Sound, "_encode", full_disk)
    with pytest.raises(barnowl.InputError, match="Nothing there was changed"):
        barnowl.separate_file("talk.wav", talk.array, "out", overwrite=True, count=2)
    assert contents() == before


def test_a_scene_shows_itself_in_jupyter(talk):
    shown = talk.separate(), barnowl.separate_file("talk.wav", talk.array, "out"), talk.locate()
    assert [scene._repr_html_().count("&quot;png&quot;") for scene in shown] == [2, 2, 0]
    for scene in shown[:2]:
        assert (scene.backdrop.mixture == talk.audio[:, 0]).all()


def test_a_pickled_scene_shows_the_same_and_stays_read_only(talk):
    scene = talk.separate()
    again = pickle.loads(pickle.dumps(scene, protocol=4))
    assert again._repr_html_() == scene._repr_html_() and not again.sources[0].audio.flags.writeable
