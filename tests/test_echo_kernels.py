"""The canceller's kernels against their plain forms. No count of bins here fills its last band."""

import numpy as np
import pytest

from barnowl.conditioning.playback import rehearse_cancelling
from barnowl.kernels import echo, echo_gate, echo_watch
from barnowl.kernels.bands import floats, prepare, restore

MICS, BINS = 3, 99


def noise(rng, *shape):
    return rng.standard_normal((*shape, 2 * BINS), np.float32).view(np.complex64)


def power(values):
    return np.abs(values) ** 2


def frames(count):
    """Frames, and estimates of an echo from one direction, whose error ranges from far below it to above it."""
    rng = np.random.default_rng(0)
    direction = noise(rng, MICS)
    for _ in range(count):
        estimated = direction * noise(rng) + 0.05 * noise(rng, MICS)
        error = (direction * noise(rng) + noise(rng, MICS) * rng.integers(2, size=BINS)) * 10 ** rng.uniform(
            -3, 0, BINS
        )
        powers = np.stack([1e-3 * rng.random(BINS), power(estimated).mean(0), power(error).mean(0)])
        frame = np.concatenate([estimated + error, noise(rng, 3)])
        yield frame, estimated, powers, echo.Estimate(prepare(estimated), prepare(powers))


def test_the_paths_are_the_plain_kalman_filter():
    rng, prior, doubt, scale, turn = np.random.default_rng(0), np.array([1, 0.5, 0.1]), 1e-4, 0.7, 0.02
    taps, ring = np.array([(echo.MID, 0), (echo.MID, 2), (echo.CUBE, 1)]), noise(rng, 7, 3)
    paths = echo.Paths(MICS, BINS, prior, taps, scale)
    w, p, room = np.zeros((BINS, MICS, 3), complex), np.tile(np.diag(prior), (BINS, 1, 1)).astype(complex), 0
    for frame in range(30):
        played, y = scale * ring[(frame - np.arange(echo.ONSET_TAPS)) % 7], noise(rng, MICS)
        x = played[taps[:, 1], taps[:, 0]] * np.exp(1j * turn * np.arange(BINS))
        spread, estimated = np.einsum("fij,jf->fi", p, x.conj()), np.einsum("fmi,if->mf", w, x)
        u, error_power = np.einsum("if,fi->f", x, spread).real, power(y - estimated).mean(0)
        onset = echo.ONSET_SHARE * power(w).mean(1).sum(1) * power(played[:, :2]).sum(1).max(0)
        for learns in (False, True):
            found = paths.step(prepare(y), prepare(ring), frame % 7, turn, doubt, learns=learns)
            np.testing.assert_allclose(restore(found.echo), estimated, atol=1e-4)  # float32 over 30 steps
            expected = u, np.maximum(power(estimated).mean(0), onset), error_power
            np.testing.assert_allclose(restore(found.powers), expected, atol=1e-4)
        room = echo.SMOOTHING * room + (1 - echo.SMOOTHING) * error_power
        k = spread / (u + echo.OVERLAP_DISCOUNT * room + echo.LEAST_ERROR * (power(estimated).mean(0) + u))[:, None]
        w += (y - estimated).T[..., None] * k[:, None]
        p -= k[..., None] * spread.conj()[:, None]
        left = np.einsum("fii->fi", p)
        left[:] = np.minimum(left.real + echo.DRIFT * power(w).mean(1) + doubt * prior, prior)


def test_the_lags_are_scored_by_their_summed_phase_differences():
    lag_sums, band, faint = echo_watch.LagSums(4, slice(19, 70)), slice(19, 70), 0.1
    played, sums, chance = np.zeros((4, 2, 51)), 0, 0
    for frame, *_ in frames(9):
        heard, newest = frame[:MICS, band].mean(0), frame[None, MICS:-1, band]
        played = np.concatenate([newest.conj() / np.sqrt(power(newest) + faint), played[:-1]])
        sums = echo_watch.KEPT * sums + played * heard / np.abs(heard)
        chance = echo_watch.KEPT**2 * chance + power(played).sum((1, 2))
        np.testing.assert_allclose(lag_sums.scores(prepare(frame), faint), power(sums).sum((1, 2)) / (chance + 1), 1e-4)


