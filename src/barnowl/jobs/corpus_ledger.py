"""Keeping account of a corpus run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from barnowl.io.corpus_inputs import Found
from barnowl.io.corpus_output import result_folders, writing_in
from barnowl.io.manifest import Entry, Manifest
from barnowl.io.scene_file import SCENE_NAME
from barnowl.jobs.corpus_task import Answer, Order, Task
from barnowl.options import Progress
from barnowl.results import Scene


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one recording of a corpus fared.

    Attributes:
        input: The recording; for mono files, what their names begin with.
        folder: Of its results.
        error: Why it failed, or None.
        was_done: Whether its results were there already.
    """

    input: Path
    folder: Path
    error: str | None = None
    was_done: bool = False


@dataclass(frozen=True)
class CorpusRun:
    """The outcomes of a run in the order of its inputs, and the path of the manifest."""

    outcomes: tuple[Outcome, ...]
    manifest: Path

    @property
    def failures(self) -> tuple[Outcome, ...]:
        return tuple(outcome for outcome in self.outcomes if outcome.error is not None)


class Ledger:
    """Keeps the manifest and the caller up to date. It holds on to no scene."""

    def __init__(
        self,
        found: Sequence[Found],
        out_dir: Path,
        manifest: Manifest,
        progress: Progress | None,
        on_outcome: Callable[[Outcome, Scene | None], None] | None,
    ) -> None:
        self._found, self._out_dir, self._manifest = found, out_dir, manifest
        self._progress, self._on_outcome = progress, on_outcome
        self._outcomes: dict[Path, Outcome] = {}
        folders = result_folders(found, manifest.entries.values())
        self.tasks = [Task(each.recording, out_dir / folder) for each, folder in zip(found, folders, strict=True)]
        self._entries = {
            task.folder: Entry(each.key, folder) for task, each, folder in zip(self.tasks, found, folders, strict=True)
        }
        keys = {entry.input for entry in self._entries.values()}
        others = [
            entry
            for entry in manifest.entries.values()
            if entry.input not in keys and (out_dir / entry.folder / SCENE_NAME).exists()
        ]
        self._others = {entry.folder: entry.input for entry in others}  # they stay listed until they are replaced
        manifest.entries = {entry.input: entry for entry in (*others, *self._entries.values())}

    def unfinished(self, order: Order) -> list[Task]:
        """Enter what needs no worker, and return the rest. The manifest then holds every recording's folder."""
        todo = []
        for each, task in zip(self._found, self.tasks, strict=True):
            if each.problem:
                self.enter(task, Answer(error=each.problem))
            elif receipt := order.finished(task):
                self.enter(task, Answer(receipt))
            else:
                todo.append(task)
        self.save()
        self._show_progress()
        return todo

    def enter(self, task: Task, answer: Answer) -> None:
        entry, receipt = self._entries[task.folder], answer.receipt
        if receipt is None:
            entry = replace(entry, status="failed", error=answer.error)
        else:
            entry = replace(entry, status="done", duration_s=receipt.duration_s, source_count=receipt.source_count)
            self._manifest.entries.pop(self._others.get(entry.folder, ""), None)
        self._manifest.record(entry)
        outcome = Outcome(task.recording.label, task.folder, answer.error, bool(receipt) and answer.scene is None)
        self._outcomes[task.folder] = outcome
        if self._on_outcome:
            self._on_outcome(outcome, answer.scene)
        self._show_progress()

    def save(self) -> None:
        with writing_in(self._out_dir):
            self._manifest.save()

    def save_if_due(self) -> None:
        with writing_in(self._out_dir):
            self._manifest.save_if_due()

    def run(self) -> CorpusRun:
        return CorpusRun(tuple(self._outcomes[task.folder] for task in self.tasks), self._manifest.path)

    def _show_progress(self) -> None:
        if self._progress:
            self._progress(f"{len(self._outcomes)}/{len(self.tasks)} recordings", len(self._outcomes) / len(self.tasks))
