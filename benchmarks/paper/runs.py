"""Runs each method on each scene once, and keeps the scores on disk."""

from __future__ import annotations

import hashlib
import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from paper import blind, localizers, ours, walks
from paper.ideal import ideal_beam
from paper.pf_cgmm import pf_cgmm
from paper.scenes import MIC_COUNTS, Scene, speakers, standing
from paper.scoring import Output, scored

FORMAT = 1  # of the scenes and the stored scores

METHODS: dict[str, Callable[[Scene], Output | dict[str, Output]]] = {
    "auto": ours.batch,
    "music-cgmm": partial(ours.with_each_filter, ours.batch),
    "classical": ours.told_the_count,
    "peaks": localizers.peaks,
    "pf-cgmm": pf_cgmm,
    "cacgmm": blind.cacgmm,
    "auxiva": blind.auxiva,
    "ilrma": blind.ilrma,
    "ideal-beam": ideal_beam,
    "stream-auto": ours.streamed,
    "stream-music-cgmm": partial(ours.with_each_filter, ours.streamed),
    "stream-unpruned": ours.unpruned,
}
ARRAYS = (*MIC_COUNTS, walks.MIC_COUNT)


class Results:
    """A file for each array, method and scene, in a folder for this speech."""

    def __init__(self, cache: Path, speech: Path) -> None:
        clips = [(clip.name, clip.stat().st_size) for speaker in speakers(speech) for clip in speaker]
        self._folder, self._speech = cache / f"{FORMAT}-{hashlib.sha256(repr(clips).encode()).hexdigest()[:8]}", speech

    def complete(self, arrays: Sequence[int], methods: Sequence[str], scene_count: int) -> None:
        """Run what is missing, scene by scene, so that a run that is cut short has served all arrays alike."""
        warmed: set[str] = set()
        for number in range(scene_count):
            for mics in arrays:
                walk = mics == walks.MIC_COUNT
                fitting = [method for method in methods if not walk or method.startswith("stream")]
                if missing := [method for method in fitting if not self._path(mics, method, number).exists()]:
                    scene = walks.walking(self._speech, number) if walk else standing(self._speech, mics, number)
                    for method in missing:
                        if method.startswith("stream") and method not in warmed:  # loading kernels is not to be timed
                            METHODS[method](standing(self._speech, min(MIC_COUNTS), 0))
                            warmed.add(method)
                        self._run(method, scene, self._path(mics, method, number))

    def records(self, mics: int, row: str, scene_count: int) -> dict[int, dict]:
        """By the scene's number. A row is "method", or "method/variant" where a method gives several."""
        method, _, variant = row.partition("/")
        paths = {number: self._path(mics, method, number) for number in range(scene_count)}
        stored = {number: json.loads(path.read_text()) for number, path in paths.items() if path.exists()}
        return {number: variants[variant] for number, variants in stored.items() if variant in variants}

    def _path(self, mics: int, method: str, number: int) -> Path:
        return self._folder / method / f"{mics}-{number}.json"

    def _run(self, method: str, scene: Scene, path: Path) -> None:
        started_s, outputs = time.process_time(), METHODS[method](scene)
        variants = outputs if isinstance(outputs, dict) else {"": outputs}
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps({name: scored(output, scene) for name, output in variants.items()}))
        unfinished.replace(path)
        print(f"{method} {path.stem}: {time.process_time() - started_s:.2f} s", file=sys.stderr, flush=True)
