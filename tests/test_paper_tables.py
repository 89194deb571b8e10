"""The scoring and the home-made baselines behind docs/paper-tables.md."""

import importlib
import math
from pathlib import Path

import numpy as np
import pytest
import soundfile
from rendering import speech

pytest.importorskip("pesq")


@pytest.fixture
def part(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return lambda name: importlib.import_module(f"paper.{name}")


def test_pesq_is_on_the_raw_scale(part):
    voice = speech(0, 2.0)
    assert part("scoring").raw_pesq(voice, voice) == pytest.approx(4.5, abs=1e-3)  # its MOS-LQO is 4.55


def test_a_direction_is_correct_only_once_and_round_the_circle(part):
    assert part("scoring").f_precision_recall([179, -178, 40], [-179, 46]) == pytest.approx((2 / 5, 1 / 3, 1 / 2))
    assert part("scoring").f_precision_recall([], [10]) == (0, 0, 0)


def test_the_threshold_is_one_for_all_scenes(part):
    records = [
        {"azimuths_deg": [0, 90, 180], "heights": [10, 9, 2], "true_deg": [0, 90]},
        {"azimuths_deg": [0, 90], "heights": [1, 0.3], "true_deg": [0]},
    ]
    assert [record["azimuths_deg"] for record in part("localizers").at_best_threshold(records)] == [[0, 90], [0]]


def test_a_missed_talker_counts_against_the_median(part):
    records = [{"pesq": [3.0, 1.0]}, {"pesq": [4.0, -math.inf]}, {"pesq": [3.0, 3.0]}]
    assert part("figures").median(records, "pesq") == (2.0, -math.inf, 3.0)


def test_the_cacgmm_follows_its_equations(part):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((60, 3, 5, 2)) @ [1, 1j]
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    start = rng.dirichlet(np.ones(2), (60, 5)).transpose(2, 0, 1)
    z, forms = start, 1
    for _ in range(4):
        shapes = np.einsum("ktf,tif,tjf->kfij", z / forms / z.sum(1, keepdims=True), x, x.conj())
        forms = np.einsum("tif,kfij,tjf->ktf", x.conj(), np.linalg.inv(shapes), x).real
        odds = z.mean(1, keepdims=True) / np.linalg.det(shapes).real[:, None] / forms**3
        z = odds / odds.sum(0)
    np.testing.assert_allclose(part("blind").cacgmm_masks(np.complex64(x), np.float32(start), 3), z, atol=2e-3)


def test_shuffled_bins_are_aligned(part):
    rng = np.random.default_rng(0)
    courses = rng.dirichlet(np.ones(4), 50).T
    masks = part("blind").aligned(np.stack([rng.permutation(courses) for _ in range(30)], axis=2))
    assert np.ptp(masks, axis=2).max() == 0


def test_a_run_goes_on_where_it_stopped(part, tmp_path, monkeypatch):
    for talker in range(3):
        (tmp_path / "speech" / str(talker)).mkdir(parents=True)
        soundfile.write(tmp_path / "speech" / str(talker) / "a.wav", speech(talker, 1.0), 16_000)
    counts, runs = [], part("runs")

    def oracle(scene):
        counts.append(len(scene.images))
        return part("scoring").Output(scene.azimuths_deg.tolist())

    monkeypatch.setitem(runs.METHODS, "auto", oracle)
    for scene_count in (1, 2):
        (results := runs.Results(tmp_path / "cache", tmp_path / "speech")).complete([4], ["auto"], scene_count)
    assert counts == [1, 2]
    assert part("figures").localization(list(results.records(4, "auto", 9).values()))[0] == (1, 1, 1)
