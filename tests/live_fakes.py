"""Stand-ins for a sound card and for a streaming method, so that the loop between them is tested alone.

Run as a script, it is the `barnowl` command with the stand-in method.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from barnowl import stream
from barnowl.arrays.directions import unit_vectors
from barnowl.methods.following import Followed

RATE, HOP, BLOCK = 16_000, 512, 256


class EchoFollower:
    """Source 1 is the first microphone, one hop late, while that is not silent.

    It turns by a degree with each hop that is shed and by ten with each that is broken, so it remembers the marks.
    """

    def __init__(self, setting):
        self.hop = self.delay = round(setting.rate * HOP / RATE)
        self._with_audio, self._azimuth_deg = setting.with_audio, 30.0
        self._rows = [0] * (1 + setting.linear_too)
        self._held = np.zeros((len(self._rows), self.hop), np.float32)

    def follow(self, hop):
        audio, self._held = self._held, hop.signals[self._rows]
        self._azimuth_deg += hop.shed + 10 * hop.is_broken
        source = Followed(1, unit_vectors(self._azimuth_deg), 0.5, 0.9, True, audio if self._with_audio else None)
        return [source] if audio.any() else []


def noise(sample_count, channel_count=4):
    """(sample, channel) that every sample format holds exactly."""
    return (np.random.default_rng(0).integers(-(2**15), 2**15, (sample_count, channel_count)) / 2**15).astype("<f4")


def encode(audio, dtype):
    if dtype == "float32":
        return audio.astype("<f4").tobytes()
    words = (audio.astype(np.float64) * 2**31).astype("<i4", order="C").reshape(-1, 1).view(np.uint8)
    return words[:, 4 - int(dtype[3:]) // 8 :].tobytes()


class PortAudioError(Exception):
    pass


@dataclass
class Card:
    """It delivers all of `audio` the moment that it starts, so the backlog is the same in every run."""

    name: str = "USB array (hw:1,0)"
    audio: np.ndarray = field(default_factory=lambda: noise(10 * BLOCK))
    dtypes: tuple = ("float32", "int32", "int24", "int16")
    rates: tuple = (RATE,)
    fewest_channels: int = 1
    lost_blocks: tuple = ()
    refusal: str | None = None
    then: str = "unplugged"  # or "stalls"
    open_streams: int = 0


class _CardStream:
    def __init__(self, card, *, channels, samplerate, dtype, blocksize, latency, callback, finished_callback):
        if card.refusal:
            raise PortAudioError(card.refusal)
        if dtype not in card.dtypes or samplerate not in card.rates or channels < card.fewest_channels:
            raise PortAudioError("Invalid settings")
        card.open_streams += 1
        self._card = card

        def start():
            for number, first in enumerate(range(0, len(card.audio), blocksize)):
                if number not in card.lost_blocks:
                    block, time_s = card.audio[first : first + blocksize, :channels], 100 + first / samplerate
                    times = SimpleNamespace(inputBufferAdcTime=time_s, currentTime=time_s + 0.02)
                    status = SimpleNamespace(input_overflow=number - 1 in card.lost_blocks)
                    callback(encode(block, dtype), len(block), times, status)
            if card.then == "unplugged":
                finished_callback()

        self.start = start

    def close(self):
        self._card.open_streams -= 1


def sounddevice_with(*cards):
    """A module like sounddevice. The first card is the default."""
    entries = [
        {
            "name": card.name,
            "hostapi": 0,
            "max_input_channels": card.audio.shape[1],
            "default_samplerate": card.rates[0],
        }
        for card in cards
    ]
    return SimpleNamespace(
        PortAudioError=PortAudioError,
        default=SimpleNamespace(device=(0, 0)),
        query_hostapis=lambda: [{"name": "ALSA"}],
        query_devices=lambda: entries,
        RawInputStream=lambda device, **settings: _CardStream(cards[device], **settings),
    )


if __name__ == "__main__":
    from barnowl.cli import main

    stream.follower_for = EchoFollower
    main()
