"""Scenes and scores, laid out for reading."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barnowl.cli.terminal import Terminal
    from barnowl.lab.score import Match, Score
    from barnowl.results import Scene

_AMBIGUITIES = {
    "mirror": "The array is flat, so a source may be at the mirror image of its direction, on the other side.",
    "cone": "The microphones are in line, so a source may be anywhere on the cone of its direction round that line.",
    "front-back": "The array cannot tell front from back.",
}

_MOVES_DEG = 15  # in azimuth; the track of a source that stands still stays nearer than this to its direction

# A column of the score's table: its header, and the field of `Match` and `Score` with its layout.
_MEASURES = {
    "error": ("error_deg", "{:.1f}°"),
    "SI-SDR": ("si_sdr_db", "{:.1f} dB"),
    "gain": ("si_sdr_gain_db", "{:+.1f} dB"),
    "PESQ": ("pesq", "{:.2f}"),
}


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def show_scene(terminal: Terminal, name: str, scene: Scene) -> None:
    terminal.say(f"{name}: {counted(len(scene.sources), 'source')} in {scene.duration_s:.1f} s ({scene.array})", "bold")
    if not scene.sources:
        return
    rows = (
        (
            str(source.id),
            f"{source.azimuth_deg:z.1f}°",
            f"{source.elevation_deg:z.1f}°",
            f"{source.level_db:z.1f} dB",
            f"{source.confidence:.2f}",
            f"{sum(segment.end_s - segment.start_s for segment in source.segments):.1f} s",
        )
        for source in scene.sources
    )
    terminal.table(("source", "azimuth", "elevation", "level", "confidence", "active"), rows)
    for source in scene.sources:
        if any(abs((point.azimuth_deg - source.azimuth_deg + 180) % 360 - 180) > _MOVES_DEG for point in source.track):
            terminal.say(f"Source {source.id} moves. The JSON has its track.", "dim")
    for ambiguity in sorted({source.ambiguity for source in scene.sources} & _AMBIGUITIES.keys()):
        terminal.say(_AMBIGUITIES[ambiguity], "dim")
    _show_transcript(terminal, scene)


def show_written(terminal: Terminal, recording: Path, scene: Scene, folder: Path, *, has_report: bool) -> None:
    from barnowl.io.report_file import report_name

    terminal.warn(f"{recording}: {warning}" for warning in scene.warnings)
    show_scene(terminal, str(recording), scene)
    terminal.say(f"Wrote {folder}" + (f"; open {folder / report_name(folder)}" if has_report else ""))


def _show_transcript(terminal: Terminal, scene: Scene) -> None:
    for source in scene.sources:
        if source.is_speech is False:
            terminal.say(f"Source {source.id} is not speech.", "dim")
    for utterance in scene.utterances:
        who = f"source {utterance.source_id} at {utterance.azimuth_deg:z.0f}°"
        terminal.say(f"{utterance.start_s:7.1f} s  {who}: {utterance.text or '(not recognized)'}")


def show_score(terminal: Terminal, score: Score) -> None:
    measures = {header: column for header, column in _MEASURES.items() if getattr(score, column[0]) is not None}
    for recording in score.recordings:
        terminal.say(recording.recording, "bold")
        rows = (
            (*_identity(match), *(_measure(match, *column) for column in measures.values()))
            for match in recording.matches
        )
        terminal.table(("true (az, el)", "source", "found (az, el)", *measures), rows)
        terminal.say()
    where = "in azimuth" if all(recording.by_azimuth for recording in score.recordings) else "on the sphere"
    terminal.say(
        f"Found {score.matched} of {score.labelled} within {score.tolerance_deg:g}° {where}, and "
        f"{counted(score.found - score.matched, 'false source')}: "
        f"precision {score.precision:.2f}, recall {score.recall:.2f}, F {score.f:.2f}."
    )
    if score.elevation_error_deg is not None:
        measures["elevation error"] = ("elevation_error_deg", "{:.1f}°")
    if measures:
        means = ", ".join(f"{header} {_measure(score, *column)}" for header, column in measures.items())
        terminal.say(f"Their means: {means}.")


def _identity(match: Match) -> tuple[str, str, str]:
    true, found = (
        ", ".join(f"{angle:z.1f}°" for angle in direction or () if angle is not None)
        for direction in (match.true_deg, match.found_deg)
    )
    return true or "false", str(match.found_id or ""), found or "missed"


def _measure(owner: Match | Score, name: str, layout: str) -> str:
    value = getattr(owner, name)
    return "" if value is None else layout.format(value)
