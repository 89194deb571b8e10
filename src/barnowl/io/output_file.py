"""Writing one file, whole or not at all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from barnowl.errors import InputError
from barnowl.io.output_folder import OutputFolder
from barnowl.io.problems import PathLike, naming


class OutputFile:
    """Making one refuses, before the slow work, what `writing` would refuse after it."""

    def __init__(self, path: PathLike, suffix: str, overwrite: bool) -> None:
        self.path = Path(path)
        with naming(self.path):
            if self.path.suffix.lower() != suffix:
                raise InputError(f"Expected the name of a file that ends in {suffix}.")
            if self.path.exists() and not overwrite:
                raise InputError(
                    "It exists. Choose another name, or replace it with --overwrite (overwrite=True in Python)."
                )
        self._folder = OutputFolder(self.path.parent, re.compile(re.escape(self.path.name)), self.path.name, overwrite)
        self._folder.check()

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """Yield a hidden file, which takes its place if the block ends without error."""
        with self._folder.writing() as scratch, (scratch / self.path.name).open("wb") as file:
            yield file
