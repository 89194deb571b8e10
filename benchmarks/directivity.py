"""Whether an ODAS file's microphone directivity belongs in the steering vectors, or only in what is searched.

Eight microphones face outward, with the angles (80, 100) of ODAS's own files: on an open frame, on a rigid sphere,
and behind baffles that really follow ODAS's gain law, down to -30 dB.

python benchmarks/directivity.py
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rendering import azimuth_errors_deg, ring, si_sdr_db, speech
from scipy.signal import oaconvolve

import barnowl
from barnowl.arrays.directions import far_places, unit_vectors
from barnowl.arrays.free_field import FreeField
from barnowl.arrays.sphere import sphere_transfer

RATE, TAPS, RADIUS_M, SCENES = 16_000, 128, 0.08, 8
ANGLES_DEG = (80, 100)
FREQUENCIES_HZ = np.fft.rfftfreq(TAPS, 1 / RATE)


@dataclass(frozen=True, eq=False)
class Directional(FreeField):
    """ODAS's gain law, which falls to `floor` behind a microphone."""

    floor: float = 0.0

    def steering(self, places, frequencies_hz):
        off_deg = np.degrees(np.arccos((places[:, :3] @ self.positions_m.T / RADIUS_M).clip(-1, 1)))
        gains = self.floor + (1 - self.floor) / (1 + np.exp(20 * (off_deg - np.mean(ANGLES_DEG)) / np.ptp(ANGLES_DEG)))
        gains /= np.sqrt((gains**2).mean(1, keepdims=True))
        return super().steering(places, frequencies_hz) * gains[..., None].astype(np.float32)


def heard(body, sound, azimuth_deg):
    cosines = ring(8, 1.0) @ unit_vectors(azimuth_deg)
    transfer = np.exp(2j * np.pi * np.outer(cosines * RADIUS_M / 343, FREQUENCIES_HZ))
    if body == "sphere":
        transfer = sphere_transfer(cosines, FREQUENCIES_HZ, RADIUS_M / 343)
    if body == "baffled":
        transfer = Directional(ring(8, RADIUS_M), 343.0, None, 0.03).steering(
            far_places(unit_vectors([azimuth_deg])), FREQUENCIES_HZ
        )[0]
    responses = np.roll(np.fft.irfft(transfer), TAPS // 2, axis=1)
    return oaconvolve(sound[:, None], responses.T, axes=0)[: len(sound)]


def measure(body, array):
    rng, right, errors_deg, qualities_db = np.random.default_rng(0), 0, [], []
    for scene_number in range(SCENES):
        azimuths_deg = rng.uniform(0, 360) + np.array([0, rng.uniform(40, 180)])
        images = [heard(body, speech((scene_number + k) % 6, 2), a) for k, a in enumerate(azimuths_deg)]
        audio = sum(images) + 0.003 * rng.standard_normal(images[0].shape)
        scene = barnowl.separate(audio, RATE, array, threads=1)
        right += len(scene.sources) == 2
        errors_deg += list(azimuth_errors_deg(scene, azimuths_deg).clip(0, 90))
        qualities_db += [
            max((si_sdr_db(s.audio, i[:, scene.reference_mic]) for s in scene.sources), default=0) for i in images
        ]
    return f"{right}/{SCENES} counted, {np.mean(errors_deg):.1f}°, SI-SDR {np.mean(qualities_db):.1f} dB"


if __name__ == "__main__":
    for body in ("open", "sphere", "baffled"):
        print(f"{body}, search only: {measure(body, barnowl.Array.from_positions(ring(8, RADIUS_M)))}")
        for floor in (0.01, 0.5):
            array = barnowl.Array(Directional(ring(8, RADIUS_M), 343.0, None, floor))
            print(f"{body}, gains down to {floor}: {measure(body, array)}")
