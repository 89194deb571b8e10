"""barnowl's methods, through its public interface. Each function gives its outputs by the name of their row."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
from scipy.stats import circmean

import barnowl
from barnowl.methods.music_cgmm import Batch
from paper.scenes import RATE, Scene
from paper.scoring import Output

PAPER_FILTER, OTHER_FILTERS = "mvdr-ban", ("mvdr", "mask")


def batch(scene: Scene, **options: object) -> Output:
    started_s = time.process_time()
    sources = barnowl.separate(scene.audio, RATE, scene.array, threads=1, **options).sources
    return Output([s.azimuth_deg for s in sources], [s.audio for s in sources], cpu_s=time.process_time() - started_s)


def streamed(scene: Scene, **options: object) -> Output:
    """Every track is a source, however brief, at its mean direction while it sounds."""
    stream, tracks = barnowl.Stream(scene.array, RATE, threads=1, **options), defaultdict(list)
    started_s = time.process_time()
    updates = stream.push(scene.audio) + stream.flush()
    cpu_s = time.process_time() - started_s
    for update in updates:
        for source in update.sources:
            tracks[source.id].append(source)
    azimuths_deg, audio = [], np.zeros((len(tracks), len(scene.audio)), np.float32)
    for row, pieces in zip(audio, tracks.values(), strict=True):
        sounding = [piece for piece in pieces if piece.active] or pieces
        azimuths_deg.append(float(circmean([piece.azimuth_deg for piece in sounding], 180, -180)))
        for piece in pieces:
            row[piece.start_sample : piece.start_sample + len(piece.audio)] = piece.audio
    return Output(azimuths_deg, list(audio), cpu_s=cpu_s)


def with_each_filter(run: Callable[..., Output], scene: Scene) -> dict[str, Output]:
    """By "music-cgmm". The filter has no say in the search, so the first run's searches serve the others."""
    search, found = Batch.search, []

    def noted(*arguments: object) -> object:
        found.append(search(*arguments))
        return found[-1]

    with patch.object(Batch, "search", noted):
        outputs = {PAPER_FILTER: run(scene, method="music-cgmm", filter=PAPER_FILTER)}
    for name in OTHER_FILTERS:
        with patch.object(Batch, "search", side_effect=found):
            outputs[name] = run(scene, method="music-cgmm", filter=name)
    return outputs


def unpruned(scene: Scene) -> Output:
    return streamed(scene, method="music-cgmm", filter=PAPER_FILTER, prune_subspaces=False)


def told_the_count(scene: Scene) -> dict[str, Output]:
    """By the classical localizers."""
    options, outputs = {"count": len(scene.images), "threads": 1}, {}
    for method in ("srp-phat", "music"):
        sources = barnowl.locate(scene.audio, RATE, scene.array, method=method, **options).sources
        outputs[method] = Output([source.azimuth_deg for source in sources])
    return outputs
