"""The standing talkers of section V-A of Bando et al. A scene depends only on its array, its number and the speech."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve
from trials import ring

import barnowl
from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.lab.room import room_responses

RATE = 16_000
SPEED_OF_SOUND_M_S = 343.0
MIC_COUNTS, TALKER_COUNTS = (4, 6, 8), (1, 2, 3)
RING_M, ROOM_M, RT60_S = 0.08, (10.0, 10.0, 3.0), 0.2
APART_DEG, LEVELS_DB, SNRS_DB = 15.0, (-2.5, 2.5), (5.0, 25.0)
# The paper's text does not give these.
DURATION_S, DISTANCES_M, HEIGHTS_M = 5.0, (1.0, 3.0), (0.0, 0.3)

_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the range of SNRs evenly, however few scenes run
_MIXTURE_RMS = 0.03


@dataclass(frozen=True)
class Scene:
    array: barnowl.Array
    audio: Floats  # (sample, mic)
    images: Floats  # (talker, sample) at the first microphone
    azimuths_deg: Floats  # (talker,); a walker's at the middle of the path


@cache
def speakers(speech: Path) -> list[list[Path]]:
    """The clips of each speaker, who has a folder of their own."""
    folders = sorted(path for path in speech.iterdir() if path.is_dir())
    found = [sorted(path for path in folder.rglob("*") if path.suffix in (".flac", ".wav")) for folder in folders]
    return [clips for clips in found if clips]


def voices(rng: np.random.Generator, speech: Path, count: int, duration_s: float) -> list[Floats]:
    """(sample,) at unit power from each of so many speakers. Clips follow one another until the time is filled."""
    signals, length = [], round(duration_s * RATE)
    for speaker in rng.choice(len(speakers(speech)), count, replace=False):
        clips, signal = speakers(speech)[speaker], np.zeros(0)
        while len(signal) < length:
            samples, rate = soundfile.read(clips[rng.integers(len(clips))], always_2d=True)
            signal = np.r_[signal, soxr.resample(samples[:, 0], rate, RATE)]
        signals.append(signal[:length] / signal[:length].std())
    return signals


def gaps_deg(a_deg: Floats, b_deg: Floats) -> Floats:
    return np.abs((a_deg - b_deg + 180) % 360 - 180)


def mixed(
    rng: np.random.Generator, mics_m: Floats, images: list[Floats], noise: Floats, snr_db: float, azimuths_deg: Floats
) -> Scene:
    """At random levels. The images and the noise are (sample, mic)."""
    levelled = np.array([image / image.std() * 10 ** (rng.uniform(*LEVELS_DB) / 20) for image in images])
    audio = levelled.sum(0) + noise / noise.std() * levelled.sum(0).std() * 10 ** (-snr_db / 20)
    audio, levelled = (np.float32(part * _MIXTURE_RMS / audio.std()) for part in (audio, levelled))
    return Scene(barnowl.Array.from_positions(mics_m), audio, levelled[:, :, 0], azimuths_deg)


def standing(speech: Path, mic_count: int, number: int) -> Scene:
    """The scenes have 1, 2 and 3 talkers in turn. Those of one number differ only in the array and its noise."""
    rng, mics_m = np.random.default_rng([2021, number]), ring(mic_count, RING_M)
    turn, count = number // len(TALKER_COUNTS), TALKER_COUNTS[number % len(TALKER_COUNTS)]
    azimuths_deg = rng.uniform(-180, 180, count)
    while (gaps_deg(azimuths_deg[:, None], azimuths_deg) < APART_DEG).sum() > count:
        azimuths_deg = rng.uniform(-180, 180, count)
    images = []
    for azimuth_deg, voice in zip(azimuths_deg, voices(rng, speech, count, DURATION_S), strict=True):
        place_m = unit_vectors([azimuth_deg])[0] * rng.uniform(*DISTANCES_M) + [0, 0, rng.uniform(*HEIGHTS_M)]
        responses = room_responses(mics_m, place_m, ROOM_M, RT60_S, RATE, SPEED_OF_SOUND_M_S)
        images.append(fftconvolve(voice[:, None], responses, axes=0)[: len(voice)])
    snr_db = np.interp((0.5 + turn * _GOLDEN) % 1, (0, 1), SNRS_DB)
    return mixed(rng, mics_m, images, rng.spawn(1)[0].standard_normal(images[0].shape), snr_db, azimuths_deg)
