"""Two-eared scenes for `head.py`, from a folder of data: hrtf/*.sofa, speech_wide/SPEAKER/*.flac and rir/."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyroomacoustics
import soundfile
import soxr
from scipy.signal import fftconvolve, lfilter

import barnowl
from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.arrays.head import Head
from barnowl.arrays.head_measured import MeasuredEars

KEMAR = "cipic_subject_021_kemar_large_pinna"
DURATION_S, APART_DEG = 4.65, 15.0  # the paper's 400 frames


@dataclass(frozen=True)
class HeadScene:
    audio: Floats  # (sample, ear)
    rate: int
    array: barnowl.Array
    directions: Floats  # (source, 3)
    images: Floats  # (source, sample, ear)
    signals: Floats  # (source, sample), before they reach the head


class HeadScenes:
    def __init__(self, data: Path) -> None:
        self._data = data
        self.head = functools.cache(lambda name: barnowl.load_array(data / "hrtf" / f"{name}.sofa"))

    def paper(self, rng: np.random.Generator, index: int, fan_snr_db: float | None = None) -> HeadScene:
        """Two in five pairs are on the horizon. Half are on one side and within 45°. A fan is straight ahead."""
        ears = self._ears(KEMAR)
        allowed = np.flatnonzero(np.abs(ears.directions[:, 2]) < (1e-6 if index % 5 < 2 else 2))
        while True:
            rows = rng.choice(allowed, 2, replace=False)
            one, other = ears.directions[rows]
            if (one[1] * other[1] > 1e-9 and one @ other > np.sqrt(0.5)) == bool(index % 2):
                break
        scene = self._heard(rng, KEMAR, ears.directions[rows], ears.responses[rows])
        if fan_snr_db is None:
            return scene
        times_s = np.arange(len(scene.audio))[:, None] / scene.rate
        rush = lfilter([1.0], [1.0, -0.9], rng.standard_normal(len(times_s)))
        blades = np.sin(2 * np.pi * 240 * np.arange(1, 7) * times_s + rng.uniform(0, 7, 6)) @ (1 / np.arange(1, 7))
        fan = _through(rush + blades * rush.std() / 2, ears.responses[ears.directions[:, 0].argmax()])
        return with_noise(scene, fan, fan_snr_db)

    def open_air(self, rng: np.random.Generator, count: int, heard_by: str = KEMAR) -> HeadScene:
        ears = self._ears(heard_by)
        rows = _apart(rng, ears.directions, np.arange(len(ears.directions)), count)
        return self._heard(rng, heard_by, ears.directions[rows], ears.responses[rows])

    def between(self, rng: np.random.Generator, count: int) -> HeadScene:
        """The array knows every second ring and every second elevation; the talkers stand at the other directions."""
        ears, is_known = self._ears(KEMAR), self._sparse_rows
        rows = _apart(rng, ears.directions, np.flatnonzero(~is_known), count)
        return replace(self._heard(rng, KEMAR, ears.directions[rows], ears.responses[rows]), array=self._sparse)

    def room(self, rng: np.random.Generator, count: int, rt60_s: float = 0.3, heard_by: str = KEMAR) -> HeadScene:
        """Image sources, each heard through the nearest HRTF. Talkers are 1 to 1.8 m away, and within 45° of level."""
        ears, size_m = self._ears(heard_by), rng.uniform([5, 4.5, 2.8], [7, 6, 3.2])
        centre_m = np.r_[size_m[:2] / 2 + rng.uniform(-0.4, 0.4, 2), 1.4]
        rows = _apart(rng, ears.directions, np.flatnonzero(np.abs(ears.directions[:, 2]) < 0.7), count)
        absorption, order = pyroomacoustics.inverse_sabine(rt60_s, size_m)
        responses = np.zeros((count, 2, round(rt60_s * ears.rate) + ears.responses.shape[2]))
        for response, row in zip(responses, rows, strict=True):
            box = pyroomacoustics.ShoeBox(
                size_m, materials=pyroomacoustics.Material(absorption), max_order=min(order, 24)
            )
            box.add_source(centre_m + ears.directions[row] * rng.uniform(1.0, 1.8))
            box.add_microphone(centre_m)
            box.image_source_model()
            offsets_m, gains = box.sources[0].images.T - centre_m, box.sources[0].damping[0]
            paths_m = np.linalg.norm(offsets_m, axis=1)
            nearest = (offsets_m.astype(np.float32) @ ears.directions.T.astype(np.float32)).argmax(1)
            for start, gain, k in zip((paths_m / 343 * ears.rate).astype(int), gains / paths_m, nearest, strict=True):
                if start < rt60_s * ears.rate:
                    response[:, start : start + ears.responses.shape[2]] += gain * ears.responses[k]
        return self._heard(rng, heard_by, ears.directions[rows], responses)

    def stairway(self, rng: np.random.Generator, count: int, distance_m: float) -> HeadScene:
        """A real dummy head that is in none of the SOFA files. Talkers are at least 30° apart."""
        folder = self._data / "rir" / "air_stairway_binaural"
        files = json.loads((folder / "truth.json").read_text())["files"]
        names = [name for name, labels in files.items() if labels["distance_m"] == distance_m]
        directions = unit_vectors([files[name]["azimuth_deg"][0] for name in names])
        rows = _apart(rng, directions, np.arange(len(names)), count, 29.0)
        responses = [soxr.resample(*soundfile.read(folder / names[row]), self._ears(KEMAR).rate).T for row in rows]
        return self._heard(rng, KEMAR, directions[rows], responses)

    def _ears(self, name: str) -> MeasuredEars:
        return self.head(name).response.ears

    @functools.cached_property
    def _sparse_rows(self) -> np.ndarray:
        x, y, z = self._ears(KEMAR).directions.T
        rings = np.unique(y.round(3), return_inverse=True)[1]
        return (rings % 2 == 0) & (np.rint(np.degrees(np.arctan2(z, x)) / 5.625) % 2 == 0)

    @functools.cached_property
    def _sparse(self) -> barnowl.Array:
        ears, rows = self._ears(KEMAR), self._sparse_rows
        return barnowl.Array(
            Head(MeasuredEars(ears.directions[rows], ears.responses[rows], ears.delays_s[rows], ears.rate))
        )

    def _heard(self, rng: np.random.Generator, name: str, directions: Floats, responses: Floats) -> HeadScene:
        rate = round(self._ears(name).rate)
        speakers = sorted(path for path in (self._data / "speech_wide").iterdir() if path.is_dir())
        signals, images = [], []
        for speaker, response in zip(rng.choice(speakers, len(responses), replace=False), responses, strict=True):
            clips = [_speech(path, rate) for path in rng.permutation(sorted(speaker.glob("*.flac")))]
            signals.append(np.resize(np.concatenate(clips), round(DURATION_S * rate)))
            image = _through(signals[-1], response)
            images.append(image * 0.03 * 10 ** (rng.uniform(-2.5, 2.5) / 20) / image.std())
        return HeadScene(sum(images), rate, self.head(name), directions, np.array(images), np.array(signals))


def with_noise(scene: HeadScene, noise: Floats, snr_db: float) -> HeadScene:
    return replace(scene, audio=scene.audio + noise * scene.audio.std() / noise.std() * 10 ** (-snr_db / 20))


@functools.cache
def _speech(path: Path, rate: int) -> Floats:
    audio, native = soundfile.read(path, always_2d=True)
    return soxr.resample(audio[:, 0], native, rate)


def _through(signal: Floats, response: Floats) -> Floats:
    return fftconvolve(signal[:, None], response.T, axes=0)[: len(signal)]


def _apart(
    rng: np.random.Generator, directions: Floats, allowed: np.ndarray, count: int, apart_deg: float = APART_DEG
) -> np.ndarray:
    while True:
        rows = rng.choice(allowed, count, replace=False)
        if (np.triu(directions[rows] @ directions[rows].T, 1) < np.cos(np.radians(apart_deg))).all():
            return rows
