"""The one chain that every recording goes through: pick the channels, drop dead ones, remove DC, scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.array import Array
from barnowl.conditioning.channels import working_mics
from barnowl.conditioning.rotation import unrolled
from barnowl.conditioning.samples import Reader, checked_rate, microphone_signals
from barnowl.errors import InputError
from barnowl.kernels.gpu import to_gpu
from barnowl.kernels.tensors import Tensor

_LOUDEST_NOISE = 30.0  # times the recording's level; a sample louder than that was made on another scale
LONGEST_NOISE_S = 30.0  # of a noise sample is used; more adds only work


@dataclass(frozen=True, kw_only=True)
class Recording:
    """What methods work on.

    Attributes:
        signals: (mic, sample) float32 of the working microphones, with unit mean power.
        noise: Likewise and on the same scale, the sample of the robot's own noise.
        array: Of those microphones.
        mics: Their numbers in the user's array, the reference first.
        level: What `signals` must be multiplied by to have the input's level.
    """

    signals: Tensor
    noise: Tensor | None
    rate: int
    array: Array
    mics: list[int]
    level: float
    warnings: tuple[str, ...]

    @property
    def sample_count(self) -> int:
        return int(self.signals.shape[1])

    @property
    def is_usable(self) -> bool:
        return len(self.mics) >= 2

    def on_gpu(self) -> Recording:
        return replace(self, signals=to_gpu(self.signals), noise=None if self.noise is None else to_gpu(self.noise))

    def with_noise(self, noise: NDArray[np.float32]) -> Recording:
        """With a sample from `noise_signals`, unless that is too loud to be in it, as while the robot is off."""
        if levels_of(noise).max() > _LOUDEST_NOISE * self.level:
            return self
        return replace(self, noise=noise[self.mics] / np.float32(self.level))


def condition(audio: ArrayLike, rate: int, array: Array, noise: ArrayLike | None = None) -> Recording:
    """A whole recording, (sample, channel), with the user's sample of noise."""
    rate = checked_rate(rate)
    recording = condition_window(microphone_signals(audio, rate, array), rate, array)
    if noise is None:
        return recording
    return recording.with_noise(noise_signals(noise, rate, array, recording.level if recording.mics else np.inf))


def condition_window(signals: NDArray[np.float32], rate: int, array: Array, trusted: Sequence[int] = ()) -> Recording:
    """From (mic, sample), which is overwritten. If two of the `trusted` microphones work, only they are used."""
    levels = levels_of(without_dc(signals))
    mics, warnings = working_mics(signals, levels)
    if len(agreed := [mic for mic in trusted if mic in mics]) >= 2:
        mics = agreed
    level = float(np.sqrt(np.mean(levels[mics] ** 2))) if mics else 1.0
    working = signals if mics == list(range(len(signals))) else signals[mics]
    return Recording(
        signals=np.divide(working, np.float32(level), out=working),
        noise=None,
        rate=rate,
        array=array.select(mics) if len(mics) >= 2 else array,
        mics=mics,
        level=level,
        warnings=tuple(warnings),
    )


def without_dc(signals: NDArray[np.float32]) -> NDArray[np.float32]:
    signals -= signals.mean(axis=1, dtype=np.float64, keepdims=True).astype(np.float32)
    return signals


def levels_of(signals: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.asarray(np.sqrt(np.einsum("ms,ms->m", signals, signals, dtype=np.float64) / signals.shape[1]))


def noise_signals(noise: ArrayLike, rate: int, array: Array, level: float = np.inf) -> NDArray[np.float32]:
    """(mic, sample) of a user's sample of the robot's own noise, for a recording of that level."""
    try:
        reader, _ = unrolled(Reader.of(noise, rate, array), array)
        signals = without_dc(reader.signals(0, min(reader.sample_count, round(LONGEST_NOISE_S * rate)), array))
    except InputError as error:
        raise InputError(f"The noise sample is unusable. {error}") from None
    if (excess := levels_of(signals).max() / level) > _LOUDEST_NOISE:
        raise InputError(
            f"The noise sample is {20 * np.log10(excess):.0f} dB louder than the recording, so it cannot be part of "
            "it. Record both with the same gain, and pass both as floats or as the same kind of integer."
        )
    return signals
