"""`barnowl arrays`: list the presets, or show one array."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from barnowl.cli import arguments
from barnowl.cli.tables import counted
from barnowl.errors import InputError

if TYPE_CHECKING:
    from barnowl.arrays.array import Array
    from barnowl.cli.terminal import Terminal

_SHAPES = {"none": "solid", "mirror": "flat", "cone": "line", "front-back": "head"}


def arrays(
    name: Annotated[str | None, typer.Argument(metavar="[ARRAY]", help="A preset's name, or an array file.")] = None,
    as_json: arguments.AsJson = False,
    as_toml: Annotated[bool, typer.Option("--toml", help="Print the array as a TOML file, to edit.")] = False,
) -> None:
    """List the preset arrays, or draw a preset or an array file."""
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import PRESETS, array_toml, load_array, preset_names

    with command_terminal() as terminal:
        if as_toml and (as_json or name is None):
            raise InputError("--toml prints one array. Name it, and leave out --json.")
        if name is None:
            presets = [load_array(PRESETS / f"{preset}.toml") for preset in preset_names()]
            if as_json:
                print(json.dumps(list(map(_document, presets)), indent=2))
            else:
                _list(terminal, presets)
        elif as_toml:
            typer.echo(array_toml(load_array(name)).encode(), nl=False)  # TOML is UTF-8 whatever the console is
        elif as_json:
            print(json.dumps(_document(load_array(name)), indent=2))
        else:
            _show(terminal, load_array(name))


def _document(array: Array) -> dict[str, Any]:
    return {
        "format": 1,
        "name": array.name,
        "frame": array.frame,
        "mic_count": array.mic_count,
        "positions_m": None if array.positions_m is None else (array.positions_m.round(9) + 0.0).tolist(),
        "speed_of_sound_m_s": array.speed_of_sound_m_s,
        "channels": array.channels,
        "playback_channels": array.playback_channels,
        "ambiguity": array.ambiguity,
        "front": None if array.ambiguity == "none" else (array.response.symmetry.front.round(6) + 0.0).tolist(),
        "sectors": [asdict(sector) | {"cones": [cone._asdict() for cone in sector.cones]} for sector in array.sectors],
        "device": array.device and asdict(array.device),
        "notes": asdict(array.notes),
    }


def _list(terminal: Terminal, presets: list[Array]) -> None:
    width = max(len(array.name) for array in presets)
    terminal.say(f"{'preset':{width}}  mics  shape  array", "bold")
    for array in presets:
        shape, (title, *_) = _SHAPES[array.ambiguity], array.notes.description.split(";")
        terminal.say(f"{array.name:{width}}  {array.mic_count:4}  {shape:5}  {title}")
    terminal.say("Give a preset's name to --array. `barnowl arrays NAME` draws it, and says what is unverified.", "dim")


def _show(terminal: Terminal, array: Array) -> None:
    from barnowl.cli.array_drawing import coverage_lines, drawn_positions_m, layout_lines

    positions_m, channels = drawn_positions_m(array), array.channels or range(array.mic_count)
    terminal.say(": ".join(filter(None, (array.name, array.notes.description))), "bold")
    across_mm = 1000 * max(math.dist(a, b) for a in positions_m for b in positions_m)
    terminal.say(f"{array.mic_count} microphones, {across_mm:.0f} mm across, by channel in the {array.frame}'s frame.")
    if array.positions_m is None:
        terminal.say("It is known by its responses. These are the positions that its delays suggest.")
    for line in ["", *layout_lines(positions_m, channels), ""]:
        terminal.say(line)
    rows = ((str(c), *(f"{1000 * m:z.1f}" for m in place)) for c, place in zip(channels, positions_m, strict=True))
    terminal.table(("channel", "x (mm)", "y (mm)", "z (mm)"), rows)
    for line in ["", *coverage_lines(array), "", *_facts(array)]:
        terminal.say(line)
    for doubt in array.notes.unverified:
        terminal.say(f"Unverified: {doubt}", "yellow")


def _facts(array: Array) -> list[str]:
    facts = []
    if array.ambiguity in ("mirror", "cone"):
        side = ", ".join(f"{part:z.2g}" for part in array.response.symmetry.front.round(2))
        alike = "its two sides" if array.ambiguity == "mirror" else "the directions round its line"
        facts.append(f"Ambiguity: it cannot tell {alike} apart. Its front is ({side}).")
    if device := array.device:
        stream = [
            device.channel_count and counted(device.channel_count, "channel"),
            device.rate and f"{device.rate} Hz",
            device.sample_format,
            device.card_names and f"from a card named like {' or '.join(map(repr, device.card_names))}",
            device.may_rotate and "whose driver may roll the channels round",
        ]
        facts += [f"Stream: {', '.join(str(part) for part in stream if part)}."] * any(stream)
        facts += [f"With too few channels: {device.firmware}"] * bool(device.firmware)
    if array.playback_channels:
        facts.append(f"Playback: on channel {' and '.join(map(str, array.playback_channels))}.")
    return [*facts, f"Source: {array.notes.source}"]
