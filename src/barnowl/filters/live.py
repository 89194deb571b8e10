"""Each track's sound, hop by hop. `kernels/live.py` has the model.

Covariances start from a track's direction, learn from every frame, and return to the direction as the track moves. A
new track is first run over the latest frames, which gives it its first word.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.filters.turns import Turns
from barnowl.kernels.bands import REAL, Bands, floats, prepare, restore
from barnowl.kernels.live import FIRST_TRACK, NOISE, STRANGER, Classes, filter_and_learn, weigh
from barnowl.kernels.scatter import pack
from barnowl.kernels.tensors import identity
from barnowl.low_delay_stft import HOPS_A_FRAME, LowDelayStft, Signals
from barnowl.options import Options

REACH_BACK_S = 0.75  # nearly every source is found sooner
_LEARNING_RATE = 0.012  # a covariance remembers about eighty points of its own
_FORGETTING_RADIANS = 0.3  # a track that has moved this far keeps a third of what it had learnt
_STALE_RADIANS, _STALE_RATIO = 0.03, 1.5  # a prior is made again when its place or its diffuse share is off by this
_UNCORRELATED_SHARE = 0.04  # of the diffuse sound in a prior, for errors in the array
_KEPT_ABSENT = 16  # tracks whose covariances are kept for their return

# From turns to talk at once (see `Turns`): one talker at a time may have all the reverberation.
_DIFFUSE_SHARE, _MASK_SHARE = (0.4, 0.06), (0.2, 0.01)

# Two ears cannot tell a stranger from a track's echoes, and have few numbers to learn. Their priors hold as much
# diffuse sound as direct when the tracks leave this share of the clear points unexplained, and less as its square.
_EARS_STRANGER_SHARE, _EARS_LEARNING_RATE, _WHOLE_UNEXPLAINED, _LEAST_EARS_SHARE = 0.03, 0.04, 0.25, 0.002

# Late reverberation is taken to be a track's own sound of two hops before, fading as in a room of RT60 0.5 s.
_FADE_A_HOP, _LATE_SHARE, _LEAST_DRY_GAIN = 0.41, 0.25, 0.2


@dataclass
class _Voice:
    """One track's memory beside its row of the classes."""

    place: Floats | None = None
    diffuse_share: float = 1.0
    tail: Signals | float = 0.0
    late_powers: deque[NDArray[np.float32] | float] = field(default_factory=lambda: deque([0.0, 0.0], maxlen=2))


