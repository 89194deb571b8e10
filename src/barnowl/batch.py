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
from barnowl.arrays.directions import angles_deg, unit_vectors
from barnowl.arrays.sketch import sketch_of
from barnowl.backdrop import Backdrop
from barnowl.conditioning.channels import on_every_mic
from barnowl.conditioning.one_microphone import microphone_pieces
from barnowl.conditioning.own_voice import OwnVoice, audible_playback
from barnowl.conditioning.recording import Recording, condition, condition_window, noise_signals
from barnowl.conditioning.reference import playback_reader
from barnowl.conditioning.rotation import unrolled
from barnowl.conditioning.samples import Reader, as_samples, layout_warnings
from barnowl.conditioning.survey import Survey
from barnowl.errors import InputError
from barnowl.kernels.tensors import to_host
from barnowl.kernels.threads import thread_limit
from barnowl.methods.choice import find
from barnowl.methods.finding import Finding, Request, check_request, given_places
from barnowl.methods.on_gpu import check_gpu_request, device_queue
from barnowl.methods.path_watch import PathWatch
from barnowl.options import MOST_SOURCES, Options, Progress
from barnowl.results import Ambiguity, Details, Scene, Segment, Source, TrackPoint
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
    playback: ArrayLike | None = None,
    playback_rate: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """Find the sources in a recording, and give each one's direction and sound.

    Args:
        audio: (sample, channel), of any length. Integers are scaled to ±1.
        rate: Samples per second.
        array: The array that made the recording.
        noise: A sample of the robot's own noise, laid out like `audio` and at the same rate.
        playback: What the robot's loudspeaker played from the recording's start on, to be cancelled: mono or stereo,
            of any length. By default, the array's loopback channels.
        playback_rate: Its rate, if that is another.
        progress: Called with the name of the current step and the share of the work done.
        options: The fields of `barnowl.Options`.

    Raises:
        InputError: The audio, the array or an option is unusable.
    """
    played = given_playback(playback, playback_rate, rate)
    return _in_memory(audio, rate, array, options, _MemoryStore(), noise, played, progress)


