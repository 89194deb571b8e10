import functools
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from bodies import Room, sphere
from rendering import ring, speech
from sounds import ball, rush, spherical_wave, toward
from typer.testing import CliRunner

import barnowl
from barnowl.arrays.calibrated_body import Body
from barnowl.arrays.directions import angle_between_deg, far_places, spiral, unit_vectors
from barnowl.arrays.sphere import sphere_transfer
from barnowl.cli import app
from barnowl.cli.calibrate import _labelled
from barnowl.jobs.calibrate import calibrate, calibration_fits
from barnowl.setup.calibration_recording import direct_path
from barnowl.setup.calibration_residual import matches
from barnowl.setup.sweep import calibration_sweep

RATE, RADIUS_M = 16_000, 0.08
POSITIONS_M = ring(6, RADIUS_M)
NOMINAL = barnowl.Array.from_positions(POSITIONS_M, name="head")
ROOM = Room(sphere(POSITIONS_M), rt60_s=0.3)
AZIMUTHS_DEG = range(0, 360, 30)
BAND_HZ = np.arange(300, 7000, 100.0)


@functools.cache
def recordings(sound):
    """The loudspeaker distorts, and its clock is 200 ppm off."""
    swept = soxr.resample(np.tanh(2 * calibration_sweep(RATE)), RATE, RATE * 1.0002)
    return [(ROOM.record(swept if sound == "sweep" else speech(a % 4, 3.0), a, seed=a), a) for a in AZIMUTHS_DEG]


@functools.cache
def calibrated(sound):
    return calibrate(recordings(sound), NOMINAL, rate=RATE)


@functools.cache
def talkers():
    """Between the directions of the calibration and above them, in another voice."""
    directions_deg = [(15, 10), (100, 35), (-160, 20), (-75, 45), (-40, 30)]
    return [(ROOM.record(speech(5, 1.5), *angles, 1.3), toward(*angles)) for angles in directions_deg]


def error_deg(sources, truth):
    found = np.array([toward(source.azimuth_deg, source.elevation_deg) for source in sources])
    return angle_between_deg(truth[None], found).min()


def match_with_sphere(array, vectors, positions_m=POSITIONS_M, gains=1.0):
    truth = gains * sphere_transfer(vectors @ positions_m.T / RADIUS_M, BAND_HZ, RADIUS_M / 343)
    return matches(array.response.steering(far_places(vectors), BAND_HZ), truth).mean()


def refusal(pairs, array=NOMINAL):
    with pytest.raises(barnowl.InputError) as caught:
        calibrate(pairs, array, rate=RATE)
    return str(caught.value)


@pytest.mark.parametrize("sound", ["sweep", "speech"])
def test_twelve_directions_halve_the_error_at_others(sound):
    before, after = (
        np.mean([error_deg(barnowl.locate(audio, RATE, array, threads=1).sources, truth) for audio, truth in talkers()])
        for array in (NOMINAL, calibrated(sound))
    )
    assert after < min(before / 2, 3)
    fits = calibration_fits(calibrated(sound))
    assert [fit.azimuth_deg % 360 for fit in fits] == list(AZIMUTHS_DEG)
    assert all(fit.sound == sound and fit.match > 0.9 > fit.nominal_match and fit.error_deg < 3 for fit in fits)
    assert calibrated(sound).response.body.radius_m == pytest.approx(RADIUS_M, rel=0.15)


def test_a_ring_round_the_equator_keeps_its_mirror():
    (source,) = barnowl.locate(ROOM.record(speech(4, 1.5), 50, -35), RATE, calibrated("sweep"), threads=1).sources
    assert source.ambiguity == "mirror"
    assert error_deg([source], toward(50, 35)) < 5


@pytest.mark.parametrize("rate", [8_000, 44_100])
def test_every_method_and_the_stream_take_it_at_other_rates(rate):
    audio, array = (
        Room(sphere(POSITIONS_M, rate=rate), 0, rate=rate).record(speech(4, 1.5, rate), 75),
        calibrated("sweep"),
    )
    for method in ("auto", "music-cgmm"):
        source = barnowl.separate(audio, rate, array, method=method, threads=1).sources[0]
        assert abs(source.azimuth_deg - 75) < 3
        assert np.corrcoef(source.audio, audio[:, 0])[0, 1] > 0.9
    (tracked,) = barnowl.Stream(array, rate, threads=1).push(audio)[-1].sources
    assert abs(tracked.azimuth_deg - 75) < 3


def test_the_body_is_the_rigid_sphere():
    positions_m, vectors = ball(5, RADIUS_M), spiral(50)
    body = Body(
        barnowl.Array.from_positions(positions_m).response, positions_m / RADIUS_M, RADIUS_M, 0, np.ones(5), np.zeros(5)
    )
    truth = sphere_transfer(vectors @ positions_m.T / RADIUS_M, BAND_HZ, RADIUS_M / 343)
    assert matches(body.transfer(vectors, BAND_HZ), truth).min() > 0.9999


