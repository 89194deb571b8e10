"""Direction errors before and after calibrating from 12 directions in a noisy room. Exits 1 unless a sphere's halve.

python benchmarks/calibration.py [--seed N] [--trials N] [BODY ...]

The measured bodies need BARNOWL_DATA. Calibration and trials take place in different rooms, with different voices.
"""

import argparse
import os
import sys
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import scipy.fft
import soxr
from defusedxml import ElementTree

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bodies import Room, sphere
from rendering import ring, speech
from sounds import ball, toward

import barnowl
from barnowl.arrays.directions import angle_between_deg, angles_deg, far_places, spiral
from barnowl.jobs.calibrate import calibrate, calibration_fits
from barnowl.setup.sweep import calibration_sweep

RATE = 16_000
CLOCK_ERROR = 1e-4  # of the loudspeaker against the recorder
PLACING_ERROR_DEG, BUILDING_ERROR_M, GAIN_ERROR_DB = 1.0, 0.002, 1.0  # standard deviations
MISSED_DEG = 90.0


@dataclass(frozen=True)
class Subject:
    """
    Attributes:
        known: (direction, 3) where a measured body is known, or None if it is known everywhere.
        elevations_deg: The range of the trials.
    """

    body: object
    nominal: barnowl.Array
    known: np.ndarray | None = None
    elevations_deg: tuple[float, float] = (-20, 50)
    azimuths_deg: tuple[float, float] = (-180, 180)

    def nearest(self, azimuth_deg, elevation_deg):
        vector = toward(azimuth_deg, elevation_deg)
        return angles_deg(vector if self.known is None else self.known[(self.known @ vector).argmax()])


def on_sphere(positions_m, random, **ranges):
    """Built a little off its drawing, of microphones that differ a little."""
    built_m = positions_m + random.normal(0, BUILDING_ERROR_M, positions_m.shape)
    built_m *= np.linalg.norm(positions_m[0]) / np.linalg.norm(built_m, axis=1, keepdims=True)
    responses, gains = sphere(built_m), 10 ** (random.normal(0, GAIN_ERROR_DB, (len(built_m), 1)) / 20)
    return Subject(lambda vectors: gains * responses(vectors), barnowl.Array.from_positions(positions_m), **ranges)


def measured(known, responses, positions_m, **ranges):
    array = barnowl.Array.from_positions(positions_m)
    return Subject(lambda vectors: responses[(vectors @ known.T).argmax(1)], array, known, **ranges)


def hark(name, **ranges):
    with zipfile.ZipFile(Path(os.environ["BARNOWL_DATA"], "formats/hark", name)) as archive:

        def points(part):
            root = ElementTree.fromstring(archive.read(f"transferFunction/{part}.xml"))
            return np.array([[float(point.get(axis)) for axis in "xyz"] for point in root.iter("position")])

        known, positions_m = points("source"), points("microphones")
        files = (archive.read(f"transferFunction/localization/tf{n:05d}.mat") for n in range(len(known)))
        transfer = np.array([np.frombuffer(file, "<c8", offset=76).reshape(len(positions_m), -1) for file in files])
    responses = scipy.fft.irfft(transfer)
    peaks = (responses**2).sum(1).argmax(1)
    responses = np.array([np.roll(one, 64 - peak, axis=1) for one, peak in zip(responses, peaks, strict=True)])
    return measured(known / np.linalg.norm(known, axis=1, keepdims=True), responses, positions_m, **ranges)


def dummy_head(name):
    with h5py.File(Path(os.environ["BARNOWL_DATA"], "hrtf", name)) as file:
        responses, rate = file["Data.IR"][:], file["Data.SamplingRate"][0]
        known = np.array([toward(*position[:2]) for position in file["SourcePosition"][:]])
    padded = np.pad(responses, ((0, 0), (0, 0), (128, 128)))
    responses = soxr.resample(padded.reshape(-1, padded.shape[-1]).T, rate, RATE).T.reshape(len(known), 2, -1)
    ears_m = [[0, 0.0875, 0], [0, -0.0875, 0]]
    return measured(known, responses, ears_m, elevations_deg=(0, 0), azimuths_deg=(-75, 75))


