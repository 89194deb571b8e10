"""Microphone positions in Acoular's XML and in HARK's."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from barnowl.arrays.array import Array
from barnowl.arrays.device import Notes
from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.errors import InputError
from barnowl.io.documents import MOST_ARRAY_BYTES, read_bytes, typed_number
from barnowl.io.problems import naming

_EXPECTED = "Acoular's <MicArray> of <pos x= y= z=/>, or HARK's <positions type=\"microphone\">"


def read_xml_array(path: Path) -> Array:
    with naming(path):
        root = parse_xml(read_bytes(path, MOST_ARRAY_BYTES))
        hark = [group for group in root.iter("positions") if group.get("type", "").lower().startswith("mic")]
        points = list(root.iter("pos"))
        if hark:
            maker, positions_m = "HARK", list(hark_positions(hark[0]).values())
        elif any("x" in point.attrib for point in points):
            maker, positions_m = "Acoular", [_numbers(point, n, "x", "y", "z") for n, point in enumerate(points, 1)]
        else:
            raise InputError(f"It describes no array: its <{root.tag}> places no microphone. Expected {_EXPECTED}.")
        array = Array.from_positions(np.reshape(positions_m, (-1, 3)), name=path.stem)
        return replace(array, notes=Notes(description=f"Positions for {maker}"))


def parse_xml(content: bytes) -> Element:
    """The root, with every tag and attribute name in lower case and without its namespace."""
    try:
        root: Element = fromstring(content.lstrip())
    except DefusedXmlException:
        raise InputError("It defines XML entities, which can expand without bound. Write their values out.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"This is not valid XML: {error}. Expected only the XML, saved as UTF-8.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    return root


def hark_positions(group: Element) -> dict[int, Floats]:
    """The [x, y, z] of each id in a <positions>, in order of id."""
    is_polar, positions = group.get("coordinate", "").strip().lower() == "polar", {}
    for number, point in enumerate(group.iter("position"), 1):
        if is_polar:
            azimuth_deg, elevation_deg, radius_m = _numbers(point, number, "azimuth", "elevation", "radius")
            position = radius_m * unit_vectors(azimuth_deg, elevation_deg)
        else:
            position = _numbers(point, number, "x", "y", "z")
        identity = int(_numbers(point, number, "id")[0]) if "id" in point.attrib else number - 1
        if identity in positions:
            raise InputError(f"Two positions have the id {identity}. Give each its own.")
        positions[identity] = position
    return dict(sorted(positions.items()))


def _numbers(point: Element, number: int, *names: str) -> Floats:
    values = [typed_number(point.get(name, "")) for name in names]
    if None in values:
        name = names[values.index(None)]
        came = f"{name}={point.attrib[name][:40]!r}" if name in point.attrib else f"no {name}"
        raise InputError(f"<{point.tag}> number {number} has {came}; expected a number.")
    return np.array(values, np.float64)
