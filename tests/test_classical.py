"""SRP-PHAT and MUSIC, against pyroomacoustics' and against the truth."""

import functools
from dataclasses import replace

import array_api_strict as strict
import numpy as np
import pyroomacoustics
import pytest
from rendering import azimuth_errors_deg, line, plane_wave, render, ring, si_sdr_db, speech

import barnowl
from barnowl.arrays.directions import far_places, unit_vectors
from barnowl.arrays.tabulated import Tabulated
from barnowl.conditioning.recording import condition
from barnowl.lab.simulate import simulate
from barnowl.localization.srp_phat import srp_phat_spectrum
from barnowl.methods.classical import classical
from barnowl.methods.finding import Request
from barnowl.stft import Stft

RATE = 16_000
STFT = Stft(RATE, 256, 2)
each_method = pytest.mark.parametrize("method", ["srp-phat", "music"])


@functools.cache
def two_talkers():
    return render(ring(6), [42, -179], snr_db=15)


@functools.cache
def three_talkers():
    return render(ring(8), [10, 130, -110], snr_db=15)


def peer(name, rendering, count):
    """pyroomacoustics' localizer, run on every degree from 0 and on the same band."""
    found = pyroomacoustics.doa.algorithms[name](
        rendering.array.positions_m.T, RATE, STFT.size, num_src=count, azimuth=np.radians(np.arange(360))
    )
    spectra = STFT.analyze(np.ascontiguousarray(rendering.audio.T - rendering.audio.mean(0)[:, None]))
    found.locate_sources(spectra.transpose(1, 2, 0), freq_bins=np.arange(16, STFT.bins_up_to(7440)))
    return found


def test_the_srp_phat_spectrum_is_that_of_pyroomacoustics():
    """Theirs counts each pair twice, and each microphone with itself."""
    details = two_talkers().locate(method="srp-phat", count=2, details=True).details
    np.testing.assert_allclose(details.spectrum_directions_deg[:181, 0], np.arange(181), atol=1e-6)
    np.testing.assert_allclose(2 * details.spectrum + 6 / 15, peer("SRP", two_talkers(), 2).grid.values, atol=1e-3)


@pytest.mark.parametrize(("method", "name"), [("srp-phat", "SRP"), ("music", "MUSIC")])
@pytest.mark.parametrize("azimuths_deg", [[-73], [42, -179], [10, 100, -120]])
def test_the_directions_are_those_of_pyroomacoustics(method, name, azimuths_deg):
    """The two MUSICs weigh their bins differently, which may move a peak by a step of the grid or two."""
    rendering, count = render(ring(8), azimuths_deg, snr_db=15), len(azimuths_deg)
    scene = rendering.locate(method=method, count=count)
    assert len(scene.sources) == count
    assert all(source.audio is None and source.confidence > 0.5 for source in scene.sources)
    assert azimuth_errors_deg(scene, azimuths_deg).max() < (2.1 if method == "music" else 7)  # wide lobes pull
    theirs_deg = np.degrees(peer(name, rendering, count).azimuth_recon)
    assert azimuth_errors_deg(scene, theirs_deg).max() < (2.1 if method == "music" else 1e-3)


def test_srp_phat_is_one_toward_a_plane_wave_whatever_the_gains_and_the_silence():
    steering = barnowl.Array.from_positions(ring(4)).response.steering(far_places(unit_vectors([30])), np.r_[1e3, 3e3])
    gains = np.float32([1, 3, 0.2, 1])[:, None]
    spectra = np.concatenate([2j * steering * gains, 0 * steering])
    assert srp_phat_spectrum(spectra, steering / gains) == pytest.approx([1], abs=1e-5)
    assert srp_phat_spectrum(0 * spectra, steering) == [0]


@each_method
def test_the_audio_is_the_default_methods_toward_the_directions_found(method):
    rendering = two_talkers()
    scene = rendering.separate(method=method, count=2, filter="mvdr")
    toward = rendering.separate(toward_deg=[source.azimuth_deg for source in scene.sources], filter="mvdr")
    for source, twin in zip(scene.sources, toward.sources, strict=True):
        assert si_sdr_db(source.audio, twin.audio) > 40
        assert si_sdr_db(source.audio, rendering.image_of(source)[:, 0]) > 10


@each_method
@pytest.mark.parametrize(
    ("positions_m", "rate"),
    [(line(4), 16_000), (line(2, 0.1), 8000), (ring(4), 48_000), (np.r_[ring(3), [[0, 0, 0.05]]], 16_000)],
    ids=["line", "pair", "48-kHz", "solid"],
)
def test_other_arrays_and_rates(method, positions_m, rate):
    scene = render(positions_m, [62], rate=rate, duration_s=0.7).locate(method=method, count=1)
    assert azimuth_errors_deg(scene, [62]) < 1.1


