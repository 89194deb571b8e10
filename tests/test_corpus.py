"""What a corpus run makes, skips and refuses. The jobs are threads, as on a GPU, which spares starting processes."""

import json
import os
import shlex
import shutil
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from corpora import leftovers, listed, ring, save, statuses, talk
from models import needs_voice
from typer.testing import CliRunner

import barnowl
from barnowl.cli import app
from barnowl.io.corpus_output import own_output
from barnowl.jobs import corpus, corpus_task, corpus_workers, recognition, separate_file
from barnowl.methods import on_gpu


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(corpus, "processes", corpus_workers.threads)
    save("c/a.wav")
    save("c/sub/a.wav", audio=talk(0))
    Path("array.toml").write_text(f"positions_m = {ring().positions_m.tolist()}\n")


def run(inputs="c", array=None, out_dir="out", **keywords):
    return corpus.separate_corpus(inputs, array or ring(), out_dir, **{"report": False} | keywords)


def fates(**keywords):
    return [outcome.error or ("kept" if outcome.was_done else "new") for outcome in run(**keywords).outcomes]


def results():
    return {path: path.read_bytes() for path in Path("out/c").rglob("*") if path.is_file()}


def command(line, status=0):
    result = CliRunner().invoke(app, shlex.split(f"{line} --array array.toml"), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command_goes_on_past_a_bad_file_names_it_and_resumes():
    Path("c/bad.wav").write_text("not audio")
    first = command("separate c -o c/out --jobs 2", status=2)
    assert "2 separated, 0 already done, 1 failed" in first.stdout and "1 of 3 inputs failed: c/bad.wav" in first.stderr
    assert statuses("c/out") == {"c/a.wav": "done", "c/bad.wav": "failed", "c/sub/a.wav": "done"}
    assert "not an audio file" in listed("c/out")["c/bad.wav"]["error"]
    assert Path("c/out/c/a.wav/report.html").exists() and not Path("c/out/c/bad.wav").exists()
    save("c/bad.wav")
    assert "3 recordings: 1 separated, 2 already done, 0 failed" in command("separate c -o c/out").stdout


def test_a_link_that_leads_to_itself_costs_only_itself():
    Path("c/loop.wav").symlink_to("loop.wav")
    assert [outcome.input for outcome in run().failures] == [Path("c/loop.wav")]


def test_options_that_suit_no_recording_are_one_error():
    assert command("separate c -o out --method music", status=2).stderr.count("needs the number of sources") == 1


def test_the_same_input_is_skipped_wherever_it_lies_and_however_it_is_run():
    assert fates() == ["new", "new"]
    before = results()
    assert fates(jobs=1, threads=2) == fates(overwrite=True) == ["kept", "kept"]
    shutil.copytree("c", "moved/c")
    shutil.rmtree("c")
    assert fates(inputs="moved/c") == ["kept", "kept"]
    assert results() == before
    assert [entry["input"] for entry in listed().values()] == [
        str(p.resolve()) for p in sorted(Path().glob("moved/**/a.wav"))
    ]


def test_a_changed_input_is_neither_skipped_nor_overwritten_unasked():
    run()
    before, state = results(), Path("c/a.wav").stat()
    save("c/a.wav", audio=talk(1))
    os.utime("c/a.wav", ns=(state.st_atime_ns, state.st_mtime_ns))  # as `cp -p` may leave it, and of the same size
    changed, other = fates()
    assert "it has changed since" in changed and other == "kept" and results() == before
    assert fates(overwrite=True) == ["new", "kept"] and results() != before


@pytest.mark.parametrize(
    ("name", "value"), [("count", 1), ("report", True), ("noise", talk(1)), ("array", ring().mounted(yaw_deg=90))]
)
def test_other_settings_are_neither_skipped_nor_overwritten_unasked(name, value):
    run("c/sub")
    assert f"other settings ({name})" in fates(inputs="c/sub", **{name: value})[0]
    assert fates(inputs="c/sub") == ["kept"]
    assert fates(inputs="c/sub", overwrite=True, **{name: value}) == ["new"]


def test_another_layout_of_headerless_samples_is_another_setting():
    Path("raw").mkdir()
    Path("raw/a.raw").write_bytes(talk().astype("<f4").tobytes())
    assert fates(inputs="raw", rate=16000, sample_format="f32") == ["new"]
    assert "other settings (reading)" in fates(inputs="raw", rate=8000, sample_format="f32")[0]


def test_another_version_is_redone_only_when_asked(monkeypatch):
    run()
    monkeypatch.setattr(corpus_task, "__version__", "99")
    assert (fates(), fates(overwrite=True)) == (["kept", "kept"], ["new", "new"])


def test_missing_results_are_made_again_and_edited_or_foreign_ones_are_kept():
    run()
    Path("out/c/a.wav/scene.json").unlink()  # as a kill leaves it while the files are moved in
    Path("out/c/sub/a.wav/scene.json").write_text("my notes")
    save("c/b.wav")
    barnowl.separate_file("c/b.wav", ring(), "out/c/b.wav", count=1, report=False)
    missing, foreign, edited = fates()
    assert missing == "new" and "already has" in foreign and "have been changed (scene.json)" in edited
    assert Path("out/c/sub/a.wav/scene.json").read_text() == "my notes"


def test_an_input_that_changes_meanwhile_and_a_fault_of_ours_cost_only_their_files(monkeypatch):
    real = separate_file.separate_into

    def faulty(staging, folder, recording, *arguments, **keywords):
        if recording.label == Path("c/b.wav"):
            raise MemoryError("none left")
        scene = real(staging, folder, recording, *arguments, **keywords)
        if recording.label == Path("c/a.wav"):
            save("c/a.wav", audio=talk()[:6000])
        return scene

    save("c/b.wav")
    monkeypatch.setattr(separate_file, "separate_into", faulty)
    changed, failed, fine = fates()
    assert "changed while" in changed and "MemoryError: none left" in failed and fine == "new"
    assert [path.name for path in Path("out/c").iterdir()] == ["sub"] and not leftovers()


def test_the_manifest_lists_earlier_runs_and_leaves_a_foreign_one_alone():
    Path("out").mkdir()
    Path("out/manifest.json").write_text('{"mine": 1}')
    save("d/x.wav")
    run("c")
    manifest = run("d").manifest
    entries = listed(name=manifest.name)
    assert (
        list(entries) == ["c/a.wav", "c/sub/a.wav", "d/x.wav"]
        and Path("out/manifest.json").read_text() == '{"mine": 1}'
    )
    assert (entries["d/x.wav"]["duration_s"], entries["d/x.wav"]["source_count"]) == (0.5, 1)
    for edit, cause in ((('"d/x.wav"', '"../x"'), "inside the output"), (('"format": 1', '"format": 2'), "newer")):
        manifest.write_text(manifest.read_text().replace(*edit))
        with pytest.raises(barnowl.InputError, match=cause):
            run("d")


def test_a_second_run_waits_for_the_first(caplog):
    second = threading.Thread(target=run)
    with own_output(Path("out")) as workshop:
        second.start()
        while "Waiting" not in caplog.text and second.is_alive():
            second.join(0.01)
        assert workshop.exists() and not Path("out/manifest.json").exists()
    second.join()
    assert set(statuses().values()) == {"done"}


def test_gpu_jobs_are_threads_that_each_work_in_a_stream(monkeypatch):
    local, real, seen, both = threading.local(), separate_file.separate_into, [], threading.Barrier(2, timeout=30)

    @contextmanager
    def stream():
        local.is_inside = True
        yield
        local.is_inside = False

    def on_cpu(*arguments, gpu, **keywords):
        both.wait()
        seen.append((gpu, local.is_inside))
        return real(*arguments, **keywords)

    monkeypatch.delattr(corpus, "processes")
    monkeypatch.setattr(on_gpu, "check_gpu", lambda: None)
    monkeypatch.setattr(corpus_task, "check_gpu", lambda: None)
    monkeypatch.setattr(corpus_task, "own_cuda_stream", stream)
    monkeypatch.setattr(separate_file, "separate_into", on_cpu)
    command("separate c -o out --gpu --jobs 2")
    assert seen == [(True, True)] * 2


@pytest.mark.parametrize(
    "line",
    ["separate c -o out", "separate c/a.wav -o out", "locate c/a.wav", "listen --input c/a.wav --method music-cgmm"],
)
def test_each_command_says_what_the_gpu_lacks(line, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert command(f"{line} --gpu", status=2).stderr.count("the extra 'gpu'") == 1
    assert not Path("out").exists()


@needs_voice
def test_transcription_loads_the_model_once(monkeypatch):
    loads = []
    monkeypatch.setattr(recognition, "Whisper", lambda *choice: loads.append(choice) or (lambda _samples: "Hello."))
    command("separate c -o out --transcribe --language en --jobs 1")
    assert loads == [("openai/whisper-base", "en", 1)]
    scenes = [json.loads(path.read_text()) for path in Path("out").rglob("scene.json")]
    assert [[u["text"] for u in scene["utterances"]] for scene in scenes] == [["Hello."]] * 2
    assert "other settings (language, recognizer)" in command("separate c -o out", status=2).stderr


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"jobs": 0}, "jobs is 0"),
        ({"inputs": []}, "one or more paths"),
        ({"noise": "absent.wav"}, "no such file"),
        ({"recognizer": lambda _samples: ""}, "cannot be sent to workers"),
        ({"out_dir": "array.toml"}, "is a file"),
        ({"out_dir": "."}, "is an input"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(keywords, cause):
    with pytest.raises(barnowl.InputError, match=cause):
        run(**keywords)
    assert not list(Path().rglob("*.json"))
