"""The sound cards that can record, as PortAudio lists them, and choosing one by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from barnowl.errors import InputError

if TYPE_CHECKING:
    from barnowl.arrays.array import Array

_GET_PORTAUDIO = (
    "On Debian, Ubuntu and Raspberry Pi OS, PortAudio comes from `sudo apt install libportaudio2`; "
    "on macOS and Windows it comes with the extra."
)
_IF_ABSENT = "Check that it is plugged in, that no other program holds it, and that this user may record."


@dataclass(frozen=True)
class Device:
    """
    Attributes:
        index: PortAudio's number for it, which changes when devices come and go.
        host: The system's interface to it, such as ALSA.
        channel_count: The most that it records.
        rate: Its default sample rate.
    """

    index: int
    name: str
    host: str
    channel_count: int
    rate: int
    is_default: bool

    @property
    def full_name(self) -> str:
        return f"{self.name}, {self.host}"

    def is_card_of(self, array: Array) -> bool:
        """Whether it has one of the names that the array gives its card."""
        names = array.device.card_names if array.device else ()
        return any(name.casefold() in self.name.casefold() for name in names)


def portaudio() -> Any:
    """The module sounddevice. Importing it starts PortAudio, which lists the devices once."""
    try:
        import sounddevice
    except ImportError:
        raise InputError(
            f"Sound cards need the extra 'live': in barnowl's folder, run `pip install '.[live]'`. {_GET_PORTAUDIO}"
        ) from None
    except Exception as error:  # OSError without the library, or the module's own class if it cannot start
        raise InputError(f"The extra 'live' cannot start PortAudio: {error}. {_GET_PORTAUDIO}") from None
    return sounddevice


def input_devices() -> list[Device]:
    sounddevice = portaudio()
    hosts, default = sounddevice.query_hostapis(), sounddevice.default.device[0]
    return [
        Device(
            index=index,
            name=entry["name"],
            host=hosts[entry["hostapi"]]["name"],
            channel_count=entry["max_input_channels"],
            rate=round(entry["default_samplerate"]),
            is_default=index == default,
        )
        for index, entry in enumerate(sounddevice.query_devices())
        if entry["max_input_channels"] > 0
    ]


def find_device(name: str | None) -> Device:
    """The device of that name, else the only one whose name and host hold that text; the default one for None."""
    if name is not None and not isinstance(name, str):
        raise InputError(f"device is {name!r}; expected a name, or part of one. Numbers change as devices come and go.")
    devices = input_devices()
    if not devices:
        raise InputError(f"There is no device that records. {_IF_ABSENT}")
    if name is None:
        found = [device for device in devices if device.is_default]
    else:
        text = name.casefold()
        found = [device for device in devices if text == device.name.casefold()]
        found = found or [device for device in devices if text in device.full_name.casefold()]
    if len(found) > 1:
        raise InputError(f"{len(found)} devices match {name!r}: {_listed(found)}. Give more of the name.")
    if not found:
        problem = "There is no default device. Name one." if name is None else f"No device matches {name!r}."
        raise InputError(f"{problem} {_IF_ABSENT} Those that record are: {_listed(devices)}.")
    return found[0]


def device_for(array: Array, name: str | None) -> Device:
    """The device of that name; without one, the card that the array names, and if it names none the default device."""
    wanted = array.device.card_names if array.device else ()
    if name is not None or not wanted:
        return find_device(name)
    devices = input_devices()
    found = [device for device in devices if device.is_card_of(array)]
    if not found:
        raise InputError(
            f"No device is named like {' or '.join(map(repr, wanted))}, the card of the array {array.name!r}. "
            f"{_IF_ABSENT} If it has another name, give --device. Those that record are: {_listed(devices) or 'none'}."
        )
    # Each host lists the card again, and some of them with only two of its channels.
    best = min(found, key=lambda device: abs(device.channel_count - array.stream_channel_count))
    twins = [device for device in found if (device.host, device.channel_count) == (best.host, best.channel_count)]
    if len(twins) > 1:
        raise InputError(f"{len(twins)} devices may be {array.name!r}: {_listed(twins)}. Choose one with --device.")
    return best


def _listed(devices: list[Device]) -> str:
    return "; ".join(repr(device.full_name) for device in devices)
