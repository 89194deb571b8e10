"""The steps by which the default method gets from places to sound. Each takes a transform of its own.

Masks need short frames, in which sources seldom overlap. Filters need long ones, which hold a room's early echoes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.conditioning.dereverberation import FOR_SEPARATING, Tuning, dereverberated
from barnowl.conditioning.subspace import Subspace
from barnowl.filters.reverberation import with_reverberation
from barnowl.filters.two_ears import ear_images
from barnowl.filters.wiener import wiener_estimates
from barnowl.kernels.bands import Prepared, prepare
from barnowl.kernels.tensors import Tensor, adjoint, beside, identity, namespace, product, squared_magnitude
from barnowl.methods.locating import MOST_VOTING_MICS, of_mics
from barnowl.mixture.masks import fit_masks
from barnowl.stft import Stft

_GROUP_MICS = 16  # a larger array is reduced group by group, since a covariance costs the square of its channels
_DIMENSIONS = 5  # kept of each bin, or one for each source; more gain under 0.1 dB
# Beside its direct path, a source's covariance holds this much of a diffuse field and of uncorrelated sound.
_DIFFUSE_SHARE, _UNCORRELATED_SHARE = 0.05, 0.004
_NOISE_UNDER_STEADY = 0.01  # the share of the floor that is taken for noise when a source never pauses
_EARS_WINDOW_S, _EARS_OVERLAP = 0.07, 3  # in which speech is sparsest


@dataclass(frozen=True)
class Listening:
    """A recording, and the places to listen to.

    Attributes:
        signals: (mic, sample).
        noise: (mic, sample) of the robot's own noise.
        has_steady_source: Then the quiet moments show that source, and not the noise.
        output_count: Results are for this many of the first microphones.
    """

    signals: Tensor
    noise: Tensor | None
    rate: int
    array: Array
    places: Floats
    has_steady_source: bool = False
    output_count: int = 1

    def with_few_mics(self) -> Listening:
        """With only the microphones that vote, of which the first is the only output. They suffice for rough work."""
        mics = self.array.spread_mics(MOST_VOTING_MICS)
        signals, noise = of_mics(self.signals, mics), None if self.noise is None else of_mics(self.noise, mics)
        return replace(self, signals=signals, noise=noise, array=self.array.select(mics), output_count=1)

    def dry(self, tuning: Tuning = FOR_SEPARATING) -> Listening:
        return replace(self, signals=dereverberated(self.signals, self.rate, tuning))

    def masks(self, stft: Stft, spectra: Prepared | None, rounds: int) -> Tensor:
        """(source, frame, freq). spectra: The signals' own, (frame, mic, freq), if they are at hand."""
        subspace = self._subspace(stft, spectra)
        frequencies_hz, response = stft.frequencies_hz[: subspace.points.shape[2]], self.array.response
        xp, forward = namespace(self.signals), subspace.forward
        forward = forward / xp.sqrt(xp.mean(squared_magnitude(forward), axis=(0, 1)) * forward.shape[1])
        steering = product(forward, beside(response.steering(self.places, frequencies_hz), forward)[:, :, None, :])
        diffuse = product(product(forward, beside(response.diffuse(frequencies_hz), forward)), adjoint(forward))
        spread = _DIFFUSE_SHARE * diffuse + _UNCORRELATED_SHARE * identity(forward.shape[0], forward)
        loudness = subspace.power / (subspace.floor + 1e-9)
        return fit_masks(subspace.points, loudness, steering[:, :, 0, :], spread, stft.hop_s, rounds)

    def filtered(self, stft: Stft, rough: Tensor) -> Tensor:
        """(source, output, sample) through a Wiener filter, from rough estimates at the first microphone."""
        subspace = self._subspace(stft)
        powers = namespace(rough).moveaxis(squared_magnitude(stft.analyze(rough)), 1, 0)
        back = subspace.back[: self.output_count, ...]
        estimates = wiener_estimates(subspace.points, back, subspace.floor, powers, subspace.bin_power)
        return stft.synthesize(estimates, self.signals.shape[1])

    def by_ears(self, misfit: float) -> Tensor:
        """(source, output, sample) from a head in a dry room, whose HRTFs have this misfit."""
        stft, response = Stft.lasting(_EARS_WINDOW_S, _EARS_OVERLAP, self.rate), self.array.response
        steering, noise = response.steering(self.places, stft.frequencies_hz), self.noise
        noise = None if noise is None else stft.analyze(noise)
        images = ear_images(stft.analyze(self.signals), steering, response.diffuse(stft.frequencies_hz), misfit, noise)
        return stft.synthesize(images[:, : self.output_count], self.signals.shape[1])

    def reverberant(self, stft: Stft, dry: Tensor) -> Tensor:
        """(source, output, sample) as the room carried them, from dry estimates (source, sample)."""
        heard = stft.analyze(self.signals[: self.output_count, :])
        return stft.synthesize(with_reverberation(stft.analyze(dry), heard), self.signals.shape[1])

    def _subspace(self, stft: Stft, spectra: Prepared | None = None) -> Subspace:
        size, mics = max(_DIMENSIONS, len(self.places)), self.signals.shape[0]
        if spectra is None and self.noise is None and mics > _GROUP_MICS:  # a noise is whitened across all at once
            groups = np.array_split(np.arange(mics), -(-mics // _GROUP_MICS))
            subspace = Subspace.of_groups((stft.analyze(of_mics(self.signals, g.tolist())) for g in groups), size)
        else:
            spectra = prepare(stft.analyze(self.signals)) if spectra is None else spectra
            top_hz = stft.frequencies_hz[spectra.shape[2] - 1]
            noise = None if self.noise is None else prepare(stft.analyze(self.noise, top_hz))
            subspace = Subspace.of(spectra, size, noise)
        return replace(subspace, floor=subspace.floor * _NOISE_UNDER_STEADY) if self.has_steady_source else subspace