def test_the_response_keeps_the_protocol():
    array, vectors, frequencies_hz = calibrated("sweep"), spiral(2000), np.arange(0, 48_001, 750.0)
    steering = array.response.steering(far_places(vectors), frequencies_hz)
    assert steering.dtype == np.complex64
    np.testing.assert_allclose((np.abs(steering) ** 2).sum(1), 6, rtol=1e-4)
    mean = np.einsum("dif,djf->ijf", steering, steering.conj()) / len(vectors)
    np.testing.assert_allclose(array.response.diffuse(frequencies_hz)[..., :10], mean[..., :10], atol=0.03)
    some = array.select([1, 2, 4]).response.steering(far_places(vectors), frequencies_hz)
    assert matches(some, steering[:, [1, 2, 4]]).min() > 0.9999
    tilt = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    turned = array.mounted(rotation=tilt).response.steering(far_places(vectors @ tilt.T), frequencies_hz[:10])
    assert matches(turned, steering[..., :10]).min() > 0.9999


def test_the_residual_learns_what_no_body_explains():
    """Each microphone has a side that it favours, as one at the end of a duct has."""
    sides = unit_vectors(np.array([0, 200, 90, 310, 45, 130]))

    def gains(vectors):
        return (1 + 0.8 * vectors @ sides.T)[..., None]

    room = Room(lambda vectors: gains(vectors) * ROOM.body(vectors), rt60_s=0)
    array = calibrate([(room.record(calibration_sweep(RATE), a), a) for a in AZIMUTHS_DEG], NOMINAL, rate=RATE)
    between = unit_vectors(np.arange(15, 360, 30))
    assert match_with_sphere(calibrated("sweep"), between, gains=gains(between)) < 0.85
    assert match_with_sphere(array, between, gains=gains(between)) > 0.98


def test_a_wrong_scale_and_an_inverted_microphone_are_taken_up():
    gains = np.array([1, -1, 1, 0.4, 1, 1], np.float32)
    pairs = [(audio * gains, a) for audio, a in recordings("sweep")[::2]]
    array = calibrate(pairs, barnowl.Array.from_positions(POSITIONS_M / 2), rate=RATE)
    assert match_with_sphere(array, spiral(100), gains=gains[:, None]) > 0.98


def test_a_wide_array_in_free_air_stays_in_free_air():
    positions_m = ring(4, 0.3)
    pairs = [(spherical_wave(calibration_sweep(RATE), positions_m, a, 1.2), a) for a in range(10, 360, 60)]
    array = calibrate(pairs, nominal := barnowl.Array.from_positions(positions_m), rate=RATE)
    places = np.c_[spiral(50), np.full(50, 1 / 1.2)]
    assert matches(*(each.response.steering(places, BAND_HZ) for each in (array, nominal))).mean() > 0.97


