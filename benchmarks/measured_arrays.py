"""HARK's real tables, thinned to 30° steps, against the presets of the same boards; and the USB ReSpeaker's preset.

Two talkers are rendered through directions that the thinned table lacks, in front of a straight array.

BARNOWL_DATA=... python benchmarks/measured_arrays.py
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import oaconvolve

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rendering import azimuth_errors_deg, si_sdr_db, speech

import barnowl
from barnowl.arrays.directions import angle_between_deg, angles_deg

RATE, SCENES, EVERY, LEAST_APART_DEG = 16_000, 12, 6, 30
PRESET_OF = {"kinect_final": "kinect-v1", "pseye_rectf": "ps-eye", "microcone_rectf": None}


def heard(transfer, sound):
    responses = np.fft.irfft(transfer / np.abs(transfer).mean())
    responses = np.roll(responses, 128 - np.abs(responses).sum(0).argmax(), axis=1)
    return oaconvolve(sound[:, None], responses.T, axes=0)[: len(sound)]


def measure(table, array):
    rng, right, errors_deg, qualities_db = np.random.default_rng(1), 0, [], []
    rows = np.flatnonzero(
        (np.arange(len(table.directions)) % EVERY > 0) & (table.directions @ table.symmetry.front > 0)
    )
    for number in range(SCENES):
        first = rng.choice(rows)
        seen = table.symmetry.fold(table.directions)
        second = rng.choice(rows[angle_between_deg(seen[[first]], seen[rows])[0] > LEAST_APART_DEG])
        images = [heard(table.transfer[row], speech((number + k) % 6, 2)) for k, row in enumerate((first, second))]
        audio = sum(images) + 0.03 * images[0].std() * rng.standard_normal(images[0].shape)
        scene = barnowl.separate(audio, RATE, array, threads=1)
        right += len(scene.sources) == 2
        errors_deg += list(azimuth_errors_deg(scene, angles_deg(array.fold(table.directions[[first, second]]))[:, 0]))
        qualities_db += [max(si_sdr_db(source.audio, image[:, 0]) for source in scene.sources) for image in images]
    return f"{right}/{SCENES} counted, {np.mean(errors_deg):.1f}°, SI-SDR {np.mean(qualities_db):.1f} dB"


def usb_errors_deg(folder):
    array = replace(barnowl.load_array("respeaker-usb").with_channels(None), device=None).mounted(yaw_deg=-135)
    files = json.loads((folder / "truth.json").read_text())["files"]
    scenes = {name: barnowl.locate(*soundfile.read(folder / name), array, threads=1) for name in files}
    return np.concatenate([azimuth_errors_deg(scenes[name], files[name]["azimuth_deg"]) for name in files])


if __name__ == "__main__":
    data = Path(os.environ["BARNOWL_DATA"])
    for name, preset in PRESET_OF.items():
        table = barnowl.load_array(data / "formats" / "hark" / f"{name}.zip").response
        thinned = replace(table, directions=table.directions[::EVERY], transfer=table.transfer[::EVERY])
        print(f"{name}, table: {measure(table, barnowl.Array(thinned))}")
        if preset:
            print(f"{name}, preset: {measure(table, barnowl.load_array(preset))}")
    errors_deg = usb_errors_deg(data / "recordings" / "respeaker4")
    print(f"respeaker-usb, {len(errors_deg)} talkers: mean {errors_deg.mean():.1f}°, worst {errors_deg.max():.1f}°")
