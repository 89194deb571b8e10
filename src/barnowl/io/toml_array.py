"""The TOML file that describes an array, by its microphones or as another array with changes."""

from __future__ import annotations

import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from barnowl.arrays.array import MOST_CHANNELS, Array
from barnowl.arrays.device import Device, Notes
from barnowl.arrays.directions import checked_direction
from barnowl.arrays.free_field import FreeField
from barnowl.arrays.sectors import Cone, Sector
from barnowl.arrays.tabulated import Tabulated
from barnowl.conditioning.samples import RATE_RANGE_HZ
from barnowl.errors import InputError
from barnowl.io.documents import (
    FLAG,
    MOST_ARRAY_BYTES,
    NUMBER,
    NUMBERS,
    TABLE,
    TABLES,
    TEXT,
    WHOLE,
    Kind,
    check_format,
    fields_of,
    read_document,
    required,
)
from barnowl.io.pcm import SAMPLE_BYTES

FORMAT = 1
MOST_DOTS = 500  # in a line; the parser's time and memory grow with the square of a dotted key's length
POSITIONS = NUMBERS.listed("one [x, y, z] of finite numbers per microphone, in metres: [[0.03, 0, 0], [-0.03, 0, 0]]")
CHANNELS = WHOLE.listed("a list of whole numbers, one per microphone, counted from 0")


def _whole_from(least: int, most: int) -> Kind:
    return Kind(f"a whole number from {least} to {most}", lambda value: WHOLE.accepts(value) and least <= value <= most)


def _one_of(*choices: str) -> Kind:
    return Kind(" or ".join(f'"{choice}"' for choice in choices), lambda value: value in choices)


_TEXTS = TEXT.listed("a list of texts in quotes")
_KEYS = {
    "positions_m": POSITIONS,
    "base": TEXT,
    "head_radius_m": NUMBER,
    "name": TEXT,
    "channels": CHANNELS,
    "playback_channels": WHOLE.listed("a list of whole numbers, counted from 0"),
    "front": NUMBERS,
    "speed_of_sound_m_s": NUMBER,
    "yaw_deg": NUMBER,
    "rotation": Kind(
        "a quaternion [x, y, z, w], or the three rows of a matrix",
        lambda value: NUMBERS.accepts(value) or POSITIONS.accepts(value),
    ),
    "frame": _one_of("array", "robot"),
    "sectors": Kind("a list of tables: [{azimuth_deg = [-60, 60]}]", TABLES.accepts),
    "device": TABLE,
    "notes": TABLE,
    "format": WHOLE,
}
_ORIGINS = ("positions_m", "base", "head_radius_m")
_SECTOR_KEYS = {"azimuth_deg": NUMBERS, "elevation_deg": NUMBERS, "cones": TABLES}
_CONE_KEYS = {
    "direction": NUMBERS,
    "within_deg": Kind("an angle from 0 to 180", lambda value: NUMBER.accepts(value) and 0 <= value <= 180),
}
_DEVICE_KEYS = {
    "card_names": _TEXTS,
    "channel_count": _whole_from(1, MOST_CHANNELS),
    "rate": _whole_from(*RATE_RANGE_HZ),
    "sample_format": _one_of(*SAMPLE_BYTES),
    "may_rotate": FLAG,
    "firmware": TEXT,
}
_NOTES_KEYS = {"description": TEXT, "source": TEXT, "unverified": _TEXTS}


def read_toml_array(path: Path, load_base: Callable[[str], Array]) -> Array:
    """`front` is in the microphones' own frame, and `sectors` are in that of the results."""
    document = read_document(path, _parse, "TOML", MOST_ARRAY_BYTES)
    check_format(document, FORMAT)
    given = fields_of(document, _KEYS, "An array file")
    array = _microphones(given, load_base)
    if "front" in given:
        array = _facing(array, given["front"])
    array = _on_its_device(array, given)
    if "yaw_deg" in given or "rotation" in given:
        array = array.mounted(yaw_deg=given.get("yaw_deg"), rotation=given.get("rotation"))
    if "sectors" in given:
        array = array.within(*map(_sector, given["sectors"]))
    notes = _tuples(fields_of(given.get("notes", {}), _NOTES_KEYS, "[notes]"))
    return replace(
        array,
        name=given.get("name", path.stem),
        frame=given.get("frame", array.frame),
        notes=replace(array.notes if "base" in given else Notes(source=path.name), **notes),
    )


def _parse(text: str) -> dict[str, Any]:
    if any(line.count(".") > MOST_DOTS for line in text.split("\n")):
        raise ValueError(f"a line has over {MOST_DOTS} dots, so its keys may be nested too deeply. Break it up")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        form = "Each line is key = value or a # comment; numbers take a decimal point, and lists take commas"
        if "\xa0" in text:
            form = "It holds a no-break space, as text pasted from a web page does; type a plain one in its place"
        raise ValueError(f"{error}. {form}") from None


def _microphones(given: dict[str, Any], load_base: Callable[[str], Array]) -> Array:
    origins = [key for key in _ORIGINS if key in given]
    if len(origins) != 1:
        problem = f"It has both {' and '.join(origins)}" if origins else "positions_m is missing"
        raise InputError(f"{problem}; expected either base, head_radius_m or positions_m, {POSITIONS.description}.")
    speed = {key: given[key] for key in given.keys() & {"speed_of_sound_m_s"}}
    if "positions_m" in given:
        return Array.from_positions(given["positions_m"], **speed)
    if "head_radius_m" in given:
        return Array.from_head_radius(given["head_radius_m"], **speed)
    base = load_base(given["base"])
    if not speed:
        return base
    if not isinstance(base.response, FreeField):
        raise InputError("The base has no positions, so speed_of_sound_m_s cannot change it. Leave that key out.")
    response = FreeField.checked(base.response.positions_m, given["speed_of_sound_m_s"], None)
    return replace(base, response=replace(response, front=base.response.front))


def _facing(array: Array, front: list[float]) -> Array:
    if not isinstance(array.response, (FreeField, Tabulated)):
        raise InputError("A head or a calibrated array takes no `front`. Leave it out; yaw_deg turns the array.")
    return replace(array, response=array.response.facing(front))


def _on_its_device(array: Array, given: dict[str, Any]) -> Array:
    """Other `channels` than the base's mean another stream, so the base's loopbacks and channel count do not hold."""
    channels, playback, device = given.get("channels", array.channels), array.playback_channels, array.device
    if set(channels or ()) != set(array.channels or range(array.mic_count)) and "channels" in given:
        playback, device = (), device and replace(device, channel_count=None, may_rotate=False)
    array = array.with_channels(channels, given.get("playback_channels", playback))
    if "device" in given:
        device = replace(device or Device(), **_tuples(fields_of(given["device"], _DEVICE_KEYS, "[device]")))
    array = replace(array, device=device)
    if device and device.channel_count not in (None, array.stream_channel_count):
        raise InputError(
            f"It reads channel {array.stream_channel_count - 1}, counted from 0, "
            f"but the device's channel_count is {device.channel_count}."
        )
    return array


def _sector(table: dict[str, Any]) -> Sector:
    given = _tuples(fields_of(table, _SECTOR_KEYS, "A sector"))
    given["cones"] = tuple(map(_cone, given.get("cones", ())))
    return Sector(**given)


def _cone(table: dict[str, Any]) -> Cone:
    fields_of(table, _CONE_KEYS, "A cone")
    direction, within_deg = (required(table, key, kind) for key, kind in _CONE_KEYS.items())
    return Cone.about(checked_direction("A cone's direction", direction), within_deg)


def _tuples(table: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}
