"""Direction errors before and after calibrating from 12 directions in a noisy room. Exits 1 unless the sweep, and
speech too, halve the error on each sphere.

python benchmarks/calibration.py [--seed N] [--trials N] [--label-error DEG] [BODY ...]

The measured bodies need BARNOWL_DATA. Calibration and trials take place in different rooms, with different voices.
"""

import argparse
import itertools
import os
import sys
import time
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import scipy.fft
import soundfile
import soxr
from defusedxml import ElementTree
from scipy.signal import oaconvolve

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bodies import Room, sphere
from rendering import ring, speech
from sounds import ball, toward

import barnowl
from barnowl.arrays.calibrated import Calibrated, Measurements
from barnowl.arrays.calibrated_body import Body
from barnowl.arrays.directions import angle_between_deg, angles_deg, far_places, spiral
from barnowl.jobs.calibrate import calibrate, calibration_fits
from barnowl.setup.sweep import calibration_sweep

RATE = 16_000
CLOCK_ERROR = 1e-4  # of the loudspeaker against the recorder
LABEL_ERROR_DEG, BUILDING_ERROR_M, GAIN_ERROR_DB = 1.0, 0.002, 1.0  # standard deviations
MISSED_DEG = 90.0
SOUNDS = ("sweep", "speech")


@dataclass(frozen=True)
class Subject:
    """
    Attributes:
        known: (direction, 3) where a measured body is known, or None if it is known everywhere.
        elevations_deg, azimuths_deg: The ranges of the trials.
        exact: The array that a perfect calibration would give. Its error is that of locating in a room.
    """

    body: object
    nominal: barnowl.Array
    known: np.ndarray | None = None
    elevations_deg: tuple[float, float] = (-20, 50)
    azimuths_deg: tuple[float, float] = (-180, 180)
    exact: barnowl.Array | None = None

    def nearest(self, azimuth_deg, elevation_deg):
        vector = toward(azimuth_deg, elevation_deg)
        return angles_deg(vector if self.known is None else self.known[(self.known @ vector).argmax()])


def on_sphere(positions_m, random, **ranges):
    """Built a little off its drawing, of microphones that differ a little."""
    built_m = positions_m + random.normal(0, BUILDING_ERROR_M, positions_m.shape)
    built_m *= np.linalg.norm(positions_m[0]) / np.linalg.norm(built_m, axis=1, keepdims=True)
    responses, gains = sphere(built_m), 10 ** (random.normal(0, GAIN_ERROR_DB, (len(built_m), 1)) / 20)
    nominal, radius_m, count = barnowl.Array.from_positions(positions_m), np.linalg.norm(built_m[0]), len(built_m)
    air = replace(nominal.response, positions_m=built_m)
    body = Body(air, built_m / radius_m, radius_m, 0.0, gains[:, 0], np.zeros(count))
    nothing = Measurements(np.zeros((0, 3)), np.zeros((0, count, 129)), np.zeros((0, 129)))
    exact = barnowl.Array(Calibrated(nominal.response, body, nothing, np.ones((2, 1, count), np.complex64), 1.0))
    return Subject(lambda vectors: gains * responses(vectors), nominal, exact=exact, **ranges)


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


def played(sound, number):
    if sound == "speech":
        return speech(number % 4, 6.0)
    return soxr.resample(calibration_sweep(RATE), RATE, RATE * (1 + CLOCK_ERROR))


def recordings(subject, sound, label_error_deg, random):
    """From 12 directions on the horizon, 1.5 m away."""
    room, pairs = Room(subject.body, rt60_s=0.5, snr_db=20), []
    for n, azimuth_deg in enumerate(range(0, 360, 30)):
        label = subject.nearest(azimuth_deg, 0)
        placed = label + random.normal(0, label_error_deg, 2) * (subject.known is None)
        pairs.append((room.record(played(sound, n), *placed, seed=random.integers(2**32)), tuple(label)))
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


