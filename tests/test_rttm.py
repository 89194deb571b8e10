"""Activity as RTTM, which needs no model."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import RATE
from talking import conversation, scene_of

import barnowl


@pytest.fixture
def talk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a talk.wav", conversation().audio, RATE, "FLOAT")
    return "a talk.wav"


@pytest.mark.parametrize(
    ("name", "file_id"), [("my  talk\t1\n", "my_talk_1_"), ("会議\u3000a", "会議_a"), ("", "recording")]
)
def test_it_has_ten_fields_whatever_the_name(name, file_id):
    assert barnowl.rttm(scene_of(np.zeros(4 * RATE), segments=[(0.25, 1), (2, 3.5)]), name) == (
        f"SPEAKER {file_id} 1 0.250 0.750 <NA> <NA> source-1 <NA> <NA>\n"
        f"SPEAKER {file_id} 1 2.000 1.500 <NA> <NA> source-1 <NA> <NA>\n"
    )


def test_separating_and_listening_write_it_without_a_recognizer(talk):
    barnowl.separate_file(talk, conversation().array, "batch", report=False)
    list(barnowl.listen(conversation().array, input=talk, out_dir="live", audio=False))
    for folder in ("batch", "live"):
        first, *_, last = (line.split() for line in Path(folder, "activity.rttm").read_text().splitlines())
        assert first[1] == "a_talk" and {first[7], last[7]} == {"source-1", "source-2"}
        assert (float(first[3]), float(last[3]) + float(last[4])) == pytest.approx((0.5, 5.5), abs=0.3)


def test_a_full_disk_leaves_no_part_of_it_and_keeps_the_scene(talk, monkeypatch):
    def fill(path, text, **_):
        path.write_bytes(text[:9].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill)
    with pytest.raises(barnowl.InputError, match="No space left"):
        list(barnowl.listen(conversation().array, input=talk, out_dir="out", audio=False))
    assert [path.name for path in Path("out").iterdir()] == ["scene.json"]
