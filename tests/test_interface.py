"""What `separate` and `locate` promise, whatever the method."""

import dataclasses
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
from rendering import azimuth_errors_deg, line, plane_wave, render, ring, si_sdr_db, speech

import barnowl
from barnowl import InputError

ONE = render(ring(4), [40], duration_s=1.0)
TWO = render(ring(4), [40, -100], gains_db=[-4, 0])
AUDIO, RATE, ARRAY = ONE.audio, ONE.rate, ONE.array


@pytest.fixture(params=["auto", "music-cgmm"], scope="module")
def method(request):
    return request.param


@pytest.fixture(scope="module")
def one_talker(method):
    return ONE.separate(method=method)


@pytest.fixture(scope="module")
def two_talkers(method):
    return TWO.separate(method=method, details=True)


def changed(audio, where, values):
    audio = audio.copy()
    audio[where] = values
    return audio


def gain_db(estimate, reference):
    return 20 * np.log10(estimate.std(dtype=np.float64) / reference.std(dtype=np.float64))


def assert_recovered(rendering, scene, least_db=10):
    """Every talker and no other, at the length, level and timing with which the reference microphone heard it."""
    assert len(scene.sources) == len(rendering.azimuths_deg)
    assert azimuth_errors_deg(scene, rendering.azimuths_deg).max() <= 5
    for source in scene.sources:
        image = rendering.image_of(source)[:, scene.reference_mic]
        assert (source.audio.shape, source.audio.dtype) == (image.shape, np.float32)
        assert si_sdr_db(source.audio, image) > least_db
        assert abs(gain_db(source.audio, image)) < 1.5
        assert scipy.signal.correlate(source.audio, image).argmax() == len(image) - 1


def assert_finite(scene):
    for source in scene.sources:
        assert np.isfinite([source.azimuth_deg, source.elevation_deg, source.level_db, source.confidence]).all()
        assert np.isfinite(source.audio).all()


BAD_AUDIO = {
    "too few channels": (AUDIO[:, :3], "3 channels.* 4 microphones"),
    "too many channels": (np.tile(AUDIO, 2), "8 channels.* 4 microphones.*`channels`"),
    "mono": (AUDIO[:, 0], "1 channel,"),
    "transposed": (AUDIO.T, "transposed"),
    "three axes": (AUDIO[None], r"shape \(1, 16000, 4\)"),
    "NaN": (changed(AUDIO, (8000, 2), np.nan), r"NaN.* 0\.500 s on microphone 2"),
    "infinite": (changed(AUDIO, (0, 1), -np.inf), "infinite.* microphone 1"),
    "beyond float32": (AUDIO.astype(np.float64) * 1e60, "large"),
    "empty": (AUDIO[:0], "empty"),
    "empty list": ([], "empty"),
    "too short": (AUDIO[:1600], r"too short: 0\.1 s"),
    "complex": (AUDIO.astype(np.complex64), "complex64"),
    "a path": ("talk.wav", "separate_file"),
    "None": (None, "expected integers or real floats"),
    "ragged": ([[0.0] * 4, [0.0] * 3], "differ in length"),
}


@pytest.mark.parametrize("entry", [barnowl.separate, barnowl.locate])
@pytest.mark.parametrize("case", BAD_AUDIO)
def test_bad_audio_is_refused_by_its_cause(method, entry, case):
    audio, cause = BAD_AUDIO[case]
    with pytest.raises(InputError, match=cause):
        entry(audio, RATE, ARRAY, method=method)


@pytest.mark.parametrize("rate", [0, -16_000, 16, 7999, 96_001, 16_000.5, np.nan, "16000", None])
def test_a_bad_rate_is_refused(method, rate):
    with pytest.raises(InputError, match="sample rate"):
        barnowl.separate(AUDIO, rate, ARRAY, method=method)


