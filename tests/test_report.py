"""The report's files, and the page in a browser."""

import base64
import io
import json
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from browser import HOSTILE, chromium, clean_page, compass_azimuths_deg, timeline_extent, until
from rendering import line, ring

import barnowl
from barnowl.arrays.sketch import sketch_of
from barnowl.backdrop import Backdrop
from barnowl.io.audio_file import write_wav
from barnowl.io.recordings import OneFile
from barnowl.jobs.report import add_report
from barnowl.results import Scene, Segment, Source, TrackPoint, Utterance
from barnowl.view import report, spectrogram
from barnowl.view.sounds import Sound

RATE, DURATION_S = 16_000, 20
RING = barnowl.Array.from_positions(ring(4), channels=[1, 2, 3, 4])
NOW_PLAYING = "[...document.querySelectorAll('audio')].filter((audio) => !audio.paused)"


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def tone(source_id, rate=RATE):
    return (0.1 * np.sin(2 * np.pi * 500 * source_id * np.arange(DURATION_S * rate) / rate)).astype(np.float32)


def source(source_id, azimuth_deg, **fields):
    usual = {"elevation_deg": 0.0, "level_db": -3.0, "confidence": 0.9, "ambiguity": "mirror", "audio": tone(source_id)}
    return Source(id=source_id, azimuth_deg=azimuth_deg, **usual | {"segments": (Segment(2, 15),)} | fields)


def scene_of(*sources, **fields):
    usual = {"array": "ring", "options": barnowl.Options(), "sample_rate": RATE, "reference_mic": 1}
    return Scene(sources=sources, duration_s=DURATION_S, **usual | fields)


def written(folder, scene, array=RING, name="talk.wav", gain=1.0):
    """The report's path. Of the recording's channels, only the reference microphone's has sound."""
    recording = np.zeros((DURATION_S * scene.sample_rate, array.channel_count), np.float32)
    channel = (array.channels or range(array.mic_count))[scene.reference_mic]
    for each in scene.sources:
        write_wav(folder / f"source-{each.id}.wav", gain * each.audio, scene.sample_rate)
        recording[:, channel] += gain * tone(each.id, scene.sample_rate)
    write_wav(folder / name, recording, scene.sample_rate)
    add_report(folder / "report.html", scene, OneFile(folder / name), array)
    return folder / "report.html"


def played(path, key):
    text = path.read_text(encoding="utf-8")
    if name := json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])["lanes"][str(key)].get("file"):
        return soundfile.read(path.with_name(name))[0]
    return soundfile.read(io.BytesIO(base64.b64decode(re.search(f'id="flac-{key}".*?>(.*?)<', text)[1])))[0]


def hear(page, source_id, past_s=0.05):
    until(page, f"{NOW_PLAYING}.some((a) => a.parentNode.dataset.id == {source_id} && a.currentTime > {past_s})")
    until(page, f"{NOW_PLAYING}[0].webkitAudioDecodedByteCount > 0")
    assert page.evaluate(f"{NOW_PLAYING}.length") == 1


@pytest.mark.parametrize("gain", [1, 1e-6, 30_000])
@pytest.mark.parametrize("is_long", [False, True])
def test_each_sound_is_its_own_at_an_audible_level(tmp_path, monkeypatch, gain, is_long):
    if is_long:
        monkeypatch.setattr(report, "MOST_EMBEDDED_SAMPLES", RATE)
    path = written(tmp_path, scene_of(source(1, 0), source(2, 90)), gain=gain)
    mixture, first, second = (played(path, key) for key in range(3))
    assert 0.1 < np.abs(mixture).max() < 1
    np.testing.assert_allclose(mixture, first + second, atol=1e-4)
    np.testing.assert_allclose(second / second.max(), tone(2) / 0.1, atol=1e-3)
    copies = {"report-mixture.flac"} | (set() if gain == 1 else {"report-source-1.flac", "report-source-2.flac"})
    assert {file.name for file in tmp_path.glob("*.flac")} == (copies if is_long else set())


