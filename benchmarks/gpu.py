"""How fast `separate` runs on a GPU, with one file and with several in flight, and how well it agrees with the CPU.

python benchmarks/gpu.py [--methods auto music-cgmm] [--seconds 10] [--mics 8] [--rate 16000] [--jobs 1 2 4 8]
python benchmarks/gpu.py --stand-in ...
python benchmarks/gpu.py --stream ...

The first form needs a GPU, and exits 1 if a method stays under the target. The second needs none: it counts, on
array-api-strict, what one file would cost a GPU. The recording is three talkers without echoes. With
--stream it goes through a `Stream`, which has no target.
"""

import argparse
import sys
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import barnowl
from barnowl.kernels.gpu import check_gpu

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rendering import render, ring

TARGET = 500  # times real time, for 8 microphones on an H100
AZIMUTHS_DEG = [20, 130, -100]
FILES_A_JOB = 8

Separate = Callable[..., barnowl.Scene]


def streamed(audio: np.ndarray, rate: int, array: barnowl.Array, **options: object) -> SimpleNamespace:
    """As a scene: each track where it last was, with all of its audio."""
    stream, tracks = barnowl.Stream(array, rate, **options), defaultdict(list)
    for update in stream.push(audio) + stream.flush():
        for source in update.sources:
            tracks[source.id].append(source)
    sources = [replace(track[-1], audio=np.concatenate([piece.audio for piece in track])) for track in tracks.values()]
    return SimpleNamespace(sources=sources)


def agreement(found: barnowl.Scene, expected: barnowl.Scene) -> str:
    if len(found.sources) != len(expected.sources):
        return f"{len(found.sources)} sources, where the CPU finds {len(expected.sources)}"
    pairs = list(zip(found.sources, expected.sources, strict=True))
    turn_deg = max(abs(one.azimuth_deg - other.azimuth_deg) for one, other in pairs)
    error = max(np.linalg.norm(one.audio - other.audio) / np.linalg.norm(other.audio) for one, other in pairs)
    return f"within {turn_deg:.3f}° and {20 * np.log10(error):.0f} dB of the CPU"


def files_a_second(separate: Separate, jobs: int) -> float:
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda _: separate(), range(2 * jobs)))  # each thread makes its tables and cuFFT's plans
        start_s = time.perf_counter()
        list(pool.map(lambda _: separate(), range(FILES_A_JOB * jobs)))
        return FILES_A_JOB * jobs / (time.perf_counter() - start_s)


def time_on_gpu(separate: Separate, duration_s: float, all_jobs: list[int]) -> bool:
    import cupy

    memory = cupy.get_default_memory_pool()
    memory.free_all_blocks()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    print(f"  {name}: {agreement(separate(gpu=True), separate())}; {memory.total_bytes() / 1e6:.0f} MB for one file")
    print(f"  CPU, every core: {duration_s * files_a_second(separate, 1):6.0f} times real time")
    speeds = []
    for jobs in all_jobs:
        speeds.append(duration_s * files_a_second(partial(separate, gpu=True, threads=1), jobs))
        print(f"  GPU, {jobs} in flight: {speeds[-1]:6.0f} times real time (a file's target is {TARGET})")
    return max(speeds) >= TARGET


def count_on_stand_in(separate: Separate) -> None:
    from stand_in import standing_in

    expected = separate(threads=1)
    with standing_in() as cupy:
        tracemalloc.start()
        found = separate(gpu=True, threads=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    ledger = cupy.ledger
    print(f"  {agreement(found, expected)}")
    print(f"  {ledger['uploads']} uploads of {ledger['uploaded_bytes'] / 1e6:.1f} MB, the tables included")
    print(f"  {ledger['waits']} waits for {ledger['downloaded_bytes'] / 1e6:.1f} MB")
    print(f"  {ledger['arrays']} new arrays; at most {peak_bytes / 1e6:.0f} MB at once, the host's included")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--methods", nargs="+", default=["auto", "music-cgmm"])
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--mics", type=int, default=8)
    parser.add_argument("--rate", type=int, default=16_000)
    parser.add_argument("--count", type=int)
    parser.add_argument("--all-channels", action="store_true")
    parser.add_argument("--dereverberate", action="store_true")
    parser.add_argument("--jobs", nargs="+", type=int, default=[1, 2, 4, 8])
    parser.add_argument("--stand-in", action="store_true")
    parser.add_argument("--stream", action="store_true")
    given = parser.parse_args()
    try:
        if not given.stand_in:
            check_gpu()
    except barnowl.InputError as error:
        parser.error(f"{error} --stand-in needs no GPU.")
    talk, is_met = render(ring(given.mics), AZIMUTHS_DEG, rate=given.rate, duration_s=given.seconds, seed=5), True
    options = {name: getattr(given, name) for name in ("count", "all_channels", "dereverberate")}
    run = streamed if given.stream else barnowl.separate
    for method in given.methods:
        print(f"{method}, {given.seconds:g} s of {given.mics} microphones at {given.rate} Hz")
        separate = partial(run, talk.audio, talk.rate, talk.array, method=method, **options)
        if given.stand_in:
            count_on_stand_in(separate)
        else:
            is_met &= time_on_gpu(separate, given.seconds, given.jobs)
    return 0 if is_met or given.stream else 1


if __name__ == "__main__":
    sys.exit(main())
