"""Microphone positions in a table, as a spreadsheet or a script saves it."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import replace
from itertools import dropwhile, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.device import Notes
from barnowl.errors import InputError
from barnowl.io.documents import MOST_ARRAY_BYTES, read_text, typed_number
from barnowl.io.problems import naming

MOST_LINES, MOST_LINE_LENGTH = 1000, 2000
_MOST_TITLE_ROWS = 50
_DELIMITERS = ";\t,| "  # a comma comes after those that leave it free to be a decimal one
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "inch": 0.0254, "inches": 0.0254} | {
    f"{prefix}met{ending}": size
    for prefix, size in (("", 1.0), ("centi", 0.01), ("milli", 0.001))
    for ending in ("re", "res", "er", "ers")
}
_FILLERS = {"pos", "position", "coord", "coordinate", "axis", "mic", "microphone"}
_CHANNEL_WORDS = {"channel", "channels", "ch", "chan"}
_NUMBER_WORDS = {"mic", "microphone", "id", "index", "number", "no", "nr"}
_TOTALS = {"total", "totals", "sum", "mean", "average"}
_HEADER_ADVICE = (
    "Put a header above the numbers, such as x,y,z or channel,x_mm,y_mm,z_mm, and one microphone in each row."
)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_csv_array(path: Path) -> Array:
    with naming(path):
        header, rows = _table(read_text(path, "CSV", MOST_ARRAY_BYTES))
        for row in rows:
            if any(row.cells[len(header) :]):
                raise InputError(
                    f"Line {row.line} has {len(row.cells)} cells; expected {len(header)}. "
                    "If its numbers have decimal commas, save the file with semicolons between the cells."
                )
        rows, channels = _in_order(header, rows)
        array = Array.from_positions(_positions_m(header, rows), name=path.stem, channels=channels)
        return replace(array, notes=Notes(description="A table of positions"))


def _table(text: str) -> tuple[list[str], list[_Row]]:
    """The header and the rows under it, by the first delimiter that gives columns x and y, or else rows of numbers."""
    lines = [line for line in text.splitlines() if line.strip(_DELIMITERS)]
    if len(lines) > MOST_LINES or any(len(line) > MOST_LINE_LENGTH for line in lines):
        raise InputError(
            f"It has over {MOST_LINES} rows, or one of over {MOST_LINE_LENGTH} characters. {_HEADER_ADVICE}"
        )
    readings = [_rows(text, delimiter) for delimiter in _DELIMITERS]
    for rows in readings:
        for number, row in enumerate(rows[:_MOST_TITLE_ROWS]):
            below = [row for row in rows[number + 1 :] if not _is_comment(row)] if _is_header(row) else []
            if below and _number_count(below[0]) >= 2:
                is_savetxt = row.cells[0] == "#" and len(row.cells) > max(len(row.cells) for row in below)
                return row.cells[is_savetxt:], below
            if len(below) > 1 and not _number_count(below[0]) and _number_count(below[1]) >= 2:  # a row of units
                names = zip_longest(row.cells, below[0].cells, fillvalue="")
                return [f"{name} {unit}".strip() if _axis(name) else name for name, unit in names], below[1:]
    for rows in readings:
        rows = [row for row in rows if not _is_comment(row)]
        rows = list(dropwhile(lambda row: sum(map(bool, row.cells)) == 1 and not _number_count(row), rows))  # titles
        if rows and 2 <= _number_count(rows[0]) >= len(rows[0].cells) - 1:
            return _implied_header(rows), rows
    raise InputError(f"It describes no array: there are no columns x and y with numbers under them. {_HEADER_ADVICE}")


def _rows(text: str, delimiter: str) -> list[_Row]:
    """Those that are not blank, without their empty last cells."""
    reader, rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), []
    try:
        for cells in reader:
            if filled := [column for column, cell in enumerate(cells) if cell.strip()]:
                rows.append(_Row(reader.line_num, [cell.strip() for cell in cells[: filled[-1] + 1]]))
    except csv.Error as error:
        raise InputError(f"This is not valid CSV: {error}.") from None
    return rows


def _words(cell: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[XYZ])(?=[A-Z][a-z])", " ", cell).lower())


def _axis(cell: str) -> str | None:
    axes = [word for word in _words(cell) if word in ("x", "y", "z")]
    return axes[0] if len(axes) == 1 else None


def _is_header(row: _Row) -> bool:
    return {"x", "y"} <= set(map(_axis, row.cells))


def _is_comment(row: _Row) -> bool:
    """Or a spreadsheet's row of totals. "#1" is a microphone's name, and "#REF!" a cell that went wrong."""
    return bool(re.match(r"#(?!\d+$|[A-Z/0]+[!?]$|N/A$)", row.cells[0])) or row.cells[0].lower().rstrip(":") in _TOTALS


def _number_count(row: _Row) -> int:
    return sum(typed_number(cell) is not None for cell in row.cells)


def _implied_header(rows: list[_Row]) -> list[str]:
    """x, y and perhaps z in metres, after any column of names. Anything that might be something else is refused."""
    column = [typed_number(row.cells[0]) for row in rows]
    names = ["name"] * (set(column) == {None})
    first = [typed_number(cell) for cell in rows[0].cells[len(names) :]]
    if len(first) > 3:
        raise InputError(f"Line {rows[0].line} has {len(first)} numbers, and no header says which. {_HEADER_ADVICE}")
    if first == list(range(len(first))) or any(column == list(range(n, n + len(rows))) for n in (0, 1)):
        raise InputError(f"Its first row or column counts up in ones, and so may not hold positions. {_HEADER_ADVICE}")
    return [*names, *"xyz"[: len(first)]]


def _in_order(header: list[str], rows: list[_Row]) -> tuple[list[_Row], list[int] | None]:
    """The rows by their microphones' numbers, if a column has them, and then the channels, if one has those."""
    words = [set(_words(cell)) for cell in header]
    for column in (column for column, said in enumerate(words) if said and said <= _NUMBER_WORDS):
        numbers = [re.findall(r"\d{1,9}", "".join(row.cells[column : column + 1])) for row in rows]
        if all(len(found) == 1 for found in numbers):
            rows = [rows[k] for k in np.argsort([int(found[0]) for found in numbers], kind="stable")]
            break
    for column in (column for column, said in enumerate(words) if said & _CHANNEL_WORDS):
        channels = [_number(row, column, header) for row in rows]
        if not all(channel.is_integer() for channel in channels):
            raise InputError(f"Column {header[column]!r} holds {channels}; expected whole numbers, counted from 0.")
        return rows, [int(channel) for channel in channels]
    return rows, None


