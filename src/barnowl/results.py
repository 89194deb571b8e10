"""Frozen results. Arrays inside them are read-only."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from barnowl.backdrop import Backdrop
from barnowl.options import Options

Ambiguity = Literal["none", "mirror", "cone", "front-back"]
Frame = Literal["array", "robot", "world"]


class _ReadOnlyArrays:
    def __post_init__(self: Any) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                view = value.view()
                view.flags.writeable = False
                object.__setattr__(self, name, view)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling and copying make arrays writeable."""
        self.__dict__.update(state)
        self.__post_init__()


@dataclass(frozen=True)
class Segment:
    """A stretch of time in which a source sounds."""

    start_s: float
    end_s: float


@dataclass(frozen=True)
class TrackPoint:
    """Where a source is at one moment."""

    time_s: float
    azimuth_deg: float
    elevation_deg: float


@dataclass(frozen=True, kw_only=True)
class Utterance:
    """What one source said between two pauses, and where it was meanwhile."""

    source_id: int
    start_s: float
    end_s: float
    azimuth_deg: float
    elevation_deg: float
    text: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Source(_ReadOnlyArrays):
    """One source of sound.

    Attributes:
        id: Counted from 1, loudest first.
        azimuth_deg: Counter-clockwise from +x, in (-180, 180]. For a source that moves, a central point of its way.
        elevation_deg: Up from the xy-plane.
        level_db: Its power relative to the mixture's.
        confidence: From 0 to 1; it ranks the evidence and is not a probability.
        ambiguity: What the array cannot tell from this direction: its "mirror" image in a flat array, the "cone"
            round a line, a head's "front-back", or "none".
        segments: When it sounds.
        track: Where it is while it sounds, in order of time.
        audio: float32 (sample,) as the reference microphone heard it, or (sample, mic) with `all_channels`.
            None from `locate`.
        is_speech: Whether the voice detector heard it speak. None unless the scene was transcribed.
    """

    id: int
    azimuth_deg: float
    elevation_deg: float
    level_db: float
    confidence: float
    ambiguity: Ambiguity
    segments: tuple[Segment, ...]
    track: tuple[TrackPoint, ...] = field(default=(), repr=False)
    audio: NDArray[np.float32] | None = field(default=None, repr=False)
    is_speech: bool | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Details(_ReadOnlyArrays):
    """The method's working, for researchers.

    Attributes:
        masks: (source, frame, freq) posteriors in the order of `Scene.sources`; the rest of each point is noise.
        times_s: (frame,) centres of the frames.
        frequencies_hz: (freq,).
        spectrum: (direction,) the MUSIC spectrum of the chosen L, or the votes of "auto".
        spectrum_directions_deg: (direction, 2) azimuth and elevation.
        subspace_size: The L that the ELBO chose; None for "auto".
        elbo: (L,) the evidence lower bound for L = 1, 2, ...; None for "auto".
    """

    masks: NDArray[np.float32] = field(repr=False)
    times_s: NDArray[np.float64] = field(repr=False)
    frequencies_hz: NDArray[np.float64] = field(repr=False)
    spectrum: NDArray[np.float64] = field(repr=False)
    spectrum_directions_deg: NDArray[np.float64] = field(repr=False)
    subspace_size: int | None = None
    elbo: NDArray[np.float64] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """Everything found in one recording.

    Attributes:
        sources: Loudest first; empty when there is only noise.
        array: The array's name.
        frame: The frame of the directions.
        reference_mic: The first working microphone, counted from 0 in the array's order.
        details: Present when asked for with `details=True`, unless the recording is silent.
        utterances: Who said what, in order of their starts. Empty unless the scene was transcribed.
        backdrop: What its display in Jupyter shows beside the sources.
    """

    sources: tuple[Source, ...]
    array: str
    options: Options
    sample_rate: int
    duration_s: float
    reference_mic: int
    warnings: tuple[str, ...] = ()
    frame: Frame = "array"
    details: Details | None = None
    utterances: tuple[Utterance, ...] = ()
    backdrop: Backdrop | None = field(default=None, repr=False)

    @property
    def method(self) -> str:
        return self.options.method

    def _repr_html_(self) -> str:
        from barnowl.view.report import notebook_html

        return notebook_html(self, self.backdrop)


@dataclass(frozen=True, kw_only=True, eq=False)
class TrackedSource(_ReadOnlyArrays):
    """A source at one moment of a stream. Directions, `confidence` and `ambiguity` are as in `Source`.

    Attributes:
        id: Counted from 1 in order of appearance. A source that returns has its old id.
        level_db: Its power relative to the mixture's, over the last second or so.
        active: Whether it sounds now.
        start_sample: Where in the input `audio` begins.
        audio: The next piece of its sound, float32 (sample,) or (sample, mic). None with `audio=False`.
        linear_audio: The same piece through the filter "mvdr", (sample,), from a stream with `linear_too`.
    """

    id: int
    azimuth_deg: float
    elevation_deg: float
    level_db: float
    confidence: float
    ambiguity: Ambiguity
    active: bool
    start_sample: int
    audio: NDArray[np.float32] | None = field(default=None, repr=False)
    linear_audio: NDArray[np.float32] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.audio is not None or self.linear_audio is not None:  # a stream makes one for each track and hop
            super().__post_init__()

    def _starting_at(self, start_sample: int) -> TrackedSource:
        """`dataclasses.replace`, in a fifth of the time."""
        later = object.__new__(TrackedSource)
        vars(later).update(vars(self), start_sample=start_sample)
        return later


@dataclass(frozen=True)
class Event:
    """A source appears or returns, starts to sound, stops, or leaves `Update.sources`."""

    kind: Literal["appear", "start", "stop", "leave"]
    id: int
    time_s: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Update:
    """What a stream knows after one more hop.

    Attributes:
        time_s: On the input's clock, the end of this update's audio.
        sources: The tracks present now, in order of id.
        events: What changed since the last update.
        frame: "world" while the robot gives its orientation.
        reference_mic: The first working microphone.
        warnings: Those that are new with this update.
    """

    time_s: float
    sources: tuple[TrackedSource, ...]
    events: tuple[Event, ...] = ()
    frame: Frame = "array"
    reference_mic: int = 0
    warnings: tuple[str, ...] = ()
