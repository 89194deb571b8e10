"""The paper's baseline localizers, which are not told the count: peaks, and the threshold that suits them best."""

from __future__ import annotations

import numpy as np
import pyroomacoustics

from barnowl.arrays.directions import Floats, angles_deg
from barnowl.localization.peaks import highest_peaks
from barnowl.methods.music_cgmm import (
    MOST_CANDIDATES,
    MUSIC_LOWEST_HZ,
    OVERLAP,
    WINDOW_S,
    Batch,
    subspace_sizes,
)
from barnowl.stft import Stft
from paper.scenes import RATE, SPEED_OF_SOUND_M_S, Scene
from paper.scoring import Output, f_precision_recall

PAPER_STFT = Stft.lasting(WINDOW_S, OVERLAP, RATE)


def spectra_of(scene: Scene, stft: Stft) -> Floats:
    """(frame, mic, freq) at unit power."""
    return stft.analyze(np.ascontiguousarray(scene.audio.T / scene.audio.std()))


def peaks(scene: Scene) -> dict[str, Output]:
    """Of pyroomacoustics' SRP-PHAT, and of the paper's MUSIC spectrum (2) for each L, on the paper's grid and band."""
    spectra = spectra_of(scene, PAPER_STFT)
    batch = Batch(spectra, PAPER_STFT, scene.array)
    azimuths_deg = angles_deg(batch.grid.places)[:, 0]
    srp = pyroomacoustics.doa.SRP(
        scene.array.positions_m.T, RATE, PAPER_STFT.size, SPEED_OF_SOUND_M_S, azimuth=np.radians(azimuths_deg)
    )
    srp.locate_sources(spectra.transpose(1, 2, 0), freq_range=[MUSIC_LOWEST_HZ, RATE / 2])
    srp_values = np.interp(azimuths_deg, np.degrees(srp.grid.azimuth), srp.grid.values, period=360)  # it may sort them

    def peaks_of(spectrum: Floats) -> Output:
        highest = highest_peaks(spectrum, batch.grid.neighbours, MOST_CANDIDATES)
        return Output(azimuths_deg[highest].tolist(), heights=spectrum[highest].tolist())

    music = {f"music-{size}": peaks_of(batch.music[size - 1]) for size in subspace_sizes(scene.array.mic_count)}
    return {"srp-phat": peaks_of(srp_values), **music}


def at_best_threshold(records: list[dict]) -> list[dict]:
    """With only the peaks above the one threshold that gives these very scenes their highest mean F.

    It is a height, or a share of each scene's highest peak, whichever does better.
    """
    f_by_count = [
        [f_precision_recall(r["azimuths_deg"][:count], r["true_deg"])[0] for count in range(len(r["heights"]) + 1)]
        for r in records
    ]
    choices = []
    for is_relative in (False, True):
        heights = [np.divide(r["heights"], r["heights"][0] if is_relative else 1) for r in records]
        thresholds = np.unique(np.concatenate(heights))
        choices += np.transpose([(scene[:, None] >= thresholds).sum(0) for scene in heights]).tolist()
    best = max(choices, key=lambda counts: sum(f[count] for f, count in zip(f_by_count, counts, strict=True)))
    return [r | {"azimuths_deg": r["azimuths_deg"][:count]} for r, count in zip(records, best, strict=True)]
