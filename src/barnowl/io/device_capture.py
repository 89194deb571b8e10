"""Capture from a sound card, through PortAudio."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from itertools import product
from typing import Any

from barnowl.arrays.array import Array
from barnowl.conditioning.samples import RATE_RANGE_HZ, check_channels
from barnowl.errors import InputError
from barnowl.io.blocks import LIVE_BLOCK_S, Block, Capture
from barnowl.io.devices import Device, portaudio
from barnowl.io.pcm import SAMPLE_BYTES, SampleFormat, decode
from barnowl.io.problems import naming
from barnowl.io.relay import Relay

STALL_S = 5.0  # a sound server may take two seconds to deliver its first block
_BEST_RATE, _OTHER_RATES = 16_000, (48_000, 44_100, 32_000, 96_000, 22_050, 8_000)
_DTYPES = {"f32": "float32", "s32": "int32", "s24": "int24", "s16": "int16"}
_VIRTUAL_CHANNEL_COUNT = 32  # sound servers and ALSA's plug-ins claim at least this many, whatever lies behind them
_MOST_LATENCY_S = 1.0
_log = logging.getLogger(__name__)


class DeviceCapture(Capture):
    """Opens the device with the first settings that it accepts. One that is given is the only one tried."""

    def __init__(
        self, device: Device, array: Array, rate: int | None, channels: int | None, sample_format: SampleFormat | None
    ) -> None:
        super().__init__()
        self.name, self._sounddevice = device.name, portaudio()
        self._next_sample = 0
        self._last_ends_s: tuple[float, float] | None = None
        with naming(self.name):
            _check_enough_channels(device, array, channels)
            self._stream = self._negotiate(
                device,
                [channels] if channels else _channel_counts(device, array),
                [rate] if rate else _rates(device, array),
                [sample_format] if sample_format else _formats(array),
            )
            self._resources.callback(self._stream.close)
            try:
                check_channels(self.channel_count, array)
            except InputError:
                self.close()
                raise
        if array.channels is None and array.mic_count < device.channel_count < _VIRTUAL_CHANNEL_COUNT:
            _log.warning(
                f"{self.name} has {device.channel_count} channels, and the first {array.mic_count} are taken for the "
                "microphones. If they are others, list them in the array's `channels`."
            )

    def _negotiate(self, device: Device, counts: list[int], rates: list[int], formats: list[SampleFormat]) -> Any:
        refusals = []
        for count, rate, sample_format in product(counts, rates, formats):
            self.channel_count, self.rate, self._sample_format = count, rate, sample_format
            try:
                return self._sounddevice.RawInputStream(
                    device=device.index,
                    channels=count,
                    samplerate=rate,
                    dtype=_DTYPES[sample_format],
                    blocksize=round(LIVE_BLOCK_S * rate),
                    latency="high",
                    callback=self._receive,
                    finished_callback=lambda: self._relay.end(self._failure("The device stopped")),
                )
            except self._sounddevice.PortAudioError as refusal:
                refusals.append(str(refusal))
        raise InputError(
            f"The device cannot be opened with {_either(counts)} channels at {_either(rates)} Hz as {_either(formats)} "
            f"({'; '.join(dict.fromkeys(refusals))}). Check that no other program holds it, and that it has them."
        )

    def blocks(self, pause_s: float = 0.0) -> Iterator[Block]:
        self._relay = Relay(self, pause_s, is_live=True)
        try:
            self._stream.start()
        except self._sounddevice.PortAudioError as refusal:
            raise self._failure(f"The device cannot be started ({refusal})") from None
        stall = f"The device has sent nothing for {STALL_S:g} s"
        return self._relay.blocks(lambda waited_s: self._failure(stall) if waited_s >= STALL_S else None)

    def _failure(self, what: str) -> InputError:
        return InputError(f"{self.name}: {what}. It may have been unplugged; check its cable and power.")

    def _receive(self, content: Any, count: int, times: Any, status: Any) -> None:
        """PortAudio's callback, which only copies and stamps. It never waits for the reader."""
        duration_s, now_s = count / self.rate, time.monotonic()
        start_s = times.inputBufferAdcTime or now_s - duration_s  # some hosts give no times
        if status.input_overflow and self._last_ends_s:
            # The device's clock tells how much was lost. It may be the wall clock, so a steady one limits any jump.
            device_end_s, steady_end_s = self._last_ends_s
            lost_s = min(start_s - device_end_s, now_s - steady_end_s + _MOST_LATENCY_S)
            self._next_sample += max(round(lost_s * self.rate), 1)
        self._last_ends_s = (start_s + duration_s, now_s)
        age_s = times.currentTime - times.inputBufferAdcTime if times.inputBufferAdcTime else 0.0
        capture_time_s = time.time() - max(age_s, duration_s)
        audio = decode(bytes(content), self._sample_format, self.channel_count)
        self._relay.put(Block(audio=audio, start_sample=self._next_sample, capture_time_s=capture_time_s))
        self._next_sample += count


def _check_enough_channels(device: Device, array: Array, asked: int | None) -> None:
    has = f"The device records {device.channel_count} channel{'s' * (device.channel_count != 1)}"
    if device.channel_count < array.channel_count:
        if array.device and array.device.firmware and _is_its_card(device, array):
            cause = array.device.firmware
        elif "respeaker" in device.name.casefold() and device.channel_count <= 2:
            cause = "A USB ReSpeaker with mono or stereo firmware hides its microphones: flash the 6-channel firmware."
        elif device.channel_count <= 2:
            cause = (
                "Its firmware, its driver or a sound server may mix the microphones down. "
                "Switch it to raw mode, or choose its hardware entry in `barnowl devices`."
            )
        else:
            cause = "Check that this is the right device, and the array's `channels`, which are counted from 0."
        raise InputError(f"{has}, but the array {array.name!r} needs {array.channel_count}. {cause}")
    if asked and device.channel_count < asked:
        raise InputError(f"{has}, but {asked} were asked for. Leave the channel count out.")


def _is_its_card(device: Device, array: Array) -> bool:
    """Whether its name allows that, so that no one is told to flash a laptop."""
    return not (array.device and array.device.card_names) or device.is_card_of(array)


def _channel_counts(device: Device, array: Array) -> list[int]:
    """A card's own count comes first where the array picks from it, since a driver may mix to make fewer."""
    needed = [count for count in (array.stream_channel_count, array.channel_count) if count <= device.channel_count]
    if device.channel_count >= _VIRTUAL_CHANNEL_COUNT or array.channels is None:
        return list(dict.fromkeys((*needed, device.channel_count)))
    return list(dict.fromkeys((device.channel_count, *needed)))


def _rates(device: Device, array: Array) -> list[int]:
    lowest, highest = RATE_RANGE_HZ
    rates = ((array.device and array.device.rate) or _BEST_RATE, _BEST_RATE, device.rate, *_OTHER_RATES)
    return [rate for rate in dict.fromkeys(rates) if lowest <= rate <= highest]


def _formats(array: Array) -> list[SampleFormat]:
    """The board's own first."""
    own = array.device and array.device.sample_format
    return sorted(SAMPLE_BYTES, key=lambda sample_format: sample_format != own)


def _either(choices: list[Any]) -> str:
    return " or ".join(map(str, choices))
