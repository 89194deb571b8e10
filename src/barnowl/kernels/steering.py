"""How well patches of a spectrogram match each place. Here the lanes hold places, not bins.

A *patch* is `PATCH_BINS` neighbouring bins of one frame. Its *coherence* with a place, from 0 to 1, is the share of its
power that lies along that place's steering vectors: g = Σ_f |bᴴx|² / (M·Σ_f ‖x‖²).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, Prepared, empty_lanes, floats, launch
from barnowl.kernels.compiler import helper, kernel
from barnowl.kernels.lanes import (
    LANES,
    abs2,
    conj,
    if_above,
    join,
    lane,
    lane_max,
    lane_numbers,
    lane_sum,
    maximum,
    multiply_add,
    prefetch,
    splat,
    sqrt,
)
from barnowl.kernels.scatter import TILE
from barnowl.kernels.tensors import TINY, Tensor, beside, bin_groups, by_bin, namespace, to_host

PATCH_BINS, HALF_BINS = 8, 4
_MISMATCH = 0.1  # the coherence that even a lone source loses to reflections and to errors in the array

Indices = NDArray[np.int32]
Singles = NDArray[np.float32]
Patches = NDArray[Any]
"""Records with the fields of `PATCH`, and perhaps others."""


PATCH = [
    ("frame", np.int32),
    ("first_bin", np.int32),
    ("unit", np.float32),  # 1 / (M·Σ_f ‖x‖²)
    ("best", np.int32),  # the place of most coherence
    ("mean_likelihood", np.float32),  # over all places
]


def likelihood(coherence: Tensor) -> Tensor:
    """Of a place, given a patch, up to a factor: the power that the place leaves unexplained, to the power −8."""
    root = 1.0 / (1.0 + _MISMATCH - coherence)
    squared = root * root
    fourth = squared * squared
    return fourth * fourth


def match_patches(spectra: Prepared, patches: Patches, table: Prepared, neighbours: Indices) -> Singles:
    """Set each patch's `best` and `mean_likelihood`, and return its coherence (patch, neighbour) round that place.

    spectra: x, (frame, mic, freq). patches: in order of bin. table: the conjugate of b, (freq, mic, place).
    neighbours: (place, neighbour).
    """
    around = np.empty((len(patches), neighbours.shape[1]), np.float32)
    if isinstance(table, Bands):
        scratch = (REAL, TILE, table.band_count), (np.dtype(np.float32), TILE, *patch_shape(spectra))
        launch(_match_tiles, len(patches), floats(spectra), patches, table, neighbours, around, scratch=scratch)
    elif len(patches):
        found = _match_twin(spectra, patches, table, neighbours)
        patches["best"], patches["mean_likelihood"], around[:] = found[:, 0], found[:, 1], found[:, 2:]
    return around


def coherences(spectra: Prepared, patches: Patches, table: Prepared) -> Singles:
    """(place, patch), with each of a few places. The arguments are those of `match_patches`."""
    places = table.shape[-1]
    coherence = np.empty((places, len(patches)), np.float32)
    if isinstance(table, Bands):
        scratch = ((np.dtype(np.float32), *patch_shape(spectra)),)
        launch(coherence_kernel, len(patches), floats(spectra), patches, table, coherence, scratch=scratch)
    elif len(patches):
        every_place = np.tile(np.arange(places, dtype=np.int32), (places, 1))
        coherence[:] = np.minimum(_match_twin(spectra, patches, table, every_place)[:, 2:].T, 1)
    return coherence


def tabulated(steering: NDArray[np.complex64], whitening: NDArray[np.complex64]) -> Bands:
    """The table (freq, mic, place) of the conjugates of W·b, each scaled to a squared length of M.

    steering: b, (place, mic, freq). whitening: W, (freq, mic, mic).
    """
    places, mics, bins = steering.shape
    table = Bands(empty_lanes(COMPLEX, -(-places // LANES), bins, mics), places)
    steering = np.require(steering, np.complex64, ["C", "W"])
    _tabulate(steering, whitening, table.lanes, floats(table), empty_lanes(COMPLEX, mics))
    return table


def patch_shape(spectra: Prepared) -> tuple[int, int]:
    """Of the kernels' scratch for the points of a patch: (bin·mic, part)."""
    return PATCH_BINS * spectra.shape[1], 2


