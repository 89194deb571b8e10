import functools
import threading

import numpy as np
import pytest
from models import needs_voice
from rendering import plane_wave, si_sdr_db, speech
from sounds import RATE, mixed, placed
from talking import RING, Ear, conversation, deaf

import barnowl
from barnowl.arrays.directions import unit_vectors
from barnowl.jobs.rehearing import counterparts
from barnowl.jobs.transcriber import Transcriber

pytestmark = needs_voice
PATIENCE_S = 30  # only a broken test waits this long


def new_stream(**options):
    return barnowl.Stream(conversation().array, RATE, **options)


@functools.cache
def overlap():
    talkers = {30: placed(speech(0, 3.0), 0.3, 3.5), -100: placed(speech(1, 3.0), 0.5, 3.5)}
    return mixed(RING, {azimuth: plane_wave(sound, RING, azimuth) for azimuth, sound in talkers.items()})


def follow(rendering, recognizer, block_length, *, remember=True, orientation=None, playback=None):
    stream, utterances = new_stream(), []
    with Transcriber(stream, recognizer, wait=True) as transcriber:
        for start in range(0, len(rendering.audio), block_length):
            block = rendering.audio[start : start + block_length].copy()
            updates = stream.push(block, orientation)
            if remember:
                transcriber.remember(block, playback)
            block[:] = 0  # as a driver reuses its buffer
            for update in updates:
                utterances += transcriber.push(update)
        for update in stream.flush():
            utterances += transcriber.push(update)
        return utterances + transcriber.flush()


def sentences(count):
    """The updates of one source that speaks for 1.5 s in every 3 s."""
    sound = placed(speech(0, 1.5), 0.2, 3.0).astype(np.float32)
    for number in range(count):
        source = barnowl.TrackedSource(
            id=1,
            azimuth_deg=0.0,
            elevation_deg=0.0,
            level_db=0.0,
            confidence=1.0,
            ambiguity="none",
            active=True,
            start_sample=number * len(sound),
            audio=sound,
        )
        yield barnowl.Update(time_s=3.0 * (number + 1), sources=(source,))


class Stuck:
    """A recognizer that answers only once it is freed."""

    def __init__(self):
        self.freed = threading.Event()

    def __call__(self, _samples):
        assert self.freed.wait(PATIENCE_S)
        return "words"


def test_utterances_come_up_to_the_very_end_whatever_the_block_size():
    ears = Ear(), Ear()
    utterances, again = follow(conversation(), ears[0], 700), follow(conversation(), ears[1], 10 * RATE)
    assert utterances == again and all(map(np.array_equal, ears[0].heard, ears[1].heard))
    assert [(u.source_id, u.text) for u in utterances] == [(1, "phrase 1"), (2, "phrase 2")]
    assert [u.azimuth_deg for u in utterances] == pytest.approx([30, -100], abs=3)
    assert [u.start_s for u in utterances] == pytest.approx([0.35, 2.85], abs=0.3)
    assert utterances[1].end_s == 5.5


def test_the_input_is_separated_again_unless_the_robot_turns_or_speaks():
    batch = overlap().separate(filter="mvdr", dereverberate=True)

    def are_from_batch(**keywords):
        ear, answers = Ear(), []
        for utterance, heard in zip(follow(overlap(), ear, RATE, **keywords), ear.heard, strict=True):
            (source,) = (source for source in batch.sources if abs(source.azimuth_deg - utterance.azimuth_deg) < 5)
            expected = source.audio[round(utterance.start_s * RATE) : round(utterance.end_s * RATE)]
            answers.append(si_sdr_db(heard[: len(expected)], expected) > 60)
        return answers

    assert are_from_batch() == [True, True]
    for keywords in ({"remember": False}, {"playback": np.ones(RATE) / 2}, {"orientation": (0, 0, 0, 1)}):
        assert are_from_batch(**keywords) == [False, False]


def test_talkers_that_batch_takes_for_one_are_not_given_the_same_audio():
    assert counterparts(unit_vectors([0, 15, 90, 170]), unit_vectors([95, 7])) == [None, None, 0, None]


def test_a_stuck_recognizer_stalls_nothing_and_its_backlog_is_bounded():
    recognizer, utterances = Stuck(), []
    with Transcriber(new_stream(), recognizer, most_backlog_s=5) as transcriber:
        for update in sentences(8):
            utterances += transcriber.push(update)
            assert transcriber.backlog_s <= 5
        assert transcriber.backlog_s > 3 and transcriber.skipped_count == 5
        recognizer.freed.set()
        utterances += transcriber.flush()
    assert [u.text for u in sorted(utterances, key=lambda u: u.start_s)] == ["words", *[""] * 5, "words", "words"]
    assert transcriber.warnings() == ("The recognizer was behind, which left 5 utterances without text.",)


def test_a_file_waits_for_the_recognizer_and_skips_nothing():
    recognizer = Stuck()
    threading.Timer(0.2, recognizer.freed.set).start()
    with Transcriber(new_stream(), recognizer, most_backlog_s=0, wait=True) as transcriber:
        utterances = [u for update in sentences(4) for u in transcriber.push(update)]
        assert recognizer.freed.is_set()
        assert [u.text for u in utterances + transcriber.flush()] == ["words"] * 4


def test_closing_does_not_wait_and_tells_what_was_left():
    recognizer = Stuck()
    transcriber = Transcriber(new_stream(), recognizer)
    assert not [u for update in sentences(2) for u in transcriber.push(update)]
    assert [u.text for u in transcriber.close()] == ["", ""] and transcriber.skipped_count == 2
    recognizer.freed.set()
    assert transcriber.flush() == []


def test_a_recognizer_that_raises_is_asked_again():
    answers = iter([deaf, lambda _: "words"])
    with Transcriber(new_stream(), lambda samples: next(answers)(samples)) as transcriber:
        transcriber.warm_up()
        utterances = [u for update in sentences(2) for u in transcriber.push(update)] + transcriber.flush()
    assert [u.text for u in utterances] == ["", "words"]
    assert "no licence" in transcriber.warnings()[0] and transcriber.speakers == {1}


def test_bad_input_is_refused():
    with pytest.raises(barnowl.InputError, match=r"barnowl\.Stream"):
        Transcriber(RATE, Ear())
    with pytest.raises(barnowl.InputError, match="0 or more"):
        Transcriber(new_stream(), Ear(), most_backlog_s=float("nan"))
    stream = new_stream(audio=False)
    with pytest.raises(barnowl.InputError, match="audio=True"):
        list(map(Transcriber(stream, Ear()).push, stream.push(overlap().audio[: 2 * RATE])))
