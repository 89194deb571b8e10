"""A recording made from dry sources and room responses, with its truth."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import oaconvolve

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, unit_vectors
from barnowl.io.audio_file import write_wav
from barnowl.lab.labels import LABELS_NAME, labels_json

MIXTURE_NAME = "mixture.wav"
SIMULATION_NAMES = re.compile(r"mixture\.wav|truth\.json|reference-[1-9][0-9]*\.wav", re.IGNORECASE)
# The mixture's largest sample: it can be played, or saved as integers, without clipping.
PEAK = 0.5


class Placement(NamedTuple):
    """Where a source stands, seen from the centre of the microphones."""

    azimuth_deg: float
    elevation_deg: float
    distance_m: float

    @property
    def offset_m(self) -> Floats:
        return unit_vectors(self.azimuth_deg, self.elevation_deg) * self.distance_m


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulation:
    """A synthetic recording and its truth.

    Attributes:
        mixture: (sample, channel), laid out as the array's `channels` say. Channels with no microphone are silent.
        references: (source, sample, mic), each source alone as the microphones heard it.
        placements: Of the sources, in the order of `references`.
        settings: How it was made, for the labels file.
    """

    array: Array
    rate: int
    mixture: NDArray[np.float32] = field(repr=False)
    references: NDArray[np.float32] = field(repr=False)
    placements: tuple[Placement, ...]
    settings: dict[str, Any]

    def write(self, folder: Path) -> None:
        """Write `mixture.wav`, a `reference-<n>.wav` for each source and `truth.json` into an existing folder."""
        names = [f"reference-{number}.wav" for number in range(1, len(self.references) + 1)]
        for name, samples in zip([MIXTURE_NAME, *names], [self.mixture, *self.references], strict=True):
            write_wav(folder / name, samples, self.rate)
        entry = {key: [getattr(placement, key) for placement in self.placements] for key in Placement._fields}
        labels = labels_json(self.array, MIXTURE_NAME, entry | {"references": names}, simulation=self.settings)
        (folder / LABELS_NAME).write_text(labels, encoding="utf-8")


def mix(
    dry: Sequence[NDArray[np.float32]],
    responses: Sequence[NDArray[np.floating[Any]]],
    array: Array,
    snr_db: float,
    rng: np.random.Generator,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The `mixture` and `references` of a `Simulation`.

    dry: For each source (sample,), all as long. They are brought to equal power.
    responses: For each source (tap, mic).
    snr_db: Of all sources together over white noise that is independent at each microphone.
    """
    references = np.stack(
        [
            oaconvolve(sound[:, None] / sound.std(), response.astype(np.float32), axes=0)[: len(sound)]
            for sound, response in zip(dry, responses, strict=True)
        ]
    )
    heard = references.sum(axis=0)
    heard += heard.std() * 10 ** (-snr_db / 20) * rng.standard_normal(heard.shape, dtype=np.float32)
    gain = PEAK / np.abs(heard).max()
    channels = list(array.channels or range(array.mic_count))
    mixture = np.zeros((len(heard), array.stream_channel_count), np.float32)
    mixture[:, channels] = heard * gain
    return mixture, references * gain
