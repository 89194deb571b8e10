"""The paper's blind separators. Each gives more outputs than there are talkers, and the scoring picks the best."""

from __future__ import annotations

import numpy as np
import pyroomacoustics
from scipy.optimize import linear_sum_assignment

from barnowl.arrays.directions import Floats
from barnowl.kernels.bands import prepare, restore
from barnowl.kernels.cgmm import em_step
from barnowl.kernels.scatter import weighted_scatter
from barnowl.methods.music_cgmm import ITERATIONS, WINDOW_S
from barnowl.stft import Stft
from paper.localizers import spectra_of
from paper.scenes import RATE, Scene
from paper.scoring import Output

ILRMA_BASES = CACGMM_CLASSES = 8  # the paper's
STFT = Stft.lasting(WINDOW_S, 4, RATE)  # the paper's window. It gives a hop only for its own method

_LOADING = 1e-5  # of a cACGMM's covariances, whose trace is about 1; float32 needs it
_ALIGNING_ROUNDS, _NEIGHBOUR_BINS = 5, 3


def auxiva(scene: Scene) -> Output:
    return _output(pyroomacoustics.bss.auxiva(_for_pyroomacoustics(scene)).transpose(2, 0, 1), scene)


def ilrma(scene: Scene) -> Output:
    np.random.seed(0)  # noqa: NPY002, since pyroomacoustics draws its bases from the global generator
    separated = pyroomacoustics.bss.ilrma(_for_pyroomacoustics(scene), n_components=ILRMA_BASES)
    return _output(separated.transpose(2, 0, 1), scene)


def cacgmm(scene: Scene) -> Output:
    """On barnowl's kernel: ssspy's takes seconds for each iteration, and tries all 8! orders in every bin."""
    spectra = spectra_of(scene, STFT)
    start = np.random.default_rng(0).dirichlet(np.ones(CACGMM_CLASSES), spectra[:, 0].shape).transpose(2, 0, 1)
    return _output(aligned(cacgmm_masks(spectra, np.float32(start), ITERATIONS)) * spectra[:, 0], scene)


def cacgmm_masks(spectra: Floats, start: Floats, iterations: int) -> Floats:
    """z ∝ π / (|B|·(xᴴB⁻¹x)ᴹ) and B = M/n·Σₜ z·xxᴴ/(xᴴB⁻¹x), with n = Σₜ z and π = n/T in each bin.

    spectra: (frame, mic, freq). start, and the result: z, (class, frame, freq).
    """
    (frames, mics, bins), classes = spectra.shape, len(start)
    points, counts = prepare(spectra / np.linalg.norm(spectra, axis=1, keepdims=True)), start.sum(1)
    scale = weighted_scatter(points, prepare(start / counts[:, None]))
    loading = prepare(np.tile(np.eye(mics, dtype=np.complex64)[:, :, None] * _LOADING, (classes, 1, 1, bins)))
    for left in reversed(range(iterations + 1)):
        # The kernel weighs a class by exp(M·mean_digamma)/nᴹ, so this makes its weight π.
        log_roots, evenly = np.log(counts) * (1 + 1 / mics), np.ones((classes, frames), np.float32)
        step = em_step(points, loading, scale, counts, log_roots, evenly, keep_masks=not left)
        scale, counts = step.scale, step.bin_counts + np.float32(1e-6)
    return restore(step.masks)


def aligned(masks: Floats) -> Floats:
    """(class, frame, freq) with each bin's classes in the order that correlates best with other bins' over time.

    The others are first all bins, then the neighbours and the octaves.
    """
    by_bin = masks.transpose(2, 0, 1).copy()
    shapes = by_bin - by_bin.mean(2, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=2, keepdims=True) + 1e-12

    def order_like(f: int, model: Floats) -> None:
        order = linear_sum_assignment(model @ shapes[f].T, maximize=True)[1]
        shapes[f], by_bin[f] = shapes[f, order], by_bin[f, order]

    for _ in range(_ALIGNING_ROUNDS):
        centres = shapes.sum(0)
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        for f in range(len(shapes)):
            order_like(f, centres)
    for _ in range(_ALIGNING_ROUNDS):
        for f in range(len(shapes)):
            near = {*range(f - _NEIGHBOUR_BINS, f + _NEIGHBOUR_BINS + 1), f // 2, 2 * f} - {f}
            order_like(f, shapes[[other for other in near if 0 <= other < len(shapes)]].sum(0))
    return by_bin.transpose(1, 2, 0)


def _for_pyroomacoustics(scene: Scene) -> Floats:
    return spectra_of(scene, STFT).transpose(0, 2, 1).astype(np.complex128)


def _output(separated: Floats, scene: Scene) -> Output:
    """From (source, frame, freq)."""
    return Output(audio=list(STFT.synthesize(np.ascontiguousarray(separated, np.complex64), len(scene.audio))))