def test_a_source_on_all_channels_plays_as_the_reference_heard_it(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_EMBEDDED_SAMPLES", RATE)
    wide = source(1, 0, audio=tone(1)[:, None] * np.float32([0, 1, 0, 0]))
    path = written(tmp_path, scene_of(wide, options=barnowl.Options(all_channels=True)))
    np.testing.assert_allclose(played(path, 1), tone(1), atol=1e-4)


def test_a_rate_that_flac_cannot_state_still_plays(tmp_path):
    path = written(tmp_path, scene_of(sample_rate=70_001))
    assert len(played(path, 0)) == DURATION_S * 70_001


def test_a_spectrogram_has_a_tone_at_its_time_and_height():
    signal = tone(2) * (np.arange(DURATION_S * RATE) >= 15 * RATE)
    levels_db = spectrogram.band_levels_db(lambda start, end: signal[start:end], len(signal), RATE, 20, 1.0)
    assert np.flatnonzero(levels_db.max(axis=1) > levels_db.max() - 10).tolist() == [15, 16, 17, 18, 19]
    height = (levels_db[17].argmax() + 0.5) / spectrogram.BAND_COUNT
    assert height == pytest.approx(spectrogram.height_share(1000, RATE), abs=0.01)


def test_an_hour_makes_a_small_page_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(Sound, "write_flac", lambda *_: None)  # it is tested above, and would take a second
    noise = np.random.default_rng(0).uniform(-0.2, 0.2, 2**19).astype(np.float32)
    sound = Sound(lambda start, end: noise[start % 2**18 :][: end - start], "source-1.wav")
    segments = tuple(Segment(start_s, start_s + 2.0) for start_s in range(0, 3600, 3))
    scene = replace(scene_of(source(1, 0, segments=segments)), duration_s=3600)
    tracemalloc.start()
    report.write_report(tmp_path / "report.html", scene, "hour.wav", sketch_of(RING), {0: sound, 1: sound})
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6  # one channel of the hour is 230e6
    assert (tmp_path / "report.html").stat().st_size < 1e6


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_directions_are_drawn_where_they_are(browser, tmp_path, width, scheme):
    azimuths_deg = dict(enumerate([0, 32, 90, 141, 179, -150, -90, -20], start=1))
    path = written(tmp_path, scene_of(*(source(*each) for each in azimuths_deg.items())))
    with clean_page(browser, path.as_uri(), width=width, color_scheme=scheme) as page:
        page.wait_for_selector("#timeline .run", state="attached")
        assert compass_azimuths_deg(page) == pytest.approx(azimuths_deg, abs=0.5)
        for source_id, azimuth_deg in azimuths_deg.items():
            times, azimuths = timeline_extent(page, source_id)
            assert times == pytest.approx((2 / DURATION_S, 15 / DURATION_S), abs=0.005)
            assert azimuths == pytest.approx((azimuth_deg, azimuth_deg), abs=0.5)
        mics = [mic.bounding_box() for mic in page.locator("#compass .mic").all()]
        assert mics[0]["y"] < mics[2]["y"] and mics[1]["x"] < mics[3]["x"]
        assert page.evaluate("[...document.querySelectorAll('.strip img')].map((i) => i.naturalHeight)") == [112] * 9
        assert page.evaluate("getComputedStyle(document.body).colorScheme") == scheme


@pytest.mark.parametrize(
    ("array", "ambiguity", "twins_deg"),
    [
        (barnowl.Array.from_positions(line(4)), "cone", {1: -40}),
        (barnowl.Array.from_head_radius(0.09), "front-back", {1: 140}),
        (barnowl.Array.from_head_radius(0.09).mounted(yaw_deg=90), "front-back", {1: -40}),
        (RING, "mirror", {}),
    ],
)
def test_a_direction_that_sounds_the_same_is_marked(browser, tmp_path, array, ambiguity, twins_deg):
    path = written(tmp_path, scene_of(source(1, 40, ambiguity=ambiguity)), array)
    with clean_page(browser, path.as_uri()) as page:
        assert compass_azimuths_deg(page, ".twin") == pytest.approx(twins_deg, abs=0.5)
        assert page.locator("#compass .head").count() == (ambiguity == "front-back")


@pytest.mark.parametrize("is_long", [False, True])
def test_sounds_play_from_one_position_and_the_compass_follows(browser, tmp_path, monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr(report, "MOST_EMBEDDED_SAMPLES", RATE)
    walk = tuple(TrackPoint(time_s, (10 * time_s + 280) % 360 - 180, 0) for time_s in np.arange(2, 15.1, 0.25))
    path = written(tmp_path, scene_of(source(1, 170, track=walk), source(2, -60)))
    with clean_page(browser, path.as_uri()) as page:
        page.get_by_label("Play Mixture").click()
        hear(page, 0)
        page.locator(".lane[data-id='1'] .strip").click()  # in the middle
        hear(page, 1, past_s=9.9)
        page.keyboard.press("2")
        hear(page, 2, past_s=9.9)
        page.get_by_label("Play Source 2").click()
        assert page.evaluate(f"{NOW_PLAYING}.length") == 0
        time_s = min(page.evaluate("document.querySelector('[data-id=\"2\"] audio').currentTime"), 15)
        assert compass_azimuths_deg(page) == pytest.approx({1: 10 * time_s - 260, 2: -60}, abs=2)
        assert page.locator("#timeline [data-id='1'] .run").get_attribute("d").count("M") == 2  # broken at 180°


def test_zooming_shows_a_part_in_every_plot(browser, tmp_path):
    audio = np.zeros(90 * RATE, np.float32)
    scene = replace(scene_of(source(1, 10, segments=(Segment(5, 9), Segment(66, 75)))), duration_s=90)
    sounds = dict.fromkeys((0, 1), Sound.of(audio, 0))
    report.write_report(tmp_path / "report.html", scene, "talk.wav", sketch_of(RING), sounds)
    with clean_page(browser, (tmp_path / "report.html").as_uri()) as page:
        page.get_by_label("Zoom in").click()
        page.get_by_label("The part shown").fill("1")  # from 60 s to 90 s
        assert timeline_extent(page, 1)[0] == pytest.approx((0.2, 0.5), abs=0.005)
        strip, image = (page.locator(part).last.bounding_box() for part in (".strip", ".strip img"))
        assert (image["x"], image["width"]) == pytest.approx(
            (strip["x"] - 2 * strip["width"], 3 * strip["width"]), abs=2
        )
        page.locator(".strip").last.click()
        hear(page, 1, past_s=74.9)


def test_a_long_report_without_its_audio_says_what_is_missing(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_EMBEDDED_SAMPLES", RATE)
    path = written(tmp_path, scene_of(source(1, 0)))
    (tmp_path / "source-1.wav").unlink()
    with clean_page(browser, path.as_uri(), expected_errors=1) as page:
        page.get_by_label("Play Source 1").click()
        page.get_by_text("Cannot play source-1.wav").wait_for()


def test_names_warnings_and_transcripts_stay_text(browser, tmp_path):
    said = Utterance(source_id=2, start_s=8, end_s=19, azimuth_deg=90, elevation_deg=0, text=HOSTILE)
    utterances = said, replace(said, text="")
    sources = source(1, 0, is_speech=False), source(2, 90, is_speech=True)
    scene = scene_of(*sources, array=HOSTILE + "\udce9" + "x" * 200, warnings=(HOSTILE,), utterances=utterances)
    name = "<img src=x onerror='window.pwned=1'>&amp;.wav"
    with clean_page(browser, written(tmp_path, scene, name=name).as_uri(), width=360) as page:
        assert page.text_content("h1") == name
        assert all(HOSTILE in page.text_content(part) for part in ("#facts", "#warnings", "#transcript"))
        assert page.locator(".tag").all_text_contents() == ["not speech", "speech"]
        assert page.locator("#transcript i").all_text_contents() == ["not recognized"]
        page.locator("#transcript button").first.click()
        hear(page, 2, past_s=8)


def test_silence_makes_a_page_that_says_so(browser, tmp_path):
    with clean_page(browser, written(tmp_path, scene_of()).as_uri()) as page:
        page.get_by_text("No source was found").wait_for()
        assert compass_azimuths_deg(page) == {}


def test_a_notebook_shows_and_plays_the_start_of_a_scene(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_NOTEBOOK_SAMPLES", 2 * 15 * RATE)
    whole = report.notebook_html(scene_of(source(1, 32), array=HOSTILE), Backdrop(sketch_of(RING), tone(1)))
    located = report.notebook_html(scene_of(source(1, -97, audio=None)), None)
    notebook = f"<meta charset=utf-8><div hidden>{located}</div>{whole}"
    (tmp_path / "notebook.html").write_text(notebook, encoding="utf-8")
    with clean_page(browser, (tmp_path / "notebook.html").as_uri()) as page:
        page.evaluate("document.querySelector('div').hidden = false")  # as when a collapsed cell is opened
        second, first = (frame.element_handle().content_frame() for frame in page.locator("iframe").all())
        second.wait_for_selector("#timeline .run", state="attached")
        assert compass_azimuths_deg(first) == pytest.approx({1: 32}, abs=0.5)
        assert compass_azimuths_deg(second) == pytest.approx({1: -97}, abs=0.5)
        assert HOSTILE in first.text_content("#facts") and "first 15.0 s" in first.text_content("#hint")
        first.get_by_label("Play Mixture").click()
        hear(first, 0)
        assert first.evaluate(f"{NOW_PLAYING}[0].duration") == 15
        assert second.locator(".play").count() == 0
