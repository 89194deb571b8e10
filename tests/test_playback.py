"""The robot's own voice. The talker is at 40° and the loudspeaker at −100°, 15 dB louder, in a synthetic room."""

import functools
import json
import sys

import numpy as np
import pytest
import soundfile
import soxr
from live_fakes import Card, noise, sounddevice_with
from rendering import TALKER_RMS, plane_wave, ring, si_sdr_db, speech
from scipy.signal import fftconvolve
from sounds import RATE, at_level, diffuse
from typer.testing import CliRunner

import barnowl
from barnowl import InputError
from barnowl.batch import windowed
from barnowl.cli import app
from barnowl.conditioning.own_voice import OwnVoice
from barnowl.conditioning.playback import Canceller
from barnowl.conditioning.reference import playback_reader
from barnowl.conditioning.samples import Reader
from barnowl.io.blocks import Block
from barnowl.io.playback_input import played_from_device
from barnowl.tracking.windows import Span

USB = barnowl.load_array("respeaker-usb")
MICS = USB.positions_m
ARRAY = barnowl.Array.from_positions(MICS)
DURATION_S, TALKER_DEG = 4, 40
VOICE = 3 * speech(1, DURATION_S)


def echo_of(signal, early_s=0.04, azimuth_deg=-100):
    """With a tail 12 dB below the direct sound, whose RT60 is 0.4 s."""
    tail = diffuse(MICS, 0.4, azimuth_deg + 180) * 10 ** (-3 * np.linspace(0, 1, 6400))[:, None]
    late = np.pad(signal, RATE)[RATE - round(early_s * RATE) :][: len(signal)]
    room = fftconvolve(late[:, None], np.pad(tail, ((64, 0), (0, 0))), axes=0)[: len(signal)]
    return at_level(at_level(plane_wave(late, MICS, azimuth_deg)) + at_level(room, -12), 15)


@functools.cache
def near(from_s=0.0):
    talker = speech(0, DURATION_S) * (np.arange(DURATION_S * RATE) >= from_s * RATE)
    hiss = np.random.default_rng(0).normal(0, TALKER_RMS / 30, (len(talker), 4))
    return plane_wave(talker, MICS, TALKER_DEG) + hiss


AUDIO = np.float32(near() + echo_of(VOICE))


def fall_db(clean, echo, from_s=0.0):
    """Harm to the talker counts as echo."""
    span = slice(round(from_s * RATE), None)
    return 10 * np.log10(np.sum(echo[span, 0] ** 2) / np.sum((clean[span] - near()[span, 0]) ** 2))


def streamed(audio, /, playback=None, array=ARRAY, size=None, **options):
    stream, size = barnowl.Stream(array, RATE, threads=1, **options), size or len(audio)
    spans = [slice(start, start + size) for start in range(0, len(audio), size)]
    pushed = (stream.push(audio[span], playback=None if playback is None else playback[span]) for span in spans)
    return [update for updates in pushed for update in updates] + stream.flush()


def tracks(updates):
    """By id, the last azimuth and the audio."""
    found = {}
    for source in (source for update in updates for source in update.sources):
        audio = found[source.id][1] if source.id in found else np.zeros(DURATION_S * RATE)
        if source.audio is not None:
            assert not audio[source.start_sample :].any()
            audio[source.start_sample :][: len(source.audio)] = source.audio
        found[source.id] = source.azimuth_deg, audio
    return found


def record(updates):
    return [(u.time_s, [(s.id, s.azimuth_deg, s.start_sample, s.audio.tobytes()) for s in u.sources]) for u in updates]


def azimuths(scene):
    return [source.azimuth_deg for source in scene.sources]


def test_only_the_talker_is_reported_and_the_playback_falls_by_25_db():
    assert azimuths(barnowl.locate(AUDIO, RATE, ARRAY))[0] == pytest.approx(-100, abs=3)
    (source,) = barnowl.separate(AUDIO, RATE, ARRAY, playback=VOICE).sources
    assert source.azimuth_deg == pytest.approx(TALKER_DEG, abs=3)
    assert fall_db(source.audio, echo_of(VOICE)) > 25


