"""The files of a result, and the folder that they go into."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from barnowl import Details, InputError, Options, Scene, Segment, Source, __version__
from barnowl.io.output_folder import OutputFolder
from barnowl.io.scene_file import RESULT_NAMES, SCENE_NAME, read_scene, scene_json, write_scene
from barnowl.results import TrackPoint

SOURCE = Source(
    id=1,
    azimuth_deg=88.25,
    elevation_deg=np.float32(4),
    level_db=-3.1,
    confidence=0.98,
    ambiguity="mirror",
    segments=(Segment(0.0, 0.25), Segment(0.5, 1.0)),
    track=(TrackPoint(0.0, 88.25, 4.0), TrackPoint(0.5, 88.25, 4.0)),
    audio=np.linspace(-1, 1, 8000, dtype=np.float32),
)


def scene_of(count, **changes):
    sources = tuple(replace(SOURCE, id=number) for number in range(1, count + 1))
    options = Options(toward_deg=[10, (20, 5)])
    return Scene(
        sources=sources, array="a", options=options, sample_rate=8000, duration_s=1, reference_mic=2, **changes
    )


def save(folder, scene, **settings):
    with OutputFolder(Path(folder), RESULT_NAMES, SCENE_NAME, **settings).writing() as staging:
        write_scene(staging, scene, "talk.wav")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_document_has_the_published_layout():
    document = json.loads(scene_json(scene_of(1, warnings=("Careful.",)), "talk.wav", "fans.wav"))
    options = document.pop("options")
    assert (options["toward_deg"], options["noise"], options["count"]) == ([10, [20, 5]], "fans.wav", None)
    direction = {"azimuth_deg": 88.25, "elevation_deg": 4.0}
    assert document == {
        "format": 1,
        "barnowl": __version__,
        "input": "talk.wav",
        "array": "a",
        "method": "auto",
        "frame": "array",
        "sample_rate": 8000,
        "duration_s": 1,
        "reference_mic": 2,
        "warnings": ["Careful."],
        "utterances": [],
        "sources": [
            {
                "id": 1,
                **direction,
                "level_db": -3.1,
                "confidence": 0.98,
                "ambiguity": "mirror",
                "is_speech": None,
                "audio": "source-1.wav",
                "segments": [{"start_s": 0.0, "end_s": 0.25}, {"start_s": 0.5, "end_s": 1.0}],
                "track": [{"time_s": 0.0, **direction}, {"time_s": 0.5, **direction}],
            }
        ],
    }


def test_a_file_is_named_for_a_source_without_samples_only_on_request():
    scene = replace(scene_of(0), sources=(replace(SOURCE, audio=None),))
    for has_files, name in ((False, None), (True, "source-1.wav")):
        assert json.loads(scene_json(scene, "talk.wav", has_files=has_files))["sources"][0]["audio"] == name


def test_results_read_back(tmp_path):
    axis = np.arange(3.0)
    masks = np.ones((2, 3, 3), np.float32)
    details = Details(masks=masks, times_s=axis, frequencies_hz=axis, spectrum=axis, spectrum_directions_deg=axis)
    save(tmp_path / "new" / "out", scene_of(2, details=details))
    saved = read_scene(tmp_path / "new" / "out" / "scene.json")
    assert (saved.input_name, saved.reference_mic, saved.sources[1].azimuth_deg) == ("talk.wav", 2, 88.25)
    np.testing.assert_array_equal(soundfile.read(saved.sources[1].audio, dtype="float32")[0], SOURCE.audio)
    with np.load(tmp_path / "new" / "out" / "details.npz") as arrays:
        np.testing.assert_array_equal(arrays["masks"], masks)
        assert "elbo" not in arrays


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1, "sour', "not valid JSON"),
        ("[]", "expected a table"),
        ('{"format": 2}', "newer barnowl"),
        ('{"files": {}}', "sources is missing"),
        ('{"sources": [], "reference_mic": -1}', "reference_mic is -1"),
        ('{"sources": [{"id": 1, "azimuth_deg": NaN}]}', "azimuth_deg is nan"),
    ],
)
def test_a_broken_document_is_refused(tmp_path, text, cause):
    (tmp_path / "scene.json").write_text(text)
    with pytest.raises(InputError, match=rf"scene\.json: .*{cause}"):
        read_scene(tmp_path / "scene.json")


def test_overwriting_is_asked_for_and_replaces_only_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = {"notes.txt": b"mine", "source-code.wav": b"mine", "source-1.wav.bak": b"mine"}
    for name, content in mine.items():
        Path(name).write_bytes(content)
    save(".", scene_of(3))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"already has activity\.rttm, source-1\.wav.*--overwrite"):
        save(".", scene_of(1))
    assert contents(tmp_path) == before
    save(".", scene_of(1), overwrite=True)
    assert contents(tmp_path).keys() == {"activity.rttm", "scene.json", "source-1.wav", *mine}
    assert contents(tmp_path).items() >= mine.items()


@pytest.mark.parametrize("failing_move", range(7))
def test_an_interrupted_replacement_restores_the_earlier_results(tmp_path, monkeypatch, failing_move):
    save(tmp_path, scene_of(3))
    before, moves, rename = contents(tmp_path), iter(range(100)), Path.rename

    def interrupted(source, target):
        if (tmp_path / "scene.json").exists():  # Whenever the process is killed, what it lists must be there.
            assert all(each.audio.exists() for each in read_scene(tmp_path / "scene.json").sources)
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path, scene_of(2), overwrite=True)
    assert contents(tmp_path) == before


def test_a_full_disk_changes_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    save(tmp_path, scene_of(2))
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    long = replace(scene_of(1), sources=(replace(SOURCE, audio=np.ones(10**6, np.float32)),))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * 10**6, limits[1]))
    try:
        for folder in (tmp_path, tmp_path / "new" / "out"):
            with pytest.raises(InputError, match="disk may be full"):
                save(folder, long, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_places_that_cannot_take_results_are_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "source-1.wav").mkdir()
    for folder, cause in (("file", "is a file"), ("file/out", "Cannot write in"), (".", "folder with the name")):
        with pytest.raises(InputError, match=cause):
            OutputFolder(tmp_path / folder, RESULT_NAMES, SCENE_NAME, overwrite=True).check()


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="needs permissions that hold")
def test_a_read_only_folder_is_refused(tmp_path):
    (tmp_path / "out").mkdir(mode=0o555)
    with pytest.raises(InputError, match="Permission denied"):
        OutputFolder(tmp_path / "out", RESULT_NAMES, SCENE_NAME).check()
