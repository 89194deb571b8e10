"""Writing the TOML that `toml_array.py` reads."""

from __future__ import annotations

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.free_field import FreeField

_DECIMALS = 6  # a micrometre


def toml_text(array: Array, response: FreeField) -> str:
    """With only the keys that differ from their defaults."""
    keys = {
        "format": 1,
        "name": array.name,
        "frame": None if array.frame == "array" else array.frame,
        "positions_m": response.positions_m.tolist(),
        "channels": array.channels,
        "playback_channels": array.playback_channels or None,
        "front": None if response.front is None else response.front.tolist(),
        "speed_of_sound_m_s": None if response.speed_of_sound_m_s == 343 else response.speed_of_sound_m_s,
        "sectors": array.sectors or None,
    }
    return assignments(keys) + (f"\n[device]\n{assignments(_stated(array.device))}" if array.device else "")


def assignments(keys: dict[str, Any]) -> str:
    """A line for each key whose value is not None."""
    return "".join(f"{_assignment(key, value)}\n" for key, value in keys.items() if value is not None)


def _stated(record: Any) -> dict[str, Any]:
    return {f.name: getattr(record, f.name) for f in fields(record) if getattr(record, f.name) != f.default}


def _assignment(key: str, value: Any) -> str:
    if key in ("positions_m", "sectors"):
        return "\n".join([f"{key} = [", *(f"  {_value(row)}," for row in value), "]"])
    return f"{key} = {_value(value)}"


def _value(value: Any) -> str:
    if is_dataclass(value) or hasattr(value, "_asdict"):
        table = _stated(value) if is_dataclass(value) else value._asdict()
        return "{" + ", ".join(f"{key} = {_value(entry)}" for key, entry in table.items()) + "}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return np.format_float_positional(round(value, _DECIMALS) + 0.0, trim="-")
    if isinstance(value, str):
        return '"' + "".join(c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in value) + '"'
    return json.dumps(value)
