"""Putting a set of files into a folder, whole or not at all."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from barnowl.errors import InputError


@dataclass(frozen=True)
class OutputFolder:
    """A folder in which a job owns the files of certain names. No other file there is ever touched.

    Attributes:
        own_names: Matches every name that the job may write. All such files count as earlier results.
        index_name: The file that lists the others. It is the first to go and the last to come, so that even after
            the process is killed, a folder that has it is complete.
        overwrite: Whether earlier results may be replaced.
        inputs: Files that must survive even so.
        workshop: Where the files are made, on the same disk; by default, inside the folder. With one, the folder is
            not touched until they are ready, so jobs may share its parents, and a killed job leaves nothing in it.
    """

    path: Path
    own_names: re.Pattern[str]
    index_name: str
    overwrite: bool = False
    inputs: Collection[Path] = ()
    workshop: Path | None = None

    def check(self) -> None:
        """Raise now, before the slow work, what `writing` would raise after it. Leaves nothing behind."""
        with self._scratch():
            self._replaceable()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty hidden folder, whose files replace the earlier results if the block ends without error."""
        with self._scratch() as scratch:
            new, old = scratch / "new", scratch / "old"
            new.mkdir()
            old.mkdir()
            yield new
            moves = [(file, old / file.name) for file in reversed(self._replaceable())]
            moves += [(file, self.path / file.name) for file in self._own_files(new)]
            self.path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as undo:
                for source, target in moves:
                    source.rename(target)
                    undo.callback(target.rename, source)
                undo.pop_all()

    def earlier_results(self) -> list[Path]:
        """The files of the job's names that are there now."""
        return self._own_files(self.path) if self.path.is_dir() else []

    def _own_files(self, folder: Path) -> list[Path]:
        files = (file for file in folder.iterdir() if self.own_names.fullmatch(file.name))
        return sorted(files, key=lambda file: (file.name == self.index_name, file.name))

    def _replaceable(self) -> list[Path]:
        earlier = self.earlier_results()
        for file in earlier:
            if file.is_dir():
                raise InputError(f"{file} is a folder with the name of a result. Choose another output folder.")
            if file.exists() and any(given.exists() and file.samefile(given) for given in self.inputs):
                raise InputError(f"{file} is an input, and the results would replace it. Choose another output folder.")
        if earlier and not self.overwrite:
            raise InputError(
                f"{self.path} already has {', '.join(file.name for file in earlier)}. Choose another output folder, "
                "or replace them with --overwrite (overwrite=True in Python)."
            )
        return earlier

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A temporary folder on this one's disk. Folders made for it go again if they stay empty."""
        missing: list[Path] = []
        try:
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{self.path} is a file; expected a folder for the results.")
            if self.workshop is None:
                missing = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
                self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".barnowl-", dir=self.workshop or self.path) as scratch:
                yield Path(scratch)
        except OSError as error:
            reason = error.strerror or error
            raise InputError(f"Cannot write in {self.path}: {reason}. Nothing there was changed.") from error
        finally:
            for folder in missing:
                with suppress(OSError):
                    folder.rmdir()
