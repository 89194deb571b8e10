"""The options that several commands share, each declared once."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from barnowl import options
from barnowl.errors import InputError
from barnowl.io import pcm

ArrayFile = Annotated[
    Path, typer.Option("--array", metavar="NAME|FILE", help="A preset, as `barnowl arrays` lists, or an array file.")
]
OutDir = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in that folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]

Method = Annotated[
    options.Method,
    typer.Option(help="auto is the best for the array. The others are published methods; sscl is for two ears."),
]
Count = Annotated[int | None, typer.Option(metavar="N", help="The number of sources, if it is known.")]
Toward = Annotated[
    list[str] | None,
    typer.Option(metavar="AZ[,EL]", help="Listen in this direction in place of searching. Repeat it for several."),
]
Noise = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A recording of the robot's own noise, to be left out.")
]
Playback = Annotated[
    Path | None, typer.Option(metavar="FILE", help="What the robot's loudspeaker played meanwhile, to be cancelled.")
]
Rate = Annotated[int | None, typer.Option(metavar="HZ", help="Of a headerless input; by default, the preset's.")]
Channels = Annotated[int | None, typer.Option(metavar="N", help="Of a headerless input; by default, the array's.")]
SampleFormat = Annotated[pcm.SampleFormat | None, typer.Option(help="Of a headerless input; by default, the preset's.")]
Filter = Annotated[
    options.Filter, typer.Option(help="How audio is extracted. mvdr is linear, and suits speech recognizers.")
]
Dereverberate = Annotated[bool, typer.Option("--dereverberate", help="Remove late reverberation from the outputs.")]
AllChannels = Annotated[bool, typer.Option("--all-channels", help="Write each source as every microphone heard it.")]
Details = Annotated[bool, typer.Option("--details", help="Also write the masks and the spectrum, in details.npz.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="The most threads to use; every core by default.")]
Gpu = Annotated[bool, typer.Option("--gpu", help="Do the heavy work on an NVIDIA GPU. It needs the extra 'gpu'.")]
Topic = Annotated[str | None, typer.Option(metavar="NAME", help="The audio topic of a ROS bag that has several.")]
Transcribe = Annotated[
    bool, typer.Option("--transcribe", help="Also tell who said what, with Whisper. It needs the extra 'transcribe'.")
]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME|DIR", help="The Whisper model for --transcribe; openai/whisper-base by default."),
]
Language = Annotated[
    str | None, typer.Option(metavar="CODE", help="The language for --transcribe, such as en; detected by default.")
]


def model_name(transcribe: bool, model: str | None, language: str | None) -> str | None:
    """The Whisper model that these options ask for, if any."""
    if not transcribe:
        if model is not None or language is not None:
            raise InputError("--model and --language belong to --transcribe. Add it, or leave them out.")
        return None
    from barnowl.jobs.whisper import DEFAULT_MODEL

    return DEFAULT_MODEL if model is None else model


def numbers(option: str, text: str, example: str) -> tuple[float, ...]:
    """The comma-separated numbers in an option's value."""
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError:
        raise InputError(f"{option} is {text!r}; expected numbers with commas between them, as in {example}.") from None


def toward_deg(toward: list[str] | None) -> list[tuple[float, ...]] | None:
    """The values of --toward, as `Options` takes them."""
    return [numbers("--toward", text, "-45 or -45,20") for text in toward] if toward else None


def options_among(parameters: dict[str, Any]) -> dict[str, Any]:
    """The keywords for `Options` among a command's `locals()`, checked. Declaring a flag passes it on."""
    chosen = {field.name: parameters[field.name] for field in fields(options.Options) if field.name in parameters}
    chosen |= {"toward_deg": toward_deg(parameters["toward"]), "prune_subspaces": not parameters.get("no_pruning")}
    options.Options.from_keywords(chosen)
    return chosen