class LiveFilter:
    def __init__(self, array: Array, rate: int, hop: int, options: Options, noise: Signals | None) -> None:
        self._array, self._options, self._stft = array, options, LowDelayStft(rate, hop)
        mics, bins = array.mic_count, len(self._stft.frequencies_hz)
        self._output_count, self._turns = mics if options.all_channels else 1, Turns(hop / rate)
        self._frame = np.zeros((mics, self._stft.size), np.float32)
        self._history: deque[Bands | None] = deque(maxlen=round(REACH_BACK_S * rate / hop))
        diffuse = array.response.diffuse(self._stft.frequencies_hz)
        self._diffuse = pack(diffuse + _UNCORRELATED_SHARE * identity(mics, diffuse))
        self._voices: dict[int, _Voice] = {}
        self._absent: dict[int, tuple[_Voice, list[NDArray[np.float32]]]] = {}
        self._turn, self._whole_hops, self._noise_frames = -1, 0, 0
        self._unexplained: float | None = None

        covariances, powers = np.zeros((FIRST_TRACK, mics * mics, bins)), np.zeros((FIRST_TRACK, 2, bins))
        covariances[STRANGER], powers[NOISE, 1] = self._diffuse, 1e30
        if noise is not None:
            sample = self._stft.analyze(np.lib.stride_tricks.sliding_window_view(noise, self._stft.size, 1)[:, ::hop])
            covariances[NOISE] = pack(np.einsum("itf,jtf->ijf", sample, sample.conj()) / sample.shape[1])
            powers[NOISE], self._noise_frames = covariances[NOISE, :: mics + 1].mean(0), sample.shape[1]
        forms = prepare(np.zeros((FIRST_TRACK, mics * mics + 1, bins)))
        self._classes = Classes(prepare(covariances), prepare(covariances), forms, prepare(powers))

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
        self._unexplained, learning_rate = unexplained, _LEARNING_RATE if unexplained is None else _EARS_LEARNING_RATE
        self._frame = np.concatenate([self._frame[:, self._stft.hop :], signals], axis=1)
        spectrum = prepare(self._stft.analyze(self._frame)) if self._frame.any() else None
        self._whole_hops = self._whole_hops + 1 if signals.any() else 0
        newcomers = [track for track in ids if track not in self._voices]
        if list(ids) != list(self._voices):
            self._seat(ids)
        self._turns.advance(ids, are_active)
        for row, (voice, place) in enumerate(zip(self._voices.values(), places, strict=True), FIRST_TRACK):
            self._aim(row, voice, place)

        pieces: dict[int, list[Signals]] = {track: [] for track in ids}
        rates = np.zeros(FIRST_TRACK + len(ids), np.float32)
        rates[FIRST_TRACK:] = [learning_rate * (track in newcomers) for track in ids]
        for earlier in self._history if newcomers else ():
            self._run(earlier, rates, {track: pieces[track] for track in newcomers})
        rates[FIRST_TRACK:] = learning_rate * may_learn
        if may_learn and self._whole_hops >= HOPS_A_FRAME:  # digital silence says nothing of the noise
            self._noise_frames += 1
            rates[NOISE] = 1 / self._noise_frames
        self._run(spectrum, rates, pieces)
        self._history.append(spectrum)
        return [parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1) for parts in pieces.values()]

    def _seat(self, ids: Sequence[int]) -> None:
        """Give the classes a row for each of these tracks."""
        for row, (track, voice) in enumerate(self._voices.items(), FIRST_TRACK):
            self._absent[track] = voice, [floats(part)[:, row].copy() for part in self._classes]
        seated = Classes(*(part.like(REAL, FIRST_TRACK + len(ids), part.shape[1]) for part in self._classes))
        voices = {}
        for new, old in zip(seated, self._classes, strict=True):
            floats(new)[:, :FIRST_TRACK], floats(new)[:, FIRST_TRACK:] = floats(old)[:, :FIRST_TRACK], 0
        for row, track in enumerate(ids, FIRST_TRACK):
            voice, rows = self._absent.pop(track, (_Voice(), []))
            voices[track] = voice if track in self._voices else _Voice(voice.place, voice.diffuse_share)
            for part, saved in zip(seated, rows, strict=False):
                floats(part)[:, row] = saved
        self._voices, self._classes, self._turn = voices, seated, -1
        self._absent = dict(list(self._absent.items())[-_KEPT_ABSENT:])

    def _aim(self, row: int, voice: _Voice, place: Floats) -> None:
        moved = math.inf if voice.place is None else math.dist(place, voice.place)
        share = self._turns.between(_DIFFUSE_SHARE)
        if self._unexplained is not None:
            share = min(max((self._unexplained / _WHOLE_UNEXPLAINED) ** 2, _LEAST_EARS_SHARE), 1.0)
        if moved < _STALE_RADIANS and 1 / _STALE_RATIO < share / voice.diffuse_share < _STALE_RATIO:
            return
        voice.place, voice.diffuse_share = place, share
        steering = self._array.response.steering(place[None], self._stft.frequencies_hz)[0]
        prior = floats(prepare((pack(steering[:, None] * steering.conj()) + share * self._diffuse) / (1 + share)))
        covariance = floats(self._classes.covariances)[:, row]
        covariance += (prior - covariance) * -math.expm1(-moved / _FORGETTING_RADIANS)
        floats(self._classes.priors)[:, row] = prior

    def _run(self, spectrum: Bands | None, rates: NDArray[np.float32], pieces: dict[int, list[Signals]]) -> None:
        """Filter one frame, or silence, and add a hop to each of the tracks in `pieces`."""
        if spectrum is None:
            spectra = np.zeros((len(self._voices), self._output_count, len(self._stft.frequencies_hz)), np.complex64)
        else:
            likelihoods, bin_counts = weigh(spectrum, self._classes, self._turn)
            weights, kind, self._turn = self._turns.weights(bin_counts), self._options.filter, self._turn + 1
            weights[STRANGER] *= 1.0 if self._unexplained is None else _EARS_STRANGER_SHARE
            mask_share = 1.0 if kind == "mask" else self._turns.between(_MASK_SHARE)
            settings = self._output_count, mask_share, kind == "mvdr"
            spectra = restore(filter_and_learn(spectrum, self._classes, likelihoods, weights, rates, *settings))
        for (track, voice), own in zip(self._voices.items(), spectra, strict=True):
            if self._options.dereverberate and track in pieces:
                own *= _dry_gain(own[0], voice)
        for (track, voice), frame in zip(self._voices.items(), self._stft.synthesize(spectra), strict=True):
            if track in pieces:
                pieces[track].append(frame[:, : self._stft.hop] + voice.tail)
                voice.tail = frame[:, self._stft.hop :]


def _dry_gain(spectrum: NDArray[np.complex64], voice: _Voice) -> NDArray[np.float32]:
    """(freq,) that subtracts the power of the late reverberation."""
    power, (late, last) = np.abs(spectrum) ** 2, voice.late_powers
    voice.late_powers.append(_FADE_A_HOP * last + (1 - _FADE_A_HOP) * power)
    return np.asarray(np.sqrt(np.maximum(1 - _LATE_SHARE * late / (power + 1e-30), _LEAST_DRY_GAIN**2)), np.float32)