def test_the_error_is_compared_with_the_echo():
    band, loudness, run = slice(19, 90), 0, echo_watch.COHERENT_BINS
    watch, bins = echo_watch.ErrorWatch(MICS, band), np.arange(BINS)[band]
    for frame, estimated, powers, estimate in frames(5):
        uncertainty, echo_power, error_power = powers[:, band]
        products = ((frame[:MICS] - estimated) * estimated.conj())[:, band]
        loudness = np.maximum(echo_watch.LOUDNESS_DECAY * loudness, echo_power)
        padded = echo_power + echo_watch.TELLING_SHARE * loudness + echo_watch.SURE_OVER_UNCERTAINTY * uncertainty
        trust = echo_power / (error_power + padded) + echo_watch.LEAST_TRUST
        slip = (products.imag.mean(0) / (error_power + padded)) @ bins / (trust @ bins**2)
        products /= np.sqrt((error_power + echo_watch.TOLERATED_ERROR * padded) * padded)
        coherence = power(np.add.reduceat(products, [0, run], axis=1) / run).mean()
        assert watch.see(prepare(frame), estimate) == pytest.approx((coherence, slip), rel=1e-3)


def test_the_gate_keeps_what_exceeds_its_limit_and_fills_the_rest_at_the_floor():
    g, fade, leak, rise = echo_gate, np.linspace(0.1, 1, BINS), 2e-3, 0.5
    gate, signature = g.Gate(MICS, fade), np.full((MICS, BINS), MICS**-0.5)
    floats(gate._noise)[:] = 1
    reach = smoothed = least = echo_sum = spill_sum = 0
    for count, (frame, estimated, (uncertainty, spread, error_power), estimate) in enumerate(frames(12), start=1):
        error, gate.spread[:], gate.leaks[:] = frame[:MICS] - estimated, spread, leak
        smoothed += max(g.SMOOTHING, 1 / count) * (error_power - smoothed)
        least = np.minimum(g.FLOOR_RISE * least if count > g.FIRST_FRAMES else np.inf, smoothed)
        floor, reach = g.FLOOR_BIAS * least, np.maximum(g.DECAY * reach, spread)
        limit = g.OVER_LEAK * leak * reach + g.OVER_UNCERTAINTY * uncertainty

        along = (signature.conj() * estimated).sum(0)
        echo_sum = g.SIGNATURE_KEPT * echo_sum + MICS * spread
        spill_sum = g.SIGNATURE_KEPT * spill_sum + MICS * spread - power(along)
        signature = signature + (estimated * along.conj() - signature * power(along)) / echo_sum
        signature /= np.linalg.norm(signature, axis=0)
        across = error_power - power((signature.conj() * error).sum(0)) / MICS
        spill = np.minimum(g.OVER_SPILL * spill_sum / echo_sum, g.MOST_SPILL) * error_power
        is_aligned = across < spill + g.OVER_FLOOR * floor + limit

        aligned_limit = np.maximum(g.ALIGNED_RISE * limit, g.ALIGNED_SHARE * reach)
        is_clear = error_power > g.OVER_FLOOR**2 * floor + is_aligned * g.ALIGNED_CLEAR * aligned_limit
        assert gate.judge(prepare(frame), estimate) == pytest.approx(is_clear.mean())
        is_above = error_power > leak * reach
        steps = (is_above - 1 + g.LEAK_QUANTILE) * (~is_above | (leak * reach > floor))
        np.testing.assert_allclose(gate.leak_steps, steps, atol=1e-6)

        limit = np.maximum(np.where(is_aligned, aligned_limit, limit), rise * aligned_limit) * fade
        kept, totals = np.clip(2 * error_power / limit - 1, 0, 1), power(error).sum(1, keepdims=True)
        filling = np.sqrt((1 - kept**2) * np.minimum(floor, smoothed) * g.NOISE_GAIN * totals / totals.mean())
        clean = frame[:MICS] - restore(gate.removed(prepare(frame), estimate, rise))
        np.testing.assert_allclose(clean, kept * error + (1 + 1j) * filling, atol=1e-4)
    assert 0.2 < kept.mean() < 0.8 and 0 < is_aligned.mean() < 1


def test_the_rehearsal_runs_every_kernel(monkeypatch):
    names, called = {echo: ["_step"], echo_gate: ["_judge", "_remove"], echo_watch: ["_score_lags", "_compare"]}, set()

    def noting(name, kernel):
        return lambda *arguments: (called.add(name), kernel(*arguments))

    for module, kernels in names.items():
        for name in kernels:
            monkeypatch.setattr(module, name, noting(name, getattr(module, name)))
    rehearse_cancelling.__wrapped__()
    assert len(called) == 5
