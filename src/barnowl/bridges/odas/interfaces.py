"""Where a configuration's `interface` says that samples come from, or that results go."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from barnowl.io.documents import TEXT, Kind
from barnowl.io.odas_config import COUNT, setting

_NAME = Kind("a name in quotes", lambda value: isinstance(value, str) and value != "" and "\0" not in value)


@dataclass(frozen=True)
class Socket:
    """A program that listens. ODAS is the client, for its input too."""

    ip: str
    port: int

    def __str__(self) -> str:
        return f"{self.ip}:{self.port}"


@dataclass(frozen=True)
class Card:
    """By its name in ALSA, such as "hw:1,0"."""

    name: str


@dataclass(frozen=True)
class Pulse:
    """A source of PulseAudio or PipeWire. Without `positions`, its channels are taken as they come."""

    source: str
    positions: tuple[str, ...]


@dataclass(frozen=True)
class Stdout:
    def __str__(self) -> str:
        return "the terminal"


Origin = Path | Socket | Card | Pulse
Destination = Path | Socket | Stdout


def is_stream(interface: Origin | Destination) -> bool:
    """Whether another program or a device is at the other end."""
    return not isinstance(interface, Path) or interface.is_fifo() or interface.is_char_device()


def one_of(*choices: str) -> Kind:
    return Kind(" or ".join(f'"{choice}"' for choice in choices), lambda value: value in choices)


def whole(lowest: int, highest: int) -> Kind:
    return Kind(
        f"a whole number from {lowest} to {highest}", lambda value: COUNT.accepts(value) and lowest <= value <= highest
    )


def origin(config: dict[str, Any], channel_count: int) -> Origin:
    key = "raw.interface"
    match setting(config, f"{key}.type", one_of("file", "socket", "soundcard", "soundcard_name", "pulseaudio")):
        case "file":
            return Path(setting(config, f"{key}.path", _NAME))
        case "socket":
            return _socket(config, key)
        case "soundcard":
            card, device = (int(setting(config, f"{key}.{part}", whole(0, 255))) for part in ("card", "device"))
            return Card(f"hw:{card},{device}")
        case "soundcard_name":
            return Card(setting(config, f"{key}.devicename", _NAME))
    names = _NAME.listed("names")
    positions = Kind(
        f'a name such as "front-left" for each of the {channel_count} channels',
        lambda value: names.accepts(value) and len(value) == channel_count,
    )
    return Pulse(setting(config, f"{key}.source", _NAME), tuple(setting(config, f"{key}.channelmap", positions, ())))


def destination(config: dict[str, Any], output: str, *, is_text: bool) -> Destination | None:
    """None for a black hole, or if the output has no interface."""
    key, kinds = f"{output}.interface", ("blackhole", "file", "socket", *["terminal"] * is_text)
    if setting(config, key, Kind("a group: { ... }", lambda value: isinstance(value, dict)), None) is None:
        return None
    match setting(config, f"{key}.type", one_of(*kinds)):
        case "file":
            return Path(setting(config, f"{key}.path", _NAME))
        case "socket":
            return _socket(config, key)
        case "terminal":
            return Stdout()
    return None


def _socket(config: dict[str, Any], key: str) -> Socket:
    ip = setting(config, f"{key}.ip", Kind('the address of the listener, such as "127.0.0.1"', _is_address))
    return Socket(ip, int(setting(config, f"{key}.port", whole(1, 65535))))


def _is_address(value: Any) -> bool:
    try:
        return TEXT.accepts(value) and (value == "localhost" or bool(ipaddress.ip_address(value)))
    except ValueError:
        return False
