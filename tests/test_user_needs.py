"""What goes wrong for users of other tools, where no other test covers it. The rest is tested here:

Sample format rejected          capture: the_format_and_the_rate_are_negotiated
Channel count rejected          capture: a_refusal_names_its_likely_cause
No such device                  capture: a_name_finds_its_device_wherever_it_is_listed
Six channels for four mics      recordings: rf64_with_extra_channels_is_read
Capture fails unnoticed         capture: a_refusal_names_its_likely_cause, a_stalled_device_is_an_error
Loopback channels move          recordings: a_drivers_roll_is_corrected_with_a_warning
An empty channel as a mic       interface: a_faulty_channel_is_named_and_left_out
Labels in another convention    score: labels_in_another_frame_are_pointed_out
Artefacts confuse a recognizer  auto_audio: mvdr_is_a_fixed_linear_filter_and_the_default_is_not
Tracks at the motors            stream: the_robots_own_noise_gets_no_track_and_stays_out
A source straight overhead      auto_locating: a_background_is_no_source; stream: a_background_gets_no_track
Tracks never appear             stream: arrays_and_rates, the_level_changes_only_the_level
The start of a word is lost     stream: a_new_talker_is_reported_within_a_quarter_second_with_the_first_word
Raw microphones saved too       listen: a_run_with_losses_says_so_and_replays_exactly
WAV in, WAVs out                cli: separate_writes_results_and_tabulates_them
The robot hears itself          playback: only_the_talker_is_reported_and_the_playback_falls_by_25_db
Motion noise                    stream: no_track_is_born_while_motors_run
NaN from degenerate input       interface: awkward_audio_gives_finite_results, silence_gives_no_sources
A failed read ends the run      capture: the_clock_is_right_across_dropped_blocks
The processor is overloaded     capture: a_slow_reader_first_sheds_and_then_drops
A fixed listening direction     stream: toward_deg_keeps_other_talkers_out
Sounds on the robot's map       stream: a_fixed_talker_is_steady_while_the_array_turns
"""

import gc
import tracemalloc

import numpy as np
import pytest
import soundfile
from rendering import azimuth_errors_deg, line, plane_wave, render, ring, si_sdr_db, speech
from scipy.signal import fftconvolve
from sounds import RATE, at_level, diffuse, harmonics, mixed, placed, spherical_wave, toward

import barnowl
from barnowl.lab.room import room_responses

RESPEAKER = ring(4, 0.032)


def music(duration_s):
    """Plucked notes, four a second."""
    pitches_hz = np.random.default_rng(0).choice([196, 220, 262, 294, 330], round(4 * duration_s))
    return at_level(np.concatenate([harmonics(p, 0.25, p) * np.exp(-np.arange(4000) / 2000) for p in pitches_hz]))


@pytest.mark.parametrize(("mics", "talker_from_s"), [(RESPEAKER, 0), (ring(6, 0.046), 1)])
def test_speech_and_music_on_a_small_array_are_10_db_apart(mics, talker_from_s):
    talker = placed(speech(0, 2.5 - talker_from_s), talker_from_s, 2.5)
    heard = mixed(mics, {30: spherical_wave(talker, mics, 30, 2), -150: spherical_wave(music(2.5), mics, -150, 2)})
    scene = heard.separate()
    assert len(scene.sources) == 2 and azimuth_errors_deg(scene, heard.azimuths_deg).max() < 5
    assert min(si_sdr_db(source.audio, heard.image_of(source)[:, 0]) for source in scene.sources) > 10


@pytest.mark.parametrize("distance_m", [0.5, 2, 5])
def test_a_talker_in_a_live_room_is_found_near_and_far(distance_m):
    pytest.importorskip("pyroomacoustics")
    responses = room_responses(ring(6), distance_m * toward(20), (11, 8, 4), 0.6, RATE, 343)
    heard = mixed(ring(6), {20: at_level(fftconvolve(speech(0, 3)[:, None], responses, axes=0)[: 3 * RATE])})
    assert azimuth_errors_deg(heard.locate(), [20]) < 5


