"""Recordings of several windows, in memory and in files."""

import json
import os
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from rendering import TALKER_RMS, azimuth_errors_deg, plane_wave, ring, si_sdr_db, speech

import barnowl
from barnowl import InputError, Segment
from barnowl.arrays.directions import unit_vectors
from barnowl.batch import hearing
from barnowl.io import audio_store
from barnowl.io.audio_file import open_audio
from barnowl.tracking import windows
from barnowl.tracking.joining import joined
from barnowl.tracking.sightings import Sighting
from barnowl.tracking.walks import Path, with_walks

RATE, MICS = 8000, ring(4)
ARRAY = barnowl.Array.from_positions(MICS)
SYMMETRY = ARRAY.response.symmetry


@pytest.fixture
def short_windows(monkeypatch):
    """Of 6 s, so that a quarter of a minute is a long recording."""
    monkeypatch.setattr(windows, "_LONGEST_S", 6.0)


pytestmark = pytest.mark.usefixtures("short_windows")


def talker(voice, azimuth_deg, turns_s, duration_s, gain=1.0):
    dry = np.zeros(round(duration_s * RATE))
    for start_s, end_s in turns_s:
        turn = speech(voice, end_s - start_s, RATE)
        dry[round(start_s * RATE) :][: len(turn)] = gain * turn
    return plane_wave(dry, MICS, azimuth_deg, rate=RATE)


def walker(voice, knots_s, azimuths_deg):
    """From a plane wave every 5°, each faded in as the talker passes."""
    dry = speech(voice, knots_s[-1], RATE)
    path_deg = np.interp(np.arange(len(dry)) / RATE, knots_s, azimuths_deg)
    stops_deg = np.arange(min(azimuths_deg), max(azimuths_deg) + 5, 5)
    return sum(plane_wave(dry * np.maximum(1 - abs(path_deg - a) / 5, 0), MICS, a, rate=RATE) for a in stops_deg)


def mixed(images):
    noise = np.random.default_rng(0).standard_normal(images[0].shape) * TALKER_RMS / 30
    return (sum(images) + noise).astype(np.float32)


def saved(folder, audio, name="talk.wav", subtype="FLOAT"):
    soundfile.write(folder / name, audio, RATE, subtype)
    return folder / name


def assert_recovered(scene, images, least_db=15):
    assert len(scene.sources) == len(images)
    for source, image in zip(scene.sources, images, strict=True):
        assert si_sdr_db(source.audio, image[:, scene.reference_mic]) > least_db


# Loudest first. The second leaves for two windows and returns, and the third is the first to speak.
AZIMUTHS_DEG, TURNS_S = (40, -100, 160), ([(3, 15)], [(1, 4), (18, 21.5)], [(0.2, 2.2)])
IMAGES = [talker(k, AZIMUTHS_DEG[k], TURNS_S[k], 22) for k in range(3)]
AUDIO = mixed(IMAGES)


@pytest.mark.parametrize(("mics", "rate"), [(2, 8000), (8, 16_000), (64, 96_000)])
@pytest.mark.parametrize("duration_s", [30.001, 47.3, 36_000])
def test_windows_are_bounded_and_their_own_spans_tile_the_recording(monkeypatch, mics, rate, duration_s):
    monkeypatch.undo()
    length = round(duration_s * rate)
    spans = windows.windows_of(length, mics, rate)
    own = [windows.own_span(spans, k) for k in range(len(spans))]
    assert (own[0].start, own[-1].end) == (0, length) and all(a.end == b.start for a, b in pairwise(own))
    assert all(a.end <= c.start for a, c in zip(spans, spans[2:], strict=False))
    assert all(2 * rate < end - start <= min(max(6 * rate, 1_920_000 / mics), 16e6 / mics) for start, end in spans)


def test_half_a_minute_of_eight_microphones_is_one_window(monkeypatch):
    monkeypatch.undo()
    assert len(windows.windows_of(30 * 16_000, 8, 16_000)) == 1


@pytest.mark.parametrize("method", ["auto", "music-cgmm"])
def test_talkers_who_come_and_go_keep_one_id_each(method):
    shares = []
    scene = barnowl.separate(AUDIO, RATE, ARRAY, method=method, progress=lambda step, share: shares.append(share))
    assert_recovered(scene, IMAGES, 15 if method == "auto" else 8)
    assert shares == sorted(shares) and shares[-1] == 1
    for source, image, azimuth_deg, turns_s in zip(scene.sources, IMAGES, AZIMUTHS_DEG, TURNS_S, strict=True):
        assert source.level_db == pytest.approx(20 * np.log10(image.std() / AUDIO.std()), abs=1)
        assert [point.azimuth_deg for point in (source, *source.track)] == pytest.approx(
            [azimuth_deg] * (1 + len(source.track)), abs=5
        )
        assert all(a.end_s < b.start_s for a, b in pairwise(source.segments))
        assert (source.segments[0].start_s, source.segments[-1].end_s) == pytest.approx(
            (turns_s[0][0], turns_s[-1][1]), abs=0.4
        )


