"""Binaural localization by self-splitting competitive learning: Keyrouz, Maier and Diepold (2007). See docs/sscl.md."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.arrays.head import Head
from barnowl.filters.inversion import inverted
from barnowl.localization.balances import OVERLAP, WINDOW_S, balances_of, band_of
from barnowl.localization.prototypes import aligned, interaural_log, looked_up, prototypes_of, voted
from barnowl.methods.ear_locating import judge_places
from barnowl.methods.extraction import Listening
from barnowl.methods.finding import Activity, Finding, Request
from barnowl.methods.locating import padded
from barnowl.stft import Stft

_HAMMING_PEDESTAL = 0.08


class _Database(NamedTuple):
    """A head's HRTFs over the paper's band."""

    stft: Stft
    band: slice
    interaural_logs: NDArray[np.complex64]
    balances: NDArray[np.float32]


def sscl(request: Request, head: Head) -> Finding:
    recording, options = request.recording, request.options
    request.progress("Locating", 0.0)
    database = _database(head, recording.rate)
    spectra, places = database.stft.analyze(recording.signals), request.given_places()
    if places is None:
        places = _places(spectra[..., database.band], database, head, options.count or 1, options.method == "sscl")
    judged = judge_places(recording, head, places)

    request.progress("Filtering", 0.7)
    output_count = 2 if options.all_channels else 1
    if len(places) <= head.mic_count:
        images = inverted(spectra, head.steering(places, database.stft.frequencies_hz))
        audio = database.stft.synthesize(images[:, :output_count], recording.sample_count)
    else:
        listening = Listening(recording.signals, None, recording.rate, recording.array, places, False, output_count)
        audio = listening.by_ears(judged.misfit)
    activity = Activity.of(audio[:, 0, :], recording, database.stft)
    return Finding(
        places=places,
        confidence=judged.confidence,
        power_shares=activity.power_shares,
        segments=activity.segments(recording),
        audio=audio if request.with_audio else None,
        ambiguities=judged.ambiguities,
        warnings=judged.warnings,
    )


def _places(spectra: NDArray[np.complex64], database: _Database, head: Head, count: int, is_repaired: bool) -> Floats:
    prototypes = prototypes_of(spectra, count, is_gated=is_repaired)
    if is_repaired:
        chosen = voted(prototypes, database.balances, count)
    else:
        chosen = [looked_up(track, database.interaural_logs) for track in aligned(prototypes, count)]
    return padded(head.searched[list(dict.fromkeys(chosen))], count, head.searched)


@functools.lru_cache(maxsize=2)
def _database(head: Head, rate: int) -> _Database:
    stft = Stft(rate, Stft.lasting(WINDOW_S, OVERLAP, rate).hop, OVERLAP, _HAMMING_PEDESTAL)
    first_bin, frequencies_hz = band_of(head, stft)
    steering = head.steering(head.searched, frequencies_hz)
    balances = np.ascontiguousarray(balances_of(steering).transpose(2, 0, 1))
    return _Database(stft, slice(first_bin, first_bin + len(frequencies_hz)), interaural_log(steering), balances)
