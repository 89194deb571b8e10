"""From the scores of scenes to the figures of one row, in the order of the paper's columns."""

from __future__ import annotations

import csv
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paper.localizers import at_best_threshold
from paper.scenes import TALKER_COUNTS
from paper.scoring import f_precision_recall

_RESAMPLES = 2000


class Figure(NamedTuple):
    """NaN where there is none. The bounds are those of a 95% confidence interval."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @staticmethod
    def of(values: Sequence[float], statistic: Callable[..., np.ndarray]) -> Figure:
        """By the percentile bootstrap, which unlike SciPy's takes values of −∞."""
        if not len(values):
            return Figure(math.nan)
        resampled = statistic(np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))), axis=1)
        return Figure(float(statistic(values)), *np.quantile(resampled, [0.025, 0.975], method="nearest"))

    def text(self, decimals: int) -> str:
        value, low, high = (f"{number:z.{decimals}f}".replace("-", "−").replace("inf", "∞") for number in self)
        return "" if math.isnan(self.value) else value if math.isnan(self.low) else f"{value} [{low}, {high}]"


def published(table: int) -> dict[str, list[Figure]]:
    """The rows of that table of Bando, Masuyama, Sasaki and Onishi (IEEE Access, 2021), by method."""
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if int(row["table"]) == table]
    return {row["method"]: [Figure(float(figure)) for figure in row["figures"].split()] for row in rows}


def localization(records: list[dict]) -> list[Figure]:
    """The mean F, precision and recall."""
    if records and records[0]["heights"]:
        records = at_best_threshold(records)
    scores = np.reshape([f_precision_recall(r["azimuths_deg"], r["true_deg"]) for r in records], (-1, 3))
    f, precision, recall = (Figure.of(column, np.mean) for column in scores.T)
    return [f, Figure(precision.value), Figure(recall.value)]


def median(records: list[dict], measure: str) -> Figure:
    """Over the scenes, of the mean over a scene's talkers. One talker without an output makes that −∞."""
    return Figure.of([np.mean(record[measure]) for record in records], np.median)


def by_talker_count(records: list[dict]) -> list[list[dict]]:
    return [[record for record in records if len(record["true_deg"]) == count] for count in TALKER_COUNTS]
