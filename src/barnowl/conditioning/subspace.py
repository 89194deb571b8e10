"""The few dimensions of each bin in which the sources lie.

Models cost the square of the channels and more, and dimensions that hold only noise add nothing to their fit.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from barnowl.kernels.bands import Prepared, prepare, restore
from barnowl.kernels.hermitian import whitener
from barnowl.kernels.linear import principal_subspace, transform
from barnowl.kernels.scatter import covariance
from barnowl.kernels.tensors import (
    Tensor,
    adjoint,
    at_least,
    bins_last,
    by_bin,
    identity,
    mean_diagonal,
    namespace,
    product,
    quantile_over_frames,
)

_FLOOR_QUANTILE = 0.1  # even three talkers leave a bin alone for this share of the time
_LEAST_BIN_POWER = 1e-12  # for a recording of unit power: below float32's rounding noise
# The robot's noise is whitened down to this share of the recording's power, where a sample no longer tells it well.
_NOISE_DEPTH = 3e-3


@dataclass(frozen=True)
class Subspace:
    """
    Attributes:
        points: (frame, dimension, freq), of unit mean power in each bin.
        forward: (dimension, mic, freq), from the microphones to the points.
        back: (mic, dimension, freq), from the points to the microphones.
        power: (frame, freq), the points' mean power over the dimensions.
        floor: (freq,), their power when no source sounds.
        bin_power: (freq,), the microphones' mean power.
    """

    points: Prepared
    forward: Tensor
    back: Tensor
    power: Tensor
    floor: Tensor
    bin_power: Tensor

    @staticmethod
    def of(spectra: Prepared, size: int, noise: Prepared | None = None) -> Subspace:
        """At most `size` principal components of spectra (frame, mic, freq), once a sample of `noise` is white."""
        return _projected(spectra, _components(spectra, size, noise))

    @staticmethod
    def of_groups(groups: Iterable[Tensor], size: int) -> Subspace:
        """Nearly the same for a large array, at a fraction of the time and memory: the principal components of each
        group's own. groups: (frame, mic, freq) each, of consecutive microphones."""
        firsts, points = [], []
        for group in map(prepare, groups):
            firsts.append(_components(group, size))
            points.append(restore(transform(prepare(firsts[-1].forward), group)[0]))
        xp, ends = namespace(points[0]), list(accumulate(part.shape[1] for part in points))
        joined, power = prepare(xp.concat(points, axis=1)), sum(first.power for first in firsts)
        bin_power = at_least(power / sum(first.back.shape[0] for first in firsts), _LEAST_BIN_POWER)
        second = _projected(joined, _components(joined, size)._replace(power=power, bin_power=bin_power))
        spans = [(first, slice(end - first.back.shape[1], end)) for first, end in zip(firsts, ends, strict=True)]
        return replace(
            second,
            forward=xp.concat([product(second.forward[:, span, :], first.forward) for first, span in spans], axis=1),
            back=xp.concat([product(first.back, second.back[span, ...]) for first, span in spans]),
        )


class _Components(NamedTuple):
    """As in `Subspace`, before scaling."""

    forward: Tensor
    back: Tensor
    power: Tensor  # (freq,), summed over all dimensions, even those left out
    bin_power: Tensor


def _components(spectra: Prepared, size: int, noise: Prepared | None = None) -> _Components:
    scatter = restore(covariance(spectra))[0, ...]
    xp, mics = namespace(scatter), spectra.shape[1]
    bin_power = at_least(mean_diagonal(scatter), _LEAST_BIN_POWER)
    forward = back = xp.broadcast_to(identity(mics, scatter), scatter.shape)
    if noise is not None:
        forward, back = whitener(restore(covariance(noise))[0, ...] / (_NOISE_DEPTH * bin_power) + forward)
        scatter = bins_last(by_bin(forward) @ by_bin(scatter) @ by_bin(adjoint(forward)))
    if size < mics:
        rows = restore(principal_subspace(prepare(scatter[None, ...]), size))[0, ...]
        columns = xp.moveaxis(rows, 0, 1)
        forward, back = (
            (xp.conj(rows), columns) if noise is None else (product(xp.conj(rows), forward), product(back, columns))
        )
    return _Components(forward, back, mean_diagonal(scatter) * mics, bin_power)


def _projected(spectra: Prepared, components: _Components) -> Subspace:
    """Bins are scaled by the power that they would have if nothing were left out."""
    forward, back, whole_power, bin_power = components
    level = namespace(forward).sqrt(at_least(whole_power / forward.shape[0], _LEAST_BIN_POWER))
    forward, back = forward / level, back * level
    points, power = transform(prepare(forward), spectra)
    power = restore(power)
    return Subspace(points, forward, back, power, quantile_over_frames(power, _FLOOR_QUANTILE), bin_power)
