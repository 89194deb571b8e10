import functools
import json
import sys

import numpy as np
import pytest
import scipy.signal
import soundfile
import sounds
from live_fakes import Card, sounddevice_with
from rendering import azimuth_errors_deg, line, plane_wave, render, ring, speech
from typer.testing import CliRunner

import barnowl
from barnowl.arrays.directions import far_places, unit_vectors
from barnowl.arrays.tabulated import Tabulated
from barnowl.cli import app
from barnowl.jobs.check import GUIDE
from barnowl.setup.check import check

RATE = 16_000
SHAPES = {
    "square": ring(4, 0.032),
    "ring": ring(6, 0.046),
    "line": line(4, 0.05, (0, 1, 0)),
    "eye": np.outer([-0.03, 0.01, -0.01, 0.03], [0, 1, 0]),
    "ball": sounds.ball(6),
    "lopsided": np.array([[0.05, 0, 0], [0, 0.03, 0], [-0.04, 0.02, 0], [-0.01, -0.06, 0], [0.02, -0.02, 0]]),
}


@functools.cache
def room(shape, *azimuths_deg):
    """Talkers who take turns, 2 s each, with reverberation that comes from all round."""
    positions_m = SHAPES[shape]
    tail = sounds.diffuse(positions_m, 0.4, seed=1) * np.exp(-np.arange(6400) / 1000)[:, None]
    tail = np.diff(tail, axis=0, prepend=0)
    tail = np.pad(tail, ((160, 0), (0, 0))) * (0.7 / np.linalg.norm(tail[:, 0]))
    turns = []
    for talker, azimuth_deg in enumerate(azimuths_deg):
        dry = speech(talker, 2.0)
        echoes = scipy.signal.fftconvolve(dry[:, None], tail, axes=0)[: len(dry)]
        turns.append(plane_wave(dry, positions_m, azimuth_deg, 10) + echoes)
    audio = np.concatenate(turns)
    audio += np.random.default_rng(0).normal(0, 3e-4, audio.shape)
    audio.flags.writeable = False
    return audio


def array_of(shape, factor=1.0, **keywords):
    return barnowl.Array.from_positions(SHAPES[shape] * factor, **keywords)


def named(checkup):
    return [(fault.kind, *fault.channels) for fault in checkup.faults]


def doubts(checkup):
    return {doubt.kind: doubt.message for doubt in checkup.doubts}


def with_channel(audio, channel, signal):
    changed = audio.copy()
    changed[:, channel] = signal
    return changed


def finds(audio, array, *azimuths_deg):
    return azimuth_errors_deg(barnowl.locate(audio, RATE, array), azimuths_deg).max() < 8


@pytest.mark.parametrize("shape", SHAPES)
def test_a_healthy_array_passes_and_is_told_what_sound_cannot_show(shape):
    checkup = check(room(shape, 25, -70), RATE, array_of(shape))
    assert (checkup.verdict, checkup.corrected) == ("healthy", None)
    assert checkup.fit > 0.8
    assert "speak from the front, then from the left" in doubts(checkup)["facing"]


@pytest.mark.parametrize("rate", [8_000, 44_100])
def test_other_rates_and_integers(rate):
    scene = render(ring(6), [25, -70], rate=rate, duration_s=2.5)
    audio = np.round(scene.audio * 2**15).astype(np.int16)
    assert check(audio, rate, scene.array).verdict == "healthy"
    assert named(check(audio[:, [1, 0, 2, 3, 4, 5]], rate, scene.array)) == [("swapped", 0, 1)]


