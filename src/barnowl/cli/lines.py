"""What `listen` prints for each update: a line of JSON, and warnings."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from barnowl.jobs.listener import LiveUpdate

_REPEAT_AFTER_S = 10.0
_ADVICE = "To need less, use --no-audio or a lower --rate, and read stdout promptly."


def json_line(update: LiveUpdate) -> str:
    line: dict[str, Any] = {
        "time_s": update.time_s,
        "capture_time_s": update.capture_time_s and round(update.capture_time_s, 4),
        "frame": update.frame,
        "sources": [
            {
                "id": source.id,
                "azimuth_deg": 180.0 if (azimuth_deg := round(source.azimuth_deg, 2)) == -180 else azimuth_deg,
                "elevation_deg": round(source.elevation_deg, 2),
                "active": bool(source.active),
                "level_db": round(source.level_db, 1),
                "confidence": round(float(source.confidence), 3),
                "ambiguity": source.ambiguity,
            }
            for source in update.sources
        ],
        "events": [asdict(event) for event in update.events],
    }
    if update.lost_samples:
        line |= {"lost_samples": update.lost_samples, "overruns": update.overruns}
    if update.shed:
        line["shed"] = True
    if update.utterances:
        line["utterances"] = [asdict(utterance) for utterance in update.utterances]
    if update.backlog_s:
        line["backlog_s"] = round(update.backlog_s, 1)
    if update.warnings:
        line["warnings"] = update.warnings
    return json.dumps(line, allow_nan=False)


class Warnings:
    """Tells of losses and shedding when they happen, but not of each one."""

    def __init__(self) -> None:
        self._loss_told_s = self._shed_told_s = -math.inf

    def of(self, update: LiveUpdate) -> Iterator[str]:
        yield from update.warnings
        if update.shed and update.time_s >= self._shed_told_s + _REPEAT_AFTER_S:
            self._shed_told_s = update.time_s
            yield f"Falling behind at {update.time_s:.1f} s, so shedding work: new sources wait. {_ADVICE}"
        if update.lost_samples and update.time_s >= self._loss_told_s + _REPEAT_AFTER_S:
            self._loss_told_s = update.time_s
            yield f"Overrun {update.overruns} at {update.time_s:.1f} s: the lost input counts as silence."
