"""`gpu=True` through the public interface, on a stand-in for CuPy and, where there is one, on a real GPU."""

import ast
import inspect
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from pathlib import Path

import numpy as np
import pytest
import soundfile
from rendering import plane_wave, render, ring, speech
from sounds import diffuse
from stand_in import standing_in

import barnowl
from barnowl.kernels import gpu, tensors
from barnowl.kernels.gpu import check_gpu, kept, own_cuda_stream, to_gpu
from barnowl.tracking import windows

RATE, RING = 8000, ring(4)
# Float32 sums in another order leave the audio 45 to 90 dB apart. A wrong step leaves it less than 20 dB apart.
MOST_ERROR = 0.02


@pytest.fixture(params=["stand-in", "real"])
def device(request):
    """Either of them. On the stand-in, a test that left the device idle fails."""
    if request.param == "real":
        try:
            check_gpu()
        except barnowl.InputError as error:
            pytest.skip(str(error))
        yield
        return
    with standing_in() as cupy:
        check_gpu()
        cupy.ledger.clear()
        yield
    assert cupy.ledger["arrays"] > 100


@cache
def talk(mics=4, duration_s=1.0, seed=0):
    return render(ring(mics), [30, 150], rate=RATE, duration_s=duration_s, seed=seed)


def assert_sounds_agree(found, expected):
    assert (found is None) == (expected is None)
    if expected is not None:
        assert type(found) is np.ndarray
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert np.linalg.norm(found - expected) <= MOST_ERROR * np.linalg.norm(expected)


def assert_sources_agree(found, expected):
    for one, other in zip(found.sources, expected.sources, strict=True):
        assert one.id == other.id
        assert one.azimuth_deg == pytest.approx(other.azimuth_deg, abs=0.1)
        assert one.level_db == pytest.approx(other.level_db, abs=0.1)
        assert one.confidence == pytest.approx(other.confidence, abs=0.01)
        assert_sounds_agree(one.audio, other.audio)


def both(run, audio, array, **options):
    found, expected = (run(audio, RATE, array, gpu=is_on, **options) for is_on in (True, False))
    assert expected.sources
    assert_sources_agree(found, expected)
    return found, expected


@pytest.mark.parametrize(
    "options",
    [
        {"filter": "mask", "all_channels": True},
        {"filter": "mvdr", "toward_deg": [30]},
        {"filter": "mvdr-ban", "dereverberate": True},
        {"method": "music-cgmm", "all_channels": True},
        {"method": "srp-phat", "count": 2, "filter": "mask"},
        {"method": "music", "count": 2, "filter": "mask"},
    ],
    ids=str,
)
def test_separate_agrees_with_the_cpu(device, options):
    both(barnowl.separate, talk().audio, talk().array, **options)


@pytest.mark.parametrize("method", ["auto", "music-cgmm"])
def test_locate_and_its_details_agree_with_the_cpu(device, method):
    found, expected = both(barnowl.locate, talk().audio, talk().array, method=method, details=True)
    assert_sounds_agree(found.details.masks, expected.details.masks)
    assert_sounds_agree(found.details.spectrum, expected.details.spectrum)


def test_a_noise_sample_and_a_dead_microphone_agree_with_the_cpu(device):
    audio = talk(8).audio + 0.01 * diffuse(ring(8), 1.0, 1, RATE)
    audio[:, 0] = 0
    both(barnowl.separate, audio, talk(8).array, noise=0.01 * diffuse(ring(8), 1.0, 2, RATE))


def test_playback_agrees_with_the_cpu(device):
    played = speech(4, 2.0, RATE)
    audio = talk(duration_s=2.0).audio + plane_wave(played, RING, -90, rate=RATE)
    both(barnowl.locate, audio, talk().array, playback=played)


def test_a_file_of_several_windows_agrees_with_the_cpu(device, tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "_LONGEST_S", 1.4)
    assert len(windows.windows_of(3 * RATE, 4, RATE)) == 3
    soundfile.write(tmp_path / "talk.wav", talk(duration_s=3.0).audio, RATE, "FLOAT")
    found, expected = (
        barnowl.separate_file(tmp_path / "talk.wav", talk().array, tmp_path / str(on), filter="mask", gpu=on)
        for on in (True, False)
    )
    assert len(expected.sources) == 2
    for one, other in zip(found.sources, expected.sources, strict=True):
        assert_sounds_agree(np.array(one.audio), np.array(other.audio))


