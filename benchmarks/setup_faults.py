"""How many set-up faults `barnowl.check` names, and how often it accuses a healthy array.

    python benchmarks/setup_faults.py DATA [--first SEED] [--count N] [--cache DIR] [--verbose]

DATA is the folder with speech/ and recordings/. Seeds below 1000 were used for tuning.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
from trials import ball, line, print_head, print_row, ring

import barnowl
from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.lab.room import room_responses
from barnowl.setup.check import check
from barnowl.setup.findings import Checkup

RATE = 16_000
SYMMETRY = "(a symmetry, which sound cannot show)"


def grid(side: int, pitch_m: float) -> Floats:
    return np.array([[x, y, 0.0] for x in range(side) for y in range(side)]) * pitch_m


def along_y(*millimetres: float) -> Floats:
    return np.outer(millimetres, [0, 0.001, 0])


SHAPES = {
    "square": lambda rng: ring(4, rng.uniform(0.06, 0.09)),
    "ring of 6": lambda rng: ring(6, 0.093),
    "ring of 8": lambda rng: ring(8, rng.uniform(0.07, 0.2)),
    "ring and centre": lambda rng: np.r_[np.zeros((1, 3)), ring(6, 0.085)],
    "line": lambda rng: line(rng.integers(4, 7), rng.uniform(0.15, 0.3)),
    "PS Eye": lambda rng: along_y(-30, 10, -10, 30),
    "Kinect": lambda rng: along_y(-113, 36, 76, 113),
    "ball of 8": lambda rng: ball(8, rng.uniform(0.1, 0.2)),
    "scattered": lambda rng: ball(6, 0.2) * rng.uniform(0.4, 1.3, (6, 3)),
    "grid of 16": lambda rng: grid(4, 0.042),
}


@dataclass(frozen=True)
class Case:
    name: str
    audio: Floats  # (sample, channel)
    positions_m: Floats


def simulated(seed: int, speech: list[Path], cache: Path | None) -> Case:
    """1 to 3 talkers who overlap, in a room, at microphones that are a little off in gain and place."""
    rng = np.random.default_rng(seed)
    shape = list(SHAPES)[seed % len(SHAPES)]
    positions_m = SHAPES[shape](rng)
    talkers, rt60_s, snr_db = rng.integers(1, 4), rng.uniform(0.2, 0.6), rng.uniform(10, 35)
    name = f"seed {seed}, {shape}, {talkers} talking, RT60 {rt60_s:.2f} s, SNR {snr_db:.0f} dB"
    saved = cache and cache / f"{seed}.npy"
    if saved and saved.exists():
        return Case(name, np.load(saved), positions_m)
    room_m = tuple(rng.uniform([5.5, 5.5, 2.7], [8, 7, 3.5]))
    built_m = positions_m + rng.normal(0, 0.0007, positions_m.shape)
    audio = np.zeros((round(rng.uniform(4, 6) * RATE), len(positions_m)))
    for _ in range(talkers):
        place_m = unit_vectors(rng.uniform(-180, 180), rng.uniform(-10, 35)) * rng.uniform(0.7, 2.4)
        dry = np.resize(soundfile.read(rng.choice(speech))[0], len(audio))
        responses = room_responses(built_m, place_m, room_m, rt60_s, RATE, rng.uniform(340, 346))
        image = scipy.signal.fftconvolve(dry[:, None], responses, axes=0)[: len(audio)]
        audio += image / image.std() * 10 ** (rng.uniform(-3, 3) / 20)
    noise = rng.standard_normal(audio.shape)
    if rng.random() < 0.5:
        noise = 0.1 * noise + diffuse(built_m, len(audio), rng)
    audio = audio / audio.std() + noise / noise.std() * 10 ** (-snr_db / 20)
    audio *= 10 ** (rng.uniform(-2, 2, len(positions_m)) / 20 + rng.uniform(-50, -28) / 20)
    audio = (np.round(audio * 2**15) / 2**15).astype(np.float32)
    if saved:
        np.save(saved, audio)
    return Case(name, audio, positions_m)


def diffuse(positions_m: Floats, length: int, rng: np.random.Generator) -> Floats:
    """(sample, mic) pink noise from all directions, of unit power."""
    frequencies_hz = np.fft.rfftfreq(length, 1 / RATE)[:, None, None]
    coherence = np.sinc(2 * frequencies_hz * distances_m(positions_m) / 343) + 1e-9 * np.eye(len(positions_m))
    white = np.fft.rfft(rng.standard_normal((length, len(positions_m), 1)), axis=0)
    spectra = np.linalg.cholesky(coherence) @ white / np.sqrt(frequencies_hz.clip(100))
    noise = np.fft.irfft(spectra[..., 0], length, axis=0)
    return noise / noise.std()


def distances_m(positions_m: Floats) -> Floats:
    return np.linalg.norm(positions_m[:, None] - positions_m, axis=2)


def recorded(data: Path) -> Iterator[Case]:
    for path in sorted(data.glob("recordings/*/*.flac")):
        positions_m = barnowl.load_array(path.parent / "array.toml").positions_m
        yield Case(path.name, soundfile.read(path, dtype="float32")[0], positions_m)


@dataclass(frozen=True)
class Injection:
    """`is_named` asks for the right kind, and the right channel, order or factor."""

    fault: str
    audio: Floats
    array: barnowl.Array
    is_named: Callable[[Checkup], bool]
    doubt: str = "unheard"  # the kind that admits to the gap, if the fault is missed


def only(checkup: Checkup, kind: str, *channels: int) -> bool:
    return [(fault.kind, sorted(fault.channels)) for fault in checkup.faults] == [(kind, sorted(channels))]


def signal_faults(case: Case, speech: list[Path], rng: np.random.Generator) -> Iterator[Injection]:
    audio, array = case.audio, barnowl.Array.from_positions(case.positions_m)

    def on_a_channel(fault: str, kind: str, make: Callable[[Floats], Floats], other: int | None = None) -> Injection:
        channel = int(rng.choice([c for c in range(audio.shape[1]) if c != other]))
        changed, named = audio.copy(), [channel] if other is None else [channel, other]
        changed[:, channel] = make(audio[:, channel])
        return Injection(fault, changed, array, lambda checkup: only(checkup, kind, *named))

    hiss = rng.standard_normal(len(audio)) * audio.std() * rng.choice([0, 0.003, 0.1])
    yield on_a_channel("dead", "dead", lambda _: hiss)
    share = 10 ** rng.uniform(-2.7, -1)
    yield on_a_channel("clipped", "clipped", lambda x: x.clip(*np.quantile(x, [share / 2, 1 - share / 2])))
    twin = int(rng.integers(audio.shape[1]))
    yield on_a_channel("duplicated", "duplicated", lambda _: audio[:, twin] * rng.choice([1, 0.7]), twin)
    yield on_a_channel("inverted", "inverted", np.negative)
    yield on_a_channel("processed: beam", "processed", lambda _: enhanced(audio, rng))
    playback = np.resize(soundfile.read(rng.choice(speech))[0], len(audio))
    yield on_a_channel("processed: loopback", "processed", lambda _: playback)


def enhanced(audio: Floats, rng: np.random.Generator) -> Floats:
    """As a board's own output: the mean of the microphones, with noise suppressed and the gain ridden, and late."""
    spectra = scipy.signal.stft(audio.mean(1), nperseg=512)[2]
    power = np.abs(spectra) ** 2
    spectra *= (1 - 6 * np.quantile(power, 0.2, axis=1, keepdims=True) / (power + 1e-20)).clip(0.2)
    loudness = scipy.signal.lfilter([0.05], [1, -0.95], power.sum(0)) + 0.1 * power.sum(0).mean()
    output = scipy.signal.istft(spectra / np.sqrt(loudness))[1]
    output = np.pad(output, (round(rng.choice([0, 0.004, 0.016, 0.04]) * RATE), 0))[: len(audio)]
    return output * (2 * audio.std() / output.std())


