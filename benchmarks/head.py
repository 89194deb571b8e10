"""Two ears: the experiments of Keyrouz et al. (2007), harder conditions, and speed. docs/heads.md has the results.

    python benchmarks/head.py DATA [paper] [harder] [live] [speed] [--seed N]

DATA holds hrtf/, speech_wide/ and rir/. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from head_scenes import HeadScene, HeadScenes
from scipy.optimize import linear_sum_assignment
from trials import print_head, print_row

import barnowl
from barnowl.arrays.directions import Floats, angle_between_deg, unit_vectors
from barnowl.lab.quality import si_sdr_db

METHODS = {"auto": {}, "sscl": {"method": "sscl", "count": 2}, "sscl-literal": {"method": "sscl-literal", "count": 2}}
PUBLISHED_SIR_DB, HIT_DEG, NEAR_DEG = 37.2, 0.5, 10.0  # no two directions of the database are as near as a hit
OTHER_HEADS = "cipic_subject_003", "cipic_subject_008", "ari_dtf_nh2", "fhk_ku100_L2354", "mit_kemar_normal_pinna"
SCENES_A_ROW, MOST_REAL_TIME = 50, 0.05

Maker = Callable[[np.random.Generator, int], HeadScene]
missed: list[str] = []


def expect(holds: bool, target: str) -> None:
    if not holds:
        missed.append(target)


def scenes_of(make: Maker, count: int, seed: int) -> Iterator[HeadScene]:
    return (make(np.random.default_rng([seed, index]), index) for index in range(count))


def matched(errors_deg: Floats) -> Floats:
    """(talker,) from (talker, source), one to one. A talker without a source is 180° off."""
    result = np.full(len(errors_deg), 180.0)
    talkers, sources = linear_sum_assignment(np.minimum(errors_deg, 3 * NEAR_DEG))
    result[talkers] = errors_deg[talkers, sources]
    return result


def errors_of(scene: HeadScene, sources: list) -> tuple[Floats, Floats]:
    """(talker, source) degrees on the sphere, and in the lateral angle."""
    found = unit_vectors([s.azimuth_deg for s in sources], [s.elevation_deg for s in sources])
    lateral_deg = scene.array.response.symmetry.lateral_gaps_deg(scene.directions, found)
    return angle_between_deg(scene.directions, found), lateral_deg


def best_fits(scene: HeadScene, outputs: list[Floats]) -> list[tuple[int, Floats, float]]:
    """Each talker with an output of its own, and its SI-SDR against the two-eared image."""
    table = np.array([[si_sdr_db(output.ravel(), image.ravel()) for output in outputs] for image in scene.images])
    return [(talker, outputs[k], table[talker, k]) for talker, k in zip(*linear_sum_assignment(-table), strict=True)]


def published_sir_db(output: Floats, own: Floats, other: Floats) -> float:
    """Equations (12) to (14), on the two-eared images. It sees only what correlates with the other without delay."""
    target, interference = (np.vdot(output, image) ** 2 / np.vdot(image, image) for image in (own, other))
    return float(10 * np.log10(target / interference))


def leakage_db(output: Floats, own: Floats, other: Floats) -> float:
    """The talker's power over that of the other one in the output, through any fixed filter of 4096 taps."""
    error, other = (
        np.fft.rfft(x[: len(x) // 4096 * 4096].reshape(-1, 4096, 2) * np.hanning(4096)[:, None], axis=1)
        for x in (output - own, other)
    )
    leaked = (np.abs((error * other.conj()).sum(0)) ** 2 / ((np.abs(other) ** 2).sum(0) + 1e-30)).sum()
    return float(10 * np.log10((own**2).sum() / (leaked * 2 / 4096 / (3 / 8))))


def paper(makers: HeadScenes, seed: int) -> None:
    print_head("Method", "Hits, clean", "Fan at 25 dB", "Fan at 20 dB", "SIR by (12), dB", "Leakage, dB", "SI-SDR, dB")
    print_row("Published", "100%", "97%", "90%", PUBLISHED_SIR_DB, "", "")
    hits, sounds = {name: [] for name in METHODS}, {name: [] for name in METHODS}
    for count, snr_db in ((100, None), (50, 25.0), (50, 20.0)):
        errors = {name: [] for name in METHODS}
        for scene in scenes_of(lambda rng, index, snr_db=snr_db: makers.paper(rng, index, snr_db), count, seed):
            for name, options in METHODS.items():
                sources = barnowl.separate(scene.audio, scene.rate, scene.array, all_channels=True, **options).sources
                errors[name] += list(matched(errors_of(scene, sources)[0]))
                for talker, output, quality_db in (
                    best_fits(scene, [s.audio for s in sources]) if snr_db is None else ()
                ):
                    pair = output, scene.images[talker], scene.images[1 - talker]
                    sounds[name].append((published_sir_db(*pair), leakage_db(*pair), quality_db))
        for name in METHODS:
            hits[name].append(np.mean(np.array(errors[name]) < HIT_DEG))
    for name in METHODS:
        medians = np.median(sounds[name], axis=0)
        print_row(f"`{name}`", *(f"{share:.1%}" for share in hits[name]), *(f"{median:.1f}" for median in medians))
        expect(name == "sscl-literal" or (min(hits[name]) >= 0.99 and medians[0] > PUBLISHED_SIR_DB), f"paper: {name}")


def conditions(makers: HeadScenes) -> dict[str, Maker]:
    kemar, sphere = makers.open_air(np.random.default_rng(0), 1).array, barnowl.Array.from_head_radius(0.0875)

    def other(array: barnowl.Array) -> Maker:
        return lambda rng, index: replace(makers.open_air(rng, 2, OTHER_HEADS[index % len(OTHER_HEADS)]), array=array)

    return {
        "The right head": lambda rng, _: makers.open_air(rng, 2),
        "Between a sparse grid's directions": lambda rng, _: makers.between(rng, 2),
        "Another head": other(kemar),
        "Another head, taken for a sphere": other(sphere),
        "A room of RT60 0.3 s": lambda rng, _: makers.room(rng, 2),
        "The same, three talkers": lambda rng, _: makers.room(rng, 3),
        "A room of RT60 0.6 s": lambda rng, _: makers.room(rng, 2, 0.6),
        "Real stairway, one talker": lambda rng, index: makers.stairway(rng, 1, index % 3 + 1),
        "Real stairway, two": lambda rng, index: makers.stairway(rng, 2, index % 3 + 1),
        "The same, taken for a sphere": lambda rng, index: replace(
            makers.stairway(rng, 2, index % 3 + 1), array=sphere
        ),
    }


def streamed(scene: HeadScene) -> list:
    """Each track as it last was, with all of its audio."""
    stream, tracks = barnowl.Stream(scene.array, scene.rate, all_channels=True), {}
    for update in stream.push(scene.audio) + stream.flush():
        for source in update.sources:
            audio = np.array(tracks[source.id].audio) if source.id in tracks else np.zeros_like(scene.audio)
            audio[source.start_sample : source.start_sample + len(source.audio)] = source.audio
            tracks[source.id] = replace(source, audio=audio)
    return list(tracks.values())


def table(makers: dict[str, Maker], run: Callable[[HeadScene], list], count: int, seed: int) -> dict[str, Floats]:
    """Prints a row for each condition, and returns its shares: right count, within 10°, and lateral within 10°."""
    print_head(
        "Condition",
        "Right count",
        "Within 10°",
        "Lateral within 10°",
        "Median lateral error",
        "Called uncertain",
        "SI-SDR, dB",
    )
    results = {}
    for name, make in makers.items():
        counts, errors_deg, are_unsure, qualities_db = [], [], [], []
        for scene in scenes_of(make, count, seed):
            sources = run(scene)
            counts.append(len(sources) == len(scene.directions))
            errors_deg += zip(*map(matched, errors_of(scene, sources)), strict=True)
            are_unsure += [source.ambiguity != "none" for source in sources]
            qualities_db += [fit[2] for fit in best_fits(scene, [source.audio for source in sources])]
        results[name] = np.r_[np.mean(counts), np.mean(np.array(errors_deg) < NEAR_DEG, axis=0)]
        cells = (
            f"{np.median(errors_deg, axis=0)[1]:.1f}°",
            f"{np.mean(are_unsure):.0%}",
            f"{np.median(qualities_db):.1f}",
        )
        print_row(name, *(f"{share:.0%}" for share in results[name]), *cells)
    return results


def separated(scene: HeadScene, **options: object) -> list:
    return list(barnowl.separate(scene.audio, scene.rate, scene.array, all_channels=True, **options).sources)


def harder(makers: HeadScenes, seed: int) -> None:
    shares = table(conditions(makers), separated, SCENES_A_ROW, seed)
    expect(shares["Between a sparse grid's directions"][1] >= 0.75, "sparse grid")
    expect(shares["Another head"][2] >= 0.9, "another head")
    expect(bool((shares["A room of RT60 0.3 s"][:2] >= [0.8, 0.75]).all()), "room")


def live(makers: HeadScenes, seed: int) -> None:
    chosen = "The right head", "Another head", "A room of RT60 0.3 s", "Real stairway, two"
    table({name: conditions(makers)[name] for name in chosen}, streamed, SCENES_A_ROW // 2, seed)


def speed(makers: HeadScenes, seed: int) -> None:
    runs = {
        "`locate`": lambda scene: barnowl.locate(scene.audio, scene.rate, scene.array),
        "`separate`": separated,
        "`separate`, `sscl`": lambda scene: separated(scene, method="sscl", count=len(scene.directions)),
        "`Stream`": lambda scene: barnowl.Stream(scene.array, scene.rate).push(scene.audio),
    }
    print_head("Real-time factor at 44.1 kHz", *runs)
    for name, make in {
        "Two talkers": lambda rng, _: makers.open_air(rng, 2),
        "Four talkers": lambda rng, _: makers.open_air(rng, 4),
        "Two talkers in a room": lambda rng, _: makers.room(rng, 2),
    }.items():
        scenes, factors = list(scenes_of(make, 8, seed)), []
        for run in runs.values():
            run(scenes[0])
            times_s = np.diff([time.perf_counter(), *((run(scene), time.perf_counter())[1] for scene in scenes)])
            factors.append(np.median(times_s) * scenes[0].rate / len(scenes[0].audio))
        print_row(name, *(f"{factor:.3f}" for factor in factors))
        expect(max(factors[:3]) < MOST_REAL_TIME, f"speed: {name}")


def main() -> int:
    parts = {part.__name__: part for part in (paper, harder, live, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name in args.parts or parts:
        parts[name](HeadScenes(args.data), args.seed)
        print()
    print(f"Missed: {', '.join(missed)}" if missed else "All targets hold.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
