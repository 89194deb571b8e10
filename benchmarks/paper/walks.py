"""Section VI of Bando et al. in simulation: two of ten recorded walks, in the babble of a crowd."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
import pyroomacoustics
from scipy.signal import fftconvolve
from trials import ring

from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.lab.room import ARRAY_PLACE
from paper.scenes import APART_DEG, RATE, SPEED_OF_SOUND_M_S, Scene, gaps_deg, mixed, voices

MIC_COUNT, RT60_S, SNR_DB, WALK_COUNT, DURATION_S = 16, 0.82, 10.0, 10, 10.0
# The paper's text does not give these.
MICS_M, ROOM_M, DISTANCES_M, SPEEDS_DEG_S = ring(MIC_COUNT, 0.2), (12.0, 10.0, 4.0), (1.0, 2.0), (3.0, 15.0)
CROWD = 8  # talkers in the babble

_STEP = RATE // 8  # samples between the places of a walk, which are under 2° apart
_MOVING_ORDER = 6  # later reflections come from the middle of the walk: they take seconds for each place
_SELF_NOISE = 0.003  # of the babble's power, uncorrelated between the microphones


def walking(speech: Path, number: int) -> Scene:
    rng = np.random.default_rng([8, number])
    pair = rng.choice(WALK_COUNT, 2, replace=False)
    while gaps_deg(*map(_path_deg, pair)).min() < APART_DEG:
        pair = rng.choice(WALK_COUNT, 2, replace=False)
    images, middles_deg = [_recorded(speech, walk) for walk in pair], np.array([_path_deg(w).mean() for w in pair])
    return mixed(rng, MICS_M, images, _babble(rng, speech), SNR_DB, middles_deg)


def _path_deg(walk: int) -> Floats:
    """(step,) azimuths."""
    rng, times_s = np.random.default_rng([9, walk]), np.arange(round(DURATION_S * RATE) // _STEP + 1) * _STEP / RATE
    return rng.uniform(-180, 180) + rng.choice([-1, 1]) * rng.uniform(*SPEEDS_DEG_S) * times_s


@cache
def _recorded(speech: Path, walk: int) -> Floats:
    """(sample, mic). The voice fades from each place to the next."""
    voice = voices(np.random.default_rng(10), speech, WALK_COUNT, DURATION_S)[walk]
    places_m = unit_vectors(_path_deg(walk)) * np.random.default_rng([11, walk]).uniform(*DISTANCES_M)
    middle_m = places_m[len(places_m) // 2]
    late, early = _responses(middle_m, None), _responses(middle_m, _MOVING_ORDER)
    late[: len(early)] -= early
    image = fftconvolve(voice[:, None], late, axes=0)
    for step, place_m in enumerate(places_m):
        span = np.arange(max(step - 1, 0) * _STEP, min((step + 1) * _STEP, len(voice)))
        faded = voice[span] * (1 - np.abs(span / _STEP - step))
        part = fftconvolve(faded[:, None], _responses(place_m, _MOVING_ORDER), axes=0)
        image[span[0] : span[0] + len(part)] += part
    return image[: len(voice)]


def _responses(place_m: Floats, order: int | None) -> Floats:
    """(tap, mic) up to this order of reflection, or of all."""
    absorption, full_order = pyroomacoustics.inverse_sabine(RT60_S, ROOM_M, SPEED_OF_SOUND_M_S)
    walls, centre_m = pyroomacoustics.Material(absorption), np.multiply(ROOM_M, ARRAY_PLACE)
    room = pyroomacoustics.ShoeBox(ROOM_M, fs=RATE, materials=walls, max_order=order or full_order)
    room.add_microphone_array((MICS_M + centre_m).T).add_source(place_m + centre_m).compute_rir()
    taps = min(len(response) for (response,) in room.rir)
    return np.stack([response[:taps] for (response,) in room.rir], axis=1)


def _babble(rng: np.random.Generator, speech: Path) -> Floats:
    """(sample, mic) with the coherence of a diffuse field, mixed from copies of a crowd at different delays."""
    crowd = voices(rng, speech, CROWD, DURATION_S)
    copies = [sum(np.roll(voice, rng.integers(len(voice))) for voice in crowd) for _ in MICS_M]
    spectra, frequencies_hz = np.fft.rfft(copies).T, np.fft.rfftfreq(len(crowd[0]), 1 / RATE)
    delays_s = np.linalg.norm(MICS_M[:, None] - MICS_M, axis=2) / SPEED_OF_SOUND_M_S
    coherence = np.sinc(2 * frequencies_hz[:, None, None] * delays_s) + _SELF_NOISE * np.eye(MIC_COUNT)
    return np.fft.irfft(np.einsum("fij,fj->fi", np.linalg.cholesky(coherence), spectra), axis=0)
