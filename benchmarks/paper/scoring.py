"""What a method gives for a scene, and its scores by section V-A of Bando et al."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pesq
import soxr
from scipy.optimize import linear_sum_assignment

from barnowl.arrays.directions import Floats
from barnowl.lab.quality import si_sdr_db
from paper.scenes import RATE, Scene, gaps_deg

TOLERANCE_DEG = 5.0
_PESQ_RATE = 8000  # P.862 listens through a telephone's band, and takes half the time at this rate


@dataclass(frozen=True)
class Output:
    """A localizer that leaves the threshold open gives the `heights` of its peaks."""

    azimuths_deg: list[float] | None = None
    audio: list[Floats] | None = None
    heights: list[float] | None = None
    cpu_s: float | None = None


def scored(output: Output, scene: Scene) -> dict:
    """As plain data. `si_sdr_db` and `pesq` have an entry for each talker, which is −∞ if no output is left."""
    record = {name: getattr(output, name) for name in ("azimuths_deg", "heights", "cpu_s")}
    record["true_deg"] = scene.azimuths_deg.tolist()
    if output.audio is not None:
        table = np.array([[si_sdr_db(audio, image) for audio in output.audio] for image in scene.images])
        record["si_sdr_db"], record["pesq"] = ([-math.inf] * len(scene.images) for _ in range(2))
        for talker, chosen in zip(*linear_sum_assignment(table, maximize=True), strict=True):
            record["si_sdr_db"][talker] = table[talker, chosen]
            record["pesq"][talker] = raw_pesq(output.audio[chosen], scene.images[talker])
    return record


def raw_pesq(estimate: Floats, reference: Floats) -> float:
    """P.862's score x, −0.5 to 4.5. The package gives P.862.1's y = 0.999 + 4 / (1 + exp(4.6607 − 1.4945·x))."""
    pair = soxr.resample(np.stack([reference, estimate], axis=1), RATE, _PESQ_RATE).T
    mos = pesq.pesq(_PESQ_RATE, *pair, "nb", on_error=pesq.PesqError.RETURN_VALUES)
    return (4.6607 - math.log(4 / (mos - 0.999) - 1)) / 1.4945 if mos > 0.999 else -math.inf


def f_precision_recall(found_deg: list[float], true_deg: list[float]) -> tuple[float, float, float]:
    """Equation (28), with each direction in at most one pair. Finding nothing scores 0."""
    is_near = gaps_deg(np.array(found_deg)[:, None], np.array(true_deg)) < TOLERANCE_DEG
    correct = int(is_near[linear_sum_assignment(is_near, maximize=True)].sum())
    return 2 * correct / (len(found_deg) + len(true_deg)), correct / max(len(found_deg), 1), correct / len(true_deg)
