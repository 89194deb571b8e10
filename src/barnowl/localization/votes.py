"""Every patch of the spectrogram in which a sound sets in votes for the place that it matches best."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.kernels.bands import Prepared, restore
from barnowl.kernels.linear import transform
from barnowl.kernels.onsets import onsets, patch_powers, summits
from barnowl.kernels.scatter import covariance
from barnowl.kernels.steering import Indices, Patches, Singles, likelihood, match_patches
from barnowl.kernels.tensors import TINY, Tensor, mean_diagonal, quantile_over_frames, squared_magnitude, to_host
from barnowl.localization.beams import COMMON_COUNT, OVERLAP, Beams

_CHANCE_COHERENCE = 0.2  # and below it, no weight
_PRECISION_LIMIT = 0.05  # a vote weighs 1/(1 + this − g), since its error grows with the power left unexplained
_TELLING_NATS = 3.0  # a vote that favours its own spot less than this is trusted less: low bins are coherent but vague

# Hum and hiss common to all channels look like a source at zero delay. A patch is theirs when that explains it
# within this much coherence of its best, and it is no louder than so many times its row's usual power.
_COMMON_SLACK, _COMMON_RISE, _USUAL_QUANTILE = 0.1, 5.0, 0.3
_GAIN_FRAMES = 30  # are enough to find the gains of something steady
# The robot's own noise is whitened down to this share of the recording's power. A patch then votes only if it is
# this many times louder than all but the loudest moments of the sample.
_NOISE_DEPTH, _NOISE_RISE, _NOISE_QUANTILE = 3e-3, 2.5, 0.98


@dataclass(frozen=True, eq=False)
class Votes:
    """The arrays have one entry for each vote.

    Attributes:
        spectra: (frame, mic, freq), whitened.
        onset: 1 − the patch's power in the frames before over its power now.
        is_loud: Whether the patch stands well above its row's usual power.
        best: The nearest place of the grid.
        spots: (vote, 3), between the grid's.
        coherence: With that spot.
        mean_likelihood: Over the grid.
        decoy_coherence: (decoy, vote).
    """

    beams: Beams
    spectra: Prepared
    patches: Patches
    onset: Singles
    is_loud: NDArray[np.bool_]
    best: Indices
    spots: Floats
    coherence: Singles
    mean_likelihood: Singles
    decoy_coherence: Singles

    @property
    def frame_count(self) -> int:
        return int(self.spectra.shape[0])

    @cached_property
    def sharpness(self) -> Singles:
        """High for a sudden, coherent onset, whose spot is to be trusted."""
        above_chance = np.maximum(self.coherence - _CHANCE_COHERENCE, 0)
        return np.asarray(above_chance**2 / (1 + _PRECISION_LIMIT - self.coherence) * self.onset**2 * self.onset)

    @property
    def trust(self) -> Floats:
        """How surely each points at its source."""
        nats = np.log(likelihood(self.coherence) / self.mean_likelihood)
        return np.asarray(self.sharpness * np.minimum(np.maximum(nats / _TELLING_NATS, 0), 1) ** 2, np.float64)

    @cached_property
    def weights(self) -> Floats:
        """The sharpness, scaled so that frames count nearly alike and a quiet source is heard too."""
        totals = self.per_frame(self.sharpness)
        return np.asarray(self.sharpness / (totals + totals.mean() / 2 + TINY)[self.patches.frames])

    def per_frame(self, values: NDArray[np.floating]) -> Floats:
        """(frame,) sums of a value for each vote."""
        return np.asarray(np.bincount(self.patches.frames, values, self.frame_count), np.float64)

    def coherence_with(self, places: Floats) -> Singles:
        """(place, vote)."""
        return self.coherence_in(self.beams.table(places))

    def coherence_in(self, table: Prepared) -> Singles:
        """(place, vote), for a table of the beams."""
        return _coherence(self.spectra, self.patches, table)


def cast_votes(beams: Beams, spectra: Prepared, noise: Prepared | None, gains: Floats) -> Votes:
    """From the recording's spectra (frame, mic, freq) in the beams' band, those of the robot's own noise, and the
    `common_gains`."""
    beams, least_power = deafened(beams, noise, spectra)
    spectra, power = whitened(beams, spectra)
    before = np.full_like(power, np.inf)
    before[OVERLAP:-OVERLAP] = np.maximum(power[1:-3], power[:-4])  # the edges of the recording are no onsets
    return votes_of(beams, spectra, power, before, usual_power(power), least_power, beams.probes(gains))


def common_gains(spectra: Tensor) -> Floats:
    """(mic,) the real gains that best fit the quiet points of (frame, mic, freq), as those of an electrical hum do."""
    sampled = to_host(spectra[:: max(spectra.shape[0] // _GAIN_FRAMES, 1), ...])
    power = squared_magnitude(sampled).sum(1, keepdims=True) + TINY
    quiet = (sampled * ((power <= np.median(power, axis=0)) / np.sqrt(power))).view(np.float32)
    return np.asarray(np.linalg.eigh((quiet @ quiet.swapaxes(1, 2)).sum(0))[1][:, -1], np.float64)


def deafened(beams: Beams, noise: Prepared | None, spectra: Prepared | None = None) -> tuple[Beams, Singles]:
    """The beams against the robot's own noise, and the power (row,) that a patch needs to be more than that noise."""
    if noise is None:
        return beams, np.zeros(1, np.float32)
    own, heard = (to_host(restore(covariance(points)))[0] for points in (noise, noise if spectra is None else spectra))
    beams = beams.against(own / (_NOISE_DEPTH * np.maximum(mean_diagonal(heard + own), TINY)))
    return beams, _NOISE_RISE * quantile_over_frames(whitened(beams, noise)[1], _NOISE_QUANTILE)