def stairway(random):
    """A dummy head's measured responses in a stairway: 7 directions at 2 m, and the 6 between them at 1 to 3 m."""

    def heard(signal, azimuth_deg, distance_m):
        name = f"rir/air_stairway_binaural/stairway_{distance_m}m_az{azimuth_deg % 360:03}.flac"
        response = soxr.resample(*soundfile.read(Path(os.environ["BARNOWL_DATA"], name)), RATE)
        audio = oaconvolve(signal[:, None], response, axes=0)[: len(signal)]
        return audio + random.normal(0, audio.std() / 10, audio.shape)

    between = itertools.product(range(-75, 90, 30), (1, 2, 3))
    scenes = [(heard(speech(4 + d % 2, 2.5), a, d), toward(a)[None]) for a, d in between]
    pairs = {sound: [(heard(played(sound, n), a, 2), a) for n, a in enumerate(range(-90, 91, 30))] for sound in SOUNDS}
    return Subject(None, barnowl.Array.from_positions([[0, 0.085, 0], [0, -0.085, 0]])), scenes, pairs


def simulated(name, count, label_error_deg, random):
    subject = (SPHERES | MEASURED)[name](random)
    scenes = trials(subject, count, random)
    return subject, scenes, {sound: recordings(subject, sound, label_error_deg, random) for sound in SOUNDS}


def errors_deg(array, scenes):
    """(trial,) from the truth to the loudest source, on the sphere; and how many trials had just one source."""
    errors, counted = [], 0
    for audio, truth in scenes:
        sources = barnowl.locate(audio, RATE, array, threads=1).sources
        found = np.array([toward(source.azimuth_deg, source.elevation_deg) for source in sources[:1]]).reshape(-1, 3)
        errors.append(angle_between_deg(truth, found).min(initial=MISSED_DEG))
        counted += len(sources) == 1
    return np.array(errors), counted


def cpu_s(work, *arguments, **keywords):
    started_s = time.process_time()
    result = work(*arguments, **keywords)
    return time.process_time() - started_s, result


def report(name, kind, array, scenes, match="", calibrating_s=0.0):
    """Print a row, and return its mean error."""
    errors_deg(array, scenes[:1])
    locating_s, (errors, counted) = cpu_s(errors_deg, array, scenes)
    table_s, _ = cpu_s(array.response.steering, far_places(spiral(1000)), np.arange(257) * 31.25)
    print(
        f"{name:11}{kind:12}{errors.mean():10.2f}°{np.median(errors):7.2f}°{counted:9}/{len(scenes):<3}{match:>6}"
        f"{calibrating_s:11.1f} s{1000 * locating_s / len(scenes):7.0f} ms{1000 * table_s:13.0f} ms",
        flush=True,
    )
    return errors.mean()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "bodies", nargs="*", default=[*SPHERES, *([*MEASURED, "stairway"] if os.environ.get("BARNOWL_DATA") else ())]
    )
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--label-error", type=float, default=LABEL_ERROR_DEG, help="a standard deviation, in degrees")
    given, misses = parser.parse_args(), []
    print("body       steering    error: mean, median  one source  match  calibrating  locating  steering table")
    for name in given.bodies:
        random = np.random.default_rng(given.seed)
        subject, scenes, pairs = (
            stairway(random) if name == "stairway" else simulated(name, given.trials, given.label_error, random)
        )
        means_deg = []
        for sound in SOUNDS:
            calibrating_s, array = cpu_s(calibrate, pairs[sound], subject.nominal, rate=RATE)
            before, after = np.mean([(fit.nominal_match, fit.match) for fit in calibration_fits(array)], axis=0)
            means_deg = means_deg or [report(name, "free field", subject.nominal, scenes, f"{before:.2f}")]
            means_deg.append(report(name, sound, array, scenes, f"{after:.2f}", calibrating_s))
        if subject.exact:
            report(name, "exact", subject.exact, scenes)
            for sound, share in zip(SOUNDS, np.divide(means_deg[1:], means_deg[0]), strict=True):
                print(f"{name:11}{sound:12}leaves {share:.1%} of the error: {'NOT ' * bool(share > 0.5)}halved")
                misses += [f"{sound} on {name}"] * bool(share > 0.5)
    if misses:
        print(f"Not halved: {', '.join(misses)}")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
