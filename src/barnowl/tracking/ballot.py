"""The votes of the last few seconds, cast as the frames arrive."""

from __future__ import annotations

from collections import deque

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import COMPLEX, REAL, Bands, LaneArray, empty_lanes, floats
from barnowl.kernels.cast import EARLIER_FRAMES, cast_frames, claim_votes, whiten_frames
from barnowl.kernels.onsets import COMMON_COUNT, DECOY_COUNT, VOTE, Records
from barnowl.kernels.steering import Singles, patch_shape
from barnowl.localization.beams import Beams
from barnowl.localization.votes import Votes, common_gains, usual_power

_MEMORY_S = 3.0  # a faint source needs about this long to gather its evidence
# Casts between fresh looks at each row's usual power, and at the gains of any hum. The second look comes sooner.
_USUAL_EVERY = 16


class Ballot:
    """Whitened frames go round a ring. Votes fill a store from its start, and move back there when it is full."""

    def __init__(self, beams: Beams, least_power: Singles, frames_a_cast: int) -> None:
        self.beams, self._frames_a_cast = beams, frames_a_cast
        length, rows = round(_MEMORY_S / beams.stft.hop_s / frames_a_cast), len(beams.first_bins)
        whitening, grid, mics = beams.prepared_whitening, beams.grid, beams.array.mic_count
        self._ring, self._most_a_cast = whitening.like(COMPLEX, length * frames_a_cast, mics), frames_a_cast * rows
        self._store, self._first, self._end = np.empty((length + 1) * self._most_a_cast, VOTE), 0, 0
        self._vote_counts: deque[int] = deque(maxlen=length)
        self._powers: deque[Singles] = deque(maxlen=length)
        self._power = np.empty((EARLIER_FRAMES + frames_a_cast, rows), np.float32)
        self._slot = self._sounding_count = 0
        self._usual: Singles
        self._probes: LaneArray
        self._ring_floats, self._patch = floats(self._ring), np.empty(patch_shape(self._ring), np.float32)

        before, points = np.empty((frames_a_cast, rows), np.float32), whitening.like(COMPLEX, frames_a_cast, mics)
        bin_power = empty_lanes(REAL, frames_a_cast, whitening.band_count)
        self._for_whitening = (
            *(whitening.lanes, beams.first_bins, self._ring.lanes, self._power, before),
            *(points.lanes, floats(points).reshape(points.band_count, frames_a_cast * mics, -1)),
            *(bin_power, np.asarray(bin_power).view(np.float32)),
        )
        self._for_casting = (
            *(self._ring_floats, self._power[EARLIER_FRAMES:], before, least_power, beams.first_bins),
            *(beams.grid_table.lanes, grid.neighbours, grid.spots, grid.tangents, grid.parabolas),
            np.empty(frames_a_cast, np.float32),
            np.empty((self._most_a_cast, grid.neighbours.shape[1]), np.float32),
            np.empty((COMMON_COUNT + DECOY_COUNT, self._most_a_cast), np.float32),
            empty_lanes(REAL, beams.grid_table.band_count),
            empty_lanes(REAL, frames_a_cast, beams.grid_table.band_count),
            *(np.empty(frames_a_cast, np.int32), self._patch),
        )
        self.interrupt()

    def interrupt(self) -> None:
        """The next frames do not follow on from the last, so their start is no onset."""
        self._power[:] = np.inf

    def cast(self, spectra: NDArray[np.complex64]) -> tuple[Records, float]:
        """The votes of the next frames (frame, mic, freq), all open and as they stay on file, and their total trust."""
        slot, self._slot = self._slot, (self._slot + self._frames_a_cast) % self._ring.shape[0]
        is_due = self._sounding_count % _USUAL_EVERY == 0 or self._sounding_count == _USUAL_EVERY // 2
        if is_due:
            self._probes = self.beams.probes(common_gains(spectra[..., : self._ring.bin_count])).lanes
        if whiten_frames(spectra.reshape(-1, spectra.shape[2]).view(np.float32), slot, *self._for_whitening):
            # Any hum sets in with the end of digital silence, so nothing counts as loud.
            self._usual, self._sounding_count = np.full(self._power.shape[1], np.inf, np.float32), 0
        else:
            self._powers.append(self._power[EARLIER_FRAMES:].copy())
            if is_due:
                self._usual = usual_power(np.concatenate(self._powers))
            self._sounding_count += 1
        room = self._room()
        count, trust = cast_frames(room, slot, self._usual, self._probes, *self._for_casting)
        self._vote_counts.append(count)
        self._end += count
        return room[:count], trust

    def claim(self, votes: Records, table: Bands) -> list[float]:
        """Claim the latest votes for the tracks at the table's places, and return the power that each has taken."""
        coherence, taken = np.empty((table.bin_count, len(votes)), np.float32), np.zeros(table.bin_count)
        claim_votes(votes, self._ring_floats, table.lanes, coherence, self._patch, taken)
        return list(taken.tolist())

    def recall(self) -> Votes:
        """All that is on file, as one cast. Changes to its records stay."""
        records, frame_count = self._store[self._first : self._end], len(self._vote_counts) * self._frames_a_cast
        frames = (records["frame"] + (frame_count - self._slot)) % self._ring.shape[0]
        return Votes(self.beams, self._ring, records, frames, frame_count)

    def _room(self) -> Records:
        """For the next cast, once the oldest is forgotten."""
        if len(self._vote_counts) == self._vote_counts.maxlen:
            self._first += self._vote_counts[0]
        if self._end + self._most_a_cast > len(self._store):
            kept = self._store[self._first : self._end].view(np.uint8)  # bytes copy faster than fields
            self._store.view(np.uint8)[: len(kept)] = kept
            self._first, self._end = 0, self._end - self._first
        return self._store[self._end :]
