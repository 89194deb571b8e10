"""The names of the report's files. `report.html` is a common name, so a page that barnowl did not write keeps it."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from barnowl.io.scene_file import RESULT_NAMES

REPORT_NAME, SPARE_NAME = "report.html", "barnowl-report.html"
SIGNATURE = "<!doctype html><!-- written by barnowl -->"  # how each of its pages begins
_COPY_NAMES = r"report-(mixture|source-[1-9][0-9]*)\.flac"


def copy_name(source_id: int | None) -> str:
    """Of a source's playable copy, or the mixture's."""
    return f"report-source-{source_id}.flac" if source_id else "report-mixture.flac"


def report_name(folder: Path) -> str:
    """What the report is to be called in an output folder."""
    with suppress(OSError):  # a folder that cannot be listed is refused when it is checked
        if any(file.name.lower() == REPORT_NAME and not _is_signed(file) for file in folder.iterdir()):
            return SPARE_NAME
    return REPORT_NAME


def result_names(folder: Path) -> re.Pattern[str]:
    """`RESULT_NAMES`, with those of the report in this folder."""
    pages = map(re.escape, (report_name(folder), SPARE_NAME))
    return re.compile("|".join([RESULT_NAMES.pattern, _COPY_NAMES, *pages]), RESULT_NAMES.flags)


def _is_signed(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(SIGNATURE)) == SIGNATURE.encode()
    return False
