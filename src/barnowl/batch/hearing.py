"""One pass of a method over the windows of a recording."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from barnowl.arrays.array import Array
from barnowl.batch.meter import Meter
from barnowl.batch.store import Samples, Store
from barnowl.batch.windowed import Windowed
from barnowl.conditioning.channels import on_every_mic
from barnowl.conditioning.recording import Recording
from barnowl.kernels.tensors import to_host
from barnowl.methods.choice import find
from barnowl.methods.finding import Finding, Request
from barnowl.methods.path_watch import PathWatch
from barnowl.options import Options
from barnowl.results import Ambiguity, Details, Segment
from barnowl.tracking.sightings import Sighting
from barnowl.tracking.walks import may_hold_walk
from barnowl.tracking.windows import own_span


@dataclass
class Heard:
    """What one pass over the windows finds."""

    sightings: list[Sighting] = field(default_factory=list)
    watch: PathWatch = field(default_factory=PathWatch)
    arrays: dict[Ambiguity, Array] = field(default_factory=dict)  # the working microphones, by what they left open
    energy: float = 0.0
    has_own_voice: bool = False
    details: Details | None = None

    def is_covered(self, sighting: Sighting) -> bool:
        return bool(self.arrays[sighting.ambiguity].covers(sighting.direction, sighting.ambiguity)[0])


class Hearing:
    """
    Attributes:
        warnings: The recording's, and the method's in all passes so far.
    """

    def __init__(self, windowed: Windowed, store: Store | None, meter: Meter) -> None:
        self._input, self._store, self._meter, self.warnings = windowed, store, meter, windowed.warnings

    def hear(self, options: Options) -> Heard:
        heard, before, own_voice = Heard(), list[Sighting](), self._input.own_voice
        follows_walks = options.method == "auto" and options.count is None and options.toward_deg is None
        for index, recording in enumerate(self._input.recordings()):
            found = self._hear_window(index, recording, options, heard) if recording.is_usable else []
            if own_voice and options.toward_deg is None:
                others = [s for s in found if not own_voice.explains(s.direction, s.energy, s.segments)]
                heard.has_own_voice, found = heard.has_own_voice or len(others) < len(found), others
            if follows_walks and found and may_hold_walk(before + found, self._input.array.response.symmetry):
                heard.watch.follow(recording, self._input.windows[index].start)
            heard.sightings += found
            heard.arrays |= {sighting.ambiguity: recording.array for sighting in found}
            before = found
        return heard

    def _hear_window(self, index: int, recording: Recording, options: Options, heard: Heard) -> list[Sighting]:
        def report(step: str, share: float) -> None:
            self._meter.hearing(step, (index + share) / len(self._input.windows))

        placed = recording.on_gpu() if options.gpu else recording
        request = Request(recording=placed, options=options, with_audio=self._store is not None, progress=report)
        finding, start = find(request), self._input.windows[index].start
        power = np.square(recording.signals[0, :], dtype=np.float64) * recording.level**2
        first, end = own_span(self._input.windows, index)
        heard.energy += float(power[first - start : end - start].sum())
        self.warnings += tuple(warning for warning in finding.warnings if warning not in self.warnings)
        heard.details, start_s = finding.details, start / recording.rate
        return [
            Sighting(
                window=index,
                row=row,
                direction=place[:3],
                confidence=float(np.clip(finding.confidence[row], 0, 1)),
                ambiguity=finding.ambiguities[row] if finding.ambiguities else recording.array.untested_ambiguity,
                energy=float(finding.power_shares[row] * power.sum()),
                segments=tuple(Segment(start_s + s.start_s, start_s + s.end_s) for s in finding.segments[row]),
                audio=self._store.put_aside(self._audio_of(finding, row, recording, options)) if self._store else None,
            )
            for row, place in enumerate(finding.places)
        ]

    def _audio_of(self, finding: Finding, row: int, recording: Recording, options: Options) -> Samples:
        """(sample, output) at the input's level."""
        assert finding.audio is not None
        samples: Samples = to_host(finding.audio[row, ...]).T * np.float32(recording.level)
        if options.all_channels:
            return on_every_mic(samples, recording.mics, self._input.array.mic_count)
        return samples[:, :1]
