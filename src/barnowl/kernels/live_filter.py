"""One frame of the live filter: a multichannel Wiener filter from the posteriors of the mixture in `live.py`."""

from __future__ import annotations

import functools
import threading
from typing import NamedTuple

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, empty_lanes
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.hermitian import LOADING, cholesky, inverse_factor_twin, loaded, solve_in_place
from barnowl.kernels.lanes import abs2, join, minimum, splat
from barnowl.kernels.live import (
    FIRST_TRACK,
    NOISE,
    NOISE_LOADING,
    STRANGER,
    Classes,
    Singles,
    level_of,
    level_twin,
    pack_outer,
    unpacked_twin,
)
from barnowl.kernels.live_learning import learn_noise, learn_track, learn_twin
from barnowl.kernels.neighbours import bin_above, bin_below
from barnowl.kernels.scatter import inner, unpack
from barnowl.kernels.tensors import TINY, Tensor, beside, blurred, identity, namespace, squared_magnitude

# A class's power λ is its part of the point, plus shares of its recent output, of its slow power, and of the point by
# its weight. Lone peaks and holes warble, so λ then takes a share from each neighbouring bin.
_FROM_RECENT, _FROM_SLOW, _FROM_WEIGHT, _FROM_BINS = 0.3, 0.08, 0.04, 0.2
_MOST_RECENT = 5.0  # times the point's power
_RECENT_RATE, _SLOW_RATE = 0.8, 0.03  # the slow power, which is all that a linear filter follows, remembers a second


class Blend(NamedTuple):
    """What a track's output is made of.

    Attributes:
        output_count: It is for this many of the first microphones.
        mask_share: Of z·x, beside the Wiener filter's λR·(Σ λR)⁻¹·x.
        echo_reach: A track's reverberation is diffuse, so it goes to the stranger. The tracks take it back, and claim
            this many times their present and recent power against the stranger's λ.
        is_linear: An MVDR beam in place of all that.
    """

    output_count: int
    mask_share: float
    echo_reach: float
    is_linear: bool


def filter_and_learn(
    spectrum: Prepared, classes: Classes, fits: Prepared, weights: Singles, rates: Singles, blend: Blend
) -> Prepared:
    """(track, output, freq). The classes are updated in place.

    fits: From `weigh`. weights: (class,), the priors that turn the likelihoods into posteriors z. rates: (class,), the
    share of a point that a covariance takes in; for the noise, the least such share.
    """
    if not isinstance(spectrum, Bands):
        return _filter_and_learn_twin(spectrum, classes, fits, beside(weights[:, None], spectrum), rates, blend)
    outputs = spectrum.like(COMPLEX, len(weights) - FIRST_TRACK, blend.output_count)
    scratch = _scratch(spectrum.band_count, spectrum.shape[0], len(weights), threading.get_ident())
    settings = float(blend.mask_share), float(blend.echo_reach), blend.is_linear
    state = (part.lanes for part in (spectrum, classes.covariances, classes.priors, classes.powers, fits))
    _filter_and_learn(*state, weights, rates, *settings, outputs.lanes, *scratch)
    return outputs


