"""The default method's live filter: its transform, its kernels against their equations and twins, and its sound."""

import array_api_strict as strict
import numpy as np
import pytest
import scipy.signal
from rendering import plane_wave, render, ring, si_sdr_db, speech
from sounds import RATE, diffuse, mixed, placed, toward

from barnowl.arrays.directions import far_places
from barnowl.filters.live import LiveFilter
from barnowl.kernels import live_filter
from barnowl.kernels.bands import prepare, restore
from barnowl.kernels.lanes import LANES
from barnowl.kernels.live import FIRST_TRACK, NOISE, STRANGER, Classes, weigh
from barnowl.kernels.live_filter import Blend, filter_and_learn
from barnowl.kernels.scatter import pack
from barnowl.kernels.tensors import to_host
from barnowl.low_delay_stft import LowDelayStft
from barnowl.options import Options

HOP, SHARPNESS = 512, 1.4
over_blends = pytest.mark.parametrize(
    "blend", [(0.0, 0.0, False), (0.3, 5.0, False), (1.0, 5.0, False), (0.0, 0.0, True)], ids=str
)


def random_state(rng, count, mics, bins):
    """Covariances (class, freq, mic, mic) with a mean diagonal of 1, and the fields of `Classes` for them."""
    roots = rng.standard_normal((count, bins, mics, 3 * mics, 2)) @ [1, 1j]
    r = roots @ roots.conj().swapaxes(2, 3)
    r /= np.einsum("kfii->kf", r).real[..., None, None] / mics
    packed, powers = pack(np.moveaxis(r, 1, 3)), rng.uniform(0.1, 1, (count, 2, bins)).astype(np.float32)
    powers[STRANGER, 0] = 0  # it has no output
    return r, (packed, packed[..., ::-1].copy(), np.zeros((count, mics**2 + 1, bins), np.float32), powers)


def test_the_low_delay_transform_reconstructs():
    stft = LowDelayStft(RATE, HOP)
    signal = np.random.default_rng(0).standard_normal(stft.size).astype(np.float32)
    signal = np.tile(signal - signal.mean(), 4)  # so that no frame has any DC to lose
    frames = stft.synthesize(stft.analyze(np.lib.stride_tricks.sliding_window_view(signal, stft.size)[::HOP]))
    np.testing.assert_allclose(
        (frames[:-1, HOP:] + frames[1:, :HOP]).ravel(), signal[stft.size - HOP : -HOP], atol=1e-4
    )


@over_blends
def test_the_kernels_follow_their_equations(blend):
    rng, count, mics, bins = np.random.default_rng(0), FIRST_TRACK + 2, 3, 37
    (r, state), blend = random_state(rng, count, mics, bins), Blend(mics, *blend)
    packed, *_, powers = state
    x = np.exp(2j * np.pi * rng.random((bins, mics)))  # as loud as the noise, which is then judged by its shape alone
    classes = Classes(*map(prepare, state))
    fits, _ = weigh(prepare(x.T), classes, -1, SHARPNESS)
    variances = np.einsum("fi,kfij,fj->kf", x.conj(), np.linalg.inv(r), x).real / mics
    literal = (np.linalg.det(r).real * variances**mics) ** -SHARPNESS
    np.testing.assert_allclose(restore(fits), [literal / literal.max(0), variances], rtol=0.02)

    weights, rates = np.array([1, 0.1, 0.7, 0.4], np.float32), np.zeros(count, np.float32)
    z = restore(fits)[0] * weights[:, None]
    z /= z.sum(0)
    outputs = restore(filter_and_learn(prepare(x.T), classes, fits, weights, rates, blend))
    if blend.is_linear:
        scales = restore(classes.powers)[:, 1]
    else:
        scales = z + live_filter._FROM_RECENT * powers[:, 0] + live_filter._FROM_WEIGHT * weights[:, None]
        scales += live_filter._FROM_SLOW * restore(classes.powers)[:, 1]
        side = live_filter._FROM_BINS
        scales = scipy.signal.convolve(scales, [[side, 1 - 2 * side, side]], "same")
    scales[NOISE] = 1
    parts = scales[..., None, None] * r
    inverse = np.linalg.inv(parts.sum(0))
    if blend.is_linear:
        steering = r / np.einsum("kfii->kfi", r)[:, :, None]
        beams = (inverse @ steering).conj()
        expected = np.einsum("kfio,fi->kof", beams, x) / np.einsum("kfio,kfio->kof", beams, steering)
    else:
        expected = np.einsum("kfoi,fi->kof", parts @ inverse, x) * (1 - blend.mask_share)
        expected += z[:, None] * x.T * blend.mask_share
        claims = (np.abs(expected[:, 0]) ** 2 + powers[:, 0])[FIRST_TRACK:] * blend.echo_reach
        expected[FIRST_TRACK:] += expected[STRANGER] * (claims / (claims.sum(0) + scales[STRANGER]))[:, None]
    np.testing.assert_allclose(outputs, expected[FIRST_TRACK:], atol=5e-3)
    np.testing.assert_array_equal(restore(classes.covariances), packed)


