"""The shortcuts that the default method takes for many microphones and for a wide band."""

import functools

import array_api_strict as strict
import numpy as np
import pytest
from rendering import ring, si_sdr_db, speech
from scipy.signal import oaconvolve
from sounds import RATE, at_level, mixed, toward

from barnowl.conditioning.subspace import Subspace
from barnowl.kernels.bands import prepare, restore
from barnowl.kernels.regression import predict
from barnowl.kernels.tensors import to_host
from barnowl.lab.room import room_responses
from barnowl.methods import extraction

MICS = ring(19)

on_both = pytest.mark.parametrize("library", [np.asarray, strict.asarray], ids=["kernels", "twins"])


def noise(rng, *shape):
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


@on_both
def test_groups_give_the_subspace_of_the_whole_array(library):
    rng = np.random.default_rng(0)
    sources = np.einsum("tsf,smf->tmf", noise(rng, 200, 3, 11), noise(rng, 3, 20, 11))
    spectra = sources + 0.1 * noise(rng, 200, 20, 11)
    whole = Subspace.of(prepare(spectra), 3)
    found = Subspace.of_groups((library(part.copy()) for part in np.split(spectra, [2, 9], axis=1)), 3)
    points = to_host(restore(found.points))
    np.testing.assert_allclose(points, np.einsum("dmf,tmf->tdf", to_host(found.forward), spectra), atol=1e-4)
    back = np.einsum("mdf,tdf->tmf", to_host(found.back), points)
    assert np.std(back - sources) < 0.5 * np.std(spectra - sources)  # 3 of the noise's 20 dimensions are left
    for name in ("power", "floor", "bin_power"):
        np.testing.assert_allclose(to_host(getattr(found, name)), getattr(whole, name), rtol=0.02)


@on_both
def test_the_bins_past_the_full_ones_have_half_the_taps(library):
    rng = np.random.default_rng(1)
    given = noise(rng, 60, 2, 37), noise(rng, 60, 3, 37), np.float32(rng.uniform(0.1, 3, (60, 37)))
    found = to_host(restore(predict(*(prepare(library(x)) for x in given), 2, 5, full_bins=3)))
    full, half = (restore(predict(*map(prepare, given), 2, taps)) for taps in (5, 3))
    np.testing.assert_allclose(found, np.concatenate([full[..., :16], half[..., 16:]], axis=-1), atol=1e-3)


@functools.cache
def in_a_room():
    def image(number, azimuth_deg):
        dry, response = (
            speech(number, 3.0),
            room_responses(MICS, toward(azimuth_deg, 10) * 1.5, (6, 5, 3), 0.3, RATE, 343),
        )
        return at_level(oaconvolve(dry[:, None], response, axes=0)[: len(dry)])

    return mixed(MICS, {40: image(0, 40), -100: image(1, -100)})


@pytest.mark.parametrize(
    "options",
    [{}, {"filter": "mask"}, {"dereverberate": True}, {"noise": np.random.default_rng(2).normal(0, 1e-4, (RATE, 19))}],
    ids=lambda options: "".join(options),
)
def test_a_large_array_separates_at_every_microphone_as_well_as_without_shortcuts(options, monkeypatch):
    def qualities_db():
        sources = in_a_room().separate(all_channels=True, **options).sources
        assert [source.audio.shape[1] for source in sources] == [len(MICS)] * 2
        return np.mean([[si_sdr_db(s.audio[:, m], in_a_room().image_of(s)[:, m]) for m in (0, -1)] for s in sources], 0)

    found_db = qualities_db()
    monkeypatch.setattr(extraction, "_GROUP_MICS", len(MICS))
    monkeypatch.setattr(extraction, "MOST_VOTING_MICS", len(MICS))
    assert found_db.min() > 5 and found_db == pytest.approx(qualities_db(), abs=0.7)
