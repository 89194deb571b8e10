"""The commands that work with known truth: `demo`, `simulate` and `score`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from barnowl.cli import arguments, tables
from barnowl.lab import defaults

_ROOM = ",".join(f"{side_m:g}" for side_m in defaults.ROOM_M)


def demo(out_dir: arguments.OutDir = Path("barnowl-demo"), overwrite: arguments.Overwrite = False) -> None:
    """Separate three synthetic talkers, beside the truth.

    It needs no network and no input. Files left unchanged from an earlier demo are replaced.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.report_file import report_name
    from barnowl.lab.demo import DESCRIPTION, run_demo

    with command_terminal() as terminal:
        terminal.say(DESCRIPTION)
        terminal.say()
        with terminal.progress() as bar:
            result = run_demo(out_dir, overwrite=overwrite, progress=bar)
        tables.show_score(terminal, result)
        terminal.say()
        terminal.say(f"To see and hear the mixture and each source, open {out_dir / report_name(out_dir)}")
        terminal.say("For a recording of your own, copy array.toml from there, enter your microphones, and run:")
        terminal.say("  barnowl separate RECORDING --array array.toml -o out")


def simulate(
    array_file: arguments.ArrayFile,
    out_dir: arguments.OutDir,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="AZ[,EL[,DIST]]", help="A source's place, in degrees and metres. Repeat it for several."),
    ] = None,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="The number of sources; those without --source stand at random.")
    ] = None,
    audio: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A source's dry mono sound. Give one for each, or none for shipped speech."),
    ] = None,
    room: Annotated[str, typer.Option(metavar="X,Y,Z", help="The room's size in metres.")] = _ROOM,
    rt60: Annotated[float, typer.Option(metavar="S", help="Reverberation time; 0 is anechoic.")] = defaults.RT60_S,
    snr: Annotated[float, typer.Option(metavar="DB", help="The sources over white noise.")] = defaults.SNR_DB,
    rate: Annotated[int, typer.Option(metavar="HZ", help="The sample rate.")] = defaults.RATE,
    duration: Annotated[float | None, typer.Option(metavar="S", help="That of the longest sound by default.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Draws the places, the sentences and the noise.")] = 0,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Make the recording that an array would in a room.

    DIR gets mixture.wav, reference-<n>.wav and truth.json. It needs the extra 'lab'.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import load_array
    from barnowl.lab.simulate import simulate_to_folder

    with command_terminal() as terminal:
        with terminal.progress() as bar:
            simulation = simulate_to_folder(
                load_array(array_file),
                out_dir,
                overwrite=overwrite,
                sources=[arguments.numbers("--source", text, "-45 or -45,20,1.5") for text in source or ()],
                count=count,
                audio=audio or (),
                room_m=arguments.numbers("--room", room, _ROOM),
                rt60_s=rt60,
                snr_db=snr,
                rate=rate,
                duration_s=duration,
                seed=seed,
                progress=bar,
            )
        rows = (
            (str(number), f"{azimuth_deg:.1f}°", f"{elevation_deg:.1f}°", f"{distance_m:.2f} m")
            for number, (azimuth_deg, elevation_deg, distance_m) in enumerate(simulation.placements, start=1)
        )
        terminal.table(("reference", "azimuth", "elevation", "distance"), rows)
        terminal.say(f"Wrote {out_dir}")


def score(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULTS", help="Folders from separate, or JSON files from locate.")
    ],
    labels: Annotated[Path, typer.Option(metavar="FILE", help="The true directions, as in simulate's truth.json.")],
    array_file: Annotated[
        Path | None, typer.Option("--array", metavar="ARRAY", help="The array, if the labels do not describe it.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="DEG", help="The largest error that counts as found.")
    ] = defaults.TOLERANCE_DEG,
    with_elevation: Annotated[
        bool, typer.Option("--with-elevation", help="Count errors in elevation on a flat, level array too.")
    ] = False,
    as_json: arguments.AsJson = False,
) -> None:
    """Compare results with labels.

    It gives precision, recall, F and the angle error; with references, also SI-SDR and PESQ.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import load_array
    from barnowl.lab.score import score as score_results

    with command_terminal() as terminal:
        array = load_array(array_file) if array_file else None
        with terminal.progress() as bar:
            result = score_results(
                results, labels, array=array, tolerance_deg=tolerance, with_elevation=with_elevation, progress=bar
            )
        if as_json:
            print(json.dumps(asdict(result), indent=2, allow_nan=False))
        else:
            tables.show_score(terminal, result)
        terminal.warn(result.warnings)
