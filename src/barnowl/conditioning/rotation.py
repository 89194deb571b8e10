"""Find how far a driver has rolled a board's channels round, as Seeed's does from one start to the next.

Microphones a few centimetres apart hear low frequencies nearly alike. An empty or loopback channel does not, whether it
is silent or plays. So the roll is the one that puts the channels that are alike where the microphones should be. A
board with only microphones gives no such clue.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.conditioning.samples import Reader, as_samples, channel_signals
from barnowl.kernels.tensors import TINY
from barnowl.stft import Stft

_STEP = 2  # channels: the converters send them in pairs
_WINDOW_S, _BAND_HZ = 0.016, (60.0, 700.0)
_LEAST_KINSHIP = 0.7  # of a typical microphone's
_LOOK_S = 0.5


def may_roll(array: Array, channel_count: int) -> bool:
    """Whether a stream of so many channels may be rolled, and would show it."""
    device = array.device
    return bool(device and device.may_rotate and array.mic_count < channel_count == device.channel_count)


def find_roll(channels: NDArray[np.float32], rate: int, array: Array) -> int | None:
    """The r for which the array's channel c is in row (c + r) mod C of (channel, sample); None if that is unclear."""
    count, mics = len(channels), np.array(array.channels or range(array.mic_count))
    # A channel's second best match: that of a loopback is not its stereo twin.
    kinship = np.sort(_likeness(channels, rate), axis=1)[:, -min(3, len(mics))]
    is_mic = kinship > _LEAST_KINSHIP * np.sort(kinship)[-(len(mics) // 2 + 1)]
    rolls = np.arange(0, count, _STEP)
    fits = is_mic[np.add.outer(rolls, mics) % count].sum(1)
    return int(rolls[fits.argmax()]) if (fits == fits.max()).sum() == 1 else None


def rolled(channels: Sequence[int], roll: int, channel_count: int) -> list[int]:
    """Where these channels are in a stream with that roll."""
    return [(channel + roll) % channel_count for channel in channels]


def roll_warning(roll: int) -> str:
    if roll == 0:
        return "The channels are back in their proper order."
    return f"The channels are rolled round by {roll}, a known fault of this board's driver. That was corrected."


def unrolled(reader: Reader, array: Array) -> tuple[Reader, tuple[str, ...]]:
    """The recording with its channels in their proper order, by the first part that shows it, and any warning."""
    if not array.device or not may_roll(array, as_samples(reader.read(0, 1)).shape[1]):
        return reader, ()
    size, count = round(_LOOK_S * reader.rate), reader.sample_count
    parts = ((start, as_samples(reader.read(start, min(start + size, count)))) for start in range(0, count, size))
    rolls = (find_roll(channel_signals(part, reader.rate, at, "channel"), reader.rate, array) for at, part in parts)
    if not (roll := next((roll for roll in rolls if roll is not None), 0)):
        return reader, ()
    return replace(reader, read=lambda *span: np.roll(reader.read(*span), -roll, axis=1)), (roll_warning(roll),)


class RollWatch:
    """Looks at the first hop, and then twice a second, since a driver that recovers from an overrun starts afresh."""

    def __init__(self, array: Array, rate: int) -> None:
        self.roll, self._array, self._rate, self._due = 0, array, rate, 0.0
        self._seen: list[NDArray[np.float32]] = []
        self._is_known = False

    def see(self, channels: NDArray[np.float32]) -> list[str]:
        """Take the next (channel, sample), and return a warning if the roll has changed."""
        self._seen.append(channels)
        self._due -= channels.shape[1]
        if self._due > 0:
            return []
        found, self._seen = find_roll(np.concatenate(self._seen, axis=1), self._rate, self._array), []
        self._is_known = self._is_known or found is not None
        self._due = _LOOK_S * self._rate * self._is_known
        if found is None or found == self.roll:
            return []
        self.roll = found
        return [roll_warning(found)]


def _likeness(channels: NDArray[np.float32], rate: int) -> NDArray[np.float64]:
    """(channel, channel): |mean z| + mean |z| over low points, for z = 2·a·b̄/(|a|² + |b|²).

    The first term needs the same wave. The second needs only the same level, as the microphones' own hiss has.
    """
    stft = Stft.lasting(_WINDOW_S, 2, rate)
    centred = channels - channels.mean(axis=1, keepdims=True)
    spectra = stft.analyze(centred, _BAND_HZ[1])[..., stft.bins_up_to(_BAND_HZ[0]) :].astype(np.complex128)
    a, b = spectra[:, :, None], spectra[:, None]
    z = 2 * a * b.conj() / (np.abs(a) ** 2 + np.abs(b) ** 2 + TINY)
    return np.asarray(np.abs(z.mean(axis=(0, 3))) + np.abs(z).mean(axis=(0, 3)))