BAD_CHANNELS = {
    "zeros": ("dead", lambda audio: 0.0),
    "offset": ("dead", lambda audio: 0.25),
    "hiss": ("dead", lambda audio: np.random.default_rng(1).normal(0, 0.01, len(audio))),
    "inverted": ("inverted", lambda audio: -audio[:, 2]),
    "loud loopback": ("processed", lambda audio: 100 * speech(4, 4.0)),
    "late beam": ("processed", lambda audio: np.roll(audio.mean(1), 80)),
    "mix": ("processed", lambda audio: np.delete(audio, 2, axis=1).mean(1)),
    "gated": ("processed", lambda audio: audio[:, 2] * np.where(np.arange(len(audio)) // 8000 % 2, 1, 0.2)),
}


@pytest.mark.parametrize("case", BAD_CHANNELS)
def test_a_bad_channel_is_named_and_left_out(case):
    kind, make = BAD_CHANNELS[case]
    audio = room("ring", 25, -70)
    checkup = check(with_channel(audio, 2, make(audio)), RATE, array_of("ring"))
    assert named(checkup) == [(kind, 2)]
    assert checkup.corrected.channels == (0, 1, 3, 4, 5)
    np.testing.assert_array_equal(checkup.corrected.positions_m, np.delete(SHAPES["ring"], 2, axis=0))


def test_a_microphone_with_more_hiss_or_less_gain_is_no_fault():
    audio = room("ring", 25, -70) * [1, 0.3, 1, 1, 1, 1]
    audio[:, 2] += np.random.default_rng(1).normal(0, 2e-3, len(audio))
    assert check(audio, RATE, array_of("ring")).verdict == "healthy"


def test_clipping_is_named_and_the_channel_kept():
    audio = room("ring", 25, -70)
    checkup = check(with_channel(audio, 4, audio[:, 4].clip(-0.1, 0.1)), RATE, array_of("ring"))
    assert (named(checkup), checkup.corrected) == ([("clipped", 4)], None)


@pytest.mark.parametrize(("lost", "kept", "gain"), [(1, 4, 1), (4, 1, 1), (0, 1, -0.5)])
def test_of_two_equal_channels_the_one_that_fits_its_place_is_kept(lost, kept, gain):
    audio = room("ring", 25, -70)
    checkup = check(with_channel(audio, lost, gain * audio[:, kept]), RATE, array_of("ring"))
    assert named(checkup) == [("duplicated", lost, kept)]
    assert lost not in checkup.corrected.channels


def test_the_ps_eyes_middle_channels_swapped():
    audio = room("eye", 40)[:, [0, 2, 1, 3]]
    checkup = check(audio, RATE, array_of("eye"))
    assert named(checkup) == [("swapped", 1, 2)]
    assert "turned or mirrored" in checkup.faults[0].message
    assert checkup.fit < 0.5 < 0.8 < checkup.corrected_fit
    # Its ends swapped instead is the same line, mirrored.
    both = check(room("eye", 0, 90)[:, [0, 2, 1, 3]], RATE, array_of("eye"), front_then_left=True)
    assert named(both) == [("swapped", 1, 2)]
    assert finds(audio, both.corrected, 40)


def test_a_rotated_order_and_a_wrong_scale_and_an_inverted_channel_at_once():
    audio = np.roll(room("lopsided", 25, -70), 2, axis=1) * [1, -1, 1, 1, 1]
    checkup = check(audio, RATE, array_of("lopsided", 0.5))
    assert [fault.kind for fault in checkup.faults] == ["inverted", "scale", "rotated"]
    assert finds(audio, checkup.corrected, 25, -70)


@pytest.mark.parametrize("shape", ["square", "line", "ball"])
@pytest.mark.parametrize("factor", [0.1, 0.5, 2, 10])
def test_a_wrong_scale(shape, factor):
    checkup = check(room(shape, 25, -70), RATE, array_of(shape, factor))
    assert named(checkup) == [("scale",)]
    np.testing.assert_allclose(checkup.corrected.positions_m, SHAPES[shape], atol=1e-9)


def test_a_talker_overhead_in_a_dry_room_leaves_the_scale_and_the_order_open():
    scene = render(ring(6), [(0, 88)], duration_s=3)
    checkup = check(scene.audio, RATE, scene.array)
    assert checkup.verdict == "healthy"
    assert {"scale", "order"} <= set(doubts(checkup))


def test_another_arrays_recording_is_a_misfit():
    checkup = check(room("ball", 25, -70, 160), RATE, barnowl.Array.from_positions(line(6, 0.02)))
    assert (named(checkup), checkup.corrected) == ([("misfit",)], None)


@pytest.mark.parametrize("roll", [2, 4, 6])
@pytest.mark.parametrize("is_playing", [False, True])
def test_six_microphones_and_two_loopbacks_rolled(roll, is_playing):
    loopback = np.tile(speech(4, 4.0)[:, None], 2) * is_playing
    audio = np.roll(np.c_[room("ring", 25, -70), loopback], roll, axis=1)
    checkup = check(audio, RATE, array_of("ring").with_channels(range(6), [6, 7]))
    assert (checkup.faults[-1].kind, checkup.faults[-1].amount) == ("rotated", roll)
    assert checkup.corrected.channels == tuple((np.arange(6) + roll) % 8)
    assert checkup.corrected.playback_channels == tuple((np.array([6, 7]) + roll) % 8)


def test_a_drivers_roll_is_named_but_not_written_into_the_array():
    array = barnowl.load_array("respeaker-6-hat")
    audio = np.roll(np.pad(render(array.positions_m, [25, -70], duration_s=3).audio, ((0, 0), (0, 2))), 4, axis=1)
    checkup = check(audio, RATE, array)
    assert [(fault.kind, fault.amount) for fault in checkup.faults] == [("rotated", 4)]
    assert checkup.corrected is None


@pytest.mark.parametrize("channels", [None, [0, 1, 2, 3]])
def test_the_respeakers_processed_channel_taken_for_a_microphone(channels):
    raw = room("square", 25, -70)
    audio = np.c_[np.roll(raw.mean(1), 500), raw, np.zeros(len(raw))]
    checkup = check(audio, RATE, array_of("square", channels=channels))
    assert named(checkup)[0] == (("processed", 0) if channels else ("unlisted", 1, 2, 3, 4))
    assert checkup.corrected.channels == (1, 2, 3, 4)


def test_a_boards_recording_of_its_microphones_alone():
    array = barnowl.load_array("respeaker-usb")
    audio = render(array.positions_m, [25, -70], duration_s=3).audio
    healthy, faulty = (check(sound, RATE, array) for sound in (audio, with_channel(audio, 0, 0)))
    assert (healthy.verdict, healthy.corrected) == ("healthy", None)
    assert "microphones alone" in doubts(healthy)["channels"]
    assert (named(faulty), faulty.corrected.channels) == ([("dead", 0)], (1, 2, 3))


def test_an_upright_ring_may_still_be_upside_down():
    positions_m = ring(6)[:, [2, 0, 1]]
    front, left = (render(positions_m, [azimuth_deg]) for azimuth_deg in (0, 90))
    checkup = check(front.audio, RATE, front.array, left=left.audio)
    assert checkup.verdict == "healthy"
    assert "upside down" in doubts(checkup)["tilt"]


def test_a_swap_among_64_microphones():
    positions_m = np.array([[x, y, 0] for x in range(8) for y in range(8)]) * 0.03
    scene, order = render(positions_m, [25, -70], duration_s=2), np.arange(64)
    order[[20, 21]] = 21, 20
    assert named(check(scene.audio[:, order], RATE, scene.array)) == [("swapped", 20, 21)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (np.zeros_like, "silent"),
        (lambda audio: audio[:8000], "too short"),
        (lambda audio: np.random.default_rng(0).normal(size=audio.shape), "too quiet"),
        (lambda audio: sounds.diffuse(SHAPES["ring"], 4, seed=0), "noise"),
        (lambda audio: plane_wave(sounds.harmonics(440, 4, 0, count=1), SHAPES["ring"], 25), "Record about"),
    ],
)
def test_too_little_sound_is_not_judged(make, words):
    checkup = check(make(room("ring", 25, -70)), RATE, array_of("ring", 2))
    assert (checkup.verdict, checkup.fit) == ("unheard", None)
    assert words in doubts(checkup)["unheard"]


def test_a_dead_channel_shows_even_in_a_quiet_room():
    hiss = np.random.default_rng(0).normal(0, 1e-4, (RATE, 6))
    checkup = check(with_channel(hiss, 3, 0), RATE, array_of("ring"))
    assert named(checkup) == [("dead", 3)]
    assert "unheard" in doubts(checkup)


@pytest.mark.parametrize(
    ("shape", "order", "kind"),
    [
        ("ring", [0, 1, 2, 3, 4, 5], None),
        ("ring", [5, 0, 1, 2, 3, 4], "rotated"),
        ("ring", [0, 5, 4, 3, 2, 1], "mirrored"),
        ("square", [0, 1, 3, 2], "swapped"),
        ("square", [1, 0, 2, 3], "swapped"),
        ("line", [3, 2, 1, 0], "mirrored"),
        ("lopsided", [4, 3, 2, 1, 0], "swapped"),
    ],
)
@pytest.mark.parametrize("is_one_recording", [False, True])
def test_front_then_left_settles_the_order(shape, order, kind, is_one_recording):
    audio = room(shape, 8, 80)[:, order]
    if is_one_recording:
        checkup = check(audio, RATE, array_of(shape), front_then_left=True)
    else:
        checkup = check(audio[: 2 * RATE], RATE, array_of(shape), left=audio[2 * RATE :])
    assert [fault.kind for fault in checkup.faults] == [kind] * bool(kind)
    assert not {"facing", "tilt"} & set(doubts(checkup))
    assert not kind or checkup.corrected.channels == tuple(np.argsort(order))


def test_a_turn_that_no_order_undoes_becomes_a_mounting():
    audio = room("square", -135, -45)
    checkup = check(audio, RATE, array_of("square"), front_then_left=True)
    assert [(fault.kind, fault.amount) for fault in checkup.faults] == [("turned", 135)]
    assert finds(audio, checkup.corrected, 0, 90)


def test_positions_with_y_to_the_right_are_mirrored():
    array = barnowl.Array.from_positions(SHAPES["lopsided"] * [1, -1, 1])
    checkup = check(room("lopsided", 0, 90), RATE, array, front_then_left=True)
    assert named(checkup) == [("mirrored",)]
    np.testing.assert_allclose(checkup.corrected.positions_m, SHAPES["lopsided"])


@pytest.mark.parametrize("azimuths_deg", [(0, 0), (0, 180), (90, 100)])
def test_talkers_who_are_no_right_angle_apart_settle_nothing(azimuths_deg):
    checkup = check(room("ring", *azimuths_deg), RATE, array_of("ring"), front_then_left=True)
    assert checkup.verdict == "healthy"
    assert "not settled" in doubts(checkup)["facing"]


def test_a_table_of_transfer_functions():
    directions, frequencies_hz = unit_vectors(np.arange(0, 360, 5), 15), np.linspace(0, 8000, 257)
    transfer = array_of("lopsided").response.steering(far_places(directions), frequencies_hz)
    array, audio = barnowl.Array(Tabulated(directions, frequencies_hz, transfer)), room("lopsided", 0, 90)
    assert check(audio, RATE, array, front_then_left=True).verdict == "healthy"
    assert named(check(audio[:, [0, 3, 2, 1, 4]], RATE, array)) == [("swapped", 1, 3)]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"audio": np.zeros((RATE, 4))}, "4 channels"),
        ({"audio": np.full((RATE, 6), np.nan)}, "NaN"),
        ({"audio": np.zeros((RATE, 8))}, "List them"),
        ({"left": np.zeros((RATE, 7))}, "in the same way"),
        ({"left": np.zeros((RATE, 6)), "front_then_left": True}, "Both"),
        ({"array": "ring"}, "barnowl.Array"),
    ],
)
def test_bad_input(keywords, words):
    with pytest.raises(barnowl.InputError, match=words):
        check(**{"audio": np.zeros((RATE, 6)), "rate": RATE, "array": array_of("ring"), **keywords})


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in a folder that has ring.toml, and with the audio in in.wav."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ring.toml").write_text(f"positions_m = {SHAPES['ring'].tolist()}")

    def command(audio, *arguments, array="ring.toml"):
        if audio is not None:
            soundfile.write("in.wav", audio, RATE)
        return CliRunner().invoke(app, ["check", *["in.wav"] * (audio is not None), "--array", array, *arguments])

    return command


