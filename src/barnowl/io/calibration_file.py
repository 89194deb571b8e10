"""The file of a calibrated array: a NumPy .npz of plain arrays, and one JSON document among them."""

from __future__ import annotations

import json
import zipfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array, check_array
from barnowl.arrays.calibrated import MOST_RECORDINGS, Calibrated, DirectionFit, Measurements
from barnowl.arrays.calibrated_body import Body
from barnowl.arrays.device import Device, Notes
from barnowl.arrays.free_field import FreeField
from barnowl.arrays.sectors import Cone, Sector
from barnowl.errors import InputError
from barnowl.io.documents import (
    FLAG,
    NUMBER,
    NUMBERS,
    TABLE,
    TABLES,
    TEXT,
    WHOLE,
    Kind,
    check_format,
    optional,
    required,
)
from barnowl.io.output_file import OutputFile
from barnowl.io.problems import PathLike, naming
from barnowl.results import Frame
from barnowl.version import __version__

FORMAT = 1
SUFFIX = ".npz"
# The largest calibration, of 200 directions and 64 microphones at 48 kHz, unpacks to 80 MB.
MOST_BYTES, _MOST_DOCUMENT_BYTES = 100_000_000, 1_000_000
_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # Python unpacks the others without a bound
_LARGEST_VALUE = 1e6
_DAMAGED = "Expected a file that `barnowl calibrate` wrote; copy it again, or calibrate again."

_TEXTS, _WHOLES = TEXT.listed("a list of texts"), WHOLE.listed("a list of whole numbers")
_FRAME = Kind(" or ".join(get_args(Frame)), lambda value: value in get_args(Frame))
_POSITIVE = Kind("a number from 0.01 to 100", lambda value: NUMBER.accepts(value) and 0.01 <= value <= 100)
_SIZE = Kind("a number from 0 to 1000", lambda value: NUMBER.accepts(value) and 0 <= value <= 1000)
_CONES = Kind(
    "a list of [[x, y, z], degrees]",
    lambda cones: all(NUMBERS.accepts(axis) and len(axis) == 3 and NUMBER.accepts(angle) for axis, angle in cones),
)
_DEVICE = {
    "card_names": _TEXTS,
    "channel_count": WHOLE,
    "rate": WHOLE,
    "sample_format": TEXT,
    "may_rotate": FLAG,
    "firmware": TEXT,
}
_NOTES = {"description": TEXT, "source": TEXT, "unverified": _TEXTS}
_FIT = {"recording": TEXT, "sound": TEXT} | dict.fromkeys(
    ("azimuth_deg", "elevation_deg", "nominal_match", "match", "error_deg"), NUMBER
)


def calibration_of(array: Array) -> Calibrated:
    check_array(array)
    if not isinstance(array.response, Calibrated):
        raise InputError(f"The array {array.name!r} is not calibrated. Make one that is with barnowl.calibrate.")
    return array.response


