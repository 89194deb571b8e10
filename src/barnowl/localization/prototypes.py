"""The HRTFs that a two-eared recording shows, bin by bin, as Keyrouz et al. (2007) find them, and their directions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from barnowl.kernels.sscl import learn_prototypes
from barnowl.kernels.tensors import TINY, quantile_over_frames, squared_magnitude
from barnowl.localization.balances import balances_of

Spectra = NDArray[np.complex64]

_SPARE_PROTOTYPES = 2  # take the points in which sources overlap
_LEAST_SIZE, _LEAST_DENSITY_SHARE = 3, 0.25  # of a prototype that stands for an HRTF; the share is the paper's
_FLOOR_QUANTILE, _GATE, _LEAST_GATED = 0.1, 100.0, 20  # a bin needs so many samples 20 dB above its floor
_LEAST_GATED_BINS = 0.1  # with a smaller share of them, the sound is steady or the noise loud, and the gate stays open
_WORST_MISFIT, _LEAST_MISFIT, _REPICKS = 0.1, 0.003, 2  # a prototype's vote is flat beyond the first two


class Prototypes(NamedTuple):
    """Those that stand for HRTFs, by rising bin, and in each bin the densest first."""

    bins: NDArray[np.intp]  # (prototype,)
    values: Spectra  # (prototype, ear)


def prototypes_of(spectra: Spectra, count: int, *, is_gated: bool) -> Prototypes:
    """Cluster X = x·exp(−j·arg x₁)/‖x‖, equations (5) and (6), and keep the clusters with N/v above a quarter of the
    highest. spectra: (frame, ear, bin)."""
    power = squared_magnitude(spectra).sum(1)
    is_used = power > 0
    if is_gated:
        is_loud = power > _GATE * quantile_over_frames(power, _FLOOR_QUANTILE)
        is_loud &= is_loud.sum(0) >= _LEAST_GATED
        is_used = is_loud if is_loud.any(0).mean() >= _LEAST_GATED_BINS else is_used
    left = np.abs(spectra[:, 0])
    right = spectra[:, 1] * spectra[:, 0].conj() / (left + TINY)
    features = np.stack([left.T, right.real.T, right.imag.T], axis=-1) / np.sqrt(power.T + TINY)[..., None]
    used_first = np.argsort(~is_used.T, axis=1, kind="stable")[..., None]
    samples = np.ascontiguousarray(np.take_along_axis(features, used_first, axis=1), np.float64)
    vectors, sizes, variances = learn_prototypes(samples, is_used.sum(0), count + _SPARE_PROTOTYPES)

    density = np.where(sizes >= _LEAST_SIZE, sizes / (variances + 1e-12), 0)
    order = np.argsort(-density, axis=1, kind="stable")
    bins, ranks = np.nonzero(np.take_along_axis(density, order, 1) > _LEAST_DENSITY_SHARE * density.max(1)[:, None])
    kept = vectors[bins, order[bins, ranks]]
    return Prototypes(bins, np.stack([kept[:, 0], kept[:, 1] + 1j * kept[:, 2]], axis=1).astype(np.complex64))


def aligned(prototypes: Prototypes, count: int) -> list[Prototypes]:
    """One HRTF for each source, equations (7) and (8): going up, each bin's best prototypes join the tracks whose
    latest values are nearest in all. A track that gets none skips the bin."""
    tracks: list[list[int]] = []
    for rows in np.split(np.arange(len(prototypes.bins)), np.flatnonzero(np.diff(prototypes.bins)) + 1):
        rows, latest = rows[:count], prototypes.values[[track[-1] for track in tracks]]
        joining, joined = linear_sum_assignment(np.linalg.norm(prototypes.values[rows, None] - latest, axis=2))
        for row, track in zip(rows[joining], joined, strict=True):
            tracks[track].append(row)
        tracks += np.delete(rows, joining)[:, None].tolist()
    return [Prototypes(prototypes.bins[track], prototypes.values[track]) for track in tracks]


def looked_up(track: Prototypes, interaural_logs: Spectra) -> int:
    """The place with the least median |ln |g|| + median |arg g|, where g is the track's right ear over its left,
    divided by the place's: equation (9). interaural_logs: (place, bin), ln(h₂/h₁)."""
    apart = interaural_log(track.values[..., None])[:, 0] - interaural_logs[:, track.bins]
    phases = np.abs(apart.imag)
    costs = np.median(np.abs(apart.real), axis=1) + np.median(np.minimum(phases, 2 * np.pi - phases), axis=1)
    return int(costs.argmin())


def interaural_log(pairs: Spectra) -> Spectra:
    """(..., freq) ln(x₂/x₁) of (..., ear, freq)."""
    return np.asarray(np.log((pairs[..., 1, :] + TINY) / (pairs[..., 0, :] + TINY)), np.complex64)


def voted(prototypes: Prototypes, balances: NDArray[np.float32], count: int) -> list[int]:
    """The places with the least Σ over prototypes of min ln(min(q, 0.1) + 0.003), where q = 1 − |Pᴴh|² for unit
    vectors. They are picked greedily, and then each again. balances: (bin, 3, place), the head's, not whitened."""
    own = balances_of(prototypes.values[..., None])[..., 0].T
    costs = np.empty((len(own), balances.shape[2]), np.float32)
    for row, (balance, at) in enumerate(zip(own, prototypes.bins, strict=True)):
        np.dot(balance, balances[at], out=costs[row])
    costs = np.log(np.minimum((1 - costs) / 2, _WORST_MISFIT) + _LEAST_MISFIT)

    chosen: list[int] = []
    for _ in range(count * (1 + _REPICKS)):
        chosen = chosen[1:] if len(chosen) == count else chosen
        totals = np.minimum(costs, costs[:, chosen].min(1, initial=0, keepdims=True)).sum(0)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
    return chosen
