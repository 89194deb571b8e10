"""Who says what in a stream, recognized on a thread of its own."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import replace
from typing import Self

from numpy.typing import ArrayLike

from barnowl.errors import InputError
from barnowl.jobs.phrases import Phrase, Phrases
from barnowl.jobs.recognition import Recognition, RecognizerChoice, load_recognizer
from barnowl.jobs.rehearing import RecentInput
from barnowl.jobs.whisper import DEFAULT_MODEL
from barnowl.kernels.threads import core_count
from barnowl.results import Update, Utterance
from barnowl.stream import Stream

MOST_BACKLOG_S = 90.0  # of speech: room for the longest phrases of three talkers who stop together


def spare_threads(most: int | None) -> int:
    """For a recognizer that runs beside tracking: half of the cores, or of the threads that are allowed."""
    return max(min(most or core_count(), core_count()) // 2, 1)


class Transcriber:
    """Takes the updates of a `Stream`, and gives utterances as they are recognized.

    Args:
        stream: Whose updates will be pushed, from its first on.
        recognizer, language: As for `transcribe`. The recognizer is called from one other thread at a time.
        noise: The stream's sample of the robot's own noise.
        most_backlog_s: How much speech may wait. Past it, the oldest is skipped: its utterance has an empty text.
        wait: Skip nothing, and let `push` wait for room. This suits a file, which loses nothing by waiting.

    Attributes:
        skipped_count: How many utterances were skipped so far.
    """

    def __init__(
        self,
        stream: Stream,
        recognizer: RecognizerChoice = DEFAULT_MODEL,
        *,
        language: str | None = None,
        noise: ArrayLike | None = None,
        most_backlog_s: float = MOST_BACKLOG_S,
        wait: bool = False,
    ) -> None:
        if not isinstance(stream, Stream):
            raise InputError(f"The stream is {stream!r}; expected the barnowl.Stream whose updates will be pushed.")
        if not most_backlog_s >= 0:
            raise InputError(f"most_backlog_s is {most_backlog_s!r}; expected 0 or more seconds.")
        self._recognition = Recognition(load_recognizer(recognizer, language, spare_threads(stream.options.threads)))
        self._phrases, self._input = Phrases(stream.rate), RecentInput(stream, noise)
        self._latest = Update(time_s=0.0, sources=())
        self._most_backlog_s, self._waits = most_backlog_s, wait
        self.skipped_count = 0
        self._changed = threading.Condition()  # guards what follows
        self._waiting: deque[Phrase] = deque()
        self._current: Phrase | None = None  # the worker lives while there is one
        self._done: list[Utterance] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that doing it later does not slow the stream."""
        self._input.warm_up()

    def remember(self, block: ArrayLike, playback: ArrayLike | None = None, *, gap: int = 0) -> None:
        """Take what the stream was just given, before the updates that it led to.

        Each utterance is then separated again from the input, which gives far fewer errors than the stream's audio.
        """
        self._input.add(block, playback, gap)

    def push(self, update: Update) -> list[Utterance]:
        """Take the next update, and return the utterances that were finished since the last call."""
        phrases = [phrase for source in update.sources for phrase in self._phrases.push(source)]
        for event in update.events:
            if event.kind == "leave":
                phrases += self._phrases.end(event.id)
        for phrase in phrases:  # a source that leaves is judged beside those that were there with it
            self._enqueue(self._input.attached_to(phrase, replace(update, sources=self._latest.sources)))
        self._latest = update
        self._input.forget_before(update)
        return self._collect()

    def flush(self) -> list[Utterance]:
        """The input has ended: wait for all the speech that is left, and return its utterances."""
        with self._changed:
            self._waiting += (self._input.attached_to(phrase, self._latest) for phrase in self._phrases.flush())
            self._start()
            self._changed.wait_for(lambda: self._current is None)
        return self._collect()

    def close(self) -> list[Utterance]:
        """End without waiting, and return what is left. Speech that was not recognized yet counts as skipped."""
        with self._changed:
            self._waiting += self._phrases.flush()
        self.skip_backlog()
        return self._collect()

    def skip_backlog(self) -> None:
        """Give up on the speech that waits or is being recognized, which ends a `flush`. Any thread may call it."""
        with self._changed:
            if self._current:
                self._waiting.appendleft(self._current)
                self._current = None
            while self._waiting:
                self._skip_oldest()
            self._changed.notify_all()

    @property
    def backlog_s(self) -> float:
        """The seconds of speech that wait for the recognizer, besides the utterance that it is working on."""
        with self._changed:
            return sum((phrase.duration_s for phrase in self._waiting), 0.0)

    @property
    def speakers(self) -> set[int]:
        """The ids of the sources that have been heard to speak."""
        return set(self._phrases.speakers)

    def warnings(self) -> tuple[str, ...]:
        """What was skipped, and what the recognizer failed on so far, in words."""
        count = self.skipped_count
        skipped = f"The recognizer was behind, which left {count} utterance{'s' * (count != 1)} without text."
        return (skipped,) * bool(count) + self._recognition.warnings()

    def _enqueue(self, phrase: Phrase) -> None:
        with self._changed:
            self._waiting.append(phrase)
            self._start()
            while self.backlog_s > self._most_backlog_s:
                if self._waits:
                    self._changed.wait()
                else:
                    self._skip_oldest()

    def _skip_oldest(self) -> None:
        self._done.append(self._waiting.popleft().utterance)
        self.skipped_count += 1

    def _collect(self) -> list[Utterance]:
        with self._changed:
            done, self._done = self._done, []
        return done

    def _start(self) -> None:
        if self._current is None and self._waiting:
            self._current = self._waiting.popleft()
            threading.Thread(target=self._work, args=(self._current,), name="barnowl-recognizer").start()

    def _work(self, phrase: Phrase | None) -> None:
        while phrase:
            utterances = self._recognition.utterances(phrase)
            with self._changed:
                if phrase is not self._current:  # skipped meanwhile
                    return
                self._done += utterances
                phrase = self._current = self._waiting.popleft() if self._waiting else None
                self._changed.notify_all()