def test_a_bad_array_is_refused(method):
    with pytest.raises(InputError, match=r"ndarray.*from_positions"):
        barnowl.separate(AUDIO, RATE, ring(4), method=method)
    with pytest.raises(InputError, match=r"4 channels.* channel 4"):
        barnowl.separate(AUDIO, RATE, barnowl.Array.from_positions(ring(4), channels=[1, 2, 3, 4]), method=method)
    with pytest.raises(InputError, match="0 and 3 are coincident"):
        barnowl.separate(AUDIO, RATE, barnowl.Array.from_positions(ring(4)[[0, 1, 2, 0]]), method=method)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "cgmm"}, "method 'cgmm'.*music-cgmm"),
        ({"filter": "wiener?"}, "filter 'wiener.*mvdr"),
        ({"cuont": 2}, "no option 'cuont'.*count"),
        ({"count": 0}, "count is 0"),
        ({"count": 9}, "count is 9"),
        ({"count": 1.5}, r"count is 1\.5"),
        ({"threads": 0}, "threads is 0"),
        ({"all_channels": "yes"}, "all_channels is 'yes'"),
        ({"toward_deg": []}, "0 directions"),
        ({"toward_deg": [np.nan]}, "direction nan"),
        ({"toward_deg": [(30, 120)]}, "elevation"),
        ({"toward_deg": [30, 120], "count": 1}, "count is 1 but 2 directions"),
    ],
)
def test_a_bad_option_is_refused(method, options, cause):
    with pytest.raises(InputError, match=cause):
        ONE.separate(**{"method": method} | options)


def test_an_input_error_is_a_value_error():
    assert issubclass(InputError, ValueError)


@pytest.mark.parametrize("value", [np.float32(0), np.float64(0.3), np.int16(0), np.uint8(128)], ids=repr)
@pytest.mark.parametrize("count", [None, 2])
def test_silence_gives_no_sources(method, value, count):
    scene = barnowl.separate(np.full((RATE, 4), value), RATE, ARRAY, method=method, count=count)
    assert (scene.sources, scene.warnings, scene.duration_s) == ((), (), 1.0)


@pytest.mark.parametrize("mics", [2, 3, 4, 8])
def test_noise_alone_gives_no_sources(method, mics):
    assert render(ring(mics), [], duration_s=1.0).separate(method=method).sources == ()


def test_digital_silence_round_the_talkers_does_no_harm(method):
    """It fills most of the recording, as after a noise gate or padding to a fixed length."""
    padding = (RATE, RATE), (0, 0)
    padded = replace(TWO, audio=np.pad(TWO.audio, padding), images=np.pad(TWO.images, ((0, 0), *padding)))
    assert_recovered(padded, padded.separate(method=method))


@pytest.mark.parametrize(
    ("mic", "signal", "warning"),
    [
        pytest.param(2, 0.0, "Microphone 2 is dead", id="zero"),
        pytest.param(0, 0.25, "Microphone 0 is dead", id="reference-stuck"),
        pytest.param(1, 1e-5 * np.random.default_rng(0).standard_normal(RATE), "Microphone 1 is dead", id="hiss"),
        pytest.param(3, AUDIO[:, 1], "Microphone 3 is an exact duplicate of microphone 1", id="duplicate"),
    ],
)
def test_a_faulty_channel_is_named_and_left_out(method, mic, signal, warning):
    scene = replace(ONE, audio=changed(AUDIO, np.s_[:, mic], signal)).separate(method=method)
    assert len(scene.warnings) == 1 and warning in scene.warnings[0]
    assert scene.reference_mic == (1 if mic == 0 else 0)
    assert_recovered(ONE, scene)


@pytest.mark.parametrize("audio", [AUDIO * [0, 0, 1, 0], AUDIO[:, [0, 0, 0, 0]]], ids=["dead", "duplicates"])
def test_one_working_microphone_gives_a_warning_and_no_sources(method, audio):
    scene = barnowl.separate(audio, RATE, ARRAY, method=method)
    assert scene.sources == ()
    assert "Only one microphone" in scene.warnings[-1]


