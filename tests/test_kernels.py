"""Each CPU kernel against its twin, which the same function runs when it is given array-api-strict arrays."""

import array_api_strict as strict
import numba
import numpy as np
import pytest
from scipy.special import digamma

from barnowl.kernels import lanes
from barnowl.kernels.bands import REAL, Bands, add, launch, prepare, restore, subtract, take
from barnowl.kernels.cgmm import em_step, seed_step
from barnowl.kernels.diagonal import diagonal_filter
from barnowl.kernels.fourier import frame_spectra, overlap_add
from barnowl.kernels.hermitian import LOADING, invert
from barnowl.kernels.lanes import LANES
from barnowl.kernels.linear import principal_subspace, transform
from barnowl.kernels.regression import predict
from barnowl.kernels.scatter import TILE, weighted_scatter
from barnowl.kernels.steering import PATCH, PATCH_BINS, coherences, likelihood, match_patches, tabulated
from barnowl.kernels.tensors import to_host

# Classes are handled in pairs, frames in tiles and bins in lanes: each is met whole, with a remainder, and alone.
over_shapes = pytest.mark.parametrize(
    ("mics", "classes", "frames", "bins"),
    [
        (2, 2, 2 * TILE, LANES),
        (2, 5, TILE - 1, 1),
        (3, 3, 3 * TILE + 1, LANES + 1),
        (4, 4, 2 * TILE + 2, 3 * LANES - 1),
        (4, 2, 1, LANES - 3),
        (7, 6, 2 * TILE + 1, 2 * LANES),
        (8, 9, 5 * TILE + 3, 9 * LANES + 5),
    ],
)


def complex_normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(np.complex64)


def random_points(rng, frames, mics, bins):
    """Levels spread over 80 dB, and a tenth of the points zero, with a whole frame and bin where there are several."""
    spectra = complex_normal(rng, frames, mics, bins) * 10 ** rng.uniform(-2, 2, (frames, 1, bins))
    spectra *= rng.random((frames, 1, bins)) > 0.1
    spectra[1:2] = spectra[..., 2:3] = 0
    return spectra.astype(np.complex64)


def random_covariances(rng, count, mics, bins):
    roots = complex_normal(rng, count, mics, 2 * mics, bins)
    return np.einsum("kirf,kjrf->kijf", roots, roots.conj())


def uniform(rng, low, high, *shape):
    return rng.uniform(low, high, shape).astype(np.float32)


def on_cpu(values):
    """Prepared, after checking that this selects the kernel and not the twin."""
    prepared = prepare(values)
    assert isinstance(prepared, Bands)
    return prepared


def plain(result):
    return to_host(restore(result))


