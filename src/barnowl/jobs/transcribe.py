"""Who said what in a scene."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from barnowl.errors import InputError
from barnowl.jobs.phrases import Phrase, Phrases
from barnowl.jobs.recognition import Recognition, RecognizerChoice, load_recognizer
from barnowl.jobs.rehearing import counterparts, directions_of, samples_during
from barnowl.jobs.whisper import DEFAULT_MODEL
from barnowl.options import Progress
from barnowl.results import Scene, Source, TrackedSource, TrackPoint, Utterance

_MARGIN_S = 1.0  # round a source's segments; no phrase reaches further, so the rest is not read
_LONGEST_PIECE_S = 5


def transcribe(
    scene: Scene,
    recognizer: RecognizerChoice = DEFAULT_MODEL,
    *,
    language: str | None = None,
    audio_from: Scene | None = None,
    progress: Progress | None = None,
) -> Scene:
    """The scene with its `utterances`, and with `is_speech` for each source. Only speech reaches the recognizer.

    Args:
        scene: From `separate` or `separate_file`. Its audio is read a few seconds at a time.
        recognizer: The name or folder of a Whisper model, or a function from float32 (sample,) at 16 kHz, under
            30 s, to text. Where it raises, the utterance has an empty text, and the scene a warning.
        language: For Whisper, such as "en". By default it is detected in each utterance.
        audio_from: Another separation of the same recording, for the recognizer to hear. That with `filter="mvdr"`
            and `dereverberate=True` gives the fewest errors. A source that it lacks is heard as `scene` has it.
        progress: Called with the current step and the share of the work done.
    """
    heard = scene if audio_from is None else audio_from
    _check_scenes(scene, heard)
    recognition = Recognition(load_recognizer(recognizer, language, scene.options.threads))
    matches = counterparts(directions_of(scene.sources), directions_of(heard.sources))
    utterances: list[Utterance] = []
    speakers: set[int] = set()
    for done, (source, match) in enumerate(zip(scene.sources, matches, strict=True)):
        clearest = source if match is None else heard.sources[match]
        for phrase in _phrases(source, scene.sample_rate):
            span_s = phrase.utterance.start_s, phrase.utterance.end_s
            if progress:
                progress("Transcribing", (done + span_s[0] / scene.duration_s) / len(scene.sources))
            rehear = partial(samples_during, clearest, heard.sample_rate, *span_s)
            utterances += recognition.utterances(replace(phrase, rehear=rehear))
            speakers.add(source.id)
    return with_transcript(scene, utterances, speakers, recognition.warnings())


def _check_scenes(scene: Scene, heard: Scene) -> None:
    for given in (scene, heard):
        if not isinstance(given, Scene):
            raise InputError(f"The scene is of the type {type(given).__name__}; expected the result of separate.")
        if any(source.audio is None for source in given.sources):
            raise InputError("The scene has no audio to transcribe. Use separate, not locate.")
    if heard.duration_s != scene.duration_s:
        raise InputError(
            f"audio_from lasts {heard.duration_s:g} s and the scene {scene.duration_s:g} s; "
            "expected two separations of one recording."
        )


def with_transcript(
    scene: Scene, utterances: Iterable[Utterance], speakers: set[int], warnings: tuple[str, ...]
) -> Scene:
    """The scene with these utterances in order, and with the sources of these ids labelled as speech."""
    return replace(
        scene,
        sources=tuple(replace(source, is_speech=source.id in speakers) for source in scene.sources),
        utterances=tuple(sorted(utterances, key=lambda utterance: (utterance.start_s, utterance.source_id))),
        warnings=(*scene.warnings, *warnings),
    )


def _phrases(source: Source, rate: int) -> Iterator[Phrase]:
    phrases = Phrases(rate)
    for piece in _pieces(source, rate):
        yield from phrases.push(piece)
    yield from phrases.flush()


def _pieces(source: Source, rate: int) -> Iterator[TrackedSource]:
    """The source as a stream would give it: audio in or near its segments, cut wherever anything about it changes."""
    assert source.audio is not None
    track = source.track or (TrackPoint(0.0, source.azimuth_deg, source.elevation_deg),)
    moves = np.rint([point.time_s * rate for point in track])
    spans = np.rint([(segment.start_s * rate, segment.end_s * rate) for segment in source.segments]).reshape(-1, 2)
    near = spans + np.rint([-_MARGIN_S * rate, _MARGIN_S * rate])
    length = len(source.audio)
    cuts = np.concatenate([moves, spans.ravel(), near.ravel(), np.arange(0, length, _LONGEST_PIECE_S * rate)])
    for start, end in pairwise([*np.unique(cuts.clip(0, length)).astype(int).tolist(), length]):
        if start < end and _covers(near, start):
            point = track[max(int(np.searchsorted(moves, start, "right")) - 1, 0)]
            yield TrackedSource(
                id=source.id,
                azimuth_deg=point.azimuth_deg,
                elevation_deg=point.elevation_deg,
                level_db=source.level_db,
                confidence=source.confidence,
                ambiguity=source.ambiguity,
                active=_covers(spans, start),
                start_sample=start,
                audio=source.audio[start:end],
            )


def _covers(spans: np.ndarray[tuple[int, ...], np.dtype[np.float64]], sample: int) -> bool:
    """Whether one of the (span, 2), which are in order, holds this sample."""
    return bool(np.searchsorted(spans[:, 0], sample, "right") > np.searchsorted(spans[:, 1], sample, "right"))
