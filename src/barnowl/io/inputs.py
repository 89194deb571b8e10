"""Opening the input that a user names: `capture`."""

from __future__ import annotations

from numbers import Integral

from barnowl.arrays.array import MOST_CHANNELS, Array, check_array
from barnowl.conditioning.samples import check_channels, checked_rate
from barnowl.errors import InputError
from barnowl.io.blocks import Capture
from barnowl.io.device_capture import DeviceCapture
from barnowl.io.devices import device_for
from barnowl.io.file_capture import FileCapture
from barnowl.io.pcm import SAMPLE_BYTES, SampleFormat
from barnowl.io.pipe_capture import PipeCapture
from barnowl.io.problems import PathLike, naming
from barnowl.io.recording_inputs import stored_recording

STDIN = "-"


def capture(
    array: Array,
    *,
    device: str | None = None,
    input: PathLike | None = None,
    rate: int | None = None,
    channels: int | None = None,
    sample_format: SampleFormat | None = None,
    realtime: bool = False,
) -> Capture:
    """Open a sound card, a file or standard input, as an iterable of `Block`s that has a `rate`.

    Args:
        array: Says how many channels are needed.
        device: A sound card's name, or part of it. With no `input` either, the array's own or the default one.
        input: An audio file, or "-" for raw samples on standard input.
        rate: Negotiated with a card, and required for standard input. With the next two, it also describes a
            headerless file.
        channels: How many to take from a card, or how many standard input has. By default, as the array says.
        sample_format: Negotiated with a card, and "s16" by default for standard input. "s24" takes three bytes.
        realtime: Treat `input` like a card, which sheds and drops when the reader is slow. A file plays at its speed.
    """
    check_array(array)
    if device is not None and input is not None:
        raise InputError("Both a device and an input were given. Choose one.")
    if sample_format not in (None, *SAMPLE_BYTES):
        raise InputError(f"Unknown sample format {sample_format!r}. Choose one of: {', '.join(SAMPLE_BYTES)}.")
    if channels is not None and not (isinstance(channels, Integral) and 1 <= channels <= MOST_CHANNELS):
        raise InputError(f"channels is {channels!r}; expected a whole number from 1 to {MOST_CHANNELS}.")
    rate = None if rate is None else checked_rate(rate)
    if input is None:
        return DeviceCapture(device_for(array, device), array, rate, channels, sample_format)
    if input != STDIN:
        recording = stored_recording(input, array, rate=rate, channels=channels, sample_format=sample_format)
        return FileCapture(recording, array, is_live=realtime)
    if rate is None:
        raise InputError("Raw samples on standard input do not state their rate. Give --rate (rate= in Python).")
    if sample_format is None and array.device and array.device.sample_format not in (None, "s16"):
        raise InputError(
            f"Raw samples on standard input do not state their format, and the array {array.name!r} delivers "
            f"{array.device.sample_format}. Give --sample-format (sample_format= in Python)."
        )
    channels = channels or array.stream_channel_count
    with naming(PipeCapture.name):
        check_channels(channels, array)
    return PipeCapture(rate, channels, sample_format or "s16", is_live=realtime)
