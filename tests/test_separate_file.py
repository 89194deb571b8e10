import json

import numpy as np
import pytest
import soundfile

import barnowl
from barnowl import InputError, separate_file
from barnowl.jobs import recording
from barnowl.lab.demo import demo_scene

DEMO = demo_scene()
MICS = [0, 2, 4, 6]
ARRAY = barnowl.Array.from_positions(DEMO.array.positions_m[MICS])
AUDIO = DEMO.references[0, : DEMO.rate, :][:, MICS]


def saved(path, audio=AUDIO, rate=DEMO.rate):
    soundfile.write(path, audio, rate, "FLOAT")
    return path


def test_the_files_hold_what_separate_returns(tmp_path):
    steps = []
    path = str(saved(tmp_path / "talk.wav"))
    separate_file(path, ARRAY, str(tmp_path / "out"), count=1, details=True, progress=lambda *step: steps.append(step))
    (expected,) = barnowl.separate(AUDIO, DEMO.rate, ARRAY, count=1).sources
    (entry,) = json.loads((tmp_path / "out" / "scene.json").read_text())["sources"]
    audio, rate = soundfile.read(tmp_path / "out" / entry["audio"], dtype="float32")
    np.testing.assert_array_equal(audio, expected.audio)
    assert (rate, entry["azimuth_deg"]) == (DEMO.rate, expected.azimuth_deg)
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        "scene.json",
        "source-1.wav",
        "details.npz",
        "report.html",
        "activity.rttm",
    }
    assert steps[-1][1] == 1


def test_silence_gives_a_scene_without_sources(tmp_path):
    separate_file(saved(tmp_path / "talk.wav", 0 * AUDIO), ARRAY, tmp_path)
    assert json.loads((tmp_path / "scene.json").read_text())["sources"] == []


def test_a_noise_file_reaches_the_driver_at_the_recordings_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "analyze", lambda reader, array, options, store, noise, *_: noise)
    noise = saved(tmp_path / "fans.wav", np.full((48_000, 4), 0.25), 48_000)
    given = recording.run_on_file(saved(tmp_path / "talk.wav"), ARRAY, noise=noise)
    assert given.shape == (DEMO.rate, 4)
    np.testing.assert_allclose(given[200:-200], 0.25, atol=1e-3)


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (AUDIO[:, :2], 16_000, "2 channels"),
        (AUDIO[:100], 16_000, "too short"),
        (AUDIO, 4_000, "sample rate is 4000"),
        (AUDIO * [1, 1, np.nan, 1], 16_000, "NaN"),
    ],
    ids=["channels", "short", "rate", "NaN"],
)
def test_bad_audio_is_refused_by_name_and_leaves_no_folder(tmp_path, audio, rate, cause):
    with pytest.raises(InputError, match=rf"talk\.wav: .*{cause}"):
        separate_file(saved(tmp_path / "talk.wav", audio, rate), ARRAY, tmp_path / "new" / "out")
    assert not (tmp_path / "new").exists()


def test_other_mistakes_are_not_blamed_on_the_recording(tmp_path):
    path = saved(tmp_path / "talk.wav")
    with pytest.raises(InputError, match=r"fans\.wav: .*2 channels"):
        separate_file(path, ARRAY, tmp_path, noise=saved(tmp_path / "fans.wav", AUDIO[:, :2]))
    with pytest.raises(InputError, match=r"^There is no option 'sources'"):
        separate_file(path, ARRAY, tmp_path, sources=2)
    with pytest.raises(InputError, match=r"^The array is a str.*load_array"):
        separate_file(path, "array.toml", tmp_path)


def test_earlier_results_are_noticed_before_the_recording_is_read(tmp_path):
    (tmp_path / "scene.json").write_text("{}")
    with pytest.raises(InputError, match="overwrite"):
        separate_file(tmp_path / "absent.wav", ARRAY, tmp_path)


def test_no_input_is_ever_replaced(tmp_path):
    named_as_result, path = saved(tmp_path / "source-2.wav"), saved(tmp_path / "talk.wav")
    with pytest.raises(InputError, match="is an input"):
        separate_file(named_as_result, ARRAY, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        separate_file(path, ARRAY, tmp_path, overwrite=True, noise=named_as_result)
