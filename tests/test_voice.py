import sys

import numpy as np
import pytest
from rendering import speech
from sounds import RATE, rush
from talking import whine

from barnowl import InputError
from barnowl.jobs.voice import VoiceDetector, voice_model


@pytest.mark.parametrize(("rate", "gain"), [(8_000, 1), (16_000, 1e-3), (44_100, 1), (48_000, 1e4)])
def test_speech_is_heard_at_any_rate_and_level(rate, gain):
    assert VoiceDetector(rate).push(speech(0, 1.0, rate) * gain) > 0.9


@pytest.mark.parametrize("sound", [rush(2.0, 0), whine(2.0), np.zeros(RATE), []], ids=["fan", "servo", "zero", "none"])
def test_other_sounds_are_not(sound):
    assert 0 <= VoiceDetector(RATE).push(sound) < 0.5


def test_the_probability_spans_a_breath_and_then_falls():
    detector = VoiceDetector(RATE)
    detector.push(speech(1, 1.0))
    assert detector.push(np.zeros(RATE // 4)) > 0.5 > detector.push(np.zeros(RATE))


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
