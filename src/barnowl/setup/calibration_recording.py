"""One recording of a calibration: what is wrong with it, or else its direct path."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.calibrated import STEP_HZ, normalized
from barnowl.arrays.calibrated_body import Complexes
from barnowl.conditioning.channels import working_mics
from barnowl.conditioning.samples import check_shape
from barnowl.errors import InputError
from barnowl.setup.calibration_speech import speech_transfer
from barnowl.setup.signals import clipped_share
from barnowl.setup.sweep import Signals, sweep_transfer

LONGEST_S = 60.0
_WORKING_RATES = (16_000, 32_000, 48_000)  # whose transforms have bins `STEP_HZ` apart
_LOWEST_HZ, _USABLE_SHARE_OF_RATE = 100.0, 0.465  # converters filter above this
_BODY_DETOUR = 1.6  # the way round a body is at most about π/2 times the straight one
_LEAST_BAND_HZ = 40.0  # the sum of the weights, as a bandwidth: steady noise gives under 5, and speech hundreds


@dataclass(frozen=True, eq=False)
class DirectPath:
    """
    Attributes:
        sound: "sweep" or "speech".
        transfer, weights: (mic, freq) and (freq,), as one recording's in `Measurements`.
    """

    sound: str
    transfer: Complexes
    weights: NDArray[np.float32]


def check_size(sample_count: int, channel_count: int, rate: int, array: Array) -> None:
    check_shape(sample_count, channel_count, rate, array)
    if sample_count > LONGEST_S * rate:
        raise InputError(f"It lasts {sample_count / rate:.0f} s; expected at most {LONGEST_S:g} s. Cut it shorter.")


def direct_path(signals: Signals, rate: int, array: Array) -> DirectPath:
    """From signals (mic, sample) of the sweep, or else of speech."""
    centred = signals - signals.mean(1, keepdims=True, dtype=np.float64).astype(np.float32)
    _check_microphones(signals, centred)
    centred /= np.abs(centred).max()
    working_rate = next((each for each in _WORKING_RATES if each >= rate), _WORKING_RATES[-1])
    if working_rate != rate:
        centred = np.ascontiguousarray(soxr.resample(centred.T, rate, working_rate).T)
    gap_s = _BODY_DETOUR * float(array.response.gaps_s.max())
    swept = sweep_transfer(centred, working_rate, gap_s)
    transfer, weights = swept or speech_transfer(centred, working_rate, gap_s)
    frequencies_hz = np.arange(len(weights)) * STEP_HZ
    weights *= (frequencies_hz > _LOWEST_HZ) & (frequencies_hz < _USABLE_SHARE_OF_RATE * min(rate, working_rate))
    if weights.sum() * STEP_HZ < _LEAST_BAND_HZ:
        raise InputError(
            "It is silent, or nearly: neither barnowl's sweep nor speech stands above its noise. "
            "Record it again, louder or nearer."
        )
    return DirectPath("sweep" if swept else "speech", normalized(transfer), weights)


def _check_microphones(signals: Signals, centred: Signals) -> None:
    if not np.ptp(signals, axis=1).any():
        raise InputError("It is silent: every sample is the same. Record it again.")
    if clipped := [str(mic) for mic, signal in enumerate(signals) if clipped_share(signal)]:
        raise InputError(f"It is clipped on microphone {', '.join(clipped)}. Record it again, more quietly.")
    working, _ = working_mics(centred, centred.std(1, dtype=np.float64))
    if faulty := [str(mic) for mic in range(len(signals)) if mic not in working]:
        raise InputError(
            f"Microphone {', '.join(faulty)} is silent, far too loud, or a copy of another. "
            "Repair it and record again, or leave it out of the array."
        )
