"""How a corpus run scales with its jobs and with the number of files, as whole commands. Exits 1 if a target is missed.

python benchmarks/corpus.py [--files 200] [--repeats 3] [--first-run]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SPEEDUP_TARGET = 1.8
MEMORY_SLACK = 1.1  # at ten times the files
DURATION_S = (2.0, 6.0)
FILES_A_FOLDER = 20

# The command, which at its end also reports on itself and on its workers.
MEASURED = """
import atexit, json, pathlib, resource
from barnowl.cli import main

def report():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    pathlib.Path("usage.json").write_text(json.dumps([(u.ru_utime + u.ru_stime, u.ru_maxrss) for u in usages]))

atexit.register(report)
main()
"""


def write(folder: str, count: str) -> None:
    """One to three of the demo's talkers in its room, on 8 microphones. Stretches and levels differ by file."""
    import numpy as np
    import soundfile

    from barnowl.lab.demo import ARRAY_FILE, demo_scene

    scene, rng = demo_scene(), np.random.default_rng(0)
    shutil.copyfile(ARRAY_FILE, "array.toml")
    for number in range(int(count)):
        length = round(rng.uniform(*DURATION_S) * scene.rate)
        talkers = scene.references[rng.permutation(3)[: rng.integers(1, 4)]]
        audio = sum(rng.uniform(0.5, 1) * np.roll(image, rng.integers(len(image)), 0)[:length] for image in talkers)
        audio = audio + 0.03 * audio.std() * rng.standard_normal(audio.shape)
        path = Path(folder, str(number // FILES_A_FOLDER), f"talk{number % FILES_A_FOLDER}.wav")
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.5 * audio / np.abs(audio).max(), scene.rate)


def run(folder: Path, corpus: str, jobs: int, *, resumes: bool = False, **environment: str) -> dict[str, float]:
    if not resumes:
        shutil.rmtree(folder / "out", ignore_errors=True)
    command = [sys.executable, "-c", MEASURED, "separate", corpus, "--array", "array.toml", "-o", "out"]
    start_s = time.perf_counter()
    done = subprocess.run(
        [*command, "--jobs", str(jobs)], cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    wall_s = time.perf_counter() - start_s
    if done.returncode:
        sys.exit(done.stderr)
    (own_s, own_peak), (workers_s, worker_peak) = json.loads((folder / "usage.json").read_text())
    unit_mb = (1 if sys.platform == "darwin" else 1024) / 1e6
    return {
        "wall_s": wall_s,
        "own_s": own_s,
        "workers_s": workers_s,
        "own_mb": own_peak * unit_mb,
        "worker_mb": worker_peak * unit_mb,
    }


def shown(what: str, runs: list[dict[str, float]]) -> dict[str, float]:
    median = {key: statistics.median(each[key] for each in runs) for key in runs[0]}
    layout = "{wall_s:6.1f} s; CPU {own_s:4.1f} s + workers {workers_s:5.1f} s; "
    layout += "{own_mb:.0f} MB + {worker_mb:.0f} MB a worker"
    print(f"{what:<26}{layout.format(**median)}", flush=True)
    return median


def verdict(text: str, is_met: bool) -> bool:
    print(f"{text}: {'met' if is_met else 'MISSED'}")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--first-run", action="store_true", help="also time runs that have to compile the kernels")
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        write(*given.write)
        return 0
    with tempfile.TemporaryDirectory() as name:
        folder, few = Path(name), given.files // 10
        for corpus, count in (("few", few), ("many", given.files)):  # apart, since children inherit a peak of memory
            subprocess.run(
                [sys.executable, Path(__file__).resolve(), "--write", corpus, str(count)], cwd=name, check=True
            )
        for jobs in (1, 2) if given.first_run else ():
            cold = run(folder, "few", jobs, NUMBA_CACHE_DIR=str(folder / f"kernels-{jobs}"))
            shown(f"First run, --jobs {jobs}", [cold])
        run(folder, "few", 2)  # compiles the kernels
        small = shown(f"{few} files, --jobs 1", [run(folder, "few", 1)])
        pairs = [(run(folder, "many", 1), run(folder, "many", 2)) for _ in range(given.repeats)]
        one, two = (shown(f"{given.files} files, --jobs {n + 1}", [pair[n] for pair in pairs]) for n in range(2))
        shown("Resuming, all done", [run(folder, "many", 2, resumes=True)])
    speedup, growth = one["wall_s"] / two["wall_s"], max(one[key] / small[key] for key in ("own_mb", "worker_mb"))
    met = [
        verdict(f"Two jobs are {speedup:.2f} times as fast; target {SPEEDUP_TARGET}", speedup >= SPEEDUP_TARGET),
        verdict(
            f"Ten times the files take {growth:.2f} times the memory; target {MEMORY_SLACK}", growth <= MEMORY_SLACK
        ),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
