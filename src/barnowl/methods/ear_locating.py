"""How the default method finds its places with two ears. docs/heads.md explains it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.arrays.head import Head
from barnowl.conditioning.recording import Recording
from barnowl.kernels.bands import prepare
from barnowl.localization.balances import Balances
from barnowl.localization.ear_mixture import ENOUGH_GAIN, Explained, explain, explain_by
from barnowl.localization.ear_points import Points, clearest_points
from barnowl.localization.head_fit import FOREIGN_WARNING, band_offsets, is_foreign, is_sure, misfit_of
from barnowl.localization.presence import presence
from barnowl.methods.finding import Request
from barnowl.methods.locating import Located, settle
from barnowl.results import Ambiguity

_WORD_S = 0.7  # a source's clear points come at its onsets, about this far apart


@dataclass(frozen=True)
class Judged:
    """How far some sources' places are to be believed. `misfit` is the mean of theirs."""

    confidence: NDArray[np.float64]
    ambiguities: tuple[Ambiguity, ...]
    warnings: tuple[str, ...]
    misfit: float

    @staticmethod
    def of(sources: list[Explained], points: Points, balances: Balances) -> Judged:
        misfits = [misfit_of(band_offsets(points, balances, source.place, source.posteriors)) for source in sources]
        misfit, gains = sum(misfits) / max(len(misfits), 1), np.array([source.gain for source in sources])
        confidence = gains / (gains + ENOUGH_GAIN)
        if not balances.head.is_measured:
            return Judged(confidence, (balances.head.symmetry.ambiguity,) * len(sources), (), misfit)
        return Judged(
            confidence=confidence,
            ambiguities=tuple("none" if is_sure(s.gains, s.place, balances, misfit) else "front-back" for s in sources),
            warnings=(FOREIGN_WARNING,) * is_foreign(misfit, balances),
            misfit=misfit,
        )


def find_places_by_ear(request: Request, head: Head) -> Located:
    recording, count = request.recording, request.options.count if request.options.toward_deg is None else None
    balances, spectra, points = _listen(recording, head)
    sources = explain(points, balances, count or 0)[:count]
    judged = Judged.of(sources, points, balances)
    found = balances.places[[source.place for source in sources]]
    is_unsure = np.array([ambiguity != "none" for ambiguity in judged.ambiguities], bool)
    settled = settle(request, found, judged.confidence, balances.places, is_unsure)

    def is_present(times_s: Floats) -> NDArray[np.bool_]:
        frames, word = (times_s / balances.stft.hop_s).astype(np.intp).clip(0), round(_WORD_S / balances.stft.hop_s)
        always = np.ones(len(frames), bool)
        rows = [always if k < 0 else presence(sources[k], points, frames, word) for k in settled.origins]
        return np.reshape(rows, (-1, len(frames)))

    return Located(
        *settled[:3],
        array=recording.array,
        mics=[0, 1],
        stft=balances.stft,
        spectra=spectra,
        points=prepare(spectra),
        grid=balances.places,
        spectrum=lambda: np.reshape([source.gains for source in sources], (-1, len(balances.places))).max(
            0, initial=0.0
        ),
        ambiguities=tuple((*judged.ambiguities, recording.array.ambiguity)[k] for k in settled.origins),
        warnings=judged.warnings,
        is_present=is_present,
        head_misfit=judged.misfit,
    )


def judge_places(recording: Recording, head: Head, places: Floats) -> Judged:
    """Those that another method has found, (source, 4)."""
    balances, _, points = _listen(recording, head)
    nearest = (head.symmetry.fold(places[:, :3]) @ balances.places[:, :3].T).argmax(1).tolist()
    return Judged.of(explain_by(nearest, points, balances), points, balances)


def _listen(recording: Recording, head: Head) -> tuple[Balances, NDArray[np.complex64], Points]:
    balances = Balances.of(head, recording.rate)
    spectra, noise = balances.analyze(recording.signals), recording.noise
    return balances, spectra, clearest_points(balances, spectra, None if noise is None else balances.analyze(noise))
