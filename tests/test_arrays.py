import numpy as np
import pytest
from rendering import line, plane_wave, ring

from barnowl import Array, InputError
from barnowl.arrays.directions import angle_between_deg, angles_deg, far_places, unit_vectors
from barnowl.arrays.tabulated import Tabulated

X, Y, Z = np.eye(3)
TETRAHEDRON = 0.025 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
UPRIGHT_XZ, UPRIGHT_YZ = ring(4)[:, [0, 2, 1]], ring(4)[:, [2, 0, 1]]
FREQUENCIES_HZ = np.array([0.0, 310.0, 1000.0, 7777.0])


def sphere(count):
    """Nearly even unit vectors, on a Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    return unit_vectors(steps * 180 * (3 - np.sqrt(5)), np.degrees(np.arcsin(1 - 2 * steps / count)))


def steering(array, vectors):
    return array.response.steering(far_places(np.atleast_2d(vectors)), FREQUENCIES_HZ)


def tabulated(array, directions):
    frequencies_hz = np.linspace(0, 8000, 257)
    return Array(Tabulated(directions, frequencies_hz, array.response.steering(far_places(directions), frequencies_hz)))


def test_x_is_forward_y_left_and_z_up():
    np.testing.assert_allclose(unit_vectors([0, 90, 0], [0, 0, 90]), [X, Y, Z], atol=1e-12)
    angles = np.array([[30.0, 10], [-135, -60], [180, 0]])
    np.testing.assert_allclose(angles_deg(unit_vectors(*angles.T)), angles)


def test_straight_behind_is_180_and_never_minus_180():
    assert angles_deg(unit_vectors([-180, 180, 540]))[:, 0].tolist() == [180, 180, 180]
    assert angle_between_deg(unit_vectors([179]), unit_vectors([-179]))[0, 0] == pytest.approx(2)


@pytest.mark.parametrize("speed_m_s", [343.0, 1500.0])
def test_the_microphone_nearer_the_source_leads(speed_m_s):
    array = Array.from_positions([[0.05, 0, 0], [-0.05, 0, 0]], speed_of_sound_m_s=speed_m_s)
    near, far = steering(array, X)[0]
    np.testing.assert_allclose(far, near * np.exp(-2j * np.pi * FREQUENCIES_HZ * 0.1 / speed_m_s), atol=1e-5)
    np.testing.assert_allclose(np.abs(near), 1, rtol=1e-6)


def test_steering_vectors_are_the_spectra_of_a_rendered_click():
    click = np.zeros(16_000)
    click[8000] = 1
    spectra = np.fft.rfft(plane_wave(click, TETRAHEDRON, 130, 25), axis=0)[FREQUENCIES_HZ.astype(int)].T
    (found,) = steering(Array.from_positions(TETRAHEDRON), unit_vectors(130, 25))
    np.testing.assert_allclose(found / found[0], spectra / spectra[0], atol=5e-3)


def test_the_origin_does_not_matter():
    moved, centred = Array.from_positions(TETRAHEDRON + np.array([3, -2, 1])), Array.from_positions(TETRAHEDRON)
    np.testing.assert_allclose(steering(moved, sphere(20)), steering(centred, sphere(20)), atol=1e-5)


def test_a_near_source_has_the_delays_of_its_distances():
    toward, distance_m = unit_vectors(70, 20), 0.3
    delays_s = (np.linalg.norm(distance_m * toward - TETRAHEDRON, axis=1) - distance_m) / 343
    found = Array.from_positions(TETRAHEDRON).response.steering(np.array([[*toward, 1 / distance_m]]), FREQUENCIES_HZ)
    np.testing.assert_allclose(found[0], np.exp(-2j * np.pi * np.outer(delays_s, FREQUENCIES_HZ)), atol=1e-5)


def test_the_diffuse_field_is_the_mean_over_all_directions():
    array = Array.from_positions(TETRAHEDRON)
    b = steering(array, sphere(1000))
    mean = np.einsum("dif,djf->ijf", b, b.conj()) / len(b)
    np.testing.assert_allclose(array.response.diffuse(FREQUENCIES_HZ), mean, atol=5e-3)
    np.testing.assert_allclose(tabulated(array, sphere(1000)).response.diffuse(FREQUENCIES_HZ), mean, atol=5e-3)


@pytest.mark.parametrize(
    ("positions_m", "front", "ambiguity", "side"),
    [
        pytest.param(ring(4), None, "mirror", Z, id="horizontal"),
        pytest.param(ring(3)[::-1] + Z, None, "mirror", Z, id="horizontal-clockwise-raised"),
        pytest.param(UPRIGHT_XZ, None, "mirror", Y, id="upright-holding-x"),
        pytest.param(UPRIGHT_YZ, None, "mirror", X, id="upright-facing-x"),
        pytest.param(line(4), None, "cone", Y, id="along-x"),
        pytest.param(line(2)[::-1], None, "cone", Y, id="pair-along-minus-x"),
        pytest.param(line(4, axis=Y), None, "cone", X, id="along-y"),
        pytest.param(line(3, axis=Z), None, "cone", X, id="along-z"),
        pytest.param(line(3, axis=X + Y), None, "cone", (X - Y) / np.sqrt(2), id="diagonal"),
        pytest.param(ring(4), [0.5, 0, -2], "mirror", -Z, id="ceiling"),
        pytest.param(line(4), [1, 0, 1], "cone", Z, id="line-with-a-front"),
    ],
)
def test_folding_gives_a_direction_that_sounds_the_same_on_the_side_of_the_front(positions_m, front, ambiguity, side):
    array, vectors = Array.from_positions(positions_m, front=front), sphere(50)
    folded = array.fold(vectors)
    assert array.ambiguity == ambiguity
    np.testing.assert_allclose(array.fold([-side, side]), [side, side], atol=1e-9)
    assert (folded @ side).min() >= -1e-12
    np.testing.assert_allclose(np.linalg.norm(folded, axis=1), 1)
    np.testing.assert_allclose(steering(array, folded), steering(array, vectors), atol=1e-5)
    np.testing.assert_allclose(array.fold(folded), folded, atol=1e-9)
    if ambiguity == "cone":
        np.testing.assert_allclose(folded @ np.cross(positions_m[1] - positions_m[0], side), 0, atol=1e-9)


def test_a_solid_array_folds_nothing():
    array = Array.from_positions(TETRAHEDRON)
    assert array.ambiguity == "none"
    np.testing.assert_array_equal(array.fold(sphere(20)), sphere(20))


@pytest.mark.parametrize(("height_m", "ambiguity"), [(0.0002, "mirror"), (0.005, "none")])
def test_flatness_is_judged_within_the_tolerance_of_building(height_m, ambiguity):
    assert Array.from_positions(ring(4) + np.outer([1, -1, 1, -1], height_m * Z)).ambiguity == ambiguity


@pytest.mark.parametrize(
    ("positions_m", "azimuths_deg"),
    [
        pytest.param(ring(4), range(-175, 185, 5), id="horizontal"),
        pytest.param(TETRAHEDRON, range(-175, 185, 5), id="solid"),
        pytest.param(line(4), range(0, 185, 5), id="along-x"),
        pytest.param(line(4, axis=Y), range(-90, 95, 5), id="along-y"),
        pytest.param(UPRIGHT_XZ, range(0, 185, 5), id="upright-holding-x"),
        pytest.param(UPRIGHT_YZ, range(-90, 95, 5), id="upright-facing-x"),
    ],
)
def test_the_horizon_holds_each_distinct_direction_once_between_its_neighbours(positions_m, azimuths_deg):
    places, neighbours = Array.from_positions(positions_m).horizon(5.0)
    np.testing.assert_allclose(np.sort(angles_deg(places)[:, 0]), azimuths_deg, atol=1e-6)
    np.testing.assert_allclose(places[:, 2:], 0, atol=1e-9)
    gaps_deg = np.take_along_axis(angle_between_deg(places, places), neighbours, axis=1).round(3)
    assert set(gaps_deg.flat) <= {0, 5}
    assert (gaps_deg == 0).sum() == (0 if len(places) == 72 else 2)


def test_selected_microphones_keep_their_channels_and_get_their_own_ambiguity():
    array = Array.from_positions(ring(4), channels=[4, 3, 2, 1], name="robot").select([0, 2])
    assert (array.name, array.channels, array.ambiguity) == ("robot", (4, 2), "cone")
    np.testing.assert_array_equal(array.positions_m, ring(4)[[0, 2]])


def test_spread_microphones_include_the_first_and_cover_the_array():
    assert Array.from_positions(ring(16)).spread_mics(8) == list(range(0, 16, 2))
    assert Array.from_positions(line(9)).spread_mics(3) == [0, 4, 8]
    assert Array.from_positions(ring(4)).spread_mics(8) == [0, 1, 2, 3]


def test_an_array_keeps_its_own_read_only_positions():
    positions_m = ring(4)
    array = Array.from_positions(positions_m)
    positions_m[:] = 0
    np.testing.assert_array_equal(array.positions_m, ring(4))
    assert not array.positions_m.flags.writeable


def test_a_table_interpolates_over_frequency_and_direction():
    array = Array.from_positions(ring(4))
    table = tabulated(array, unit_vectors(np.arange(0, 360, 10)))
    found, expected = steering(table, unit_vectors([33, -178])), steering(array, unit_vectors([33, -178]))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(table.response.gaps_s, array.response.gaps_s, rtol=0.01, atol=1e-9)
    np.testing.assert_allclose(angles_deg(table.horizon(5.0).places)[:, 0] % 360, np.arange(0, 360, 5), atol=1e-6)
    assert (table.positions_m, table.select([0, 2]).mic_count) == (None, 2)


@pytest.mark.parametrize(
    ("positions_m", "keywords", "cause"),
    [
        (ring(4).T, {}, "transposed"),
        (ring(4)[:, :2], {}, r"shape \(4, 2\)"),
        ([[0, 0, 0], [0.1, 0]], {}, "differ in length"),
        (ring(1), {}, "1 microphones; expected 2 to 64"),
        (ring(65, 1.0), {}, "65 microphones"),
        (ring(4) * 1000, {}, "millimetres"),
        (ring(4) * np.nan, {}, "finite"),
        ("respeaker", {}, "finite numbers"),
        (ring(4)[[0, 1, 2, 1]], {}, "1 and 3 are coincident"),
        (ring(4), {"front": [1, 0, 0]}, "lies in the plane"),
        (line(4), {"front": [-1, 0, 0]}, "lies in the line"),
        (ring(4), {"front": [0, 0, 0]}, "not zero"),
        (ring(4), {"channels": [0, 1, 2]}, "each of the 4 microphones"),
        (ring(4), {"channels": [0, 1, 2, 2]}, "a different channel"),
        (ring(4), {"channels": [0, 1, 2, -1]}, "whole numbers from 0"),
        (ring(4), {"speed_of_sound_m_s": 34_300}, "metres per second"),
        (ring(4), {"name": 7}, "expected text"),
    ],
)
def test_a_bad_array_is_refused_by_its_cause(positions_m, keywords, cause):
    with pytest.raises(InputError, match=cause):
        Array.from_positions(positions_m, **keywords)
