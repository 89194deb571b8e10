"""What the default method counts as a source, and where and when it says that each one sounds."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from rendering import azimuth_errors_deg, line, plane_wave, render, ring, si_sdr_db, speech
from sounds import RATE, at_level, ball, diffuse, directions_of, harmonics, mixed, placed, rush, spherical_wave, toward

import barnowl
from barnowl.arrays.tabulated import Tabulated
from barnowl.lab.demo import demo_scene
from barnowl.lab.simulate import simulate

UPRIGHT = ring(6)[:, [0, 2, 1]]  # in the xz-plane, so sources are reported toward +y
SHAPES = {"ring": ring(4), "line": line(4), "pair": line(2, 0.1), "ball": ball(6)}
over_shapes = pytest.mark.parametrize("positions_m", SHAPES.values(), ids=SHAPES)
over_entries = pytest.mark.parametrize("entry", ["locate", "separate"])


def assert_azimuths(scene, azimuths_deg, within_deg=3.0):
    """These sources and no others."""
    assert len(scene.sources) == len(azimuths_deg), directions_of(scene)
    assert (azimuth_errors_deg(scene, azimuths_deg) < within_deg).all(), directions_of(scene)


def assert_directions(scene, directions_deg, within_deg):
    assert len(scene.sources) == len(directions_deg), directions_of(scene)
    found = np.array([toward(source.azimuth_deg, source.elevation_deg) for source in scene.sources])
    for direction in directions_deg:
        assert (found @ toward(*direction)).max() > np.cos(np.radians(within_deg)), directions_of(scene)


def talker(number, positions_m, azimuth_deg, duration_s=2.0):
    return plane_wave(speech(number, duration_s), positions_m, azimuth_deg)


def source_at(scene, azimuth_deg):
    return max(scene.sources, key=lambda source: toward(source.azimuth_deg) @ toward(azimuth_deg))


@pytest.mark.parametrize("direction_deg", [(17.3, 31.7), (-101.9, 48.2), (179.6, 66.1)])
def test_a_flat_array_finds_azimuth_and_elevation_between_the_grids(direction_deg):
    assert_directions(render(ring(6), [direction_deg]).locate(), [direction_deg], 1.5)


@pytest.mark.parametrize("direction_deg", [(17.3, 3.7), (-101.9, -48.2), (133.4, 24.6), (0.0, 90.0), (60.0, -85.0)])
def test_a_solid_array_finds_any_direction_between_the_grids(direction_deg):
    assert_directions(render(ball(8), [direction_deg]).locate(), [direction_deg], 1.0)


@pytest.mark.parametrize(
    ("positions_m", "elevations_deg"), [(ring(8), (10, 65)), (ball(8), (-25, 35)), (UPRIGHT, (-20, 25))]
)
def test_two_talkers_at_one_azimuth_are_told_apart_by_elevation(positions_m, elevations_deg):
    directions_deg = [(72.0, elevation_deg) for elevation_deg in elevations_deg]
    assert_directions(render(positions_m, directions_deg, duration_s=2).locate(), directions_deg, 8)


@pytest.mark.parametrize("positions_m", [ring(4), line(4)], ids=["ring", "line"])
@pytest.mark.parametrize(("delay_s", "gain"), [(0.003, 0.7), (0.012, 0.6), (0.03, 0.5), (0.05, 0.7), (0.15, 0.3)])
def test_an_echo_is_no_source(positions_m, delay_s, gain):
    echo = gain * placed(speech(0, 3), delay_s, 4)[: 3 * RATE]
    rendering = mixed(positions_m, {40: talker(0, positions_m, 40, 3)}, plane_wave(echo, positions_m, 130))
    assert_azimuths(rendering.locate(), [40])


def test_a_late_echo_is_no_source_beside_another_talker():
    echo = plane_wave(0.5 * placed(speech(0, 3), 0.072, 4)[: 3 * RATE], ring(4), 130)
    images = {40: talker(0, ring(4), 40, 3), -100: talker(1, ring(4), -100, 3)}
    assert_azimuths(mixed(ring(4), images, echo).locate(), [40, -100])


def test_two_alarms_that_sound_in_turn_are_not_taken_for_an_echo():
    images = {a: plane_wave(np.roll(beeps(6), shift), ring(4), a) for a, shift in [(40, 0), (-100, -RATE // 4)]}
    assert_azimuths(mixed(ring(4), images).locate(), [40, -100])


@pytest.mark.parametrize(
    "positions_m", [line(2, 0.5), line(4, 0.2), ring(3, 0.15), ring(4, 0.15)], ids=["pair", "line", "three", "square"]
)
@pytest.mark.parametrize("azimuths_deg", [[63], [35, 115]], ids=["one", "two"])
def test_spatial_aliases_are_no_sources(positions_m, azimuths_deg):
    assert_azimuths(render(positions_m, azimuths_deg, duration_s=2).locate(), azimuths_deg)


def test_the_overlap_of_two_close_talkers_is_no_source_between_them():
    array, sources = barnowl.Array.from_positions(ring(4, 0.0325)), [(49.3, 5.4, 1.5), (79.3, 0.8, 1.5)]
    room = simulate(array, sources=sources, room_m=(9, 8, 3.5), rt60_s=0.4, snr_db=25, duration_s=5)
    assert_azimuths(barnowl.locate(room.mixture, room.rate, array), [49.3, 79.3])


@over_shapes
def test_a_talker_15_db_quieter_is_a_source(positions_m):
    assert_azimuths(render(positions_m, [40, 125], duration_s=3, gains_db=[0, -15]).locate(), [40, 125])


def test_a_talker_15_db_quieter_is_a_source_in_a_room():
    room = demo_scene()
    rendering = mixed(room.array.positions_m, {32: room.references[0], 141: room.references[1] * 0.178}, snr_db=35)
    assert_azimuths(rendering.locate(), [32, 141])


@pytest.mark.parametrize("other_deg", [[], [40]], ids=["alone", "under-a-talker"])
def test_half_a_second_in_a_minute_is_a_source(other_deg):
    images = {-100: np.pad(talker(1, ring(4), -100, 0.5), ((41 * RATE, round(18.5 * RATE)), (0, 0)))}
    images |= {azimuth_deg: np.tile(talker(0, ring(4), azimuth_deg, 5), (12, 1)) for azimuth_deg in other_deg}
    scene = mixed(ring(4), images).locate()
    assert_azimuths(scene, [-100, *other_deg])
    segments = source_at(scene, -100).segments
    assert [(s.start_s, s.end_s) for s in segments] == [pytest.approx((41.0, 41.5), abs=0.15)]


GEOMETRIES = {
    "pair-3cm": (line(2, 0.03), "cone"),
    "pair-150cm": (line(2, 1.5), "cone"),
    "line-16-150cm": (line(16, 0.1), "cone"),
    "line-64": (line(64, 0.01), "cone"),
    "ring-3-3cm": (ring(3, 0.015), "mirror"),
    "ring-8-150cm": (ring(8, 0.75), "mirror"),
    "grid-64": ((line(8)[:, None] + line(8, axis=(0, 1, 0))).reshape(-1, 3), "mirror"),
    "upright": (UPRIGHT, "mirror"),
    "ball-4-3cm": (ball(4, 0.015), "none"),
    "ball-32": (ball(32, 0.042), "none"),
    "ball-8-150cm": (ball(8, 0.75), "none"),
}


@pytest.mark.parametrize(("positions_m", "ambiguity"), GEOMETRIES.values(), ids=GEOMETRIES)
def test_the_same_defaults_serve_any_array(positions_m, ambiguity):
    images = {a: spherical_wave(speech(k, 2), positions_m, a, 3.0) for k, a in enumerate([48, 121])}
    scene = mixed(positions_m, images).locate()
    assert_azimuths(scene, [48, 121])
    assert {source.ambiguity for source in scene.sources} == {ambiguity}


@pytest.mark.parametrize(
    ("positions_m", "true_deg", "reported_deg"),
    [
        pytest.param(ring(6), (50, -40), (50, 40), id="below-a-ring"),
        pytest.param(UPRIGHT, (-60, 20), (60, 20), id="behind-an-upright-plane"),
        pytest.param(line(4), (0, 60), (60, 0), id="above-a-line"),
        pytest.param(line(2, 0.1, (0, 1, 0)), (150, 0), (30, 0), id="behind-a-pair"),
    ],
)
def test_an_ambiguous_direction_is_reported_on_the_front(positions_m, true_deg, reported_deg):
    assert_directions(render(positions_m, [true_deg]).locate(), [reported_deg], 2)


@pytest.mark.parametrize("azimuth_deg", [0, 180])
def test_a_talker_along_a_line_is_found(azimuth_deg):
    assert_azimuths(render(line(4), [azimuth_deg]).locate(), [azimuth_deg], 8)


@pytest.mark.parametrize(("step_deg", "elevations_deg"), [(5, [0]), (15, [0]), (10, [-30, 0, 30, 60])])
def test_a_tabulated_array_serves_as_its_positions_do(step_deg, elevations_deg):
    directions = np.array([toward(a, e) for e in elevations_deg for a in range(0, 360, step_deg)])
    frequencies_hz = np.linspace(0, 8000, 129)
    transfer = np.exp(2j * np.pi * (directions @ ball(5).T / 343)[..., None] * frequencies_hz).astype(np.complex64)
    rendering = render(ball(5), [31, -119], duration_s=2)
    scene = replace(rendering, array=barnowl.Array(Tabulated(directions, frequencies_hz, transfer))).separate()
    assert_azimuths(scene, [31, -119], 1)
    assert_directions(scene, [(31, 0), (-119, 0)], 4 if len(elevations_deg) > 1 else 10)  # one ring is a flat array
    for source in scene.sources:
        assert si_sdr_db(source.audio, rendering.image_of(source)[:, 0]) > 15


@pytest.mark.parametrize("level_db", [-80, -40, 0])
def test_any_level_serves(level_db):
    rendering = render(ring(4), [40, -100])
    audio = rendering.audio * 10 ** (level_db / 20) / rendering.audio.std()
    assert_azimuths(replace(rendering, audio=audio).locate(), [40, -100])


def test_16_bit_samples_at_minus_80_db_serve():
    rendering = render(ring(4), [40, -100])
    audio = np.round(rendering.audio * 1e-4 / rendering.audio.std() * 2**15).astype(np.int16)
    assert_azimuths(replace(rendering, audio=audio).locate(), [40, -100])


@pytest.mark.parametrize(
    ("rate", "radius_m"), [(8000, 0.015), (8000, 0.05), (11_025, 0.05), (44_100, 0.05), (96_000, 0.015)]
)
def test_any_rate_serves(rate, radius_m):
    assert_azimuths(render(ring(4, radius_m), [40, -100], rate=rate).locate(), [40, -100])


@pytest.mark.parametrize("radius_m", [0.015, 0.05])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_48_khz_file_that_fills_only_4_khz_serves(radius_m, dtype):
    rendering = render(ring(4, radius_m), [40, -100], rate=8000)
    audio = (soxr.resample(rendering.audio, 8000, 48_000) * 2**15).astype(dtype)
    assert_azimuths(barnowl.locate(audio, 48_000, rendering.array), [40, -100])


@pytest.mark.parametrize(
    "name", ["dog_1-100032", "dog_1-30226", "baby_1-187207", "baby_1-211527", "sneeze_1-54505", "sneeze_1-59324"]
)
def test_a_dog_a_baby_and_a_sneeze_are_found_and_separated(shared_data, name):
    samples, rate = soundfile.read(shared_data / "events" / f"{name}-A.ogg", always_2d=True)
    sound = soxr.resample(samples[:, 0], rate, RATE)
    image = plane_wave(at_level(sound), ring(4), -100)
    assert_azimuths(mixed(ring(4), {-100: image}).locate(), [-100])
    rendering = mixed(ring(4), {-100: image, 40: talker(0, ring(4), 40, len(sound) / RATE)})
    scene = rendering.separate()
    assert_azimuths(scene, [-100, 40])
    for source in scene.sources:
        assert si_sdr_db(source.audio, rendering.image_of(source)[:, 0]) > 12


def beeps(overtones):
    return harmonics(1000, 3, 0, overtones) * (np.arange(3 * RATE) / RATE % 0.5 > 0.3)


SOUNDS = {
    "pure-beeps": lambda: beeps(1),
    "buzzer": lambda: beeps(6),
    "clicks": lambda: at_level(rush(3, 1) * (np.arange(3 * RATE) % 8000 > 7900)),
    "steady-noise": lambda: rush(3, 1),
}


@pytest.mark.parametrize("sound", SOUNDS)
@pytest.mark.parametrize("other_deg", [[], [40]], ids=["alone", "beside-a-talker"])
def test_any_sound_from_one_place_is_a_source(sound, other_deg):
    images = {-100: plane_wave(SOUNDS[sound](), ring(4), -100)} | {a: talker(0, ring(4), a, 3) for a in other_deg}
    rendering = mixed(ring(4), images)
    scene = rendering.separate()
    assert_azimuths(scene, [-100, *other_deg])
    for source in scene.sources:
        assert si_sdr_db(source.audio, rendering.image_of(source)[:, 0]) > 10


def unequal(positions_m):
    return np.resize([1.0, 0.4, 1.6, -0.7, 0.9], len(positions_m))


BACKGROUNDS = {
    "diffuse": lambda positions_m: diffuse(positions_m, 3, 1) * 0.5,
    "dc": lambda positions_m: np.full((3 * RATE, 1), 0.3) * unequal(positions_m),
    "hum": lambda positions_m: harmonics(50, 3, 1)[:, None],
    "unequal-hum": lambda positions_m: harmonics(60, 3, 1)[:, None] * unequal(positions_m),
    "unequal-buzz": lambda positions_m: harmonics(50, 3, 1, 100)[:, None] * unequal(positions_m),
    "common-noise": lambda positions_m: rush(3, 1)[:, None] * 0.5,
    "common-noise-within-2-db": lambda positions_m: rush(3, 1)[:, None] * np.linspace(0.4, 0.6, len(positions_m)),
}


@pytest.mark.parametrize("positions_m", [ring(4), line(2, 0.1), line(4)], ids=["ring", "pair", "line"])
@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize("azimuths_deg", [[], [40]], ids=["alone", "beside-a-talker"])
def test_a_background_is_no_source(positions_m, background, azimuths_deg):
    images = {a: talker(0, positions_m, a, 3) for a in azimuths_deg}
    assert_azimuths(mixed(positions_m, images, BACKGROUNDS[background](positions_m)).locate(), azimuths_deg, 5)


def test_a_loud_buzz_from_mains_that_run_slow_is_no_source():
    buzz = harmonics(49.9, 4, 1, 100)[:, None] * unequal(ring(4))
    assert_azimuths(mixed(ring(4), {}, buzz, snr_db=45).locate(), [])


@pytest.mark.parametrize("positions_m", [line(2, 0.1), line(4)], ids=["pair", "line"])
@pytest.mark.parametrize("background", ["dc", "hum", "common-noise"])
def test_a_talker_at_broadside_is_found_though_all_channels_hear_it_alike(positions_m, background):
    rendering = mixed(positions_m, {90: talker(0, positions_m, 90, 3)}, BACKGROUNDS[background](positions_m))
    assert_azimuths(rendering.locate(), [90])


def test_count_keeps_the_most_evident_sources():
    rendering = render(ring(6), [40, -100, 160], duration_s=2, gains_db=[0, 0, -20])
    assert_azimuths(rendering.locate(count=3), [40, -100, 160])
    assert_azimuths(rendering.locate(count=2), [40, -100])


@over_entries
@pytest.mark.parametrize("count", [2, 8])
def test_a_count_that_is_too_high_adds_faint_and_doubtful_sources(entry, count):
    rendering = render(ring(4), [40])
    real, *others = getattr(rendering, entry)(count=count).sources
    assert len(others) == count - 1
    assert real.azimuth_deg == pytest.approx(40, abs=1) and real.level_db > -1 and real.confidence > 0.8
    assert all(source.level_db < -15 and source.confidence < 0.5 for source in others)


def test_count_holds_in_noise_alone():
    sources = mixed(ring(4), {}, np.zeros((RATE, 1))).separate(count=2).sources
    assert len(sources) == 2
    assert all(np.isfinite(source.audio).all() and source.confidence < 0.5 for source in sources)


@over_shapes
def test_toward_a_rough_direction_keeps_out_a_talker_who_is_not_asked_for(positions_m):
    rendering = render(positions_m, [50, 130], duration_s=2)
    (source,) = rendering.separate(toward_deg=[58]).sources
    assert source.azimuth_deg == pytest.approx(58)
    assert si_sdr_db(source.audio, rendering.images[0, :, 0]) > 15


@over_entries
def test_toward_an_empty_direction_gives_next_to_nothing(entry):
    (source,) = getattr(render(ring(4), [40, 130], duration_s=2), entry)(toward_deg=[-90]).sources
    assert (source.azimuth_deg, source.confidence) == (pytest.approx(-90), 0)
    assert source.level_db < -20


@pytest.mark.parametrize("positions_m", [ball(8), ring(8)], ids=["ball", "ring"])
@pytest.mark.parametrize("wanted", [0, 1])
def test_toward_picks_between_elevations(positions_m, wanted):
    directions_deg = [(72, 5), (72, 60)]
    rendering = render(positions_m, directions_deg, duration_s=2)
    scene = rendering.separate(toward_deg=[directions_deg[wanted]])
    assert_directions(scene, [directions_deg[wanted]], 0.01)
    assert si_sdr_db(scene.sources[0].audio, rendering.images[wanted, :, 0]) > 15


@pytest.mark.parametrize("positions_m", [ball(8), ring(8), UPRIGHT], ids=["ball", "ring", "upright"])
def test_an_azimuth_alone_finds_a_talker_above_the_horizon(positions_m):
    rendering = render(positions_m, [(50, 40), (130, 0)], duration_s=2)
    (source,) = rendering.separate(toward_deg=[50]).sources
    assert si_sdr_db(source.audio, rendering.images[0, :, 0]) > 15


def test_toward_the_nearer_of_two_close_directions_gets_the_talker():
    rendering = render(ring(6), [40], duration_s=2)
    first, second = rendering.separate(toward_deg=[70, 42]).sources
    assert (first.azimuth_deg, second.azimuth_deg) == pytest.approx((42, 70))
    assert second.level_db < first.level_db - 15


TURNS_S = {40: [(0.5, 1.7), (4.0, 5.0)], -100: [(1.4, 2.6)], 160: [(3.0, 3.6), (4.5, 5.6)]}


def taking_turns(snr_db):
    def turns(number, spans_s):
        return sum(placed(speech(number, end_s - start_s), start_s, 6) for start_s, end_s in spans_s)

    images = {a: plane_wave(turns(k, spans_s), ring(4), a) for k, (a, spans_s) in enumerate(TURNS_S.items())}
    return mixed(ring(4), images, snr_db=snr_db)


@pytest.mark.parametrize(("entry", "snr_db"), [("locate", 30), ("locate", 10), ("separate", 30), ("separate", 0)])
def test_segments_follow_the_turns(entry, snr_db):
    scene = getattr(taking_turns(snr_db), entry)()
    assert_azimuths(scene, list(TURNS_S))
    for azimuth_deg, spans_s in TURNS_S.items():
        found_s = [(segment.start_s, segment.end_s) for segment in source_at(scene, azimuth_deg).segments]
        assert found_s == [pytest.approx(span_s, abs=0.2) for span_s in spans_s]


def test_locate_starts_no_segment_in_noise_as_loud_as_the_talkers():
    scene = taking_turns(0).locate()
    assert_azimuths(scene, list(TURNS_S))
    assert min(source.segments[0].start_s for source in scene.sources) == pytest.approx(0.5, abs=0.1)


@over_entries
def test_a_steady_source_has_one_segment(entry):
    (source,) = getattr(mixed(ring(4), {40: plane_wave(rush(2, 1), ring(4), 40)}), entry)().sources
    assert [(segment.start_s, segment.end_s) for segment in source.segments] == [pytest.approx((0, 2), abs=0.05)]


@over_entries
@pytest.mark.parametrize("positions_m", [ring(4), ring(8, 0.75)], ids=["small", "large"])
def test_level_is_the_sources_share_of_the_mixture(entry, positions_m):
    rendering = render(positions_m, [40, -100, 160], duration_s=2, gains_db=[0, -5, -10], snr_db=20)
    scene = getattr(rendering, entry)()
    true_db = 10 * np.log10(rendering.images[:, :, 0].var(axis=1) / rendering.audio[:, 0].var())
    assert [source.level_db for source in scene.sources] == pytest.approx(true_db, abs=1.5)
