"""Skipping the tests that need the extras `voice` or `transcribe`, unless BARNOWL_NEEDS_MODELS is set."""

import os
from importlib.util import find_spec

import pytest

_VOICE = ("onnxruntime", "silero_vad")


def absent(reason):
    (pytest.fail if os.environ.get("BARNOWL_NEEDS_MODELS") else pytest.skip)(reason)


def _needs(extra, modules):
    is_skipped = not os.environ.get("BARNOWL_NEEDS_MODELS") and not all(map(find_spec, modules))
    return pytest.mark.skipif(is_skipped, reason=f"the extra '{extra}' is not installed")


needs_voice = _needs("voice", _VOICE)
needs_whisper = _needs("transcribe", (*_VOICE, "torch", "transformers"))
