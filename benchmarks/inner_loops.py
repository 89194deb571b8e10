"""What the hot kernels cost: the fused E and M step, and the inverse of 8×8 matrices beside NumPy's.

python benchmarks/inner_loops.py [--frames 500] [--repeats 30]
"""

import argparse
import statistics
import timeit
from collections.abc import Callable

import numpy as np
from scipy.special import digamma

from barnowl.kernels.bands import prepare
from barnowl.kernels.cgmm import em_step
from barnowl.kernels.hermitian import invert
from barnowl.kernels.lanes import LANES
from barnowl.kernels.threads import core_count, thread_limit

BINS = 513
MICS_AND_CLASSES = [(4, 3), (4, 9), (8, 3), (8, 9)]
INVERSE_SIZE, INVERSES_PER_BIN = 8, 9


def median_s(work: Callable[[], object], threads: int, repeats: int) -> float:
    with thread_limit(threads):
        work()  # compiles or loads the kernel
        return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def complex_normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def covariances(count: int, mics: int) -> np.ndarray:
    roots = complex_normal(count, mics, 2 * mics, BINS)
    return np.einsum("kirf,kjrf->kijf", roots, roots.conj())


def report_em_step(mics: int, classes: int, frames: int, repeats: int) -> None:
    spectra, scale = prepare(complex_normal(frames, mics, BINS)), prepare(covariances(classes, mics))
    degrees = np.full((classes, BINS), mics + frames / classes, np.float32)
    arguments = spectra, scale, scale, degrees, digamma(degrees), np.ones((classes, frames), np.float32)
    one, every = (
        median_s(lambda: em_step(*arguments), threads, repeats) * 1e9 / (classes * frames * BINS)
        for threads in (1, core_count())
    )
    print(f"  {mics} microphones, {classes} classes: {one:6.2f} on one thread, {every:6.2f} on {core_count()}")


def report_inverse(repeats: int) -> None:
    matrices = covariances(INVERSES_PER_BIN, INVERSE_SIZE)
    prepared, stacked = prepare(matrices), np.ascontiguousarray(np.moveaxis(matrices, -1, 1))
    for name, work in {
        "barnowl, with the determinant": lambda: invert(prepared),
        "NumPy's inv and slogdet": lambda: (np.linalg.inv(stacked), np.linalg.slogdet(stacked)),
        "NumPy's inv alone": lambda: np.linalg.inv(stacked),
    }.items():
        print(f"  {name:<30}{median_s(work, 1, repeats) * 1e6 / (INVERSES_PER_BIN * BINS):6.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=500, help="500 are 4 s at the paper's hop")
    parser.add_argument("--repeats", type=int, default=30)
    arguments = parser.parse_args()
    print(f"Medians of {arguments.repeats} runs; {arguments.frames} frames, {BINS} bins, {LANES} lanes.")
    print("E and M step, ns per class, frame and bin:")
    for mics, classes in MICS_AND_CLASSES:
        report_em_step(mics, classes, arguments.frames, arguments.repeats)
    print(f"{INVERSE_SIZE}×{INVERSE_SIZE} complex64 Hermitian inverse, µs each on one thread:")
    report_inverse(arguments.repeats)


if __name__ == "__main__":
    main()
