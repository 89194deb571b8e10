"""Finding a corpus's recordings, and naming their folders."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from corpora import ring, save, talk

import barnowl
from barnowl import InputError
from barnowl.io.corpus_inputs import Found, find_recordings, is_corpus_folder
from barnowl.io.corpus_output import check_inputs_survive, result_folders
from barnowl.io.fingerprint import digest_of
from barnowl.io.manifest import Entry
from barnowl.io.recordings import OneFile


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(16))


def find(*inputs, skipped=(), **keywords):
    return find_recordings([Path(name) for name in inputs], ring(), [Path(name) for name in skipped], **keywords)


def named(*names):
    return [Found(OneFile(Path(name))) for name in names]


def entries(found, folders):
    return [Entry(each.key, folder, "done") for each, folder in zip(found, folders, strict=True)]


def test_every_kind_of_recording_is_found_and_nothing_else():
    save("c/talk.wav", "c/talk.flac", "c/deep/er/TALK.WAV", "c/.hidden.wav", "c/.git/x.wav", "c/out/x.wav", "c/fan.wav")
    mono = [f"c/ami/{meeting}-{mic}.wav" for meeting in "ab" for mic in (1, 2, 3, 10)]
    save(*mono, "c/talk.playback.wav", "c/old/source-1.wav", "c/sim/reference-1.wav", audio=talk()[:, 0])
    touch("c/notes.txt", "c/metadata.yaml", "c/old/scene.json", "c/sim/truth.json", "c/dump.raw", "c/._talk.wav")
    touch("c/run/metadata.yaml", "c/run/run_0.db3", "c/run/run_1.db3", "c/loose/a.mcap", "c/loose/b.mcap", "c/1.bag")
    Path("c/deep/loop").symlink_to("..")
    save("elsewhere/far.wav")
    Path("c/link").symlink_to("../elsewhere")
    found = find("c", "c/deep", skipped=["c/out", "c/fan.wav"], rate=16000, sample_format="s16", topic="/audio")
    by_folder = dict(zip(result_folders(found), found, strict=True))
    expected = "1.bag ami/a.wav ami/b.wav deep/er/TALK.WAV dump.raw link/far.wav loose/a.mcap loose/b.mcap run"
    assert sorted(by_folder) == [f"c/{name}" for name in [*expected.split(), "talk.flac", "talk.wav"]]
    assert not any(each.problem for each in found)
    assert by_folder["c/ami/b.wav"].recording.paths == tuple(map(Path, mono[4:]))
    assert (by_folder["c/run"].recording.topic, by_folder["c/dump.raw"].recording.layout.rate) == ("/audio", 16000)
    assert [is_corpus_folder(Path(name)) for name in ("c", "c/loose", "c/run")] == [True, True, False]


def test_what_cannot_be_read_as_it_lies_is_a_problem_of_its_own():
    save("c/talk.wav", audio=talk())
    save(*(f"c/sides/{side}.wav" for side in ("front", "left", "rear", "right")), audio=talk()[:, 0])
    touch("c/dump.raw")
    fine, raw, sides = find("c")
    assert fine.problem is None and "does not state its rate" in raw.problem and "not numbered" in sides.problem


def test_an_empty_folder_costs_only_itself_and_the_output_folder_nothing():
    save("c/talk.wav")
    touch("empty/notes.txt", "out/manifest.json")
    fine, empty = find("c", "empty", "out", skipped=["out"])
    assert fine.problem is None and "empty: There is no recording" in empty.problem
    with pytest.raises(InputError, match="empty: There is no recording"):
        find("empty")


def test_a_missing_or_damaged_mono_file_shifts_no_channel_and_costs_only_its_recording():
    names = [f"c/{take}-{channel}.wav" for take in ("cut", "first", "gap", "last", "upper") for channel in range(6)]
    save(*names, audio=talk()[:, 0])
    Path("c/cut-0.wav").write_bytes(Path("c/cut-0.wav").read_bytes()[:1000])
    Path("c/upper-0.wav").rename("c/upper-0.WAV")
    for name in ("first-0", "gap-2", "last-5"):
        Path(f"c/{name}.wav").unlink()
    cut, first, gap, last, upper = find_recordings([Path("c")], barnowl.load_array("respeaker-usb"))
    assert "numbered 1, 2, 3, 4, 5, so one" in first.problem and "c/gap.wav: The mono files are" in gap.problem
    assert [len(each.recording.paths) for each in (cut, last, upper) if not each.problem] == [6, 5, 6]


def test_named_inputs_of_one_name_get_different_folders():
    found = named("x/b.wav", "mon/a.wav", "tue/A.wav", "mon/a.flac", "x/mon-a.wav", "x/...wav", "x/manifest.json.wav")
    assert result_folders(found) == ["b", "mon-a", "tue-A", "mon-a-2", "x-mon-a", "recording", "x-manifest.json"]


def test_a_recording_keeps_its_folder_when_others_are_added():
    first = named("mon/talk.wav", "b.wav")
    earlier = entries(first, result_folders(first))
    assert result_folders(named("tue/talk.wav", "mon/talk.wav", "b.wav"), earlier) == ["tue-talk", "talk", "b"]


def test_a_later_run_does_not_take_the_folder_of_a_namesake():
    touch("mon/talk.wav")
    assert result_folders(named("tue/talk.wav"), entries(named("mon/talk.wav"), ["talk"])) == ["tue-talk"]


def test_folders_of_one_name_do_not_collide_and_a_moved_one_finds_its_results():
    save("a/data/x.wav", "b/data/x.wav")
    assert result_folders(find("a/data", "b/data")) == ["a-data/x.wav", "b-data/x.wav"]
    earlier = entries(find("a/data"), ["data/x.wav"])
    assert result_folders(find("b/data"), earlier) == ["b-data/x.wav"]
    shutil.move("a", "moved")
    assert result_folders(find("moved/data"), earlier) == ["data/x.wav"]


def test_no_input_is_replaced_by_the_results_of_another():
    with pytest.raises(InputError, match="is an input"):
        check_inputs_survive(named("talk.wav", "talk/source-1.wav"), [Path("talk"), Path("source-1")])


def test_an_arrays_digest_tells_arrays_apart_and_ignores_what_they_have_cached(head_file):
    array = barnowl.Array.from_positions(ring().positions_m)
    others = [array.mounted(yaw_deg=5), array.with_channels([1, 0, 2, 3]), array.within(barnowl.Sector((0, 90)))]
    others += [barnowl.Array.from_positions(ring().positions_m * 1.001), barnowl.load_array(head_file)]
    digests = [digest_of(each) for each in (array, *others)]
    assert len(set(digests)) == len(digests)
    others[-1].response.diffuse(np.array([500.0]))
    assert digest_of(others[-1]) == digest_of(barnowl.load_array(head_file)) == digests[-1]


def test_capture_reads_a_headerless_file():
    Path("talk.raw").write_bytes(talk().astype("<f4").tobytes())
    with barnowl.capture(ring(), input="talk.raw", rate=16000, sample_format="f32") as source:
        assert np.array_equal(np.concatenate([block.audio for block in source]), talk().astype("f4"))