def array_faults(case: Case, rng: np.random.Generator) -> Iterator[Injection]:
    count, gaps_m = len(case.positions_m), distances_m(case.positions_m)
    array = barnowl.Array.from_positions(case.positions_m)

    def is_symmetry(order: np.ndarray) -> bool:
        return np.allclose(gaps_m[np.ix_(order, order)], gaps_m, atol=1e-4)

    def reordered(fault: str, order: np.ndarray) -> Injection:
        def is_named(checkup: Checkup) -> bool:
            kinds = [fault.kind for fault in checkup.faults]
            return kinds in (["swapped"], ["rotated"]) and is_symmetry(order[list(checkup.corrected.channels)])

        if is_symmetry(order):
            return Injection(SYMMETRY, case.audio[:, order], array, lambda _: False, "facing")
        return Injection(fault, case.audio[:, order], array, is_named, "order")

    swap, pair = np.arange(count), rng.choice(count, 2, replace=False)
    swap[pair] = pair[::-1]
    yield reordered("swapped", swap)
    yield reordered("rotated: microphones", np.roll(np.arange(count), rng.integers(1, count)))

    roll = int(rng.integers(1, count + 2))
    stream, right = np.roll(np.pad(case.audio, ((0, 0), (0, 2))), roll, axis=1), (np.arange(count) + roll) % (count + 2)
    yield Injection(
        "rotated: with empty channels",
        stream,
        array.with_channels(range(count)),
        lambda checkup: only(checkup, "rotated", *right) and checkup.corrected.channels == tuple(right),
    )
    for factor in (0.1, 0.5, 2, 10):
        yield Injection(
            f"scale x{factor:g}",
            case.audio,
            barnowl.Array.from_positions(case.positions_m * factor),
            lambda checkup, f=factor: only(checkup, "scale") and abs(checkup.faults[0].amount * f - 1) < 0.01,
            "scale",
        )


