"""Separate with two ears from the sources' directions, by a Wiener filter. `kernels/ear_wiener.py` has the model."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.ear_wiener import Singles, images, improved_powers
from barnowl.kernels.tensors import TINY, quantile_over_frames, squared_magnitude

Spectra = NDArray[np.complex64]
Packed = NDArray[np.floating]  # (..., 4, freq), as the kernel defines it

_ROUNDS, _ROUNDS_A_SOURCE = 4, 3  # the more sources, the slower their powers part
_SMOOTHING = (0.2, 0.05)  # a source's power takes these shares from each neighbouring frame and bin
# Beside its direct path, a source's covariance starts with a share of diffuse sound, which lets it learn what the
# HRTFs miss. It is 1 at this misfit, and falls as its fourth power; when it is small there is nothing to learn.
_WHOLE_MISFIT, _LEAST_SHARE, _LEAST_SHARE_TO_LEARN = 0.085, 2e-4, 0.02
_UNCORRELATED_SHARE = 0.1  # of that diffuse sound
# The quietest tenth of a noise has a fifth of its power. Loud noise is best overrated, and faint noise underrated, so
# the factor rises with that tenth's level, in decibels of the recording's.
_QUIET_QUANTILE, _QUIET_DB, _NOISE_OVER_QUIET = 0.1, (-35.0, -25.0), (2.0, 8.0)
_DIRECTIONAL_SHARE = 0.1  # of the quiet moments' sound from one direction is noise; the rest is the sources' hiss
_LOADING = 2e-5  # of a covariance's trace, which keeps it invertible in single precision
_IDENTITY = np.array([1, 1, 0, 0], np.float32)[:, None]


def ear_images(spectra: Spectra, steering: Spectra, diffuse: Spectra, misfit: float, noise: Spectra | None) -> Spectra:
    """(source, ear, frame, freq) each source as both ears heard it.

    spectra: (frame, ear, freq), as is the sample of the robot's own noise. steering: (source, ear, freq).
    diffuse: (ear, ear, freq). misfit: of the HRTFs, from `localization/head_fit.py`.
    """
    power = squared_magnitude(spectra).mean(1)
    scale = np.sqrt(power.mean(0) + TINY)
    ears = np.stack([part(spectra[:, ear]) / scale for ear in range(2) for part in (np.real, np.imag)], axis=1)
    spread = _packed(diffuse[0, 0], diffuse[1, 1], diffuse[0, 1]) + _UNCORRELATED_SHARE * _IDENTITY
    share = float(np.clip((misfit / _WHOLE_MISFIT) ** 4, _LEAST_SHARE, 1))
    is_quiet = power <= quantile_over_frames(power, _QUIET_QUANTILE)
    quiet = _mean_outer(spectra, is_quiet)
    quiet_db = 10 * np.log10(quiet[:2].mean() / np.mean(scale**2) + TINY)
    steady = _noise(quiet, spread) * np.interp(quiet_db, _QUIET_DB, _NOISE_OVER_QUIET)
    if noise is not None:
        steady += _mean_outer(noise, np.ones(noise[:, 0].shape, bool))
    direct = _packed(*(steering[:, i] * steering[:, j].conj() for i, j in ((0, 0), (1, 1), (0, 1))))
    covariances = _loaded(np.concatenate([direct + share * spread, steady[None] / scale**2 + 1e-8 * _IDENTITY]))
    powers: Singles = np.repeat((power / (scale**2 * len(steering)))[None], len(steering), axis=0)
    for _ in range(_ROUNDS + _ROUNDS_A_SOURCE * len(steering)):
        powers, sums = improved_powers(ears, powers, covariances, _SMOOTHING, share > _LEAST_SHARE_TO_LEARN)
        if share > _LEAST_SHARE_TO_LEARN:
            covariances[:-1] = _loaded(_improved(covariances[:-1].astype(np.float64), *sums.swapaxes(0, 1)))
    result = images(ears, powers, covariances, _SMOOTHING)
    result *= scale
    return result


def _packed(left: NDArray[np.inexact], right: NDArray[np.inexact], cross: NDArray[np.inexact]) -> Packed:
    return np.stack([left.real, right.real, cross.real, cross.imag], axis=-2)


def _loaded(matrices: Packed) -> Singles:
    return np.asarray(matrices + _LOADING * matrices[..., :2, :].sum(-2, keepdims=True) * _IDENTITY, np.float32)


def _mean_outer(spectra: Spectra, is_taken: NDArray[np.bool_]) -> Packed:
    """The mean of xxᴴ over the points (frame, freq) that are taken."""
    left, right = spectra[:, 0] * is_taken, spectra[:, 1] * is_taken
    sums = (part.sum(0) for part in (squared_magnitude(left), squared_magnitude(right), left * right.conj()))
    return np.asarray(_packed(*sums) / np.maximum(is_taken.sum(0), 1))


def _noise(quiet: Packed, spread: Packed) -> Packed:
    """Mostly the largest diffuse field that the quiet moments' covariance holds."""
    quiet, spread = quiet.astype(np.float64), spread.astype(np.float64)
    half_sum, product = _inner(quiet, _inverse(spread)) / 2, _determinant(quiet) / _determinant(spread)
    least = (half_sum - np.sqrt((half_sum**2 - product).clip(0))).clip(0)
    return np.asarray(least * spread + _DIRECTIONAL_SHARE * quiet)


def _improved(covariances: Packed, above: Packed, below: Packed) -> Packed:
    """R ← B⁻¹ # RAR (Yoshii et al. 2013), with A = Σ v·yyᴴ and B = Σ v·C⁻¹. The geometric mean of two 2 × 2 matrices
    is the sum of their multiples of determinant 1, scaled to the mean of their determinants."""
    # For 2 × 2 matrices, RAR = tr(RA)·R − det R·adj A.
    target = _inner(covariances, above) * covariances - _determinant(covariances) * _adjugate(above)
    start = _inverse(below.astype(np.float64))
    target += 1e-9 * start
    target_size, start_size = np.sqrt(_determinant(target)), np.sqrt(_determinant(start))
    mean = target / target_size + start / start_size
    return np.asarray(mean * np.sqrt(target_size * start_size / _determinant(mean)))


def _inner(a: Packed, b: Packed) -> Packed:
    """(..., 1, freq) tr AB."""
    return np.asarray((a * b * (2 - _IDENTITY)).sum(-2, keepdims=True))


def _adjugate(matrices: Packed) -> Packed:
    return np.asarray(matrices[..., [1, 0, 2, 3], :] * (2 * _IDENTITY - 1))


def _determinant(matrices: Packed) -> Packed:
    """(..., 1, freq), kept positive."""
    diagonal = matrices[..., :1, :] * matrices[..., 1:2, :]
    return np.asarray(np.maximum(_inner(matrices, _adjugate(matrices)) / 2, 1e-9 * np.abs(diagonal) + 1e-100))


def _inverse(matrices: Packed) -> Packed:
    return np.asarray(_adjugate(matrices) / _determinant(matrices))
