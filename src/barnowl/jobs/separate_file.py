"""Separating a recording in files into a folder of results."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from barnowl.arrays.array import Array, check_array
from barnowl.io.audio_store import FolderStore, with_stored_audio
from barnowl.io.output_folder import OutputFolder
from barnowl.io.pcm import SampleFormat
from barnowl.io.problems import PathLike
from barnowl.io.recording_inputs import Given, stored_recording
from barnowl.io.recordings import StoredRecording
from barnowl.io.report_file import report_name, result_names
from barnowl.io.scene_file import SCENE_NAME, write_scene
from barnowl.jobs.recognition import Recognizer, RecognizerChoice, optional_recognizer
from barnowl.jobs.recording import Sound, name_of, path_of, run_on_file
from barnowl.jobs.report import add_report
from barnowl.jobs.transcribe_file import transcribe_folder
from barnowl.methods.on_gpu import check_gpu_request
from barnowl.options import Options, Progress
from barnowl.results import Scene


def separate_file(
    path: Given,
    array: Array,
    out_dir: PathLike,
    *,
    overwrite: bool = False,
    report: bool = True,
    noise: Sound = None,
    playback: Sound = None,
    playback_rate: int | None = None,
    rate: int | None = None,
    channels: int | None = None,
    sample_format: SampleFormat | None = None,
    topic: str | None = None,
    recognizer: RecognizerChoice | None = None,
    language: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """Separate a recording into `source-<id>.wav`, `scene.json` and `report.html` in `out_dir`, whole or not at all.

    The result is that of `separate`, and memory does not grow with the length: where the audio is large, each
    `source.audio` is a read-only map of its file.

    Args:
        path: Any audio file that soundfile opens, a headerless one, or a list or a pattern of mono files.
        array: The array that recorded it.
        out_dir: Made if need be. Files there that do not have the name of a result are left alone.
        overwrite: Replace earlier results.
        report: With False, write no report.
        noise: A sample of the robot's own noise: a file at any rate, or (sample, channel) at the recording's rate.
        playback: What the robot's loudspeaker played, to be cancelled: a file, or samples as for `separate`.
        playback_rate: Of those samples, if it is not the recording's.
        rate: Of a headerless file, as are `channels` and `sample_format`. By default, those of the array's board.
        recognizer: Also transcribe, with this and `language` as for `transcribe`.
        progress: Called with the current step and the share of the work done.
        **options: The fields of `Options`. With `details=True`, `details.npz` is written too.
    """
    check_array(array)
    recording = stored_recording(path, array, topic=topic, rate=rate, channels=channels, sample_format=sample_format)
    inputs = [*recording.paths, *filter(None, map(path_of, (noise, playback)))]
    folder = OutputFolder(Path(out_dir), result_names(Path(out_dir)), SCENE_NAME, overwrite, inputs)
    folder.check()
    check_gpu_request(array, checked := Options.from_keywords(options))
    recognize = optional_recognizer(recognizer, language, checked.threads)
    with folder.writing() as staging:
        scene = separate_into(
            staging,
            folder.path,
            recording,
            array,
            report=report,
            noise=noise,
            playback=playback,
            playback_rate=playback_rate,
            recognize=recognize,
            progress=progress,
            **options,
        )
    return with_stored_audio(scene, folder.path, array.mic_count)


def separate_into(
    staging: Path,
    out_dir: Path,
    recording: StoredRecording,
    array: Array,
    *,
    report: bool,
    noise: Sound,
    playback: Sound = None,
    playback_rate: int | None = None,
    recognize: Recognizer | None,
    progress: Progress | None,
    **options: Any,
) -> Scene:
    """Write the results meant for `out_dir` into a folder from `OutputFolder.writing`. The scene has no audio."""
    with tempfile.TemporaryFile(dir=staging) as spool:
        run = partial(run_on_file, recording, array, noise=noise, playback=playback, playback_rate=playback_rate)
        scene = run(FolderStore(staging, spool), progress=progress, **options)
        if recognize is not None:
            scene = transcribe_folder(scene, staging, array.mic_count, run, recognize, progress)
        write_scene(
            staging, scene, recording.label.name, name_of(noise), has_files=True, playback_name=name_of(playback)
        )
        if report:
            scene = replace(scene, backdrop=add_report(staging / report_name(out_dir), scene, recording, array))
    return scene
