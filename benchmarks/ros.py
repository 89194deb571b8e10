"""How well lost messages are told from late ones, and what reading a bag costs.

python benchmarks/ros.py
"""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from barnowl.io.bag_audio import BagRecording
from barnowl.io.ros_audio import Chunk, Encoding, Layout
from barnowl.io.ros_timeline import Timeline

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from ros_types import RATE, audio_rows, write_bag

SIZE, COUNT, SEEDS = 256, 1875, range(100, 120)  # messages of 16 ms, for 30 s
CHUNK = Chunk(Layout(RATE, 1, Encoding("S", 16, 2, False)), bytes(2 * SIZE), None)


def lost_count(stamps_s, patience_s):
    timeline = Timeline(RATE, patience_s)
    placed = [one for stamp_s in stamps_s.tolist() for one in timeline.add(CHUNK, 1.8e9 + stamp_s)] + timeline.flush()
    return sum(one.gap for one in placed)


def stamps():
    print("mean delay of stamps | reader | runs without a false gap | loss of 1 found exactly | of 20")
    for delay_ms in (1, 4, 16):
        for reader, patience_s in (("bag", 2.0), ("node", 0.25)):
            right = np.zeros(3, int)
            for seed in SEEDS:
                stamps_s = np.arange(COUNT) * SIZE / RATE + np.random.default_rng(seed).exponential(
                    delay_ms / 1e3, COUNT
                )
                stamps_s = np.maximum.accumulate(stamps_s)  # one message cannot overtake another
                right += [
                    lost_count(np.delete(stamps_s, range(900, 900 + n)), patience_s) == n * SIZE for n in (0, 1, 20)
                ]
            print(f"{delay_ms} ms | {reader} | " + " | ".join(f"{count}/{len(SEEDS)}" for count in right))


def reading():
    print("storage | minutes of 8 channels | CPU s | peak of traced MB")
    for storage in ("mcap", "sqlite3", "ros1"):
        for minutes in (1, 4):
            words = np.random.default_rng(0).integers(-999, 999, (minutes * 60 * RATE, 8), np.int16)
            with tempfile.TemporaryDirectory() as folder:
                bag = write_bag(Path(folder, "run"), audio_rows(words, is_ros1=storage == "ros1"), storage)
                began_s = time.process_time()
                read(bag)
                took_s = time.process_time() - began_s
                tracemalloc.start()
                read(bag)
                print(f"{storage} | {minutes} | {took_s:.2f} | {tracemalloc.get_traced_memory()[1] / 1e6:.1f}")
                tracemalloc.stop()


def read(bag):
    with BagRecording(bag).open(lambda *_: None) as reader:
        for start in range(0, reader.sample_count, RATE):
            reader.read(start, start + RATE)


if __name__ == "__main__":
    stamps()
    reading()
