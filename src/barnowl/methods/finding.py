"""What a method is asked, and what it hands back to the driver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array, check_array
from barnowl.arrays.directions import Floats, far_places, unit_vectors
from barnowl.arrays.head import Head
from barnowl.conditioning.recording import Recording
from barnowl.errors import InputError
from barnowl.kernels.tensors import Tensor, namespace, to_host
from barnowl.mixture.activity import above_floor, segments_of
from barnowl.options import Options, Progress
from barnowl.results import Ambiguity, Details, Segment
from barnowl.stft import Stft


def check_request(array: Array, options: Options, noise: object) -> None:
    """Refuse what the method cannot serve, in batch and streaming alike."""
    check_array(array)
    if noise is not None and options.method != "auto":
        raise InputError(f'The method "{options.method}" has no use for a noise sample. Leave it out, or use "auto".')
    if options.is_sscl:
        _check_sscl(array, options)
    if options.is_classical:
        _check_classical(array, options)
    if options.needs_count and options.count is None and options.toward_deg is None:
        raise InputError(
            f'The method "{options.method}" needs the number of sources, and a whole recording. Give count, or use '
            '"auto", which finds it and also streams.'
        )


def _check_sscl(array: Array, options: Options) -> None:
    if not isinstance(array.response, Head):
        raise InputError(
            f'The method "{options.method}" needs a head with two ears, and {array.name!r} is none. Load a SOFA file, '
            'or use "auto".'
        )
    for name in ("filter", "dereverberate", "details"):
        if getattr(options, name) != getattr(Options(), name):
            raise InputError(f'The method "{options.method}" has no option {name}. Leave it out, or use "auto".')


def _check_classical(array: Array, options: Options) -> None:
    if options.toward_deg is not None:
        raise InputError(
            f'The method "{options.method}" only finds directions, and they are given. Leave them out, or use "auto".'
        )
    if options.method == "music" and (options.count or 0) >= array.mic_count:
        raise InputError(
            f'The method "music" needs more microphones than sources: count is {options.count}, and {array.name!r} '
            f'has {array.mic_count}. Use "srp-phat" or "auto".'
        )
    if options.gpu and isinstance(array.response, Head):
        raise InputError(f"The filters for a head such as {array.name!r} run on the CPU only. Leave `gpu` out.")


def given_places(options: Options, array: Array) -> Floats | None:
    """The directions of `toward_deg` as results report them, (source, 4); an azimuth alone lies on the horizon."""
    if options.toward_deg is None:
        return None
    pairs = np.array([entry if isinstance(entry, tuple) else (entry, 0.0) for entry in options.toward_deg])
    return far_places(array.fold(unit_vectors(*pairs.T)))


class Activity(NamedTuple):
    """How loud each source is, frame by frame."""

    power_shares: Floats  # (source,) of the recording's
    powers: Floats  # (source, frame)
    times_s: Floats  # (frame,) their centres

    @staticmethod
    def of(audio: Tensor, recording: Recording, stft: Stft) -> Activity:
        """From the sources' audio (source, sample), with a frame for each hop."""
        starts = np.arange(0, audio.shape[1], stft.hop)
        energy = np.add.reduceat(to_host(audio) ** 2, starts, axis=1).astype(np.float64)
        shares = energy.sum(1) / float(namespace(audio).sum(recording.signals[0, :] ** 2))
        return Activity(shares, energy, (starts + stft.hop / 2) / stft.rate)

    def segments(self, recording: Recording, may_sound: NDArray[np.bool_] | bool = True) -> list[tuple[Segment, ...]]:
        """may_sound: (source, frame)."""
        powers = np.reshape([above_floor(power) for power in self.powers], self.powers.shape) * may_sound
        return [segments_of(power, self.times_s, recording.sample_count / recording.rate) for power in powers]


@dataclass(frozen=True, kw_only=True)
class Request:
    recording: Recording
    options: Options
    with_audio: bool
    progress: Progress

    def given_places(self) -> Floats | None:
        return given_places(self.options, self.recording.array)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The sources, in any order.

    Attributes:
        places: (source, 4).
        power_shares: (source,) of the mixture's power.
        audio: (source, output, sample) at the recording's unit level. The outputs are the working microphones, or
            only the first of them.
        ambiguities: Each source's, where they are not the array's.
    """

    places: Floats
    confidence: NDArray[np.float64]
    power_shares: NDArray[np.float64]
    segments: list[tuple[Segment, ...]]
    audio: Tensor | None = None
    details: Details | None = None
    ambiguities: tuple[Ambiguity, ...] = ()
    warnings: tuple[str, ...] = ()
