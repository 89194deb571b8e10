"""Each track's sound, hop by hop. `kernels/live.py` has the model, and `kernels/live_filter.py` the filter.

Covariances start from a track's direction, learn from every frame, and return to the direction as the track moves. A
new track is first run over the latest frames, which gives it its first word. With `gpu` the classes and those
frames stay on the device; the transforms and the weights of `Turns` are the CPU's.
"""

from __future__ import annotations

import contextlib
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.arrays.head import Head
from barnowl.filters.turns import Turns
from barnowl.kernels.bands import REAL, Bands, Prepared, floats, prepare, restore
from barnowl.kernels.gpu import own_cuda_stream, to_gpu
from barnowl.kernels.live import FIRST_TRACK, NOISE, STRANGER, Classes, weigh
from barnowl.kernels.live_filter import Blend, filter_and_learn
from barnowl.kernels.scatter import pack
from barnowl.kernels.tensors import Tensor, identity, namespace, to_host
from barnowl.low_delay_stft import HOPS_A_FRAME, LowDelayStft, Signals
from barnowl.options import Options

REACH_BACK_S = 0.75  # nearly every source is found sooner
_YOUTH_S = 1.0  # about two words
_STALE_RADIANS, _STALE_RATIO = 0.03, 1.5  # a prior is made again when its place or its diffuse share is off by this
# Of diffuse sound, for errors in the array. With as much as a track's, the stranger would lose all of the low bins.
_UNCORRELATED_SHARE, _STRANGER_UNCORRELATED_SHARE = 0.04, 0.01
_ECHO_REACH = 5.0  # see `Blend`; more lets a talker without a track in
_KEPT_ABSENT = 16  # tracks whose covariances are kept for their return

# From turns to talk at once (see `Turns`): one talker at a time may have all the reverberation.
_DIFFUSE_SHARE, _MASK_SHARE = (0.45, 0.08), (0.2, 0.02)

# A head's priors hold as much diffuse sound as direct when the tracks leave this share of the clear points unexplained,
# and less as its square.
_WHOLE_UNEXPLAINED, _LEAST_EARS_SHARE = 0.25, 0.002

# Late reverberation is taken to be a track's own sound of two hops before, fading as in a room of RT60 0.5 s.
_FADE_A_HOP, _LATE_SHARE, _LEAST_DRY_GAIN = 0.41, 0.25, 0.2


class _Tuning(NamedTuple):
    """What differs between an array, its linear beam, and a head."""

    learning_rate: float  # one over the points of its own that a covariance remembers
    young_rate: float  # added at first, fading in `_YOUTH_S`; with more, a new track learns talkers not yet found
    forgetting_radians: float  # a track that has moved this far keeps a third of what it had learnt
    stranger_share: float  # of the weight that `Turns` gives it
    sharpness: float  # see `weigh`: the low bins of a small array hardly tell the classes apart

    def rate_at(self, age_s: float) -> float:
        return self.learning_rate + self.young_rate * math.exp(-age_s / _YOUTH_S)


_FOR_ARRAYS = _Tuning(learning_rate=0.012, young_rate=0.012, forgetting_radians=0.17, stranger_share=1.0, sharpness=1.6)
# A linear beam cannot hand a track's reverberation back, and would cancel the talker along with it.
_FOR_BEAMS = _FOR_ARRAYS._replace(stranger_share=0.1, sharpness=1.0)
# Two ears have few numbers to learn, and cannot tell a stranger from a track's echoes.
_FOR_EARS = _Tuning(learning_rate=0.07, young_rate=0.0, forgetting_radians=0.4, stranger_share=0.007, sharpness=1.3)


@dataclass
class _Voice:
    """One track's memory beside its row of the classes."""

    place: Floats | None = None
    diffuse_share: float = 1.0
    age_s: float = 0.0
    tail: Signals | float = 0.0
    late_powers: deque[NDArray[np.float32] | float] = field(default_factory=lambda: deque([0.0, 0.0], maxlen=2))


