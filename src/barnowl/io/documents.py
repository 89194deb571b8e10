"""Reading TOML and JSON documents, and checking the types of their fields."""

from __future__ import annotations

import difflib
import io
import re
import reprlib
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from barnowl.errors import InputError

MOST_ARRAY_BYTES = 256 * 1024  # of an array's text file: twenty times what 64 microphones take, and parsed in a second
_LARGEST_TYPED = 1e100  # so that its square is finite
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Kind:
    """A type of value, with its description for error messages."""

    description: str
    accepts: Callable[[Any], bool]

    def listed(self, description: str) -> Kind:
        """The kind of a list of these."""
        return Kind(description, lambda value: isinstance(value, list) and all(map(self.accepts, value)))


TEXT = Kind("text in quotes", lambda value: isinstance(value, str))
WHOLE = Kind("a whole number", lambda value: type(value) is int)
NUMBER = Kind("a finite number", lambda value: type(value) in (int, float) and abs(value) <= sys.float_info.max)
FLAG = Kind("true or false", lambda value: type(value) is bool)
TABLE = Kind("a table of keys and values", lambda value: isinstance(value, dict))
NUMBERS = NUMBER.listed("a list of finite numbers")
TABLES = TABLE.listed("a list of tables of keys and values")


def read_bytes(path: Path, most_bytes: int | None) -> bytes:
    """The content of a file or a pipe, which is not read past the limit."""
    with path.open("rb") as file:
        content = file.read(None if most_bytes is None else most_bytes + 1)
    if most_bytes is not None and len(content) > most_bytes:
        raise InputError(f"It is larger than {most_bytes // 1024} KiB, the most for its kind. Is it the right file?")
    return content


def read_text(path: Path, syntax: str, most_bytes: int | None = None) -> str:
    """A UTF-8 file's text, with any line ends as LF."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, most_bytes)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"This is not UTF-8 text. Expected a {syntax} file, saved as UTF-8.") from None


def read_document(
    path: Path, parse: Callable[[str], Any], syntax: str, most_bytes: int | None = None
) -> dict[str, Any]:
    """The top-level table of a UTF-8 file, by `tomllib.loads` or `json.loads`."""
    text = read_text(path, syntax, most_bytes)
    try:
        document = parse(text)
    except RecursionError:
        raise InputError(f"This is not valid {syntax}: its brackets are nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"This is not valid {syntax}: {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"It holds {reprlib.repr(document)}; expected {TABLE.description}.")
    return document


def required(table: dict[str, Any], key: str, kind: Kind) -> Any:
    """The value of `key`, which must be of that kind."""
    if key not in table:
        raise InputError(f"{key} is missing; expected {kind.description}.")
    if not kind.accepts(table[key]):
        raise InputError(f"{key} is {reprlib.repr(table[key])}; expected {kind.description}.")
    return table[key]


def optional(table: dict[str, Any], key: str, kind: Kind) -> Any:
    """The value of `key`, or None where it is absent or null."""
    return None if table.get(key) is None else required(table, key, kind)


def fields_of(table: dict[str, Any], kinds: dict[str, Kind], holder: str) -> dict[str, Any]:
    """The keys that a table has, each of its kind. Any other key is refused."""
    for key in table:
        if key not in kinds:
            raise InputError(f"Unknown key {key!r}.{guess(key, kinds)} {holder} has: {', '.join(kinds)}.")
    return {key: required(table, key, kinds[key]) for key in table}


def guess(word: str, known: Collection[str]) -> str:
    """A question that names the known word which this one is nearest to, with a space before it; or nothing."""
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(word.lower(), known, 1))


def typed_number(text: str) -> float | None:
    """The number in a cell or attribute, with a decimal point or comma and either minus sign. None if it is text."""
    plain = text.strip().replace(",", ".").replace("−", "-")
    return float(plain) if _DECIMAL.fullmatch(plain) and abs(float(plain)) < _LARGEST_TYPED else None


def check_format(document: dict[str, Any], known: int) -> None:
    """Refuse a document whose `format`, if it states one, is not the version that this package reads."""
    stated = optional(document, "format", WHOLE)
    if stated not in (None, known):
        advice = "It is from a newer barnowl; upgrade to read it." if stated > known else "Correct it."
        raise InputError(f"format is {stated}, and this barnowl reads format {known}. {advice}")
