import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from models import needs_voice
from rendering import plane_wave, speech
from sounds import RATE, mixed, placed, rush, spherical_wave
from talking import RING, Ear, conversation, deaf, scene_of, whine

from barnowl import InputError
from barnowl.io.rttm import rttm
from barnowl.jobs.transcribe import transcribe

pytestmark = needs_voice


def spans(scene):
    return np.array([(utterance.start_s, utterance.end_s) for utterance in scene.utterances])


def test_who_said_what_from_where_and_when():
    scene = conversation().separate()
    told = transcribe(scene, Ear())
    assert [utterance.azimuth_deg for utterance in told.utterances] == pytest.approx([30, -100], abs=3)
    assert spans(told) == pytest.approx(np.array([(0.35, 2.6), (2.85, 5.5)]), abs=0.3)
    for utterance in told.utterances:
        assert told.sources[utterance.source_id - 1].azimuth_deg == pytest.approx(utterance.azimuth_deg, abs=3)
    assert {utterance.text for utterance in told.utterances} == {"phrase 1", "phrase 2"}
    assert [source.is_speech for source in told.sources] == [True, True]
    assert scene.utterances == () and scene.sources[0].is_speech is None


def test_a_servo_beside_a_talker_is_labelled_and_not_transcribed():
    images = {30: plane_wave(speech(0, 3.0), RING, 30), 150: spherical_wave(whine(3.0), RING, 150, 0.3)}
    ear = Ear()
    told = transcribe(mixed(RING, images).separate(), ear)
    assert {source.azimuth_deg > 90: source.is_speech for source in told.sources} == {False: True, True: False}
    assert len(ear.heard) == 1
    assert {line.split()[7] for line in rttm(told, "a").splitlines()} == {f"source-{told.utterances[0].source_id}"}


@pytest.mark.parametrize("sound", [*(whine(4.0, seed) for seed in range(5)), rush(4.0, 0), np.zeros(RATE)])
def test_noise_never_reaches_the_recognizer(sound):
    told = transcribe(scene_of(sound), deaf)
    assert (told.utterances, told.warnings, told.sources[0].is_speech) == ((), (), False)


def test_real_animals_clocks_and_sneezes_are_not_speech(shared_data):
    paths = sorted((shared_data / "events").glob("*.ogg"))
    assert len(paths) >= 10
    assert [path.name for path in paths if transcribe(scene_of(*soundfile.read(path)), Ear()).utterances] == []


def test_a_voice_that_leaks_into_a_silent_source_is_not_its_own():
    audio = placed(speech(0, 2.0), 0, 7.0) + 0.1 * placed(speech(1, 4.5), 2.2, 7.0)
    assert spans(transcribe(scene_of(audio, segments=[(0, 2)]), Ear())) == pytest.approx(np.array([(0, 2.4)]), abs=0.4)


def test_one_word_is_an_utterance():
    assert len(transcribe(scene_of(placed(speech(0, 0.4), 1.0, 3.0)), Ear()).utterances) == 1


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
def test_the_recognizer_hears_the_first_microphone_at_16_khz(rate):
    ear, sound = Ear(), placed(speech(0, 2.0, rate), 1.0, 4.0, rate)
    (utterance,) = transcribe(scene_of(np.stack([sound, 0 * sound], axis=1), rate), ear).utterances
    expected = placed(speech(0, 2.0), 1.0, 4.0)[round(utterance.start_s * RATE) : round(utterance.end_s * RATE)]
    assert ear.heard[0].dtype == np.float32
    assert np.corrcoef(ear.heard[0], expected)[0, 1] > 0.9


def test_a_monologue_is_cut_in_its_lulls_and_nothing_is_dropped():
    breath = np.zeros(RATE // 4)
    audio = np.concatenate([part for k in range(28) for part in (speech(k % 6, 2.0), breath)])
    ear = Ear()
    told = transcribe(scene_of(audio), ear)
    assert len(ear.heard) >= 3 and max(map(len, ear.heard)) < 30 * RATE
    assert spans(told)[0, 0] == 0 and spans(told)[-1, 1] > 62.7
    for before, after in pairwise(told.utterances):
        assert before.end_s == after.start_s
        assert np.abs(audio[round(before.end_s * RATE) :][:160]).max() < 0.1 * audio.std()


def test_a_long_recording_takes_little_memory():
    scene = scene_of(np.tile(placed(speech(0, 2.0), 1.0, 6.0), 30))
    tracemalloc.start()
    told = transcribe(scene, lambda _: "words")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(told.utterances) == 30 and peak_bytes < scene.sources[0].audio.nbytes / 3


def test_each_utterance_of_a_walker_has_its_own_direction():
    audio = placed(speech(0, 2.0), 0, 6.0) + placed(speech(1, 2.0), 4, 6.0)
    track = [(0, 10, 0), (4, 170, 0), (5, -170, 0)]
    first, second = transcribe(scene_of(audio, segments=[(0, 2), (4, 6)], track=track), Ear()).utterances
    assert first.azimuth_deg == pytest.approx(10) and abs(second.azimuth_deg) > 175


def test_the_recognizer_hears_the_other_scenes_source_from_the_same_direction():
    scene = scene_of(speech(0, 2.0))
    louder, elsewhere = replace(scene.sources[0], id=2, audio=2 * scene.sources[0].audio), {"azimuth_deg": 120.0}
    for sources, gain in [((replace(scene.sources[0], **elsewhere), louder), 2), ((replace(louder, **elsewhere),), 1)]:
        ear = Ear()
        assert transcribe(scene, ear, audio_from=replace(scene, sources=sources)).utterances[0].source_id == 1
        assert ear.heard[0].max() == pytest.approx(gain * scene.sources[0].audio.max())


@pytest.mark.parametrize(("recognizer", "reason"), [(deaf, "RuntimeError: no licence"), (len, "returned int")])
def test_a_recognizer_that_fails_costs_only_the_text(recognizer, reason):
    scene = scene_of(placed(speech(0, 1.5), 0, 5.0) + placed(speech(1, 1.5), 3, 5.0))
    told = transcribe(scene, recognizer)
    assert [utterance.text for utterance in told.utterances] == ["", ""]
    assert "2 utterances" in told.warnings[0] and reason in told.warnings[0]
    assert np.array_equal(told.sources[0].audio, scene.sources[0].audio)


def test_speech_without_words_is_no_utterance():
    assert transcribe(scene_of(speech(0, 1.0)), lambda _: " ").utterances == ()


def test_bad_input_is_refused():
    scene = scene_of(speech(0, 1.0))
    located = replace(scene, sources=(replace(scene.sources[0], audio=None),))
    for arguments, keywords, message in [
        ((located, Ear()), {}, "not locate"),
        (("talk.wav", Ear()), {}, "the result of separate"),
        ((scene, 7), {}, "recognizer is 7"),
        ((scene, Ear()), {"language": "en"}, "Set it there"),
        ((scene, Ear()), {"audio_from": scene_of(speech(0, 2.0))}, "one recording"),
    ]:
        with pytest.raises(InputError, match=message):
            transcribe(*arguments, **keywords)
