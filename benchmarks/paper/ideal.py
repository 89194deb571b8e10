"""What a beamformer can reach on a scene, which shows whether a low figure is the method's or the scene's."""

from __future__ import annotations

import numpy as np

from paper.blind import STFT
from paper.localizers import spectra_of
from paper.scenes import Scene
from paper.scoring import Output


def ideal_beam(scene: Scene) -> Output:
    """For a lone talker s in white noise: the MVDR beam w = h/‖h‖², with h = Σₜ x·s*/Σₜ |s|² from the true s."""
    if len(scene.images) > 1:
        return Output()
    spectra, talker = spectra_of(scene, STFT), STFT.analyze(scene.images)
    transfer = (spectra * talker.conj()).sum(0) / (np.abs(talker) ** 2).sum(0)
    beam = (spectra * transfer.conj()).sum(1) / (np.abs(transfer) ** 2).sum(0)
    return Output(audio=[STFT.synthesize(beam, len(scene.audio))])