def test_a_tone_keeps_its_pitch_through_the_files(tmp_path):
    tone = placed(harmonics(440, 0.5, 0, rate=44_100), 0.25, 1, 44_100)
    heard = mixed(RESPEAKER, {0: plane_wave(tone, RESPEAKER, 0, rate=44_100)}, rate=44_100)
    soundfile.write(tmp_path / "tone.wav", heard.audio, 44_100)
    barnowl.separate_file(tmp_path / "tone.wav", heard.array, tmp_path, count=1)
    audio, rate = soundfile.read(tmp_path / "source-1.wav")
    assert np.abs(np.fft.rfft(audio)).argmax() * rate / len(audio) == 440


def test_a_click_at_one_second_is_at_one_second():
    click = placed(np.ones(1), 1, 1.5, 48_000)
    heard = mixed(RESPEAKER, {90: plane_wave(click, RESPEAKER, 90, rate=48_000)}, snr_db=50, rate=48_000)
    stream = barnowl.Stream(heard.array, 48_000, toward_deg=[90])
    loudest = max(stream.push(heard.audio), key=lambda update: update.sources[0].audio.max())
    assert loudest.sources[0].start_sample + loudest.sources[0].audio.argmax() == 48_000
    assert loudest.time_s - stream.hop_s <= 1 < loudest.time_s
    assert heard.separate(toward_deg=[90]).sources[0].audio.argmax() == 48_000


@pytest.mark.parametrize("azimuth_deg", [0, 90, 180, -90])
def test_directions_are_degrees_in_a_stated_frame(azimuth_deg):
    scene = render(RESPEAKER, [azimuth_deg], duration_s=0.7).locate()
    assert (len(scene.sources), scene.frame) == (1, "array") and azimuth_errors_deg(scene, [azimuth_deg]) < 2


def test_one_who_stops_and_one_who_starts_get_a_file_each(tmp_path):
    turns = {0: placed(speech(0, 1), 0, 2.2), 120: placed(speech(1, 1), 1.2, 2.2)}
    heard = mixed(RESPEAKER, {azimuth: plane_wave(turn, RESPEAKER, azimuth) for azimuth, turn in turns.items()})
    soundfile.write(tmp_path / "talk.wav", heard.audio, RATE)
    listener = barnowl.listen(heard.array, input=tmp_path / "talk.wav", out_dir=tmp_path)
    list(listener)
    assert sorted(source.id for source in listener.scene().sources) == [1, 2]
    for source in listener.scene().sources:
        assert si_sdr_db(soundfile.read(tmp_path / f"source-{source.id}.wav")[0], heard.image_of(source)[:, 0]) > 10


@pytest.mark.parametrize("seed", range(6))
def test_each_output_belongs_to_its_direction(seed):
    heard = render(RESPEAKER, [seed * 50, seed * 50 - 110], seed=seed)
    assert [si_sdr_db(source.audio, heard.image_of(source)[:, 0]) > 8 for source in heard.separate().sources] == [
        True
    ] * 2


def test_an_azimuth_is_enough_to_extract_a_talker():
    heard = render(RESPEAKER, [90, 0])
    (source,) = heard.separate(toward_deg=[90]).sources
    assert si_sdr_db(source.audio, heard.images[0, :, 0]) > 10


def test_memory_is_flat_over_many_files(tmp_path):
    heard, held = render(RESPEAKER, [40], duration_s=0.3), []
    soundfile.write(tmp_path / "talk.wav", heard.audio, RATE)
    barnowl.separate_file(tmp_path / "talk.wav", heard.array, tmp_path)
    tracemalloc.start()
    for _ in range(2):
        for _ in range(15):
            barnowl.separate_file(tmp_path / "talk.wav", heard.array, tmp_path, overwrite=True)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 15 * heard.audio[:, 0].nbytes / 2  # half of what keeping each result would take


@pytest.mark.parametrize("azimuth_deg", [30, 150])
def test_two_microphones_serve_and_say_what_they_cannot_tell(azimuth_deg):
    (source,) = render(line(2, 0.1, (0, 1, 0)), [azimuth_deg]).locate().sources
    assert (source.azimuth_deg, source.ambiguity) == (pytest.approx(30, abs=3), "cone")


def test_mvdr_needs_no_recording_of_the_noise():
    heard = mixed(ring(6), {40: plane_wave(speech(0, 2), ring(6), 40)}, diffuse(ring(6), 2, 0) / 2)
    (source,) = heard.separate(filter="mvdr").sources
    image = heard.images[0, :, 0]
    assert si_sdr_db(source.audio, image) > si_sdr_db(heard.audio[:, 0], image) + 3
