"""Heads from SOFA files, and from a radius."""

import h5py
import numpy as np
import pytest
import soundfile
import soxr
from heads import RATE, errors_deg, grid_deg, lateral_errors_deg, responses, scene_of, vectors_of, write_sofa
from scipy.signal import fftconvolve
from scipy.spatial.transform import Rotation

import barnowl
from barnowl.arrays.directions import far_places
from barnowl.arrays.sphere import sphere_transfer

FREQUENCIES_HZ = np.arange(250.0, 9000, 250)
GRID_DEG = grid_deg(20)
IRS = responses(vectors_of(GRID_DEG))
POSITIONS = np.c_[GRID_DEG, np.ones(len(GRID_DEG))]


def misfits(array, directions_deg):
    """(direction, freq) 1 − |hᴴb|², for unit vectors."""
    vectors = vectors_of(directions_deg)
    true = responses(vectors) @ np.exp(-2j * np.pi * np.outer(np.arange(IRS.shape[2]) / RATE, FREQUENCIES_HZ))
    steering = array.response.steering(far_places(vectors), FREQUENCIES_HZ)
    return 1 - np.abs((true * steering.conj()).sum(1)) ** 2 / (np.abs(true) ** 2).sum(1) / 2


def test_measured_directions_are_exact(head):
    assert (head.name, head.mic_count, head.ambiguity, head.positions_m) == ("my head", 2, "none", None)
    assert misfits(head, grid_deg()[::7]).max() < 1e-4


def test_directions_between_are_interpolated(tmp_path):
    sparse = barnowl.load_array(write_sofa(tmp_path / "sparse.sofa", GRID_DEG))
    assert misfits(sparse, [(10, 10), (-30, -10), (170, 30), (65, 0)]).mean() < 0.01
    assert errors_deg(scene_of(sparse, [(30, 10)]).locate().sources, [(30, 10)]) < 6


def test_one_ring_of_directions_is_searched_along_the_ring(tmp_path):
    ring = barnowl.load_array(write_sofa(tmp_path / "ring.sofa", np.c_[np.arange(0, 360, 15.0), np.zeros(24)]))
    (source,) = scene_of(ring, [(142, 0)]).locate().sources
    assert abs(source.azimuth_deg - 142) < 3 and source.elevation_deg == 0


def _delays_apart():
    delays = np.random.default_rng(0).integers(0, 8, (len(IRS), 2))
    rolled = np.array(
        [[np.roll(ear, -n) for ear, n in zip(*pair, strict=True)] for pair in zip(IRS, delays, strict=True)]
    )
    return {"Data_IR": rolled, "Data_Delay": delays}


def _in_a_room():
    tail = np.random.default_rng(0).standard_normal((*IRS.shape[:2], 2000)) * 0.01
    return {"Data_IR": np.concatenate([np.zeros((*IRS.shape[:2], 300)), IRS, np.zeros_like(tail[..., :300]), tail], 2)}


