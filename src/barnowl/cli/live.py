"""The commands that work on sound as it comes: `listen` and `devices`."""

import json
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from barnowl.cli import arguments, tables
from barnowl.errors import InputError
from barnowl.io.pcm import SampleFormat


def listen(
    array_file: arguments.ArrayFile,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="A sound card, by part of its name; else the array's own.")
    ] = None,
    input: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|-", help="An audio file, a quoted pattern of mono ones, or - for raw samples on stdin."
        ),
    ] = None,
    rate: Annotated[int | None, typer.Option(metavar="HZ", help="Negotiated with a card; required for stdin.")] = None,
    channels: Annotated[
        int | None, typer.Option(metavar="N", help="Of the card or raw samples; by default, what the array needs.")
    ] = None,
    sample_format: Annotated[
        SampleFormat | None, typer.Option(help="Negotiated with a card; s16 by default for stdin.")
    ] = None,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Treat --input like a card: keep its pace, and shed work when behind.")
    ] = False,
    out_dir: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Write each source's sound and scene.json.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Also write the input into DIR, as raw.wav, for replay.")] = False,
    no_audio: Annotated[
        bool, typer.Option("--no-audio", help="Directions alone, which is cheaper. The default without -o or --view.")
    ] = False,
    view: Annotated[bool, typer.Option("--view", help="Serve a live page, to this machine only.")] = False,
    view_at: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="Serve it there. Other machines need the token it prints.")
    ] = None,
    method: arguments.Method = "auto",
    count: arguments.Count = None,
    toward: arguments.Toward = None,
    noise: arguments.Noise = None,
    playback: arguments.Playback = None,
    playback_device: Annotated[
        str | None, typer.Option(metavar="NAME", help="A second card that carries what the loudspeaker plays.")
    ] = None,
    filter: arguments.Filter = "best",
    dereverberate: arguments.Dereverberate = False,
    all_channels: arguments.AllChannels = False,
    no_pruning: Annotated[
        bool, typer.Option("--no-pruning", help="With music-cgmm, try every size of MUSIC's subspace, which is slower.")
    ] = False,
    transcribe: arguments.Transcribe = False,
    model: arguments.Model = None,
    language: arguments.Language = None,
    gpu: arguments.Gpu = False,
    threads: arguments.Threads = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Track sources live, and print JSON Lines.

    It runs until the input ends or Ctrl-C. Sound cards need the extra 'live'.
    """
    from barnowl.cli.lines import Warnings, json_line
    from barnowl.cli.signals import stopping_on_signals
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.array_file import load_array
    from barnowl.io.inputs import STDIN
    from barnowl.jobs.listen import listen as open_listener
    from barnowl.jobs.live_view import LiveView
    from barnowl.view.server import ViewServer

    with command_terminal() as terminal, ExitStack() as serving:
        options = arguments.options_among(locals())
        server = serving.enter_context(ViewServer(view_at)) if view or view_at is not None else None
        has_audio = (out_dir is not None or server is not None or transcribe) and not no_audio
        listener = open_listener(
            load_array(array_file),
            device=device,
            input=input,
            rate=rate,
            channels=channels,
            sample_format=sample_format,
            realtime=realtime,
            out_dir=out_dir,
            raw=raw,
            overwrite=overwrite,
            audio=has_audio,
            noise=noise,
            playback=playback,
            playback_device=playback_device,
            recognizer=arguments.model_name(transcribe, model, language),
            language=language,
            **options,
        )
        source, warnings = listener.capture, Warnings()
        is_paced = input not in (None, STDIN) and not realtime
        live_view = server and LiveView(server, listener, has_audio=has_audio, is_paced=is_paced)
        with terminal.reporting_errors(), ExitStack() as signals, closing(iter(listener)) as updates:
            signals.enter_context(stopping_on_signals(listener.stop))
            terminal.note(f"Listening to {source.name}: {source.channel_count} channels at {source.rate} Hz.")
            if server:
                terminal.note(f"The view is at {server.url}")
            for update in updates:
                line = json_line(update)
                if live_view:
                    live_view.show(update, line)
                terminal.warn(warnings.of(update))
                if not _print_line(line):
                    break
                if transcribe and listener.has_ended:  # the last words may take longer than a first signal allows
                    transcribe = False
                    signals.close()
                    signals.enter_context(stopping_on_signals(listener.skip_backlog))
                    terminal.note("Recognizing the last words. Ctrl-C skips them.")
        terminal.warn(listener.shortfalls())


def _print_line(line: str) -> bool:
    """False when nobody reads any more."""
    from barnowl.cli.signals import discard_stdout

    try:
        print(line + "\n", end="", flush=True)
    except OSError as error:
        discard_stdout()
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write to stdout: {error.strerror or error}.") from error
        return False
    return True


def devices(as_json: arguments.AsJson = False) -> None:
    """List the sound cards that can record.

    Give listen any part of a name that no other has. It needs the extra 'live'.
    """
    from barnowl.cli.terminal import command_terminal
    from barnowl.io.devices import input_devices

    with command_terminal() as terminal:
        found = input_devices()
        if as_json:
            print(json.dumps([asdict(device) for device in found], indent=2))
            return
        terminal.say(f"{tables.counted(len(found), 'device')} can record", "bold")
        if found:
            rows = (
                (device.name, device.host, str(device.channel_count), f"{device.rate} Hz", "yes" * device.is_default)
                for device in found
            )
            terminal.table(("name", "host", "channels", "rate", "default"), rows)
