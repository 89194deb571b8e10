"""The commands that work on recordings: `separate` and `locate`."""

from pathlib import Path
from typing import Annotated

import typer

from barnowl.cli import arguments, tables
from barnowl.errors import InputError


def separate(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT", help="Audio files, ROS bags, or folders of them. Mono files are a recording's channels."
        ),
    ],
    array_file: arguments.ArrayFile,
    out_dir: arguments.OutDir,
    method: arguments.Method = "auto",
    count: arguments.Count = None,
    toward: arguments.Toward = None,
    noise: arguments.Noise = None,
    playback: arguments.Playback = None,
    rate: arguments.Rate = None,
    channels: arguments.Channels = None,
    sample_format: arguments.SampleFormat = None,
    topic: arguments.Topic = None,
    filter: arguments.Filter = "best",
    dereverberate: arguments.Dereverberate = False,
    all_channels: arguments.AllChannels = False,
    details: arguments.Details = False,
    transcribe: arguments.Transcribe = False,
    model: arguments.Model = None,
    language: arguments.Language = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no report.html.")] = False,
    gpu: arguments.Gpu = False,
    threads: arguments.Threads = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Recordings to work on at once; one a core by default.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster. It needs the extra 'cluster'.")
    ] = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Write each source's sound and direction.

    DIR gets source-<id>.wav, scene.json and report.html. With several recordings, or folders to search, it gets a
    folder for each and manifest.json, and the same command resumes a run that was stopped.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import load_array
    from barnowl.io.corpus_inputs import is_corpus_folder
    from barnowl.io.recording_inputs import Headerless, stored_recordings

    with command_terminal() as terminal:
        job = arguments.options_among(locals())
        job |= {"overwrite": overwrite, "report": not no_report, "noise": noise}
        job |= {"recognizer": arguments.model_name(transcribe, model, language), "language": language}
        array, layout = load_array(array_file), Headerless(rate=rate, channels=channels, sample_format=sample_format)
        has_folders = any(map(is_corpus_folder, inputs))
        named = [] if has_folders else stored_recordings(inputs, array, topic=topic, **layout)
        if len(named) == 1 and scheduler is None:
            from barnowl.jobs.separate_file import separate_file

            with terminal.progress() as bar:
                scene = separate_file(named[0], array, out_dir, playback=playback, progress=bar, **job)
            tables.show_written(terminal, named[0].label, scene, out_dir, has_report=not no_report)
            return
        if playback:
            raise InputError("--playback belongs to one recording, on this machine. Run them one by one.")
        from barnowl.cli.corpus import run_corpus

        job |= {"jobs": jobs, "scheduler": scheduler, "topic": topic, **layout}
        run_corpus(terminal, inputs, array, out_dir, job, has_tables=not has_folders)


def locate(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="An audio file, or a mono one for each channel.")
    ],
    array_file: arguments.ArrayFile,
    as_json: arguments.AsJson = False,
    method: arguments.Method = "auto",
    count: arguments.Count = None,
    toward: arguments.Toward = None,
    noise: arguments.Noise = None,
    playback: arguments.Playback = None,
    rate: arguments.Rate = None,
    channels: arguments.Channels = None,
    sample_format: arguments.SampleFormat = None,
    topic: arguments.Topic = None,
    gpu: arguments.Gpu = False,
    threads: arguments.Threads = None,
) -> None:
    """Print each source's direction.

    It is quicker than separate, and writes no files. --json prints the scene.json document.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import load_array
    from barnowl.io.recording_inputs import stored_recordings
    from barnowl.io.scene_file import scene_json
    from barnowl.jobs.recording import name_of, run_on_file

    with command_terminal() as terminal:
        options = arguments.options_among(locals())
        array = load_array(array_file)
        recording, *others = stored_recordings(
            inputs, array, topic=topic, rate=rate, channels=channels, sample_format=sample_format
        )
        if others:
            raise InputError(f"The inputs are {len(others) + 1} recordings; expected one. Run them one by one.")
        path = recording.label
        with terminal.progress() as bar:
            scene = run_on_file(recording, array, noise=noise, playback=playback, progress=bar, **options)
        terminal.warn(f"{path}: {warning}" for warning in scene.warnings)
        if as_json:
            print(scene_json(scene, path.name, name_of(noise), playback_name=name_of(playback)), end="")
        else:
            tables.show_scene(terminal, str(path), scene)
