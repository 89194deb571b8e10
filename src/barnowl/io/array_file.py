"""`load_array`: an array from a preset's name or from a file of any kind that describes one."""

from __future__ import annotations

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from barnowl.arrays.array import Array
from barnowl.arrays.free_field import FreeField
from barnowl.errors import InputError
from barnowl.io.documents import guess
from barnowl.io.problems import PathLike, naming
from barnowl.io.toml_array import CHANNELS, POSITIONS, read_toml_array
from barnowl.io.toml_writing import toml_text

__all__ = ["CHANNELS", "POSITIONS", "array_toml", "load_array", "preset_names"]

PRESETS = Path(__file__).parent / "presets"
MOST_BASES = 8

# The module in this package, and its function from a path to an array. Each is imported when its kind of file comes.
_READERS = {
    ".cfg": ("odas_config", "read_odas_array"),
    ".csv": ("csv_array", "read_csv_array"),
    ".npz": ("calibration_file", "read_calibration"),
    ".sofa": ("sofa_file", "read_sofa"),
    ".tsv": ("csv_array", "read_csv_array"),
    ".xml": ("xml_array", "read_xml_array"),
    ".zip": ("hark_zip", "read_hark_zip"),
}


def load_array(path: PathLike) -> Array:
    """An array from a preset's name, such as "respeaker-usb", or from a file. A file of that name comes first.

    The suffix tells the kind: ODAS .cfg, HARK .zip, HARK or Acoular .xml, .csv, .sofa, a calibration's .npz, and
    else TOML. An array without a name is named after its file.
    """
    if not isinstance(path, (str, os.PathLike)):
        raise InputError(f"The array is a {type(path).__name__}; expected a preset's name or a path.")
    return _load(Path(path), Path(), ())


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def array_toml(array: Array) -> str:
    """The text of a TOML file that gives this array back. It must be one of positions."""
    if not isinstance(array.response, FreeField):
        raise InputError(
            f"The array {array.name!r} has no positions, so TOML cannot hold it. Name its file as a TOML file's `base`."
        )
    return toml_text(array, array.response)


def _load(given: Path, folder: Path, bases_of: tuple[str, ...]) -> Array:
    """bases_of: the real paths of the TOML files that are waiting for this one."""
    with naming(folder / given):
        path = _found(given, folder)
    if path.suffix.lower() in _READERS:
        module, function = _READERS[path.suffix.lower()]
        array: Array = getattr(import_module(f"barnowl.io.{module}"), function)(path)
        return array if array.notes.source else replace(array, notes=replace(array.notes, source=path.name))
    with naming(path):
        if (real := os.path.realpath(path)) in bases_of:
            raise InputError("It is its own base. The last `base` must be a preset or a file with microphones.")
        if len(bases_of) > MOST_BASES:
            raise InputError(f"It is a base under more than {MOST_BASES} other files. Name it more directly.")
        return read_toml_array(path, lambda base: _load(Path(base), path.parent, (*bases_of, real)))


def _found(given: Path, folder: Path) -> Path:
    """The file that a path or a preset's name stands for. A folder is no file, so a preset comes before it."""
    if "\0" in str(given):
        raise InputError("A path cannot hold a NUL character.")
    path, name, names = folder / given, str(given).lower().replace("_", "-"), preset_names()
    if name in names and not path.is_file():
        return PRESETS / f"{name}.toml"
    if not path.exists() and given.name == str(given) and given.suffix.lower() not in (".toml", *_READERS):
        raise InputError(f"There is no such file or preset.{guess(name, names)} `barnowl arrays` lists the presets.")
    return path
