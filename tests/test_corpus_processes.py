"""Corpus runs in processes and on a cluster, and what kills leave of them. Only processes started here are killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from corpora import leftovers, listed, ring, save, statuses, with_faults

import barnowl
from barnowl.jobs.corpus import separate_corpus

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the faults are signals")


@pytest.fixture(autouse=True)
def stuck(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("array.toml").write_text(f"positions_m = {ring().positions_m.tolist()}\n")
    return with_faults(tmp_path / "faults", monkeypatch)


def until(condition):
    deadline_s = time.monotonic() + 90  # a first run compiles
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


@contextmanager
def command():
    line = [sys.executable, "-m", "barnowl", "separate", "c", "--array", "array.toml", "-o", "out", "--jobs", "1"]
    with subprocess.Popen(
        line, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def assert_as_if_alone(*names):
    for name in names:
        (source,) = barnowl.separate(*soundfile.read(name), ring()).sources
        assert np.allclose(soundfile.read(f"out/{name}/source-1.wav")[0], source.audio, atol=1e-5)
        assert statuses()[name] == "done"
    assert not leftovers()


def test_a_killed_worker_costs_an_attempt_and_a_file_that_kills_again_is_named(stuck, caplog):
    save("c/a.wav", "c/poison.wav", "c/stuck.wav", "c/z.wav")

    def kill_the_stuck(outcome, _scene):
        if outcome.input.name == "z.wav":
            until(stuck.is_symlink)
            os.kill(int(stuck.readlink().name), signal.SIGKILL)

    (failure,) = separate_corpus("c", ring(), "out", jobs=2, report=False, on_outcome=kill_the_stuck).failures
    assert failure.input == Path("c/poison.wav") and "died twice" in listed()["c/poison.wav"]["error"]
    assert "c/stuck.wav: Its worker was ended" in caplog.text
    assert_as_if_alone("c/a.wav", "c/stuck.wav", "c/z.wav")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_ended_leaves_no_worker_and_loses_nothing(stuck, ending):
    save("c/a.wav", "c/stuck.wav", "c/z.wav")
    with command() as process:
        until(stuck.is_symlink)
        process.send_signal(ending)
        said = process.communicate(timeout=20)[1]  # a worker that lived on would hold this pipe for 100 s
    if ending == signal.SIGINT:
        assert process.returncode == 130 and "same command resumes" in said and "Traceback" not in said
    assert bool(leftovers()) == (ending == signal.SIGKILL)
    assert list(statuses().values())[1:] == ["pending", "pending"]
    run = separate_corpus("c", barnowl.load_array("array.toml"), "out", jobs=1)
    assert [outcome.was_done for outcome in run.outcomes] == [True, False, False]
    assert_as_if_alone("c/a.wav", "c/stuck.wav", "c/z.wav")


def test_what_keeps_workers_from_starting_is_one_error():
    save("c/a.wav", "c/b.wav")
    with pytest.raises(barnowl.InputError, match="without a recognizer"):
        separate_corpus("c", ring(), "out", jobs=1, language="en")
    assert set(statuses().values()) == {"pending"} and not leftovers()


@contextmanager
def local_cluster(**keywords):
    distributed = pytest.importorskip("distributed")
    with (
        pytest.importorskip("dask").config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **keywords,
        ) as cluster,
    ):
        yield cluster.scheduler_address


def test_a_cluster_does_the_same_work_and_retries_the_innocent():
    save("c/a.wav", "c/poison.wav", "c/z.wav")
    with local_cluster() as address:
        (failure,) = separate_corpus("c", ring(), "out", scheduler=address, report=False).failures
    assert failure.input.name == "poison.wav" and "died twice" in failure.error
    assert_as_if_alone("c/a.wav", "c/z.wav")


def test_a_cluster_that_does_not_see_the_files_gets_no_work(monkeypatch):
    save("c/a.wav")
    with local_cluster(processes=False) as address:
        monkeypatch.setattr(Path, "touch", lambda *_arguments, **_keywords: None)  # as if it went to another disk
        with pytest.raises(barnowl.InputError, match=r"worker tcp://.* does not see .*out\."):
            separate_corpus("c", ring(), "out", scheduler=address)
    assert statuses() == {"c/a.wav": "pending"}


def test_a_scheduler_needs_the_extra(monkeypatch):
    save("c/a.wav")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(barnowl.InputError, match="the extra 'cluster'"):
        separate_corpus("c", ring(), "out", scheduler="tcp://127.0.0.1:1")
    assert not Path("out").exists()