def test_so_it_is_live_whatever_the_block_size():
    updates = streamed(AUDIO, VOICE)
    ((track_id, (azimuth_deg, audio)),) = tracks(updates).items()
    assert (track_id, azimuth_deg) == (1, pytest.approx(TALKER_DEG, abs=3))
    assert fall_db(audio, echo_of(VOICE), from_s=1.5) > 25
    assert updates[-1].time_s == DURATION_S
    assert record(streamed(AUDIO, VOICE, size=333)) == record(updates)


OTHER = 3 * speech(3, DURATION_S)
HALVES = np.arange(DURATION_S * RATE)[:, None] < 1.5 * RATE
HARD = {
    "late": lambda: (echo_of(VOICE, -0.02), VOICE),
    "early": lambda: (echo_of(VOICE, 0.5), VOICE),
    "stereo": lambda: ((echo_of(VOICE) + echo_of(OTHER, azimuth_deg=170)) / 1.4, np.c_[VOICE, OTHER]),
    "distorted": lambda: (echo_of(np.tanh(1.7 * VOICE)), VOICE),
    "moved": lambda: (np.where(HALVES, echo_of(VOICE), echo_of(VOICE, 0.041, -140)), VOICE),
    "own clock": lambda: (echo_of(VOICE), soxr.resample(VOICE, RATE, RATE * (1 + 3e-5))[: len(VOICE)]),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_cases_fall_by_22_db(case):
    echo, reference = HARD[case]()
    own_voice = OwnVoice(Reader.of(near() + echo, RATE, ARRAY), playback_reader(reference, RATE), ARRAY, 0.2)
    assert fall_db(next(own_voice.removed_from([(0, len(echo))]))[0], echo, from_s=2.5) > 22


def test_nothing_is_reported_until_a_person_interrupts():
    updates = streamed(near(from_s=2.5) + echo_of(VOICE), VOICE, audio=False)
    assert 2.5 < next(update.time_s for update in updates if update.sources) < 3.2
    assert [azimuth for azimuth, _ in tracks(updates).values()] == pytest.approx([TALKER_DEG], abs=5)
    assert barnowl.locate(near(from_s=9) + echo_of(VOICE), RATE, ARRAY, playback=VOICE).sources == ()


def test_samples_wait_only_while_something_plays():
    played = np.float32(np.r_[np.zeros(5000), VOICE[:8000], np.zeros(35_000)])
    heard, canceller = np.float32(near()[: len(played)] + echo_of(played)).T, Canceller(4, RATE)
    pieces = [canceller.push(heard[:, k : k + 1000], played[None, k : k + 1000])[0] for k in range(0, 48_000, 1000)]
    held = np.cumsum([1000 - piece.shape[1] for piece in pieces])
    assert not held[:5].any() and 0 < held[10] < 0.065 * RATE and not held[-10:].any()
    clean = np.concatenate(pieces, axis=1)
    assert np.array_equal(clean[:, :5000], heard[:, :5000]) and np.array_equal(clean[:, -9000:], heard[:, -9000:])


def with_loopback(audio, loopback):
    return np.c_[audio.mean(1), audio, loopback[: len(audio)]]


def test_a_silent_loopback_changes_nothing():
    audio = np.float32(near()[:RATE])
    dither = np.random.default_rng(1).integers(-1, 2, RATE) / 2**15
    (plain,), (looped,) = (
        barnowl.separate(*given).sources for given in ((audio, RATE, ARRAY), (with_loopback(audio, dither), RATE, USB))
    )
    assert np.array_equal(plain.audio, looped.audio)
    assert record(streamed(with_loopback(audio, dither), array=USB)) == record(streamed(audio))


def test_a_loopback_is_cancelled_unasked_and_a_copied_channel_is_mono():
    audio = AUDIO[: 2 * RATE]
    scene = barnowl.locate(with_loopback(audio, VOICE), RATE, USB)
    assert azimuths(scene) == azimuths(barnowl.locate(audio, RATE, ARRAY, playback=np.c_[VOICE, VOICE][: 2 * RATE]))
    assert azimuths(scene) == pytest.approx([TALKER_DEG], abs=3)
    live = tracks(streamed(with_loopback(audio, VOICE), array=USB, audio=False))
    assert [azimuth for azimuth, _ in live.values()] == pytest.approx([TALKER_DEG], abs=5)


def test_a_playback_that_is_not_heard_is_said_so_and_does_no_harm():
    scene = barnowl.separate(near()[: 2 * RATE], RATE, ARRAY, playback=VOICE)
    assert "do not seem to hear the playback" in scene.warnings[0]
    assert si_sdr_db(scene.sources[0].audio, near()[: 2 * RATE, 0]) > 20


def test_a_file_at_another_rate_and_length_serves_a_recording_in_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(windowed, "windows_of", lambda *_: [Span(0, 40_000), Span(24_000, 64_000)])
    monkeypatch.chdir(tmp_path)
    dead = AUDIO * np.float32([1, 1, 0, 1])
    soundfile.write("talk.wav", with_loopback(dead, 0 * VOICE), RATE, "FLOAT")
    soundfile.write("said.flac", soxr.resample(np.r_[VOICE, OTHER], RATE, 22_050), 22_050)
    result = CliRunner().invoke(
        app, ["separate", "talk.wav", "--array", "respeaker-usb", "--playback", "said.flac", "-o", "out"]
    )
    scene = json.loads((tmp_path / "out/scene.json").read_text())
    assert (result.exit_code, scene["options"]["playback"], len(scene["sources"])) == (0, "said.flac", 1)
    assert "Microphone 2 is dead" in scene["warnings"][0]
    assert fall_db(soundfile.read("out/source-1.wav")[0], echo_of(VOICE)) > 23


def test_a_raw_run_replays_with_its_playback(tmp_path):
    soundfile.write(tmp_path / "talk.wav", AUDIO[:24_000], RATE, "FLOAT")
    soundfile.write(tmp_path / "said.wav", soxr.resample(VOICE, RATE, 24_000), 24_000, "FLOAT")
    marks = [{"sample": 16_000, "state": "lost"}, {"sample": 17_000, "state": "heard"}]
    (tmp_path / "talk.marks.jsonl").write_text("".join(json.dumps({"format": 1, **mark}) + "\n" for mark in marks))
    given = {"input": tmp_path / "talk.wav", "playback": tmp_path / "said.wav"}
    first = list(barnowl.listen(ARRAY, **given, out_dir=tmp_path / "out", raw=True))
    assert [azimuth for azimuth, _ in tracks(first).values()] == pytest.approx([TALKER_DEG], abs=5)
    assert record(barnowl.listen(ARRAY, input=tmp_path / "out/raw.wav")) == record(first)


def test_a_second_card_is_paired_once_and_then_counted(monkeypatch):
    card = Card("Monitor of the speakers", noise(2560, 2))
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(card))
    monkeypatch.setattr("time.time", lambda: 1000.0)

    def block(start):
        """The card's last block, from its sample 2304, is stamped 20 ms before now."""
        return Block(audio=noise(300), start_sample=start, capture_time_s=999.98 + (start - 7304) / RATE)

    with played_from_device("monitor", RATE) as played:
        monkeypatch.setattr("barnowl.io.relay.Relay.put", lambda relay, block: played.__self__._blocks.append(block))
        played(Block(audio=noise(0), start_sample=0))
        played.__self__._thread.join()
        assert np.array_equal(np.r_[played(block(5100)), played(block(5400))], card.audio[100:700])
        with pytest.raises(InputError, match="unplugged"):
            played(block(7500))
    assert card.open_streams == 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"playback": AUDIO}, "4 channels; expected mono or stereo"),
        ({"playback": np.r_[VOICE[:800], np.nan]}, "playback is unusable.*0.050 s"),
        ({"playback": "said.wav"}, "playback is unusable.*soundfile"),
        ({"playback": VOICE, "playback_rate": 10}, "playback is unusable.*rate is 10"),
        ({"playback_rate": RATE}, "without samples"),
    ],
)
def test_a_bad_playback_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        barnowl.locate(AUDIO, RATE, ARRAY, **given)


def test_a_stream_refuses_a_playback_of_another_length():
    with pytest.raises(InputError, match="100 samples and the block 512"):
        barnowl.Stream(barnowl.Array.from_positions(ring(4)), RATE).push(AUDIO[:512], playback=VOICE[:100])


@pytest.mark.parametrize(
    ("rate", "first"), [(48_000, 0), (RATE, 20_000)], ids=["an empty band", "cut from a longer one"]
)
def test_the_start_of_a_recording_bears_no_source(rate, first):
    audio, played = (soxr.resample(samples[first:][:40_000], RATE, rate) for samples in (AUDIO, VOICE))
    assert azimuths(barnowl.locate(audio, rate, ARRAY, playback=played)) == pytest.approx([TALKER_DEG], abs=3)
