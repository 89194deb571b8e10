"""The default method and SSCL, on a head."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from heads import RATE, errors_deg, heard, lateral_errors_deg, moving, qualities_db, scene_of
from rendering import render, ring, si_sdr_db, speech
from scipy.spatial.transform import Rotation
from sounds import placed, rush

import barnowl
from barnowl.kernels.bands import prepare
from barnowl.kernels.ear_wiener import images, improved_powers
from barnowl.kernels.ears import gains, mean_likelihoods
from barnowl.kernels.sscl import learn_prototypes

TALKERS_DEG = [(40, 0), (-135, 20), (157.5, -20), (-20, 0)]


def hiss(duration_s, seed=0, level=1e-4):
    return np.random.default_rng(seed).standard_normal((round(duration_s * RATE), 2)) * level


@pytest.mark.parametrize(("count", "least_db"), [(1, 35), (2, 25), (3, 10), (4, 5)])
def test_talkers_are_counted_placed_and_separated(head, count, least_db):
    rendering = scene_of(head, TALKERS_DEG[:count])
    scene = rendering.separate(all_channels=True)
    assert [source.ambiguity for source in scene.sources] == ["none"] * count and not scene.warnings
    assert errors_deg(scene.sources, TALKERS_DEG[:count]).max() < 2
    assert all(source.audio.shape == rendering.audio.shape and source.segments for source in scene.sources)
    assert qualities_db(scene.sources, rendering.images).mean() > least_db


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 96_000])
def test_any_rate_serves(head, rate):
    sources = scene_of(head, TALKERS_DEG[:2], rate=rate, duration_s=2.0).separate().sources
    assert len(sources) == 2 and lateral_errors_deg(sources, TALKERS_DEG[:2]).max() < 4


def test_noise_is_neither_counted_nor_kept(head):
    rendering = scene_of(head, TALKERS_DEG[:2], snr_db=10.0)
    sources = rendering.separate(all_channels=True).sources
    assert len(sources) == 2 and errors_deg(sources, TALKERS_DEG[:2]).max() < 5
    assert qualities_db(sources, rendering.images).min() > 13


@pytest.mark.parametrize("audio", [hiss(3), hiss(3)[:, [0, 0]] + hiss(3, 1) / 30, np.zeros((RATE, 2))])
def test_no_source_is_found_in_hiss_or_silence(head, audio):
    assert barnowl.separate(audio, RATE, head).sources == ()
    assert not any(update.sources for update in barnowl.Stream(head, RATE).push(audio))


def test_a_sample_of_the_fan_keeps_it_from_being_a_source(head):
    fan = heard(rush(5, 0, RATE), (-60, 0)) / 2
    audio = heard(speech(0, 2.5, RATE), (40, 0)) + fan[: 5 * RATE // 2] + hiss(2.5)
    assert len(barnowl.locate(audio, RATE, head).sources) == 2
    sources = barnowl.separate(audio, RATE, head, noise=fan[5 * RATE // 2 :]).sources
    assert len(sources) == 1 and errors_deg(sources, [(40, 0)]) < 5


@pytest.mark.parametrize(("rate", "options"), [(RATE, {}), (8000, {}), (RATE, {"method": "sscl", "count": 2})])
def test_another_persons_head_gives_the_lateral_angle_and_says_so(head, rate, options):
    scene = scene_of(head, TALKERS_DEG[:2], person=3, rate=rate).locate(**options)
    assert [source.ambiguity for source in scene.sources] == ["front-back"] * 2
    assert lateral_errors_deg(scene.sources, TALKERS_DEG[:2]).max() < 10
    assert "front, back and elevation are uncertain" in scene.warnings[0]


def test_the_filter_learns_another_persons_head(head):
    rendering = scene_of(head, TALKERS_DEG[:2], person=3)
    (source,) = rendering.separate(toward_deg=[(-135, 20)], all_channels=True).sources
    assert qualities_db([source], rendering.images[1:]) > 13


@pytest.mark.parametrize("count", [1, 3])
def test_a_given_count_holds(head, count):
    assert len(scene_of(head, TALKERS_DEG[:2]).separate(count=count).sources) == count


@pytest.mark.parametrize(
    "options", [{"filter": "mvdr"}, {"filter": "mvdr-ban"}, {"filter": "mask"}, {"dereverberate": True}]
)
def test_other_filters_separate_too(head, options):
    rendering = scene_of(head, TALKERS_DEG[:2])
    sources = rendering.separate(**options).sources
    assert min(si_sdr_db(source.audio, rendering.image_of(source)[:, 0]) for source in sources) > 5


def test_details_hold_masks_and_the_evidence_for_each_direction(head):
    rendering = scene_of(head, TALKERS_DEG[:1])
    for details in (rendering.separate(details=True).details, rendering.locate(details=True).details):
        assert details.masks.shape == (1, len(details.times_s), len(details.frequencies_hz))
        assert details.spectrum_directions_deg[details.spectrum.argmax()] == pytest.approx(TALKERS_DEG[0], abs=1)


@pytest.mark.parametrize("options", [{}, {"method": "sscl", "count": 3}])
def test_threads_and_level_change_nothing(head, options):
    audio = scene_of(head, TALKERS_DEG[:3]).audio
    one, other = (barnowl.separate(audio * gain, RATE, head, threads=n, **options) for gain, n in ((1, 1), (2**-12, 2)))
    for first, second in zip(one.sources, other.sources, strict=True):
        np.testing.assert_array_equal(first.audio, second.audio * 2**12)


@pytest.mark.parametrize(
    "options", [{}, {"count": 2}, {"method": "sscl", "count": 2}, {"method": "sscl-literal", "count": 4}]
)
@pytest.mark.parametrize("kind", ["short", "tone", "click", "hiss", "half silent"])
def test_odd_sounds_give_finite_results(head, kind, options):
    audio = {
        "short": heard(speech(0, 0.3, RATE), (40, 0)),
        "tone": heard(np.sin(np.arange(RATE) * 0.3), (40, 0)),
        "click": heard(np.eye(1, RATE, RATE // 2)[0], (40, 0)),
        "hiss": hiss(1),
        "half silent": heard(placed(speech(0, 0.5, RATE), 1.0, 1.5, RATE), (40, 0)),
    }[kind]
    sources = barnowl.separate(audio, RATE, head, **options).sources
    assert len(sources) == options.get("count", len(sources))
    assert all(np.isfinite([*source.audio, source.level_db, source.confidence]).all() for source in sources)


@pytest.mark.parametrize(("person", "options"), [(0, {}), (3, {}), (0, {"method": "sscl", "count": 2})])
def test_a_long_recording_keeps_each_talker_whole(head, person, options):
    rendering = scene_of(head, TALKERS_DEG[:2], duration_s=32.0, person=person, rate=16_000)
    sources = rendering.separate(all_channels=True, **options).sources
    assert len(sources) == 2 and qualities_db(sources, rendering.images).min() > 13


def test_the_command_takes_a_sofa_file(head, head_file, tmp_path):
    soundfile.write(tmp_path / "ears.wav", scene_of(head, TALKERS_DEG[:2]).audio, RATE)
    command = "separate", tmp_path / "ears.wav", "--array", head_file, "--all-channels", "-o", tmp_path / "out"
    subprocess.run([sys.executable, "-m", "barnowl", *command], check=True, capture_output=True)
    sources = json.loads((tmp_path / "out/scene.json").read_text())["sources"]
    assert sorted(round(source["azimuth_deg"]) for source in sources) == [-135, 40]
    assert soundfile.info(tmp_path / "out/source-1.wav").channels == 2


# SSCL


@pytest.mark.parametrize(
    ("method", "count", "least_db"), [("sscl", 1, 30), ("sscl", 2, 20), ("sscl-literal", 2, 20), ("sscl", 3, 10)]
)
def test_sscl_places_and_separates(head, method, count, least_db):
    rendering = scene_of(head, TALKERS_DEG[:count], snr_db=80.0, rate=16_000)
    sources = rendering.separate(method=method, count=count, all_channels=True).sources
    assert errors_deg(sources, TALKERS_DEG[:count]).max() < 2
    assert qualities_db(sources, rendering.images).mean() > least_db


def test_the_repairs_carry_sscl_through_a_fans_noise(head):
    audio = scene_of(head, TALKERS_DEG[:2]).audio + heard(rush(2.5, 0, RATE), (0, 0)) / 10
    repaired, literal = (barnowl.locate(audio, RATE, head, method=m, count=2).sources for m in ("sscl", "sscl-literal"))
    assert errors_deg(repaired, TALKERS_DEG[:2]).max() < 2 < errors_deg(literal, TALKERS_DEG[:2]).max()


def test_sscl_refuses_what_it_cannot_serve(head):
    rendering = scene_of(head, TALKERS_DEG[:2])
    for call, cause in (
        (lambda: rendering.locate(method="sscl"), "needs the number of sources"),
        (lambda: rendering.separate(method="sscl", count=2, filter="mvdr"), "no option filter"),
        (lambda: render(ring(4), [0]).locate(method="sscl", count=1), "needs a head"),
        (lambda: barnowl.Stream(head, RATE, method="sscl", count=2), "whole recording"),
    ):
        with pytest.raises(barnowl.InputError, match=cause):
            call()


def test_each_prototype_takes_one_cluster():
    rng, centres = np.random.default_rng(0), np.array([[0.8, 0.6, 0], [0.6, 0, -0.8], [0.6, -0.8, 0]])
    samples = centres[rng.integers(3, size=(20, 300))] + rng.normal(0, 0.003, (20, 300, 3))
    prototypes, sizes, variances = learn_prototypes(samples, np.array([0] + [300] * 19), 5)
    assert not sizes[0].any() and (sizes[1:].sum(1) == 300).all()
    assert np.median(np.linalg.norm(prototypes[1:, :, None] - centres, axis=3).min(1)) < 0.01
    assert np.median(variances[sizes > 30]) < 1e-4


# Streams


def tracks_of(updates):
    tracks = {}
    for update in updates:
        for source in update.sources:
            tracks.setdefault(source.id, []).append(source)
    return tracks


def test_a_stream_tracks_and_separates_whatever_the_blocks(head):
    rendering = scene_of(head, TALKERS_DEG[:2])
    runs = []
    for size in (len(rendering.audio), 333):
        stream = barnowl.Stream(head, RATE, all_channels=True)
        stream.warm_up()
        blocks = np.split(rendering.audio, range(size, len(rendering.audio), size))
        tracks = tracks_of([update for block in blocks for update in stream.push(block)] + stream.flush())
        runs.append([np.concatenate([piece.audio for piece in track]) for track in tracks.values()])
    assert errors_deg([track[-1] for track in tracks.values()], TALKERS_DEG[:2]).max() < 4 and len(tracks) == 2
    for track, audio, again in zip(tracks.values(), *runs, strict=True):
        np.testing.assert_array_equal(audio, again)
        assert track[-1].ambiguity == "none"
        assert si_sdr_db(audio.ravel(), rendering.image_of(track[-1])[track[0].start_sample :].ravel()) > 8


def test_a_talker_who_returns_has_the_old_id(head):
    turns = [(0, 0.2, (40, 0)), (1, 2.5, (-135, 20)), (0, 8.0, (40, 0))]
    audio = hiss(9.5) + sum(heard(placed(speech(k, 1.5, RATE), at_s, 9.5, RATE), pair) for k, at_s, pair in turns)
    events = [event for update in barnowl.Stream(head, RATE, audio=False).push(audio) for event in update.events]
    assert [(event.kind, event.id) for event in events if event.kind in ("appear", "leave")] == [
        *(("appear", 1), ("appear", 2), ("leave", 1), ("leave", 2), ("appear", 1))
    ]


def test_a_walker_keeps_one_track(head):
    audio = moving(speech(0, 4, RATE), lambda time_s: 20 * time_s - 40) + hiss(4)
    (track,) = tracks_of(barnowl.Stream(head, RATE, audio=False).push(audio)).values()
    assert track[0].azimuth_deg < -25 and errors_deg(track[-1:], [(38, 0)]) < 10


def test_a_turning_head_holds_a_talker_still_in_the_world(head):
    audio, updates = moving(speech(0, 4, RATE), lambda time_s: 150 - 45 * time_s) + hiss(4), []
    stream = barnowl.Stream(head, RATE, audio=False)
    for end in range(480, len(audio), 480):
        updates += stream.push(
            audio[end - 480 : end], Rotation.from_euler("z", 45 * end / RATE, degrees=True).as_quat()
        )
    (track,) = tracks_of(updates).values()
    assert max(errors_deg([source], [(150, 0)]) for source in track[len(track) // 2 :]) < 10


def test_no_track_is_born_while_the_motors_run(head):
    updates = barnowl.Stream(head, RATE).push(scene_of(head, TALKERS_DEG[:1]).audio, motors=True)
    assert updates and not tracks_of(updates)


# Kernels, against their equations


@pytest.mark.parametrize("count", [101, 4000])
def test_gains_and_mean_likelihoods(count):
    rng = np.random.default_rng(0)
    table, bins = rng.standard_normal((20, 3, 1024)), rng.integers(20, size=count).astype(np.int32)
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    balances = table[bins, :, 700] + rng.normal(0, 0.3, (count, 3))
    balances = (balances / np.linalg.norm(balances, axis=1, keepdims=True)).astype(np.float32)
    odds = rng.uniform(0, 2, count).astype(np.float32)
    likelihoods = 0.02 * 1.02 / (0.02 + (1 - np.einsum("ni,nid->nd", balances, table[bins])) / 2) ** 2
    expected, found = np.log1p(odds[:, None] * likelihoods).sum(0), gains(prepare(table), bins, balances, odds, 0.02)
    assert found.argmax() == 700 and found[700] == pytest.approx(expected[700], rel=1e-4)
    np.testing.assert_allclose(found, expected, rtol=1e-4 if count < 1000 else 0.25)
    np.testing.assert_allclose(mean_likelihoods(prepare(table), bins, balances, 0.02), likelihoods.mean(1), rtol=1e-4)


def test_the_wiener_kernels():
    rng, (sources, frames, bins) = np.random.default_rng(0), (3, 40, 21)

    def packed(matrices):
        parts = matrices[..., 0, 0].real, matrices[..., 1, 1].real, matrices[..., 0, 1].real, matrices[..., 0, 1].imag
        return np.stack(parts, axis=-2).astype(np.float32)

    x, roots = (rng.standard_normal((*shape, 2)) @ [1, 1j] for shape in ((frames, bins, 2), (sources + 1, bins, 2, 2)))
    covariances, powers = roots @ roots.conj().swapaxes(2, 3), rng.uniform(0.1, 1, (sources, frames, bins))
    inverse = np.linalg.inv(np.einsum("ktf,kfij->tfij", powers, covariances[:-1]) + covariances[-1])
    y = np.einsum("tfij,tfj->tfi", inverse, x)
    outer = y[..., None] * y[..., None, :].conj()
    above, below = (np.einsum("kfij,tfji->ktf", covariances[:-1], term).real for term in (outer, inverse))
    ears = np.ascontiguousarray(x.view(float).swapaxes(1, 2), np.float32)
    arguments = ears, powers.astype(np.float32), packed(covariances), (0.0, 0.0)

    improved, sums = improved_powers(*arguments, True)
    np.testing.assert_allclose(improved, powers * np.sqrt(above / below), rtol=1e-3)
    expected = np.stack([packed(np.einsum("ktf,tfij->kfij", powers, term)) for term in (outer, inverse)], axis=1)
    np.testing.assert_allclose(sums, expected, atol=1e-3)
    np.testing.assert_allclose(
        images(*arguments), np.einsum("ktf,kfij,tfj->kitf", powers, covariances[:-1], y), atol=1e-4
    )
