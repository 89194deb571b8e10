"""Whisper as a recognizer, through transformers."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from barnowl.errors import InputError
from barnowl.io.problems import PathLike
from barnowl.jobs.voice import VOICE_RATE, Samples

DEFAULT_MODEL = "openai/whisper-base"
_LONGEST_S = 30  # Whisper's window
_PEAK = 0.5  # Whisper's features are not normalized, and separated speech may be faint
_TOKENS_A_SECOND, _SPARE_TOKENS = 15, 15  # five times the pace of English; it ends a decoder that repeats itself
_LOOP_COMPRESSION = 2.4  # Whisper's authors take text that zlib shrinks by more than this for a decoder in a loop
_LONGEST_REPEAT = 3  # tokens, in the second try


class Whisper:
    """A loaded Whisper model. Calling it with float32 (sample,) at 16 kHz, up to 30 s, gives the text.

    Args:
        model: A name on the Hugging Face hub, or a folder that `save_pretrained` wrote.
        language: Such as "en" or "german". By default it is detected in each utterance.
        threads: The most that PyTorch may use during a call; by default, its own setting.
    """

    def __init__(
        self, model: PathLike = DEFAULT_MODEL, language: str | None = None, threads: int | None = None
    ) -> None:
        try:
            import torch
            import transformers
        except ImportError:
            raise InputError(
                "Whisper needs the extra 'transcribe': in barnowl's folder, run `pip install '.[transcribe]'`."
            ) from None
        self._torch, self._log, self._threads = torch, transformers.logging, threads
        name = os.fspath(model)
        try:
            with _quiet(self._log):
                kind = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
                if kind != "whisper":
                    raise ValueError(f"It is a model of the type {kind!r}.")
                self._processor: Any = transformers.WhisperProcessor.from_pretrained(name)
                self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
                    name, dtype=torch.float32
                )
        except Exception as error:  # the hub, JSON and safetensors each have their own classes
            raise InputError(
                f"Cannot load the model {name!r}: {str(error).partition(chr(10))[0]} Expected a Whisper model's "
                f"folder, or its name on the Hugging Face hub, as in {DEFAULT_MODEL}; a name needs the network once."
            ) from None
        self._model.to("cuda" if torch.cuda.is_available() else "cpu")
        self._prompt = _prompt(name, self._model.generation_config, language)

    def __call__(self, samples: Samples) -> str:
        duration_s = len(samples) / VOICE_RATE
        if np.ndim(samples) != 1 or not 0 < duration_s <= _LONGEST_S:
            raise InputError(
                f"The audio has the shape {np.shape(samples)}; expected (sample,), up to {_LONGEST_S} s at 16 kHz. "
                "barnowl.transcribe cuts longer audio at its pauses."
            )
        scaled = samples * (_PEAK / (np.abs(samples).max() or 1.0))
        most_tokens = math.ceil(_TOKENS_A_SECOND * duration_s) + _SPARE_TOKENS
        most_tokens = min(most_tokens, self._model.config.max_target_positions)
        with self._own_threads(), _quiet(self._log), self._torch.inference_mode():
            features = self._processor(scaled, sampling_rate=VOICE_RATE, return_tensors="pt").input_features
            encoded = self._model.get_encoder()(features.to(self._model.device))  # once, for language and text
            text = self._decoded(encoded, max_length=most_tokens)
            if len(text.encode()) > _LOOP_COMPRESSION * len(zlib.compress(text.encode())):
                text = self._decoded(encoded, max_length=most_tokens, no_repeat_ngram_size=_LONGEST_REPEAT)
        return text

    def _decoded(self, encoded: Any, **limits: int) -> str:
        tokens = self._model.generate(encoder_outputs=encoded, **limits, **self._prompt)
        text = self._processor.decode(tokens[0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return str(text).strip()

    @contextmanager
    def _own_threads(self) -> Iterator[None]:
        before = self._torch.get_num_threads()
        self._torch.set_num_threads(self._threads or before)
        try:
            yield
        finally:
            self._torch.set_num_threads(before)


def _prompt(name: str, generation: Any, language: str | None) -> dict[str, str | None]:
    """The arguments of `generate` that ask for a transcript in this language."""
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    is_multilingual = getattr(generation, "is_multilingual", False)
    codes = sorted(token.strip("<|>") for token in generation.lang_to_id) if is_multilingual else ["en"]
    code = None if language is None else TO_LANGUAGE_CODE.get(str(language).lower(), str(language).lower())
    if code not in (None, *codes):
        raise InputError(f"The model {name!r} has no language {language!r}. Choose one of: {', '.join(codes)}.")
    return {"task": "transcribe", "language": code} if is_multilingual else {}


@contextmanager
def _quiet(log: Any) -> Iterator[None]:
    """No notes from transformers about its own calls, and no bar for reading weights. A download keeps its bar."""
    verbosity = log.get_verbosity()
    hook = log.set_tqdm_hook(lambda bar, arguments, keywords: bar(*arguments, **keywords | {"disable": True}))
    log.set_verbosity_error()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        log.set_tqdm_hook(hook)
