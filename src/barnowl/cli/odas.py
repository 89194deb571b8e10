"""The command `odas`, and the program `barnowl-odaslive`, which is the same for those that start `PROGRAM -c FILE`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def odas(
    config: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="odaslive's configuration file.")],
    single_thread: Annotated[bool, typer.Option("--single-thread", "-s", help="Compute on one thread.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List the outputs, and sum up at the end.")] = False,
    no_pre_roll: Annotated[
        bool, typer.Option("--no-pre-roll", help="Send audio 0.75 s sooner. A track then misses its first moments.")
    ] = False,
) -> None:
    """Stand in for odaslive: run an ODAS configuration.

    It reads the file's input and writes its outputs, in ODAS's formats, until the input ends or Ctrl-C.
    """
    from barnowl.bridges.odas.bridge import Bridge
    from barnowl.bridges.odas.plan import read_plan
    from barnowl.cli.signals import stopping_on_signals
    from barnowl.cli.terminal import command_terminal

    with command_terminal() as terminal:
        plan = read_plan(config)
        for note in plan.notes:
            terminal.note(note)
        for output in plan.outputs if verbose else ():
            terminal.note(f"{output.key} goes to {output.destination}.")
        bridge = Bridge(plan, threads=1 if single_thread else None, pre_roll=not no_pre_roll)
        with bridge, stopping_on_signals(bridge.stop):
            source = bridge.capture
            terminal.note(f"Listening to {source.name}: {source.channel_count} channels at {source.rate} Hz.")
            heard_s = bridge.run()
        if verbose:
            terminal.note(f"Heard {heard_s:.3f} s, which is {heard_s / plan.hop_s:.0f} hops.")


def main() -> None:
    from barnowl import cli

    sys.argv.insert(1, "odas")
    cli.main()