@pytest.mark.parametrize(
    ("duration_s", "options"),
    [
        (2.4, {"method": "music-cgmm", "audio": False}),
        (2.4, {"method": "music-cgmm", "dereverberate": True, "all_channels": True}),
        (1.0, {"linear_too": True}),
        (1.0, {"all_channels": True, "dereverberate": True, "noise": 0.03 * diffuse(ring(3), 1.0, 2, RATE)}),
    ],
    ids=["mini-batch directions", "mini-batch", "auto", "auto with a noise sample"],
)
def test_a_stream_agrees_with_the_cpu(device, duration_s, options):
    streams = [barnowl.Stream(talk(3).array, RATE, gpu=on, **options) for on in (True, False)]
    found, expected = (stream.push(talk(3, duration_s).audio) + stream.flush() for stream in streams)
    assert sum(len(update.sources) for update in expected) >= 3
    for one, other in zip(found, expected, strict=True):
        assert [event.kind for event in one.events] == [event.kind for event in other.events]
        assert_sources_agree(one, other)
        for source, wanted in zip(one.sources, other.sources, strict=True):
            assert_sounds_agree(source.linear_audio, wanted.linear_audio)


def test_a_stream_keeps_its_covariances_on_the_device():
    with standing_in() as cupy:
        stream, hop = barnowl.Stream(talk().array, RATE, toward_deg=[30, 150], gpu=True), 256
        stream.push(talk().audio[:hop])
        cupy.ledger.clear()
        stream.push(talk().audio[hop : 2 * hop], motors=True)
    assert cupy.ledger["waits"] == 2
    assert cupy.ledger["uploaded_bytes"] + cupy.ledger["downloaded_bytes"] < 4 * len(RING) ** 2 * 3 * hop // 2
    assert not any(queue.is_busy for queue in cupy.streams)


def test_twins_that_work_in_groups_of_bins_agree_with_the_cpu(device, monkeypatch):
    monkeypatch.setattr(tensors, "MOST_ENTRIES", 60_000)
    both(barnowl.separate, talk().audio, talk().array, dereverberate=True)


