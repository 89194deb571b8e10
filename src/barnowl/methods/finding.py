"""What a method is asked, and what it hands back to the driver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array, check_array
from barnowl.arrays.directions import Floats, far_places, unit_vectors
from barnowl.conditioning.recording import Recording
from barnowl.errors import InputError
from barnowl.kernels.tensors import Tensor
from barnowl.options import Options, Progress
from barnowl.results import Ambiguity, Details, Segment


def check_request(array: Array, options: Options, noise: object) -> None:
    """Refuse what the method cannot serve, in batch and streaming alike."""
    check_array(array)
    if noise is not None and options.method == "music-cgmm":
        raise InputError('The method "music-cgmm" has no use for a noise sample. Leave it out, or use "auto".')


def given_places(options: Options, array: Array) -> Floats | None:
    """The directions of `toward_deg` as results report them, (source, 4); an azimuth alone lies on the horizon."""
    if options.toward_deg is None:
        return None
    pairs = np.array([entry if isinstance(entry, tuple) else (entry, 0.0) for entry in options.toward_deg])
    return far_places(array.fold(unit_vectors(*pairs.T)))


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