def assert_agree(found, expected, tolerance=1e-4):
    """To a share of the largest value in each bin, as float32 sums round relative to their largest term."""
    found, expected = plain(found), plain(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    size = np.abs(expected).reshape(-1, expected.shape[-1]).max(axis=0)
    np.testing.assert_array_less(np.abs(found - expected) / (size + 1e-12), tolerance)


def assert_steps_agree(found, expected):
    for name in ("scale", "bin_counts", "frame_counts"):
        assert_agree(getattr(found, name), getattr(expected, name))


def em_steps(spectra, classes, *, with_noise_roots=False, keep_masks=True):
    """The kernel's step and the twin's, from random parameters."""
    rng, (frames, mics, bins) = np.random.default_rng(1), spectra.shape
    large = spectra, random_covariances(rng, classes, mics, bins), random_covariances(rng, classes, mics, bins)
    degrees = uniform(rng, mics + 1, mics + 50, classes, bins)
    mean_digamma = np.mean([digamma(degrees - m) for m in range(mics)], axis=0, dtype=np.float32)
    small = degrees, mean_digamma, uniform(rng, 0.5, 1, classes, frames)
    noise_roots = [uniform(rng, 0.1, 1, frames, bins)] if with_noise_roots else []
    found = em_step(*map(on_cpu, large), *small, *map(on_cpu, noise_roots), keep_masks=keep_masks)
    return found, em_step(*map(strict.asarray, (*large, *small, *noise_roots)), keep_masks=keep_masks)


@over_shapes
@pytest.mark.parametrize("with_noise_roots", [False, True])
@pytest.mark.parametrize("keep_masks", [False, True])
def test_em_step_agrees_with_its_twin(mics, classes, frames, bins, with_noise_roots, keep_masks):
    spectra = random_points(np.random.default_rng(0), frames, mics, bins)
    found, expected = em_steps(spectra, classes, with_noise_roots=with_noise_roots, keep_masks=keep_masks)
    assert_steps_agree(found, expected)
    assert float(found.log_evidence) == pytest.approx(float(expected.log_evidence), abs=1e-5 * spectra.size)
    if keep_masks:
        assert_agree(found.masks, expected.masks)
    else:
        assert found.masks is expected.masks is None


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_masks_sum_to_one_at_points_with_power_and_to_zero_elsewhere(classes):
    spectra = random_points(np.random.default_rng(0), 2 * TILE + 1, 4, LANES + 3)
    for step in em_steps(spectra, classes):
        np.testing.assert_allclose(plain(step.masks).sum(axis=0), spectra.any(axis=1), rtol=1e-5)
        np.testing.assert_allclose(plain(step.bin_counts), plain(step.masks).sum(axis=1), rtol=1e-5)
        np.testing.assert_allclose(plain(step.frame_counts), plain(step.masks).sum(axis=2), rtol=1e-5)


def test_em_step_learns_nothing_from_silence():
    prior_scale = random_covariances(np.random.default_rng(1), 3, 4, LANES + 3)
    for step in em_steps(np.zeros((TILE + 1, 4, LANES + 3), np.complex64), 3):
        np.testing.assert_array_equal(plain(step.scale), prior_scale)
        assert float(step.log_evidence) == 0
        assert not plain(step.masks).any()


def test_em_step_ignores_the_level_of_each_point():
    rng = np.random.default_rng(0)
    spectra = complex_normal(rng, 2 * TILE + 1, 8, LANES + 3)
    rescaled = spectra * 10 ** uniform(rng, -8, 5, len(spectra), 1, LANES + 3)
    for found, expected in zip(em_steps(rescaled, 3), em_steps(spectra, 3), strict=True):
        assert_steps_agree(found, expected)
        assert float(found.log_evidence) == pytest.approx(float(expected.log_evidence), rel=1e-5)


@over_shapes
@pytest.mark.parametrize("sharpness", [1.0, 100.0])
@pytest.mark.parametrize("noise_power", [0.0, 3.0])
def test_seed_step_agrees_with_its_twin(mics, classes, frames, bins, sharpness, noise_power):
    rng = np.random.default_rng(2)
    spectra = random_points(rng, frames, mics, bins)
    steering = np.exp(1j * uniform(rng, -np.pi, np.pi, classes - 1, mics, bins))
    found = seed_step(on_cpu(spectra), steering, sharpness, noise_power)
    assert_steps_agree(found, seed_step(strict.asarray(spectra), strict.asarray(steering), sharpness, noise_power))
    assert found.bin_counts.sum() == pytest.approx(spectra.any(axis=1).sum())


@over_shapes
def test_weighted_scatter_agrees_with_its_twin_and_its_definition(mics, classes, frames, bins):
    rng = np.random.default_rng(3)
    spectra, weights = random_points(rng, frames, mics, bins), uniform(rng, 0, 1, classes, frames, bins)
    found = weighted_scatter(on_cpu(spectra), on_cpu(weights))
    assert_agree(found, weighted_scatter(strict.asarray(spectra), strict.asarray(weights)), 1e-5)
    assert_agree(found, np.einsum("ktf,tif,tjf->kijf", weights, spectra, spectra.conj()), 1e-5)


@pytest.mark.parametrize(("mics", "count", "bins"), [(1, 1, 3), (2, 2, LANES), (3, 3, 1), (4, 1, 37), (8, 4, 149)])
@pytest.mark.parametrize("level", [1e-10, 1.0, 1e10])
def test_invert_agrees_with_its_twin_and_with_float64(mics, count, bins, level):
    matrices = random_covariances(np.random.default_rng(4), count, mics, bins) * np.float32(level)
    inverse, log_det = invert(on_cpu(matrices))
    exact = np.moveaxis(matrices.astype(np.complex128), -1, 1)
    float64 = np.moveaxis(np.linalg.inv(exact), 1, -1).astype(np.complex64), np.linalg.slogdet(exact).logabsdet
    for expected_inverse, expected_log_det in (invert(strict.asarray(matrices)), float64):
        assert_agree(inverse, expected_inverse)
        np.testing.assert_allclose(plain(log_det), plain(expected_log_det), atol=2e-4)


@pytest.mark.parametrize("mics", [2, 3, 4, 8])
@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("library", [on_cpu, strict.asarray])
def test_a_singular_matrix_has_a_finite_inverse(mics, rank, library):
    roots = complex_normal(np.random.default_rng(5), 2, mics, rank, 100)
    matrices = np.einsum("kirf,kjrf->kijf", roots, roots.conj())
    inverse, log_det = map(plain, invert(library(matrices)))
    assert np.isfinite(inverse).all() and np.isfinite(log_det).all()
    if rank:  # Rounding moves the small eigenvalues, which are the loading alone, by a good part of their size.
        trace = np.einsum("kiif->kf", matrices).real
        np.testing.assert_allclose(log_det, np.log(trace) + (mics - 1) * np.log(LOADING * trace / mics), atol=1.0)


@pytest.mark.parametrize("library", [on_cpu, strict.asarray])
@pytest.mark.parametrize(
    ("mics", "places", "count"), [(2, 1, 1), (2, LANES, TILE), (3, LANES - 1, 0), (4, LANES + 1, 37), (16, 150, 90)]
)
def test_match_patches_and_its_twin_follow_the_definition(library, mics, places, count):
    rng, frames, bins = np.random.default_rng(11), 9, 2 * LANES + 5
    spectra = complex_normal(rng, frames, mics, bins) * 10 ** uniform(rng, -2, 2, frames, 1, 1)
    table = np.exp(1j * uniform(rng, -np.pi, np.pi, bins, mics, places))
    first_bins = np.sort(rng.choice([0, 3, LANES - 2, bins - PATCH_BINS], count)).astype(np.int32)
    at, patch_bins = rng.integers(frames, size=count, dtype=np.int32), first_bins[:, None] + np.arange(PATCH_BINS)
    points = spectra[at[:, None], :, patch_bins]
    units = 1 / (mics * (np.abs(points) ** 2).sum(axis=(1, 2)))
    neighbours = rng.integers(places, size=(places, 5), dtype=np.int32)
    coherence = (np.abs(np.einsum("nfm,nfmp->nfp", points, table[patch_bins])) ** 2).sum(axis=1) * units[:, None]

    patches = np.zeros(count, PATCH)
    patches["frame"], patches["first_bin"], patches["unit"] = at, first_bins, units
    around = match_patches(library(spectra), patches, library(table), neighbours)
    np.testing.assert_array_equal(patches["best"], coherence.argmax(axis=1))
    np.testing.assert_allclose(around, np.take_along_axis(coherence, neighbours[patches["best"]], 1), rtol=1e-4)
    np.testing.assert_allclose(patches["mean_likelihood"], likelihood(coherence).mean(axis=1), rtol=1e-4)
    np.testing.assert_allclose(coherences(library(spectra), patches, library(table)), coherence.T, rtol=1e-4)


@pytest.mark.parametrize("places", [1, LANES, 2 * LANES + 3])
def test_a_table_holds_the_conjugates_of_the_whitened_steering_vectors(places):
    rng, mics, bins = np.random.default_rng(13), 3, 11
    steering, whitening = complex_normal(rng, places, mics, bins), complex_normal(rng, bins, mics, mics)
    vectors = np.einsum("fij,pjf->fip", whitening, steering)
    expected = vectors.conj() / np.sqrt((np.abs(vectors) ** 2).mean(axis=1, keepdims=True))
    assert_agree(tabulated(steering, whitening), expected, 1e-5)


@over_shapes
def test_transform_agrees_with_its_twin_and_its_definition(mics, classes, frames, bins):
    rng = np.random.default_rng(12)
    matrices, spectra = complex_normal(rng, classes, mics, bins), random_points(rng, frames, mics, bins)
    outputs, power = transform(on_cpu(matrices), on_cpu(spectra))
    defined = np.einsum("oif,tif->tof", matrices, spectra)
    twin = transform(strict.asarray(matrices), strict.asarray(spectra))
    for expected_outputs, expected_power in (twin, (defined, (np.abs(defined) ** 2).mean(axis=1))):
        assert_agree(outputs, expected_outputs, 1e-5)
        assert_agree(power, expected_power, 1e-5)


def projector(rows):
    """(mic, mic, freq) onto the span of orthonormal rows (1, size, mic, freq)."""
    return np.einsum("nif,njf->ijf", plain(rows)[0], plain(rows)[0].conj())


@pytest.mark.parametrize(("mics", "size", "bins"), [(2, 1, 1), (4, 3, LANES), (8, 5, LANES + 1), (64, 5, 3)])
@pytest.mark.parametrize("level", [1e-10, 1.0, 1e10])
def test_principal_subspace_agrees_with_its_twin_and_with_eigenvectors(mics, size, bins, level):
    vectors = np.linalg.qr(complex_normal(np.random.default_rng(13), bins, mics, mics)).Q.T
    values = (np.r_[np.geomspace(1, 0.05, size), np.full(mics - size, 1e-3)] * level).astype(np.float32)
    covariances = np.einsum("n,nif,njf->ijf", values, vectors, vectors.conj())[None]
    found = projector(principal_subspace(on_cpu(covariances), size))
    assert_agree(found, projector(principal_subspace(strict.asarray(covariances), size)), 1e-3)
    assert_agree(found, projector(vectors[None, :size]), 1e-3)


@pytest.mark.parametrize("library", [on_cpu, strict.asarray])
@pytest.mark.parametrize("rank", [1, 2])
def test_a_subspace_larger_than_the_rank_is_orthonormal_and_holds_all_the_power(library, rank):
    roots = complex_normal(np.random.default_rng(14), 8, rank, LANES + 3)
    rows = plain(principal_subspace(library(np.einsum("irf,jrf->ijf", roots, roots.conj())[None]), 5))
    np.testing.assert_allclose(np.einsum("aif,bif->fab", rows[0], rows[0].conj()) - np.eye(5), 0, atol=1e-4)
    assert_agree(np.einsum("ijf,jrf->irf", projector(rows), roots), roots, 1e-3)


@pytest.mark.parametrize(
    ("slots", "sources", "outputs", "frames", "bins"),
    [(2, 1, 1, 8 * TILE, LANES), (2, 3, 2, 41, 1), (4, 2, 1, 62, LANES + 1), (5, 5, 7, 83, 3 * LANES - 1)],
)
@pytest.mark.parametrize(("sweeps", "rounds"), [(1, 0), (7, 2)])
def test_diagonal_filter_agrees_with_its_twin(slots, sources, outputs, frames, bins, sweeps, rounds):
    rng = np.random.default_rng(15)
    powers, noise = 10 ** uniform(rng, -2, 0.5, sources, frames, bins), uniform(rng, 0.01, 0.1, bins)
    sounds = complex_normal(rng, sources, frames, bins) * np.sqrt(powers)
    spectra = np.einsum("kmf,ktf->tmf", complex_normal(rng, sources, slots, bins), sounds)
    spectra += 0.2 * complex_normal(rng, frames, slots, bins)
    spectra[1] = 0
    gains, back = uniform(rng, 0.01, 1, sources, slots), complex_normal(rng, outputs, slots, bins)
    found, expected = (
        diagonal_filter(library(spectra), library(powers), library(noise), gains, library(back), sweeps, rounds)
        for library in (on_cpu, strict.asarray)
    )
    assert_agree(found, expected, 2e-3)


# Unknowns and frames are handled in pairs, and frames also in blocks of 48.
@pytest.mark.parametrize(
    ("count", "targets", "delay", "taps", "frames", "bins"),
    [(1, 1, 0, 1, 5, 1), (1, 2, 1, 3, 48, LANES), (3, 1, 0, 5, 97, LANES + 1), (4, 7, 2, 10, 190, 3)],
)
@pytest.mark.parametrize("by_regressor", [False, True])
def test_predict_agrees_with_its_twin_and_with_least_squares(count, targets, delay, taps, frames, bins, by_regressor):
    rng = np.random.default_rng(16)
    x, y = complex_normal(rng, frames, count, bins), complex_normal(rng, frames, targets, bins)
    weights = uniform(rng, 0.1, 3, frames, bins)
    found = predict(on_cpu(x), on_cpu(y), on_cpu(weights), delay, taps, by_regressor=by_regressor)
    assert_agree(found, predict(*map(strict.asarray, (x, y, weights)), delay, taps, by_regressor=by_regressor))

    past = np.stack([np.pad(x, ((delay + lag, 0), (0, 0), (0, 0)))[:frames] for lag in range(taps)], axis=2)
    parts = np.empty((count, frames, targets, bins), np.complex64)
    for f in range(bins):
        roots = np.sqrt(weights[:, f, None].astype(np.float64))
        filters = np.linalg.lstsq(roots * past[..., f].reshape(frames, -1), roots * y[..., f])[0]
        parts[..., f] = np.einsum("til,ilo->ito", past[..., f], filters.reshape(count, taps, targets))
    assert_agree(found, parts if by_regressor else parts.sum(axis=0, keepdims=True), 1e-3)


@pytest.mark.parametrize("library", [on_cpu, strict.asarray])
def test_silence_predicts_silence(library):
    targets = complex_normal(np.random.default_rng(17), 30, 2, LANES + 3)
    weights = np.ones((30, LANES + 3), np.float32)
    assert not plain(predict(library(np.zeros_like(targets)), library(targets), library(weights), 2, 3)).any()


# The largest of each has more frames than are transformed at once.
over_framings = pytest.mark.parametrize(
    ("channels", "hop", "overlap", "frames", "bins"),
    [(1, 8, 2, 1, 9), (2, 15, 3, 7, 23), (3, 45, 4, 10, 17), (4, 1, 8, 5, 5), (8, 128, 8, 133, 513)],
)


@over_framings
def test_frame_spectra_agrees_with_its_twin(channels, hop, overlap, frames, bins):
    rng = np.random.default_rng(6)
    signals, window = uniform(rng, -1, 1, channels, (frames + overlap - 1) * hop), uniform(rng, 0, 1, hop * overlap)
    found = frame_spectra(signals, window, hop, bins)
    assert found.shape == (frames, channels, bins)
    assert_agree(found, frame_spectra(strict.asarray(signals), strict.asarray(window), hop, bins), 1e-5)


@over_framings
def test_overlap_add_agrees_with_its_twin(channels, hop, overlap, frames, bins):
    rng = np.random.default_rng(7)
    spectra, window = complex_normal(rng, channels, frames, bins), uniform(rng, 0, 1, hop * overlap)
    found, expected = overlap_add(spectra, window, hop), overlap_add(*map(strict.asarray, (spectra, window)), hop)
    assert found.shape == (channels, (frames + overlap - 1) * hop)
    np.testing.assert_allclose(found, plain(expected), atol=1e-6, strict=True)


# The last is large enough to be copied on several threads.
@pytest.mark.parametrize("shape", [(1,), (LANES,), (3, LANES - 1), (2, 35, LANES + 1), (0, 5), (70, 3, 513)])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.float64, np.complex128])
def test_restore_undoes_prepare(shape, dtype):
    values = complex_normal(np.random.default_rng(8), *shape)
    values = values if np.issubdtype(dtype, np.complexfloating) else values.real
    prepared = on_cpu(values.astype(dtype))
    assert prepared.shape == shape
    np.testing.assert_array_equal(restore(prepared), values, strict=True)