def test_a_loud_fan_is_not_taken_for_the_talker():
    dry = Room(ROOM.body, rt60_s=0, snr_db=30)
    audio = ROOM.record(speech(1, 4.0), 60)[: 4 * RATE] + dry.record(rush(4.5, 0), -100)[RATE // 2 :][: 4 * RATE]
    path = direct_path(np.ascontiguousarray(audio.T), RATE, NOMINAL)
    both = sphere_transfer(unit_vectors([60, -100]) @ POSITIONS_M.T / RADIUS_M, np.arange(129) * 62.5, RADIUS_M / 343)
    talker, fan = np.average(matches(path.transfer, both), 1, path.weights)
    assert talker > 0.8
    assert fan < 0.2


def test_labels_in_a_turned_frame_are_followed(caplog):
    array = calibrate([(audio, a + 135) for audio, a in recordings("sweep")[::2]], NOMINAL, rate=RATE)
    assert "135°" in caplog.text
    assert array.frame == "robot"
    assert match_with_sphere(array.mounted(yaw_deg=-135), spiral(100)) > 0.98


def test_half_a_circle_gets_a_warning(caplog):
    calibrate(recordings("sweep")[:7], NOMINAL, rate=RATE)
    assert "No recording is within 90° of azimuth -90°" in caplog.text


def test_clockwise_labels_are_refused():
    assert "counter-clockwise" in refusal([(audio, -a) for audio, a in recordings("sweep")[::2]])


@pytest.mark.parametrize("sound", ["sweep", "speech"])
def test_swapped_labels_are_named_and_no_others(sound):
    pairs = [(audio, {30: 60, 60: 30}.get(a, a)) for audio, a in recordings(sound)]
    message = refusal(pairs)
    assert "recording 1: It is labelled azimuth 60°" in message
    assert "recording 2: It is labelled azimuth 30°" in message
    assert message.count("labelled") == 2


def test_another_arrays_recordings_are_refused():
    assert "do not predict each other" in refusal(recordings("sweep"), barnowl.load_array("respeaker-usb"))


def test_a_microphone_far_from_its_position_gets_a_warning(caplog):
    calibrate(recordings("sweep"), barnowl.Array.from_positions(POSITIONS_M[[1, 0, 2, 3, 4, 5]]), rate=RATE)
    assert "Microphone 0, 1 sounds far" in caplog.text


def test_a_recording_with_other_wiring_is_named():
    pairs = list(recordings("sweep")[:9])
    pairs[4] = pairs[4][0][:, [2, 0, 1, 5, 3, 4]], 120
    assert refusal(pairs).startswith("recording 4: It is labelled azimuth 120°")


def test_every_silent_and_clipped_recording_is_named_at_once():
    pairs = list(recordings("sweep")[:6])
    audio = pairs[0][0]
    pairs[0] = 0 * audio, 0
    pairs[1] = ROOM._noise[: 3 * RATE], 30
    pairs[3] = np.clip(pairs[3][0], -0.08, 0.08), 90
    pairs[4] = pairs[4][0] * [1, 1, 0, 1, 1, 1], 120
    message = refusal(pairs)
    for part in ("0: It is silent", "1: It is silent, or nearly", "3: It is clipped", "4: Microphone 2 is silent"):
        assert f"recording {part}" in message
    assert "recording 2" not in message
    assert "recording 5" not in message


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([], "0 directions"),
        ([("a.wav", 0)] * 12, "1 direction;"),
        ([("a.wav", n) for n in range(201)], "at most 200"),
        (["a.wav", "b.wav"], "needs its direction"),
        ({"a.wav": (0, 100)}, "a.wav: The direction"),
        ({f"{a}.wav": a for a in AZIMUTHS_DEG}, "330.wav: There is no such file"),
        ([(np.zeros((61 * RATE, 6), np.int8), a) for a in AZIMUTHS_DEG], "at most 60 s"),
    ],
)
def test_bad_input_is_refused(pairs, expected):
    assert expected in refusal(pairs)


@pytest.mark.parametrize(
    ("text", "name", "angles"),
    [
        ("a=b.wav=-30,20", "a=b.wav", (-30, 20)),
        ("el5/az-22.5.wav", "el5/az-22.5.wav", (-22.5,)),
        ("take2_Azimuth_090_el-10.flac", "take2_Azimuth_090_el-10.flac", (90, -10)),
        ("channel2-az30.wav", "channel2-az30.wav", (30,)),
    ],
)
def test_a_direction_follows_the_name_or_is_in_it(text, name, angles):
    assert _labelled(text) == (Path(name), angles)


@pytest.mark.parametrize("text", ["30.wav", "az22,5.wav", "az30_el2,5.wav", "az1_az2.wav", "topaz3.wav", "a.wav=left"])
def test_an_unclear_direction_is_refused(text):
    with pytest.raises(barnowl.InputError, match="-45"):
        _labelled(text)


def test_the_command_goes_from_the_sweep_to_a_file_that_locates(tmp_path, monkeypatch):
    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    run("calibrate --write-sweep sweep.wav")
    assert "--overwrite" in run("calibrate --write-sweep sweep.wav", 2)
    played = soxr.resample(*soundfile.read("sweep.wav"), RATE)
    names = [f"az{a}.wav" for a in range(-120, 180, 60)]
    for name, azimuth_deg in zip([*names, "back.wav"], range(-120, 181, 60), strict=True):
        audio = np.pad(ROOM.record(played, azimuth_deg), ((0, 0), (1, 0)))
        rate = 22_050 if azimuth_deg == 0 else RATE
        soundfile.write(name, soxr.resample(audio, RATE, rate), rate)
    Path("head.toml").write_text(f"positions_m = {POSITIONS_M.tolist()}\nchannels = [1, 2, 3, 4, 5, 6]\n")
    line = f"calibrate {' '.join(names)} back.wav=180 --array head.toml -o head.npz"

    assert "back.wav: It is labelled azimuth 150°" in run(line.replace("=180", "=150"), 2)
    assert not Path("head.npz").exists()
    shown = run(line)
    assert all(part in shown for part in ("back.wav", "180.0°", "sweep", "round body"))
    assert "--overwrite" in run(line, 2)
    audio, truth = talkers()[1]
    scene = barnowl.locate(np.pad(audio, ((0, 0), (1, 0))), RATE, barnowl.load_array("head.npz"), threads=1)
    assert scene.array == "head"
    assert error_deg(scene.sources, truth) < 4