QUIRKS = {
    "clockwise azimuths": {"SourcePosition": POSITIONS * [-1, 1, 1]},
    "delays kept apart": _delays_apart(),
    "cartesian": {
        "SourcePosition": vectors_of(GRID_DEG) * 1.5,
        "attributes": {"SourcePosition": {"Type": "cartesian"}},
    },
    "radians": {
        "SourcePosition": POSITIONS * [np.pi / 180, np.pi / 180, 1],
        "attributes": {"SourcePosition": {"Type": "spherical", "Units": "radian, radian, metre"}},
    },
    "a listener who faces +y": {"SourcePosition": np.add(POSITIONS, [90, 0, 0]), "ListenerView": [[0, 1, 0]]},
    "a listener off the origin": {
        "SourcePosition": np.add(vectors_of(GRID_DEG), [2, 3, 1]),
        "ListenerPosition": [[2, 3, 1]],
        "attributes": {"SourcePosition": {"Type": "cartesian"}},
    },
    "a rate for each measurement": {"Data_SamplingRate": np.full(len(IRS), RATE), "Data_Delay": None},
    "ears declared the wrong way round": {"ReceiverPosition": [[[0], [-0.09], [0]], [[0], [0.09], [0]]]},
    "two distances": {
        "Data_IR": np.r_[IRS[:, :, ::-1], IRS],
        "SourcePosition": np.r_[POSITIONS * [1, 1, 0.2], POSITIONS],
    },
    "a room's echoes": _in_a_room(),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_quirks_give_the_same_head(quirk, tmp_path):
    array = barnowl.load_array(write_sofa(tmp_path / "head.SOFA", GRID_DEG, **QUIRKS[quirk]))
    assert misfits(array, GRID_DEG[::5]).mean() < 1e-3
    assert bool(array.notes.unverified) == (quirk == "clockwise azimuths")


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"Data_IR": None}, "expected impulse responses"),
        ({"Data_IR": np.r_["1", IRS, IRS]}, "2 ears"),
        ({"Data_IR": IRS * np.nan}, "not finite"),
        ({"Data_IR": IRS * 0}, "0 directions"),
        ({"Data_SamplingRate": [44.1]}, "in hertz"),
        ({"Data_SamplingRate": None}, "Data.SamplingRate is missing"),
        ({"SourcePosition": POSITIONS[:5]}, "SourcePosition has shape"),
        ({"SourcePosition": POSITIONS[:1]}, "1 directions"),
        ({"ListenerView": [[0, 0, 1]]}, "parallel"),
        ({"Data_IR": h5py.ExternalLink("other.sofa", "Data.IR")}, "impulse responses|missing"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(changed, cause, tmp_path):
    with pytest.raises(barnowl.InputError, match=cause):
        barnowl.load_array(write_sofa(tmp_path / "bad.sofa", GRID_DEG, **changed))


def test_a_cut_or_bottomless_file_is_refused(head_file, tmp_path):
    (cut := tmp_path / "cut.sofa").write_bytes(head_file.read_bytes()[:5000])
    with pytest.raises(barnowl.InputError, match="not a whole SOFA file"):
        barnowl.load_array(cut)
    with h5py.File(write_sofa(huge := tmp_path / "huge.sofa", Data_IR=None), "a") as sofa:
        sofa.create_dataset("Data.IR", (1000, 2, 10**8), "f4", chunks=(1, 1, 1000))
    with pytest.raises(barnowl.InputError, match="at most 100,000,000"):
        barnowl.load_array(huge)


def test_a_mounted_head_reports_in_the_robots_frame(head):
    turn = Rotation.from_euler("zy", [90, 20], degrees=True)
    scene = scene_of(head.mounted(rotation=turn.as_quat()), [(40, 0)]).locate()
    found = vectors_of([(source.azimuth_deg, source.elevation_deg) for source in scene.sources])
    assert scene.frame == "robot" and np.allclose(found, turn.apply(vectors_of([(40, 0)])), atol=0.01)


def test_the_sphere_has_rayleighs_limits():
    facing, away = sphere_transfer(np.array([1.0, -1.0]), np.array([50.0, 20_000.0]), 0.0875 / 343)
    assert np.angle(facing[0] / away[0]) / (2 * np.pi * 50) == pytest.approx(3 * 0.0875 / 343, rel=0.01)
    assert abs(facing) == pytest.approx([1, 2], abs=0.02)


def test_a_radius_alone_gives_the_lateral_angle():
    directions_deg = [(30, 0), (-130, 20)]
    sources = scene_of(barnowl.Array.from_head_radius(0.0875), directions_deg).locate().sources
    assert [source.ambiguity for source in sources] == ["cone"] * 2
    assert lateral_errors_deg(sources, directions_deg).max() < 8
    assert all(abs(source.azimuth_deg) <= 90 and source.elevation_deg == 0 for source in sources)
    with pytest.raises(barnowl.InputError, match="expected metres"):
        barnowl.Array.from_head_radius(8.75)


def test_every_real_head_gives_the_right_direction(shared_data):
    voice, native = soundfile.read(next((shared_data / "speech_wide/vctk_p361").iterdir()))
    paths = sorted((shared_data / "hrtf").glob("*.sofa"))
    assert paths
    for path, direction_deg in zip(paths, [(50, 10), (-120, 20)] * len(paths), strict=False):
        with h5py.File(path) as sofa:
            positions = sofa["SourcePosition"][:, :2]
            row = (vectors_of(positions) @ vectors_of([direction_deg])[0]).argmax()
            response = soxr.resample(sofa["Data.IR"][row].T, sofa["Data.SamplingRate"][0], 32_000)
        audio = fftconvolve(soxr.resample(voice, native, 32_000)[:, None], response, axes=0)
        sources = barnowl.locate(audio, 32_000, barnowl.load_array(path)).sources
        assert len(sources) == 1 and errors_deg(sources, [positions[row]]) < 2, path.name
