"""Opening an input, a stream and the outputs for a `Listener`."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from barnowl.arrays.array import Array, check_array
from barnowl.errors import InputError
from barnowl.io.file_capture import FileCapture
from barnowl.io.inputs import STDIN, capture
from barnowl.io.live_folder import LiveFolder
from barnowl.io.pcm import SampleFormat
from barnowl.io.playback_input import playback_path, played_from_device, played_from_file
from barnowl.io.problems import PathLike
from barnowl.io.recording_inputs import Given, stored_recording
from barnowl.io.scene_file import scene_json
from barnowl.jobs.listener import Listener, LiveUpdate
from barnowl.jobs.live_transcript import LiveTranscript
from barnowl.jobs.recognition import RecognizerChoice, optional_recognizer
from barnowl.jobs.recording import Sound, name_of, noise_samples, path_of
from barnowl.jobs.transcriber import spare_threads
from barnowl.options import Options
from barnowl.stream import Stream

__all__ = ["Listener", "LiveUpdate", "listen"]


def listen(
    array: Array,
    *,
    device: str | None = None,
    input: Given | None = None,
    rate: int | None = None,
    channels: int | None = None,
    sample_format: SampleFormat | None = None,
    realtime: bool = False,
    out_dir: PathLike | None = None,
    raw: bool = False,
    overwrite: bool = False,
    audio: bool = True,
    noise: Sound = None,
    playback: PathLike | None = None,
    playback_device: str | None = None,
    recognizer: RecognizerChoice | None = None,
    language: str | None = None,
    **options: Any,
) -> Listener:
    """Open an input and warm up. Iterating over the result starts the capture, and yields `LiveUpdate`s.

    The arguments from `array` to `realtime` are those of `capture`. The input may also be anything that
    `separate_file` reads.

    Args:
        out_dir: Gets `source-<id>.wav` as the stream goes, and `scene.json` and `activity.rttm` when it ends.
        raw: Also write the input there, as `raw.wav`. Listening to that file gives the same updates.
        overwrite: Replace earlier results.
        audio: With False, directions alone, which is cheaper.
        noise: A sample of the robot's own noise: a file at any rate, or (sample, channel) at the input's rate.
        playback: A file of what the robot's loudspeaker plays from the input's start on, to be cancelled. By default,
            the one beside a raw recording, or else the array's loopback channels.
        playback_device: In place of that, a second sound card that carries it, such as a sound server's monitor.
        recognizer: Also transcribe, with this and `language` as for `transcribe`.
        **options: As for `Stream`.
    """
    threads = Options.from_keywords(options).threads
    if raw and out_dir is None:
        raise InputError("The raw input needs a folder to be written into. Give -o (out_dir= in Python).")
    check_array(array)
    if playback is not None and not path_of(playback):
        raise InputError(f"playback is a {type(playback).__name__}; expected a path. Samples go to Stream.push.")
    if playback_device is not None and (playback is not None or (input is not None and not realtime)):
        raise InputError("A playback device goes with a live input, and with no playback file. Leave one out.")
    stream_layout: dict[str, Any] = {"rate": rate, "channels": channels, "sample_format": sample_format}
    stored, folder = None, None
    if input is not None and input != STDIN and device is None:
        stored = stored_recording(input, array, **stream_layout)
        if playback is None and playback_device is None and playback_path(stored.label).exists():
            playback = playback_path(stored.label)
    if out_dir is not None:
        inputs = [*(stored.paths if stored else ()), *filter(None, map(path_of, (noise, playback)))]
        folder = LiveFolder(Path(out_dir), raw=raw, overwrite=overwrite, inputs=inputs)
    recognize = optional_recognizer(recognizer, language, spare_threads(threads))
    with ExitStack() as opened:
        source = opened.enter_context(
            FileCapture(stored, array, is_live=realtime)
            if stored
            else capture(
                array, device=device, input=None if input is None else STDIN, realtime=realtime, **stream_layout
            )
        )
        played = None
        if playback is not None:
            played = source.closing_with(played_from_file(playback, source.rate))
        elif playback_device is not None:
            played = source.closing_with(played_from_device(playback_device, source.rate))
        own_noise = noise_samples(noise, array, source.rate)
        stream = Stream(array, source.rate, audio=audio, noise=own_noise, **options)
        stream.warm_up()
        transcript, is_live = None, input is None or realtime
        if recognize is not None:
            transcript = LiveTranscript(stream, recognize, has_audio=audio, noise=own_noise, is_live=is_live)
        opened.pop_all()
    playback_name = name_of(playback) or playback_device
    to_json = partial(
        scene_json, input_name=source.name, noise_name=name_of(noise), has_files=audio, playback_name=playback_name
    )
    return Listener(source, stream, folder, to_json, played, transcript)