def test_the_exit_status_tells_the_verdict(run):
    audio = room("ring", 25, -70)
    results = [run(sound) for sound in (audio, with_channel(audio, 1, 0), 0 * audio, audio[:, :2])]
    assert [result.exit_code for result in results] == [0, 1, 3, 2]
    assert "Channel 1 is dead" in results[1].stdout
    assert "channels = [0, 2, 3, 4, 5]" in results[1].stdout


def test_the_corrected_file_passes_and_is_never_overwritten_unasked(run, tmp_path):
    audio = room("ring", 25, -70)[:, [0, 2, 1, 3, 4, 5]]
    document = json.loads(run(audio, "--json", "-o", "new.toml").stdout)
    assert (document["verdict"], document["faults"][0]["channels"]) == ("faulty", [1, 2])
    assert document["corrected_toml"] == (tmp_path / "new.toml").read_text()
    assert document["corrected_toml"].startswith("# Not settled")
    assert run(audio, array="new.toml").exit_code == 0
    before = (tmp_path / "ring.toml").read_text()
    assert run(audio, "-o", "ring.toml").exit_code == 2
    assert (tmp_path / "ring.toml").read_text() == before
    assert run(audio, "-o", "ring.toml", "--overwrite").exit_code == 1
    assert run(audio).exit_code == 0


