"""Heads from SOFA files (AES69), which are HDF5."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.device import Notes
from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.arrays.head import Head
from barnowl.arrays.head_measured import MeasuredEars
from barnowl.errors import InputError
from barnowl.io.problems import PathLike, naming

MOST_VALUES, MOST_DIRECTIONS = 100_000_000, 100_000  # the densest public sets have 16,020 directions
LEAST_DIRECTIONS = 4
_RATE_RANGE_HZ = (8_000, 384_000)
_BEFORE_S, _AFTER_S = 0.002, 0.012  # round a response's start lies the head's part of it; a room's comes later
_START_SHARE = 0.2  # of a response's peak, which its direct sound reaches
_MIRRORED_CORRELATION = -0.5  # of the left ear's lead in level with the source's y; a sound file has about 0.98


def read_sofa(path: PathLike) -> Array:
    """The head whose impulse responses the file holds, named after the file."""
    path = Path(path)
    with naming(path), path.open("rb") as file:
        try:
            with h5py.File(file) as sofa:
                ears, notes = _ears(sofa)
        except OSError as error:
            raise InputError(f"This is not a whole SOFA file, which is HDF5: {error}.") from None
    return Array(Head(ears), path.stem, notes=Notes(description="A head with measured HRTFs", unverified=notes))


def _ears(sofa: h5py.File) -> tuple[MeasuredEars, tuple[str, ...]]:
    if "Data.IR" not in sofa:
        held = _text(sofa.attrs.get("DataType", "no Data.IR"))
        raise InputError(f"It holds {held}; expected impulse responses (FIR), as in SimpleFreeFieldHRIR.")
    shape = _variable(sofa, "Data.IR").shape
    if len(shape) != 3 or shape[1] != 2 or shape[2] < 2:
        raise InputError(f"Data.IR has shape {shape}; expected (direction, 2 ears, tap).")
    if shape[0] > MOST_DIRECTIONS:
        raise InputError(f"It has {shape[0]:,} measurements; expected at most {MOST_DIRECTIONS:,}.")
    count, responses = shape[0], _numbers(sofa, "Data.IR", np.float32)
    rates = np.unique(_numbers(sofa, "Data.SamplingRate"))
    if len(rates) != 1 or not _RATE_RANGE_HZ[0] <= rates[0] <= _RATE_RANGE_HZ[1]:
        raise InputError(f"Data.SamplingRate is {rates[:4].tolist()}; expected one rate, in hertz, from 8 to 384 kHz.")
    delays = _rows(sofa, "Data.Delay", count, [0, 0])

    vectors = _source_vectors(sofa, count)
    rows = _distinct(vectors, responses)
    directions = vectors[rows] / np.linalg.norm(vectors[rows], axis=1, keepdims=True)
    responses, cut = _direct_parts(responses[rows], rates[0])
    notes: tuple[str, ...] = ()
    if _is_mirrored(directions, responses):
        directions = directions * [1, -1, 1]
        notes = ("The file's azimuths run clockwise, or its right ear comes first. Left and right were swapped back.",)
    return MeasuredEars(directions, responses, (delays[rows] + cut) / rates[0], float(rates[0])), notes


def _source_vectors(sofa: h5py.File, count: int) -> Floats:
    """(measurement, 3) from the listener to the source, in the listener's frame."""
    forward = _points(sofa, "ListenerView", count, [1, 0, 0])
    left = np.cross(_points(sofa, "ListenerUp", count, [0, 0, 1], typed_as="ListenerView"), forward)
    axes = np.stack([forward, left, np.cross(forward, left)], axis=1)
    if not (lengths := np.linalg.norm(axes, axis=2, keepdims=True)).all():
        raise InputError("ListenerView and ListenerUp do not span a frame: one is zero, or they are parallel.")
    offsets = _points(sofa, "SourcePosition", count, None) - _points(sofa, "ListenerPosition", count, [0, 0, 0])
    return np.asarray(np.einsum("mai,mi->ma", axes / lengths, offsets))


