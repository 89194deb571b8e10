"""Arrays known by their transfer functions, from HARK's zips."""

import struct
import zipfile

import numpy as np
import pytest
import soundfile
from rendering import azimuth_errors_deg, line, render, ring, si_sdr_db, speech
from scipy.signal import oaconvolve

import barnowl
from barnowl import InputError, load_array
from barnowl.arrays.directions import angles_deg, far_places, unit_vectors
from barnowl.arrays.sphere import sphere_transfer
from barnowl.arrays.tabulated import Tabulated
from barnowl.io import hark_zip

FREQUENCIES_HZ = np.linspace(0, 8000, 257)
FULL_RING, HALF_RING = np.arange(0, 360, 15), np.arange(-90, 91, 15)
BAR = line(4, axis=(0, 1, 0))


def matrix(values):
    header = b"HARK1.3".ljust(32) + b"complex".ljust(32) + struct.pack("<3i", 2, *values.shape)
    return header + values.astype("<c8").tobytes()


def members(positions_m, azimuths_deg, rate=16_000):
    """With the delay and the unequal gains of a measurement."""
    listed = "".join(f'<position azimuth="{a}" elevation="0" radius="1" id="{n}"/>' for n, a in enumerate(azimuths_deg))
    files = {
        "whatisthis.txt": "transfer function",
        "source.xml": f"<hark_xml><config><samplingRate>{rate}</samplingRate></config>"
        f'<positions type="TSP" coordinate="polar">{listed}</positions></hark_xml>',
    }
    for n, direction in enumerate(unit_vectors(azimuths_deg)):
        values = np.exp(2j * np.pi * np.outer(positions_m @ direction / 343 - 0.002, FREQUENCIES_HZ))
        files[f"localization/tf{n:05d}.mat"] = matrix(values / (1 + n))
        files[f"separation/tf{n:05d}.mat"] = matrix(30 * values.conj())
    return files