def save_calibration(array: Array, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a calibrated array, with its measurements, to a .npz file that `load_array` opens."""
    response = calibration_of(array)
    body, measured = response.body, response.measurements
    document = {
        "format": FORMAT,
        "barnowl": __version__,
        "name": array.name,
        "channels": array.channels,
        "playback_channels": array.playback_channels,
        "frame": array.frame,
        "sectors": [asdict(sector) for sector in array.sectors],
        "device": array.device and asdict(array.device),
        "notes": asdict(array.notes),
        "front": response.symmetry.front.tolist(),
        "speed_of_sound_m_s": response.nominal.speed_of_sound_m_s,
        "radius_m": body.radius_m,
        "nearness": body.nearness,
        "reach": response.reach,
        "fits": [asdict(fit) for fit in response.fits],
        "warnings": response.warnings,
    }
    text = json.dumps(document, default=float).encode()
    if len(text) > _MOST_DOCUMENT_BYTES:
        raise InputError(f"The array's name, notes and sectors take over {_MOST_DOCUMENT_BYTES} bytes. Shorten them.")
    with OutputFile(path, SUFFIX, overwrite).writing() as file:
        np.savez_compressed(
            file,
            document=np.frombuffer(text, np.uint8),
            nominal_positions_m=response.nominal.positions_m,
            positions_m=body.air.positions_m,
            normals=body.normals,
            gains=body.gains,
            delays_s=body.delays_s,
            directions=measured.directions,
            transfer=measured.transfer,
            weights=measured.weights,
            residual=response.residual,
        )


def read_calibration(path: PathLike) -> Array:
    """The array in a file of `save_calibration`."""
    with naming(path):
        if Path(path).stat().st_size > MOST_BYTES:
            raise InputError(f"It is over {MOST_BYTES // 10**6} MB, which no calibration is. {_DAMAGED}")
        try:
            with zipfile.ZipFile(path) as archive:
                document = json.loads(_entry(archive, "document", _MOST_DOCUMENT_BYTES).tobytes())
                required(document, "format", WHOLE)
                check_format(document, FORMAT)
                if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                    raise InputError(f"It unpacks to over {MOST_BYTES // 10**6} MB, which no calibration does.")
                return _array(document, _response(document, archive))
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError, RuntimeError, MemoryError) as error:
            raise InputError(f"This is not a calibration, or it is damaged ({error}). {_DAMAGED}") from None


def _entry(archive: zipfile.ZipFile, name: str, most_bytes: int = MOST_BYTES) -> NDArray[Any]:
    """A zip's reader stops at the size that an entry states, so that bounds the work."""
    if f"{name}.npy" not in archive.namelist():
        raise InputError(f"This is not a calibration: it has no {name!r}. {_DAMAGED}")
    entry = archive.getinfo(f"{name}.npy")
    if entry.file_size > most_bytes or entry.compress_type not in _PACKINGS:
        raise InputError(f"Its {name!r} unpacks to over {most_bytes // 10**6} MB, or is not deflated. {_DAMAGED}")
    with archive.open(entry) as file:
        return np.asarray(np.lib.format.read_array(file, allow_pickle=False))


def _response(document: dict[str, Any], archive: zipfile.ZipFile) -> Calibrated:
    def numbers(name: str, dtype: type[np.number[Any]], *sizes: int | range) -> NDArray[Any]:
        values = _entry(archive, name)
        fits = values.ndim == len(sizes) and all(
            size in (wanted if isinstance(wanted, range) else [wanted])
            for size, wanted in zip(values.shape, sizes, strict=True)
        )
        if not fits or values.dtype.type is not dtype or not (np.abs(values) < _LARGEST_VALUE).all():
            raise InputError(f"Its {name!r} has the wrong shape, type or values. {_DAMAGED}")
        return np.ascontiguousarray(values, dtype)

    speed_m_s, front = required(document, "speed_of_sound_m_s", NUMBER), required(document, "front", NUMBERS)
    nominal = FreeField.checked(_entry(archive, "nominal_positions_m"), speed_m_s, front)
    mics = nominal.mic_count
    transfer = numbers("transfer", np.complex64, range(1, MOST_RECORDINGS + 1), mics, range(2, 1000))
    count, _, bins = transfer.shape
    positions_m = numbers("positions_m", np.float64, mics, 3)
    if not 0 < np.ptp(positions_m, axis=0).max() < 100:
        raise InputError(f"Its 'positions_m' are those of no array. {_DAMAGED}")
    body = Body(
        air=replace(nominal, positions_m=positions_m),
        normals=numbers("normals", np.float64, mics, 3),
        radius_m=required(document, "radius_m", _SIZE),
        nearness=required(document, "nearness", _SIZE),
        gains=numbers("gains", np.float64, mics),
        delays_s=numbers("delays_s", np.float64, mics),
    )
    directions, weights = numbers("directions", np.float64, count, 3), numbers("weights", np.float32, count, bins)
    return Calibrated(
        nominal=nominal,
        body=body,
        measurements=Measurements(directions, transfer, weights),
        residual=numbers("residual", np.complex64, bins, count + 1, mics),
        reach=required(document, "reach", _POSITIVE),
        fits=tuple(DirectionFit(**_fields(fit, _FIT)) for fit in required(document, "fits", TABLES)),
        warnings=tuple(required(document, "warnings", _TEXTS)),
    )


def _array(document: dict[str, Any], response: Calibrated) -> Array:
    device = optional(document, "device", TABLE)
    array = Array(
        response,
        name=required(document, "name", TEXT),
        frame=required(document, "frame", _FRAME),
        device=None if device is None else Device(**_fields(device, _DEVICE)),
        notes=Notes(**_fields(required(document, "notes", TABLE), _NOTES)),
    ).with_channels(optional(document, "channels", _WHOLES), required(document, "playback_channels", _WHOLES))
    return array.within(*map(_sector, required(document, "sectors", TABLES)))


def _sector(table: dict[str, Any]) -> Sector:
    cones = tuple(Cone(tuple(axis), angle) for axis, angle in required(table, "cones", _CONES))
    return Sector(**_fields(table, {"azimuth_deg": NUMBERS, "elevation_deg": NUMBERS}), cones=cones)


def _fields(table: dict[str, Any], kinds: dict[str, Kind]) -> dict[str, Any]:
    """The values that are there, with lists as tuples."""
    values = {key: optional(table, key, kind) for key, kind in kinds.items()}
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items() if v is not None}
