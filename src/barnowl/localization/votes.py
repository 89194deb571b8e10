"""Every patch of the spectrogram in which a sound sets in votes for the place that it matches best."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.kernels.bands import Prepared, restore
from barnowl.kernels.linear import transform
from barnowl.kernels.onsets import VOTE, Records, find_onsets, settle_votes, sum_patches
from barnowl.kernels.peaks import measure_distances
from barnowl.kernels.scatter import covariance
from barnowl.kernels.steering import Indices, Singles, coherences, match_patches
from barnowl.kernels.tensors import TINY, Tensor, mean_diagonal, quantile_over_frames, squared_magnitude, to_host
from barnowl.localization.beams import OVERLAP, Beams

_USUAL_QUANTILE = 0.3
_GAIN_FRAMES = 30  # are enough to find the gains of something steady
# The robot's own noise is whitened down to this share of the recording's power. A patch then votes only if it is
# this many times louder than all but the loudest moments of the sample.
_NOISE_DEPTH, _NOISE_RISE, _NOISE_QUANTILE = 3e-3, 2.5, 0.98


@dataclass(frozen=True, eq=False)
class Votes:
    """
    Attributes:
        spectra: (frame, mic, freq), whitened. A stream's are a ring, in which the records' frames wrap round.
        records: (vote,) of `VOTE`, which explains the fields.
        frames: (vote,) counted from the earliest of `frame_count`.
    """

    beams: Beams
    spectra: Prepared
    records: Records
    frames: Indices
    frame_count: int

    @cached_property
    def onset(self) -> Singles:
        return self.records["onset"].copy()

    @cached_property
    def coherence(self) -> Singles:
        return self.records["coherence"].copy()

    @cached_property
    def weights(self) -> Floats:
        """The sharpness, scaled so that frames count nearly alike and a quiet source is heard too."""
        sharpness = self.records["sharpness"].astype(np.float64)
        totals = self.per_frame(sharpness)
        return np.asarray(sharpness / (totals + totals.sum() / len(totals) / 2 + TINY).take(self.frames))

    def per_frame(self, values: NDArray[np.floating]) -> Floats:
        """(frame,) sums of a value for each vote."""
        return np.asarray(np.bincount(self.frames, values, self.frame_count), np.float64)

    def distances_from(self, spot: Floats) -> Floats:
        """(vote,) of their spots."""
        distances = np.empty(len(self.records))
        measure_distances(self.records, spot, distances)
        return distances

    def coherence_with(self, places: Floats) -> Singles:
        """(place, vote)."""
        return coherences(self.spectra, self.records, self.beams.table(places))


def cast_votes(beams: Beams, spectra: Prepared, noise: Prepared | None, gains: Floats) -> Votes:
    """From the recording's spectra (frame, mic, freq) in the beams' band, those of the robot's own noise, and the
    `common_gains`. `kernels/cast.py` takes the same steps for a stream."""
    beams, least_power = deafened(beams, noise, spectra)
    (spectra, power), grid = _whitened(beams, spectra), beams.grid
    before = np.full_like(power, np.inf)
    before[OVERLAP:-OVERLAP] = np.maximum(power[1:-3], power[:-4])  # the edges of the recording are no onsets
    votes, scratch = np.empty(power.size, VOTE), np.empty(len(power), np.float32)
    usual, mic_count = usual_power(power), spectra.shape[1]
    votes = votes[: find_onsets(power, before, usual, least_power, beams.first_bins, mic_count, votes, scratch)]
    around = match_patches(spectra, votes, beams.grid_table, grid.neighbours)
    probed = coherences(spectra, votes, beams.probes(gains))
    votes = votes[: settle_votes(votes, around, probed, grid.spots, grid.tangents, grid.parabolas)]
    return Votes(beams, spectra, votes, votes["frame"].copy(), len(power))


def common_gains(spectra: Tensor) -> Floats:
    """(mic,) the real gains that best fit the quiet points of (frame, mic, freq), as those of an electrical hum do."""
    sampled = to_host(spectra[:: max(spectra.shape[0] // _GAIN_FRAMES, 1), ...])
    power = squared_magnitude(sampled).sum(1, keepdims=True) + TINY
    quiet = (sampled * ((power <= np.sort(power, axis=0)[(len(power) - 1) // 2]) / np.sqrt(power))).view(np.float32)
    return np.asarray(np.linalg.eigh((quiet @ quiet.swapaxes(1, 2)).sum(0))[1][:, -1], np.float64)


def deafened(beams: Beams, noise: Prepared | None, spectra: Prepared | None = None) -> tuple[Beams, Singles]:
    """The beams against the robot's own noise, and the power (row,) that a patch needs to be more than that noise."""
    if noise is None:
        return beams, np.zeros(1, np.float32)
    own, heard = (to_host(restore(covariance(points)))[0] for points in (noise, noise if spectra is None else spectra))
    beams = beams.against(own / (_NOISE_DEPTH * np.maximum(mean_diagonal(heard + own), TINY)))
    return beams, _NOISE_RISE * quantile_over_frames(_whitened(beams, noise)[1], _NOISE_QUANTILE)


def usual_power(power: Singles) -> Singles:
    """(row,) from the patches' power (frame, row)."""
    return np.asarray(quantile_over_frames(power, _USUAL_QUANTILE))


def _whitened(beams: Beams, spectra: Prepared) -> tuple[Prepared, Singles]:
    """The whitened spectra, and the patches' power (frame, row) as a mean over microphones and a sum over bins."""
    spectra, bin_power = transform(beams.prepared_whitening, spectra)
    power = np.empty((spectra.shape[0], len(beams.first_bins)), np.float32)
    sum_patches(to_host(restore(bin_power)), beams.first_bins, power)
    return spectra, power