def _filter_and_learn_twin(
    x: Tensor, classes: Classes, fits: Tensor, weights: Tensor, rates: Singles, blend: Blend
) -> Tensor:
    xp, powers, heard_mics = namespace(x), classes.powers, slice(blend.output_count)
    power, z = xp.mean(squared_magnitude(x), axis=0) + TINY, fits[0, ...] * weights
    z /= xp.sum(z, axis=0) + TINY
    powers[STRANGER:, 1, :] += (z * power - powers[:, 1, :])[STRANGER:, :] * _SLOW_RATE + TINY
    quick = xp.minimum(powers[:, 0, :], power * _MOST_RECENT) * _FROM_RECENT
    quick += xp.minimum(powers[:, 1, :], power) * _FROM_SLOW + power * (z + weights * _FROM_WEIGHT + 1e-6)
    own_powers = powers[:, 1, :] if blend.is_linear else blurred(quick, 1, _FROM_BINS)
    scales = level_twin(classes.covariances)
    scales[NOISE, :], scales[STRANGER:, :] = 1.0, own_powers[STRANGER:, :] / scales[STRANGER:, :]
    matrices = unpacked_twin(classes.covariances)
    mixed = xp.sum(matrices * scales[:, None, None, :], axis=0)[None, ...]
    factor = inverse_factor_twin(loaded(mixed, NOISE_LOADING - LOADING) if blend.is_linear else mixed)[0, ...]
    whitened, rows = xp.sum(factor * x, axis=1), matrices[:, heard_mics, ...]
    if blend.is_linear:
        diagonal = xp.real(xp.sum(rows * identity(x.shape[0], x)[heard_mics, ...], axis=2, keepdims=True))
        beams = xp.sum(factor * (xp.conj(rows) / (diagonal + TINY))[FIRST_TRACK:, :, None, ...], axis=3)
        heard = xp.sum(xp.conj(beams) * whitened, axis=2) / (xp.sum(squared_magnitude(beams), axis=2) + TINY)
    else:
        parts = xp.sum(rows * xp.sum(xp.conj(factor) * whitened[:, None, :], axis=0), axis=2) * scales[:, None, :]
        parts = parts * (1 - blend.mask_share) + x[heard_mics, :] * (z * blend.mask_share)[:, None, :]
        present, recent = squared_magnitude(parts[FIRST_TRACK:, 0, :]), powers[FIRST_TRACK:, 0, :]
        claims = (present + recent) * blend.echo_reach
        shares = claims / (xp.sum(claims, axis=0) + own_powers[STRANGER, :] + TINY)
        heard = parts[FIRST_TRACK:, ...] + parts[STRANGER, ...] * shares[:, None, :]
        powers[FIRST_TRACK:, 0, :] += (present - recent) * _RECENT_RATE + TINY
    learn_twin(x, classes, z, fits[1, ...], rates)
    return heard


@functools.lru_cache(maxsize=32)
def _scratch(bands: int, mics: int, count: int, thread: int) -> tuple[Lanes, ...]:
    """Kept from frame to frame, for each thread."""
    real_shapes = (3, mics * mics), (2, count), (bands, 2, count)
    return empty_lanes(COMPLEX, mics + 3, mics), *(empty_lanes(REAL, *shape) for shape in real_shapes)


@helper
def _share_out(x: Lanes, likelihoods: Lanes, weights: Singles, powers: Lanes, z: Lanes, quick: Lanes) -> None:
    """One band's posteriors, and its powers before the neighbours have their say."""
    power, total = splat(0.0), splat(TINY)
    for i in range(len(x)):
        power += abs2(x[i])
    power = power * (1 / len(x)) + TINY
    for k in range(len(weights)):
        total += likelihoods[k] * weights[k]
    for k in range(STRANGER, len(weights)):
        z[k] = likelihoods[k] * weights[k] / total
        powers[k, 1] += (z[k] * power - powers[k, 1]) * _SLOW_RATE + TINY
        carried = minimum(powers[k, 0], power * _MOST_RECENT) * _FROM_RECENT + minimum(powers[k, 1], power) * _FROM_SLOW
        quick[k] = carried + power * (z[k] + (weights[k] * _FROM_WEIGHT + 1e-6))


@helper
def _blurred(shared: Lanes, band: int, k: int) -> Lanes:
    """λ, from what `_share_out` has put into (band, 2, class)."""
    own = shared[band, 1, k]
    below = bin_below(shared[band - 1, 1, k] if band else splat(0.0), own)
    above = bin_above(own, shared[band + 1, 1, k] if band + 1 < len(shared) else splat(0.0))
    return own * (1 - 2 * _FROM_BINS) + (below + above) * _FROM_BINS


@helper
def _column(packed: Lanes, i: int, column: Lanes) -> None:
    mics = len(column)
    for j in range(i):
        column[j] = join(packed[i * mics + j], 0.0 - packed[j * mics + i])
    column[i] = join(packed[i * mics + i], 0.0)
    for j in range(i + 1, mics):
        column[j] = join(packed[j * mics + i], packed[i * mics + j])