def _distinct(vectors: Floats, responses: NDArray[np.float32]) -> NDArray[np.intp]:
    """One measurement for each direction, the farthest. Those with a silent ear are left out."""
    distances = np.linalg.norm(vectors, axis=1)
    rows = np.flatnonzero((distances > 0) & np.all(np.any(responses, axis=2), axis=1))
    rows = rows[np.argsort(-distances[rows], kind="stable")]
    rounded = np.rint(vectors[rows] / distances[rows, None] * 2000).astype(int)
    rows = np.sort(rows[np.unique(rounded, axis=0, return_index=True)[1]])
    if len(rows) < LEAST_DIRECTIONS:
        raise InputError(f"It has responses for {len(rows)} directions; expected at least {LEAST_DIRECTIONS}.")
    return rows


def _direct_parts(responses: NDArray[np.float32], rate: float) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Responses that were measured in a room, cut to the head's part; and the taps (direction, 1) cut before it."""
    length, sizes = round((_BEFORE_S + _AFTER_S) * rate), np.abs(responses).max(1, keepdims=True)
    starts = (sizes > _START_SHARE * sizes.max(2, keepdims=True)).argmax(2)
    firsts = (starts - round(_BEFORE_S * rate)).clip(0, max(responses.shape[2] - length, 0))
    kept = np.take_along_axis(responses, firsts[..., None] + np.arange(min(length, responses.shape[2])), 2)
    return kept / np.abs(kept).max(), firsts


def _is_mirrored(directions: Floats, responses: NDArray[np.float32]) -> bool:
    """ReceiverPosition is often wrong, so the ears are told by their levels."""
    lead = -np.diff(np.log((responses.astype(np.float64) ** 2).sum(2) + 1e-30))[:, 0]
    lead, left = lead - lead.mean(), directions[:, 1] - directions[:, 1].mean()
    return bool(lead @ left < _MIRRORED_CORRELATION * np.linalg.norm(lead) * np.linalg.norm(left) - 1e-6)


def _points(sofa: h5py.File, name: str, count: int, default: list[float] | None, typed_as: str = "") -> Floats:
    """(measurement, 3) Cartesian. Spherical ones are azimuth, elevation and distance."""
    points = _rows(sofa, name, count, default)
    described = (
        {**(sofa[typed_as].attrs if typed_as and typed_as in sofa else {}), **sofa[name].attrs} if name in sofa else {}
    )
    if _text(described.get("Type", "spherical" if default is None else "cartesian")).lower() != "spherical":
        return points
    angles = np.degrees(points[:, :2]) if "radian" in _text(described.get("Units", "")).lower() else points[:, :2]
    return np.asarray(unit_vectors(*angles.T) * (points[:, 2:] if default == [0, 0, 0] or points[:, 2].all() else 1))


def _rows(sofa: h5py.File, name: str, count: int, default: list[float] | None) -> Floats:
    """A variable that has one row, or one for each measurement."""
    values, width = (
        np.array(default, float) if default and name not in sofa else _numbers(sofa, name),
        len(default or "xyz"),
    )
    if values.shape not in ((width,), (1, width), (count, width)):
        raise InputError(f"{name} has shape {values.shape}; expected (1, {width}) or ({count}, {width}).")
    return np.broadcast_to(values, (count, width))


def _variable(sofa: h5py.File, name: str) -> h5py.Dataset:
    is_inside = isinstance(sofa.get(name, getlink=True), h5py.HardLink)
    if not (is_inside and isinstance(sofa[name], h5py.Dataset) and sofa[name].dtype.kind in "iuf" and sofa[name].size):
        raise InputError(f"{name} is missing; expected an array of numbers in the file.")
    if sofa[name].external or sofa[name].is_virtual:
        raise InputError(f"{name} is stored in another file; expected it in this one.")
    if sofa[name].size > MOST_VALUES:
        raise InputError(f"{name} holds {sofa[name].size:,} values; expected at most {MOST_VALUES:,}.")
    return sofa[name]


def _numbers(sofa: h5py.File, name: str, dtype: type = np.float64) -> NDArray[Any]:
    values: NDArray[Any] = np.asarray(_variable(sofa, name).astype(dtype)[()])
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds values that are not finite.")
    return values


def _text(attribute: object) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)