def _match_twin(spectra: Tensor, patches: Patches, table: Tensor, neighbours: Indices) -> Singles:
    """(patch, 2 + neighbour): the best place, the mean likelihood and the coherences, in one copy from the device.

    Rows of patches are padded to one length, so that many go through each matrix product.
    """
    xp, (_, mics, places) = namespace(spectra), table.shape
    first_bins, starts, counts = np.unique(patches["first_bin"], return_index=True, return_counts=True)
    slots, frames, units = np.arange(counts.max()), patches["frame"], patches["unit"]
    padded = starts[:, None] + np.minimum(slots, counts[:, None] - 1)  # (row, slot)
    points, found = xp.reshape(by_bin(spectra), (-1, mics)), []
    for rows in bin_groups(len(first_bins), PATCH_BINS * len(slots) * max(places, mics)):
        bins = first_bins[rows, None] + np.arange(PATCH_BINS)
        at = beside(bins[:, :, None] * spectra.shape[0], points) + beside(frames[padded[rows, None]], points)
        heard = xp.reshape(xp.take(points, xp.reshape(at, (-1,)), axis=0), (bins.size, len(slots), mics))
        steered = xp.abs(heard @ xp.take(table, beside(bins.ravel(), table), axis=0))
        power = xp.sum(xp.reshape(steered * steered, (len(bins), PATCH_BINS, len(slots), places)), axis=1)
        coherence = xp.reshape(power * beside(units[padded[rows], None], power), (-1, places))
        best = xp.argmax(coherence, axis=1)
        around = xp.take_along_axis(coherence, xp.take(beside(neighbours, best), best, axis=0), axis=1)
        means = xp.mean(likelihood(coherence), axis=1, keepdims=True)
        found.append(xp.concat([xp.astype(best, xp.float32)[:, None], means, around], axis=1))
    return to_host(xp.concat(found))[(slots < counts[:, None]).ravel()]


likelihood_of = helper(likelihood)


