"""Microphones set in a body, in a shoebox room: every image source is heard through the body from its own direction.

A body is a function from unit vectors (direction, 3) to impulse responses (direction, mic, tap).
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import scipy.fft
from rendering import SPEED_OF_SOUND_M_S, TALKER_RMS
from scipy.signal import oaconvolve
from sounds import ball, rush, toward

from barnowl.arrays.sphere import sphere_transfer

BODY_S = 0.008  # the length of a body's impulse responses, which peak in the middle
_ECHO_DIRECTIONS = ball(120, 1.0)  # echoes come from the nearest of these
_NOISE_DIRECTIONS = ball(12, 1.0)


def sphere(positions_m, centre_m=(0, 0, 0), rate=16_000):
    """The body of microphones on a rigid sphere."""
    outward_m = np.asarray(positions_m) - centre_m
    radius_m, size = np.linalg.norm(outward_m, axis=1).mean(), round(BODY_S * rate)
    frequencies_hz = scipy.fft.rfftfreq(size, 1 / rate)
    band = np.cos(np.pi / 2 * ((frequencies_hz / rate - 0.44) / 0.06).clip(0, 1)) ** 2

    def responses(vectors):
        transfer = sphere_transfer(vectors @ outward_m.T / radius_m, frequencies_hz, radius_m / SPEED_OF_SOUND_M_S)
        return np.roll(scipy.fft.irfft(transfer * band, size), size // 2, axis=-1)

    return responses


@dataclass(frozen=True)
class Room:
    """With noise from all round, `snr_db` below what is recorded, and each microphone's own hiss 10 dB below that."""

    body: object
    rt60_s: float = 0.4
    snr_db: float = 20.0
    size_m: tuple = (6.0, 5.0, 2.8)
    array_m: tuple = (2.8, 2.3, 1.2)
    rate: int = 16_000

    @functools.cached_property
    def _echo_responses(self):
        return self.body(_ECHO_DIRECTIONS)

    @functools.cached_property
    def _noise(self):
        """(sample, mic), of which recordings take a piece."""
        heard = sum(
            oaconvolve(rush(8.0, n, self.rate)[None], response, axes=1)
            for n, response in enumerate(self.body(_NOISE_DIRECTIONS))
        ).T
        return heard / heard.std() + np.random.default_rng(0).standard_normal(heard.shape) * 10**-0.5

    def response(self, azimuth_deg, elevation_deg=0.0, distance_m=1.5):
        """(mic, tap)."""
        direction = toward(azimuth_deg, elevation_deg)
        direct = self.body(direction[None])[0] / distance_m
        if not self.rt60_s:
            return direct
        size_m, longest_m = np.array(self.size_m), 0.6 * self.rt60_s * SPEED_OF_SOUND_M_S  # down to −36 dB
        source_m, offsets_m, bounces = self.array_m + distance_m * direction, [], []
        assert ((source_m > 0) & (source_m < size_m)).all()
        for side_m, at_m, here_m in zip(size_m, source_m, self.array_m, strict=True):
            cells = np.arange(-int(longest_m / side_m), int(longest_m / side_m) + 1)
            offsets_m.append(cells * side_m + np.where(cells % 2, side_m - at_m, at_m) - here_m)
            bounces.append(np.abs(cells))
        images_m = np.stack(np.meshgrid(*offsets_m), axis=-1).reshape(-1, 3)
        orders, paths_m = sum(np.meshgrid(*bounces)).ravel(), np.linalg.norm(images_m, axis=1)
        kept = (orders > 0) & (paths_m < longest_m)
        area_m2 = 2 * sum(a * b for a, b in itertools.combinations(size_m, 2))
        reflection = np.exp(-0.161 * size_m.prod() / (2 * area_m2 * self.rt60_s))  # Eyring's formula
        lags = np.round((paths_m[kept] - distance_m) / SPEED_OF_SOUND_M_S * self.rate).astype(int)
        size = scipy.fft.next_fast_len(lags.max() + direct.shape[1], real=True)
        trains = np.zeros((len(_ECHO_DIRECTIONS), size), np.float32)
        # Late echoes take random signs, or they would pile up at low frequencies as in no real room.
        signs = np.where(orders[kept] > 3, np.random.default_rng(0).choice([-1, 1], len(lags)), 1)
        cells = (images_m[kept] @ _ECHO_DIRECTIONS.T).argmax(1)
        np.add.at(trains, (cells, lags), signs * reflection ** orders[kept] / paths_m[kept])
        bodies = scipy.fft.rfft(self._echo_responses.astype(np.float32), size)
        response = scipy.fft.irfft(np.einsum("df,dmf->mf", scipy.fft.rfft(trains), bodies), size)
        response[:, : direct.shape[1]] += direct
        return response

    def record(self, signal, azimuth_deg, elevation_deg=0.0, distance_m=1.5, seed=0):
        """(sample, mic) float32, begun up to 0.3 s before the sound."""
        random = np.random.default_rng(seed)
        signal = np.pad(signal, (round(random.uniform(0.1, 0.3) * self.rate), 0)).astype(np.float32)
        response = self.response(azimuth_deg, elevation_deg, distance_m).astype(np.float32)
        heard = oaconvolve(signal[None], response, axes=1).T[: len(signal)]
        noise = self._noise.take(random.integers(len(self._noise)) + np.arange(len(heard)), axis=0, mode="wrap")
        return (TALKER_RMS * (heard / heard.std() + noise * 10 ** (-self.snr_db / 20))).astype(np.float32)
