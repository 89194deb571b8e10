"""The offline driver, for a recording of any length: `separate`, `locate`, and `analyze`, which files go through too.

A method takes each window as a recording of its own. Its audio is put aside until all windows are done, and only then
is it decided which places are one source, which sources are real, and how they are numbered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.array import Array, check_array
from barnowl.conditioning.recording import Recording, condition, condition_window, noise_signals
from barnowl.conditioning.samples import Reader
from barnowl.conditioning.survey import Survey
from barnowl.errors import InputError
from barnowl.kernels.tensors import to_host
from barnowl.kernels.threads import thread_limit
from barnowl.methods.choice import find
from barnowl.methods.finding import Finding, Request, check_request, given_places
from barnowl.methods.path_watch import PathWatch
from barnowl.options import Options, Progress
from barnowl.results import Details, Scene, Segment
from barnowl.tracking.joining import History, joined, joined_toward
from barnowl.tracking.sightings import Sighting
from barnowl.tracking.splicing import Splice
from barnowl.tracking.walks import may_hold_walk, with_walks
from barnowl.tracking.windows import longest_uncut, own_span, windows_of

_SURVEY_SHARE, _SPLICING_SHARE = 0.03, 0.02  # of the work, for reports of progress

Samples = NDArray[np.float32]


class Store(Protocol):
    """Where separated audio goes. All of it is (sample, output)."""

    def put_aside(self, samples: Samples) -> Callable[[], Samples]:
        """Keep one window of one place. Nothing is fetched until everything has been put aside."""

    def assemble(
        self, source_id: int, runs: Iterable[tuple[int, Samples]], shape: tuple[int, int], rate: int
    ) -> Samples | None:
        """Make a source's audio from runs, each with its first sample. Returns it if it is in memory."""


class _MemoryStore:
    def put_aside(self, samples: Samples) -> Callable[[], Samples]:
        return lambda: samples

    def assemble(
        self, source_id: int, runs: Iterable[tuple[int, Samples]], shape: tuple[int, int], rate: int
    ) -> Samples:
        audio = np.zeros(shape, np.float32)
        for start, samples in runs:
            audio[start : start + len(samples)] = samples
        return audio