@helper
def _beam(factor: Lanes, steering: Lanes, output: int, x: Lanes, beam: Lanes) -> Lanes:
    """wᴴx for w = Σ⁻¹r/(rᴴΣ⁻¹r), where r is the column of R for the output, scaled to 1 there."""
    unit = 1.0 / (steering[output].real + TINY)
    for i in range(len(x)):
        steering[i] = beam[i] = steering[i] * unit
    solve_in_place(factor, beam)
    return inner(beam, x) / (inner(beam, steering).real + TINY)


@helper
def _return_echoes(
    heard: Lanes, stranger: Lanes, stranger_power: Lanes, powers: Lanes, reach: float, claims: Lanes
) -> None:
    """Add the stranger's sound (output,) to the tracks' (track, output), as `Blend.echo_reach` says."""
    total = stranger_power + TINY
    for track in range(len(heard)):
        present, recent = abs2(heard[track, 0]), powers[FIRST_TRACK + track]
        claims[track] = (present + recent[0]) * reach
        recent[0] += (present - recent[0]) * _RECENT_RATE + TINY
        total += claims[track]
    for track in range(len(heard)):
        for i in range(heard.shape[1]):
            heard[track, i] += stranger[i] * (claims[track] / total)


@kernel
def _filter_and_learn(
    spectrum: Lanes,
    covariances: Lanes,
    priors: Lanes,
    powers: Lanes,
    fits: Lanes,
    weights: Singles,
    rates: Singles,
    mask_share: float,
    echo_reach: float,
    is_linear: bool,
    outputs: Lanes,
    vectors: Lanes,
    packed: Lanes,
    per_class: Lanes,
    shared: Lanes,
) -> None:
    classes, mics = len(weights), spectrum.shape[1]
    factor, y, column, stranger = vectors[:mics], vectors[mics], vectors[mics + 1], vectors[mics + 2]
    outer, mixed, inflows, scales, claims = packed[0], packed[1], packed[2], per_class[0], per_class[1]
    for n in range(len(inflows)):
        inflows[n] = splat(0.0)
    for band in range(len(spectrum)):
        _share_out(spectrum[band], fits[band, 0], weights, powers[band], shared[band, 0], shared[band, 1])
    for band in range(len(spectrum)):
        x, z, own = spectrum[band], shared[band, 0], covariances[band]
        for k in range(STRANGER, classes):
            scales[k] = (powers[band, k, 1] if is_linear else _blurred(shared, band, k)) / level_of(own[k], mics)
        for n in range(len(mixed)):
            entry = own[NOISE, n]
            for k in range(STRANGER, classes):
                entry += scales[k] * own[k, n]
            mixed[n] = entry
        unpack(mixed, factor)
        cholesky(factor, factor, NOISE_LOADING if is_linear else LOADING)
        if is_linear:
            for k in range(FIRST_TRACK, classes):
                for i in range(outputs.shape[2]):
                    _column(own[k], i, column)
                    outputs[band, k - FIRST_TRACK, i] = _beam(factor, column, i, x, y)
        else:
            for i in range(mics):
                y[i] = x[i]
            solve_in_place(factor, y)
            for k in range(STRANGER, classes):
                part = stranger if k == STRANGER else outputs[band, k - FIRST_TRACK]
                for i in range(outputs.shape[2]):
                    _column(own[k], i, column)
                    part[i] = inner(column, y) * (scales[k] * (1 - mask_share)) + x[i] * (z[k] * mask_share)
            _return_echoes(outputs[band], stranger, _blurred(shared, band, STRANGER), powers[band], echo_reach, claims)
        pack_outer(x, outer)
        tracks_z = splat(0.0)
        for k in range(FIRST_TRACK, classes):
            learn_track(own[k], priors[band, k], outer, z[k], level_of(own[k], mics) / fits[band, 1, k], rates[k])
            tracks_z += z[k]
        if rates[NOISE] > 0:
            learn_noise(covariances, band, powers[band, NOISE], outer, mics, tracks_z, rates[NOISE], inflows)
