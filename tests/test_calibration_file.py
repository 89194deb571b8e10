import io
import json
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from rendering import ring

import barnowl
from barnowl.arrays.device import Device, Notes
from barnowl.arrays.directions import far_places, spiral
from barnowl.arrays.sectors import Sector
from barnowl.arrays.sphere import sphere_transfer
from barnowl.io.calibration_file import read_calibration, save_calibration
from barnowl.setup.calibration_residual import matches

# Users keep such files, so this one is never made again. It is of 4 microphones round the equator of a simulated
# sphere of 6 cm radius, the last at half gain, from 6 sweeps.
FORMAT_1 = Path(__file__).parent / "data" / "calibration-format-1.npz"
PLACES, BAND_HZ = far_places(spiral(40)), np.arange(300, 7000, 100.0)


def altered(tmp_path, document=(), /, **arrays):
    entries = dict(np.load(FORMAT_1))
    text = json.dumps(json.loads(entries["document"].tobytes()) | dict(document))
    entries |= {"document": np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(tmp_path / "altered.npz", **{name: values for name, values in entries.items() if values is not None})
    return tmp_path / "altered.npz"


def with_entry(tmp_path, name, chunks, packing=zipfile.ZIP_DEFLATED):
    path = altered(tmp_path, **{name: None})
    with zipfile.ZipFile(path, "a", packing, compresslevel=1) as archive, archive.open(f"{name}.npy", "w") as file:
        for chunk in chunks:
            file.write(chunk)
    return path


def test_format_1_still_opens_and_means_the_same():
    array = barnowl.load_array(FORMAT_1)
    assert (array.name, array.channels, array.playback_channels) == ("sphere", (1, 2, 3, 4), (5,))
    assert array.ambiguity == "mirror"
    assert [fit.azimuth_deg for fit in array.response.fits] == [0, 60, 120, 180, -120, -60]
    truth = sphere_transfer(PLACES[:, :3] @ ring(4, 1).T, BAND_HZ, 0.06 / 343) * np.array([1, 1, 1, 0.5])[:, None]
    assert matches(array.response.steering(PLACES, BAND_HZ), truth).mean() > 0.995


def test_every_field_comes_back(tmp_path):
    array = replace(
        read_calibration(FORMAT_1).within(Sector((-60, 60))).mounted(rotation=(0.6, 0, 0, 0.8)),
        name="tête\n",
        device=Device(card_names=("a", "b"), channel_count=6, may_rotate=True),
        notes=Notes(description="d", source="s", unverified=("u",)),
    )
    save_calibration(array, tmp_path / "new" / "a.npz")
    back = barnowl.load_array(tmp_path / "new" / "a.npz")
    for field in fields(array)[1:]:
        assert getattr(back, field.name) == getattr(array, field.name)
    assert back.response.fits == array.response.fits
    assert np.array_equal(back.response.measurements.transfer, array.response.measurements.transfer)
    assert np.array_equal(back.response.steering(PLACES, BAND_HZ), array.response.steering(PLACES, BAND_HZ))
    np.testing.assert_allclose(back.fold(PLACES[:, :3]), array.fold(PLACES[:, :3]), atol=1e-12)


def test_a_file_is_replaced_only_on_request_and_only_whole(tmp_path, monkeypatch):
    array, path = read_calibration(FORMAT_1), tmp_path / "a.npz"
    path.write_text("mine")
    with pytest.raises(barnowl.InputError, match="overwrite"):
        save_calibration(array, path)

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(barnowl.InputError, match="No space"):
        patch.setattr(np, "savez_compressed", fill_the_disk)
        save_calibration(array, path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "mine"
    save_calibration(array, path, overwrite=True)
    assert read_calibration(path).name == "sphere"


def test_only_a_calibrated_array_is_saved_and_only_as_npz(tmp_path):
    with pytest.raises(barnowl.InputError, match="not calibrated"):
        save_calibration(barnowl.Array.from_positions(ring(4)), tmp_path / "a.npz")
    with pytest.raises(barnowl.InputError, match=r"ends in \.npz"):
        save_calibration(read_calibration(FORMAT_1), tmp_path / "a.toml", overwrite=True)


@pytest.mark.parametrize(
    ("document", "arrays", "expected"),
    [
        ({"format": 2}, {"residual": None}, "newer barnowl"),
        ({"reach": 0}, {}, "reach is 0"),
        ({"channels": [0, 0, 1, 2]}, {}, "different channel"),
        ({"sectors": [{"cones": [1]}]}, {}, "damaged"),
        ({"fits": [{}]}, {}, "damaged"),
        ({}, {"document": None}, "not a calibration"),
        ({}, {"gains": np.array([1, 1, np.nan, 1])}, "'gains'"),
        ({}, {"normals": np.ones((3, 3))}, "'normals'"),
        ({}, {"gains": np.array([{}] * 4)}, "pickle"),
    ],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, document, arrays, expected):
    with pytest.raises(barnowl.InputError, match=f"altered.npz: .*{expected}"):
        read_calibration(altered(tmp_path, document, **arrays))


def test_a_cut_or_scratched_file_is_refused(tmp_path):
    whole, path = FORMAT_1.read_bytes(), tmp_path / "a.npz"
    for content in (b"", whole[:-200], whole[:9000] + bytes(50) + whole[9050:]):
        path.write_bytes(content)
        with pytest.raises(barnowl.InputError, match="damaged"):
            read_calibration(path)


def test_a_file_that_expands_is_refused_unread(tmp_path):
    with pytest.raises(barnowl.InputError, match="unpacks to over 100 MB"):
        read_calibration(with_entry(tmp_path, "residual", [bytes(2**20)] * 100))
    with pytest.raises(barnowl.InputError, match="not deflated"):
        read_calibration(with_entry(tmp_path, "residual", [b"0"], zipfile.ZIP_BZIP2))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<c8", "fortran_order": False, "shape": (2**50,)})
    with pytest.raises(barnowl.InputError, match="damaged"):
        read_calibration(with_entry(tmp_path, "residual", [header.getvalue()]))
