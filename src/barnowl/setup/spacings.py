"""How far apart each two microphones are, from the reverberation, without knowing which is where.

Sound from all round has the coherence sinc(2f·g) at microphones that are g seconds of travel apart. With what is left
of each talker k's direct sound, the coherence is γ(f) = a(f)·sinc(2f·g) + Σₖ bₖ(f)·exp(−2πjf·Δτₖ), where a and b are
the same for every pair. They and the pairs' g are fitted in turn.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.setup.hearing import Hearing, Spectra

_STEPS_PER_OCTAVE = 27
_GAPS_S = 1.2e-5 * 2 ** (np.arange(260) / _STEPS_PER_OCTAVE)  # from 4 mm to 3 m in air
_NO_GAP_S = 3e-5  # a centimetre; a narrower gap is direct sound that reaches both at once
_BAND_EDGES_HZ = (300, 600, 1000, 1600, 2400, 3500, 5000)
_ROUNDS = 5
_FIRST_SHARE = 0.9
_MOST_PAIRS = 150  # are enough to fit the shares a and b
_RIDGE = 1e-3
_MODEL_ERROR = 0.002  # in squared coherence: no room is quite diffuse, so no fit is trusted beyond this


@dataclass(frozen=True, eq=False)
class _Pairs:
    """`coherence` (pair, freq) as measured, and `direct` (talker, pair, freq) as each talker alone would give it."""

    frequencies_hz: Floats
    coherence: Spectra
    direct: Spectra

    @cached_property
    def weights(self) -> NDArray[np.float32]:
        """(freq,) low frequencies are the least noisy."""
        weights = 1 / np.sqrt(1 + self.frequencies_hz / 500)
        return np.asarray(weights / weights.sum(), np.float32)

    @cached_property
    def sincs(self) -> NDArray[np.float32]:
        return np.sinc(2 * np.outer(_GAPS_S, self.frequencies_hz)).astype(np.float32)

    def misfits(self, shares: NDArray[np.float32]) -> Floats:
        """(pair, gap) the mean squared error, given (1 + talker, freq) a and b."""
        rest = self.coherence.real - np.einsum("kf,kpf->pf", shares[1:], self.direct.real)
        models, weights = self.sincs * shares[0], self.weights
        squares = models**2 @ weights + (rest**2 @ weights)[:, None]
        return np.asarray(squares - 2 * (rest * weights) @ models.T + _MODEL_ERROR)

    def shares(self, gaps: NDArray[np.intp]) -> NDArray[np.float32]:
        """The best a and b in each band, given each pair's index into the gaps."""
        parts = np.concatenate([self.sincs[gaps][None], self.direct])
        shares = np.zeros((len(parts), len(self.frequencies_hz)), np.float32)
        edges = np.unique([0, *np.searchsorted(self.frequencies_hz, _BAND_EDGES_HZ), len(self.frequencies_hz)])
        for band in map(slice, edges[:-1], edges[1:]):
            terms, measured = parts[..., band].reshape(len(parts), -1), self.coherence[:, band].ravel()
            shares[:, band] = _shares((terms.conj() @ terms.T).real, (terms.conj() @ measured).real)[:, None]
        return shares

    def settled(self) -> NDArray[np.float32]:
        """The a and b that fitting in turn reaches, from a start with no direct sound."""
        shares = np.zeros((1 + len(self.direct), len(self.frequencies_hz)), np.float32)
        shares[0] = _FIRST_SHARE
        for _ in range(_ROUNDS):
            shares = self.shares(self.misfits(shares).argmin(1))
        return shares


@dataclass(frozen=True, eq=False)
class Spacings:
    """
    Attributes:
        gaps_s: (channel, channel).
        trust: (channel, channel) one minus the misfit over that of a gap twice or half as wide. It is near 0 where
            there is no reverberation to go by.
    """

    gaps_s: Floats
    trust: Floats
    _sample: _Pairs
    _sampled: tuple[NDArray[np.intp], NDArray[np.intp]]

    def misfit(self, gaps_s: Floats) -> float:
        """Of these gaps (channel, channel), with the a and b that suit them best."""
        gaps = np.searchsorted(_GAPS_S[:-1], gaps_s[self._sampled])
        return float(self._sample.misfits(self._sample.shares(gaps))[np.arange(len(gaps)), gaps].mean())


def spacings_of(hearing: Hearing, delays_s: Floats) -> Spacings:
    """delays_s: (talker, channel)."""
    steering = np.exp(-2j * np.pi * delays_s[..., None] * hearing.frequencies_hz).astype(np.complex64)

    def pairs(first: NDArray[np.intp], second: NDArray[np.intp]) -> _Pairs:
        direct = steering[:, first] * steering[:, second].conj()
        return _Pairs(hearing.frequencies_hz, hearing.decay_coherence[:, first, second].T, direct)

    count = delays_s.shape[1]
    first, second = np.triu_indices(count, 1)
    some = np.linspace(0, len(first) - 1, min(len(first), _MOST_PAIRS)).astype(int)
    sample = pairs(first[some], second[some])
    shares = sample.settled()
    misfits, every = pairs(first, second).misfits(shares), np.arange(len(first))
    best = misfits.argmin(1)
    beside = (best + np.array([[-_STEPS_PER_OCTAVE], [_STEPS_PER_OCTAVE]])).clip(0, len(_GAPS_S) - 1)
    gaps_s, trust = np.zeros((2, count, count))
    gaps_s[first, second] = _GAPS_S[best]
    trust[first, second] = (1 - misfits[every, best] / misfits[every, beside].min(0)) * (_GAPS_S[best] > _NO_GAP_S)
    return Spacings(gaps_s + gaps_s.T, trust + trust.T, sample, (first[some], second[some]))


def _shares(gram: Floats, target: Floats) -> Floats:
    """Least squares with no negative share, by leaving out the most negative in turn."""
    shares, kept = np.zeros(len(target)), list(range(len(target)))
    gram = gram + _RIDGE * gram.diagonal().max() * np.eye(len(gram))
    while kept and (solved := np.linalg.solve(gram[np.ix_(kept, kept)], target[kept])).min() < 0:
        del kept[solved.argmin()]
    shares[kept] = solved if kept else []
    return shares
