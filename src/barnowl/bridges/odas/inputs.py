"""The `raw` section's input, as a `Capture`."""

from __future__ import annotations

import logging
import re
import subprocess
import tempfile
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from barnowl.bridges.odas.connection import RETRY_S, connect, reason
from barnowl.bridges.odas.interfaces import Card, Pulse, Socket, is_stream
from barnowl.bridges.odas.plan import Plan
from barnowl.bridges.odas.raw_audio import decode
from barnowl.errors import InputError
from barnowl.io.blocks import LIVE_BLOCK_S, Block, Capture
from barnowl.io.device_capture import DeviceCapture
from barnowl.io.devices import find_device
from barnowl.io.file_capture import FileCapture
from barnowl.io.pcm import HEADERS
from barnowl.io.problems import naming
from barnowl.io.relay import Relay

_MOST_READ_S = 0.25
_HARDWARE = re.compile(r"(?:plug)?hw:(?:CARD=)?([\w-]+)(?:,(?:DEV=)?(\d+))?")
_ALSA_CARDS = Path("/proc/asound")  # has a link from each card's id to "card<number>"
_log = logging.getLogger(__name__)


def open_input(plan: Plan) -> Capture:
    match plan.origin:
        case Socket() as address:
            return _SocketCapture(plan, address)
        case Pulse() as pulse:
            return _PulseCapture(plan, pulse)
        case Card(name):
            with naming("raw.interface"):
                return DeviceCapture(find_device(_portaudio_name(name)), plan.array, None, plan.channel_count, None)
        case path:
            return _open_file(plan, path)


def _portaudio_name(alsa_name: str) -> str:
    """PortAudio ends a card's name with "(hw:1,0)", and lists ALSA's other devices under their own names."""
    if not (hardware := _HARDWARE.fullmatch(alsa_name)):
        return alsa_name
    card = (_ALSA_CARDS / hardware[1]).resolve().name.removeprefix("card")
    return f"hw:{card},{hardware[2] or 0})"


def _open_file(plan: Plan, path: Path) -> Capture:
    with naming(path):
        if is_stream(path):
            return _FileCapture(plan, path)
        with path.open("rb") as file:
            if not file.read(4).startswith(HEADERS):
                return _FileCapture(plan, path)
    capture = FileCapture(path, plan.array, is_live=False)
    if (capture.rate, capture.channel_count) != (plan.rate, plan.channel_count):
        _log.warning(f"{path} states its own rate and channels, which are taken in place of raw.fS and raw.nChannels.")
    return capture


class _RawCapture(Capture):
    """Headerless samples in pieces of any size. Unless it `is_live`, whatever sends them waits for the reader."""

    def __init__(self, plan: Plan, name: str, bits: int, *, is_live: bool) -> None:
        super().__init__()
        self.name, self.rate, self.channel_count = name, plan.rate, plan.channel_count
        self._bits, self._is_live, self._frame_bytes = bits, is_live, plan.channel_count * bits // 8
        self._most_bytes = round(_MOST_READ_S * self.rate) * self._frame_bytes

    @abstractmethod
    def _pieces(self) -> Iterator[bytes]:
        """An empty one says that the sender starts afresh, with a whole frame."""

    def blocks(self, pause_s: float = 0.0) -> Iterator[Block]:
        relay = Relay(self, pause_s, is_live=self._is_live)
        relay.feed_from(self._read())
        return relay.blocks()

    def _read(self) -> Iterator[Block]:
        content, start = b"", 0
        with naming(self.name):
            for piece in self._pieces():
                content = content + piece if piece else b""
                if start == 0 and content.startswith(HEADERS):
                    raise InputError("It begins with a file's header; expected raw samples. Give the sender `-t raw`.")
                if size := len(content) - len(content) % self._frame_bytes:
                    block = Block(audio=decode(content[:size], self._bits, self.channel_count), start_sample=start)
                    yield block
                    content, start = content[size:], block.end_sample
                if self.is_stopped:
                    return
            if start == 0 and not self.is_stopped:
                raise InputError("It ended before its first sample.")
        if content and not self.is_stopped:
            _log.warning(f"{self.name} ended within a frame. Check raw.nChannels and raw.nBits.")


class _FileCapture(_RawCapture):
    def __init__(self, plan: Plan, path: Path) -> None:
        super().__init__(plan, str(path), plan.bits, is_live=False)
        self._path = path

    def _pieces(self) -> Iterator[bytes]:
        with self._path.open("rb", buffering=0) as file:
            while piece := file.read(self._most_bytes):
                yield piece


class _SocketCapture(_RawCapture):
    """Ends when the sender closes the connection. One that is refused or breaks is tried again."""

    def __init__(self, plan: Plan, address: Socket) -> None:
        super().__init__(plan, str(address), plan.bits, is_live=False)
        self._address = address

    def _pieces(self) -> Iterator[bytes]:
        has_told = False
        while not self.is_stopped:
            try:
                with connect(self._address) as connection:
                    has_told = False
                    while not self.is_stopped:
                        with suppress(TimeoutError):
                            if not (piece := connection.recv(self._most_bytes)):
                                return
                            yield piece
            except OSError as error:
                if not has_told:
                    _log.warning(f"raw: no connection to {self.name} ({reason(error)}). Retrying.")
                has_told = True
                yield b""
                time.sleep(RETRY_S)


class _PulseCapture(_RawCapture):
    """Through PulseAudio's own recorder, since PortAudio can name neither a source nor the channels' positions."""

    def __init__(self, plan: Plan, pulse: Pulse) -> None:
        super().__init__(plan, pulse.source, 32, is_live=True)
        layout = f"--channel-map={','.join(pulse.positions)}" if pulse.positions else "--no-remap"
        self._command = [
            *("parec", "--raw", "--client-name=barnowl", f"--device={pulse.source}", "--format=s32le", layout),
            *(f"--rate={plan.rate}", f"--channels={plan.channel_count}", f"--latency-msec={1000 * LIVE_BLOCK_S:.0f}"),
        ]

    def blocks(self, pause_s: float = 0.0) -> Iterator[Block]:
        self._complaints = self._resources.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        try:  # in a session of its own, so that Ctrl-C reaches only barnowl
            self._recorder = subprocess.Popen(
                self._command, bufsize=0, stdout=subprocess.PIPE, stderr=self._complaints, start_new_session=True
            )
        except OSError as error:
            raise InputError(
                f"A pulseaudio input needs the program parec ({reason(error)}). Install pulseaudio-utils."
            ) from None
        self._resources.enter_context(self._recorder)
        self._resources.callback(self._recorder.kill)
        return super().blocks(pause_s)

    def _pieces(self) -> Iterator[bytes]:
        while self._recorder.stdout and (piece := self._recorder.stdout.read(self._most_bytes)):
            yield piece
        if not self.is_stopped:
            self._complaints.seek(0)
            raise InputError(
                f"PulseAudio does not record it ({' '.join(self._complaints.read().split())}). "
                "`pactl list short sources` names the sources."
            )