def separate(
    audio: ArrayLike,
    rate: int,
    array: Array,
    *,
    noise: ArrayLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """Find the sources in a recording, and give each one's direction and sound.

    Args:
        audio: (sample, channel), of any length. Integers are scaled to ±1.
        rate: Samples per second.
        array: The array that made the recording.
        noise: A sample of the robot's own noise, laid out like `audio` and at the same rate.
        progress: Called with the name of the current step and the share of the work done.
        options: The fields of `barnowl.Options`.

    Raises:
        InputError: The audio, the array or an option is unusable.
    """
    return _in_memory(audio, rate, array, options, _MemoryStore(), noise, progress)


def locate(
    audio: ArrayLike,
    rate: int,
    array: Array,
    *,
    noise: ArrayLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """As `separate`, but faster, and each source's `audio` is None."""
    return _in_memory(audio, rate, array, options, None, noise, progress)


def _in_memory(
    audio: ArrayLike,
    rate: int,
    array: Array,
    keywords: dict[str, Any],
    store: Store | None,
    noise: ArrayLike | None,
    progress: Progress | None,
) -> Scene:
    options = Options.from_keywords(keywords)
    check_array(array)
    return analyze(Reader.of(audio, rate, array), array, options, store, noise, progress)


def analyze(
    reader: Reader,
    array: Array,
    options: Options,
    store: Store | None,
    noise: ArrayLike | None,
    progress: Progress | None,
) -> Scene:
    """Separate into the store, or without one, locate."""
    check_request(array, options, noise)
    if progress is not None and not callable(progress):
        raise InputError(f"progress is {progress!r}; expected a function of the step's name and the share done.")
    if options.details and reader.sample_count > (most := longest_uncut(array.mic_count, reader.rate)):
        raise InputError(
            f"Details are kept for at most {most / reader.rate:.3g} s of {array.mic_count} microphones at "
            f"{reader.rate} Hz, and the audio has {reader.sample_count / reader.rate:.4g} s. "
            "Cut out the part of interest, or leave `details` out."
        )
    with thread_limit(options.threads):
        return _Analysis(reader, array, options, store, noise, progress).scene()


@dataclass
class _Heard:
    """What one pass over the windows finds."""

    sightings: list[Sighting] = field(default_factory=list)
    watch: PathWatch = field(default_factory=PathWatch)
    energy: float = 0.0
    details: Details | None = None


class _Analysis:
    def __init__(
        self,
        reader: Reader,
        array: Array,
        options: Options,
        store: Store | None,
        noise: ArrayLike | None,
        progress: Progress | None,
    ) -> None:
        self._reader, self._array, self._options, self._store, self._progress = reader, array, options, store, progress
        self._rate, self._symmetry, self._share_done = reader.rate, array.response.symmetry, 0.0
        self._windows = windows_of(reader.sample_count, array.mic_count, reader.rate)
        self._recordings: Callable[[], Iterable[Recording]]
        if len(self._windows) == 1:
            whole = condition(reader.read(0, reader.sample_count), reader.rate, array, noise)
            self._recordings = lambda: [whole]
            self._reference_mic, self._warnings = whole.mics[0] if whole.mics else 0, whole.warnings
        else:
            survey = Survey.of(reader, array, lambda share: self._report("Checking", _SURVEY_SHARE * share))
            own_noise = None if noise is None else noise_signals(noise, reader.rate, array, survey.loudest or np.inf)
            self._recordings = lambda: self._conditioned(survey, own_noise)
            self._reference_mic, self._warnings = survey.reference_mic, survey.warnings

    def scene(self) -> Scene:
        heard, histories = self._histories()
        splices = [Splice(history, self._windows, self._rate) for history in histories]
        order = sorted(range(len(splices)), key=lambda k: -splices[k].energy)
        shape = self._reader.sample_count, self._array.mic_count if self._options.all_channels else 1
        sources = []
        for source_id, splice in enumerate((splices[k] for k in order), start=1):
            self._report("Joining", 1 - _SPLICING_SHARE * (1 - source_id / (len(order) + 1)))
            source = splice.source(source_id, heard.energy, self._symmetry)
            audio = self._store.assemble(source_id, splice.audio(), shape, self._rate) if self._store else None
            sources.append(replace(source, audio=audio if audio is None or self._options.all_channels else audio[:, 0]))
        details = heard.details and replace(
            heard.details, masks=_masks_of([histories[k] for k in order], heard.details)
        )
        self._report("Done", 1.0)
        return Scene(
            sources=tuple(sources),
            array=self._array.name,
            options=self._options,
            sample_rate=self._rate,
            duration_s=self._reader.sample_count / self._rate,
            reference_mic=self._reference_mic,
            warnings=self._warnings,
            details=details,
        )

    def _histories(self) -> tuple[_Heard, list[History]]:
        """The sources. `count` holds for the whole recording, so a window may have fewer."""
        count, window_count = self._options.count, len(self._windows)
        if (given := given_places(self._options, self._array)) is not None:
            heard = self._hear(self._options)
            return heard, [
                h.without_forced_segments() for h in joined_toward(heard.sightings, given[:, :3], self._symmetry)
            ]
        heard = self._hear(self._options if window_count == 1 else replace(self._options, count=None))
        histories = self._joined(heard)
        if count is None:
            return heard, [history for history in histories if history.is_credible(window_count)]
        if len(histories) < count and window_count > 1:
            heard = self._hear(self._options)
            return heard, [history.without_forced_segments() for history in self._joined(heard)[:count]]
        if left_out := sum(history.is_credible(window_count) for history in histories[count:]):
            self._warnings += (
                f"Sound came from {count + left_out} or more places, and count is {count}, so the rest was left out. "
                "A talker who moves while silent counts twice.",
            )
        return heard, histories[:count]

    def _joined(self, heard: _Heard) -> list[History]:
        """Those with the most evidence first."""
        histories = joined(with_walks(heard.sightings, heard.watch.paths(), self._symmetry), self._symmetry)
        return sorted(histories, key=lambda history: -history.evidence)

    def _conditioned(self, survey: Survey, noise: Samples | None) -> Iterator[Recording]:
        for window in self._windows:
            signals = self._reader.signals(*window, self._array)
            recording = condition_window(signals, self._rate, self._array, survey.mics(*window))
            yield recording if noise is None else recording.with_noise(noise)

    def _hear(self, options: Options) -> _Heard:
        heard, before = _Heard(), list[Sighting]()
        follows_walks = options.method == "auto" and options.count is None and options.toward_deg is None
        for index, recording in enumerate(self._recordings()):
            found = self._hear_window(index, recording, options, heard) if recording.is_usable else []
            if follows_walks and found and may_hold_walk(before + found, self._symmetry):
                heard.watch.follow(recording, self._windows[index].start)
            heard.sightings += found
            before = found
        return heard

    def _hear_window(self, index: int, recording: Recording, options: Options, heard: _Heard) -> list[Sighting]:
        def report(step: str, share: float) -> None:
            done = (index + share) / len(self._windows)
            self._report(step, _SURVEY_SHARE + (1 - _SURVEY_SHARE - _SPLICING_SHARE) * done)

        request = Request(recording=recording, options=options, with_audio=self._store is not None, progress=report)
        finding, start = find(request), self._windows[index].start
        power = np.square(to_host(recording.signals[0, :]), dtype=np.float64) * recording.level**2
        first, end = own_span(self._windows, index)
        heard.energy += float(power[first - start : end - start].sum())
        self._warnings += tuple(warning for warning in finding.warnings if warning not in self._warnings)
        heard.details, start_s = finding.details, start / self._rate
        return [
            Sighting(
                window=index,
                row=row,
                direction=place[:3],
                confidence=float(np.clip(finding.confidence[row], 0, 1)),
                ambiguity=finding.ambiguities[row] if finding.ambiguities else recording.array.ambiguity,
                energy=float(finding.power_shares[row] * power.sum()),
                segments=tuple(Segment(start_s + s.start_s, start_s + s.end_s) for s in finding.segments[row]),
                audio=self._store.put_aside(self._audio_of(finding, row, recording)) if self._store else None,
            )
            for row, place in enumerate(finding.places)
        ]

    def _audio_of(self, finding: Finding, row: int, recording: Recording) -> Samples:
        """(sample, output) at the input's level."""
        assert finding.audio is not None
        samples: Samples = to_host(finding.audio[row, ...]).T * np.float32(recording.level)
        if not self._options.all_channels:
            return samples[:, :1]
        everywhere = np.zeros((recording.sample_count, self._array.mic_count), np.float32)
        everywhere[:, recording.mics] = samples
        return everywhere

    def _report(self, step: str, share_done: float) -> None:
        self._share_done = max(self._share_done, share_done)
        if self._progress:
            self._progress(step, self._share_done)


def _masks_of(histories: list[History], details: Details) -> Samples:
    """(source, frame, freq), from the masks of the places of the only window."""
    masks = np.zeros((len(histories), *details.masks.shape[1:]), np.float32)
    for mask, history in zip(masks, histories, strict=True):
        for sighting, _ in history.sightings:
            frames = slice(*np.searchsorted(details.times_s, [sighting.from_s, sighting.until_s]))
            mask[frames] += details.masks[sighting.row, frames]
    return masks
