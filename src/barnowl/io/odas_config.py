"""ODAS's configuration file, which is in libconfig's syntax, and the array that it describes."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import libconf

from barnowl.arrays.array import MOST_CHANNELS, Array
from barnowl.arrays.device import Device, Notes
from barnowl.arrays.directions import checked_direction
from barnowl.arrays.sectors import Cone, Sector
from barnowl.conditioning.samples import RATE_RANGE_HZ
from barnowl.errors import InputError
from barnowl.io.documents import MOST_ARRAY_BYTES, NUMBER, NUMBERS, TABLES, Kind, read_document, required
from barnowl.io.pcm import SAMPLE_BYTES
from barnowl.io.problems import naming

COUNT = Kind("a whole number", lambda value: NUMBER.accepts(value) and value == int(value))  # 16000.0 is one too
_MAP = COUNT.listed("a list of channels, counted from 1")
_GROUPS = Kind("a list of groups: ( { ... }, { ... } )", TABLES.accepts)
_VECTOR = Kind("( x, y, z ), each with a decimal point and not a comma", lambda v: NUMBERS.accepts(v) and len(v) == 3)
_ANGLES = Kind("two angles in degrees, from 0 up", lambda v: NUMBERS.accepts(v) and len(v) == 2 and min(v) >= 0)
_REQUIRED: Any = object()


def read_odas_config(path: Path) -> dict[str, Any]:
    """The whole document, for `setting` to read. Its names are in lower case, and all of its sequences are lists."""
    return read_document(path, _parse, "libconfig", MOST_ARRAY_BYTES)


def setting(group: dict[str, Any], name: str, kind: Kind, default: Any = _REQUIRED) -> Any:
    """The value at a dotted name such as "raw.fS", in any letter case."""
    value: Any = group
    for part in name.lower().split("."):
        value = value.get(part) if isinstance(value, dict) else None
    if value is None and default is not _REQUIRED:
        return default
    return required({} if value is None else {name: value}, name, kind)


def read_odas_array(path: Path) -> Array:
    with naming(path):
        return odas_array(read_odas_config(path), path.stem)


def odas_array(config: dict[str, Any], name: str) -> Array:
    """A microphone that the map feeds with silence is left out."""
    mics = setting(config, "general.mics", _GROUPS, None)
    if not mics:
        raise InputError("It describes no array: there is no microphone in general.mics. Use odaslive's configuration.")
    channel_count = int(setting(config, "raw.nChannels", COUNT, 0)) or None
    channels = _channels(config, len(mics), channel_count)
    positions_m, heard = [], []
    for number in channels:
        with naming(f"general.mics[{number}]"):
            positions_m.append(setting(mics[number], "mu", _VECTOR))
            heard.append(_cones(mics[number]))
    array = Array.from_positions(
        positions_m,
        name=name,
        channels=list(channels.values()),
        speed_of_sound_m_s=setting(config, "general.speedofsound.mu", NUMBER, 343.0),
    )
    array = replace(array, device=_device(config, channel_count), notes=Notes(description="An ODAS configuration"))
    return array.within(*_sectors(config, heard))


def _parse(text: str) -> Any:
    if re.search(r"^[^\S\n]*@include", text, re.MULTILINE):
        raise ValueError("barnowl does not follow @include. Paste that file's text in its place")
    try:
        return _plain(libconf.loads(text))
    except (libconf.ConfigParseError, ValueError) as error:
        form = "Comments start with #, numbers take a decimal point, and lists take commas"
        raise ValueError(f"{str(error).replace(' in None', ' at').replace('<unknown>', 'the file')}. {form}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name.lower(): _plain(entry) for name, entry in value.items()}
    return list(map(_plain, value)) if isinstance(value, (list, tuple)) else value


def _channels(config: dict[str, Any], mic_count: int, channel_count: int | None) -> dict[int, int]:
    """Each microphone that is fed, with its channel counted from 0."""
    mapped = [int(channel) for channel in setting(config, "mapping.map", _MAP)]
    fed = {mic: channel - 1 for mic, channel in enumerate(mapped) if channel}
    most = channel_count or MOST_CHANNELS
    if len(mapped) != mic_count or len(set(fed.values())) != len(fed) or not all(0 <= c <= most for c in mapped):
        raise InputError(
            f"mapping.map is {mapped}; expected a different channel from 1 to {most} (raw.nChannels) for each of the "
            f"{mic_count} entries of general.mics, or 0 to leave one out."
        )
    if len(fed) < 2:
        raise InputError(f"mapping.map is {mapped}, which feeds fewer than 2 microphones. A 0 stands for silence.")
    return fed


def _device(config: dict[str, Any], channel_count: int | None) -> Device:
    """Card numbers change from one boot to the next, so the interface is not taken."""
    rate, sample_format = int(setting(config, "raw.fS", COUNT, 0)), f"s{setting(config, 'raw.nBits', COUNT, 0):.0f}"
    return Device(
        channel_count=channel_count,
        rate=rate if RATE_RANGE_HZ[0] <= rate <= RATE_RANGE_HZ[1] else None,
        sample_format=sample_format if sample_format in SAMPLE_BYTES else None,
    )


def _sectors(config: dict[str, Any], heard: list[tuple[Cone, ...]]) -> list[Sector]:
    """What passes every spatial filter, and reaches a microphone. heard: each one's cone, if it has one."""
    filters = setting(config, "general.spatialfilters", _GROUPS, [])
    with naming("general.spatialfilters"):
        passed = tuple(cone for group in filters for cone in _cones(group))
    reaching = dict.fromkeys(heard) if all(heard) else [()]
    return [Sector(cones=passed + cones) for cones in reaching if passed + cones]


def _cones(group: dict[str, Any]) -> tuple[Cone, ...]:
    """Where a microphone's or a filter's gain is above 0: up to its second angle. None if that is everywhere."""
    within_deg = max(setting(group, "angle", _ANGLES, [180]))
    if within_deg >= 180:
        return ()
    return (Cone.about(checked_direction("direction", setting(group, "direction", _VECTOR)), within_deg),)
