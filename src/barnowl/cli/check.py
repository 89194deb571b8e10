"""The command `check`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from barnowl.cli import arguments, tables
from barnowl.errors import InputError
from barnowl.io.pcm import SampleFormat

if TYPE_CHECKING:
    from barnowl.cli.terminal import Terminal
    from barnowl.setup.findings import Checkup

_STATUS = {"healthy": 0, "faulty": 1, "unheard": 3}
_STREAM_HELP = "Of the card, or of a headerless recording."


def check(
    array_file: arguments.ArrayFile,
    recording: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="RECORDING", help="Speech in one file, or a mono file for each channel. Without it, a card is used."
        ),
    ] = None,
    left: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Speech from the left. RECORDING is then from the front.")
    ] = None,
    front_then_left: Annotated[
        bool, typer.Option("--front-then-left", help="RECORDING has speech from the front, then from the left.")
    ] = False,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="A sound card, by part of its name.")] = None,
    rate: Annotated[int | None, typer.Option(metavar="HZ", help=_STREAM_HELP)] = None,
    channels: Annotated[int | None, typer.Option(metavar="N", help=_STREAM_HELP)] = None,
    sample_format: Annotated[SampleFormat | None, typer.Option(help=_STREAM_HELP)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.toml", help="Write the corrected array file.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file if it exists.")] = False,
    as_json: arguments.AsJson = False,
) -> None:
    """Find faults in an array's set-up.

    It names bad channels, a wrong order and a wrong scale, and prints the corrected array file. It exits with 0 if
    there is no fault, 1 if there is, and 3 if there was too little sound to tell.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import load_array
    from barnowl.io.inputs import capture
    from barnowl.io.output_file import OutputFile
    from barnowl.jobs import check as job

    with command_terminal() as terminal:
        if recording and device:
            raise InputError("Both a device and a recording were given. Choose one.")
        if (left or front_then_left) and (not recording or (left and front_then_left)):
            raise InputError("Expected `check FRONT.wav --left LEFT.wav`, or `check BOTH.wav --front-then-left`.")
        array = load_array(array_file)
        if output and array.positions_m is None and output.resolve() == Path(array_file).resolve():
            raise InputError(f"{output}: The corrected file names this one as its base. Choose another name.")
        corrected_file = output and OutputFile(output, ".toml", overwrite)
        if recording:
            checkup = job.check_files(
                recording,
                array,
                left=left,
                front_then_left=front_then_left,
                rate=rate,
                channels=channels,
                sample_format=sample_format,
            )
        else:
            source = capture(array, device=device, rate=rate, channels=channels, sample_format=sample_format)
            terminal.note(f"Listening to {source.name}: {source.channel_count} channels at {source.rate} Hz.")
            checkup = job.check_live(source, array, terminal.note)
        toml = job.corrected_toml(checkup, array, array_file, output.parent if output else Path())
        if as_json:
            print(json.dumps(job.checkup_document(checkup, array, toml), indent=2))
        else:
            _show(terminal, checkup, array.name, toml)
        if corrected_file and toml:
            with corrected_file.writing() as file:
                file.write(toml.encode())
            terminal.note(f"Wrote {output}")
        elif output:
            terminal.note(f"There is no corrected array file, so {output} was not written.")
    raise typer.Exit(_STATUS[checkup.verdict])


def _show(terminal: Terminal, checkup: Checkup, name: str, toml: str | None) -> None:
    verdicts = {
        "healthy": "no fault found",
        "faulty": tables.counted(len(checkup.faults), "fault"),
        "unheard": "too little sound to judge",
    }
    terminal.say(f"{name}: {verdicts[checkup.verdict]}", "bold")
    for fault in checkup.faults:
        terminal.say(f"  {fault.kind}: {fault.message}")
    if checkup.fit is not None:
        after = "" if checkup.corrected_fit == checkup.fit else f", and {checkup.corrected_fit:.2f} at best"
        terminal.say(f"The geometry's fit is {checkup.fit:.2f} out of 1{after}.", "dim")
    if checkup.doubts:
        terminal.say("Not settled", "bold")
    for doubt in checkup.doubts:
        terminal.say(f"  {doubt.message}")
    if any(doubt.kind == "facing" for doubt in checkup.doubts):
        terminal.say("  For that, run check on the live device, or with --left or --front-then-left.", "dim")
    if toml:
        terminal.say("The corrected array file", "bold")
        for line in toml.splitlines():
            if not line.startswith("#"):  # The comments repeat what is not settled.
                terminal.say(line)
