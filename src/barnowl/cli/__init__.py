"""The `barnowl` command. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from barnowl.cli.arrays import arrays
from barnowl.cli.calibrate import calibrate
from barnowl.cli.check import check
from barnowl.cli.lab import demo, score, simulate
from barnowl.cli.live import devices, listen
from barnowl.cli.odas import odas
from barnowl.cli.recordings import locate, separate
from barnowl.version import __version__

# Importing SciPy and Numba makes many objects and little garbage, and searching it would take a fifth of a short run.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (demo, separate, locate, listen, odas, arrays, devices, check, calibrate, simulate, score):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"barnowl {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _barnowl(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Count, locate and separate the sound sources in a microphone array's recording.

    Directions are in degrees: azimuth counter-clockwise from +x (forward) toward +y (left), elevation up.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every console has the degree sign, or a name's letters.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # spares a last search through every module
    app(prog_name="barnowl")
