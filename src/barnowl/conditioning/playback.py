"""Take the robot's own voice out of the microphones, given what it plays. docs/playback.md explains it.

Both drivers use this one canceller. While nothing plays, samples pass at once and untouched.
"""

from __future__ import annotations

import functools
from collections import deque

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from barnowl.conditioning.echo_path import MEMORY_FRAMES, EchoPath, mean_power
from barnowl.conditioning.echo_residual import Residual
from barnowl.conditioning.reference import AUDIBLE
from barnowl.kernels.bands import Bands, floats, restore
from barnowl.kernels.echo import ERROR, PLAYED, Estimate
from barnowl.kernels.tensors import TINY
from barnowl.kernels.threads import thread_limit
from barnowl.stft import Stft

Signals = NDArray[np.float32]
Flags = NDArray[np.bool_]

UNHEARD = (
    "The microphones do not seem to hear the playback, so none was cancelled. "
    "Check that it is what the loudspeaker plays, and at most 0.5 s ahead of its sound."
)
_WINDOW_S, _OVERLAP = 0.064, 4  # with less overlap, a filter within each bin could not follow the room
_EMPTY_SHARE = 1e-3  # of a frame's mean power
_REHEARSED_RATE, _REHEARSED_SAMPLES = 8000, 2500


class Canceller:
    """What comes out does not depend on how the input is cut, and neither does when it comes.

    Args:
        hindsight_s: How long to wait before settling on a frame, which lets what is learned later mend it.
    """

    def __init__(self, mic_count: int, rate: int, hindsight_s: float = 0.0) -> None:
        self._stft, self._mic_count = Stft.lasting(_WINDOW_S, _OVERLAP, rate), mic_count
        self._hindsight, self._lead = round(hindsight_s / self._stft.hop_s), self._stft.size - self._stft.hop
        self._window = (np.sin(np.pi * np.arange(self._stft.size) / self._stft.size) ** 2).astype(np.float32)
        self._dual = self._window * (self._stft.hop / np.sum(self._window**2))
        # The microphones, the playback's mid and side, and 1 where samples are lost. Frames and samples are counted
        # from the first that is kept.
        self._input = np.zeros((mic_count + 3, self._lead), np.float32)
        self._input[-1] = 1
        self._echo = np.zeros((mic_count + 1, self._lead), np.float32)  # and last, 1 where it is unsure
        self._given, self._framed, self._audible_frames = self._lead, 0, 0
        self._lingering_frames = MEMORY_FRAMES + _OVERLAP  # are looked at after the playback's last sound
        self._untouched = 0  # samples before the playback may have been given already
        self._path: EchoPath | None = None
        self._residual = Residual(mic_count, self._stft.frequencies_hz)
        self._unsettled = self._settled = 0
        self._estimates: deque[Estimate] = deque()

    @property
    def is_heard(self) -> bool:
        """Whether the playback has been found in the microphones yet."""
        return self._path is not None and self._path.is_heard

    def push(self, signals: Signals, playback: Signals | None, *, is_lost: bool = False) -> tuple[Signals, Flags]:
        """From (mic, sample) and the playback's (channel, sample), mono or stereo; None is silence.

        Returns the next clean (mic, sample), and for each sample whether much echo may be left in it.
        """
        hop, size, mics = self._stft.hop, self._stft.size, self._mic_count
        references = np.zeros((3, signals.shape[1]), np.float32)
        references[2] = is_lost
        if playback is not None:
            references[0], references[1] = (playback[0] + playback[-1]) / 2, (playback[0] - playback[-1]) / 2
        self._input = np.concatenate([self._input, np.concatenate([signals, references])], axis=1)
        self._echo = np.concatenate([self._echo, np.zeros((mics + 1, signals.shape[1]), np.float32)], axis=1)
        is_audible = np.abs(self._input[mics:-1]).max(0) > AUDIBLE
        with thread_limit(1):  # a frame is too little work to share out
            while (end := self._framed * hop + size) <= len(is_audible):
                if is_audible[end - hop : end].any():
                    if not self._audible_frames:
                        self._untouched = end - hop + int(is_audible[end - hop : end].argmax())
                    self._audible_frames = self._lingering_frames
                self._framed += 1
                if self._audible_frames:
                    self._see(self._input[:, end - size : end])
                elif self._path:
                    self._path.skip(1)
        if self._audible_frames:
            return self._give((self._framed - self._unsettled) * hop)
        rest = is_audible[self._framed * hop + self._lead :]
        return self._give(len(is_audible) - len(rest) + (int(rest.argmax()) if rest.any() else len(rest)))

    def flush(self) -> tuple[Signals, Flags]:
        """The samples that are still held. Nothing may follow."""
        held = self._input.shape[1] - self._given
        self._lingering_frames = 2 * _OVERLAP  # those that hold the last sample, and those that their taps wait for
        self._audible_frames = min(self._audible_frames, self._lingering_frames)
        silence = np.zeros((self._mic_count, self._stft.size + self._lingering_frames * self._stft.hop), np.float32)
        clean, is_unsure = self.push(silence if held else silence[:, :0], None, is_lost=True)
        return clean[:, :held], is_unsure[:held]

    def _see(self, frame: Signals) -> None:
        path = self._path = self._path or EchoPath(self._mic_count, self._stft, self._hindsight)
        self._unsettled, self._audible_frames = self._unsettled + 1, self._audible_frames - 1
        is_whole, frame = not frame[-1].any(), frame.copy()
        frame[-1] = frame[-3] * (1 - 1 / (1 + frame[-3] ** 2))  # the cube, which a strained loudspeaker adds, in bounds
        frame *= self._window
        self._estimates += path.see(scipy.fft.rfft(frame), is_whole=is_whole)
        if not self._audible_frames:
            self._estimates += path.pause()
        while len(self._estimates) > (self._hindsight if self._audible_frames else 0):
            self._settle(path, self._estimates.popleft())

    def _settle(self, path: EchoPath, estimate: Estimate) -> None:
        heard, start = path.heard(self._settled), (self._framed - self._unsettled) * self._stft.hop
        if self._hindsight:
            estimate = _better(heard, path.recall(self._settled), estimate)
        self._settled, self._unsettled = self._settled + 1, self._unsettled - 1
        removed = scipy.fft.irfft(restore(self._residual.with_echo(heard, estimate)), self._stft.size)
        removed *= self._dual
        first, end = max(start, self._untouched), start + self._stft.size
        self._echo[:-1, first:end] += removed[:, first - start :]
        if estimate.is_unsure:
            self._echo[-1, first:end] = 1

    def _give(self, end: int) -> tuple[Signals, Flags]:
        span = slice(self._given, max(end, self._given, self._untouched))
        given = self._input[: self._mic_count, span] - self._echo[:-1, span], self._echo[-1, span] > 0
        frames = self._framed - self._unsettled
        dropped = frames * self._stft.hop
        self._input, self._echo = self._input[:, dropped:], self._echo[:, dropped:]
        self._given, self._untouched = span.stop - dropped, max(self._untouched - dropped, 0)
        self._framed -= frames
        return given


@functools.cache
def rehearse_cancelling() -> None:
    """Compile or load the kernels, on a noise that lasts long enough for its delay to be found."""
    noise = np.random.default_rng(0).standard_normal((1, _REHEARSED_SAMPLES), np.float32)
    Canceller(1, _REHEARSED_RATE).push(noise, noise)


def _better(heard: Bands, one: Estimate, other: Estimate) -> Estimate:
    """In logarithms, so that the bins that a talker leaves free decide, but not those of an empty band."""
    mics = floats(heard)[:, : -len(PLAYED)]
    least = _EMPTY_SHARE * 2 * mean_power(mics) + TINY  # of a real and an imaginary part
    return other if np.log((other.power(ERROR) + least) / (one.power(ERROR) + least)).sum() < 0 else one
