"""HARK's zip of measured transfer functions. Its microphones.xml is often nonsense, and is not read."""

from __future__ import annotations

import io
import re
import struct
import zipfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.device import Notes
from barnowl.arrays.directions import Floats
from barnowl.arrays.free_field import check_mic_count
from barnowl.arrays.tabulated import Tabulated
from barnowl.conditioning.samples import RATE_RANGE_HZ
from barnowl.errors import InputError
from barnowl.io.documents import typed_number
from barnowl.io.problems import naming
from barnowl.io.xml_array import hark_positions, parse_xml

MOST_TABLE_BYTES = 128 * 2**20  # unpacked: 4,000 directions of 16 microphones
MOST_LIST_BYTES = 2 * 2**20  # of source.xml, and of the zip's own index: some 10,000 directions
_HEADER = struct.Struct("<32s32s3i")  # HARK1.3, the type, 2 dimensions, rows (microphones), columns (bins)
_USUAL_RATE = 16_000
_MATRIX_NAME = re.compile(r"(localization|separation)/tf(\d{1,9})\.mat")
_LEAST_GAP_S = 3e-6  # a millimetre


class _ShortReads(io.FileIO):
    """zipfile reads an index in one piece, and would spend minutes on one of millions of entries."""

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > MOST_LIST_BYTES:
            raise InputError(f"The zip's index is larger than {MOST_LIST_BYTES >> 20} MiB: it holds too many files.")
        return super().read(size)


def read_hark_zip(path: Path) -> Array:
    with naming(path), _ShortReads(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                table, unverified = _table(archive)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
            raise InputError(f"This is not a whole, unlocked zip file: {error}. Copy it again.") from None
        if table.gaps_s.max() < _LEAST_GAP_S:
            raise InputError("Its microphones are coincident: no direction reaches one of them before another.")
    description = f"Transfer functions for HARK, of {len(table.directions)} directions"
    return Array(table, path.stem, notes=Notes(description=description, unverified=unverified))


def _table(archive: zipfile.ZipFile) -> tuple[Tabulated, tuple[str, ...]]:
    members = _members(archive)
    if "whatisthis.txt" in members and b"separation matrix" in _content(archive, members["whatisthis.txt"]).lower():
        raise InputError("It describes no array: it holds a separation matrix. Expected HARK's transfer functions.")
    content = _content(archive, members["source.xml"])
    with naming("source.xml"):
        root = parse_xml(content)
        directions, rate = _directions(root), _stated_rate(root)

    matrices = {(m[1], int(m[2])): entry for name, entry in members.items() if (m := _MATRIX_NAME.fullmatch(name))}
    kind = "localization" if any(key[0] == "localization" for key in matrices) else "separation"
    if absent := [identity for identity in directions if (kind, identity) not in matrices]:
        raise InputError(f"source.xml lists position {absent[0]}, but there is no {kind}/tf{absent[0]:05d}.mat.")
    entries = [matrices[kind, identity] for identity in directions]
    if (size := sum(entry.file_size for entry in entries)) > MOST_TABLE_BYTES:
        raise InputError(f"Its matrices unpack to {size >> 20} MiB; expected at most {MOST_TABLE_BYTES >> 20} MiB.")
    rows = [_matrix(_content(archive, entry), entry.filename) for entry in entries]
    if len({row.shape for row in rows}) > 1:
        raise InputError(f"Its matrices differ in shape: {sorted({row.shape for row in rows})}. Make the zip again.")

    transfer = np.array(rows) if kind == "localization" else np.conj(rows)  # HARK stores the others conjugated
    frequencies_hz = np.linspace(0, (rate or _USUAL_RATE) / 2, transfer.shape[2])
    unverified = () if rate else (f"It states no sampling rate, so {_USUAL_RATE} Hz, HARK's default, is assumed.",)
    return Tabulated(np.array(list(directions.values())), frequencies_hz, transfer), unverified


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By their names in lower case, from the folder that holds source.xml."""
    entries = {entry.filename.replace("\\", "/").lower(): entry for entry in archive.infolist()}
    folders = [name.removesuffix("source.xml") for name in entries if name.rpartition("/")[2] == "source.xml"]
    if len(folders) != 1:
        raise InputError(
            f"It describes no array: it holds {len(folders)} files named source.xml. Expected HARK's transfer "
            "functions, with one beside the folders localization and separation."
        )
    return {name.removeprefix(folders[0]): entry for name, entry in entries.items() if name.startswith(folders[0])}


def _content(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """Never more than its stated size is unpacked, which zipfile can promise only for these two methods."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{entry.filename} is packed by an unusual method. Zip the folder again, with deflate.")
    if entry.file_size > MOST_LIST_BYTES:
        raise InputError(f"{entry.filename} unpacks to {entry.file_size} bytes; expected at most {MOST_LIST_BYTES}.")
    with archive.open(entry) as member:
        return member.read(entry.file_size)


def _directions(root: Element) -> dict[int, Floats]:
    """The unit vector of each id. Of those in one direction, the farthest is kept."""
    positions = hark_positions(next(root.iter("positions"), root))
    farthest: dict[tuple[float, ...], tuple[int, Floats]] = {}
    for identity, position in sorted(positions.items(), key=lambda item: np.linalg.norm(item[1])):
        if not position.any():
            raise InputError(f"Position {identity} is at the origin, so it has no direction.")
        direction = position / np.linalg.norm(position)
        farthest[tuple(direction.round(2).tolist())] = identity, direction
    if len(farthest) < 2:
        raise InputError(f"It lists {len(farthest)} directions; expected at least 2.")
    return dict(sorted(farthest.values(), key=lambda item: item[0]))


def _stated_rate(root: Element) -> float | None:
    text = root.findtext(".//samplingrate", "").strip() or "0"
    rate = typed_number(text)
    if rate is None or (rate and not RATE_RANGE_HZ[0] <= rate <= RATE_RANGE_HZ[1]):
        raise InputError(f"samplingRate is {text[:40]!r}; expected {RATE_RANGE_HZ[0]} to {RATE_RANGE_HZ[1]} Hz.")
    return rate or None


def _matrix(content: bytes, name: str) -> NDArray[np.complex64]:
    """(mic, freq)."""
    version, kind, dimensions, mics, bins = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size))
    with naming(name):
        if not (version.startswith(b"HARK") and kind.startswith(b"complex") and dimensions == 2):
            raise InputError("This is not a complex matrix of HARK 2.1 or later. Convert older files with HARKTOOL.")
        check_mic_count(mics)
        if bins < 33 or len(content) != _HEADER.size + 8 * mics * bins:
            raise InputError(f"It has {len(content)} bytes for {mics} × {bins} values; expected 33 or more whole bins.")
        matrix = np.frombuffer(content, "<c8", offset=_HEADER.size).reshape(mics, bins)
        if not (np.isfinite(matrix).all() and matrix.any()):
            raise InputError("It is all zero, or holds a value that is not finite. Measure that direction again.")
    return matrix