AWKWARD_AUDIO = {
    "scaled copies": AUDIO[:, :1] * [1, 0.5, -1, 2],
    "a channel that dies": changed(AUDIO, np.s_[RATE // 4 :, 1], 0),
    "one click": changed(np.zeros_like(AUDIO), 5000, [1, 0.9, 0.8, 0.7]),
    "a pure tone": np.sin(2 * np.pi * 1000 * np.arange(RATE)[:, None] / RATE + [0, 0.5, 1, 0.5001]),
    "clipped": np.sign(AUDIO),
    "no noise": ONE.images[0],
    "the shortest": AUDIO[: RATE // 4],
}


@pytest.mark.parametrize("case", AWKWARD_AUDIO)
def test_awkward_audio_gives_finite_results(method, case):
    audio = AWKWARD_AUDIO[case]
    scene = barnowl.separate(audio, RATE, ARRAY, method=method, toward_deg=[40, -100])
    assert len(scene.sources) == 2
    assert_finite(scene)
    assert max(np.abs(source.audio).max() for source in scene.sources) < 3 * np.abs(audio).max()
    assert_finite(barnowl.separate(audio, RATE, ARRAY, method=method))


@pytest.mark.parametrize(
    ("dtype", "full_scale", "zero"),
    [(np.int16, 2**15, 0), (">i2", 2**15, 0), (np.int32, 2**31, 0), (np.uint8, 2**7, 128), (np.float64, 1, 0)],
)
def test_integers_are_scaled_to_one(method, dtype, full_scale, zero):
    loud = replace(ONE, images=ONE.images * 4)  # so that eight bits are enough
    samples = AUDIO.astype(np.float64) * 4 * full_scale + zero
    samples = (samples if full_scale == 1 else samples.round()).astype(dtype)
    assert_recovered(loud, barnowl.separate(samples, RATE, ARRAY, method=method))


@pytest.mark.parametrize("gain", [2.0**-80, 2.0**80])
def test_the_level_changes_only_the_level(method, one_talker, gain):
    (source,) = barnowl.separate(AUDIO * gain, RATE, ARRAY, method=method).sources
    assert source.azimuth_deg == pytest.approx(one_talker.sources[0].azimuth_deg)
    np.testing.assert_allclose(source.audio / gain, one_talker.sources[0].audio, atol=1e-5)


def test_an_offset_on_each_channel_does_no_harm(method):
    assert_recovered(ONE, barnowl.separate(AUDIO + np.array([0.5, -0.2, 0.1, 0]), RATE, ARRAY, method=method))


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000, 96_000])
def test_every_rate_gives_audio_at_that_rate(method, rate):
    rendering = render(ring(4), [40, -100], rate=rate, duration_s=1.003)
    scene = rendering.separate(method=method)
    assert (scene.sample_rate, scene.duration_s) == (rate, len(rendering.audio) / rate)
    assert_recovered(rendering, scene)


def test_the_band_above_8_khz_is_kept(method):
    rendering = render(ring(4), [40], rate=48_000, duration_s=1.0)
    carrier = np.cos(2 * np.pi * 16_000 * np.arange(48_000) / 48_000)
    high = plane_wave(0.3 * speech(0, 1.0, 48_000) * carrier, ring(4), 40, rate=48_000)
    (source,) = barnowl.separate(rendering.audio + high, 48_000, rendering.array, method=method).sources
    above = scipy.signal.butter(8, 10_000, "highpass", fs=48_000, output="sos")
    found, expected = scipy.signal.sosfilt(above, [source.audio, high[:, 0]])
    assert si_sdr_db(found, expected) > 10
    assert abs(gain_db(found, expected)) < 1.5


@pytest.mark.parametrize(
    ("positions_m", "ambiguity"),
    [
        pytest.param(line(2, 0.05), "cone", id="2"),
        pytest.param(0.025 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]), "none", id="tetrahedron"),
        pytest.param(ring(64, 0.1), "mirror", id="64"),
    ],
)
def test_any_number_of_microphones_in_any_shape(method, positions_m, ambiguity):
    rendering = render(positions_m, [60], rate=8000, duration_s=1.0)
    scene = rendering.separate(method=method)
    assert_recovered(rendering, scene)
    assert scene.sources[0].ambiguity == ambiguity


