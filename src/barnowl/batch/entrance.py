"""The ways in for a whole recording, and their checks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from barnowl.arrays.array import Array, check_array
from barnowl.arrays.sketch import sketch_of
from barnowl.backdrop import Backdrop
from barnowl.batch.analysis import Analysis
from barnowl.batch.store import MemoryStore, Store
from barnowl.conditioning.one_microphone import microphone_pieces
from barnowl.conditioning.reference import playback_reader
from barnowl.conditioning.samples import Reader
from barnowl.errors import InputError
from barnowl.kernels.threads import thread_limit
from barnowl.methods.finding import check_request
from barnowl.methods.on_gpu import check_gpu_request, device_queue
from barnowl.options import Options, Progress
from barnowl.results import Scene
from barnowl.tracking.windows import longest_uncut


def separate(
    audio: ArrayLike,
    rate: int,
    array: Array,
    *,
    noise: ArrayLike | None = None,
    playback: ArrayLike | None = None,
    playback_rate: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """Find the sources in a recording, and give each one's direction and sound.

    Args:
        audio: (sample, channel), of any length. Integers are scaled to ±1.
        rate: Samples per second.
        array: The array that made the recording.
        noise: A sample of the robot's own noise, laid out like `audio` and at the same rate.
        playback: What the robot's loudspeaker played from the recording's start on, to be cancelled: mono or stereo,
            of any length. By default, the array's loopback channels.
        playback_rate: Its rate, if that is another.
        progress: Called with the name of the current step and the share of the work done.
        options: The fields of `barnowl.Options`.

    Raises:
        InputError: The audio, the array or an option is unusable.
    """
    played = given_playback(playback, playback_rate, rate)
    return _in_memory(audio, rate, array, options, MemoryStore(), noise, played, progress)


def locate(
    audio: ArrayLike,
    rate: int,
    array: Array,
    *,
    noise: ArrayLike | None = None,
    playback: ArrayLike | None = None,
    playback_rate: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """As `separate`, but faster, and each source's `audio` is None."""
    return _in_memory(audio, rate, array, options, None, noise, given_playback(playback, playback_rate, rate), progress)


def given_playback(playback: ArrayLike | None, playback_rate: int | None, rate: int) -> Reader | None:
    """From a user's keywords, for a recording at this rate."""
    if playback is None and playback_rate is not None:
        raise InputError("playback_rate is given without samples for playback. Leave it out.")
    return None if playback is None else playback_reader(playback, rate if playback_rate is None else playback_rate)


def _in_memory(
    audio: ArrayLike,
    rate: int,
    array: Array,
    keywords: dict[str, Any],
    store: Store | None,
    noise: ArrayLike | None,
    playback: Reader | None,
    progress: Progress | None,
) -> Scene:
    options = Options.from_keywords(keywords)
    check_array(array)
    reader = Reader.of(audio, rate, array)
    scene = analyze(reader, array, options, store, noise, playback, progress)
    mixture = np.concatenate(list(microphone_pieces(reader, array, scene.reference_mic))) if store else None
    return replace(scene, backdrop=Backdrop(sketch_of(array), mixture))


def analyze(
    reader: Reader,
    array: Array,
    options: Options,
    store: Store | None,
    noise: ArrayLike | None,
    playback: Reader | None,
    progress: Progress | None,
) -> Scene:
    """Separate into the store, or without one, locate."""
    check_request(array, options, noise)
    check_gpu_request(array, options)
    if progress is not None and not callable(progress):
        raise InputError(f"progress is {progress!r}; expected a function of the step's name and the share done.")
    if options.details and reader.sample_count > (most := longest_uncut(array.mic_count, reader.rate)):
        raise InputError(
            f"Details are kept for at most {most / reader.rate:.3g} s of {array.mic_count} microphones at "
            f"{reader.rate} Hz, and the audio has {reader.sample_count / reader.rate:.4g} s. "
            "Cut out the part of interest, or leave `details` out."
        )
    with thread_limit(options.threads), device_queue(options):
        return Analysis(reader, array, options, store, noise, playback, progress).scene()
