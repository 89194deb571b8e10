"""The permutation-free CGMM as Bando et al. describe their baseline: their mixture, with each direction inferred.

Each class starts with an equal sector of the horizon. After every round it takes the direction d of the highest
⟨ln p(H | G_d)⟩, that is of the least Σ_f b_dᴴ⟨H⁻¹⟩b_d; summed over all bins, that posterior is one-hot.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from barnowl.arrays.directions import angles_deg
from barnowl.kernels.bands import prepare, restore
from barnowl.kernels.hermitian import invert
from barnowl.methods import music_cgmm as paper
from barnowl.mixture.cgmm import Cgmm
from barnowl.mixture.priors import spatial_priors
from paper.localizers import PAPER_STFT, spectra_of
from paper.scenes import Scene
from paper.scoring import Output


def pf_cgmm(scene: Scene) -> Output:
    spectra, places = spectra_of(scene, PAPER_STFT), scene.array.horizon(paper.GRID_STEP_DEG).places
    steering, power = scene.array.response.steering(places, PAPER_STFT.frequencies_hz), (np.abs(spectra) ** 2).sum(1)
    every = spatial_priors(steering, paper.SPREAD * np.eye(scene.array.mic_count, dtype=np.complex64)[:, :, None])
    noise, by_direction = every[:1], every[1:]
    conjugates = by_direction.conj().reshape(len(places), -1)
    sectors = np.arange(len(places)).reshape(paper.MOST_CANDIDATES, -1)
    degrees = np.r_[paper.NOISE_DEGREES, np.full(len(sectors), paper.SOURCE_DEGREES)]
    priors = np.concatenate([noise, by_direction[sectors].mean(1)])
    model = Cgmm.from_priors(prepare(spectra), priors, degrees, paper.CONCENTRATION)
    model = model.seeded(steering[sectors[:, sectors.shape[1] // 2]], paper.SPREAD, float(np.median(power)))
    for _ in range(paper.ITERATIONS - 1):
        model = model.updated().pruned(paper.LEAST_MASK_SHARE)
        posterior_degrees = np.float32(model.prior_degrees[:, None] + model.bin_counts)
        precisions = (restore(invert(model.scale)[0]) * posterior_degrees[:, None, None])[1:]
        chosen = (precisions.reshape(len(precisions), -1) @ conjugates.T).real.argmin(1)
        priors = np.concatenate([noise, by_direction[chosen]]) * np.float32(model.prior_degrees)[:, None, None, None]
        model = replace(model, prior_scale=prepare(priors))
    masks = model.masks()[1:]
    is_loud = (masks * power).sum((1, 2)) >= power.sum() * 10 ** (paper.LEAST_LEVEL_DB / 10)
    audio = PAPER_STFT.synthesize(masks * spectra[:, 0], len(scene.audio))
    return Output(angles_deg(places[chosen])[is_loud, 0].tolist(), list(audio[is_loud]))