@pytest.mark.parametrize(("front", "azimuth_deg"), [(None, 60), ((0, -1, 0), -60)])
def test_a_line_reports_on_the_side_of_its_front(method, front, azimuth_deg):
    rendering = replace(
        render(line(4), [-60], duration_s=1.0), array=barnowl.Array.from_positions(line(4), front=front)
    )
    (source,) = rendering.locate(method=method).sources
    assert (source.azimuth_deg, source.elevation_deg) == pytest.approx((azimuth_deg, 0), abs=5)


def test_channels_pick_the_microphones_out_of_a_recording(method, one_talker):
    audio = np.full((RATE, 6), np.nan, np.float32)
    audio[:, [4, 1, 2, 3]] = AUDIO
    array = barnowl.Array.from_positions(ring(4), channels=[4, 1, 2, 3])
    (source,) = barnowl.separate(audio, RATE, array, method=method).sources
    np.testing.assert_array_equal(source.audio, one_talker.sources[0].audio)


def test_sources_come_loudest_first_at_the_inputs_level_and_timing(method, two_talkers):
    assert_recovered(TWO, two_talkers)
    assert [source.id for source in two_talkers.sources] == [1, 2]
    assert [source.azimuth_deg for source in two_talkers.sources] == pytest.approx([-100, 40], abs=5)
    for source in two_talkers.sources:
        assert source.level_db == pytest.approx(gain_db(TWO.image_of(source), TWO.audio), abs=1.0)
        assert 0.5 < source.confidence <= 1
    assert (two_talkers.method, two_talkers.frame, two_talkers.warnings) == (method, "array", ())


def test_segments_say_when_a_talker_speaks(method):
    audio = render(ring(4), [], duration_s=2.0).audio.copy()
    audio[RATE // 2 : RATE // 2 + RATE] += ONE.images[0]
    (source,) = barnowl.locate(audio, RATE, ARRAY, method=method).sources
    assert (source.segments[0].start_s, source.segments[-1].end_s) == pytest.approx((0.5, 1.5), abs=0.15)


def test_locate_gives_the_directions_of_separate_and_no_audio(method, two_talkers):
    located = TWO.locate(method=method)
    assert [source.audio for source in located.sources] == [None, None]
    assert azimuth_errors_deg(located, [source.azimuth_deg for source in two_talkers.sources]).max() < 1


def test_all_channels_gives_each_source_at_every_microphone(method):
    scene = TWO.separate(method=method, all_channels=True)
    assert len(scene.sources) == 2
    for source in scene.sources:
        assert (source.audio.shape, source.audio.dtype) == (TWO.audio.shape, np.float32)
        for found, image in zip(source.audio.T, TWO.image_of(source).T, strict=True):
            assert si_sdr_db(found, image) > 10
            assert abs(gain_db(found, image)) < 1.5


def test_all_channels_leaves_a_dead_microphone_silent_and_in_its_place(method):
    (source,) = replace(ONE, audio=AUDIO * [1, 0, 1, 1]).separate(method=method, all_channels=True).sources
    assert not source.audio[:, 1].any()
    for mic in (0, 2, 3):
        assert np.argmax([si_sdr_db(source.audio[:, mic], image) for image in ONE.images[0].T]) == mic


def test_results_are_frozen(two_talkers):
    source, details = two_talkers.sources[0], two_talkers.details
    for result in (two_talkers, two_talkers.options, source, source.segments[0], details):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, dataclasses.fields(result)[0].name, None)
    for values in (source.audio, details.masks, details.spectrum):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0
    assert all(isinstance(items, tuple) for items in (two_talkers.sources, two_talkers.warnings, source.segments))


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_input_is_left_as_it_was(method, order):
    """In Fortran order, float32 input already has the layout that the work is done in."""
    audio = np.array(AUDIO + np.float32(0.1), order=order)
    barnowl.separate(audio, RATE, ARRAY, method=method)
    np.testing.assert_array_equal(audio, AUDIO + np.float32(0.1))
    assert audio.flags.writeable


def test_progress_rises_to_one(method):
    shares = []
    ONE.separate(method=method, progress=lambda step, share: shares.append(share))
    assert len(shares) > 2 and shares == sorted(shares)
    assert shares[0] >= 0 and shares[-1] == 1
