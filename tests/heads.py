"""A made-up head, its SOFA file, and scenes heard through it.

Its ears are written out here, and not taken from barnowl, so that they can check it: Woodworth's delay, a shadow that
grows with frequency, and two echoes from each pinna, whose delays depend on front, back and elevation.
"""

import functools

import h5py
import numpy as np
import scipy.fft
from rendering import TALKER_RMS, Rendering, si_sdr_db, speech
from scipy.signal import fftconvolve
from sounds import toward

RATE = 24_000
_TAPS, _ONSET_S = 96, 0.001


def responses(vectors, person=0, rate=RATE):
    """(direction, ear, tap) for unit vectors (direction, 3)."""
    rng, (x, y, z) = np.random.default_rng(person), np.asarray(vectors, float).T[..., None]
    taps = _TAPS * rate // RATE
    frequencies_hz, ears = scipy.fft.rfftfreq(taps, 1 / rate), []
    for side in (y, -y):
        delay_s = _ONSET_S - (0.0875 + 0.002 * person) / 343 * np.where(side > 0, side, np.arcsin(side.clip(-1, 1)))
        turns = rng.uniform(0, 2 * np.pi, 2)
        echoes_s = [1e-4 * (3 + 2 * k + np.cos(turn) * x + np.sin(turn) * z) for k, turn in enumerate(turns)]
        pinna = 1 + sum(0.45 * np.exp(-2j * np.pi * frequencies_hz * echo_s) for echo_s in echoes_s)
        shadow = 10 ** (0.35 * side * frequencies_hz / (frequencies_hz + 2000))
        fade = np.cos(np.pi * frequencies_hz / rate) ** 0.5
        ears.append(scipy.fft.irfft(pinna * shadow * fade * np.exp(-2j * np.pi * frequencies_hz * delay_s), taps))
    return np.stack(ears, axis=1)


def grid_deg(step_deg=10):
    """(direction, 2) azimuth and elevation, with nothing under -40°."""
    rings = [(el, max(round(360 / step_deg * np.cos(np.radians(el)) / 4), 1) * 4) for el in range(-40, 90, step_deg)]
    return np.array([(360 * k / count, el) for el, count in rings for k in range(count)], float)


def vectors_of(directions_deg):
    return np.reshape([toward(*pair) for pair in directions_deg], (-1, 3))


def write_sofa(path, directions_deg=None, attributes=None, **changed):
    """A variable in `changed` has an underscore for the dot in its name; None leaves it out."""
    directions_deg = grid_deg() if directions_deg is None else directions_deg
    variables = {
        "Data_IR": responses(vectors_of(directions_deg)),
        "Data_SamplingRate": [RATE],
        "Data_Delay": [[0, 0]],
        "SourcePosition": np.c_[directions_deg, np.ones(len(directions_deg))],
    }
    with h5py.File(path, "w") as sofa:
        for name, values in (variables | changed).items():
            if values is not None:
                sofa[name.replace("_", ".")] = values
        for name, described in ({"SourcePosition": {"Type": "spherical"}} | (attributes or {})).items():
            if name in sofa:
                sofa[name].attrs.update({key: np.bytes_(text) for key, text in described.items()})
    return path


def heard(signal, direction_deg, person=0, rate=RATE):
    """(sample, ear) at a talker's level."""
    image = fftconvolve(signal[:, None], responses(vectors_of([direction_deg]), person, rate)[0].T, axes=0)
    return image[: len(signal)] * TALKER_RMS / image.std()


def moving(signal, azimuths_deg, rate=RATE):
    """(sample, ear) from a talker on the horizon, whose azimuth is a function of time."""
    step, image = rate // 25, np.zeros((len(signal) + rate, 2))
    for start in range(0, len(signal) - 2 * step, step):
        piece = signal[start : start + 2 * step] * np.bartlett(2 * step + 1)[:-1]
        response = responses(vectors_of([(azimuths_deg((start + step) / rate), 0)]), 0, rate)[0]
        image[start : start + 2 * step + response.shape[1] - 1] += fftconvolve(piece[:, None], response.T, axes=0)
    return image[: len(signal)]


@functools.cache
def _scene(directions_deg, duration_s, snr_db, person, rate):
    images = [heard(speech(k, duration_s, rate), pair, person, rate) for k, pair in enumerate(directions_deg)]
    noise = np.random.default_rng(0).standard_normal((round(duration_s * rate), 2)) * TALKER_RMS * 10 ** (-snr_db / 20)
    return (sum(images) + noise).astype(np.float32), np.array(images)


def scene_of(array, directions_deg, *, duration_s=2.5, snr_db=50.0, person=0, rate=RATE):
    audio, images = _scene(tuple(directions_deg), duration_s, snr_db, person, rate)
    return Rendering(audio, rate, array, images, tuple(azimuth for azimuth, _ in directions_deg))


def errors_deg(sources, directions_deg):
    """For each true direction, the angle to the nearest source."""
    cosines = vectors_of(directions_deg) @ vectors_of([(s.azimuth_deg, s.elevation_deg) for s in sources]).T
    return np.degrees(np.arccos(cosines.max(1, initial=-1).clip(-1, 1)))


def lateral_errors_deg(sources, directions_deg):
    true, found = vectors_of(directions_deg), vectors_of([(s.azimuth_deg, s.elevation_deg) for s in sources])
    return np.degrees(np.abs(np.arcsin(true[:, 1:2]) - np.arcsin(found[:, 1])).min(1, initial=np.pi))


def qualities_db(sources, images):
    """For each two-eared image, the SI-SDR of the source that fits it best."""
    return np.array([max(si_sdr_db(source.audio.ravel(), image.ravel()) for source in sources) for image in images])
