"""A recording of any length without the robot's own voice, read window by window."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.conditioning.loudspeaker import Loudspeaker
from barnowl.conditioning.playback import UNHEARD, Canceller, Signals
from barnowl.conditioning.reference import Reference, is_audible, playback_signals
from barnowl.conditioning.samples import Reader, as_samples, loopback_channels
from barnowl.results import Segment

_HINDSIGHT_S = 2.0  # by when the filter has learned a new path
_HEAD_START_S = 0.048  # of the reference, so that one which was recorded late is on time
_PIECE_S, _LOOK_S = 1.0, 0.25
# A burst of playback gets through where its reference is missing, as at the start of a clip, or when its delay jumps.
# So a short sound at the loudspeaker must be this much louder, against the playback round it, to be a person's.
_LONGEST_BURST_S, _BURST_DISCOUNT = 0.6, 0.02


def audible_playback(reader: Reader, array: Array, given: Reader | None) -> Reader | None:
    """The playback that is given, or else the array's loopback; None if that is silent throughout."""
    if given is None and (channels := loopback_channels(as_samples(reader.read(0, 1)).shape[1], array)):
        given = replace(reader, read=lambda start, end: as_samples(reader.read(start, end))[:, channels])
    if given is None:
        return None
    count, rate = given.sample_count, given.rate
    pieces = (playback_signals(given.read(at, min(at + rate, count)), rate, at) for at in range(0, count, rate))
    return given if any(map(is_audible, pieces)) else None


class OwnVoice:
    """
    Args:
        level: About the recording's. The canceller works at unit level, where its powers fit float32.
    """

    def __init__(self, reader: Reader, playback: Reader, array: Array, level: float) -> None:
        self._reader, self._playback, self._array, self._level = reader, playback, array, np.float32(level)
        self._loudspeaker, self._echo_energy, self._start = Loudspeaker(array, reader.rate), np.zeros(1), 0
        self.warnings: tuple[str, ...] = ()

    def removed_from(self, windows: Iterable[tuple[int, int]]) -> Iterator[Signals]:
        """A new (mic, sample) for each window's start and end, which come in order."""
        head_start = round(_HEAD_START_S * self._reader.rate)
        pieces, parts = self._pieces(head_start), list[Signals]()
        first = reached = -head_start
        for start, end in windows:
            while reached < end:
                parts.append(next(pieces))
                reached += parts[-1].shape[1]
            parts, first = [np.concatenate(parts, axis=1)[:, start - first :]], start
            clean = parts[0][:, : end - start] * self._level
            self._note(self._reader.signals(start, end, self._array) - clean, start)
            yield clean

    def explains(self, direction: Floats, energy: float, segments: Sequence[Segment]) -> bool:
        """Whether a source in the latest window, with this energy at one microphone, is a rest of the playback."""
        edges_s = np.array([(segment.start_s, segment.end_s) for segment in segments] or [(0, np.inf)])
        is_burst = np.diff(edges_s).sum() < _LONGEST_BURST_S
        edges_s = edges_s + np.array([-1, 1]) * _LONGEST_BURST_S * is_burst
        edges = np.clip(edges_s * self._reader.rate - self._start, 0, len(self._echo_energy) - 1).astype(int)
        echo_energy = float(np.diff(self._echo_energy[edges]).sum())
        return self._loudspeaker.explains(direction, energy * (_BURST_DISCOUNT if is_burst else 1), echo_energy)

    def _note(self, echo: Signals, start: int) -> None:
        self._start, self._echo_energy = start, np.cumsum(np.square(echo, dtype=np.float64).mean(0))
        for part in np.array_split(echo, max(round(echo.shape[1] / self._reader.rate / _LOOK_S), 1), axis=1):
            self._loudspeaker.see(part)

    def _pieces(self, head_start: int) -> Iterator[Signals]:
        reader, mic_count, size = self._reader, self._array.mic_count, round(_PIECE_S * self._reader.rate)
        canceller, reference = Canceller(mic_count, reader.rate, _HINDSIGHT_S), Reference(self._playback, reader.rate)
        yield canceller.push(np.zeros((mic_count, head_start), np.float32), reference.next(head_start), is_lost=True)[0]
        for start in range(0, reader.sample_count, size):
            signals = reader.signals(start, min(start + size, reader.sample_count), self._array) / self._level
            clean, _ = canceller.push(signals, reference.next(signals.shape[1]))
            self.warnings = (UNHEARD,) * (not canceller.is_heard)
            yield clean
        yield canceller.flush()[0]
