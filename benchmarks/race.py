"""Time barnowl against pyroomacoustics in one process, on the scenes of the paper's tables. Needs the extra `lab`.

pyroomacoustics is told how many talk, and works on the whole recording. Exits 1 if the default method is not at least
twice as fast at every task.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyroomacoustics
from paper.scenes import RATE, RING_M, Scene, speakers, standing
from trials import print_head, print_row, ring

import barnowl

MIC_COUNT, BLOCK, LEAST_RATIO = 8, 256, 2.0
_SIZE, _HOP, _BAND_HZ, _ILRMA_ITERATIONS = 1024, 256, [500, 7900], 50
_REST_S = 0.3  # BLAS threads spin for a while after their work, and would slow whoever runs next

Task = Callable[[Scene], object]


class Rival:
    """NormMUSIC on a grid of 1°, and ILRMA on as many principal components as there are talkers."""

    def __init__(self) -> None:
        self._music = pyroomacoustics.doa.NormMUSIC(ring(MIC_COUNT, RING_M).T[:2], RATE, _SIZE, n_grid=360)
        self._stft = {"L": _SIZE, "hop": _HOP, "win": pyroomacoustics.hann(_SIZE)}

    def locate(self, scene: Scene) -> np.ndarray:
        """Returns the spectra, (frame, freq, mic)."""
        spectra = pyroomacoustics.transform.stft.analysis(scene.audio, **self._stft)
        self._music.locate_sources(spectra.transpose(2, 1, 0), num_src=len(scene.images), freq_range=_BAND_HZ)
        return spectra

    def separate(self, scene: Scene) -> np.ndarray:
        points = self.locate(scene).transpose(1, 2, 0)
        _, vectors = np.linalg.eigh(points @ points.conj().mT)
        components = vectors[..., -len(scene.images) :].conj().mT @ points
        talkers = pyroomacoustics.bss.ilrma(components.transpose(2, 0, 1), n_iter=_ILRMA_ITERATIONS)
        return pyroomacoustics.transform.stft.synthesis(talkers, **self._stft)


def seconds(task: Task, scene: Scene) -> float:
    time.sleep(_REST_S)
    started_s = time.perf_counter()
    task(scene)
    return time.perf_counter() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder for each speaker, of FLAC or WAV files, as in LibriSpeech")
    parser.add_argument("--scenes", type=int, default=10, help="of two and three talkers in turn (default: 10)")
    given = parser.parse_args()
    if not given.speech.is_dir() or len(speakers(given.speech)) < 3:
        parser.error(f"{given.speech} is not a folder with a folder of FLAC or WAV files for 3 speakers.")
    first, *scenes = (standing(given.speech, MIC_COUNT, n + n // 2 + 1) for n in range(given.scenes + 1))
    array, rival = first.array, Rival()

    def whole(run: Callable[..., object], scene: Scene, **options: object) -> None:
        run(scene.audio, RATE, array, **options)

    def live(scene: Scene, **options: object) -> None:
        stream = barnowl.Stream(array, RATE, **options)
        for block in np.split(scene.audio, range(BLOCK, len(scene.audio), BLOCK)):
            stream.push(block)
        stream.flush()

    races: dict[str, tuple[Task, Task]] = {
        "`separate`": (partial(whole, barnowl.separate), rival.separate),
        "`locate`": (partial(whole, barnowl.locate), rival.locate),
        "`Stream`": (live, rival.separate),
        "`Stream(audio=False)`": (partial(live, audio=False), rival.locate),
        '`separate`, `"music-cgmm"`': (partial(whole, barnowl.separate, method="music-cgmm"), rival.separate),
        '`Stream`, `"music-cgmm"`': (partial(live, method="music-cgmm"), rival.separate),
    }
    duration_s, slow = sum(len(scene.audio) for scene in scenes) / RATE, []
    print_head("Task", "Real-time factor", "That of pyroomacoustics", "Times as fast")
    for name, tasks in races.items():
        for task in tasks:
            task(first)  # loads the kernels
        ours_s, theirs_s = np.transpose([[seconds(task, scene) for task in tasks] for scene in scenes])
        ratio = np.median(theirs_s / ours_s)
        print_row(name, f"{ours_s.sum() / duration_s:.3f}", f"{theirs_s.sum() / duration_s:.3f}", f"{ratio:.1f}")
        slow += [name] * bool(ratio < LEAST_RATIO and "music-cgmm" not in name)
    if slow:
        raise SystemExit(f"Under {LEAST_RATIO:g} times as fast: {', '.join(slow)}.")


if __name__ == "__main__":
    main()
