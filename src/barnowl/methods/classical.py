"""The classical localizers, SRP-PHAT and MUSIC: the `count` highest peaks of a spectrum round the horizon.

They give only directions. Levels, segments and audio are the default method's, toward those directions.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from barnowl.arrays.directions import Floats, angles_deg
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
from barnowl.methods.locating import settle
from barnowl.methods.music_cgmm import MUSIC_LOWEST_HZ, TOP_HZ
from barnowl.stft import Stft

WINDOW_S, OVERLAP = 0.032, 2
GRID_STEP_DEG = 1.0

# A peak whose SRP-PHAT stands this far above the horizon's median has a confidence of 0.5. Noise alone stays far below.
_HALF_SURE_EXCESS = 0.05


def classical(request: Request) -> Finding:
    array, options = request.recording.array, request.options
    request.progress("Locating", 0.0)
    count, grid = options.count or 1, array.horizon(GRID_STEP_DEG)
    size = min(count, array.mic_count - 1) if options.method == "music" else None  # microphones may have died
    spectrum, srp_phat = _spectra(request.recording, grid.places, size)
    peaks = highest_peaks(spectrum, grid.neighbours, count)
    excess = np.maximum(srp_phat[peaks] - np.median(srp_phat), 0)
    settled = settle(request, grid.places[peaks], excess / (excess + _HALF_SURE_EXCESS), grid.places)

    # An azimuth alone lets the default method listen to a talker who stands above the horizon.
    toward_deg = tuple((a, e) if e else a for a, e in angles_deg(settled.places).round(6).tolist())
    heard = auto(replace(request, options=replace(options, method="auto", count=None, toward_deg=toward_deg)))
    details = heard.details and replace(
        heard.details, spectrum=spectrum, spectrum_directions_deg=angles_deg(grid.places), subspace_size=size
    )
    return replace(
        heard, confidence=settled.confidence, details=details, ambiguities=(array.untested_ambiguity,) * count
    )


def _spectra(recording: Recording, places: Floats, subspace_size: int | None) -> tuple[Floats, Floats]:
    """(place,) the spectrum to search, which is MUSIC's if a size is given, and SRP-PHAT's."""
    stft = Stft.lasting(WINDOW_S, OVERLAP, recording.rate)
    top_hz = min(TOP_HZ, USABLE_SHARE_OF_RATE * recording.rate, recording.array.top_hz)
    band = slice(int(np.searchsorted(stft.frequencies_hz, min(MUSIC_LOWEST_HZ, top_hz / 2))), stft.bins_up_to(top_hz))
    spectra = stft.analyze(recording.signals, top_hz)[..., band]
    steering = beside(recording.array.response.steering(places, stft.frequencies_hz[band]), spectra)
    srp_phat = to_host(srp_phat_spectrum(spectra, steering)).astype(np.float64)
    if subspace_size is None:
        return srp_phat, srp_phat
    music = music_spectra(restore(covariance(prepare(spectra)))[0, ...], steering)[subspace_size - 1, :]
    return to_host(music).astype(np.float64), srp_phat
