"""Faults that show in the signals alone, wherever the microphones are. Channels are rows of the signals here."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.conditioning.channels import working_mics
from barnowl.conditioning.recording import levels_of
from barnowl.setup.hearing import Hearing, power_of

LEAST_ONSETS = 200  # about one spoken word

_CLIPPED_SHARE = 0.0005  # of the samples; fewer do no harm
_AT_LIMIT, _NEAR_LIMIT = 0.9995, 0.95  # of the extreme value: only clipping puts more samples at it than near it
_COPY_COHERENCE = 0.998  # in every frame and band, which two microphones' own noise rules out
_LEAST_KINSHIP = 0.4  # of a typical channel's correlation with the others
_CHANCE_CORRELATION = 0.15
_LATENCY_S = 0.001  # beyond what the array's size explains
_LEVEL_BAND_HZ = 3000.0  # below it, microphones of one array rise and fall together
_WANDER_DB, _WANDER_RATIO = 1.7, 2.5  # of a channel's level against the others', and over what is typical of them
_WANDER_ON_BODY_DB = 4.0  # an array that had to be measured shades its microphones
_WANDER_DB_PER_S = 1700.0  # 5 dB a metre: in a wide array, the talker is much nearer to some microphones
_LOUD_QUANTILE = 0.6
_STEADY_DB = 2.5  # hiss varies by less from frame to frame, and speech by far more
_MIX_EIGENVALUE_RATIO = 0.03
_LEAST_POLARITY = 0.05


@dataclass(frozen=True)
class Sorting:
    """Which channels are microphones of their own.

    Attributes:
        copies: For each channel that repeats an earlier one, that one.
        processed: For each channel that is no raw microphone, how that shows.
    """

    mics: list[int]
    dead: list[int]
    copies: dict[int, int]
    processed: dict[int, str]


def clipped_share(signal: NDArray[np.float32]) -> float:
    """The share of the samples that lie flat at the highest or lowest value, or 0 if that is not clipping."""
    at_limit = near_limit = 0
    for side in (signal, -signal):
        limit = side.max()
        high = side[side > _NEAR_LIMIT * limit]
        # Faint sound has only a few values, and none of them near the highest.
        if len(np.unique(high)) > 2:
            at_limit += int((high > _AT_LIMIT * limit).sum())
            near_limit += len(high)
    is_clipped = at_limit > max(_CLIPPED_SHARE * len(signal), near_limit / 2, 8)
    return at_limit / len(signal) if is_clipped else 0.0


def sort_channels(signals: NDArray[np.float32], hearing: Hearing, array: Array) -> Sorting:
    """signals: (channel, sample) without DC."""
    levels = levels_of(signals)
    mics, copies, processed = np.flatnonzero(levels).tolist(), {}, {}
    if mics and len(hearing.select(mics).onsets) >= LEAST_ONSETS:
        copies = {mics[copy]: mics[first] for copy, first in _copies(hearing.select(mics)).items()}
        mics = [mic for mic in mics if mic not in copies]
        strangers = _strangers(hearing.select(mics), array) if len(mics) > 1 else {}
        processed = {mics[row]: sign for row, sign in strangers.items() if sign}
        mics = [mic for row, mic in enumerate(mics) if row not in strangers]
    # Only now, since a loud loopback would make the microphones seem dead.
    working = [mics[row] for row in working_mics(signals[mics], levels[mics])[0]]
    for mic in set(mics) - set(working):
        if twins := [first for first in working if np.array_equal(signals[first], signals[mic])]:
            copies[mic] = twins[0]
    dead = [row for row in range(len(signals)) if row not in (*working, *copies, *processed)]
    return Sorting(working, dead, copies, processed)


def inverted_channels(hearing: Hearing) -> list[int]:
    """The fewer of two groups whose correlation with each other peaks downward."""
    correlation, _ = hearing.correlation(np.moveaxis(hearing.onset_coherence + hearing.coherence, 0, -1) / 2)
    polarity = correlation.max(-1) + correlation.min(-1)
    np.fill_diagonal(polarity, 0)
    leading = np.linalg.eigh(polarity)[1][:, -1]
    signs = np.where(leading * leading[0] < 0, -1, 1)
    signs *= -1 if signs.sum() < 0 else 1
    against = -polarity[:, signs > 0].mean(1)
    return np.flatnonzero((signs < 0) & (against > _LEAST_POLARITY)).tolist()


def _copies(hearing: Hearing) -> dict[int, int]:
    """Also at another gain or sign."""
    is_copy = np.tril(np.abs(hearing.coherence.real.mean(0)) > _COPY_COHERENCE, -1)
    return {row: int(earlier.argmax()) for row, earlier in enumerate(is_copy) if earlier.any()}


def _strangers(hearing: Hearing, array: Array) -> dict[int, str]:
    """The channels that are not like the others, and how. Nothing is said of one that holds only steady noise."""
    count, widest_gap_s = hearing.spectra.shape[1], float(array.response.gaps_s.max())
    usual_db = max(_WANDER_DB if array.positions_m is not None else _WANDER_ON_BODY_DB, _WANDER_DB_PER_S * widest_gap_s)
    correlation, step_s = hearing.correlation(np.moveaxis(hearing.onset_coherence, 0, -1))
    size, is_other = correlation.shape[-1], ~np.eye(count, dtype=bool)
    peaks = np.abs(correlation).max(-1)
    kinship = (peaks / peaks.diagonal().mean())[is_other].reshape(count, -1).max(1)
    lags_s = np.abs((np.abs(correlation).argmax(-1) + size // 2) % size - size // 2)[is_other] * step_s
    latency_s = lags_s.reshape(count, -1).min(1)
    levels_db = _levels_db(hearing)
    is_steady = levels_db.std(1) < _STEADY_DB
    if count == 2:
        is_apart = kinship[0] < _CHANCE_CORRELATION and not is_steady.all()
        return dict.fromkeys(np.flatnonzero(is_steady & is_apart).tolist(), "")
    is_unrelated = kinship < _LEAST_KINSHIP * np.median(kinship)
    signs = {
        "its level rises and falls against the others'": _wanders(levels_db, usual_db),
        "it is earlier or later than any microphone of the array can be": latency_s
        > _LATENCY_S + max(widest_gap_s, 6 * np.median(latency_s)),
        "it does not carry the same wave as the others": is_unrelated,
    }
    found = {int(row): sign for sign, shows in signs.items() for row in np.flatnonzero(shows)}
    found.update(dict.fromkeys(np.flatnonzero(is_unrelated & is_steady).tolist(), ""))
    return found or dict.fromkeys(_mixes(hearing), "it is a mix of the others")


def _levels_db(hearing: Hearing) -> Floats:
    """(channel, frame) of the low frequencies, with no floor lower than 60 dB below the mean."""
    low = hearing.spectra[hearing.frequencies_hz < _LEVEL_BAND_HZ]
    return np.asarray(10 * np.log10(power_of(low).mean(0) + 1e-6))


def _wanders(levels_db: Floats, usual_db: float) -> NDArray[np.bool_]:
    """(channel,) whether it has a gain control or a noise gate. A microphone that only hisses more has neither."""
    typical_db = np.median(levels_db, axis=0)
    excess_db = levels_db - typical_db
    excess_db = np.where(typical_db > np.quantile(typical_db, _LOUD_QUANTILE), excess_db, excess_db.clip(max=0))
    wander_db = np.sqrt((excess_db**2).mean(1))
    return np.asarray(wander_db > max(usual_db, _WANDER_RATIO * np.median(wander_db)))


def _mixes(hearing: Hearing) -> list[int]:
    """A weighted sum of channels leaves the coherence one eigenvalue near 0, whose vector is largest at the sum."""
    values, vectors = np.linalg.eigh(hearing.coherence[len(hearing.coherence) // 3 :: 8])
    has_enough_frames = hearing.spectra.shape[2] > 2 * hearing.spectra.shape[1]
    is_mixed = np.median(np.abs(values[:, 0]) / (np.abs(values[:, 1]) + 1e-9)) < _MIX_EIGENVALUE_RATIO
    shares = power_of(vectors[..., 0]).mean(0)
    # Two microphones that a dry talker reaches at once are nearly alike too, but share that vector equally.
    stands_out = shares.max() > 1.5 * np.sort(shares)[-2]
    return [int(shares.argmax())] if has_enough_frames and is_mixed and stands_out else []
