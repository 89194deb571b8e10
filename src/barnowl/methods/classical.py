"""The classical localizers, SRP-PHAT and MUSIC: the `count` highest peaks of a spectrum round the horizon.

They give only directions. Confidences, levels, segments and audio are the default method's, toward those directions.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Grid
from barnowl.arrays.directions import Floats, angle_between_deg, angles_deg
from barnowl.conditioning.recording import Recording
from barnowl.kernels.bands import prepare, restore
from barnowl.kernels.scatter import covariance
from barnowl.kernels.tensors import beside, to_host
from barnowl.localization.beams import USABLE_SHARE_OF_RATE
from barnowl.localization.music import music_spectra
from barnowl.localization.peaks import highest_peaks
from barnowl.localization.srp_phat import srp_phat_spectrum
from barnowl.methods.auto import auto
from barnowl.methods.finding import Finding, Request
from barnowl.methods.locating import padded
from barnowl.methods.music_cgmm import MUSIC_LOWEST_HZ, TOP_HZ
from barnowl.options import MOST_SOURCES, Method
from barnowl.stft import Stft

WINDOW_S, OVERLAP = 0.032, 2
GRID_STEP_DEG = 1.0
_LEAST_GAP_DEG = 5.5  # between peaks: in a room, MUSIC's spectrum has several spikes on one talker's lobe


def classical(request: Request) -> Finding:
    array, options = request.recording.array, request.options
    request.progress("Locating", 0.0)
    count, grid = options.count or 1, array.horizon(GRID_STEP_DEG)
    spectra = _spectra(request.recording, grid.places, options.method)
    neighbours, is_outside = _neighbours(grid), ~array.covers(grid.places[:, :3])
    for total in range(count, MOST_SOURCES + 1):  # `count` is of the sources within the array's sectors
        size = min(total, len(spectra))
        peaks = highest_peaks(spectra[size - 1], neighbours, total)
        if total - is_outside[peaks].sum() >= count:
            break
    places = padded(grid.places[peaks], total, grid.places)

    # An azimuth alone lets the default method listen to a talker who stands above the horizon.
    toward_deg = tuple((a, e) if e else a for a, e in angles_deg(places).round(6).tolist())
    heard = auto(replace(request, options=replace(options, method="auto", count=None, toward_deg=toward_deg)))
    details = heard.details and replace(
        heard.details,
        spectrum=spectra[size - 1],
        spectrum_directions_deg=angles_deg(grid.places),
        subspace_size=size if options.method == "music" else None,
    )
    return replace(heard, details=details, ambiguities=(array.untested_ambiguity,) * total)


def _spectra(recording: Recording, places: Floats, method: Method) -> Floats:
    """(size, place): MUSIC's for each size of the signal subspace from 1, or SRP-PHAT's only one."""
    stft = Stft.lasting(WINDOW_S, OVERLAP, recording.rate)
    top_hz = min(TOP_HZ, USABLE_SHARE_OF_RATE * recording.rate, recording.array.top_hz)
    band = slice(int(np.searchsorted(stft.frequencies_hz, min(MUSIC_LOWEST_HZ, top_hz / 2))), stft.bins_up_to(top_hz))
    points = stft.analyze(recording.signals, top_hz)[..., band]
    steering = beside(recording.array.response.steering(places, stft.frequencies_hz[band]), points)
    if method == "music":
        return to_host(music_spectra(restore(covariance(prepare(points)))[0, ...], steering)).astype(np.float64)
    return to_host(srp_phat_spectrum(points, steering)).astype(np.float64)[None]


def _neighbours(grid: Grid) -> NDArray[np.intp]:
    """(place, neighbour) the places that a peak must top. Its own index fills the row."""
    index = np.arange(len(grid.places))
    is_near = angle_between_deg(grid.places, grid.places) < _LEAST_GAP_DEG
    return np.hstack([grid.neighbours, np.where(is_near, index, index[:, None])])
