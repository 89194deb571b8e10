"""Which slots hold speech. A talker leaks into the other slots' audio, where the voice detector hears it too."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Literal

import numpy as np

from barnowl.bridges.odas.engine import Voice
from barnowl.jobs.voice import LEAST_SURE_FRAMES, LIKELY, SURE, VoiceDetector

Category = Literal["speech", "nonspeech", "undefined"]

_SPEECH_LASTS_S = 3.0  # so that a talker stays one through a pause


class Categories:
    """A seat is speech if it has lately had a syllable's worth of frames that are surely speech. A frame counts only
    while its source sounds, and while no other speech is louder."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._detectors: dict[int, VoiceDetector] = {}
        self._sure_times_s: dict[int, deque[float]] = {}

    def of(self, voices: Mapping[int, Voice | None], time_s: float) -> dict[int, Category]:
        """From the next step's voices, by the ids of all the seats that are taken."""
        self._detectors = {seat: self._detectors.get(seat) or VoiceDetector(self._rate) for seat in voices}
        self._sure_times_s = {seat: self._sure_times_s.get(seat, deque(maxlen=LEAST_SURE_FRAMES)) for seat in voices}
        speaking = []
        for seat, voice in voices.items():
            if voice:
                sound = voice.sounds[-1]
                probabilities = self._detectors[seat].judge(sound)[1]
                if voice.source.active and (probabilities > LIKELY).any():
                    speaking.append((float(sound.var()), seat, np.count_nonzero(probabilities > SURE)))
        if speaking:
            _, loudest, sure_count = max(speaking)
            self._sure_times_s[loudest].extend([time_s] * sure_count)
        return {
            seat: "speech" if len(times_s) == times_s.maxlen and time_s - times_s[0] < _SPEECH_LASTS_S else "nonspeech"
            for seat, times_s in self._sure_times_s.items()
        }