class LiveFilter:
    def __init__(self, array: Array, rate: int, hop: int, options: Options, noise: Signals | None) -> None:
        self._array, self._options, self._stft = array, options, LowDelayStft(rate, hop)
        mics, bins = array.mic_count, len(self._stft.frequencies_hz)
        self._output_count, self._hop_s = mics if options.all_channels else 1, hop / rate
        self._turns = Turns(self._hop_s)
        self._frame = np.zeros((mics, self._stft.size), np.float32)
        self._history: deque[Prepared | None] = deque(maxlen=round(REACH_BACK_S * rate / hop))
        diffuse = array.response.diffuse(self._stft.frequencies_hz)
        self._diffuse = pack(diffuse + _UNCORRELATED_SHARE * identity(mics, diffuse))
        self._voices: dict[int, _Voice] = {}
        self._absent: dict[int, tuple[_Voice, list[Tensor]]] = {}
        self._turn, self._whole_hops, self._noise_frames = -1, 0, 0
        for_array = _FOR_BEAMS if options.filter == "mvdr" else _FOR_ARRAYS
        self._tuning = _FOR_EARS if isinstance(array.response, Head) else for_array
        self._queue = own_cuda_stream if options.gpu else contextlib.nullcontext

        covariances, powers = (np.zeros((FIRST_TRACK, rows, bins), np.float32) for rows in (mics * mics, 2))
        covariances[STRANGER] = pack(diffuse + _STRANGER_UNCORRELATED_SHARE * identity(mics, diffuse))
        powers[NOISE, 1] = 1e30
        if noise is not None:
            sample = self._stft.analyze(np.lib.stride_tricks.sliding_window_view(noise, self._stft.size, 1)[:, ::hop])
            covariances[NOISE] = pack(np.einsum("itf,jtf->ijf", sample, sample.conj()) / sample.shape[1])
            powers[NOISE], self._noise_frames = covariances[NOISE, :: mics + 1].mean(0), sample.shape[1]
        forms = np.zeros((FIRST_TRACK, mics * mics + 1, bins), np.float32)
        with self._queue():
            self._classes = Classes(*map(self._placed, (covariances, covariances, forms, powers)))

    def step(
        self,
        signals: Signals,
        ids: Sequence[int],
        places: Floats,
        are_active: Sequence[bool],
        unexplained: float | None,
        may_learn: bool,
    ) -> list[Signals]:
        """Each track's (output, sample), which ends one hop before the signals (mic, hop) do."""
        self._frame = np.concatenate([self._frame[:, self._stft.hop :], signals], axis=1)
        self._whole_hops = self._whole_hops + 1 if signals.any() else 0
        self._turns.advance(ids, are_active)
        if unexplained is None:
            diffuse_share = self._turns.between(_DIFFUSE_SHARE)
        else:
            diffuse_share = min(max((unexplained / _WHOLE_UNEXPLAINED) ** 2, _LEAST_EARS_SHARE), 1.0)
        with self._queue():
            pieces = self._pieces(ids, places, diffuse_share, may_learn)
        return [parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1) for parts in pieces.values()]

    def _pieces(
        self, ids: Sequence[int], places: Floats, diffuse_share: float, may_learn: bool
    ) -> dict[int, list[Signals]]:
        """Each track's hops: the latest frame's and, for a newcomer, first those of the history."""
        spectrum = self._placed(self._stft.analyze(self._frame)) if self._frame.any() else None
        newcomers = [track for track in ids if track not in self._voices]
        if list(ids) != list(self._voices):
            self._seat(ids)
        for row, (voice, place) in enumerate(zip(self._voices.values(), places, strict=True), FIRST_TRACK):
            self._aim(row, voice, place, diffuse_share)
            voice.age_s += self._hop_s

        pieces: dict[int, list[Signals]] = {track: [] for track in ids}
        rates = np.zeros(FIRST_TRACK + len(ids), np.float32)
        own_rates = [self._tuning.rate_at(voice.age_s) for voice in self._voices.values()]
        if newcomers:
            rates[FIRST_TRACK:] = [rate * (track in newcomers) for track, rate in zip(ids, own_rates, strict=True)]
            for earlier in self._history:
                self._run(earlier, rates, {track: pieces[track] for track in newcomers})
        rates[FIRST_TRACK:] = own_rates if may_learn else 0
        if may_learn and self._whole_hops >= HOPS_A_FRAME:  # digital silence says nothing of the noise
            self._noise_frames += 1
            rates[NOISE] = 1 / self._noise_frames
        self._run(spectrum, rates, pieces)
        self._history.append(spectrum)
        return pieces

    def _placed(self, values: NDArray[np.inexact]) -> Prepared:
        return to_gpu(values) if self._options.gpu else prepare(values)

    def _seat(self, ids: Sequence[int]) -> None:
        """Give the classes a row for each of these tracks."""
        parts = [_by_class(part) for part in self._classes]
        xp, voices = namespace(parts[0]), {}
        for row, (track, voice) in enumerate(self._voices.items(), FIRST_TRACK):
            self._absent[track] = voice, [xp.asarray(part[row, ...], copy=True) for part in parts]
        seated = Classes(*(_with_rows(part, FIRST_TRACK + len(ids)) for part in self._classes))
        for new, old in zip(seated, parts, strict=True):
            _by_class(new)[:FIRST_TRACK, ...], _by_class(new)[FIRST_TRACK:, ...] = old[:FIRST_TRACK, ...], 0.0
        for row, track in enumerate(ids, FIRST_TRACK):
            voice, rows = self._absent.pop(track, (_Voice(), []))
            voices[track] = voice if track in self._voices else _Voice(voice.place, voice.diffuse_share)
            for part, saved in zip(seated, rows, strict=False):
                _by_class(part)[row, ...] = saved
        self._voices, self._classes, self._turn = voices, seated, -1
        self._absent = dict(list(self._absent.items())[-_KEPT_ABSENT:])

    def _aim(self, row: int, voice: _Voice, place: Floats, share: float) -> None:
        moved = math.inf if voice.place is None else math.dist(place, voice.place)
        if moved < _STALE_RADIANS and 1 / _STALE_RATIO < share / voice.diffuse_share < _STALE_RATIO:
            return
        voice.place, voice.diffuse_share = place, share
        steering = self._array.response.steering(place[None], self._stft.frequencies_hz)
        packed = (pack(steering[:, :, None] * steering.conj()) + share * self._diffuse) / (1 + share)
        prior, covariances = _by_class(self._placed(packed))[0, ...], _by_class(self._classes.covariances)
        forgotten = -math.expm1(-moved / self._tuning.forgetting_radians)
        covariances[row, ...] += (prior - covariances[row, ...]) * forgotten
        _by_class(self._classes.priors)[row, ...] = prior

    def _run(self, spectrum: Prepared | None, rates: NDArray[np.float32], pieces: dict[int, list[Signals]]) -> None:
        """Filter one frame, or silence, and add a hop to each of the tracks in `pieces`."""
        if spectrum is None:
            spectra = np.zeros((len(self._voices), self._output_count, len(self._stft.frequencies_hz)), np.complex64)
        else:
            fits, bin_counts = weigh(spectrum, self._classes, self._turn, self._tuning.sharpness)
            weights, kind, self._turn = self._turns.weights(bin_counts), self._options.filter, self._turn + 1
            weights[STRANGER] *= self._tuning.stranger_share
            mask_share = 1.0 if kind == "mask" else self._turns.between(_MASK_SHARE)
            echo_reach = 0.0 if self._options.dereverberate else _ECHO_REACH
            blend = Blend(self._output_count, mask_share, echo_reach, kind == "mvdr")
            spectra = to_host(restore(filter_and_learn(spectrum, self._classes, fits, weights, rates, blend)))
        for (track, voice), own in zip(self._voices.items(), spectra, strict=True):
            if self._options.dereverberate and track in pieces:
                own *= _dry_gain(own[0], voice)
        for (track, voice), frame in zip(self._voices.items(), self._stft.synthesize(spectra), strict=True):
            if track in pieces:
                pieces[track].append(frame[:, : self._stft.hop] + voice.tail)
                voice.tail = frame[:, self._stft.hop :]


def _by_class(part: Prepared) -> Tensor:
    """The same memory, with the class first."""
    return floats(part).swapaxes(0, 1) if isinstance(part, Bands) else part


def _with_rows(part: Prepared, count: int) -> Prepared:
    """Uninitialized, for this many classes."""
    if isinstance(part, Bands):
        return part.like(REAL, count, part.shape[1])
    return namespace(part).empty((count, *part.shape[1:]), dtype=part.dtype, device=part.device)


def _dry_gain(spectrum: NDArray[np.complex64], voice: _Voice) -> NDArray[np.float32]:
    """(freq,) that subtracts the power of the late reverberation."""
    power, (late, last) = np.abs(spectrum) ** 2, voice.late_powers
    voice.late_powers.append(_FADE_A_HOP * last + (1 - _FADE_A_HOP) * power)
    return np.asarray(np.sqrt(np.maximum(1 - _LATE_SHARE * late / (power + 1e-30), _LEAST_DRY_GAIN**2)), np.float32)