@pytest.mark.parametrize("all_channels", [False, True])
def test_a_file_gives_what_its_samples_do(tmp_path, monkeypatch, all_channels):
    monkeypatch.setattr(audio_store, "_MOST_LOADED_BYTES", 0)
    path = saved(tmp_path, AUDIO[: 13 * RATE], "talk.flac", "PCM_16")
    expected = barnowl.separate(*soundfile.read(path), ARRAY, all_channels=all_channels)
    scene = barnowl.separate_file(path, ARRAY, tmp_path / "out", all_channels=all_channels)
    entries = json.loads((tmp_path / "out" / "scene.json").read_text())["sources"]
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        "scene.json",
        "report.html",
        "activity.rttm",
        *(e["audio"] for e in entries),
    }
    for source, other, entry in zip(scene.sources, expected.sources, entries, strict=True):
        assert (repr(source), source.track) == (repr(other), other.track)
        assert entry["track"] == [vars(point) for point in other.track]
        assert not (source.audio.flags.owndata or source.audio.flags.writeable)
        np.testing.assert_array_equal(source.audio, other.audio)
        np.testing.assert_array_equal(soundfile.read(tmp_path / "out" / entry["audio"])[0], other.audio)


def test_the_joints_are_seamless_and_memory_does_not_grow(tmp_path, monkeypatch):
    """With a method that hands back what it is given."""

    def echo(request):
        recording, one = request.recording, np.ones(1)
        segments = [(Segment(0, recording.sample_count / RATE),)]
        places, audio = np.eye(4)[:1], recording.signals[None, :1]
        return hearing.Finding(places=places, confidence=one, power_shares=one, segments=segments, audio=audio)

    monkeypatch.setattr(hearing, "find", echo)
    monkeypatch.setattr(audio_store, "_MOST_LOADED_BYTES", 0)
    peaks = []
    for duration_s in (18, 102):
        audio = np.random.default_rng(0).standard_normal((duration_s * RATE - 1, 4), np.float32)
        path = saved(tmp_path, audio)
        tracemalloc.start()
        (source,) = barnowl.separate_file(path, ARRAY, tmp_path / str(duration_s), report=False).sources
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        np.testing.assert_allclose(source.audio, audio[:, 0], atol=0.02)  # each window loses its own mean
        assert source.level_db == pytest.approx(0, abs=0.05)
        assert source.segments == (Segment(0, len(audio) / RATE),)
    assert peaks[1] < 1.1 * peaks[0]


def test_a_walker_keeps_one_id_and_has_a_track():
    knots_s, path_deg = (0, 3, 11, 14), (20, 20, 120, 120)
    images = [walker(0, knots_s, path_deg), talker(1, -90, [(0, 14)], 14, 0.7)]
    scene = barnowl.separate(mixed(images), RATE, ARRAY)
    assert_recovered(scene, images, 8)
    times_s, azimuths_deg = np.array([(point.time_s, point.azimuth_deg) for point in scene.sources[0].track]).T
    assert (np.diff(times_s) > 0).all() and np.ptp(azimuths_deg) > 90
    assert np.median(abs(azimuths_deg - np.interp(times_s, knots_s, path_deg))) < 3


def test_neighbours_who_take_turns_are_no_walker():
    images = [talker(0, 20, [(0, 4), (7, 10)], 13), talker(1, 45, [(4, 7), (10, 13)], 13, 0.8)]
    assert_recovered(barnowl.separate(mixed(images), RATE, ARRAY), images)


@pytest.mark.parametrize("start_s", [27.8, 28.8], ids=["at a window's edge", "at a joint"])
def test_half_a_second_in_a_minute_is_found(start_s):
    scene = barnowl.locate(mixed([talker(0, 70, [(start_s, start_s + 0.5)], 62)]), RATE, ARRAY)
    (source,) = scene.sources
    assert source.azimuth_deg == pytest.approx(70, abs=3)
    assert (source.segments[0].start_s, source.segments[-1].end_s) == pytest.approx((start_s, start_s + 0.5), abs=0.2)


def sighting(window, azimuth_deg, confidence=0.99, turns_s=((0, 4),), row=0):
    return Sighting(
        window=window,
        row=row,
        direction=unit_vectors(azimuth_deg),
        confidence=confidence,
        ambiguity="mirror",
        energy=1.0,
        segments=tuple(Segment(10 * window + start_s, 10 * window + end_s) for start_s, end_s in turns_s),
        audio=None,
    )


@pytest.mark.parametrize(
    ("found_in", "confidence", "window_count", "is_kept"),
    [
        ([5], 0.6, 100, False),
        ([5, 30, 70], 0.6, 100, False),
        ([5, 6, 7], 0.6, 100, True),
        ([1], 0.6, 3, True),
        ([5], 0.8, 100, True),
    ],
)
def test_a_doubtful_source_must_recur_in_a_long_recording(found_in, confidence, window_count, is_kept):
    (history,) = joined([(sighting(window, 30, confidence), None) for window in found_in], SYMMETRY)
    assert history.is_credible(window_count) == is_kept


