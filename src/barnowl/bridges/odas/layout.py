"""ODAS's objects, to the byte: odas_web cuts the stream at line ends, and odas_ros counts braces, in strings too."""

from __future__ import annotations

import functools
import json
import struct
from collections.abc import Iterable, Sequence
from fractions import Fraction

from barnowl.bridges.odas.engine import Voice
from barnowl.bridges.odas.slots import Seat

Potential = tuple[float, float, float, float]
"""x, y, z and E."""

_NO_POTENTIAL: Potential = (0.0, 0.0, 1.0, 0.0)  # as ODAS writes one
_EMPTY = Seat(0, 0, "", (0.0, 0.0, 0.0))
_HEAD = b'{\n    "timeStamp": %d,\n%b'


class Stamper:
    """Makes one object for each of ODAS's hops, from the body of the step that the hop ends in."""

    def __init__(self, hop_samples: Fraction, *, is_binary: bool) -> None:
        self._hop_samples, self._is_binary = hop_samples, is_binary
        self._count, self._body, self._end_sample = 0, b"", 0

    def objects(self, body: bytes, end_sample: int) -> list[bytes]:
        self._body, self._end_sample = body, end_sample
        return self._up_to(end_sample * self._hop_samples.denominator // self._hop_samples.numerator)

    def flush(self) -> list[bytes]:
        """For the hop that the input ends within, if any."""
        return self._up_to(-(-self._end_sample // self._hop_samples))

    def _up_to(self, count: int) -> list[bytes]:
        stamps, self._count = range(self._count + 1, count + 1), count
        return [self._body if self._is_binary else _HEAD % (stamp, self._body) for stamp in stamps]


def tracked_body(seats: Sequence[Seat | None]) -> bytes:
    return _body(
        f'"id": {seat.id}, "tag": {_quoted(seat.tag)}, {_axes(*seat.direction)}, "activity": {seat.activity:.3f}'
        for seat in (seat or _EMPTY for seat in seats)
    )


def category_body(seats: Sequence[Seat | None]) -> bytes:
    return _body(f'"category": "{(seat or _EMPTY).category}"' for seat in seats)


def potentials_of(found: Iterable[Voice], count: int) -> list[Potential]:
    """The tracks that sound, loudest first. E is a track's amplitude over the mixture's."""
    loud = [(*voice.direction, 10 ** (voice.source.level_db / 20)) for voice in found if voice.source.active]
    return [*sorted(loud, key=lambda potential: -potential[3]), *[_NO_POTENTIAL] * count][:count]


def potential_body(potentials: Sequence[Potential], *, is_binary: bool = False) -> bytes:
    if is_binary:
        return b"".join(struct.pack("<4f", *potential) for potential in potentials)
    return _body(f'{_axes(x, y, z)}, "E": {energy:.3f}' for x, y, z, energy in potentials)


def _body(rows: Iterable[str]) -> bytes:
    return ('    "src": [\n        { ' + " },\n        { ".join(rows) + " }\n    ]\n}\n").encode()


def _axes(x: float, y: float, z: float) -> str:
    return f'"x": {x:.3f}, "y": {y:.3f}, "z": {z:.3f}'


@functools.cache
def _quoted(tag: str) -> str:
    return json.dumps(tag).replace("{", r"\u007b").replace("}", r"\u007d")
