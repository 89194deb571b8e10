"""From the places that each window holds to the sources of the whole recording."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from barnowl.arrays.array import Array
from barnowl.arrays.directions import angles_deg, unit_vectors
from barnowl.batch.hearing import Heard, Hearing
from barnowl.batch.meter import Meter
from barnowl.batch.store import Samples, Store
from barnowl.batch.windowed import Windowed
from barnowl.conditioning.samples import Reader
from barnowl.methods.finding import given_places
from barnowl.options import MOST_SOURCES, Options, Progress
from barnowl.results import Details, Scene, Source, TrackPoint
from barnowl.tracking.joining import History, joined, joined_toward
from barnowl.tracking.splicing import Splice
from barnowl.tracking.walks import with_walks


class Analysis:
    def __init__(
        self,
        reader: Reader,
        array: Array,
        options: Options,
        store: Store | None,
        noise: ArrayLike | None,
        playback: Reader | None,
        progress: Progress | None,
    ) -> None:
        self._sample_count, self._array, self._options, self._store = reader.sample_count, array, options, store
        self._rate, self._symmetry, self._meter = reader.rate, array.response.symmetry, Meter(progress)
        self._input = Windowed(reader, array, noise, playback, self._meter)
        self._hearing, self._warnings = Hearing(self._input, store, self._meter), tuple[str, ...]()

    def scene(self) -> Scene:
        heard, histories = self._histories()
        splices = [Splice(history, self._input.windows, self._rate) for history in histories]
        order = sorted(range(len(splices)), key=lambda k: -splices[k].energy)
        shape = self._sample_count, self._array.mic_count if self._options.all_channels else 1
        sources = []
        for source_id, splice in enumerate((splices[k] for k in order), start=1):
            self._meter.splicing(source_id / (len(order) + 1))
            source = splice.source(source_id, heard.energy, self._symmetry)
            source = _on_covered_side(source, heard.arrays[source.ambiguity])
            audio = self._store.assemble(source_id, splice.audio(), shape, self._rate) if self._store else None
            sources.append(replace(source, audio=audio if audio is None or self._options.all_channels else audio[:, 0]))
        details = heard.details and replace(
            heard.details, masks=_masks_of([histories[k] for k in order], heard.details)
        )
        self._meter.report("Done", 1.0)
        own_voice = self._input.own_voice
        return Scene(
            sources=tuple(sources),
            array=self._array.name,
            options=self._options,
            sample_rate=self._rate,
            duration_s=self._sample_count / self._rate,
            reference_mic=self._input.reference_mic,
            warnings=self._hearing.warnings + self._warnings + (own_voice.warnings if own_voice else ()),
            frame=self._array.frame,
            details=details,
        )

    def _histories(self) -> tuple[Heard, list[History]]:
        """The sources in the array's sectors. `count` holds for the whole recording, so a window may have fewer."""
        count, window_count = self._options.count, len(self._input.windows)
        if (given := given_places(self._options, self._array)) is not None:
            heard = self._hearing.hear(self._options)
            return heard, [
                h.without_forced_segments() for h in joined_toward(heard.sightings, given[:, :3], self._symmetry)
            ]
        is_count_local = window_count == 1 and not self._array.sectors and not self._input.own_voice
        is_told = is_count_local or self._options.needs_count
        heard = self._hearing.hear(self._options if is_told else replace(self._options, count=None))
        histories, outside = self._joined(heard)
        if count is None:
            return heard, [history for history in histories if history.is_credible(window_count)]
        if len(histories) < count and not is_count_local:
            in_all = count + sum(history.is_credible(window_count) for history in outside) + heard.has_own_voice
            heard = self._hearing.hear(replace(self._options, count=min(in_all, MOST_SOURCES)))
            return heard, [history.without_forced_segments() for history in self._joined(heard)[0][:count]]
        if left_out := sum(history.is_credible(window_count) for history in histories[count:]):
            self._warnings += (
                f"Sound came from {count + left_out} or more places, and count is {count}, so the rest was left out. "
                "A talker who moves while silent counts twice.",
            )
        return heard, histories[:count]

    def _joined(self, heard: Heard) -> tuple[list[History], list[History]]:
        """Those that are ever within the array's sectors, with the most evidence first, and the others."""
        histories = joined(with_walks(heard.sightings, heard.watch.paths(), self._symmetry), self._symmetry)
        inside = [h for h in histories if any(heard.is_covered(sighting) for sighting, _ in h.sightings)]
        return sorted(inside, key=lambda history: -history.evidence), [h for h in histories if h not in inside]


def _on_covered_side(source: Source, array: Array) -> Source:
    if not array.sectors:
        return source
    angles = np.array(
        [(source.azimuth_deg, source.elevation_deg), *((p.azimuth_deg, p.elevation_deg) for p in source.track)]
    )
    sides = array.on_covered_side(unit_vectors(*angles.T), source.ambiguity)
    (azimuth_deg, elevation_deg), *others = angles_deg(sides).tolist()
    track = tuple(TrackPoint(point.time_s, *other) for point, other in zip(source.track, others, strict=True))
    return replace(source, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg, track=track)


def _masks_of(histories: list[History], details: Details) -> Samples:
    """(source, frame, freq), from the masks of the places of the only window."""
    masks = np.zeros((len(histories), *details.masks.shape[1:]), np.float32)
    for mask, history in zip(masks, histories, strict=True):
        for sighting, _ in history.sightings:
            frames = slice(*np.searchsorted(details.times_s, [sighting.from_s, sighting.until_s]))
            mask[frames] += details.masks[sighting.row, frames]
    return masks