def test_a_stray_place_beside_a_talker_does_not_take_over():
    found = [*(sighting(k, 178) for k in range(9)), sighting(8, -175, row=1), sighting(9, -178)]
    assert [len(history.sightings) for history in joined([(s, None) for s in found], SYMMETRY)] == [10, 1]


def test_a_place_that_two_walkers_pass_is_cut_between_them():
    times_s = np.arange(0, 10, 0.05)
    paths = [Path(times_s, unit_vectors(10 * times_s + offset_deg), 0.05) for offset_deg in (-10, -80)]
    (early, first), (late, second) = with_walks([sighting(0, 0, turns_s=[(0, 2), (7, 9)])], paths, SYMMETRY)
    assert ([first, second], early.until_s, late.from_s, early.energy) == (paths, 4.5, 4.5, 0.5)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_count_holds_for_the_whole_recording(count):
    scene = barnowl.locate(AUDIO, RATE, ARRAY, count=count)
    assert len(scene.sources) == count
    assert azimuth_errors_deg(scene, AZIMUTHS_DEG[:count]).max() < 5
    assert ["count is 2" in warning for warning in scene.warnings] == [True] * (count == 2)


def test_given_directions_hold_for_the_whole_recording():
    scene = barnowl.separate(AUDIO, RATE, ARRAY, toward_deg=[-100, 40])
    assert_recovered(scene, IMAGES[:2], 10)
    assert [source.azimuth_deg for source in scene.sources] == [40, -100]
    assert not any(segment.end_s > 5 and segment.start_s < 17 for segment in scene.sources[1].segments)


def test_a_microphone_that_dies_is_named_and_is_not_the_reference():
    audio = AUDIO.copy()
    audio[round(9.3 * RATE) :, 0] = 0
    scene = barnowl.separate(audio, RATE, ARRAY)
    assert scene.reference_mic == 1
    (warning,) = scene.warnings
    assert "Microphone 0 is dead" in warning and "first at 10 s" in warning
    assert_recovered(scene, IMAGES)


def test_silent_windows_do_no_harm_even_with_a_noise_sample():
    audio = np.concatenate([np.zeros_like(AUDIO), 1e-6 * mixed([0 * AUDIO]), AUDIO[: 6 * RATE]])
    scene = barnowl.locate(audio, RATE, ARRAY, noise=mixed([0 * AUDIO[:RATE]]))
    assert azimuth_errors_deg(scene, AZIMUTHS_DEG).max() < 5 and scene.warnings == ()
    assert barnowl.separate(0 * AUDIO, RATE, ARRAY, count=2).sources == ()


@pytest.mark.parametrize(
    ("fault", "cause"), [("NaN", r"NaN.* 21\.000 s on microphone 2"), ("cut", "truncated"), ("details", "at most 12 s")]
)
def test_a_refusal_comes_before_the_slow_work_and_leaves_nothing(tmp_path, monkeypatch, fault, cause):
    monkeypatch.delattr(hearing, "find")
    audio = AUDIO.copy()
    audio[21 * RATE, 2] = np.nan if fault == "NaN" else 0
    path = saved(tmp_path, audio, "talk.flac", "PCM_16") if fault == "cut" else saved(tmp_path, audio)
    os.truncate(path, path.stat().st_size - 9000 * (fault == "cut"))
    with pytest.raises(InputError, match=rf"^[^:]*talk\.\w+: [^/]*{cause}"):
        barnowl.separate_file(path, ARRAY, tmp_path / "new" / "out", details=fault == "details")
    assert list(tmp_path.iterdir()) == [path]


def test_a_full_disk_is_not_blamed_on_the_recording(tmp_path):
    resource = pytest.importorskip("resource")
    path, limits = saved(tmp_path, AUDIO), resource.getrlimit(resource.RLIMIT_FSIZE)
    barnowl.separate(AUDIO[: 6 * RATE], RATE, ARRAY)  # so that no kernel is cached under the limit
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"^Cannot write in"):
            barnowl.separate_file(path, ARRAY, tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["talk.flac", "talk.ogg", "talk.mp3"])
def test_a_file_reads_in_windows_as_it_does_whole(tmp_path, name):
    path = saved(tmp_path, AUDIO[: 5 * RATE, :2], name, None)
    whole = soundfile.read(path, dtype="float32")[0]
    with open_audio(path) as file:
        assert file.sample_count == len(whole)
        for start, end in ((0, 9000), (7000, 20_001), (8000, 9000), (30_000, len(whole)), (100, 5000)):
            np.testing.assert_allclose(file.read(start, end), whole[start:end], atol=1e-6)
