"""How well patches of a spectrogram match each place. Here the lanes hold places, not bins.

A *patch* is `PATCH_BINS` neighbouring bins of one frame. Its *coherence* with a place, from 0 to 1, is the share of its
power that lies along that place's steering vectors: g = Σ_f |bᴴx|² / (M·Σ_f ‖x‖²).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import REAL, Bands, Lanes, Prepared, floats, launch
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.lanes import (
    LANES,
    abs2,
    if_above,
    join,
    lane,
    lane_max,
    lane_numbers,
    lane_sum,
    maximum,
    multiply_add,
    splat,
)
from barnowl.kernels.scatter import TILE
from barnowl.kernels.tensors import Tensor, beside, bin_groups, by_bin, namespace, to_host

PATCH_BINS = 8
_MISMATCH = 0.1  # the coherence that even a lone source loses to reflections and to errors in the array

Indices = NDArray[np.int32]
Singles = NDArray[np.float32]


class Patches(NamedTuple):
    """Each field is (patch,), in order of bin."""

    frames: Indices
    first_bins: Indices
    units: Singles  # 1 / (M·Σ_f ‖x‖²)


class Match(NamedTuple):
    best: Indices  # (patch,), the place of most coherence
    coherence: Singles  # (patch, neighbour), with that place's neighbours
    mean_likelihood: Singles  # (patch,), over all places


def likelihood(coherence: Tensor) -> Tensor:
    """Of a place, given a patch, up to a factor: the power that the place leaves unexplained, to the power −8."""
    root = 1.0 / (1.0 + _MISMATCH - coherence)
    squared = root * root
    fourth = squared * squared
    return fourth * fourth


def match_patches(spectra: Prepared, patches: Patches, table: Prepared, neighbours: Indices) -> Match:
    """spectra: x, (frame, mic, freq). table: the conjugate of b, (freq, mic, place). neighbours: (place, neighbour)."""
    count, mics = len(patches.frames), spectra.shape[1]
    match = Match(
        np.empty(count, np.int32), np.empty((count, neighbours.shape[1]), np.float32), np.empty(count, np.float32)
    )
    if isinstance(table, Bands):
        scratch = (REAL, TILE, table.band_count), (np.dtype(np.float32), PATCH_BINS * mics, TILE, 2)
        launch(_match_patches, count, floats(spectra), *patches, table, neighbours, *match, scratch=scratch)
        return match
    if count:
        found = _match_twin(spectra, patches, table, neighbours)
        match.best[:], match.mean_likelihood[:], match.coherence[:] = found[:, 0], found[:, 1], found[:, 2:]
    return match


def _match_twin(spectra: Tensor, patches: Patches, table: Tensor, neighbours: Indices) -> Singles:
    """(patch, 2 + neighbour): the best place, the mean likelihood and the coherences, in one copy from the device.

    Rows of patches are padded to one length, so that many go through each matrix product.
    """
    xp, (_, mics, places) = namespace(spectra), table.shape
    first_bins, starts, counts = np.unique(patches.first_bins, return_index=True, return_counts=True)
    slots = np.arange(counts.max())
    padded = starts[:, None] + np.minimum(slots, counts[:, None] - 1)  # (row, slot)
    points, found = xp.reshape(by_bin(spectra), (-1, mics)), []
    for rows in bin_groups(len(first_bins), PATCH_BINS * len(slots) * max(places, mics)):
        bins = first_bins[rows, None] + np.arange(PATCH_BINS)
        at = beside(bins[:, :, None] * spectra.shape[0], points) + beside(patches.frames[padded[rows, None]], points)
        heard = xp.reshape(xp.take(points, xp.reshape(at, (-1,)), axis=0), (bins.size, len(slots), mics))
        steered = xp.abs(heard @ xp.take(table, beside(bins.ravel(), table), axis=0))
        power = xp.sum(xp.reshape(steered * steered, (len(bins), PATCH_BINS, len(slots), places)), axis=1)
        coherence = xp.reshape(power * beside(patches.units[padded[rows], None], power), (-1, places))
        best = xp.argmax(coherence, axis=1)
        around = xp.take_along_axis(coherence, xp.take(beside(neighbours, best), best, axis=0), axis=1)
        means = xp.mean(likelihood(coherence), axis=1, keepdims=True)
        found.append(xp.concat([xp.astype(best, xp.float32)[:, None], means, around], axis=1))
    return to_host(xp.concat(found))[(slots < counts[:, None]).ravel()]


_likelihood = helper(likelihood)


@helper
def _steered_powers(steering: Lanes, tile: Singles) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Σ_f |bᴴx|² of four patches, (bin·mic, patch, part), for steering (bin, mic)."""
    mics = steering.shape[1]
    p0 = p1 = p2 = p3 = splat(0.0)
    for offset in range(PATCH_BINS):
        y0 = y1 = y2 = y3 = join(0.0, 0.0)
        for mic in range(mics):
            b, at = steering[offset, mic], np.uintp(offset * mics + mic)
            y0 = multiply_add(y0, b, join(tile[at, 0, 0], tile[at, 0, 1]))
            y1 = multiply_add(y1, b, join(tile[at, 1, 0], tile[at, 1, 1]))
            y2 = multiply_add(y2, b, join(tile[at, 2, 0], tile[at, 2, 1]))
            y3 = multiply_add(y3, b, join(tile[at, 3, 0], tile[at, 3, 1]))
        p0, p1, p2, p3 = p0 + abs2(y0), p1 + abs2(y1), p2 + abs2(y2), p3 + abs2(y3)
    return p0, p1, p2, p3


@kernel
def _match_patches(
    first: int,
    end: int,
    spectra: Singles,
    frames: Indices,
    first_bins: Indices,
    units: Singles,
    table: Lanes,
    neighbours: Indices,
    best: Indices,
    coherence: Singles,
    mean_likelihood: Singles,
    steered: Lanes,
    tile: Singles,
) -> None:
    mics, places = table.shape[2], len(neighbours)
    while first < end:
        first_bin, count = first_bins[first], 1
        while count < min(TILE, end - first) and first_bins[first + count] == first_bin:
            count += 1
        for offset in range(PATCH_BINS):
            bin_band, at = np.uintp((first_bin + offset) // LANES), np.uintp((first_bin + offset) % LANES)
            for u in range(TILE):
                frame = np.uintp(frames[first + min(u, count - 1)])
                for mic in range(mics):
                    row = np.uintp(offset * mics + mic)
                    tile[row, u, 0] = spectra[bin_band, frame, mic, at]
                    tile[row, u, 1] = spectra[bin_band, frame, mic, at + np.uintp(LANES)]
        for band in range(len(table)):
            powers = _steered_powers(table[band, first_bin:], tile)
            steered[0, band], steered[1, band], steered[2, band], steered[3, band] = powers
        for patch in range(first, first + count):
            power, most, where, total = steered[patch - first], splat(0.0), splat(0.0), splat(0.0)
            for band in range(len(power)):
                place = lane_numbers() + band * LANES
                where, most = if_above(power[band], most, place, where), maximum(power[band], most)
                total += if_above(places, place, _likelihood(power[band] * units[patch]), 0.0)
            best[patch] = places - lane_max(if_above(lane_max(most), most, 0.0, places - where))
            mean_likelihood[patch] = lane_sum(total) / places
            for n, neighbour in enumerate(neighbours[best[patch]]):
                coherence[patch, n] = lane(power[neighbour // LANES], neighbour % LANES) * units[patch]
        first += count
