"""The command `calibrate`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from barnowl.cli import arguments, tables
from barnowl.errors import InputError

if TYPE_CHECKING:
    from barnowl.arrays.array import Array
    from barnowl.cli.terminal import Terminal

# A number must end its word, so that "az22,5" is not read as 22. A hyphen before it is a minus.
_ANGLE = r"(?<![a-z]){}[_ =]?([-+]?\d+(?:\.\d+)?)(?![.,]?\d)"
_AZIMUTH, _ELEVATION = (re.compile(_ANGLE.format(word), re.I) for word in ("az(?:imuth)?", "el(?:evation)?"))
_MARK = re.compile(r"(?<![a-z])(?:az(?:imuth)?|el(?:evation)?)[_ =]?[-+]?\d", re.I)


def calibrate(
    recordings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RECORDING",
            help="FILE=AZ or FILE=AZ,EL in degrees; or a file named like az-30.wav or az90_el20.wav.",
        ),
    ] = None,
    array_file: Annotated[
        Path | None, typer.Option("--array", metavar="ARRAY", help="The nominal array: a preset or an array file.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.npz", help="The calibration to write.")
    ] = None,
    write_sweep: Annotated[
        Path | None, typer.Option(metavar="FILE.wav", help="Write the sweep to play, and do nothing else.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Measure an array that is set in a robot's body.

    Record the sweep, or a few seconds of speech, from about 12 directions round the array, one file each. Then give
    the file that this writes to --array.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io import calibration_file
    from barnowl.io.array_file import load_array
    from barnowl.io.output_file import OutputFile
    from barnowl.jobs import calibrate as job

    with command_terminal() as terminal:
        if write_sweep and not (recordings or array_file or output):
            job.write_sweep(write_sweep, overwrite)
            terminal.say(f"Wrote {write_sweep}. Play it once from each direction, and record each to its own file.")
            return
        if write_sweep or not (recordings and array_file and output):
            raise InputError(
                "Expected recordings, --array and -o, as in `barnowl calibrate az*.wav --array robot.toml -o "
                "robot.npz`; or only `--write-sweep sweep.wav`."
            )
        pairs, nominal = [_labelled(text) for text in recordings], load_array(array_file)
        OutputFile(output, calibration_file.SUFFIX, overwrite)
        with terminal.progress() as bar:
            array = job.calibrate(pairs, nominal, progress=bar)
        calibration_file.save_calibration(array, output, overwrite=overwrite)
        _show(terminal, array)
        terminal.say(f"Wrote {output}")


def _labelled(text: str) -> tuple[Path, tuple[float, ...]]:
    """A file, and its azimuth or its azimuth and elevation."""
    name, equals, angles = text.rpartition("=")
    if equals and not Path(text).is_file():
        return Path(name), arguments.numbers(f"The direction of {name}", angles, f"{name}=-45 or {name}=-45,20")
    stem = Path(text).stem
    azimuths, elevations = _AZIMUTH.findall(stem), _ELEVATION.findall(stem)
    if len(azimuths) != 1 or len(elevations) > 1 or len(_MARK.findall(stem)) != 1 + len(elevations):
        raise InputError(
            f"{text}: Its name does not give one direction. Add it in degrees, as in {text}=-45 or {text}=-45,20; "
            "or name the file like az-45.wav or az-45_el20.wav."
        )
    return Path(text), tuple(map(float, azimuths + elevations))


def _show(terminal: Terminal, array: Array) -> None:
    from barnowl.io.calibration_file import calibration_of

    response = calibration_of(array)
    terminal.say(f"{array.name}: calibrated from {tables.counted(len(response.fits), 'recording')}", "bold")
    rows = (
        (
            Path(fit.recording).name,
            f"{fit.azimuth_deg:z.1f}°",
            f"{fit.elevation_deg:z.1f}°",
            fit.sound,
            f"{fit.nominal_match:.2f}",
            f"{fit.match:.2f}",
            f"{fit.error_deg:.1f}°",
        )
        for fit in response.fits
    )
    terminal.table(("recording", "azimuth", "elevation", "sound", "nominal", "calibrated", "error"), rows)
    terminal.say("Matches run from 0 to 1. Each recording is compared with what the others predict for it.", "dim")
    radius_cm = 100 * response.body.radius_m
    terminal.say(f"The model is {f'a round body of radius {radius_cm:.1f} cm' if radius_cm else 'free air'}.", "dim")
