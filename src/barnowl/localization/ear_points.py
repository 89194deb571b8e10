"""The points of a two-eared spectrogram that hold one source's direct sound and little else."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.ears import Singles
from barnowl.kernels.tensors import TINY, blurred, quantile_over_frames
from barnowl.localization.balances import Balances

CLEAREST_SHARE = 0.07  # of each bin's points are kept; more cost time and gain nothing
_STRETCH_S, _LEAST_KEPT = 2.4, 16  # they are chosen in each stretch of time, so that every turn has its say
_FROM_NEIGHBOURS = 0.25  # of a point comes from each neighbouring frame: one frame alone always seems coherent
_FLOOR_QUANTILE, _QUIET_QUANTILE, _NOISE_OVER_QUIET = 0.1, 0.2, 2.0
_GATE = 6.3  # times its bin's floor, or 8 dB
_LEAST_SHARE_OF_PEAK = 1e-8  # fainter points hold what leaks from other bins
_ECHO_COST = 0.3  # of a point that is no louder than the frames before it, against 1 for an incoherent one
_NOISE_RISE, _NOISE_QUANTILE = 2.5, 0.98  # a point must be so much louder than nearly all of the robot's own noise
_COMMON_COSINE, _COMMON_RISE = (
    0.97,
    20.0,
)  # hiss common to both channels has their balance, and stays near the floor


class Points(NamedTuple):
    bins: NDArray[np.int32]  # (point,) counted within the band
    frames: NDArray[np.intp]  # (point,)
    balances: Singles  # (point, 3)
    powers: Singles  # (point,)

    def misfits(self, balances: Singles) -> Singles:
        """(point,) q = (1 − s·u)/2, for one place's balances u, (bin, 3)."""
        return np.asarray((1 - np.einsum("ni,ni->n", balances.take(self.bins, axis=0), self.balances)) / 2)


class Background(NamedTuple):
    """What sounds in each bin when no source does."""

    floor: Singles  # (bin,) E
    least_power: Singles  # (bin,) of a point that is more than that
    noise: Singles  # (3, bin) s

    @staticmethod
    def of(heard: Singles, own_noise: Background | None) -> Background:
        """From `smoothed` Stokes parameters (4, frame, bin)."""
        floor, quiet = (quantile_over_frames(heard[0], share) for share in (_FLOOR_QUANTILE, _QUIET_QUANTILE))
        is_quiet = (heard[0] <= quiet).astype(np.float32)
        noise = np.einsum("itf,tf->if", heard[1:], is_quiet) * (_NOISE_OVER_QUIET / is_quiet.sum(0))
        least_power = np.maximum(_GATE * floor, _LEAST_SHARE_OF_PEAK * heard[0].max() + TINY)
        return Background(floor, np.maximum(least_power, own_noise.least_power) if own_noise else least_power, noise)

    @staticmethod
    def of_sample(heard: Singles) -> Background:
        """From those of a sample of the robot's own noise."""
        usual = Background.of(heard, None)
        return usual._replace(least_power=_NOISE_RISE * quantile_over_frames(heard[0], _NOISE_QUANTILE))


def smoothed(heard: Singles) -> Singles:
    """Stokes parameters (4, frame, bin), each averaged with the frames beside it."""
    return np.asarray(blurred(heard, 1, _FROM_NEIGHBOURS))


def costs_of(heard: Singles, before: Singles, background: Background) -> Singles:
    """(frame, bin) 1 − ‖s‖/E + (floor + 0.3·before)/E: low for a coherent onset far above the noise.

    before: (frame, bin), the most power two and three frames earlier.
    """
    size = np.sqrt(np.einsum("itf,itf->tf", *[heard[1:] / (heard[0] + TINY)] * 2))
    with np.errstate(over="ignore"):  # after digital silence
        costs = 1 - size + (background.floor + _ECHO_COST * before) / (heard[0] + TINY)
    return np.where(heard[0] > background.least_power, costs, np.float32(np.inf))


def points_at(is_chosen: NDArray[np.bool_], heard: Singles, background: Background, balances: Balances) -> Points:
    """In order of bin, with the noise taken out of their balances. is_chosen: (frame, bin)."""
    bins, frames = np.nonzero(is_chosen.T)
    powers = heard[0, frames, bins]
    vectors = (heard[1:, frames, bins] - background.noise[:, bins]).T / powers[:, None]
    vectors /= np.sqrt(np.einsum("ni,ni->n", vectors, vectors))[:, None] + np.float32(TINY)
    is_common = np.einsum("ni,ni->n", vectors, balances.common[bins]) > _COMMON_COSINE
    kept = np.flatnonzero(~is_common | (powers > _COMMON_RISE * background.floor[bins]))
    return Points(bins[kept].astype(np.int32), frames[kept], np.ascontiguousarray(vectors[kept]), powers[kept])


def clearest_points(balances: Balances, spectra: NDArray[np.complex64], noise: NDArray[np.complex64] | None) -> Points:
    """Of a recording's spectra, beside those of the robot's own noise, both from `Balances.analyze`."""
    heard = smoothed(balances.heard(spectra))
    background = Background.of(heard, None if noise is None else Background.of_sample(smoothed(balances.heard(noise))))
    before = np.full_like(heard[0], np.inf)
    before[3:-2] = np.maximum(heard[0, 1:-4], heard[0, :-5])  # the edges of the recording are no onsets
    costs = costs_of(heard, before, background)
    stretches = np.array_split(costs, max(round(len(costs) * balances.stft.hop_s / _STRETCH_S), 1))
    kept = min(max(round(CLEAREST_SHARE * len(stretches[-1])), -(-_LEAST_KEPT // len(stretches))), len(costs) - 1)
    is_chosen = np.concatenate([stretch < np.partition(stretch, kept, axis=0)[kept] for stretch in stretches])
    return points_at(is_chosen, heard, background, balances)
