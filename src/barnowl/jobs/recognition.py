"""Asking a recognizer for the text of phrases, whatever it does in return."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from barnowl.errors import InputError
from barnowl.io.problems import PathLike
from barnowl.jobs.phrases import Phrase
from barnowl.jobs.voice import Samples, voice_model
from barnowl.jobs.whisper import DEFAULT_MODEL, Whisper
from barnowl.results import Utterance

Recognizer = Callable[[Samples], str]
"""Gives the text of one utterance: float32 (sample,) at 16 kHz, under 30 s."""

RecognizerChoice = Recognizer | PathLike
"""A recognizer, or the name or folder of a Whisper model."""


def load_recognizer(
    choice: RecognizerChoice = DEFAULT_MODEL, language: str | None = None, threads: int | None = None
) -> Recognizer:
    """Load all that transcription needs, so that whatever is missing is refused before any work."""
    if isinstance(choice, str | os.PathLike):
        choice = Whisper(choice, language, threads)
    elif not callable(choice):
        raise InputError(
            f"The recognizer is {choice!r}; expected the name or folder of a Whisper model, "
            "or a function from 16 kHz samples to text."
        )
    elif language is not None:
        raise InputError(f"The language {language!r} cannot be passed to a recognizer of your own. Set it there.")
    voice_model()
    return choice


def optional_recognizer(
    choice: RecognizerChoice | None, language: str | None, threads: int | None
) -> Recognizer | None:
    """For a job that transcribes only if it is given a recognizer."""
    if choice is None and language is not None:
        raise InputError(f"The language {language!r} is given without a recognizer. Give one, or leave it out.")
    return None if choice is None else load_recognizer(choice, language, threads)


class Recognition:
    """A recognizer whose failures cost only the text of that phrase.

    Attributes:
        failure_count: How many phrases it has failed on.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self.failure_count, self._first_failure = 0, ""

    def utterances(self, phrase: Phrase) -> list[Utterance]:
        """The phrase with its text; with an empty text if the recognizer fails; or nothing if it hears no words."""
        try:
            cleaner = phrase.rehear() if phrase.rehear else None
            text = self._recognizer(phrase.samples if cleaner is None else cleaner)
            if not isinstance(text, str):
                raise TypeError(f"it returned {type(text).__name__}; expected str")
        except (Exception, SystemExit) as error:
            where = f"source {phrase.utterance.source_id} at {phrase.utterance.start_s:.1f} s"
            self._first_failure = self._first_failure or f"{where}, with {type(error).__name__}: {error}"
            self.failure_count += 1
            return [phrase.utterance]
        return [replace(phrase.utterance, text=text.strip())] if text.strip() else []

    def warnings(self) -> tuple[str, ...]:
        """The failures so far, in words."""
        count = self.failure_count
        told = f"The recognizer failed, which left {count} utterance{'s' * (count != 1)} without text. The first was "
        return (told + self._first_failure,) * bool(count)