def test_prepare_copies_strided_and_read_only_arrays():
    values = complex_normal(np.random.default_rng(9), 6, 5, 40)
    frozen = values.copy()
    frozen.flags.writeable = False
    for view in (values[::2, :, 3:], values.T, values.real, values[..., ::-1], frozen):
        np.testing.assert_array_equal(restore(on_cpu(view)), view)
    prepared = on_cpu(values)
    values[:] = 0
    np.testing.assert_array_equal(restore(prepared), frozen)


@pytest.mark.parametrize("library", [on_cpu, strict.asarray])
@pytest.mark.parametrize("part", [np.real, np.asarray])
@pytest.mark.parametrize("shape", [(4, LANES + 3), (4, 3, 3, 2 * LANES)])
def test_take_add_and_subtract_are_numpys(library, part, shape):
    a, b = part(complex_normal(np.random.default_rng(10), 2, *shape))
    rows = np.array([3, 0, 0])
    np.testing.assert_array_equal(plain(take(library(a), rows)), a[rows], strict=True)
    np.testing.assert_array_equal(plain(add(library(a), library(b))), a + b, strict=True)
    np.testing.assert_array_equal(plain(subtract(library(a), library(b[None]))), a - b, strict=True)


@numba.njit(nogil=True)
def _log_and_exp(first, end, values, logs, exps):
    for band in range(first, end):
        logs[band], exps[band] = lanes.log(values[band]), lanes.exp(values[band])


def log_and_exp(values):
    prepared = on_cpu(values)
    logs, exps = prepared.like(REAL), prepared.like(REAL)
    launch(_log_and_exp, prepared.band_count, prepared, logs, exps)
    return restore(logs), restore(exps)


def test_the_lane_logarithm_is_accurate_over_all_normal_numbers():
    limits = np.finfo(np.float32)
    near_one = np.linspace(0.5, 2, 20_001), 1 + np.arange(-50, 50) * limits.eps
    values = np.concatenate([np.geomspace(float(limits.tiny), float(limits.max), 20_001), *near_one], dtype=np.float32)
    np.testing.assert_allclose(log_and_exp(values)[0], np.log(values.astype(np.float64)), rtol=3 * limits.eps)


def test_the_lane_exponential_is_accurate_and_clips_at_80():
    values = np.concatenate([np.linspace(-100, 100, 40_001), [-np.inf, np.inf]], dtype=np.float32)
    expected = np.exp(values.astype(np.float64).clip(-80, 80))
    np.testing.assert_allclose(log_and_exp(values)[1], expected, rtol=1e-6)
