"""The output folder of a corpus: who may write in it, and where each recording's results go."""

from __future__ import annotations

import itertools
import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from barnowl.errors import InputError
from barnowl.io.corpus_inputs import Found
from barnowl.io.manifest import MANIFEST_NAME, SPARE_NAME, Entry
from barnowl.io.report_file import result_names

_LOCK_NAME, _WORKSHOP_PREFIX = ".barnowl-lock", ".barnowl-corpus-"


@contextmanager
def own_output(out_dir: Path) -> Iterator[Path]:
    """Wait until no other run writes in the folder, and yield a hidden one in it for all unfinished work.

    The system frees the lock of a killed run. Its hidden folder goes now, so a worker of its that is still busy on
    some other machine has nothing left to move into place.
    """
    if out_dir.exists() and not out_dir.is_dir():
        raise InputError(f"{out_dir} is a file; expected a folder for the results.")
    lock = FileLock(out_dir / _LOCK_NAME)
    try:
        with writing_in(out_dir):
            out_dir.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                logging.getLogger("barnowl").warning("Another run is writing in %s. Waiting for it to end.", out_dir)
                lock.acquire()
            _clear_workshops(out_dir)
            workshop = Path(tempfile.mkdtemp(prefix=_WORKSHOP_PREFIX, dir=out_dir)).absolute()
            shutil.copymode(out_dir, workshop)  # a cluster's workers may run as another user
        try:
            yield workshop
        finally:
            _clear_workshops(out_dir)
    finally:
        lock.release()


@contextmanager
def writing_in(out_dir: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write in {out_dir}: {error.strerror or error}. Finished results are kept.") from error


def _clear_workshops(out_dir: Path) -> None:
    for workshop in out_dir.glob(f"{_WORKSHOP_PREFIX}*"):
        shutil.rmtree(workshop, ignore_errors=True)


def result_folders(found: Sequence[Found], earlier: Collection[Entry] = ()) -> list[str]:
    """Where the results of each recording go, relative to the output folder.

    One that was named gets its name without the ending, and one that was found gets its path from its input folder's
    name on. Equal names get the name of the folder above before them and, failing that, a number after them. Names that
    differ only in case count as equal, as they are on macOS and Windows.

    A recording keeps the folder that it had `earlier`, and keeps clear of those of other recordings that still exist.
    """
    keys = [each.key for each in found]
    owners = {entry.folder.casefold(): entry for entry in sorted(earlier, key=lambda entry: entry.status == "done")}
    had = {entry.input: entry.folder for entry in owners.values()}
    taken = {MANIFEST_NAME, SPARE_NAME} | {had[key].casefold() for key in keys if key in had}
    tops = [_top(each) for each in found]
    uses = Counter(name.casefold() for _, name in set(tops))

    def is_free(folder: str) -> bool:
        owner = owners.get(folder.casefold())
        return folder.casefold() not in taken and not (owner and os.path.lexists(owner.input))

    folders = []
    for each, key, (top, name) in zip(found, keys, tops, strict=True):
        below = each.recording.label.relative_to(each.root).parts if each.root else ()
        longer = f"{top.parent.name}-{name}".lstrip(".")
        wishes = [name] * (uses[name.casefold()] == 1) + [longer]
        names = itertools.chain(wishes, (f"{longer}-{number}" for number in itertools.count(2)))
        folder = had.get(key) or next(f for n in names if is_free(f := str(PurePosixPath(n, *below))))
        taken.add(folder.casefold())
        folders.append(folder)
    return folders


def _top(found: Found) -> tuple[Path, str]:
    """The input that a recording came by, and the name that its results go under."""
    path = Path(os.path.abspath(found.root or found.recording.label))  # noqa: PTH100 - a link keeps its own name
    return path, (path.name if found.root else path.stem).strip(". ") or "recording"


def check_inputs_survive(found: Sequence[Found], folders: Sequence[Path], also_read: Sequence[Path] = ()) -> None:
    written = {str(folder.resolve()) for folder in folders}
    for path in itertools.chain(also_read, (path for each in found for path in each.recording.paths)):
        real = Path(os.path.realpath(path))  # `resolve` raises on a link that leads to itself
        if (str(real) in written and real.is_file()) or (
            str(real.parent) in written and result_names(real.parent).fullmatch(real.name)
        ):
            raise InputError(f"{path} is an input, and results would replace it. Choose another output folder.")
