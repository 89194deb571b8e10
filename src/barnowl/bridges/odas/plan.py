"""What a configuration asks for, checked before anything is opened."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from barnowl.arrays.array import MOST_CHANNELS, Array
from barnowl.arrays.directions import Floats, checked_direction
from barnowl.bridges.odas.interfaces import Destination, Origin, destination, one_of, origin, whole
from barnowl.conditioning.samples import RATE_RANGE_HZ
from barnowl.errors import InputError
from barnowl.io.documents import NUMBER, TABLES, TEXT, Kind
from barnowl.io.odas_config import odas_array, read_odas_config, setting
from barnowl.io.problems import PathLike, naming
from barnowl.options import MOST_SOURCES, Filter

POTENTIAL, TRACKED, CATEGORY = "ssl.potential", "sst.tracked", "classify.category"
_AUDIO: dict[str, tuple[Filter, str]] = {
    "sss.separated": ("mvdr", "sss.gain_sep"),
    "sss.postfiltered": ("best", "sss.gain_pf"),
}

_MOST_ROWS = 64  # slots or potential sources
_BITS = Kind("8, 16, 24 or 32", lambda value: NUMBER.accepts(value) and value in (8, 16, 24, 32))
_HOP, _RATE = whole(1, 2**16), whole(4_000, 192_000)
_GAIN = Kind("a factor from 0 to 1E6", lambda value: NUMBER.accepts(value) and 0 <= value <= 1e6)
_PATIENCE = Kind(
    f"a list of 1 to {_MOST_ROWS} numbers of hops, one for each slot",
    lambda value: whole(0, 2**31).listed("").accepts(value) and 1 <= len(value) <= _MOST_ROWS,
)
_TARGETS = Kind('a list of groups: ( { tag = "door"; x = 1.0; y = 0.0; z = 0.0; } )', TABLES.accepts)

_USED = {
    name.lower()
    for name in (
        *("version", "raw", "mapping", "general.mics", "general.spatialfilters", "general.size.hopSize"),
        *("general.samplerate.mu", "general.speedofsound.mu", "ssl.nPots", "sst.add", "sst.target", "sst.N_inactive"),
        *(POTENTIAL, TRACKED, CATEGORY, *(gain for _, gain in _AUDIO.values())),
        *(f"{output}.{key}" for output in _AUDIO for key in ("fS", "hopSize", "nBits", "interface")),
    )
}


class Target(NamedTuple):
    tag: str
    direction: Floats


class Rows(NamedTuple):
    """An output with one object a hop. Its key is `POTENTIAL`, `TRACKED` or `CATEGORY`."""

    key: str
    destination: Destination
    is_binary: bool


class Sound(NamedTuple):
    """An output of raw audio, with a channel for each slot."""

    key: str
    destination: Destination
    filter: Filter
    rate: int
    hop: int
    bits: int
    gain: float
    gain_key: str


@dataclass(frozen=True, kw_only=True)
class Plan:
    """
    Attributes:
        hop_s: From one `timeStamp` to the next.
        patience_s: How long a silent track keeps its slot while 1, 2, ... are taken.
        adds_tracks: Sources that are found get slots, beside the targets.
        notes: What the user should know of the configuration.
    """

    array: Array
    origin: Origin
    rate: int
    channel_count: int
    bits: int
    hop_s: Fraction
    potential_count: int
    patience_s: tuple[float, ...]
    adds_tracks: bool
    targets: tuple[Target, ...]
    rows: tuple[Rows, ...]
    sounds: tuple[Sound, ...]
    notes: tuple[str, ...]

    @property
    def outputs(self) -> tuple[Rows | Sound, ...]:
        return (*self.rows, *self.sounds)

    @property
    def slot_count(self) -> int:
        return len(self.patience_s)

    def writes(self, key: str) -> bool:
        return any(output.key == key for output in self.outputs)


def read_plan(path: PathLike) -> Plan:
    """Relative paths in the file start from the working directory, as they do for odaslive."""
    with naming(path):
        plan = _plan(read_odas_config(Path(path)), Path(path).stem)
        _check_files(plan, Path(path))
    return plan


def _plan(config: dict[str, Any], name: str) -> Plan:
    array, notes = odas_array(config, name), list[str]()
    channel_count = int(setting(config, "raw.nChannels", whole(1, MOST_CHANNELS)))
    hop = int(setting(config, "general.size.hopSize", _HOP))
    hop_s = Fraction(hop, int(setting(config, "general.samplerate.mu", _RATE)))
    patience_s = tuple(float(hops * hop_s) for hops in setting(config, "sst.N_inactive", _PATIENCE))
    adds_tracks = setting(config, "sst.add", one_of("dynamic", "static"), "dynamic") == "dynamic"
    targets = _targets(config, len(patience_s))
    rows = tuple(output for key in (POTENTIAL, TRACKED, CATEGORY) if (output := _rows(config, key, notes)))
    sounds = tuple(sound for key in _AUDIO if (sound := _sound(config, key)))
    if not (adds_tracks or targets):
        notes.append('sst.add is "static" and sst.target is empty, so every slot stays empty.')
    if not (rows or sounds):
        notes.append("Every output is a black hole, so nothing is written.")
    if unused := ", ".join(_unused(config, "")):
        notes.append(f"barnowl needs no tuning, and has no use for: {unused}.")
    return Plan(
        array=array,
        origin=origin(config, channel_count),
        rate=int(setting(config, "raw.fS", whole(*RATE_RANGE_HZ))),
        channel_count=channel_count,
        bits=int(setting(config, "raw.nBits", _BITS)),
        hop_s=hop_s,
        potential_count=int(setting(config, "ssl.nPots", whole(1, _MOST_ROWS), 4)),
        patience_s=patience_s,
        adds_tracks=adds_tracks,
        targets=targets,
        rows=rows,
        sounds=sounds,
        notes=tuple(notes),
    )


def _targets(config: dict[str, Any], slot_count: int) -> tuple[Target, ...]:
    groups, targets = setting(config, "sst.target", _TARGETS, []), []
    if len(groups) > min(slot_count, MOST_SOURCES):
        raise InputError(
            f"sst.target has {len(groups)} entries; expected at most {MOST_SOURCES}, each with a slot. "
            f"sst.N_inactive, with one entry a slot, has {slot_count}."
        )
    for number, group in enumerate(groups):
        with naming(f"sst.target[{number}]"):
            direction = checked_direction("(x, y, z)", [setting(group, axis, NUMBER) for axis in "xyz"])
            targets.append(Target(setting(group, "tag", TEXT), direction))
    return tuple(targets)


def _rows(config: dict[str, Any], key: str, notes: list[str]) -> Rows | None:
    form = setting(config, f"{key}.format", one_of("json", *["binary"] * (key == POTENTIAL), "undefined"), "undefined")
    where = destination(config, key, is_text=form != "binary")
    if where is not None and form == "undefined":
        notes.append(f'{key}.format is "undefined", so nothing goes to {where}. Set it to "json".')
    return None if where is None or form == "undefined" else Rows(key, where, form == "binary")


def _sound(config: dict[str, Any], key: str) -> Sound | None:
    if (where := destination(config, key, is_text=False)) is None:
        return None
    kinds, (kind_of_filter, gain_key) = {"fS": _RATE, "hopSize": _HOP, "nBits": _BITS}, _AUDIO[key]
    rate, hop, bits = (int(setting(config, f"{key}.{name}", kind)) for name, kind in kinds.items())
    return Sound(key, where, kind_of_filter, rate, hop, bits, float(setting(config, gain_key, _GAIN, 1.0)), gain_key)


def _unused(group: dict[str, Any], prefix: str) -> Iterator[str]:
    """A group of which nothing is used is named as a whole."""
    for key, value in group.items():
        name = prefix + key
        if isinstance(value, dict) and any(used.startswith(f"{name}.") for used in _USED):
            yield from _unused(value, f"{name}.")
        elif name not in _USED and value != {}:
            yield name


def _check_files(plan: Plan, config_path: Path) -> None:
    read = [("the configuration", config_path), ("raw", plan.origin)]
    written = [(output.key, output.destination) for output in plan.outputs]
    for (first_key, first), (key, path) in combinations([*read, *written], 2):
        if key != "raw" and isinstance(first, Path) and isinstance(path, Path) and _is_same_file(first, path):
            raise InputError(f"{key} would write over {path}, which is the file of {first_key}. Give it another path.")


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second) and not first.is_char_device()  # /dev/null may be shared
    return first.resolve() == second.resolve()
