"""When each talker's sound reaches each channel, measured without knowing where the microphones are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.setup.hearing import Hearing, Onsets, Spectra, power_of

_MOST_TALKERS = 4
_SEEDS = 10  # moments whose delays are tried as a start for each talker
_SEED_FRAMES = 3
_ROUNDS = 4
_SHARPNESS = 6  # a bin counts for a talker by its match to this power
_EXPLAINED = 0.6  # the match above which a bin is not offered to the next talker
_TELLING_HZ = 1000.0  # below it, a small array hears all directions alike
_LEAST_SUPPORT = 12.0  # in bins; fewer can agree by chance
_LEAST_SHARE = 0.12  # of the first talker's support; weaker ones are mostly echoes
_STRONG_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Arrivals:
    """
    Attributes:
        delays_s: (talker, channel) after the mean of the channels. The best supported talker is first.
        supports: (talker,) about how many bins agree with those delays.
    """

    delays_s: Floats
    supports: Floats

    def within(self, width_s: float) -> Arrivals:
        """Without the weak talkers whose delays are far too long for an array this wide. Chance made them."""
        is_kept = (np.ptp(self.delays_s, axis=1) < 2 * width_s) | (self.supports > _STRONG_SHARE * self.supports[0])
        return Arrivals(self.delays_s[is_kept], self.supports[is_kept])


def arrivals_of(hearing: Hearing, onsets: Onsets | None = None) -> Arrivals:
    """Take the delays that most onsets agree with, set those onsets aside, and repeat."""
    onsets = hearing.onsets if onsets is None else onsets
    found: list[Floats] = []
    supports = [0.0]
    while len(found) < _MOST_TALKERS and len(onsets) > _LEAST_SUPPORT:
        is_telling = hearing.frequencies_hz[onsets.bins] > _TELLING_HZ
        tries = [(delays_s, _beam(hearing, onsets, delays_s)) for delays_s in _seeds(hearing, onsets, is_telling)]
        delays_s, beam = max(tries, key=lambda tried: (power_of(tried[1][is_telling]) ** _SHARPNESS).sum())
        for _ in range(_ROUNDS):
            weighted = onsets.phases * (beam.conj() * power_of(beam) ** (_SHARPNESS - 1))[:, None]
            delays_s = hearing.peak_delays_s(_by_frequency(hearing, weighted, onsets.bins))
            beam = _beam(hearing, onsets, delays_s)
        match = power_of(beam)
        support = float((match[is_telling] ** _SHARPNESS).sum())
        if support < max(_LEAST_SUPPORT, _LEAST_SHARE * max(supports)):
            break
        found.append(delays_s - delays_s.mean())
        supports.append(support)
        onsets = onsets.where(match < _EXPLAINED)
    order = np.argsort(supports[1:])[::-1]
    return Arrivals(np.reshape(found, (-1, hearing.spectra.shape[1]))[order], np.array(supports[1:])[order])


def _seeds(hearing: Hearing, onsets: Onsets, is_telling: NDArray[np.bool_]) -> Floats:
    """(seed, channel) delays after channel 0 by GCC-PHAT: over all onsets, and at the moments that have the most."""
    moments = onsets.frames // _SEED_FRAMES
    busiest = np.argsort(np.bincount(moments, is_telling))[::-1][:_SEEDS]
    cross = onsets.phases * onsets.phases[:, :1].conj()
    chosen = [moments >= 0, *(moments == moment for moment in busiest)]
    return hearing.peak_delays_s(np.array([_by_frequency(hearing, cross[c], onsets.bins[c]) for c in chosen]))


def _beam(hearing: Hearing, onsets: Onsets, delays_s: Floats) -> Spectra:
    """(onset,) the mean over channels of z·exp(2πjfτ). Its power, from 0 to 1, is the match."""
    advance = np.exp(2j * np.pi * np.outer(hearing.frequencies_hz, delays_s)).astype(np.complex64)
    return np.asarray(np.einsum("nm,nm->n", onsets.phases, advance[onsets.bins]) / len(delays_s))


def _by_frequency(hearing: Hearing, values: Spectra, bins: NDArray[np.intp]) -> Spectra:
    """(channel, freq) sums of (onset, channel)."""
    sums = np.zeros((len(hearing.frequencies_hz), values.shape[1]), np.complex64)
    present, starts = np.unique(bins, return_index=True)
    sums[present] = np.add.reduceat(values, starts)
    return sums.T
