"""The sweep that users play, and the direct path in a recording of it."""

from __future__ import annotations

import functools

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from barnowl.arrays.calibrated import STEP_HZ
from barnowl.arrays.calibrated_body import Complexes
from barnowl.conditioning.samples import checked_rate

Signals = NDArray[np.float32]

# Users keep the sweep's file and their recordings of it, so these never change.
SWEEP_RATE = 48_000
_BAND_HZ, _DURATION_S, _FADE_S, _SILENCE_S, _PEAK = (80.0, 20_000.0), 5.0, 0.05, 0.5, 0.5

# In a recording of the sweep, the peak of the response has this many times the power of the moments before it, and of
# as many this much later, when the room has died down.
_LEAST_PEAK_RISE, _AFTER_S = 300.0, 0.6
_BEFORE_S = (0.3, 0.02)  # where noise is measured: after the second harmonic's response, which comes 0.63 s early
# An echo can be louder than the direct sound, as from a loudspeaker that faces a little away. So the sound arrives at
# the first moment, this near before the peak, that has this share of its power.
_SEARCH_S, _ARRIVAL_SHARE = 0.02, 0.1
# The window is flat while the sound crosses the array and for this long on each side, and then fades. The floor's
# echo comes 3 ms late when the array and the loudspeaker stand 1 m high and 1.5 m apart.
_MARGIN_S, _TAPER_S = 0.001, 0.0015
_SHARED_S = 0.0006  # a microphone that the sound reaches later than this has its window moved by the excess
_HALF_WEIGHT_SNR = 100.0  # a cleaner frequency errs more by the window than by noise


def calibration_sweep(rate: int = SWEEP_RATE) -> Signals:
    """(sample,) the sound to play for `calibrate`: 5 s that rise from 80 Hz to 20 kHz, with silence on each side.

    At a rate under 44.1 kHz it falls silent where it would alias, and is otherwise the same sound.
    """
    rate, (lowest_hz, highest_hz) = checked_rate(rate), _BAND_HZ
    times_s, rise_s = np.arange(round(_DURATION_S * rate)) / rate, _DURATION_S / np.log(highest_hz / lowest_hz)
    end_s = min(_DURATION_S, rise_s * np.log(0.49 * rate / lowest_hz))
    fade = np.sin(np.pi / 2 * (np.minimum(times_s, end_s - times_s) / _FADE_S).clip(0, 1)) ** 2
    tone = _PEAK * fade * np.sin(2 * np.pi * lowest_hz * rise_s * np.expm1(times_s / rise_s))
    return np.pad(tone, round(_SILENCE_S * rate)).astype(np.float32)


def sweep_transfer(signals: Signals, rate: int, gap_s: float) -> tuple[Complexes, Signals] | None:
    """The direct path (mic, freq) and its weights (freq,), or None if the signals (mic, sample) hold no sweep.

    gap_s: The longest delay across the array. The rate is a multiple of `STEP_HZ`.
    """
    response = _impulse_response(signals, rate)
    power = np.einsum("mt,mt->t", response, response)
    peak, quiet = int(power.argmax()), np.arange(*(-round(before_s * rate) for before_s in _BEFORE_S))
    around = max(power.take(peak + quiet + shift, mode="wrap").mean() for shift in (0, round(_AFTER_S * rate)))
    if not power[peak] > _LEAST_PEAK_RISE * around:
        return None
    searched = np.arange(peak - round(_SEARCH_S * rate), peak + 1)
    arrival = searched[_first_rise(power.take(searched, mode="wrap"))]
    shared_s = min(gap_s, _SHARED_S)
    crossing = response.take(arrival + np.arange(round(gap_s * rate) + 1), axis=1, mode="wrap")
    lates = np.maximum(_first_rise(crossing**2) - round(shared_s * rate), 0)

    lags_s = np.arange(-round((_MARGIN_S + _TAPER_S) * rate), round((shared_s + _MARGIN_S + _TAPER_S) * rate)) / rate
    outside_s = np.maximum(-lags_s, lags_s - shared_s) - _MARGIN_S
    window = np.cos(np.pi / 2 * (outside_s / _TAPER_S).clip(0, 1)) ** 2
    starts = arrival + np.r_[round(lags_s[0] * rate), quiet[:: len(window) // 2] - len(window)]  # the rest hold noise
    taps = starts[:, None] + np.arange(len(window))
    pieces = [row.take(taps + late, mode="wrap") * window for row, late in zip(response, lates, strict=True)]
    spectra = scipy.fft.rfft(pieces, round(rate / STEP_HZ))
    heard = (np.abs(spectra) ** 2).mean(0)
    clear = np.maximum(heard[0] - heard[1:].mean(0), 0)
    weights = clear / (clear + _HALF_WEIGHT_SNR * heard[1:].mean(0) + np.finfo(np.float64).tiny)
    transfer = spectra[:, 0] * np.exp(-2j * np.pi * np.outer(lates / rate, np.arange(len(weights)) * STEP_HZ))
    return (transfer / np.abs(transfer).max()).astype(np.complex64), weights.astype(np.float32)


def _first_rise(power: Signals) -> NDArray[np.intp]:
    """(...,) where the sound arrives in (..., tap)."""
    return np.asarray((power >= _ARRIVAL_SHARE * power.max(-1, keepdims=True)).argmax(-1))


def _impulse_response(signals: Signals, rate: int) -> Signals:
    """(mic, tap), circular. Two clocks that disagree smear it alike at every microphone, which does no harm."""
    size = scipy.fft.next_fast_len(signals.shape[1] + round((_DURATION_S + 2 * _SILENCE_S) * rate), real=True)
    matched = _matched_filter(rate, size)
    response = np.empty((len(signals), size), np.float32)
    for mic, signal in enumerate(signals):
        response[mic] = scipy.fft.irfft(scipy.fft.rfft(signal, size) * matched, size)
    return response


@functools.lru_cache(maxsize=1)
def _matched_filter(rate: int, size: int) -> Complexes:
    """The sweep reversed, and raised by 6 dB an octave, which evens out the time that it spends at each frequency."""
    spectrum = scipy.fft.rfft(calibration_sweep(rate), size)
    return np.asarray(spectrum.conj() * np.linspace(0, 1 / rate, len(spectrum)), np.complex64)
