"""Recordings as users have them, rolled and faulty channels, and the array's frame and sectors in both drivers."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from live_fakes import encode
from rendering import plane_wave, render, ring, si_sdr_db, speech
from sounds import RATE
from typer.testing import CliRunner

import barnowl
from barnowl import InputError
from barnowl.arrays.sectors import Sector
from barnowl.cli import app
from barnowl.io.recording_inputs import stored_recording

USB, AMI = barnowl.load_array("respeaker-usb"), barnowl.load_array("ami")
HEARD = np.round(render(USB.positions_m, [40], duration_s=1).audio * 2**15) / 2**15
STREAM = np.pad(HEARD, ((0, 0), (1, 1)))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == status, result.output
    return result


def located(line):
    scene = json.loads(run(f"locate --json {line}").stdout)
    return [source["azimuth_deg"] for source in scene["sources"]], scene


def azimuths(sources):
    return [source.azimuth_deg for source in sources]


def live(audio, /, array, size=4000, **given):
    orientation = given.pop("orientation", None)
    stream = barnowl.Stream(array, RATE, **given)
    return [u for at in range(0, len(audio), size) for u in stream.push(audio[at : at + size], orientation)]


def split(audio, pattern, rate=RATE):
    names = [pattern.format(number) for number in range(1, audio.shape[1] + 1)]
    for name, channel in zip(names, audio.T, strict=True):
        soundfile.write(name, channel, rate, "FLOAT")
    return names


def test_mono_files_are_taken_in_natural_order():
    rendering = render(ring(12), [40], duration_s=0.5)
    names = split(rendering.audio, "mic{}.wav")
    for number, given in enumerate((sorted(names), "mic*.wav")):
        (source,) = barnowl.separate_file(given, rendering.array, f"out{number}").sources
        assert np.array_equal(source.audio, rendering.separate().sources[0].audio)


def test_the_commands_group_mono_files_by_meeting():
    first, second = (
        split(render(AMI.positions_m, [azimuth], duration_s=0.7).audio, f"{meeting}.Array1-{{:02}}.wav")
        for meeting, azimuth in (("ES2002a", 40), ("ES2003a", -90))
    )
    run(f"separate {' '.join(first + second)} --array ami -o out")
    for meeting, azimuth in (("ES2002a", 40), ("ES2003a", -90)):
        scene = json.loads(Path(f"out/{meeting}.Array1/scene.json").read_text())
        assert scene["sources"][0]["azimuth_deg"] == pytest.approx(azimuth, abs=2)
    assert located("ES2002a*.wav --array ami")[0] == pytest.approx([40], abs=2)
    assert "2 recordings" in run("locate *.wav --array ami", 2).stderr
    assert "(7 files): The audio has 7 channels" in run(f"locate {' '.join(first[1:])} --array ami", 2).stderr
    lines = run("listen --input ES2003a*.wav --array ami").stdout.splitlines()
    assert json.loads(lines[-2])["sources"][0]["azimuth_deg"] == pytest.approx(-90, abs=3)


def test_files_without_numbers_keep_their_order_and_say_so():
    recording = stored_recording(["right.wav", "left.wav"], USB)
    assert [path.name for path in recording.paths] == ["right.wav", "left.wav"]
    assert "right.wav, left.wav" in recording.warnings[0]


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [(HEARD[:8000, 0], RATE, "8000 samples"), (HEARD[:, 0], 8000, "at 8000 Hz"), (HEARD, RATE, "4 channels")],
)
def test_a_mono_file_that_does_not_belong_is_named(samples, rate, cause):
    names = split(HEARD, "mic{}.wav")
    soundfile.write(names[2], samples, rate)
    with pytest.raises(InputError, match=f"mic3.wav: .*{cause}"):
        barnowl.separate_file(names, USB, "out")


def test_mono_files_may_end_a_buffer_apart_and_are_never_replaced():
    names = split(STREAM, "source-{}.wav")
    soundfile.write(names[1], STREAM[:-100, 1], RATE)
    scene = barnowl.separate_file(names, USB, "out")
    assert (scene.duration_s, "by 100 samples" in scene.warnings[0]) == (1, True)
    with pytest.raises(InputError, match="is an input"):
        barnowl.separate_file(names, USB, ".", overwrite=True)
    with pytest.raises(InputError, match="given twice"):
        barnowl.separate_file(names[:1] + names[:5], USB, "other")


@pytest.mark.parametrize("dtype", ["int16", "int24", "int32", "float32"])
def test_headerless_samples_give_what_a_wav_does(dtype):
    Path("talk.bin").write_bytes(encode(STREAM, dtype))
    sample_format = "f32" if dtype == "float32" else f"s{dtype[3:]}"
    found, scene = located(f"talk.bin --array respeaker-usb --rate 16000 --channels 6 --sample-format {sample_format}")
    assert (found, scene["warnings"]) == (azimuths(barnowl.locate(STREAM, RATE, USB).sources), [])


def test_a_preset_describes_a_headerless_file_and_what_was_assumed_is_said():
    Path("talk.raw").write_bytes(encode(STREAM, "int16") + b"\0\0")
    found, scene = located("talk.raw --array respeaker-usb")
    assert found == pytest.approx([40], abs=2)
    assert "6 channels of s16 at 16000 Hz" in scene["warnings"][0] and "within a frame" in scene["warnings"][1]
    updates = list(barnowl.listen(USB, input="talk.raw", audio=False))
    assert (azimuths(updates[-2].sources), len(updates[0].warnings)) == (pytest.approx([40], abs=3), 2)
    assert "Give --rate" in run("locate talk.raw --array ami", 2).stderr


def test_limits_are_refused_from_the_description_alone():
    with Path("talk.raw").open("wb") as file:
        file.truncate(2**36)  # sparse
    for given, cause in (("--channels 5000", "1 to 1024"), ("--rate 192000", "to 96000"), ("--channels 3", "3 chan")):
        assert cause in run(f"locate talk.raw --array respeaker-usb {given}", 2).stderr


def test_rf64_with_extra_channels_is_read():
    soundfile.write("talk.wav", np.pad(STREAM, ((0, 0), (0, 3))), RATE, format="RF64")
    assert located("talk.wav --array respeaker-usb")[0] == pytest.approx([40], abs=2)


def test_a_boards_microphones_alone_are_taken_with_a_warning():
    scene, updates = barnowl.locate(HEARD, RATE, USB), live(HEARD, USB, audio=False)
    assert azimuths(scene.sources) == azimuths(barnowl.locate(STREAM, RATE, USB).sources)
    assert azimuths(updates[-1].sources) == pytest.approx([40], abs=3)
    assert "microphones alone" in scene.warnings[0] and updates[0].warnings == scene.warnings


def on_hat(name, *, plays):
    array, voice = barnowl.load_array(name), 3 * speech(1, 1.2) * plays
    audio = np.zeros((len(voice), 8), np.float32)
    audio[:, : array.mic_count] = render(array.positions_m, [60], duration_s=1.2).audio
    audio[:, : array.mic_count] += plane_wave(np.pad(voice, (40, 0))[:-40], array.positions_m, 150)
    audio[:, 6:] = voice[:, None] / 2
    return array, audio


@pytest.mark.parametrize(
    ("name", "plays", "rolls"),
    [("respeaker-6-hat", False, (2, 4, 6)), ("respeaker-6-hat", True, (2,)), ("respeaker-4-linear", True, (4,))],
)
def test_a_drivers_roll_is_corrected_with_a_warning(name, plays, rolls):
    array, audio = on_hat(name, plays=plays)
    scene, updates = barnowl.locate(audio, RATE, array), live(audio, array, audio=False)
    assert len(scene.sources) == len(updates[-1].sources) == 1 and scene.warnings == ()
    for roll in rolls:
        rolled = np.roll(audio, roll, axis=1)
        fixed, fixed_updates = barnowl.locate(rolled, RATE, array), live(rolled, array, 700, audio=False)
        assert azimuths(fixed.sources) == azimuths(scene.sources)
        assert azimuths(fixed_updates[-1].sources) == pytest.approx(azimuths(updates[-1].sources), abs=1)
        assert [warning for update in fixed_updates for warning in update.warnings] == list(fixed.warnings)
        assert f"rolled round by {roll}" in fixed.warnings[0]


def test_dead_microphones_are_no_roll():
    array, audio = on_hat("respeaker-6-hat", plays=True)
    audio[:, 4:6] = 0
    assert ["dead" in warning for warning in barnowl.locate(audio, RATE, array).warnings] == [True, True]


def test_one_very_loud_channel_does_not_make_the_others_dead():
    audio = STREAM * np.float32([1, 1, 100, 1, 1, 1])
    scene, updates = barnowl.locate(audio, RATE, USB), live(audio, USB, audio=False)
    assert scene.warnings == ("Microphone 1 is far louder than all the others and was left out.",)
    assert azimuths(scene.sources) + azimuths(updates[-1].sources) == pytest.approx([40, 40], abs=3)


def test_results_name_the_robots_frame_unless_there_is_a_world():
    array = USB.mounted(yaw_deg=90)
    scene, update = barnowl.locate(STREAM, RATE, array), live(STREAM, array, audio=False)[-1]
    assert (scene.frame, update.frame) == ("robot", "robot")
    assert azimuths(scene.sources + update.sources) == pytest.approx([130, 130], abs=3)
    assert live(STREAM, array, audio=False, orientation=(0, 0, 0, 1))[-1].frame == "world"


TWO = render(ring(6), [170, 20], gains_db=[6, 0], duration_s=2)
AHEAD = TWO.array.within(Sector(azimuth_deg=(-60, 60)))


@pytest.mark.parametrize("count", [None, 1])
def test_a_source_outside_the_sectors_is_separated_out_and_not_reported(count):
    (source,) = barnowl.separate(TWO.audio, RATE, AHEAD, count=count).sources
    assert (source.id, source.azimuth_deg) == (1, pytest.approx(20, abs=3))
    assert si_sdr_db(source.audio, TWO.images[1, :, 0]) > 10
    turned_left = (0, 0, 0.5**0.5, 0.5**0.5)
    sources = [s for u in live(TWO.audio, AHEAD, count=count, orientation=turned_left) for s in u.sources]
    assert ({s.id for s in sources}, sources[-1].azimuth_deg) == ({1}, pytest.approx(110, abs=3))
    audio = np.concatenate([s.audio for s in sources])[-RATE:]
    assert si_sdr_db(audio, TWO.images[1, : sources[-1].start_sample + 512, 0][-RATE:]) > 6


def test_sectors_choose_the_side_of_a_line_and_count_those_inside():
    rendering = render([[x, 0, 0] for x in (0, 0.04, 0.08, 0.12)], [-60], duration_s=1)
    array = rendering.array.within(Sector(azimuth_deg=(-170, -10)))
    sources = barnowl.locate(rendering.audio, RATE, array).sources + live(rendering.audio, array)[-1].sources
    assert azimuths(sources) == pytest.approx([-60, -60], abs=3)
