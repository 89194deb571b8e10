"""Heads and measured arrays, with the sectors, checks and simulations that serve arrays of positions."""

import functools

import numpy as np
import pytest
from bodies import Room, sphere
from heads import RATE, errors_deg, grid_deg, heard, responses, vectors_of, write_sofa
from rendering import ring, speech
from sounds import spherical_wave, toward

import barnowl
from barnowl.arrays.sectors import Cone
from barnowl.jobs.check import corrected_toml
from barnowl.localization.balances import Balances
from barnowl.localization.head_fit import is_sure
from barnowl.methods.admission import Admission
from barnowl.methods.following import Followed

AHEAD = barnowl.Sector(azimuth_deg=(-60, 60))
BALL_M = ring(6, 0.06)
ROOM = Room(sphere(BALL_M), rt60_s=0.3, snr_db=30)


@functools.cache
def calibrated():
    pairs = [(ROOM.record(barnowl.calibration_sweep(16_000), azimuth), azimuth) for azimuth in range(0, 360, 45)]
    return barnowl.calibrate(pairs, barnowl.Array.from_positions(BALL_M), rate=16_000)


def admitted(array, azimuth_deg, ambiguities):
    """The tracks of each hop."""
    admission = Admission(array, barnowl.Options(), RATE, 0.03)
    tracks = (Followed(1, toward(azimuth_deg), 1.0, 1.0, True, None, ambiguity) for ambiguity in ambiguities)
    return [admission.admitted([track], None, None) for track in tracks]


def test_a_track_that_may_be_in_front_is_reported_in_a_sector_there(head):
    array = head.within(AHEAD)
    [[track]] = admitted(array, 150, ["front-back"])
    assert track.direction == pytest.approx(toward(30))
    assert admitted(array, 150, ["none"]) == admitted(array, 100, ["front-back"]) == [[]]
    assert not any(admitted(array, 150, ["none", "none", "none", "front-back"]))
    assert array.on_covered_side(toward(20, 40), "front-back")[0] == pytest.approx(toward(20, 40))


def test_a_head_whose_ears_mirror_each_other_is_never_sure_in_its_median_plane(tmp_path, head):
    vectors = vectors_of(grid_deg())
    mirrored = np.stack([responses(vectors * [1, side, 1])[:, 0] for side in (1, -1)], axis=1)
    symmetric = barnowl.load_array(write_sofa(tmp_path / "same.sofa", Data_IR=mirrored))

    def is_sure_at(array, azimuth_deg):
        balances = Balances.of(array.response, RATE)
        place = int((balances.places[:, :3] @ toward(azimuth_deg)).argmax())
        return is_sure(np.eye(1, len(balances.places), place, np.float32)[0], place, balances, 0.01)

    assert (is_sure_at(symmetric, 0), is_sure_at(symmetric, 40), is_sure_at(head, 0)) == (False, True, True)


@pytest.mark.parametrize("speed", [0, -343, 0.343])
def test_a_head_refuses_an_impossible_speed_of_sound(tmp_path, speed):
    (tmp_path / "head.toml").write_text(f"head_radius_m = 0.0875\nspeed_of_sound_m_s = {speed}")
    with pytest.raises(barnowl.InputError, match="expected metres per second"):
        barnowl.load_array(tmp_path / "head.toml")


def test_correcting_a_turn_leaves_a_range_of_azimuths_where_it_was(tmp_path, head_file):
    given = tmp_path / "robot.toml"
    given.write_text(f"base = '{head_file}'\nsectors = [{{azimuth_deg = [-60, 60]}}]")
    noise = np.random.default_rng(0).normal(0, 1e-4, (2 * RATE, 2))
    front, left = (heard(speech(k, 2.0, RATE), (azimuth, 0)) + noise for k, azimuth in enumerate((70, 160)))
    array = barnowl.load_array(given)
    checkup = barnowl.check(front, RATE, array, left=left)
    (tmp_path / "fixed.toml").write_text(corrected_toml(checkup, array, given, tmp_path))
    for corrected in (checkup.corrected, barnowl.load_array(tmp_path / "fixed.toml")):
        assert corrected.sectors == (AHEAD,)
        assert errors_deg(barnowl.locate(front, RATE, corrected).sources, [(0, 0)]) < 15