def test_mono_files_and_headerless_samples(run, tmp_path):
    audio = room("ring", 25, -70) * [1, 1, 1, -1, 1, 1]
    for channel, signal in enumerate(audio.T):
        soundfile.write(f"mic{channel}.wav", signal, RATE)
    audio.astype("<f4").tofile("in.raw")
    for arguments in (["mic*.wav"], ["in.raw", "--rate", "16000", "--sample-format", "f32"]):
        assert "Channel 3 is inverted" in run(None, *arguments).stdout


def test_millimetres_are_refused_by_name(run, tmp_path):
    (tmp_path / "mm.toml").write_text(f"positions_m = {(1000 * SHAPES['ring']).tolist()}")
    result = run(room("ring", 25, -70), array="mm.toml")
    assert result.exit_code == 2
    assert "millimetres" in result.stderr


def test_swapped_ears_show_only_from_the_left(run, tmp_path):
    (tmp_path / "head.toml").write_text("head_radius_m = 0.0875")
    (tmp_path / "out").mkdir()
    steering = barnowl.load_array("head.toml").response.steering(
        far_places(unit_vectors([0, 90])), np.fft.rfftfreq(2 * RATE, 1 / RATE)
    )
    ears = np.concatenate([np.fft.irfft(np.fft.rfft(speech(k, 2.0)) * steering[k]).T for k in range(2)])
    swapped = ears[:, ::-1] + np.random.default_rng(0).normal(0, 1e-3, ears.shape)
    unsure = run(swapped, array="head.toml")
    assert unsure.exit_code == 0
    assert "whether the two channels are swapped" in unsure.stdout
    assert "0 and 1 are swapped" in run(swapped, "--front-then-left", "-o", "out/new.toml", array="head.toml").stdout
    assert run(swapped, "--front-then-left", array="out/new.toml").exit_code == 0


