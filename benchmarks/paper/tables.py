"""The paper's tables in Markdown: each published row, and under it the same method as measured here."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from trials import print_head, print_row

from paper import walks
from paper.figures import Figure, by_talker_count, localization, median, published
from paper.scenes import MIC_COUNTS, TALKER_COUNTS

Records = Callable[[int, str], dict[int, dict]]
"""The scores that there are for so many microphones and a row of results, by the scene's number."""

AUTO = "**`auto`**"
# The rows of results, by the paper's names for their methods.
LOCALIZERS = {
    "SRP-PHAT": "peaks/srp-phat",
    **{f"SEVD-MUSIC L={size}": f"peaks/music-{size}" for size in range(1, max(MIC_COUNTS) - 1)},
    "PF-CGMM": "pf-cgmm",
    "MUSIC-CGMM": "music-cgmm/mvdr-ban",
    "`srp-phat`, told the count": "classical/srp-phat",
    "`music`, told the count": "classical/music",
    AUTO: "auto",
}
SEPARATORS = {
    "AuxIVA": "auxiva",
    "ILRMA": "ilrma",
    "CACGMM": "cacgmm",
    "PF-CGMM": "pf-cgmm",
    "MUSIC-CGMM w/o MVDR": "music-cgmm/mask",
    "MUSIC-CGMM": "music-cgmm/mvdr-ban",
    "`music-cgmm`, default filter": "music-cgmm/mvdr",
    AUTO: "auto",
}
TRACKERS = {
    "St-MUSIC-CGMM w/o L-pruning": "stream-unpruned",
    "St-MUSIC-CGMM": "stream-music-cgmm/mvdr-ban",
    AUTO: "stream-auto",
}
STREAMS = {
    "St-MUSIC-CGMM w/o MVDR": "stream-music-cgmm/mask",
    "`music-cgmm`, default filter": "stream-music-cgmm/mvdr",
    **TRACKERS,
}


@dataclass(frozen=True)
class Table:
    """`figures` gives the cells of one array, which have the names `columns`."""

    number: int
    title: str
    rows: dict[str, str]
    figures: Callable[[list[dict]], list[Figure]]
    columns: tuple[str, ...]
    decimals: int
    arrays: tuple[int, ...] = MIC_COUNTS

    def print(self, records: Records) -> None:
        print(f"\n### Table {self.number}: {self.title}\n")
        heads = [f"M={mics} {column}" for mics in self.arrays for column in self.columns]
        print_head("Method", "Scenes", *heads)
        quoted, shown = published(self.number), {}
        for name in quoted | self.rows:
            if name in quoted:
                shown[f"{name}, published"] = quoted[name]
                print_row(f"*{name}*", "*paper*", *(f"*{t}*" if (t := f.text(2)) else "" for f in quoted[name]))
            found = [list(records(mics, self.rows[name]).values()) for mics in self.arrays if name in self.rows]
            if any(found):
                shown[name] = [figure for scenes in found for figure in self.figures(scenes)]
                counts = "/".join(dict.fromkeys(str(len(scenes)) for scenes in found if scenes))
                print_row(name, counts, *(figure.text(self.decimals) for figure in shown[name]))
        if AUTO in shown and (behind := _behind(shown.pop(AUTO), shown, heads)):
            print(f"\n`auto` is not ahead at {'; '.join(behind)}.")


def _behind(auto: list[Figure], others: dict[str, list[Figure]], heads: list[str]) -> list[str]:
    behind = []
    for column, (head, ours) in enumerate(zip(heads, auto, strict=True)):
        values = {name: row[column].value for name, row in others.items() if not math.isnan(row[column].value)}
        if values[best := max(values, key=values.get)] >= ours.value:
            behind.append(f"{head} ({best}: {values[best]:.2f} against {ours.value:.2f})")
    return behind


