"""The commands that work on recordings: `separate` and `locate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from barnowl.cli import arguments, tables
from barnowl.errors import InputError
from barnowl.options import Options


def separate(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="Audio files. Mono ones are the channels of a recording.")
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
    threads: arguments.Threads = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Write each source's sound and direction.

    DIR gets source-<id>.wav, scene.json and report.html. With several recordings it gets a folder for each.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import load_array
    from barnowl.io.recording_inputs import stored_recordings
    from barnowl.io.report_file import report_name
    from barnowl.jobs.recognition import optional_recognizer
    from barnowl.jobs.separate_file import result_folders, separate_file

    with command_terminal() as terminal:
        options: dict[str, Any] = {
            "method": method,
            "count": count,
            "toward_deg": arguments.toward_deg(toward),
            "filter": filter,
            "dereverberate": dereverberate,
            "all_channels": all_channels,
            "details": details,
            "threads": threads,
        }
        Options.from_keywords(options)  # A bad option is one error, not one for each input.
        array = load_array(array_file)
        found = stored_recordings(inputs, array, topic=topic, rate=rate, channels=channels, sample_format=sample_format)
        recordings = {recording.label: recording for recording in found}
        if playback and len(found) > 1:
            raise InputError(f"--playback belongs to one recording, and {len(found)} were given. Run them one by one.")
        if len(recordings) < len(found):
            raise InputError("Two of the recordings would go by the same name. Run them one by one.")
        folders = result_folders(list(recordings), out_dir, [path for recording in found for path in recording.paths])
        recognizer = optional_recognizer(arguments.model_name(transcribe, model, language), language, threads)
        unfinished = list(folders)
        for number, (path, folder) in enumerate(folders.items(), start=1):
            with terminal.reporting_errors():
                with terminal.progress(f"{number}/{len(folders)} {path.name}: " if len(folders) > 1 else "") as bar:
                    scene = separate_file(
                        recordings[path],
                        array,
                        folder,
                        overwrite=overwrite,
                        report=not no_report,
                        noise=noise,
                        playback=playback,
                        recognizer=recognizer,
                        progress=bar,
                        **options,
                    )
                unfinished.remove(path)
                terminal.warn(f"{path}: {warning}" for warning in scene.warnings)
                tables.show_scene(terminal, str(path), scene)
                terminal.say(f"Wrote {folder}" + ("" if no_report else f"; open {folder / report_name(folder)}"))
        if unfinished and len(folders) > 1:
            terminal.note(f"{len(unfinished)} of {len(folders)} inputs failed: {', '.join(map(str, unfinished))}")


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
        array = load_array(array_file)
        recording, *others = stored_recordings(
            inputs, array, topic=topic, rate=rate, channels=channels, sample_format=sample_format
        )
        if others:
            raise InputError(f"The inputs are {len(others) + 1} recordings; expected one. Run them one by one.")
        path = recording.label
        with terminal.progress() as bar:
            scene = run_on_file(
                recording,
                array,
                noise=noise,
                playback=playback,
                progress=bar,
                method=method,
                count=count,
                toward_deg=arguments.toward_deg(toward),
                threads=threads,
            )
        terminal.warn(f"{path}: {warning}" for warning in scene.warnings)
        if as_json:
            print(scene_json(scene, path.name, name_of(noise), playback_name=name_of(playback)), end="")
        else:
            tables.show_scene(terminal, str(path), scene)
