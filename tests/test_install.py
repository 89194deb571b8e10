"""What a fresh process loads: start-up stays quick, and the core needs no extra."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from rendering import render, ring

from barnowl.lab.demo import ARRAY_FILE

EXTRAS = {"onnxruntime", "pesq", "pyroomacoustics", "rosbags", "silero_vad", "sounddevice", "torch", "transformers"}


def modules_loaded_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "barnowl" in modules
    return modules


def test_help_loads_no_numerical_library():
    assert not modules_loaded_by("-m", "barnowl", "--help") & {"numpy", "numba", "soundfile", "rich"}


def test_the_public_names_load_no_extra():
    assert not modules_loaded_by("-c", "from barnowl import *") & EXTRAS


@pytest.mark.parametrize("command", [("separate", "-o", "out"), ("locate",), ("listen", "-o", "out", "--input")])
def test_the_core_commands_load_no_extra(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("talk.wav", render(ring(4), [30], duration_s=1.0).audio, 16_000)
    Path("array.toml").write_text(f"positions_m = {ring(4).tolist()}")
    assert not modules_loaded_by("-m", "barnowl", *command, "talk.wav", "--array", "array.toml") & EXTRAS


def test_the_core_requires_no_extra_even_through_others():
    def names(requirements):
        return {re.match(r"[\w.-]+", text)[0].lower().replace("-", "_") for text in requirements}

    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    required, unread = set(), names(project["dependencies"])
    while unread:
        required.add(name := unread.pop())
        for installed in metadata.distributions(name=name):
            unread |= names(text for text in installed.requires or () if "extra" not in text.partition(";")[2])
        unread -= required
    assert "llvmlite" in required and not required & EXTRAS


def test_separate_loads_nothing_of_the_lab(tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros((8000, 8)), 16_000)
    modules = modules_loaded_by(
        "-m", "barnowl", "separate", tmp_path / "quiet.wav", "--array", ARRAY_FILE, "-o", tmp_path
    )
    assert not modules & {"scipy.signal", "scipy.stats", "scipy.optimize", "pesq", "pyroomacoustics"}
