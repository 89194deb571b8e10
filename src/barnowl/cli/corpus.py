"""What `separate` shows while it works through several recordings."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from barnowl.arrays.array import Array
from barnowl.cli import tables
from barnowl.cli.terminal import Terminal
from barnowl.errors import InputError
from barnowl.jobs.corpus import separate_corpus
from barnowl.jobs.corpus_ledger import Outcome
from barnowl.results import Scene


def run_corpus(
    terminal: Terminal, inputs: list[Path], array: Array, out_dir: Path, job: dict[str, Any], *, has_tables: bool
) -> None:
    """`job` has the keywords of `separate_corpus`. Without tables, each new result gets one line."""

    def show(outcome: Outcome, scene: Scene | None) -> None:
        if outcome.error is not None:
            with terminal.reporting_errors():
                raise InputError(outcome.error)
        elif scene and has_tables:
            tables.show_written(terminal, outcome.input, scene, outcome.folder, has_report=job["report"])
        elif scene:
            terminal.warn(f"{outcome.input}: {warning}" for warning in scene.warnings)
            terminal.say(f"{outcome.input}: {tables.counted(len(scene.sources), 'source')} in {scene.duration_s:.1f} s")

    try:
        with terminal.progress() as bar:
            run = separate_corpus(inputs, array, out_dir, progress=bar, on_outcome=show, **job)
    except KeyboardInterrupt:
        terminal.note("Interrupted. Finished results are kept, and the same command resumes.")
        raise
    total, failed, kept = len(run.outcomes), run.failures, sum(outcome.was_done for outcome in run.outcomes)
    terminal.say(
        f"{tables.counted(total, 'recording')}: {total - kept - len(failed)} separated, {kept} already done, "
        f"{len(failed)} failed. They are listed in {run.manifest}",
        "bold",
    )
    if failed:
        terminal.note(f"{len(failed)} of {total} inputs failed: {', '.join(str(outcome.input) for outcome in failed)}")