@each_method
def test_a_tabulated_array_gives_what_its_positions_give(method):
    directions, frequencies_hz = unit_vectors(np.arange(0, 360, 5)), np.linspace(0, 8000, 201)
    transfer = two_talkers().array.response.steering(far_places(directions), frequencies_hz)
    array = barnowl.Array(Tabulated(directions, frequencies_hz, transfer * np.exp(-0.02j * frequencies_hz)))
    scene = replace(two_talkers(), array=array).separate(method=method, count=2)
    expected_deg = [source.azimuth_deg for source in two_talkers().locate(method=method, count=2).sources]
    assert azimuth_errors_deg(scene, expected_deg).max() < 1.1


@each_method
def test_a_head_leaves_front_and_back_open(method, head):
    voice = np.fft.rfft(speech(0, 1.0))
    transfer = head.response.steering(far_places(unit_vectors([30])), np.fft.rfftfreq(RATE, 1 / RATE))[0]
    (source,) = barnowl.separate(np.fft.irfft(voice * transfer).T, RATE, head, method=method, count=1).sources
    assert min(abs(source.azimuth_deg - 30), abs(source.azimuth_deg - 150)) < 6
    assert source.ambiguity == "front-back"
    with pytest.raises(barnowl.InputError, match="CPU only"):
        barnowl.locate(np.zeros((RATE, 2)), RATE, head, method=method, count=1, gpu=True)


@each_method
def test_noise_alone_gives_sources_without_confidence(method):
    scene = render(ring(4), []).locate(method=method, count=2)
    assert len(scene.sources) == 2
    assert max(source.confidence for source in scene.sources) < 0.2


@each_method
def test_a_side_lobe_has_no_confidence(method):
    talker, lobe = render(ring(4), [40]).locate(method=method, count=2).sources
    assert talker.confidence > 0.5 > lobe.confidence


def test_two_spikes_on_one_lobe_are_not_two_talkers():
    array = barnowl.load_array("respeaker-usb")
    room = simulate(array, sources=[40, -100])
    scene = barnowl.locate(room.mixture[8000:48000], RATE, array, method="music", count=2)
    assert azimuth_errors_deg(scene, [40, -100]).max() < 15  # near enough for the audio to be that talker's


@each_method
@pytest.mark.parametrize("azimuth_deg", [10, 130, -110])
def test_the_count_is_of_the_sources_in_the_sectors(method, azimuth_deg):
    rendering = three_talkers()
    array = rendering.array.within(barnowl.Sector((azimuth_deg - 30, azimuth_deg + 30)))
    (source,) = replace(rendering, array=array).locate(method=method, count=1).sources
    assert source.azimuth_deg == pytest.approx(azimuth_deg, abs=7)


def test_music_goes_on_with_fewer_working_microphones_than_sources():
    rendering = render(ring(4), [42, -100, 170])
    scene = replace(rendering, audio=rendering.audio * [1, 1, 1, 0]).locate(method="music", count=3, details=True)
    assert (len(scene.sources), scene.details.subspace_size) == (3, 2)


@each_method
def test_a_recording_of_several_windows(method):
    audio = sum(plane_wave(speech(k, 32, 8000), ring(4, 0.1), a, rate=8000) for k, a in enumerate([42, -100]))
    audio += 1e-3 * np.random.default_rng(0).standard_normal(audio.shape)
    scene = barnowl.locate(audio, 8000, barnowl.Array.from_positions(ring(4, 0.1)), method=method, count=2)
    assert len(scene.sources) == 2
    assert azimuth_errors_deg(scene, [42, -100]).max() < 5


@each_method
def test_what_they_cannot_do_is_refused(method):
    rendering = two_talkers()
    for call, cause in (
        (lambda: rendering.locate(method=method), "needs the number of sources"),
        (lambda: rendering.separate(method=method, toward_deg=[40]), "only finds directions"),
        (lambda: rendering.locate(method=method, count=1, noise=rendering.audio), "no use for a noise sample"),
        (lambda: barnowl.Stream(rendering.array, RATE, method=method), "whole recording"),
        (lambda: barnowl.Stream(rendering.array, RATE, method=method, count=2), "whole recording"),
        (lambda: rendering.locate(method="music", count=6), "more microphones than sources"),
    ):
        with pytest.raises(barnowl.InputError, match=cause):
            call()


@each_method
def test_the_recipe_runs_on_array_api_strict(method):
    rendering = render(ring(4), [40, -100], rate=8000, duration_s=0.5, snr_db=15)
    recording, options = condition(rendering.audio, 8000, rendering.array), barnowl.Options(method=method, count=2)
    request = Request(recording=recording, options=options, with_audio=False, progress=lambda *_: None)
    expected = classical(request)
    found = classical(replace(request, recording=replace(recording, signals=strict.asarray(recording.signals))))
    np.testing.assert_array_equal(found.places, expected.places)
    np.testing.assert_allclose(found.confidence, expected.confidence, rtol=1e-3)