@pytest.mark.parametrize("method", ["auto", "music-cgmm"])
def test_a_source_without_any_noise_comes_out_finite(device, method):
    audio = plane_wave(np.sin(np.arange(RATE // 2) * 0.7) + speech(0, 0.5, RATE), RING, 0, rate=RATE)
    scene = barnowl.separate(audio, RATE, talk().array, method=method, count=2, gpu=True)
    assert len(scene.sources) == 2
    assert all(np.isfinite(source.audio).all() for source in scene.sources)


def test_nearly_singular_covariances_are_inverted_as_on_the_cpu(device):
    """So few frames make even the CPU's audio move by 3% with the input's last bit. An LU inverse moves it by 18%."""
    rendering = render(ring(8), [20, 130], duration_s=1.0, seed=7)
    audio = rendering.audio.copy()
    audio[3000:12000] = 0
    found, expected = (
        barnowl.separate(audio, rendering.rate, rendering.array, method="music-cgmm", gpu=on) for on in (True, False)
    )
    assert len(expected.sources) == 2
    for one, other in zip(found.sources, expected.sources, strict=True):
        assert np.linalg.norm(one.audio - other.audio) < 0.08 * np.linalg.norm(other.audio)


def test_files_in_flight_together_give_what_each_gives_alone(device):
    def separate(seed):
        with own_cuda_stream():
            return barnowl.separate(talk(seed=seed).audio, RATE, talk().array, filter="mask", gpu=True)

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(separate, range(3)))
    for seed, scene in enumerate(together):
        assert len(scene.sources) == 2
        assert_sources_agree(scene, separate(seed))


def test_each_thread_keeps_one_stream_and_its_own_tables():
    def table():
        with own_cuda_stream():
            return kept("key", to_gpu(np.zeros(1)), threading.get_ident), kept("key", to_gpu(np.zeros(1)), list)

    with standing_in() as cupy, ThreadPoolExecutor(1) as pool:
        here, there = table(), pool.submit(table).result()
        assert here[0] == here[1] != there[0] == there[1]
        with pytest.raises(KeyError), own_cuda_stream():
            raise KeyError
    assert [stream.threads for stream in cupy.streams] == [{here[0]}, {there[0]}]
    assert all(stream.non_blocking and not stream.is_busy for stream in cupy.streams)


@pytest.mark.parametrize("method", ["auto", "music-cgmm"])
def test_tables_are_uploaded_for_the_first_recording_only(method):
    audio, uploaded = talk().audio[: RATE // 2], []
    with standing_in() as cupy:
        for _ in range(2):
            barnowl.locate(audio, RATE, talk().array, method=method, gpu=True)
            uploaded.append(cupy.ledger.pop("uploaded_bytes"))
    assert uploaded[1] < uploaded[0] - 100_000


def test_the_default_method_seldom_waits_for_the_device():
    with standing_in() as cupy:
        assert barnowl.locate(talk().audio, RATE, talk().array, gpu=True).sources
    assert cupy.ledger["waits"] < 30


def every_entrance(folder):
    soundfile.write(folder / "talk.wav", talk().audio, RATE)
    yield lambda: barnowl.locate(talk().audio, RATE, talk().array, gpu=True, progress=pytest.fail)
    yield lambda: barnowl.separate_file(folder / "talk.wav", talk().array, folder / "out", gpu=True)
    yield lambda: barnowl.Stream(talk().array, RATE, method="music-cgmm", gpu=True)
    yield lambda: barnowl.Stream(talk().array, RATE, gpu=True)


def test_without_cupy_the_error_names_the_extra_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    for enter in every_entrance(tmp_path):
        with pytest.raises(barnowl.InputError, match=r"needs CuPy.*pip install '\.\[gpu\]'"):
            enter()
    assert [path.name for path in tmp_path.iterdir()] == ["talk.wav"]


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ({"status": 35, "driver_version": 0}, "no NVIDIA driver"),
        ({"status": 35, "driver_version": 11_040}, r"CUDA 11\.4, too old"),
        ({"status": 100}, "finds no GPU"),
        ({"status": 999}, "CUDA error 999"),
    ],
)
def test_the_error_says_whether_the_driver_or_the_device_is_missing(tmp_path, faults, words):
    with standing_in(**faults):
        for enter in every_entrance(tmp_path):
            with pytest.raises(barnowl.InputError, match=words):
                enter()


def test_the_error_names_a_missing_library(monkeypatch):
    def fail(_):
        raise ImportError("no libcusolver")

    monkeypatch.setattr(gpu, "to_host", fail)
    with standing_in(), pytest.raises(barnowl.InputError, match=r"no libcusolver.*pip install"):
        check_gpu()


def test_what_has_only_cpu_kernels_refuses_the_gpu(head):
    with standing_in():
        with pytest.raises(barnowl.InputError, match="only for a head"):
            barnowl.Stream(head, RATE, gpu=True)
        with pytest.raises(barnowl.InputError, match="without audio has no work for a GPU"):
            barnowl.Stream(talk().array, RATE, audio=False, gpu=True)
        for method, words in (("auto", "only for a head"), ("music", "the CPU only"), ("sscl", "only the CPU")):
            with pytest.raises(barnowl.InputError, match=words):
                barnowl.separate(talk().audio[:, :2], RATE, head, method=method, count=1, gpu=True)


def array_api_uses():
    """Each `xp.a.b` and `namespace(...).a.b` in the source: its names, and the call if it is called."""
    for path in Path(barnowl.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            names, root = [], node
            while isinstance(root, ast.Attribute):
                names, root = [root.attr, *names], root.value
            if names and getattr(getattr(root, "func", root), "id", None) in ("xp", "namespace"):
                yield names, calls.get(node)


def test_cupy_has_every_function_and_keyword_that_the_source_uses():
    """This needs CuPy, but no driver."""
    pytest.importorskip("cupy")
    import array_api_compat.cupy as xp

    uses = list(array_api_uses())
    assert len(uses) > 100
    for names, call in uses:
        function = reduce(getattr, names, xp)
        if call and inspect.isfunction(function):
            inspect.signature(function).bind(*call.args, **{keyword.arg: None for keyword in call.keywords})
        elif call:
            assert not call.keywords, names
