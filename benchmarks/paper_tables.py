"""Regenerate Tables 1 to 6 and 8 of Bando et al. (2021), as docs/paper-tables.md has them. Needs the extra `lab`.

Every score is kept on disk, so a run that was stopped goes on where it was. Progress goes to stderr.
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

import pyroomacoustics
from paper.runs import ARRAYS, METHODS, Results
from paper.scenes import speakers
from paper.tables import TABLES, print_ceiling, print_misses, print_pruning
from paper.walks import WALK_COUNT

from barnowl.kernels.threads import thread_limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder for each speaker, of FLAC or WAV files, as in LibriSpeech")
    parser.add_argument("--scenes", type=int, default=90, help="for each array (default: 90)")
    parser.add_argument("--arrays", type=int, nargs="+", choices=ARRAYS, default=ARRAYS, help="run only these")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS, help="run only these, or none")
    parser.add_argument("--cache", type=Path, default=Path("out/paper-tables"), help="delete it after changing barnowl")
    given = parser.parse_args()
    if not given.speech.is_dir() or len(speakers(given.speech)) < WALK_COUNT:
        parser.error(f"{given.speech} is not a folder with a folder of FLAC or WAV files for {WALK_COUNT} speakers.")

    results = Results(given.cache, given.speech)
    pyroomacoustics.constants.set("num_threads", 1)
    with thread_limit(1):
        results.complete(given.arrays, given.methods, given.scenes)
    records = partial(results.records, scene_count=given.scenes)
    for table in TABLES:
        table.print(records)
    print_misses(records)
    print_ceiling(records)
    print_pruning(records)


if __name__ == "__main__":
    main()