def test_correcting_a_turn_takes_the_way_that_microphones_face_along():
    array = barnowl.Array.from_positions(BALL_M).within(barnowl.Sector(cones=(Cone((0.0, 1.0, 0.0), 40.0),)))
    assert array.realigned(-90).covers([toward(0), toward(90)]).tolist() == [True, False]


@pytest.mark.parametrize("azimuth_deg", [10, 45, 130])
def test_a_calibrated_array_passes_the_check_until_two_channels_are_swapped(azimuth_deg):
    audio = ROOM.record(speech(1, 4.0), azimuth_deg)
    checkup = barnowl.check(audio, 16_000, calibrated())
    assert checkup.verdict == "healthy" and checkup.fit > 0.5
    swapped = barnowl.check(audio[:, [0, 2, 1, 3, 4, 5]], 16_000, calibrated())
    assert [(fault.kind, fault.channels) for fault in swapped.faults] == [("swapped", (1, 2))]


def test_calibrating_undoes_the_roll_that_the_driver_gave_each_recording():
    array, pairs = barnowl.load_array("respeaker-6-hat"), []
    for take, azimuth_deg in enumerate(range(10, 360, 60)):
        audio = spherical_wave(barnowl.calibration_sweep(16_000), array.positions_m, azimuth_deg, 1.5)
        pairs.append((np.roll(np.pad(audio, ((0, 0), (0, 2))), 2 * take, axis=1), azimuth_deg))
    assert max(fit.error_deg for fit in barnowl.calibration_fits(barnowl.calibrate(pairs, array, rate=16_000))) < 2


@pytest.mark.parametrize("kind", ["head", "calibrated"])
def test_an_array_without_positions_is_simulated_and_scored(tmp_path, head, kind):
    pytest.importorskip("pyroomacoustics")
    from barnowl.lab.score import score
    from barnowl.lab.simulate import simulate_to_folder

    array = head if kind == "head" else calibrated()
    array = array.mounted(yaw_deg=30).with_channels(range(1, array.mic_count + 1))
    simulate_to_folder(array, tmp_path, sources=[70, -20], duration_s=3, rt60_s=0.2)
    barnowl.separate_file(tmp_path / "mixture.wav", array, tmp_path)
    result = score(tmp_path, tmp_path / "truth.json", with_pesq=False)
    assert result.f == 1 and result.si_sdr_db > 5
    # Two talkers of equal power are at 0 dB on average before separation, and channel 0 is silent.
    assert result.si_sdr_gain_db == pytest.approx(result.si_sdr_db, abs=1)


def test_a_simulated_head_has_its_own_responses_and_the_echoes_of_the_room(head):
    pytest.importorskip("pyroomacoustics")
    from barnowl.lab.body import body_responses
    from barnowl.lab.room import room_responses

    source_m, room_m = 1.5 * toward(40), (6, 5, 3)
    dry = np.fft.rfft(body_responses(head.response, source_m, room_m, 0, RATE).T, 960)[:, 10:400]
    own = np.fft.rfft(responses(toward(40)[None])[0], 960)[:, 10:400]
    assert dry[0] / dry[1] == pytest.approx(own[0] / own[1], rel=0.05)

    def late_share_db(response):
        energy = (response**2).sum(1)
        return 10 * np.log10(energy[energy.argmax() + RATE // 20 :].sum() / energy.sum())

    small = barnowl.Array.from_head_radius(0.01).response
    free = room_responses(ring(2, 0.01), source_m, room_m, 0.3, RATE, 343.0)
    assert late_share_db(body_responses(small, source_m, room_m, 0.3, RATE)) == pytest.approx(
        late_share_db(free), abs=2
    )