@over_blends
@pytest.mark.parametrize(
    ("mics", "outputs", "tracks", "bins"), [(2, 2, 1, LANES), (3, 1, 0, LANES + 1), (8, 3, 3, 9 * LANES - 3)]
)
def test_the_kernels_agree_with_their_twins_from_frame_to_frame(mics, outputs, tracks, bins, blend):
    rng, count, blend = np.random.default_rng(1), FIRST_TRACK + tracks, Blend(outputs, *blend)
    _, state = random_state(rng, count, mics, bins)
    state[0][NOISE] *= 2 ** rng.uniform(-1, 1, bins)  # so that some neighbours exchange, and some do not
    weights, rates = rng.uniform(0.1, 1, (2, count)).astype(np.float32) * np.float32([[1], [0.1]])
    frames = (rng.standard_normal((4, mics, bins, 2)) @ [1, 1j] * 10 ** rng.uniform(-1, 1, (4, 1, bins))).astype("F")
    frames[1, :, 3] = 0

    def results(place):
        classes = Classes(*(place(part.copy()) for part in state))
        for turn, frame in enumerate(map(place, frames), -1):
            fits, bin_counts = weigh(frame, classes, turn, SHARPNESS)
            heard = filter_and_learn(frame, classes, fits, weights, rates, blend)
            yield from (to_host(restore(part)).copy() for part in (fits, bin_counts, heard, *classes))

    for found, expected in zip(results(prepare), results(strict.asarray), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-4)


def test_neighbouring_bins_share_their_noise_but_a_hum_stays_in_its_own():
    rng, mics, bins, hum = np.random.default_rng(2), 4, 3 * LANES, LANES
    _, (packed, priors, forms, powers) = random_state(rng, FIRST_TRACK, mics, bins)
    gains = np.where(np.arange(bins) == hum, 100.0, 1.0)
    packed[NOISE], powers[NOISE] = packed[NOISE] * gains, gains
    classes, weights = Classes(*map(prepare, (packed, priors, forms, powers))), np.ones(FIRST_TRACK, np.float32)
    for turn in range(-1, 300):
        frame = prepare(rng.standard_normal((mics, bins, 2)) @ [1, 1j] * np.sqrt(gains / 2))
        fits, _ = weigh(frame, classes, turn, SHARPNESS)
        filter_and_learn(frame, classes, fits, weights, weights * 1e-3, Blend(1, 0.0, 0.0, False))
    learnt = restore(classes.covariances)[NOISE].reshape(mics, mics, bins) / gains
    np.testing.assert_allclose(np.einsum("iif->f", learnt) / mics, 1, atol=0.2)
    assert learnt[~np.eye(mics, dtype=bool)].std() < 0.04  # bins that learn alone stray by over 0.05


def heard_from(azimuth_deg, scene):
    """(sample,) of one track that is there from the start."""
    live, place = LiveFilter(scene.array, RATE, HOP, Options(), None), far_places(toward(azimuth_deg)[None])
    hops = np.pad(scene.audio.T, ((0, 0), (0, HOP + -len(scene.audio) % HOP))).reshape(scene.audio.shape[1], -1, HOP)
    pieces = [live.step(hop, [1], place, [True], None, True)[0][0] for hop in hops.swapaxes(0, 1)]
    return np.concatenate(pieces)[HOP : HOP + len(scene.audio)]


def test_a_talker_without_a_track_stays_out():
    scene = render(ring(8), [30, 150], duration_s=3.0)
    assert si_sdr_db(heard_from(30, scene), scene.images[0, :, 0]) > 8


def test_a_track_takes_its_reverberation_back_from_the_stranger(monkeypatch):
    mics, voice = ring(8, 0.1), placed(speech(1, 2.5), 0.3, 3.0)
    late = diffuse(mics, 0.6, 0) * 10 ** (-3 * np.arange(round(0.6 * RATE)) / RATE / 0.6)[:, None]
    echoes = scipy.signal.fftconvolve(voice[:, None], late, axes=0)[: len(voice)]
    scene = mixed(mics, {30: plane_wave(voice, mics, 30) + echoes * (voice.std() / echoes.std())})
    with_db = si_sdr_db(heard_from(30, scene), scene.images[0, :, 0])
    monkeypatch.setattr("barnowl.filters.live._ECHO_REACH", 0.0)
    without_db = si_sdr_db(heard_from(30, scene), scene.images[0, :, 0])
    assert with_db > max(without_db + 2, 17)
