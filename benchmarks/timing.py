"""Time and memory of every interface and feature, one factor at a time. docs/performance.md has the tables.

    python benchmarks/timing.py [sizes] [features] [--seed N] [--only ROW...]

Each cell is a process of its own. The exit status is 1 if ten times the length takes over ten times the time or memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from long import BLOCK, LENGTH_RATIO, TIME_SLACK, run

THIS = str(Path(__file__).resolve())
SCENE_S, ACROSS_M, RT60_S, SNR_DB = 10, 0.1, 0.3, 20  # a longer recording repeats the scene


class Size(NamedTuple):
    duration_s: int = SCENE_S
    mics: int = 8
    rate: int = 16_000


SIZES = {
    "10 s, 8 microphones, 16 kHz": Size(),
    "1 s": Size(duration_s=1),
    "1 min": Size(duration_s=60),
    "10 min": Size(duration_s=600),
    **{f"{count} microphones": Size(mics=count) for count in (2, 4, 16, 64)},
    "48 kHz": Size(rate=48_000),
}
FEATURES = {
    "The default": {},
    "`count=2`": {"count": 2},
    "`toward_deg`": {"toward_deg": [40]},
    '`filter="mvdr"`': {"filter": "mvdr"},
    "`dereverberate`": {"dereverberate": True},
    "`all_channels`": {"all_channels": True},
    "`noise`": {"noise": True},
    "`playback`": {"playback": True},
    '`"music-cgmm"`': {"method": "music-cgmm"},
    '`"srp-phat"`': {"method": "srp-phat", "count": 2},
    '`"music"`': {"method": "music", "count": 2},
}
CALLS = {"`locate`": "locate", "`separate`": "separate", "`Stream`, no audio": "track", "`Stream`": "stream"}
RECORDING = "talk.wav", "--array", "array.toml"
COMMANDS = {
    "`barnowl separate`": ("separate", *RECORDING, "-o", "out", "--overwrite"),
    "`barnowl listen -o`": ("listen", "--input", *RECORDING, "-o", "live", "--overwrite"),
    "`barnowl odas`": ("odas", "-c", "odas.cfg"),
}


def write(seed: str, *size: str) -> None:
    """Two talkers in a room, on a ring; and the files that the commands need."""
    import numpy as np
    import soundfile
    from odas import config
    from trials import ring

    import barnowl
    from barnowl.lab.simulate import simulate

    duration_s, mics, rate = map(int, size)
    array = barnowl.Array.from_positions(ring(mics, ACROSS_M))
    settings = {"rt60_s": RT60_S, "snr_db": SNR_DB, "duration_s": SCENE_S, "seed": int(seed)}
    scene = simulate(array, sources=[40, 130], rate=rate, **settings)
    samples = np.resize(np.round(scene.mixture * 2**15).astype("<i2"), (duration_s * rate, mics))
    soundfile.write("talk.wav", samples, rate)
    samples.tofile("talk.raw")
    Path("array.toml").write_text(f"positions_m = {array.positions_m.tolist()}")
    Path("odas.cfg").write_text(config(scene, Path("talk.raw"), {"type": "file", "path": os.devnull}, ("separated",)))


def call(kind: str, feature: str) -> None:
    """Saves the time of a second call, after one on the first few seconds has loaded the kernels."""
    import numpy as np
    import soundfile

    import barnowl
    from barnowl.lab.assets import dry_speech

    (audio, rate), array = soundfile.read("talk.wav", dtype="float32"), barnowl.load_array("array.toml")
    options = dict(FEATURES[feature])
    if "noise" in options:
        options["noise"] = np.random.default_rng(0).normal(0, audio.std() / 10, (2 * rate, array.mic_count))
    if played := options.pop("playback", None):
        playback = np.resize(dry_speech()[5], len(audio)) / 10
        audio += np.stack([np.roll(playback, 600 + mic) for mic in range(array.mic_count)], axis=1)

    def hear(length: int) -> None:
        if kind in ("locate", "separate"):
            getattr(barnowl, kind)(audio[:length], rate, array, playback=played and playback[:length], **options)
            return
        stream = barnowl.Stream(array, rate, audio=kind == "stream", **options)
        for start in range(0, length, BLOCK):
            stream.push(audio[start : start + BLOCK], playback=played and playback[start : start + BLOCK])
        stream.flush()

    try:
        hear(min(4 * rate, len(audio)))
    except barnowl.InputError:  # the method has no stream
        Path("time").write_text("nan")
        return
    started_s = time.perf_counter()
    hear(len(audio))
    Path("time").write_text(str(time.perf_counter() - started_s))


def view(rate: str) -> None:
    """`listen --view` on standard input, which is not held to its own pace, with one program reading the updates."""
    import re
    import shutil
    import urllib.request

    command = sys.executable, "-m", "barnowl", "listen", "--input", "-", "--rate", rate, "--array", "array.toml"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--view-at", "0"], **pipes) as listener, Path("talk.raw").open("rb") as raw:
        address = next(found[0] for line in listener.stderr if (found := re.search(r"http://\S+", line.decode())))
        with urllib.request.urlopen(f"{address}updates") as updates, ThreadPoolExecutor(1) as pool:
            line_count = pool.submit(sum, (1 for _ in updates))
            shutil.copyfileobj(raw, listener.stdin)
            listener.stdin.close()
    sys.exit(listener.returncode or not line_count.result())


def called(folder: Path, kind: str, feature: str = "The default") -> tuple[float, float]:
    peak_mb = run(folder, THIS, "--child", "call", kind, feature)[1]
    return float((folder / "time").read_text()), peak_mb


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def cell(time_s: float, peak_mb: float) -> str:
    return f"{time_s:.3g} s, {peak_mb:.0f} MB" if time_s == time_s else ""


def sizes(folder: Path, seed: int, only: list[str]) -> bool:
    print_row("Input", *CALLS, *COMMANDS, "`listen --view`")
    print("|---" * (len(CALLS) + len(COMMANDS) + 2) + "|")
    costs = {}
    for name, size in SIZES.items():
        if only and name not in only:
            continue
        run(folder, THIS, "--child", "write", str(seed), *map(str, size))
        costs[name] = [called(folder, kind) for kind in CALLS.values()]
        costs[name] += [run(folder, "-m", "barnowl", *arguments) for arguments in COMMANDS.values()]
        costs[name].append(run(folder, THIS, "--child", "view", str(size.rate)))
        print_row(name, *(cell(*cost) for cost in costs[name]))
    pairs = zip(costs.get("1 min", ()), costs.get("10 min", ()), strict=False)
    growth = [long / short for cells in pairs for short, long in zip(*cells, strict=True)]
    if growth:
        print(
            f"\nFrom 1 to 10 min, time grows {max(growth[::2]):.1f} times at most, and memory {max(growth[1::2]):.1f}."
        )
    return max(growth, default=0) <= LENGTH_RATIO * TIME_SLACK


def features(folder: Path, seed: int, only: list[str]) -> bool:
    print_row("Feature", *CALLS)
    print("|---" * (len(CALLS) + 1) + "|")
    run(folder, THIS, "--child", "write", str(seed), *map(str, Size()))
    for feature in only or FEATURES:
        print_row(feature, *(cell(*called(folder, kind, feature)) for kind in CALLS.values()))
    return True


def main() -> int:
    if sys.argv[1:2] == ["--child"]:
        return {child.__name__: child for child in (write, call, view)}[sys.argv[2]](*sys.argv[3:]) or 0
    parts = {part.__name__: part for part in (sizes, features)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=77)
    parser.add_argument("--only", nargs="+", default=[], metavar="ROW")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return sum(not parts[name](Path(folder), args.seed, args.only) for name in args.parts or parts)


if __name__ == "__main__":
    sys.exit(main())
