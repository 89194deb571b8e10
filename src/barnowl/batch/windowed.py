"""A recording as conditioned windows, which can be gone through more than once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from barnowl.arrays.array import Array
from barnowl.batch.meter import Meter
from barnowl.batch.store import Samples
from barnowl.conditioning.own_voice import OwnVoice, audible_playback
from barnowl.conditioning.recording import Recording, condition, condition_window, noise_signals
from barnowl.conditioning.rotation import unrolled
from barnowl.conditioning.samples import Reader, as_samples, layout_warnings
from barnowl.conditioning.survey import Survey
from barnowl.tracking.windows import windows_of


class Windowed:
    """
    Attributes:
        windows: Their spans, in samples.
        recordings: Gives each one's conditioned sound.
        own_voice: Knows what was cancelled in the latest one, if there is a playback.
    """

    def __init__(
        self, reader: Reader, array: Array, noise: ArrayLike | None, playback: Reader | None, meter: Meter
    ) -> None:
        reader, warnings = unrolled(reader, array)
        warnings += reader.warnings + layout_warnings(as_samples(reader.read(0, 1)).shape[1], array)
        playback = audible_playback(reader, array, playback)
        self._reader, self.array, self.rate = reader, array, reader.rate
        self.windows = windows_of(reader.sample_count, array.mic_count, reader.rate)
        self.recordings: Callable[[], Iterable[Recording]]
        self.own_voice: OwnVoice | None = None
        if len(self.windows) == 1 and playback is None:
            whole = condition(reader.read(0, reader.sample_count), reader.rate, array, noise)
            self.recordings = lambda: [whole]
            self.reference_mic, self.warnings = whole.mics[0] if whole.mics else 0, warnings + whole.warnings
        else:
            survey = Survey.of(reader, array, meter.surveying)
            own_noise = None if noise is None else noise_signals(noise, reader.rate, array, survey.loudest or np.inf)
            self.own_voice = OwnVoice(reader, playback, array, survey.loudest or 1.0) if playback else None
            self.recordings = lambda: self._conditioned(survey, own_noise)
            self.reference_mic, self.warnings = survey.reference_mic, warnings + survey.warnings

    def _conditioned(self, survey: Survey, noise: Samples | None) -> Iterator[Recording]:
        as_heard = (self._reader.signals(*window, self.array) for window in self.windows)
        all_signals = self.own_voice.removed_from(self.windows) if self.own_voice else as_heard
        for window, signals in zip(self.windows, all_signals, strict=True):
            recording = condition_window(signals, self.rate, self.array, survey.mics(*window))
            yield recording if noise is None else recording.with_noise(noise)
