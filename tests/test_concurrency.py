"""Threads, forks, and the cache of compiled kernels."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from rendering import render, ring

import barnowl
from barnowl.kernels import threads

# Above 16 kHz, so that the bins that are masked afterwards take part too.
SCENES = [render(ring(4), azimuths, rate=22_050, duration_s=1.0) for azimuths in ([40, -100], [170])]
HANG_S = 120  # only ends a deadlock

over_methods = pytest.mark.parametrize("method", ["auto", "music-cgmm"])


@pytest.fixture
def many_cores(monkeypatch):
    """Work is then cut up as on a machine with seven cores, whatever this one has."""
    monkeypatch.setattr(threads, "core_count", lambda: 7)


def outcome(rendering, **options):
    """Every number of a result, to be compared bit for bit."""
    sources = rendering.separate(**options).sources
    assert sources
    return [(s.azimuth_deg, s.elevation_deg, s.level_db, s.confidence, s.segments, s.audio.tobytes()) for s in sources]


@over_methods
def test_the_result_does_not_depend_on_the_number_of_threads(many_cores, method):
    alone = outcome(SCENES[0], method=method, threads=1)
    for count in (2, 3, None):
        assert outcome(SCENES[0], method=method, threads=count) == alone


@over_methods
def test_one_thread_means_the_callers_own(many_cores, monkeypatch, method):
    monkeypatch.setattr(threads, "_pool", None)
    assert len(SCENES[1].separate(method=method, threads=1).sources) == 1
    assert threads.thread_count() == 7


@over_methods
def test_several_threads_may_call_at_once(many_cores, method):
    expected, start = [outcome(scene, method=method) for scene in SCENES], threading.Barrier(4)

    def call(caller):
        start.wait(HANG_S)
        return outcome(SCENES[caller % 2], method=method, threads=1 + caller)

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(call, range(4))) == expected * 2


def outcome_with_helpers(method):
    """Also proves that the pool runs work: callers would otherwise do it all themselves, unnoticed."""
    both = threading.Barrier(2)
    threads.share(lambda pieces: both.wait(HANG_S / 4), 2)
    return outcome(SCENES[1], method=method)


@over_methods
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_on_threads_of_its_own(many_cores, method):
    expected = outcome_with_helpers(method)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(outcome_with_helpers, (method,)).get(HANG_S) == expected
    assert outcome_with_helpers(method) == expected


def test_each_piece_is_done_once_even_when_work_nests(many_cores):
    done = []
    threads.for_each(lambda i: threads.for_each(lambda j: done.append((i, j)), 30), 20)
    assert sorted(done) == list(np.ndindex(20, 30))


def test_an_error_on_another_thread_reaches_the_caller(many_cores):
    caller, both = threading.current_thread(), threading.Barrier(2)

    def work(pieces):
        both.wait(HANG_S)
        if threading.current_thread() is not caller:
            raise MemoryError("on a helper")

    with pytest.raises(MemoryError, match="on a helper"):
        threads.share(work, 2)


def run_python(script, **keywords):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=HANG_S, **keywords)
    assert done.returncode == 0, done.stderr
    return done


OUTLIVE_THE_MAIN_THREAD = """
import threading
from barnowl.kernels import threads

def listen():
    threading.main_thread().join()
    done = []
    threads.for_each(done.append, 4)
    print(sorted(done))

threads.core_count = lambda: 2
threading.Thread(target=listen).start()
"""


def test_a_thread_may_go_on_working_after_the_main_thread_has_ended():
    done = run_python(OUTLIVE_THE_MAIN_THREAD)
    assert done.stdout.strip() == "[0, 1, 2, 3]", done.stderr


USE_ONE_KERNEL = """
import numpy as np
from barnowl.kernels import bands

assert bands.restore(bands.prepare(np.arange(3.0))).tolist() == [0, 1, 2]
print(bands.__file__)
print("loaded" if bands.copy_rows.stats.cache_hits else "compiled")
"""


@pytest.fixture
def unwritable_package(tmp_path):
    """A copy in which `__pycache__` is a file. Unlike permission bits, that stops root too."""
    copy = tmp_path / "site" / "barnowl"
    shutil.copytree(Path(barnowl.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__", "lab"))
    (copy / "kernels" / "__pycache__").touch()
    return copy


def use_one_kernel(package, home):
    """Whether a new process "compiled" or "loaded" it, and whether it spoke of compiling."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": str(package.parent), "HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}
    done = run_python(USE_ONE_KERNEL, env=environment, cwd=package.parent)
    path, origin = done.stdout.splitlines()
    assert Path(path).is_relative_to(package)
    return origin, "Compiling" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder does not follow HOME")
def test_kernels_of_a_read_only_package_are_cached_for_the_user_until_their_sources_change(
    unwritable_package, tmp_path
):
    home = tmp_path / "home"
    assert use_one_kernel(unwritable_package, home) == ("compiled", True)
    assert list(home.rglob("*.nbc"))
    assert use_one_kernel(unwritable_package, home) == ("loaded", False)
    with (unwritable_package / "kernels" / "lanes.py").open("a") as source:
        source.write("\n")
    assert use_one_kernel(unwritable_package, home) == ("compiled", True)


def test_kernels_run_when_no_folder_is_writable(unwritable_package, tmp_path):
    (tmp_path / "home").touch()
    assert use_one_kernel(unwritable_package, tmp_path / "home") == ("compiled", True)