def locate(
    audio: ArrayLike,
    rate: int,
    array: Array,
    *,
    noise: ArrayLike | None = None,
    playback: ArrayLike | None = None,
    playback_rate: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scene:
    """As `separate`, but faster, and each source's `audio` is None."""
    return _in_memory(audio, rate, array, options, None, noise, given_playback(playback, playback_rate, rate), progress)


def given_playback(playback: ArrayLike | None, playback_rate: int | None, rate: int) -> Reader | None:
    """From a user's keywords, for a recording at this rate."""
    if playback is None and playback_rate is not None:
        raise InputError("playback_rate is given without samples for playback. Leave it out.")
    return None if playback is None else playback_reader(playback, rate if playback_rate is None else playback_rate)


def _in_memory(
    audio: ArrayLike,
    rate: int,
    array: Array,
    keywords: dict[str, Any],
    store: Store | None,
    noise: ArrayLike | None,
    playback: Reader | None,
    progress: Progress | None,
) -> Scene:
    options = Options.from_keywords(keywords)
    check_array(array)
    reader = Reader.of(audio, rate, array)
    scene = analyze(reader, array, options, store, noise, playback, progress)
    mixture = np.concatenate(list(microphone_pieces(reader, array, scene.reference_mic))) if store else None
    return replace(scene, backdrop=Backdrop(sketch_of(array), mixture))


def analyze(
    reader: Reader,
    array: Array,
    options: Options,
    store: Store | None,
    noise: ArrayLike | None,
    playback: Reader | None,
    progress: Progress | None,
) -> Scene:
    """Separate into the store, or without one, locate."""
    check_request(array, options, noise)
    check_gpu_request(array, options)
    if progress is not None and not callable(progress):
        raise InputError(f"progress is {progress!r}; expected a function of the step's name and the share done.")
    if options.details and reader.sample_count > (most := longest_uncut(array.mic_count, reader.rate)):
        raise InputError(
            f"Details are kept for at most {most / reader.rate:.3g} s of {array.mic_count} microphones at "
            f"{reader.rate} Hz, and the audio has {reader.sample_count / reader.rate:.4g} s. "
            "Cut out the part of interest, or leave `details` out."
        )
    with thread_limit(options.threads), device_queue(options):
        return _Analysis(reader, array, options, store, noise, playback, progress).scene()


@dataclass
class _Heard:
    """What one pass over the windows finds."""

    sightings: list[Sighting] = field(default_factory=list)
    watch: PathWatch = field(default_factory=PathWatch)
    arrays: dict[Ambiguity, Array] = field(default_factory=dict)  # the working microphones, by what they left open
    energy: float = 0.0
    has_own_voice: bool = False
    details: Details | None = None

    def is_covered(self, sighting: Sighting) -> bool:
        return bool(self.arrays[sighting.ambiguity].covers(sighting.direction, sighting.ambiguity)[0])


class _Analysis:
    def __init__(
        self,
        reader: Reader,
        array: Array,
        options: Options,
        store: Store | None,
        noise: ArrayLike | None,
        playback: Reader | None,
        progress: Progress | None,
    ) -> None:
        reader, warnings = unrolled(reader, array)
        warnings += reader.warnings + layout_warnings(as_samples(reader.read(0, 1)).shape[1], array)
        playback = audible_playback(reader, array, playback)
        self._reader, self._array, self._options, self._store, self._progress = reader, array, options, store, progress
        self._rate, self._symmetry, self._share_done = reader.rate, array.response.symmetry, 0.0
        self._windows = windows_of(reader.sample_count, array.mic_count, reader.rate)
        self._recordings: Callable[[], Iterable[Recording]]
        self._own_voice: OwnVoice | None = None
        if len(self._windows) == 1 and playback is None:
            whole = condition(reader.read(0, reader.sample_count), reader.rate, array, noise)
            self._recordings = lambda: [whole]
            self._reference_mic, self._warnings = whole.mics[0] if whole.mics else 0, warnings + whole.warnings
        else:
            survey = Survey.of(reader, array, lambda share: self._report("Checking", _SURVEY_SHARE * share))
            own_noise = None if noise is None else noise_signals(noise, reader.rate, array, survey.loudest or np.inf)
            self._own_voice = OwnVoice(reader, playback, array, survey.loudest or 1.0) if playback else None
            self._recordings = lambda: self._conditioned(survey, own_noise)
            self._reference_mic, self._warnings = survey.reference_mic, warnings + survey.warnings

    def scene(self) -> Scene:
        heard, histories = self._histories()
        splices = [Splice(history, self._windows, self._rate) for history in histories]
        order = sorted(range(len(splices)), key=lambda k: -splices[k].energy)
        shape = self._reader.sample_count, self._array.mic_count if self._options.all_channels else 1
        sources = []
        for source_id, splice in enumerate((splices[k] for k in order), start=1):
            self._report("Joining", 1 - _SPLICING_SHARE * (1 - source_id / (len(order) + 1)))
            source = splice.source(source_id, heard.energy, self._symmetry)
            source = _on_covered_side(source, heard.arrays[source.ambiguity])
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
            warnings=self._warnings + (self._own_voice.warnings if self._own_voice else ()),
            frame=self._array.frame,
            details=details,
        )

    def _histories(self) -> tuple[_Heard, list[History]]:
        """The sources in the array's sectors. `count` holds for the whole recording, so a window may have fewer."""
        count, window_count = self._options.count, len(self._windows)
        if (given := given_places(self._options, self._array)) is not None:
            heard = self._hear(self._options)
            return heard, [
                h.without_forced_segments() for h in joined_toward(heard.sightings, given[:, :3], self._symmetry)
            ]
        is_count_local = window_count == 1 and not self._array.sectors and not self._own_voice
        is_told = is_count_local or self._options.needs_count
        heard = self._hear(self._options if is_told else replace(self._options, count=None))
        histories, outside = self._joined(heard)
        if count is None:
            return heard, [history for history in histories if history.is_credible(window_count)]
        if len(histories) < count and not is_count_local:
            in_all = count + sum(history.is_credible(window_count) for history in outside) + heard.has_own_voice
            heard = self._hear(replace(self._options, count=min(in_all, MOST_SOURCES)))
            return heard, [history.without_forced_segments() for history in self._joined(heard)[0][:count]]
        if left_out := sum(history.is_credible(window_count) for history in histories[count:]):
            self._warnings += (
                f"Sound came from {count + left_out} or more places, and count is {count}, so the rest was left out. "
                "A talker who moves while silent counts twice.",
            )
        return heard, histories[:count]

    def _joined(self, heard: _Heard) -> tuple[list[History], list[History]]:
        """Those that are ever within the array's sectors, with the most evidence first, and the others."""
        histories = joined(with_walks(heard.sightings, heard.watch.paths(), self._symmetry), self._symmetry)
        inside = [h for h in histories if any(heard.is_covered(sighting) for sighting, _ in h.sightings)]
        return sorted(inside, key=lambda history: -history.evidence), [h for h in histories if h not in inside]

    def _conditioned(self, survey: Survey, noise: Samples | None) -> Iterator[Recording]:
        as_heard = (self._reader.signals(*window, self._array) for window in self._windows)
        all_signals = self._own_voice.removed_from(self._windows) if self._own_voice else as_heard
        for window, signals in zip(self._windows, all_signals, strict=True):
            recording = condition_window(signals, self._rate, self._array, survey.mics(*window))
            yield recording if noise is None else recording.with_noise(noise)

    def _hear(self, options: Options) -> _Heard:
        heard, before = _Heard(), list[Sighting]()
        follows_walks = options.method == "auto" and options.count is None and options.toward_deg is None
        for index, recording in enumerate(self._recordings()):
            found = self._hear_window(index, recording, options, heard) if recording.is_usable else []
            if self._own_voice and options.toward_deg is None:
                others = [s for s in found if not self._own_voice.explains(s.direction, s.energy, s.segments)]
                heard.has_own_voice, found = heard.has_own_voice or len(others) < len(found), others
            if follows_walks and found and may_hold_walk(before + found, self._symmetry):
                heard.watch.follow(recording, self._windows[index].start)
            heard.sightings += found
            heard.arrays |= {sighting.ambiguity: recording.array for sighting in found}
            before = found
        return heard

    def _hear_window(self, index: int, recording: Recording, options: Options, heard: _Heard) -> list[Sighting]:
        def report(step: str, share: float) -> None:
            done = (index + share) / len(self._windows)
            self._report(step, _SURVEY_SHARE + (1 - _SURVEY_SHARE - _SPLICING_SHARE) * done)

        placed = recording.on_gpu() if options.gpu else recording
        request = Request(recording=placed, options=options, with_audio=self._store is not None, progress=report)
        finding, start = find(request), self._windows[index].start
        power = np.square(recording.signals[0, :], dtype=np.float64) * recording.level**2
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
                ambiguity=finding.ambiguities[row] if finding.ambiguities else recording.array.untested_ambiguity,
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
        if self._options.all_channels:
            return on_every_mic(samples, recording.mics, self._array.mic_count)
        return samples[:, :1]

    def _report(self, step: str, share_done: float) -> None:
        self._share_done = max(self._share_done, share_done)
        if self._progress:
            self._progress(step, self._share_done)


def _on_covered_side(source: Source, array: Array) -> Source:
    if not array.sectors:
        return source
    angles = np.array(
        [(source.azimuth_deg, source.elevation_deg), *((p.azimuth_deg, p.elevation_deg) for p in source.track)]
    )
    sides = array.on_covered_side(unit_vectors(*angles.T), source.ambiguity)
    (azimuth_deg, elevation_deg), *others = angles_deg(sides).tolist()
    track = tuple(TrackPoint(point.time_s, *other) for point, other in zip(source.track, others, strict=True))
    return replace(source, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg, track=track)


def _masks_of(histories: list[History], details: Details) -> Samples:
    """(source, frame, freq), from the masks of the places of the only window."""
    masks = np.zeros((len(histories), *details.masks.shape[1:]), np.float32)
    for mask, history in zip(masks, histories, strict=True):
        for sighting, _ in history.sightings:
            frames = slice(*np.searchsorted(details.times_s, [sighting.from_s, sighting.until_s]))
            mask[frames] += details.masks[sighting.row, frames]
    return masks