def zipped(tmp_path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(tmp_path / "tf.zip", "w", method) as archive:
        for name, content in files.items():
            archive.writestr(f"transferFunction/{name}", content)
    return tmp_path / "tf.zip"


def without(files, part):
    return {name: content for name, content in files.items() if part not in name}


TABLES = {
    "ring": (ring(6), FULL_RING, "mirror", [37, -112]),
    "half-ring": (ring(6), HALF_RING, "mirror", [37, -52]),
    "bar": (BAR, FULL_RING, "cone", [37, -22]),
    "bar-half-ring": (BAR, HALF_RING, "cone", [37, -22]),
}


@pytest.mark.parametrize(
    ("table", "rate", "options"),
    [
        *((table, 16_000, {}) for table in TABLES),
        ("ring", 48_000, {"all_channels": True}),
        ("bar-half-ring", 48_000, {"toward_deg": [40, -20]}),
        ("half-ring", 16_000, {"method": "music-cgmm"}),
        ("bar", 24_000, {"method": "music-cgmm", "all_channels": True}),
    ],
)
def test_a_table_locates_and_separates_between_its_directions(tmp_path, table, rate, options):
    positions_m, measured_deg, ambiguity, azimuths_deg = TABLES[table]
    array = load_array(zipped(tmp_path, members(positions_m, measured_deg)))
    rendering = render(positions_m, azimuths_deg, rate=rate)
    scene = barnowl.separate(rendering.audio, rate, array, **options)
    assert [source.ambiguity for source in scene.sources] == [ambiguity] * 2
    assert (azimuth_errors_deg(scene, azimuths_deg) < 3.5).all()
    for source in scene.sources:
        mic = -1 if options.get("all_channels") else 0
        assert si_sdr_db(source.audio.reshape(len(source.audio), -1)[:, mic], rendering.image_of(source)[:, mic]) > 10


@pytest.mark.parametrize(
    ("table", "rate", "method"),
    [("ring", 48_000, "auto"), ("bar-half-ring", 16_000, "auto"), ("bar", 16_000, "music-cgmm")],
)
def test_a_table_serves_a_stream(tmp_path, table, rate, method):
    positions_m, measured_deg, ambiguity, _ = TABLES[table]
    stream = barnowl.Stream(load_array(zipped(tmp_path, members(positions_m, measured_deg))), rate, method=method)
    updates = stream.push(render(positions_m, [37], rate=rate, duration_s=2).audio) + stream.flush()
    heard = [source for update in updates for source in update.sources]
    assert {(source.id, source.ambiguity) for source in heard} == {(1, ambiguity)}
    assert heard[-1].azimuth_deg == pytest.approx(37, abs=3.5)
    assert np.concatenate([source.audio for source in heard]).std() > 0.02


@pytest.mark.parametrize(
    ("positions_m", "measured_deg", "true_deg", "reported_deg"),
    [
        (BAR, FULL_RING, 150, 30),
        (BAR, HALF_RING + 180, 150, 150),
        (ring(6), HALF_RING, 160, 160),
        (ring(6), FULL_RING, (50, 45), 50),
        (ring(6), [0, 90], 90, 90),
    ],
    ids=["behind-a-bar", "measured-behind", "past-half-a-ring", "above-a-ring", "two-directions"],
)
def test_one_talker_is_one_source_wherever_the_table_was_measured(
    tmp_path, positions_m, measured_deg, true_deg, reported_deg
):
    array = load_array(zipped(tmp_path, members(positions_m, measured_deg)))
    scene = barnowl.locate(render(positions_m, [true_deg]).audio, 16_000, array)
    assert [source.azimuth_deg for source in scene.sources] == [pytest.approx(reported_deg, abs=2)]


def test_a_body_that_tells_front_from_back_is_not_called_ambiguous():
    directions = unit_vectors(FULL_RING)
    transfer = barnowl.Array.from_positions(BAR).response.steering(far_places(directions), FREQUENCIES_HZ)
    assert barnowl.Array(Tabulated(directions, FREQUENCIES_HZ, transfer)).ambiguity == "cone"
    transfer[:, :2] *= np.exp(1.5 * directions[:, :1, None])
    assert barnowl.Array(Tabulated(directions, FREQUENCIES_HZ, transfer)).ambiguity == "none"


def test_interpolation_follows_a_body_better_than_the_nearest_direction():
    measured, between = unit_vectors(FULL_RING[::2]), unit_vectors(FULL_RING[::2] + 12)
    table, truth = (sphere_transfer(u @ ring(6, 1).T, FREQUENCIES_HZ, 0.06 / 343) for u in (measured, between))
    found = Tabulated(measured, FREQUENCIES_HZ, table).steering(far_places(between), FREQUENCIES_HZ)

    def misfit(steering):
        size = (np.abs(steering) ** 2).sum(1) * (np.abs(truth) ** 2).sum(1)
        return 1 - (np.abs((steering * truth.conj()).sum(1)) ** 2 / size).mean()

    assert misfit(found) < misfit(table) / 5


def test_a_table_takes_a_mounting_and_a_front(tmp_path):
    zipped(tmp_path, members(BAR, FULL_RING))
    (tmp_path / "robot.toml").write_text('base = "tf.zip"\nfront = [-1, 0, 0]\nyaw_deg = -90')
    scene = barnowl.locate(render(BAR, [150]).audio, 16_000, load_array(tmp_path / "robot.toml"))
    assert [source.azimuth_deg for source in scene.sources] == [pytest.approx(60, abs=2)]


def test_the_separation_matrices_stand_in_and_an_unstated_rate_is_noted(tmp_path):
    array = load_array(zipped(tmp_path, without(members(ring(4), FULL_RING, rate=0), "localization")))
    assert azimuth_errors_deg(barnowl.locate(render(ring(4), [70]).audio, 16_000, array), [70]) < 2
    assert "16000 Hz" in array.notes.unverified[0]


FILES, FIRST = members(ring(4), [0, 90]), "localization/tf00000.mat"
BROKEN = {
    "0 files named source.xml": without(FILES, "source.xml"),
    "separation matrix": FILES | {"whatisthis.txt": "separation matrix"},
    "no localization/tf00000.mat": without(FILES, FIRST),
    "tf00000.mat: It has 500 bytes": FILES | {FIRST: FILES[FIRST][:500]},
    "HARK 2.1 or later": FILES | {FIRST: b"MATLAB"},
    "not finite": FILES | {FIRST: matrix(np.full((4, 257), np.nan))},
    "differ in shape": FILES | {FIRST: matrix(np.ones((3, 257)))},
    "65 microphones": FILES | {FIRST: matrix(np.ones((65, 257)))},
    "coincident": members(0 * ring(4), [0, 90]),
    "samplingRate is '16'": members(ring(4), [0, 90], rate=16),
    "source.xml unpacks to 3145728 bytes": FILES | {"source.xml": b" " * 3 * 2**20},
    "entities": FILES | {"source.xml": '<!DOCTYPE a [<!ENTITY a "ha">]><a>&a;</a>'},
    "too many files": FILES | {f"{n}{'x' * 60_000}": "" for n in range(40)},
}


@pytest.mark.parametrize(("cause", "files"), BROKEN.items(), ids=BROKEN)
def test_a_broken_zip_is_refused_by_its_cause(tmp_path, cause, files):
    with pytest.raises(InputError, match=rf"tf\.zip: .*{cause}"):
        load_array(zipped(tmp_path, files))


def test_a_zip_that_is_cut_or_could_unpack_without_bound_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="unusual method"):
        load_array(zipped(tmp_path, FILES, zipfile.ZIP_BZIP2))
    monkeypatch.setattr(hark_zip, "MOST_TABLE_BYTES", 10_000)
    with pytest.raises(InputError, match="matrices unpack to"):
        load_array(path := zipped(tmp_path, FILES))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="not a whole, unlocked zip"):
        load_array(path)


