"""A room as it is heard through a head or a measured array: each echo through the response of its own direction."""

from __future__ import annotations

import numpy as np
import scipy.fft
from scipy.signal import oaconvolve
from scipy.spatial import KDTree

from barnowl.arrays.array import Response
from barnowl.arrays.directions import Floats, far_places, spiral
from barnowl.arrays.head import Head
from barnowl.lab.room import Room, image_sources

_AIR_M_S = 343.0
_ECHO_DIRECTIONS = 300  # 12° apart; an echo comes from the nearest
_RINGING_S = 0.012  # a body's response lasts no longer than this, before or after its peak


def body_responses(response: Response, source_m: Floats, room_m: Room, rt60_s: float, rate: int) -> Floats:
    """As `room_responses`. The direct sound comes from its exact direction, and all sound arrives as plane waves."""
    images_m, gains = image_sources(source_m, room_m, rt60_s, rate, _AIR_M_S)
    paths_m = np.linalg.norm(images_m, axis=1)
    vectors, direct, around = images_m / paths_m[:, None], paths_m.argmin(), spiral(_ECHO_DIRECTIONS)
    cells = KDTree(around).query(vectors)[1]
    cells[direct] = len(around)
    directions, lags = np.vstack([around, vectors[direct]]), np.rint(paths_m / _AIR_M_S * rate).astype(np.intp)
    size = 2 * round((_RINGING_S + response.gaps_s.max()) * rate)
    used = np.unique(cells)
    bodies = _impulse_responses(response, directions[used], size, rate)
    heard = np.zeros((response.mic_count, lags.max() + size))
    for cell, body in zip(used, bodies, strict=True):
        here = cells == cell
        train = np.bincount(lags[here], gains[here] / paths_m[here], lags.max() + 1)
        heard += oaconvolve(train[None], body, axes=1)
    return heard.T


def _impulse_responses(response: Response, vectors: Floats, size: int, rate: int) -> Floats:
    """(direction, mic, tap), peaking in the middle. Only a head knows what all its microphones share."""
    frequencies_hz = scipy.fft.rfftfreq(size, 1 / rate)
    if isinstance(response, Head):
        transfer = response.transfer(vectors, frequencies_hz)
    else:
        transfer = response.steering(far_places(vectors), frequencies_hz)
    return np.asarray(np.roll(scipy.fft.irfft(transfer, size), size // 2, axis=-1))