SPHERES = {
    "sphere-8": lambda random: on_sphere(ball(8, 0.08), random),
    "equator-6": lambda random: on_sphere(ring(6, 0.08), random, elevations_deg=(0, 50)),
    "crown-4": lambda random: on_sphere(np.add(ring(4, 0.06), [0, 0, 0.06]), random, elevations_deg=(0, 50)),
}
MEASURED = {
    "microcone": lambda random: hark("microcone_rectf.zip"),
    "ps-eye": lambda random: hark("pseye_rectf.zip", azimuths_deg=(-75, 75)),
    "ku100": lambda random: dummy_head("fhk_ku100_L2354.sofa"),
}


def recordings(subject, sound, random):
    """From 12 directions on the horizon, 1.5 m away."""
    room, pairs = Room(subject.body, rt60_s=0.5, snr_db=20), []
    for n, azimuth_deg in enumerate(range(0, 360, 30)):
        label = subject.nearest(azimuth_deg, 0)
        placed = label + random.normal(0, PLACING_ERROR_DEG, 2) * (subject.known is None)
        played = (
            soxr.resample(calibration_sweep(RATE), RATE, RATE * (1 + CLOCK_ERROR))
            if sound == "sweep"
            else speech(n % 4, 6.0)
        )
        pairs.append((room.record(played, *placed, seed=random.integers(2**32)), tuple(label)))
    return pairs


def trials(subject, count, random):
    """One talker each, at least 5° in azimuth from every direction of the calibration."""
    room = Room(subject.body, rt60_s=0.35, snr_db=20, size_m=(7.0, 5.5, 3.4), array_m=(3.1, 2.9, 1.1))
    scenes = []
    while len(scenes) < count:
        angles = subject.nearest(random.uniform(*subject.azimuths_deg), random.uniform(*subject.elevations_deg))
        if 4.5 < angles[0] % 30 < 25.5:
            talker = speech(4 + len(scenes) % 2, 2.5)
            audio = room.record(talker, *angles, random.uniform(1, 2), random.integers(2**32))
            scenes.append((audio, subject.nominal.fold(toward(*angles)[None])))
    return scenes


def errors_deg(array, scenes):
    """(trial,) from the truth to the surest source, on the sphere; and how many trials had just one source."""
    errors, counted = [], 0
    for audio, truth in scenes:
        sources = barnowl.locate(audio, RATE, array, threads=1).sources
        found = np.array([toward(source.azimuth_deg, source.elevation_deg) for source in sources[:1]]).reshape(-1, 3)
        errors.append(angle_between_deg(truth, found).min(initial=MISSED_DEG))
        counted += len(sources) == 1
    return np.array(errors), counted


def cpu_s(work, repeats=1):
    started_s = time.process_time()
    for _ in range(repeats):
        result = work()
    return (time.process_time() - started_s) / repeats, result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bodies", nargs="*", default=[*SPHERES, *(MEASURED if os.environ.get("BARNOWL_DATA") else ())])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--trials", type=int, default=40)
    given, is_halved = parser.parse_args(), True
    print("body       steering    error: mean, median  one source  match  calibrating  locating  steering table")
    for name in given.bodies:
        random = np.random.default_rng(given.seed)
        subject = (SPHERES | MEASURED)[name](random)
        scenes, arrays = trials(subject, given.trials, random), {"free field": (0.0, subject.nominal)}
        for sound in ("sweep", "speech"):
            pairs = recordings(subject, sound, random)
            arrays[sound] = cpu_s(lambda: calibrate(pairs, subject.nominal, rate=RATE))  # noqa: B023
        fits, means_deg = calibration_fits(arrays["sweep"][1]), []
        for kind, (calibrating_s, array) in arrays.items():
            errors_deg(array, scenes[:1])
            locating_s, (errors, counted) = cpu_s(lambda: errors_deg(array, scenes))  # noqa: B023
            table = far_places(spiral(1000)), np.arange(257) * 31.25
            table_s = cpu_s(lambda: array.response.steering(*table), 3)[0]  # noqa: B023
            matches = (
                [fit.match for fit in calibration_fits(array)] if calibrating_s else [f.nominal_match for f in fits]
            )
            means_deg.append(errors.mean())
            print(
                f"{name:11}{kind:12}{errors.mean():10.1f}°{np.median(errors):7.1f}°{counted:9}/{len(scenes):<3}"
                f"{np.mean(matches):6.2f}{calibrating_s:11.1f} s{1000 * locating_s / len(scenes):7.0f} ms"
                f"{1000 * table_s:13.0f} ms",
                flush=True,
            )
        is_halved &= name not in SPHERES or max(means_deg[1:]) <= means_deg[0] / 2
    return int(not is_halved)


if __name__ == "__main__":
    sys.exit(main())