@pytest.mark.parametrize("method", ["auto", "music-cgmm"])
@pytest.mark.parametrize(
    ("name", "ambiguity", "row"),
    [("kinect_final", "cone", 24), ("pseye_rectf", "cone", 30), ("microcone_rectf", "mirror", 9)],
)
def test_harks_real_tables_find_a_source_rendered_through_them(shared_data, name, ambiguity, row, method):
    array = load_array(shared_data / "formats" / "hark" / f"{name}.zip")
    responses = np.fft.irfft(array.response.transfer[row])
    responses = np.roll(responses, 128 - np.abs(responses).sum(0).argmax(), axis=1)
    audio = oaconvolve(speech(0, 1.5)[:, None], responses.T, axes=0)
    audio += 0.03 * audio.std() * np.random.default_rng(0).standard_normal(audio.shape)
    expected_deg = angles_deg(array.fold(array.response.directions[row : row + 1]))[0, 0]
    found = [(s.azimuth_deg, s.ambiguity) for s in barnowl.locate(audio, 16_000, array, method=method).sources]
    assert found == [(pytest.approx(expected_deg, abs=3), ambiguity)]


@pytest.mark.parametrize("array_file", ["kinect-v1", "formats/hark/kinect_final.zip"])
def test_a_real_kinect_recording_agrees_with_the_preset_and_with_harks_table(shared_data, array_file):
    """Its label is 74.9° from the bar, which is 15.1° from the front."""
    array = load_array(shared_data / array_file if "/" in array_file else array_file)
    scene = barnowl.locate(*soundfile.read(shared_data / "recordings" / "kinect4" / "U1001_1M.flac"), array)
    assert scene.sources[0].azimuth_deg == pytest.approx(15.1, abs=3)
