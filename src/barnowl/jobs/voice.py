"""Telling speech from other sounds, with Silero VAD."""

from __future__ import annotations

import functools
from importlib import metadata
from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from barnowl.errors import InputError

VOICE_RATE = 16_000
FRAME = 512  # the model's hop, in samples at `VOICE_RATE`
FRAME_S = FRAME / VOICE_RATE
_CONTEXT = 64  # samples before a frame that the model reads with it
_STATE_SHAPE = (1, 1, 128)
_MODEL_FILE = "silero_vad/data/silero_vad_16k_sequence.onnx"

_LOUDEST_RMS = 0.3  # what the loudest recent frame is scaled to: the model misses faint speech
_FAINTEST_RMS = 1e-7  # below 24-bit samples
_LOUDEST_DECAY = 10 ** (-2.0 * FRAME_S / 20)  # 2 dB a second: a pause is not turned up, and a bang is soon forgotten

LIKELY, SURE = 0.5, 0.9  # that a frame is speech
LEAST_SURE_FRAMES = 4  # a syllable

Samples = NDArray[np.float32]


@functools.cache
def voice_model() -> Any:
    """The model from its makers' package. Its file is run directly, since importing that package loads PyTorch."""
    try:
        import onnxruntime

        path = metadata.distribution("silero-vad").locate_file(_MODEL_FILE)
        weights = path.read_bytes()  # type: ignore[attr-defined]
    except (ImportError, FileNotFoundError):
        raise InputError(
            "Telling speech from other sounds needs the extra 'voice': "
            "in barnowl's folder, run `pip install '.[voice]'`."
        ) from None
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


class VoiceDetector:
    """Listens to one source, at any rate and level. The result does not depend on the sizes of the pieces."""

    def __init__(self, rate: int) -> None:
        self._model = voice_model()
        self._resampler = None if rate == VOICE_RATE else soxr.ResampleStream(rate, VOICE_RATE, 1)
        self._unread: Samples = np.zeros(_CONTEXT, np.float32)
        self._state = [np.zeros(_STATE_SHAPE, np.float32)] * 2
        self._loudest_rms = _FAINTEST_RMS

    def judge(self, samples: ArrayLike, *, last: bool = False) -> tuple[Samples, Samples]:
        """Take the source's next (sample,), or (sample, mic) of which the first is heard.

        Returns the frames that are now complete, (frame, FRAME) at 16 kHz, and the probability (frame,) that each is
        speech. With `last`, the final frame is filled with silence.
        """
        given = np.asarray(samples, np.float32)
        mono = np.ascontiguousarray(given[:, 0] if given.ndim == 2 else given)
        resampled = self._resampler.resample_chunk(mono, last) if self._resampler else mono
        unread = np.concatenate([self._unread, resampled])
        if last:
            unread = np.pad(unread, (0, (_CONTEXT - len(unread)) % FRAME))
        count = (len(unread) - _CONTEXT) // FRAME
        self._unread = unread[count * FRAME :].copy()
        if not count:
            return np.zeros((0, FRAME), np.float32), np.zeros(0, np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(unread, _CONTEXT + FRAME)[::FRAME]
        feed = {"input": windows * self._gains(windows)[:, None], "h": self._state[0], "c": self._state[1]}
        probabilities, *self._state = self._model.run(["speech_probs", "hn", "cn"], feed)
        return windows[:, _CONTEXT:], probabilities.ravel()

    def _gains(self, windows: Samples) -> Samples:
        gains = np.empty(len(windows), np.float32)
        for index, rms in enumerate(windows.std(axis=1, dtype=np.float64).tolist()):
            self._loudest_rms = max(rms, _LOUDEST_DECAY * self._loudest_rms, _FAINTEST_RMS)
            gains[index] = _LOUDEST_RMS / self._loudest_rms
        return gains
