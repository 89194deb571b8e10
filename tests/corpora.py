"""Small corpora, and faults for their workers."""

import json
from functools import cache
from pathlib import Path

import soundfile

import barnowl
from barnowl.lab.demo import demo_scene

MICS = [0, 2, 4, 6]

# Python runs it as each process starts. It acts when a worker, amid a task, opens a file of one of these names.
FAULTS = """
import os, signal, sys, time

def amid_task():
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "separate_into":
        frame = frame.f_back
    return frame is not None

def on_open(event, arguments):
    name = os.path.basename(str(arguments[0])) if event == "open" else ""
    if name in ("poison.wav", "stuck.wav") and amid_task():
        if name == "poison.wav":
            os.kill(os.getpid(), signal.SIGKILL)
        note = os.path.join(os.path.dirname(__file__), "stuck")
        if not os.path.lexists(note):
            os.symlink(str(os.getpid()), note)
            time.sleep(100)

sys.addaudithook(on_open)
"""


@cache
def ring():
    return barnowl.Array.from_positions(demo_scene().array.positions_m[MICS])


@cache
def talk(talker=2):
    """Half a second of one talker."""
    return demo_scene().references[talker, 8000:16000][:, MICS]


def save(*paths, audio=None):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, talk() if audio is None else audio, 16000)


def with_faults(folder, monkeypatch):
    """Every process started from now on has `FAULTS`. Returns the link that names the stuck worker's id."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(FAULTS)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder / "stuck"


def listed(out_dir="out", name="manifest.json"):
    """The manifest's entries by folder."""
    return {entry["folder"]: entry for entry in json.loads(Path(out_dir, name).read_text())["recordings"]}


def statuses(out_dir="out"):
    return {folder: entry["status"] for folder, entry in listed(out_dir).items()}


def leftovers(out_dir="out"):
    return [path for path in Path(out_dir).rglob(".*") if path.name not in (".barnowl-lock", ".barnowl-receipt")]
