"""What the loudspeaker plays, as users give it: checked, and brought to the microphones' rate and length."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.conditioning.samples import Reader, as_samples, channel_signals, checked_rate, peak_of
from barnowl.errors import InputError

Signals = NDArray[np.float32]

AUDIBLE = 2.5e-4  # −72 dB of full scale; a reference that stays below it holds only dither or a converter's hiss
MOST_CHANNELS = 2
_LARGEST_SAMPLE = 1e10  # its square must fit float32, summed over a frame


def is_audible(playback: Signals) -> bool:
    return peak_of(playback) > AUDIBLE


def playback_signals(playback: ArrayLike, rate: int, start_sample: int = 0) -> Signals:
    """(2, sample) from mono (sample,) or (sample, channel). Integers are scaled to ±1."""
    with _blaming_playback():
        samples = as_samples(playback)
        check_playback_channels(samples.shape[1])
        return channel_signals(samples[:, [0, -1]], rate, start_sample, "channel", _LARGEST_SAMPLE)


def playback_reader(playback: ArrayLike, rate: int) -> Reader:
    """For a user's whole playback, which is not copied."""
    with _blaming_playback():
        samples = as_samples(playback)
        check_playback_channels(samples.shape[1])
        return Reader(len(samples), checked_rate(rate), lambda start, end: samples[start:end])


def check_playback_channels(channel_count: int) -> None:
    if not 1 <= channel_count <= MOST_CHANNELS:
        raise InputError(
            f"It has {channel_count} channels; expected mono or stereo, shaped (sample,) or (sample, channel). "
            "Give what the loudspeakers play, and not what the microphones hear."
        )


class Reference:
    """Reads a playback from its start at another rate, and goes on in silence past its end."""

    def __init__(self, playback: Reader, rate: int) -> None:
        self._pieces, self._held = _pieces(playback, rate), np.zeros((2, 0), np.float32)

    def next(self, count: int) -> Signals:
        """(2, count)."""
        parts, missing = [self._held], count - self._held.shape[1]
        while missing > 0:
            piece = next(self._pieces, None)
            parts.append(np.zeros((2, missing), np.float32) if piece is None else piece)
            missing -= parts[-1].shape[1]
        taken, self._held = np.split(np.concatenate(parts, axis=1), [count], axis=1)
        return taken


def _pieces(playback: Reader, rate: int) -> Iterator[Signals]:
    import soxr

    resampler = None if playback.rate == rate else soxr.ResampleStream(playback.rate, rate, 2)
    for start in range(0, playback.sample_count, playback.rate):
        end = min(start + playback.rate, playback.sample_count)
        piece = playback_signals(playback.read(start, end), playback.rate, start)
        yield resampler.resample_chunk(piece.T.copy(), end == playback.sample_count).T if resampler else piece


@contextmanager
def _blaming_playback() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The playback is unusable. {error}") from None