def _positions_m(header: list[str], rows: list[_Row]) -> list[list[float]]:
    axes = [_axis(cell) for cell in header]
    if any(axes.count(axis) > 1 for axis in "xyz"):
        raise InputError(f"The header {header} names an axis twice. Keep one column for each of x, y and z.")
    columns = [axes.index(axis) for axis in "xyz" if axis in axes]
    if len(columns) == 2:
        for column, (name, cell) in enumerate(zip(header, rows[0].cells, strict=False)):
            is_known = column in columns or set(_words(name)) <= _NUMBER_WORDS | _CHANNEL_WORDS | {"name", "unnamed"}
            if not is_known and typed_number(cell) is not None:
                raise InputError(f"There is no column z, and {name!r} may be it. Name it z, or add a z of zeros.")
    units_m = [_unit_m(header[column]) for column in columns]
    if None in units_m and set(units_m) - {None, 1.0}:
        raise InputError(f"The header {header} gives a unit for only some axes. Give one for each.")
    positions = [[_number(row, column, header) for column in columns] for row in rows]
    if _METRES["mm"] in units_m:
        _check_no_thousands([(row.line, row.cells[column]) for row in rows for column in columns])
    scaled = np.array(positions) * [unit_m or 1.0 for unit_m in units_m]
    return list(np.pad(scaled, ((0, 0), (0, 3 - len(columns)))).tolist())


def _check_no_thousands(cells: list[tuple[int, str]]) -> None:
    """1,200 mm is either 1.2 or 1200, unless another cell shows that its mark is the decimal one."""
    for mark in ",.":
        marked = [(line, cell) for line, cell in cells if mark in cell]
        if marked and all(re.fullmatch(r"\D?[1-4]\D\d{3}", cell) for _, cell in marked):
            line, cell = marked[0]
            raise InputError(f"Line {line} has {cell!r}, whose mark may set off thousands. Write it like 1200, or 1.2.")


def _unit_m(name: str) -> float | None:
    words = [word for word in _words(name) if word not in _FILLERS and word != _axis(name)]
    unit = "inch" if words == ["in"] else " ".join(word for word in words if word != "in")
    if unit and unit not in _METRES:
        raise InputError(f"Column {name!r} is in {unit!r}; expected m, cm, mm or inches, as in x_mm or x (mm).")
    return _METRES.get(unit)


def _number(row: _Row, column: int, header: list[str]) -> float:
    cell = "".join(row.cells[column : column + 1])
    if (value := typed_number(cell)) is None:
        came = f"{cell[:40]!r}" if cell else "nothing"
        raise InputError(
            f"Line {row.line} has {came} under {header[column]!r}; expected a number. "
            "Every row under the header is a microphone, unless it starts with #."
        )
    return value
