import sys

import numpy as np
import pytest
from models import needs_voice
from rendering import speech
from sounds import RATE, rush
from talking import whine

from barnowl import InputError
from barnowl.jobs.voice import VoiceDetector, voice_model


@needs_voice
@pytest.mark.parametrize(("rate", "gain"), [(8_000, 1), (16_000, 1e-3), (44_100, 1), (48_000, 1e4)])
def test_speech_is_heard_at_any_rate_and_level(rate, gain):
    assert np.median(VoiceDetector(rate).judge(speech(0, 1.0, rate) * gain)[1]) > 0.9


@needs_voice
@pytest.mark.parametrize("sound", [rush(2.0, 0), whine(2.0), np.zeros(RATE), []], ids=["fan", "servo", "zero", "none"])
def test_other_sounds_are_not(sound):
    assert VoiceDetector(RATE).judge(sound)[1].max(initial=0) < 0.5


@needs_voice
def test_the_sizes_of_the_pieces_do_not_matter():
    sound = speech(2, 1.5, 48_000)
    _, whole = VoiceDetector(48_000).judge(sound, last=True)
    detector = VoiceDetector(48_000)
    parts = [detector.judge(piece[:, None])[1] for piece in np.split(sound, [0, 1, 700, 701, 30_000])]
    assert np.concatenate([*parts, detector.judge([], last=True)[1]]) == pytest.approx(whole, abs=1e-3)


def test_a_missing_extra_is_named(monkeypatch):
    voice_model.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"\.\[voice\]"):
        VoiceDetector(RATE)