def usual_power(power: Singles) -> Singles:
    """(row,) from the patches' power (frame, row)."""
    return np.asarray(quantile_over_frames(power, _USUAL_QUANTILE))


def votes_of(
    beams: Beams,
    spectra: Prepared,
    power: Singles,
    before: Singles,
    usual: Singles,
    least_power: Singles,
    probes: Prepared,
) -> Votes:
    """From `whitened` spectra and power. before: (frame, row), the most power in each patch's two earlier frames."""
    frames, rows, onset, powers = onsets(power, before, least_power)
    patches, grid = Patches(frames, beams.first_bins[rows], 1 / (spectra.shape[1] ** 2 * powers)), beams.grid
    match = match_patches(spectra, patches, beams.grid_table, grid.neighbours)
    spots, coherence = summits(match.best, match.coherence, grid.spots, grid.tangents, grid.parabolas)
    probed, is_loud = _coherence(spectra, patches, probes), powers > _COMMON_RISE * usual[rows]
    (kept,) = (is_loud | (np.maximum.reduce(probed[:COMMON_COUNT]) < coherence - _COMMON_SLACK)).nonzero()
    return Votes(
        beams=beams,
        spectra=spectra,
        patches=Patches._make(values[kept] for values in patches),
        onset=onset[kept],
        is_loud=is_loud[kept],
        best=match.best[kept],
        spots=spots.take(kept, axis=0),
        coherence=coherence[kept],
        mean_likelihood=match.mean_likelihood[kept],
        decoy_coherence=probed[COMMON_COUNT:].take(kept, axis=1),
    )


def whitened(beams: Beams, spectra: Prepared) -> tuple[Prepared, Singles]:
    """The whitened spectra, and the patches' power (frame, row) as a mean over microphones and a sum over bins."""
    spectra, power = transform(beams.prepared_whitening, spectra)
    return spectra, patch_powers(to_host(restore(power)), beams.first_bins)


def _coherence(spectra: Prepared, patches: Patches, table: Prepared) -> Singles:
    return np.minimum(match_patches(spectra, patches, table, _every_place(table.shape[-1])).coherence.T, 1, order="C")


@cache
def _every_place(count: int) -> Indices:
    return np.tile(np.arange(count, dtype=np.int32), (count, 1))
