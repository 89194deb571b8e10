"""The echo of the playback, frame by frame: a Kalman filter whose taps sit at the delay that was found."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.conditioning.echo_clock import EchoClock
from barnowl.conditioning.echo_delay import LAG_COUNT, EchoDelay
from barnowl.kernels.bands import COMPLEX, Bands, floats, prepare, restore
from barnowl.kernels.echo import (
    CUBE,
    MID,
    PLAYED,
    REACH,
    SIDE,
    UNCERTAINTY,
    Estimate,
    Paths,
    Spectra,
    no_echo,
    zero_bands,
)
from barnowl.kernels.echo_watch import ErrorWatch
from barnowl.kernels.tensors import TINY
from barnowl.stft import Stft

# Overlapping windows smear even the direct sound over a few frames on each side. The room's part follows, and fades.
_DIRECT_PRIOR = (0.02, 0.3, 1.0, 0.3)
_EARLY_TAPS, _ROOM_TAPS, _ROOM_PRIOR, _ROOM_FADE = 2, 18, 0.05, 0.7
_CUBE_TAPS = 6  # distortion is faint, so its direct sound and first echoes are enough
_DOUBT = 1e-7  # of a tap's prior, in each frame
_DELAY_BAND_HZ = (200.0, 3400.0)  # what every loudspeaker plays
_RELEARNED_FRAMES = 48  # are gone through again at a new delay, so the time that finding it took is not lost
# A talker's sound has no steady angle to the echo. An error that has, over a whole frame, shows that the path changed.
_SUSPECT_COHERENCE, _CHANGED_COHERENCE = 0.08, 0.33  # talkers reach the first at most, and distortion the second
_DOUBT_AFTER_CHANGE, _SETTLING_FRAMES = 0.1, 20
_SEARCH_FRAMES = LAG_COUNT + 24  # of playback, after which the microphones are taken not to hear it
_LEAST_SIDE = 1e-5  # of the mid's power: a stereo reference with less is mono, at a quarter of the work

MEMORY_FRAMES = LAG_COUNT + len(_DIRECT_PRIOR) + _ROOM_TAPS  # for which a frame of playback may be heard


class EchoPath:
    """Frames are counted as they come. The latest `hindsight` of those that it has learned from can be `recall`ed."""

    def __init__(self, mic_count: int, stft: Stft, hindsight: int) -> None:
        bin_count, kept = len(stft.frequencies_hz), max(hindsight, _RELEARNED_FRAMES) + MEMORY_FRAMES
        self._mic_count, self._kept = mic_count, kept
        self._frames = [zero_bands(COMPLEX, bin_count, mic_count + len(PLAYED))] * kept
        self._played = zero_bands(COMPLEX, bin_count, kept, len(PLAYED))
        self._turns, self._is_whole = [0.0] * kept, [False] * kept
        self._band = slice(*map(stft.bins_up_to, _DELAY_BAND_HZ))
        self._delay, self._watch = EchoDelay(self._band), ErrorWatch(mic_count, self._band)
        self._clock, self._first_lag = EchoClock(stft.overlap), 0
        self._paths: Paths | None = None
        self._lag: int | None = None
        self._reference_count, self._is_stereo = 1, False
        self._seen = self._learned = 0
        self._changed_at, self._unsure_until, self._searches_until, self._doubt = 0, 0, _SEARCH_FRAMES, _DOUBT

    @property
    def is_heard(self) -> bool:
        return self._paths is not None

    def heard(self, frame: int) -> Bands:
        """The spectra that `see` was given."""
        return self._frames[frame % self._kept]

    def see(self, spectra: Spectra, *, is_whole: bool) -> list[Estimate]:
        """Take a frame of the microphones, and of the playback's mid, side and cube: (mic + 3, freq).

        Returns the estimates that follow the last. They fall behind while the taps need a reference still to come.
        A frame with lost samples is not whole, and teaches nothing.
        """
        row, self._seen, played = self._seen % self._kept, self._seen + 1, spectra[self._mic_count :]
        self._frames[row] = frame = prepare(spectra)
        self._turns[row], self._is_whole[row] = self._clock.turn, is_whole
        floats(self._played)[:, row] = floats(frame)[:, self._mic_count :]
        self._delay.see(frame, mean_power(played[:CUBE, self._band]))
        mid, side = mean_power(played[MID]), mean_power(played[SIDE])
        self._is_stereo = self._is_stereo or side > _LEAST_SIDE * mid
        if (lag := self._delay.lag) is not None:
            if self._lag is None or abs(lag - self._lag) > 1 or self._reference_count < 1 + self._is_stereo:
                self._start_at(lag)
            self._searches_until = 0
        return [self._next() for _ in range(self._learned, self._seen + min(self._first_lag, 0))]

    def pause(self) -> list[Estimate]:
        """The playback has died away: the estimates still owed. It may come back sooner after its reference."""
        owed = [self.recall(frame) for frame in range(self._learned, self._seen)]
        self._learned = self._seen
        self._unsure_until = max(self._unsure_until, self._seen + (self._lag or 0) + _EARLY_TAPS)
        return owed

    def skip(self, frame_count: int) -> None:
        """So many frames have passed in a pause."""
        self._clock.skip(frame_count)

    def recall(self, frame: int) -> Estimate:
        """By all that is known now."""
        return self._step(frame, learns=False)

    def _start_at(self, lag: int) -> None:
        self._lag, self._reference_count = lag, 1 + self._is_stereo
        profile = np.r_[_DIRECT_PRIOR, _ROOM_PRIOR * _ROOM_FADE ** np.arange(_ROOM_TAPS)]
        if lag == 0:  # or less: the reference comes late
            profile = np.r_[_DIRECT_PRIOR[:2], 1.0, profile[2:]]
        first = max(self._seen - _RELEARNED_FRAMES, self._changed_at)
        self._first_lag, frames = lag - _EARLY_TAPS - (lag == 0), range(first, self._seen)
        heard = mean_power(np.array([restore(self.heard(k))[: self._mic_count, self._band] for k in frames]))
        played = mean_power(np.array([restore(self.heard(k - lag))[self._mic_count : -1, self._band] for k in frames]))
        lengths = {MID: len(profile), SIDE: len(profile) * self._is_stereo, CUBE: _CUBE_TAPS}
        taps = np.array([(channel, age) for channel, length in lengths.items() for age in range(length)])
        scale = np.sqrt(heard / (played + TINY))  # so that the weights are near 1
        self._paths = Paths(self._mic_count, self._played.bin_count, profile[taps[:, 1]], taps, scale)
        for frame in range(first, min(self._learned, self._seen + self._first_lag)):
            self._step(frame, learns=True)
        self._unsure_until = self._learned + _EARLY_TAPS

    def _next(self) -> Estimate:
        frame, self._learned = self._learned, self._learned + 1
        self._turns[frame % self._kept] = self._clock.turn
        estimate = self._step(frame, learns=True)
        if self._paths and self._is_whole[frame % self._kept]:
            coherence, slip = self._watch.see(self.heard(frame), estimate)
            self._clock.follow(slip)
            if coherence > _CHANGED_COHERENCE:
                if frame >= self._searches_until:
                    self._delay.forget()
                    self._changed_at, self._searches_until = frame, frame + _SEARCH_FRAMES
                self._unsure_until, self._doubt = frame + _SETTLING_FRAMES, _DOUBT_AFTER_CHANGE
            if coherence > _SUSPECT_COHERENCE:
                self._unsure_until = max(self._unsure_until, frame + 1)
                np.maximum(estimate.power(UNCERTAINTY), estimate.power(REACH), out=estimate.power(UNCERTAINTY))
        return Estimate(estimate.echo, estimate.powers, frame < max(self._unsure_until, self._searches_until))

    def _step(self, frame: int, *, learns: bool) -> Estimate:
        heard, row = self.heard(frame), frame % self._kept
        if self._paths is None:
            return no_echo(heard)
        learns, newest = learns and self._is_whole[row], (frame - self._first_lag) % self._kept
        doubt, self._doubt = self._doubt, _DOUBT if learns else self._doubt
        estimate = self._paths.step(heard, self._played, newest, self._turns[row], doubt, learns=learns)
        if not self._is_whole[row]:
            estimate.power(UNCERTAINTY)[:] = estimate.power(REACH) + estimate.power(REACH).sum() / heard.bin_count
        return estimate


def mean_power(values: NDArray[np.inexact]) -> float:
    return float(np.vdot(values, values).real) / values.size
