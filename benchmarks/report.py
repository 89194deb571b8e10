"""What the report adds to `separate_file`, in processor time on one thread, and its size.

python benchmarks/report.py [--minutes 0.12 2 60]

The recording is the conversation of long.py. Beyond six minutes, a separated one is repeated in place of separating.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from long import conversation

import barnowl
from barnowl.io.growing_wav import GrowingWav
from barnowl.io.recordings import OneFile
from barnowl.jobs.report import add_report
from barnowl.lab.assets import ASSET_RATE
from barnowl.lab.demo import ARRAY_FILE

MOST_SEPARATED_MINUTES = 6


def repeated(scene: barnowl.Scene, count: int) -> barnowl.Scene:
    shifts_s = scene.duration_s * np.arange(count)
    sources = (
        replace(
            source,
            segments=tuple(barnowl.Segment(s.start_s + at, s.end_s + at) for at in shifts_s for s in source.segments),
            track=tuple(replace(point, time_s=point.time_s + at) for at in shifts_s for point in source.track),
        )
        for source in scene.sources
    )
    return replace(scene, sources=tuple(sources), duration_s=count * scene.duration_s)


def measure(folder: Path, minutes: float) -> None:
    array, count = barnowl.load_array(ARRAY_FILE), int(np.ceil(minutes / MOST_SEPARATED_MINUTES))
    mixture = np.concatenate([mixture for mixture, _ in conversation(minutes / count)])
    soundfile.write(folder / "part.wav", mixture, ASSET_RATE, "PCM_16")
    began_s = time.process_time()
    scene = barnowl.separate_file(folder / "part.wav", array, folder / "part", report=False, overwrite=True, threads=1)
    separating_s = count * (time.process_time() - began_s)

    with soundfile.SoundFile(folder / "talk.wav", "w", ASSET_RATE, array.mic_count, "PCM_16") as file:
        for _ in range(count):
            file.write(mixture)
    for source in scene.sources:
        with GrowingWav(folder / f"source-{source.id}.wav", ASSET_RATE, 1) as wav:
            for number in range(count):
                wav.write_at(number * len(mixture), source.audio)
    scene, began_s = repeated(scene, count), time.process_time()
    add_report(folder / "report.html", scene, OneFile(folder / "talk.wav"), array)
    report_s = time.process_time() - began_s
    sizes = ", ".join(f"{file.name} {file.stat().st_size / 1e6:.1f} MB" for file in sorted(folder.glob("report*")))
    print(
        f"{scene.duration_s:.0f} s, {len(scene.sources)} sources: {report_s:.3f} s, "
        f"{report_s / separating_s:.1%} of separating; {sizes}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[0.12, 2, 60])
    all_minutes = parser.parse_args().minutes
    barnowl.separate(next(conversation(0.6))[0], ASSET_RATE, barnowl.load_array(ARRAY_FILE))  # loads the kernels
    for minutes in all_minutes:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), minutes)


if __name__ == "__main__":
    main()
