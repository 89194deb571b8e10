"""Three synthetic talkers in a room: mixed, separated and scored, from files that ship with the package."""

from __future__ import annotations

import hashlib
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from barnowl.batch import separate
from barnowl.io.array_file import load_array
from barnowl.io.audio_file import read_audio
from barnowl.io.output_folder import OutputFolder
from barnowl.io.problems import PathLike, naming
from barnowl.io.recordings import OneFile
from barnowl.io.report_file import report_name, result_names
from barnowl.io.scene_file import SCENE_NAME, write_scene
from barnowl.jobs.report import add_report
from barnowl.lab import defaults
from barnowl.lab.assets import ASSET_RATE, DATA, dry_speech
from barnowl.lab.labels import LABELS_NAME
from barnowl.lab.score import Score, score
from barnowl.lab.simulation import MIXTURE_NAME, SIMULATION_NAMES, Placement, Simulation, mix
from barnowl.options import Progress

ARRAY_FILE = DATA / "demo-array.toml"
RT60_S = 0.25
DURATION_S = 6.0
# Each talker's room responses, which scripts/make_demo_room.py computes from the placement.
TALKERS = {
    DATA / "demo-room-1.flac": Placement(32.0, 10.0, 1.3),
    DATA / "demo-room-2.flac": Placement(141.0, 15.0, 1.5),
    DATA / "demo-room-3.flac": Placement(-97.0, 5.0, 1.4),
}
DESCRIPTION = f"Three synthetic talkers at once, round eight microphones in a simulated room (RT60 {RT60_S} s)."

ARRAY_NAME = "array.toml"
# Lists the checksums of what the demo wrote, so that the next run can tell those files from the user's.
RECEIPT_NAME = ".barnowl-demo"
_DEMO_NAMES = "|".join([SIMULATION_NAMES.pattern, re.escape(ARRAY_NAME), re.escape(RECEIPT_NAME)])


def demo_scene() -> Simulation:
    """The demo's recording, the same each time: 6 s of three talkers round a ring of eight microphones."""
    array = load_array(ARRAY_FILE)
    length = round(DURATION_S * ASSET_RATE)
    dry = [np.pad(speech, (0, length))[:length] for speech in dry_speech()[: len(TALKERS)]]
    responses = [read_audio(path).samples for path in TALKERS]
    mixture, references = mix(dry, responses, array, defaults.SNR_DB, np.random.default_rng(0))
    return Simulation(
        array=array,
        rate=ASSET_RATE,
        mixture=mixture,
        references=references,
        placements=tuple(TALKERS.values()),
        settings={"audio": "synthetic speech", "room_m": defaults.ROOM_M, "rt60_s": RT60_S, "snr_db": defaults.SNR_DB},
    )


def run_demo(out_dir: PathLike, *, overwrite: bool = False, progress: Progress | None = None) -> Score:
    """Separate the demo's recording, and write it with its array, truth and results into `out_dir`.

    Files that an earlier demo wrote, and that are unchanged, are replaced without `overwrite`.
    """
    own_names = re.compile(f"{result_names(Path(out_dir)).pattern}|{_DEMO_NAMES}", re.IGNORECASE)
    folder = OutputFolder(Path(out_dir), own_names, SCENE_NAME, overwrite)
    folder = replace(folder, overwrite=overwrite or _is_untouched_demo(folder))
    folder.check()
    simulation = demo_scene()
    scene = separate(simulation.mixture, simulation.rate, simulation.array, progress=progress)
    with folder.writing() as staging:
        simulation.write(staging)
        shutil.copyfile(ARRAY_FILE, staging / ARRAY_NAME)
        write_scene(staging, scene, MIXTURE_NAME)
        add_report(staging / report_name(folder.path), scene, OneFile(staging / MIXTURE_NAME), simulation.array)
        receipt = b"\n".join(map(_receipt_line, sorted(staging.iterdir())))
        (staging / RECEIPT_NAME).write_bytes(receipt + b"\n")
    return score(folder.path, folder.path / LABELS_NAME, with_pesq=False)


def _receipt_line(file: Path) -> bytes:
    return f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}".encode()


def _is_untouched_demo(folder: OutputFolder) -> bool:
    receipt = folder.path / RECEIPT_NAME
    with naming(folder.path):
        if not receipt.is_file():
            return False
        lines = receipt.read_bytes().splitlines()
        return all(_receipt_line(file) in lines for file in folder.earlier_results() if file != receipt)