def _medians(measure: str) -> Callable[[list[dict]], list[Figure]]:
    return lambda records: [median(scenes, measure) for scenes in by_talker_count(records)]


def _both_medians(records: list[dict]) -> list[Figure]:
    return [median(records, "si_sdr_db"), median(records, "pesq")]


_FPR, _TALKERS = ("F", "P", "R"), tuple(f"N={count}" for count in TALKER_COUNTS)
TABLES = (
    Table(1, "localization in batch", LOCALIZERS, localization, _FPR, 2),
    Table(2, "SI-SDR in batch, dB", SEPARATORS, _medians("si_sdr_db"), _TALKERS, 1),
    Table(3, "PESQ in batch", SEPARATORS, _medians("pesq"), _TALKERS, 2),
    Table(4, "localization in a stream", TRACKERS, localization, _FPR, 2),
    Table(5, "SI-SDR in a stream, dB", STREAMS, _medians("si_sdr_db"), _TALKERS, 1),
    Table(6, "PESQ in a stream", STREAMS, _medians("pesq"), _TALKERS, 2),
    Table(8, "two walking talkers", STREAMS, _both_medians, ("SI-SDR, dB", "PESQ"), 2, (walks.MIC_COUNT,)),
)


def print_pruning(records: Records) -> None:
    """On the scenes that ran both ways."""
    print("\n### What pruning L saves\n")
    print_head("M", "Scenes", "CPU s a scene, every L", "Pruned", "Saved, %", "Median change of SI-SDR, dB")
    for mics in (*MIC_COUNTS, walks.MIC_COUNT):
        every, pruned = records(mics, "stream-unpruned"), records(mics, "stream-music-cgmm/mvdr-ban")
        if pairs := [(every[number], pruned[number]) for number in every if number in pruned]:
            every_s, pruned_s = (sum(r["cpu_s"] for r in side) / len(pairs) for side in zip(*pairs, strict=True))
            saved = Figure.of([100 * (a["cpu_s"] - b["cpu_s"]) / every_s for a, b in pairs], np.mean)
            totals_db = [[float(np.mean(r["si_sdr_db"])) for r in pair] for pair in pairs]
            change = Figure.of([0.0 if a == b else b - a for a, b in totals_db], np.median)
            print_row(mics, len(pairs), f"{every_s:.2f}", f"{pruned_s:.2f}", saved.text(0), change.text(1))


def print_ceiling(records: Records) -> None:
    """The paper's beamformer beside the best one, where there is one talker."""
    print("\n### PESQ of one talker through an ideal beam\n")
    print_head("Method", *(f"M={mics}" for mics in MIC_COUNTS))
    for name, row in (("MUSIC-CGMM", SEPARATORS["MUSIC-CGMM"]), ("The beam from the true signal", "ideal-beam")):
        lone = [by_talker_count(list(records(mics, row).values()))[0] for mics in MIC_COUNTS]
        print_row(name, *(median(scenes, "pesq").text(2) for scenes in lone))


def print_misses(records: Records) -> None:
    """The paper may have taken its medians over talkers, not scenes, which matters where talkers are missed."""
    print("\n### Three talkers, with medians over talkers\n")
    print_head("Method", "M", "Scenes that lack an output", "SI-SDR, dB", "PESQ")
    for name, row in (*((n, SEPARATORS[n]) for n in ("MUSIC-CGMM", AUTO)), ("St-MUSIC-CGMM", STREAMS["St-MUSIC-CGMM"])):
        for mics in MIC_COUNTS:
            if scenes := by_talker_count(list(records(mics, row).values()))[-1]:
                ratios_db, pesqs = (np.array([scene[measure] for scene in scenes]) for measure in ("si_sdr_db", "pesq"))
                medians = Figure(np.median(ratios_db)).text(1), Figure(np.median(pesqs)).text(2)
                print_row(name, mics, f"{np.isinf(ratios_db).any(1).sum()} of {len(scenes)}", *medians)
