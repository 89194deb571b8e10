"""Sounds, scenes and recognizers for the tests of transcription."""

import functools

import numpy as np
from rendering import plane_wave, ring, speech
from sounds import RATE, at_level, mixed, placed

import barnowl

RING = ring(4)


def whine(duration_s, seed=0):
    """Bursts of a servo: a gliding tone with overtones, on for 0.6 s in each second."""
    times_s = np.arange(round(duration_s * RATE)) / RATE
    pitch_hz = np.random.default_rng(seed).uniform(300, 900) * (1 + 0.3 * np.sin(np.pi * (times_s % 1) / 0.6))
    phases = 2 * np.pi * np.cumsum(pitch_hz) / RATE
    return at_level(sum(np.sin(k * phases) / k for k in range(1, 7)) * (times_s % 1 < 0.6))


@functools.cache
def conversation():
    """5.5 s. A talker at 30° from 0.5 to 2.5 s, and another at -100° from 3 s to the very end."""
    first, second = placed(speech(0, 2.0), 0.5, 5.5), placed(speech(1, 2.5), 3.0, 5.5)
    return mixed(RING, {30: plane_wave(first, RING, 30), -100: plane_wave(second, RING, -100)})


def scene_of(audio, rate=RATE, segments=None, track=()):
    """One source with this audio, by default active throughout."""
    duration_s = len(audio) / rate
    source = barnowl.Source(
        id=1,
        azimuth_deg=30.0,
        elevation_deg=0.0,
        level_db=0.0,
        confidence=1.0,
        ambiguity="none",
        segments=tuple(barnowl.Segment(*span) for span in segments or [(0.0, duration_s)]),
        track=tuple(barnowl.TrackPoint(*point) for point in track),
        audio=np.asarray(audio, np.float32),
    )
    return barnowl.Scene(
        sources=(source,),
        array="test",
        options=barnowl.Options(),
        sample_rate=rate,
        duration_s=duration_s,
        reference_mic=0,
    )


class Ear:
    """A recognizer that keeps what it hears, and numbers it."""

    def __init__(self):
        self.heard = []

    def __call__(self, samples):
        self.heard.append(samples)
        return f" phrase {len(self.heard)} "


def deaf(_samples):
    raise RuntimeError("no licence")
