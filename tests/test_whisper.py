"""With the real model, which is downloaded once."""

import re
import sys

import numpy as np
import pytest
from models import absent, needs_whisper
from rendering import plane_wave
from sounds import RATE, at_level, mixed
from talking import RING

from barnowl import InputError
from barnowl.jobs.transcribe import transcribe
from barnowl.jobs.whisper import Whisper
from barnowl.lab.assets import dry_speech

MODEL = "openai/whisper-tiny"
KEY_WORDS = {30: {"bring", "blue", "workshop", "shelf", "kitchen"}, -100: {"last", "train", "quarter", "finish"}}


@pytest.fixture(scope="module")
def whisper():
    try:
        return Whisper(MODEL, "English", threads=1)
    except InputError as error:  # without the extra, or without the network before the first download
        absent(str(error))


def words_of(text):
    return set(re.findall(r"\w+", text.lower()))


@needs_whisper
def test_two_overlapping_sentences_are_told_apart(whisper, capfd):
    sounds = [at_level(np.pad(clip, (0, 8 * RATE - len(clip)))) for clip in dry_speech()[:2]]
    images = {azimuth: plane_wave(sound, RING, azimuth) for azimuth, sound in zip(KEY_WORDS, sounds, strict=True)}
    utterances = transcribe(mixed(RING, images).separate(), whisper).utterances
    for azimuth_deg, own_words in KEY_WORDS.items():
        heard = words_of(" ".join(u.text for u in utterances if abs(u.azimuth_deg - azimuth_deg) < 5))
        assert heard & set.union(*KEY_WORDS.values()) == own_words
    assert capfd.readouterr() == ("", "")


def test_a_folder_serves_as_the_model_and_faint_speech_needs_no_language(whisper, tmp_path):
    whisper._model.save_pretrained(tmp_path)
    whisper._processor.save_pretrained(tmp_path)
    assert {"please", "bring"} <= words_of(Whisper(tmp_path, threads=1)(dry_speech()[0][: 2 * RATE] / 1e4))
    with pytest.raises(InputError, match=r"no language 'elvish'\. Choose one of: af, "):
        Whisper(tmp_path, "elvish")


def test_more_than_its_window_is_refused_and_not_cut_short(whisper):
    with pytest.raises(InputError, match="up to 30 s"):
        whisper(np.zeros(31 * RATE, np.float32))


@needs_whisper
@pytest.mark.parametrize("config", [None, "{", '{"model_type": "bert"}', '{"model_type": "whisper"}'])
def test_a_folder_without_a_whisper_model_is_refused(tmp_path, config):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(InputError, match="Cannot load the model"):
        Whisper(tmp_path)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"\.\[transcribe\]"):
        Whisper(MODEL)
