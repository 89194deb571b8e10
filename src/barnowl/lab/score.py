"""Scoring results against labels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.errors import InputError
from barnowl.io.audio_file import Audio, read_audio
from barnowl.io.problems import PathLike
from barnowl.io.scene_file import SCENE_NAME, SavedScene, SavedSource, read_scene
from barnowl.lab import defaults
from barnowl.lab.convention import frame_advice
from barnowl.lab.labels import Truth, read_labels
from barnowl.lab.matching import Comparison, is_flat_and_level
from barnowl.lab.quality import has_pesq, pesq_mos, si_sdr_db
from barnowl.options import Progress


@dataclass(frozen=True, kw_only=True)
class Match:
    """A label and the source found for it. A missed label has no `found_id`; a false source has no `true_deg`.

    Attributes:
        true_deg: Azimuth and elevation, as labelled.
        error_deg: In azimuth alone or on the sphere, as `RecordingScore.by_azimuth` says.
        si_sdr_gain_db: Over the unprocessed reference microphone.
    """

    true_deg: tuple[float, float | None] | None = None
    found_id: int | None = None
    found_deg: tuple[float, float] | None = None
    error_deg: float | None = None
    elevation_error_deg: float | None = None
    si_sdr_db: float | None = None
    si_sdr_gain_db: float | None = None
    pesq: float | None = None


@dataclass(frozen=True)
class RecordingScore:
    """The labels of one recording in their order, then its false sources."""

    recording: str
    by_azimuth: bool
    matches: tuple[Match, ...]


@dataclass(frozen=True, kw_only=True)
class Score:
    """Counts over all recordings, and means over the matched sources; None where there is nothing to average."""

    labelled: int
    found: int
    matched: int
    precision: float
    recall: float
    f: float
    tolerance_deg: float
    error_deg: float | None
    elevation_error_deg: float | None
    si_sdr_db: float | None
    si_sdr_gain_db: float | None
    pesq: float | None
    warnings: tuple[str, ...]
    recordings: tuple[RecordingScore, ...]


def score(
    results: PathLike | Sequence[PathLike],
    labels: PathLike,
    *,
    array: Array | None = None,
    tolerance_deg: float = defaults.TOLERANCE_DEG,
    with_elevation: bool = False,
    with_pesq: bool = True,
    progress: Progress | None = None,
) -> Score:
    """Score saved results against a labels file.

    Args:
        results: Each a `scene.json`, a folder with one, or a folder of such folders or of saved `locate` documents.
        labels: A `truth.json`.
        array: In place of the one that the labels describe.
        tolerance_deg: The largest error at which a source matches a label.
        with_elevation: Count errors in elevation on a flat, level array too.
        with_pesq: Measure PESQ where there are references.
        progress: Called with the current step and the share of the work done.
    """
    if not 0 < tolerance_deg <= 180:
        raise InputError(f"The tolerance is {tolerance_deg:g} degrees; expected more than 0 and at most 180.")
    labels = Path(labels)
    known = read_labels(labels)
    array, channels = array or known.array, array.channels if array else known.channels
    given = [results] if isinstance(results, str | os.PathLike) else results
    scenes = [read_scene(file) for path in given for file in _scene_files(Path(path), labels)]
    scene_of = _scenes_by_truth(scenes, known.recordings, labels)

    comparisons, recordings = [], []
    for done, (index, scene) in enumerate(scene_of.items()):
        if progress:
            progress("Scoring", done / len(scene_of))
        truth = known.recordings[index]
        comparisons.append(comparison := _comparison(truth, scene, array, with_elevation))
        matches = _matches(truth, scene, comparison, channels, tolerance_deg, with_pesq and has_pesq())
        recordings.append(RecordingScore(truth.recording.name, comparison.by_azimuth, matches))

    warnings = list(filter(None, [frame_advice(comparisons, tolerance_deg)]))
    if unscored := len(known.recordings) - len(scenes):
        warnings.append(
            f"{unscored} of the {len(known.recordings)} labelled recordings have no result and are left out."
        )
    if array is None and any(source.ambiguity in ("mirror", "cone") for scene in scenes for source in scene.sources):
        warnings.append(
            "The labels have no array, so directions that it cannot tell apart differ. Give it with --array."
        )
    if with_pesq and not has_pesq() and any(m.si_sdr_db is not None for each in recordings for m in each.matches):
        warnings.append("PESQ needs the extra 'lab'. In the checkout, run: pip install '.[lab]'")
    return _total(recordings, tolerance_deg, warnings)


def _scene_files(path: Path, labels: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / SCENE_NAME).exists():
        return [path / SCENE_NAME]
    files = sorted(path.rglob(SCENE_NAME)) or sorted(f for f in path.glob("*.json") if not f.samefile(labels))
    if not files:
        raise InputError(f"{path}: There is no {SCENE_NAME} here or below. Run barnowl separate first.")
    return files


def _scenes_by_truth(scenes: Sequence[SavedScene], truths: Sequence[Truth], labels: Path) -> dict[int, SavedScene]:
    """Each scene under the index of its recording, which it names; the extension may differ."""
    scene_of: dict[int, SavedScene] = {}
    for scene in scenes:
        name = Path(scene.input_name or scene.path.absolute().parent.name)
        same = [index for index, truth in enumerate(truths) if truth.recording.name == name.name]
        same = same or [index for index, truth in enumerate(truths) if truth.recording.stem == name.stem]
        if scene.input_name is None and len(truths) == 1:
            same = [0]
        if len(same) != 1:
            raise InputError(
                f"{scene.path} is the result of {name}, and {labels} has {len(same) or 'no'} recordings of that name; "
                "expected one under its key files."
            )
        if same[0] in scene_of:
            raise InputError(f"{scene_of[same[0]].path} and {scene.path} are both results of {name}. Score them apart.")
        scene_of[same[0]] = scene
    return scene_of


def _comparison(truth: Truth, scene: SavedScene, array: Array | None, with_elevation: bool) -> Comparison:
    labelled_deg = np.transpose([truth.azimuth_deg, truth.elevation_deg or [0.0] * len(truth.azimuth_deg)])
    found_deg = np.reshape([(source.azimuth_deg, source.elevation_deg) for source in scene.sources], (-1, 2))
    if array is not None and array.ambiguity == "cone":
        by_azimuth = False  # Only the angle from the line is known, whichever way the line stands.
    else:
        by_azimuth = truth.elevation_deg is None or (not with_elevation and bool(array and is_flat_and_level(array)))
    return Comparison(labelled_deg.astype(float), found_deg.astype(float), array, by_azimuth)


def _matches(
    truth: Truth,
    scene: SavedScene,
    comparison: Comparison,
    channels: Sequence[int] | None,
    tolerance_deg: float,
    with_pesq: bool,
) -> tuple[Match, ...]:
    pairs = comparison.pairs(tolerance_deg)
    errors_deg = comparison.errors_deg(comparison.labelled_deg)
    true_up_deg, found_up_deg = (
        comparison.folded_deg(side)[:, 1] for side in (comparison.labelled_deg, comparison.found_deg)
    )
    matches = []
    for label, azimuth_deg in enumerate(truth.azimuth_deg):
        true_deg = (azimuth_deg, truth.elevation_deg[label] if truth.elevation_deg else None)
        if label not in pairs:
            matches.append(Match(true_deg=true_deg))
            continue
        found = pairs[label]
        source = scene.sources[found]
        measures = _audio_measures(truth, label, source, scene.reference_mic, channels, with_pesq)
        if truth.elevation_deg and source.ambiguity != "cone":
            measures["elevation_error_deg"] = float(abs(true_up_deg[label] - found_up_deg[found]))
        measures["error_deg"] = float(errors_deg[label, found])
        matches.append(Match(true_deg=true_deg, found_id=source.id, found_deg=_direction_deg(source), **measures))
    false = (source for found, source in enumerate(scene.sources) if found not in pairs.values())
    return (*matches, *(Match(found_id=source.id, found_deg=_direction_deg(source)) for source in false))


def _direction_deg(source: SavedSource) -> tuple[float, float]:
    return source.azimuth_deg, source.elevation_deg


def _audio_measures(
    truth: Truth, label: int, source: SavedSource, mic: int, channels: Sequence[int] | None, with_pesq: bool
) -> dict[str, float | None]:
    if not truth.references or source.audio is None:
        return {}
    separated = read_audio(source.audio)
    estimate = _channel(source.audio, mic, separated, separated)
    reference = _channel(truth.references[label], mic, read_audio(truth.references[label]), separated)
    ratio_db = si_sdr_db(estimate, reference)
    measures: dict[str, float | None] = {"si_sdr_db": ratio_db}
    if truth.recording.is_file():
        channel = channels[mic] if channels and mic < len(channels) else mic
        unprocessed = _channel(truth.recording, channel, read_audio(truth.recording), separated)
        measures["si_sdr_gain_db"] = ratio_db - si_sdr_db(unprocessed, reference)
    if with_pesq:
        measures["pesq"] = pesq_mos(estimate, reference, separated.rate)
    return measures


def _channel(path: Path, channel: int, audio: Audio, separated: Audio) -> NDArray[np.float32]:
    """That channel of a file, or its only one, which must line up with the separated audio."""
    (length, channel_count), expected = audio.samples.shape, len(separated.samples)
    if (length, audio.rate) != (expected, separated.rate):
        raise InputError(
            f"{path}: It has {length} samples at {audio.rate} Hz; expected {expected} at {separated.rate} Hz, "
            "as the separated audio has."
        )
    if 1 < channel_count <= channel:
        raise InputError(f"{path}: It has {channel_count} channels; expected one, or one for each microphone.")
    if not np.isfinite(audio.samples).all():
        raise InputError(f"{path}: It has samples that are NaN or infinite; expected audio.")
    return audio.samples[:, min(channel, channel_count - 1)]


def _total(recordings: Sequence[RecordingScore], tolerance_deg: float, warnings: Sequence[str]) -> Score:
    matches = [match for recording in recordings for match in recording.matches]
    labelled = sum(match.true_deg is not None for match in matches)
    found = sum(match.found_id is not None for match in matches)
    matched = labelled + found - len(matches)
    averaged = ("error_deg", "elevation_error_deg", "si_sdr_db", "si_sdr_gain_db", "pesq")
    return Score(
        labelled=labelled,
        found=found,
        matched=matched,
        precision=matched / found if found else 1.0,
        recall=matched / labelled if labelled else 1.0,
        f=2 * matched / (labelled + found) if matches else 1.0,
        tolerance_deg=tolerance_deg,
        **{name: _mean(getattr(match, name) for match in matches) for name in averaged},
        warnings=tuple(warnings),
        recordings=tuple(recordings),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None
