"""Check a user's samples, and turn them into float32 (mic, sample)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.array import MOST_CHANNELS, Array
from barnowl.errors import InputError

RATE_RANGE_HZ = (8_000, 96_000)
SHORTEST_S = 0.25  # the longest analysis window; less holds too few frames to fit anything
LARGEST_SAMPLE = 1e30  # leaves float32 room for the outputs


@dataclass(frozen=True)
class Reader:
    """A recording in memory or in a file, whose shape has passed `check_shape`.

    Attributes:
        read: Gives (sample, channel) from one sample up to another.
        warnings: What had to be assumed in order to read it.
    """

    sample_count: int
    rate: int
    read: Callable[[int, int], ArrayLike]
    warnings: tuple[str, ...] = ()

    @staticmethod
    def of(audio: ArrayLike, rate: int, array: Array) -> Reader:
        """For a user's (sample, channel), which is not copied."""
        rate, samples = checked_rate(rate), as_samples(audio)
        check_shape(len(samples), samples.shape[1], rate, array)
        return Reader(len(samples), rate, lambda start, end: samples[start:end])

    def signals(self, start: int, end: int, array: Array) -> NDArray[np.float32]:
        """A new (mic, sample) array."""
        return microphone_signals(self.read(start, end), self.rate, array, start_sample=start)


def checked_rate(rate: object) -> int:
    lowest, highest = RATE_RANGE_HZ
    if not isinstance(rate, Real) or not lowest <= float(rate) <= highest or float(rate) % 1:
        raise InputError(
            f"The sample rate is {rate!r}; expected a whole number of hertz from {lowest} to {highest}. "
            "Resample the audio if that is its true rate."
        )
    return int(float(rate))


def check_shape(sample_count: int, channel_count: int, rate: int, array: Array) -> None:
    """Refuse a recording by its size alone, before anything is read or copied."""
    checked_rate(rate)
    if sample_count == 0 or channel_count == 0:
        raise InputError(f"The audio is empty; expected at least {SHORTEST_S:g} s of it.")
    if sample_count < SHORTEST_S * rate <= channel_count:
        raise InputError(
            f"The audio has shape ({sample_count}, {channel_count}), which looks transposed; "
            "expected (sample, channel). Pass audio.T."
        )
    check_channels(channel_count, array)
    if sample_count < SHORTEST_S * rate:
        raise InputError(f"The audio is too short: {sample_count / rate:.3g} s; expected at least {SHORTEST_S:g} s.")


def check_channels(channel_count: int, array: Array) -> None:
    if channel_count > MOST_CHANNELS:
        raise InputError(f"The audio has {channel_count} channels; expected at most {MOST_CHANNELS}.")
    least = array.channel_count
    if channel_count == least or _holds_only_mics(channel_count, array):
        return
    if channel_count < least or array.channels is None:
        raise InputError(_channel_mismatch(channel_count, array))


def _holds_only_mics(channel_count: int, array: Array) -> bool:
    """A known board's recordings are often saved without its other channels."""
    return array.device is not None and channel_count == array.mic_count < array.channel_count


def layout_warnings(channel_count: int, array: Array) -> tuple[str, ...]:
    if not _holds_only_mics(channel_count, array):
        return ()
    return (
        f"The audio has {channel_count} channels, which are taken for the microphones alone: channels "
        f"{sorted(array.channels or ())} of the board's stream. If they are its first {channel_count}, the directions "
        "are wrong, and all of the stream must be recorded.",
    )


def loopback_channels(channel_count: int, array: Array) -> list[int]:
    """The left and the right one, which may be the same; none if the audio lacks them."""
    if not array.playback_channels or channel_count < array.channel_count:
        return []
    present = [channel for channel in array.playback_channels if channel < channel_count]
    return present[:1] + present[-1:]


def _channel_mismatch(channel_count: int, array: Array) -> str:
    came = f"The audio has {channel_count} channel{'s' * (channel_count != 1)}, but the array {array.name!r}"
    if array.channels is not None:
        return f"{came} reads channel {max(array.channels)}, counted from 0. Check its `channels`."
    advice = "Use the array that made this recording, and record every microphone."
    if channel_count > array.mic_count:
        advice = "If some channels are not microphones, list those that are in the array's `channels`."
    return f"{came} has {array.mic_count} microphones. {advice}"


def microphone_signals(
    audio: ArrayLike, rate: int, array: Array, *, start_sample: int | None = None, largest: float = LARGEST_SAMPLE
) -> NDArray[np.float32]:
    """A new (mic, sample) array from (sample, channel) audio. Integers are scaled to ±1.

    With `start_sample` the audio is a block of something longer, and may have any length.
    """
    samples = as_samples(audio)
    if start_sample is None:
        check_shape(len(samples), samples.shape[1], rate, array)
    else:
        check_channels(samples.shape[1], array)
    if array.channels is not None:
        is_bare = _holds_only_mics(samples.shape[1], array)
        samples = samples[:, np.argsort(np.argsort(array.channels)) if is_bare else array.channels]
    return channel_signals(samples, rate, start_sample or 0, "microphone", largest)


def channel_signals(
    samples: NDArray[Any], rate: int, start_sample: int, noun: str, largest: float = LARGEST_SAMPLE
) -> NDArray[np.float32]:
    """A new (channel, sample) array from `as_samples`. An error calls a channel by the noun."""
    is_float = samples.dtype.kind == "f"
    if is_float and not (peak := peak_of(samples)) < largest:
        if peak < LARGEST_SAMPLE:
            raise too_loud(peak, largest)
        sample, mic = np.argwhere(~(np.abs(samples, dtype=np.float64) < LARGEST_SAMPLE))[0]
        raise InputError(
            f"The audio holds NaN, infinite or absurdly large values: the first is {samples[sample, mic]} at "
            f"{(sample + start_sample) / rate:.3f} s on {noun} {mic}. Repair or cut out that part."
        )
    signals = samples.T.astype(np.float32, order="C")
    if not is_float:
        signals *= 2.0 ** (1 - 8 * samples.itemsize)
        signals -= samples.dtype.kind == "u"
    return signals


def too_loud(peak: float, largest: float) -> InputError:
    return InputError(f"The audio reaches {peak:.3g}; expected less than {largest:g}. Scale it to ±1.")


def peak_of(samples: NDArray[np.floating]) -> float:
    """The largest magnitude, or NaN if there is one. On a stream's small blocks `argmax` is quicker than `max`."""
    flat = samples.ravel("K")
    return float(max(flat.item(flat.argmax()), -flat.item(flat.argmin()))) if flat.size else 0.0


def as_samples(audio: ArrayLike) -> NDArray[Any]:
    try:
        samples = np.asarray(audio)
    except ValueError:
        raise InputError("The audio's rows differ in length; expected an array of shape (sample, channel).") from None
    if samples.dtype.kind not in "iuf":
        raise InputError(
            f"The audio holds {samples.dtype} values; expected integers or real floats, shaped (sample, channel). "
            "To work on a file, read it with soundfile or call separate_file."
        )
    if samples.ndim not in (1, 2):
        raise InputError(f"The audio has shape {samples.shape}; expected (sample, channel).")
    return samples[:, None] if samples.ndim == 1 else samples