@helper
def _gather(spectra: Singles, frame: int, first_bin: int, points: Singles) -> None:
    mics = spectra.shape[2]
    for offset in range(PATCH_BINS):
        bin_band, at = np.uintp((first_bin + offset) // LANES), np.uintp((first_bin + offset) % LANES)
        for mic in range(mics):
            row = np.uintp(offset * mics + mic)
            points[row, 0] = spectra[bin_band, np.uintp(frame), mic, at]
            points[row, 1] = spectra[bin_band, np.uintp(frame), mic, at + np.uintp(LANES)]


@helper
def _point(points: Singles, row: int) -> Lanes:
    return join(points[np.uintp(row), 0], points[np.uintp(row), 1])


@helper
def _half_power(steering: Lanes, points: Singles, ahead: int) -> Lanes:
    """Σ_f |bᴴx|² over half a patch, from steering (bin, mic). The bins go side by side, so that no sum waits.

    Meanwhile the entries so many `ahead` are fetched, since a grid's table is larger than a core's own cache.
    """
    mics = steering.shape[1]
    y0 = y1 = y2 = y3 = join(0.0, 0.0)
    for mic in range(mics):
        for k in range(HALF_BINS):
            prefetch(steering, ahead + mic * HALF_BINS + k)
        y0 = multiply_add(y0, steering[0, mic], _point(points, mic))
        y1 = multiply_add(y1, steering[1, mic], _point(points, mics + mic))
        y2 = multiply_add(y2, steering[2, mic], _point(points, 2 * mics + mic))
        y3 = multiply_add(y3, steering[3, mic], _point(points, 3 * mics + mic))
    return abs2(y0) + abs2(y1) + abs2(y2) + abs2(y3)


@helper
def _steered_powers(steering: Lanes, tile: Singles) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Σ_f |bᴴx|² of four patches of one row, which share each read of a large table."""
    mics = steering.shape[1]
    p0 = p1 = p2 = p3 = splat(0.0)
    for f in range(PATCH_BINS):
        y0 = y1 = y2 = y3 = join(0.0, 0.0)
        for mic in range(mics):
            b, row = steering[f, mic], f * mics + mic
            y0 = multiply_add(y0, b, _point(tile[0], row))
            y1 = multiply_add(y1, b, _point(tile[1], row))
            y2 = multiply_add(y2, b, _point(tile[2], row))
            y3 = multiply_add(y3, b, _point(tile[3], row))
        p0, p1, p2, p3 = p0 + abs2(y0), p1 + abs2(y1), p2 + abs2(y2), p3 + abs2(y3)
    return p0, p1, p2, p3


@helper
def _summarize(power: Lanes, neighbours: Indices, patch: Any, around: Singles) -> None:
    """From a patch's steered power, (band,)."""
    places, most, where, total = len(neighbours), splat(0.0), splat(0.0), splat(0.0)
    for band in range(len(power)):
        place = lane_numbers() + band * LANES
        where, most = if_above(power[band], most, place, where), maximum(power[band], most)
        total += if_above(places, place, likelihood_of(power[band] * patch.unit), 0.0)
    patch.best = places - lane_max(if_above(lane_max(most), most, 0.0, places - where))
    patch.mean_likelihood = lane_sum(total) / places
    for k, neighbour in enumerate(neighbours[patch.best]):
        around[k] = lane(power[neighbour // LANES], neighbour % LANES) * patch.unit


@kernel
def _match_tiles(
    first: int,
    end: int,
    spectra: Singles,
    patches: Patches,
    table: Lanes,
    neighbours: Indices,
    around: Singles,
    steered: Lanes,
    tile: Singles,
) -> None:
    while first < end:
        first_bin, count = patches[first].first_bin, 1
        while count < min(TILE, end - first) and patches[first + count].first_bin == first_bin:
            count += 1
        for u in range(TILE):
            _gather(spectra, patches[first + min(u, count - 1)].frame, first_bin, tile[u])
        for band in range(len(table)):
            powers = _steered_powers(table[band, first_bin:], tile)
            steered[0, band], steered[1, band], steered[2, band], steered[3, band] = powers
        for n in range(first, first + count):
            _summarize(steered[n - first], neighbours, patches[n], around[n])
        first += count


@kernel
def match_singly(
    spectra: Singles,
    patches: Patches,
    table: Lanes,
    neighbours: Indices,
    around: Singles,
    power: Lanes,
    halves: Lanes,
    half_bins: Indices,
    points: Singles,
) -> None:
    """`match_patches` for a few neighbouring frames, whose rows would leave tiles nearly empty.

    Rows overlap by half, so the power of each frame's latest upper half is kept: halves (frame, band), from half_bins.
    """
    ahead = table.shape[1] * table.shape[2]  # the same bins of the next band
    for frame in range(len(halves)):
        half_bins[frame] = -1
    for n, patch in enumerate(patches):
        _gather(spectra, patch.frame, patch.first_bin, points)
        frame, middle = patch.frame % len(halves), patch.first_bin + HALF_BINS
        for band in range(len(table)):
            is_kept = half_bins[frame] == patch.first_bin
            lower = halves[frame, band] if is_kept else _half_power(table[band, patch.first_bin :], points, ahead)
            halves[frame, band] = _half_power(table[band, middle:], points[len(points) // 2 :], ahead)
            power[band] = lower + halves[frame, band]
        half_bins[frame] = middle
        _summarize(power, neighbours, patch, around[n])


@kernel
def coherence_kernel(
    first: int, end: int, spectra: Singles, patches: Patches, table: Lanes, coherence: Singles, points: Singles
) -> None:
    for n in range(first, end):
        patch = patches[n]
        _gather(spectra, patch.frame, patch.first_bin, points)
        for band in range(len(table)):
            steering = table[band, patch.first_bin :]
            power = _half_power(steering, points, 0) + _half_power(steering[HALF_BINS:], points[len(points) // 2 :], 0)
            for place in range(band * LANES, min((band + 1) * LANES, len(coherence))):
                coherence[place, n] = min(lane(power, place % LANES) * patch.unit, np.float32(1))


@kernel
def _tabulate(
    steering: NDArray[np.complex64], whitening: NDArray[np.complex64], table: Lanes, entries: Singles, vector: Lanes
) -> None:
    """`entries` are the table's floats."""
    places, mics, bins = steering.shape
    for band in range(len(table)):
        for f in range(bins):
            for mic in range(mics):
                table[band, f, mic] = join(0.0, 0.0)
                for at in range(min(LANES, places - band * LANES)):
                    b = steering[band * LANES + at, mic, f]
                    entries[band, f, mic, at], entries[band, f, mic, LANES + at] = b.real, b.imag
        for f in range(bins):
            power = splat(0.0)
            for i in range(mics):
                y = join(0.0, 0.0)
                for j in range(mics):
                    y = multiply_add(y, table[band, f, j], join(whitening[f, i, j].real, whitening[f, i, j].imag))
                vector[i] = y
                power += abs2(y)
            for i in range(mics):
                table[band, f, i] = conj(vector[i]) / sqrt(power / mics + TINY)