def tally(title: str, cases: Iterator[Case], speech: list[Path], seed: int, verbose: bool) -> None:
    counts: dict[str, Counter] = defaultdict(Counter)
    healthy, spent_s, rng = Counter(), [], np.random.default_rng(seed)
    for case in cases:
        start_s = time.process_time()
        checkup = check(case.audio, RATE, barnowl.Array.from_positions(case.positions_m))
        spent_s.append(time.process_time() - start_s)
        healthy[checkup.verdict] += 1
        if verbose and checkup.verdict != "healthy":
            print("HEALTHY", case.name, [item.message for item in checkup.faults or checkup.doubts])
        for injection in (*signal_faults(case, speech, rng), *array_faults(case, rng)):
            checkup = check(injection.audio, RATE, injection.array)
            is_admitted = any(doubt.kind in (injection.doubt, "unheard") for doubt in checkup.doubts)
            outcome = "misnamed" if checkup.faults else "admitted" if is_admitted else "missed"
            counts[injection.fault][outcome := "named" if injection.is_named(checkup) else outcome] += 1
            if verbose and outcome != "named" and (injection.fault, outcome) != (SYMMETRY, "admitted"):
                found = [(fault.kind, fault.channels, fault.amount) for fault in checkup.faults]
                print(outcome, injection.fault, "|", case.name, found)
    apart = counts.pop(SYMMETRY, Counter())
    total = sum(counts.values(), Counter())
    print(
        f"\n{title}: {healthy['faulty']} false alarms and {healthy['unheard']} not judged of {healthy.total()} healthy;"
    )
    print(f"{total['named'] / total.total():.1%} of faults named; median {np.median(spent_s):.2f} s of CPU.\n")
    print_head("Fault", "Injected", "Named", "Alarm, but wrong or extra", "Says it cannot tell", "Missed")
    for fault, row in (*sorted(counts.items()), ("All", total), (SYMMETRY, apart)):
        print_row(fault, row.total(), *(row[outcome] for outcome in ("named", "misnamed", "admitted", "missed")))


def facing(seeds: range, speech: list[Path]) -> None:
    """From the front and then the left, each up to 15° off, with the channels right, reversed and rolled."""
    counts: dict[str, Counter] = defaultdict(Counter)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        positions_m = list(SHAPES.values())[seed % len(SHAPES)](rng)
        rt60_s, turns = rng.uniform(0.2, 0.5), []
        for azimuth_deg in rng.uniform(-15, 15, 2) + np.array([0, 90]):
            place_m = unit_vectors(azimuth_deg, rng.uniform(0, 35)) * rng.uniform(0.8, 1.5)
            responses = room_responses(positions_m, place_m, (6, 5, 3), rt60_s, RATE, 343)
            turns.append(scipy.signal.fftconvolve(soundfile.read(rng.choice(speech))[0][: 4 * RATE, None], responses))
        audio, right = np.concatenate(turns), np.arange(len(positions_m))
        audio += rng.standard_normal(audio.shape) * audio.std() * 10 ** (-rng.uniform(15, 35) / 20)
        for name, order in (("right", right), ("reversed", right[::-1]), ("rolled by 1", np.roll(right, 1))):
            checkup = check(audio[:, order], RATE, barnowl.Array.from_positions(positions_m), front_then_left=True)
            channels = checkup.corrected.channels if checkup.corrected else right
            is_right = len(checkup.faults) == (name != "right") and np.array_equal(order[list(channels)], right)
            is_open = any(doubt.kind in ("facing", "tilt", "unheard") for doubt in checkup.doubts)
            counts[name]["right" if is_right else "open" if is_open else "wrong"] += 1
    print("\nFront, then left, in one recording:\n")
    print_head("Channels", "Scenes", "Ends in the true order", "Does not, and says it may not", "Otherwise")
    for name, row in counts.items():
        print_row(name, row.total(), row["right"], row["open"], row["wrong"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the simulated scenes")
    parser.add_argument("--verbose", action="store_true", help="list each failure")
    given = parser.parse_args()
    speech = sorted(given.data.glob("speech/*/*.flac"))
    scenes = (simulated(seed, speech, given.cache) for seed in range(given.first, given.first + given.count))
    if given.count:
        tally("Simulated", scenes, speech, given.first, given.verbose)
        facing(range(given.first, given.first + given.count // 4), speech)
    tally("Real", recorded(given.data), speech, given.first, given.verbose)


if __name__ == "__main__":
    main()