def test_the_live_check_leads_from_the_front_to_the_left(run, monkeypatch):
    front, left = np.split(room("ring", 0, 90)[:, ::-1], 2)
    steps = zip((left, front, front, left), GUIDE, strict=True)  # the wrong place whenever it should not listen
    audio = np.concatenate([*(np.resize(sound, (round(step[1] * RATE), 6)) for sound, step in steps), left])
    card = Card(audio=audio.astype(np.float32), then="stalls")
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(card))
    result = run(None)
    assert result.stderr.count("Speak now") == 2
    assert "channels = [5, 4, 3, 2, 1, 0]" in result.stdout
    assert (result.exit_code, card.open_streams) == (1, 0)


def test_real_recordings(shared_data):
    for path in sorted(shared_data.glob("recordings/*/*.flac")):
        audio, array = soundfile.read(path)[0], barnowl.load_array(path.parent / "array.toml")
        assert check(audio, RATE, array).verdict == "healthy", path.name
        assert named(check(with_channel(audio, 1, -audio[:, 1]), RATE, array)) == [("inverted", 1)], path.name


def test_a_real_empty_hall_raises_no_alarm(shared_data):
    audio, rate = soundfile.read(shared_data / "noise" / "respeaker_hat4_hall_no_source.flac")
    assert check(audio, rate, barnowl.Array.from_positions(ring(4, 0.0405))).faults == ()
