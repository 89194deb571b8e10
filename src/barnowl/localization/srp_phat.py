"""The steered response power with the phase transform (SRP-PHAT)."""

from __future__ import annotations

from barnowl.kernels.bands import prepare, restore
from barnowl.kernels.scatter import covariance
from barnowl.kernels.tensors import TINY, Tensor, at_least, by_bin, mean_diagonal, namespace, squared_magnitude


def srp_phat_spectrum(spectra: Tensor, steering: Tensor) -> Tensor:
    """y[d] = the mean of cos(∠xᵢ − ∠xⱼ − ∠bᵢ + ∠bⱼ) over frames, bins and pairs of microphones i ≠ j.

    It is 1 toward a lone plane wave, and near 0 in uncorrelated noise. Points of digital silence count nowhere.
    spectra: x, (frame, mic, freq). steering: b, (direction, mic, freq). Returns (direction,).
    """
    xp, mics = namespace(spectra), spectra.shape[1]
    coherence, beams = restore(covariance(prepare(_phases(spectra))))[0, ...], by_bin(_phases(steering))
    power = xp.sum(xp.real((xp.conj(beams) @ by_bin(coherence)) * beams), axis=(0, 2))
    own_power = mics * float(xp.sum(mean_diagonal(coherence)))
    return (power - own_power) / ((mics - 1) * own_power + TINY)


def _phases(values: Tensor) -> Tensor:
    return values / namespace(values).sqrt(at_least(squared_magnitude(values), TINY))
