"""The TOML file that describes an array."""

from __future__ import annotations

import difflib
import tomllib
from pathlib import Path

from barnowl.arrays.array import Array
from barnowl.arrays.free_field import FreeField
from barnowl.errors import InputError
from barnowl.io.documents import NUMBER, NUMBERS, TEXT, WHOLE, check_format, read_document, required
from barnowl.io.problems import PathLike, naming
from barnowl.io.toml_writing import toml_text

FORMAT = 1
POSITIONS = NUMBERS.listed("one [x, y, z] of finite numbers per microphone, in metres: [[0.03, 0, 0], [-0.03, 0, 0]]")
CHANNELS = WHOLE.listed("a list of whole numbers, one per microphone, counted from 0")

_OPTIONAL_KEYS = {"name": TEXT, "channels": CHANNELS, "front": NUMBERS, "speed_of_sound_m_s": NUMBER}
_KEYS = ["positions_m", *_OPTIONAL_KEYS, "format"]


def load_array(path: PathLike) -> Array:
    """Read an array from a TOML file. Without a `name`, it is named after the file."""
    path = Path(path)
    with naming(path):
        document = read_document(path, tomllib.loads, "TOML")
        check_format(document, FORMAT)
        for key in document:
            if key not in _KEYS:
                guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(key.lower(), _KEYS, 1))
                raise InputError(f"Unknown key {key!r}.{guess} An array file has: {', '.join(_KEYS)}.")
        given = {key: required(document, key, kind) for key, kind in _OPTIONAL_KEYS.items() if key in document}
        return Array.from_positions(required(document, "positions_m", POSITIONS), **{"name": path.stem, **given})


def array_toml(array: Array) -> str:
    """The text of a TOML file that gives this array back. It must be one of positions."""
    if not isinstance(array.response, FreeField):
        raise InputError(f"The array {array.name!r} is known by its transfer functions, which TOML cannot hold.")
    return toml_text(array, array.response)
