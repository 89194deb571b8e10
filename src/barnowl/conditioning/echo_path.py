"""The echo of the playback, frame by frame: a Kalman filter whose taps sit at the delay that was found."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from barnowl.conditioning.echo_clock import EchoClock
from barnowl.conditioning.echo_delay import LAG_COUNT, EchoDelay
from barnowl.kernels.echo import Paths, Singles, Spectra, new_paths, predict_and_learn
from barnowl.kernels.tensors import TINY, squared_magnitude
from barnowl.stft import Stft

# Overlapping windows smear even the direct sound over a few frames on each side. The room's part follows, and fades.
_DIRECT_PRIOR = (0.02, 0.3, 1.0, 0.3)
_EARLY_TAPS, _ROOM_TAPS, _ROOM_PRIOR, _ROOM_FADE = 2, 18, 0.05, 0.7
_CUBE_TAPS = 6  # distortion is faint, so its direct sound and first echoes are enough
_DRIFT, _DOUBT = 3e-5, 1e-7  # of a tap's power and of its prior, in each frame
_DELAY_BAND_HZ = (200.0, 3400.0)  # what every loudspeaker plays
_RELEARNED_FRAMES = 48  # are gone through again at a new delay, so the time that finding it took is not lost
# A talker's sound has no steady angle to the echo. An error that has, over a whole frame, shows that the path changed.
_COHERENT_BINS, _TOLERATED_ERROR = 41, 0.03
_SUSPECT_COHERENCE, _CHANGED_COHERENCE = 0.08, 0.33  # talkers reach the first at most, and distortion the second
_DOUBT_AFTER_CHANGE, _SETTLING_FRAMES = 0.1, 20
# Only bins tell whose echo stands well above its uncertainty, and is not far below the latest loud ones.
_SURE_OVER_UNCERTAINTY, _TELLING_SHARE, _LOUDNESS_DECAY = 3.0, 3e-3, 0.98
_ONSET_SHARE = 0.3  # of the direct sound's power, for the frames beside it
_SEARCH_FRAMES = LAG_COUNT + 24  # of playback, after which the microphones are taken not to hear it
_LEAST_SIDE = 1e-5  # of the mid's power: a stereo reference with less is mono, at a quarter of the work

MEMORY_FRAMES = LAG_COUNT + len(_DIRECT_PRIOR) + _ROOM_TAPS  # for which a frame of playback may be heard


class Estimate(NamedTuple):
    """The echo in one frame."""

    echo: Spectra  # (mic, freq)
    uncertainty: Singles  # (freq,), the expected power of its error
    reach: Singles  # (freq,), its power, or that of an onset which is about to come
    is_unsure: bool  # much of the echo may be missing from it


class EchoPath:
    """Frames are counted as they come. The latest `hindsight` of those that it has learned from can be `recall`ed."""

    def __init__(self, mic_count: int, stft: Stft, hindsight: int) -> None:
        bin_count, kept = len(stft.frequencies_hz), max(hindsight, _RELEARNED_FRAMES) + MEMORY_FRAMES
        self._heard = np.zeros((kept, mic_count, bin_count), np.complex64)
        self._references = np.zeros((kept, 3, bin_count), np.complex64)
        self._offsets_s, self._is_whole = np.zeros(kept), np.zeros(kept, bool)
        self._band = slice(*map(stft.bins_up_to, _DELAY_BAND_HZ))
        self._delay = EchoDelay(self._band.stop - self._band.start)
        self._clock, self._loudness = EchoClock(stft, self._band), np.zeros(self._band.stop - self._band.start)
        self._paths: Paths | None = None
        self._lags, self._prior = np.zeros(1, np.intp), np.zeros(0, np.float32)
        self._lag: int | None = None
        self._scale = 1.0  # brings the reference to the microphones' level, so that the weights are near 1
        self._reference_count, self._is_stereo = 1, False
        self._seen = self._learned = 0
        self._changed_at, self._unsure_until, self._searches_until, self._doubt = 0, 0, _SEARCH_FRAMES, _DOUBT

    @property
    def is_heard(self) -> bool:
        return self._paths is not None

    def heard(self, frame: int) -> Spectra:
        return np.asarray(self._heard[frame % len(self._heard)])

    def see(self, heard: Spectra, reference: Spectra, *, is_whole: bool) -> list[Estimate]:
        """Take a frame of the microphones, (mic, freq), and of the playback's mid, side and cube, (3, freq).

        Returns the estimates that follow the last. They fall behind while the taps need a reference still to come.
        A frame with lost samples is not whole, and teaches nothing.
        """
        row, self._seen = self._seen % len(self._heard), self._seen + 1
        self._heard[row], self._references[row], self._is_whole[row] = heard, reference, is_whole
        self._offsets_s[row] = self._clock.offset_s
        self._delay.see(heard[:, self._band].mean(0), reference[:2, self._band])
        mid, side = squared_magnitude(reference[:2]).sum(1)
        self._is_stereo = self._is_stereo or bool(side > _LEAST_SIDE * mid)
        if (lag := self._delay.lag) is not None:
            if self._lag is None or abs(lag - self._lag) > 1 or self._reference_count < 1 + self._is_stereo:
                self._start_at(lag)
            self._searches_until = 0
        return [self._next() for _ in range(self._learned, self._seen + min(int(self._lags[0]), 0))]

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
        self._lags = np.arange(len(profile)) + lag - _EARLY_TAPS - (lag == 0)
        frames = np.arange(max(self._seen - _RELEARNED_FRAMES, self._changed_at), self._seen)
        heard, played = (
            squared_magnitude(np.take(ring, frames - late, axis=0, mode="wrap")[..., self._band]).mean(dtype=np.float64)
            for ring, late in ((self._heard, 0), (self._references[:, :2], lag))
        )
        profiles = np.concatenate([*[profile] * self._reference_count, profile[:_CUBE_TAPS]])
        self._prior, self._scale = profiles.astype(np.float32), float(np.sqrt(heard / (played + TINY)))
        self._paths = new_paths(self._heard.shape[1], self._prior, self._heard.shape[2])
        for frame in range(frames[0], min(self._learned, self._seen + int(self._lags[0]))):
            self._step(frame, learns=True)
        self._unsure_until = self._learned + _EARLY_TAPS

    def _next(self) -> Estimate:
        frame, self._learned = self._learned, self._learned + 1
        self._offsets_s[frame % len(self._heard)] = self._clock.offset_s
        estimate = self._step(frame, learns=True)
        if self._paths and self._is_whole[frame % len(self._heard)]:
            coherence = self._error_coherence(self.heard(frame), estimate)
            if coherence > _CHANGED_COHERENCE:
                if frame >= self._searches_until:
                    self._delay.forget()
                    self._changed_at, self._searches_until = frame, frame + _SEARCH_FRAMES
                self._unsure_until, self._doubt = frame + _SETTLING_FRAMES, _DOUBT_AFTER_CHANGE
            if coherence > _SUSPECT_COHERENCE:
                self._unsure_until = max(self._unsure_until, frame + 1)
                estimate = estimate._replace(uncertainty=np.maximum(estimate.uncertainty, estimate.reach))
        return estimate._replace(is_unsure=frame < max(self._unsure_until, self._searches_until))

    def _error_coherence(self, heard: Spectra, estimate: Estimate) -> float:
        """0 to 1: how far the error keeps one angle to the echo over neighbouring bins. Its slip steers the clock."""
        echo = estimate.echo[:, self._band]
        error, power = heard[:, self._band] - echo, squared_magnitude(echo).mean(0)
        self._loudness = np.maximum(_LOUDNESS_DECAY * self._loudness, power)
        padded = power + _TELLING_SHARE * self._loudness + _SURE_OVER_UNCERTAINTY * estimate.uncertainty[self._band]
        products, error_power = error * echo.conj(), squared_magnitude(error).mean(0) + TINY
        self._clock.follow(products.mean(0) / (error_power + padded), power / (error_power + padded))
        products /= np.sqrt(error_power + _TOLERATED_ERROR * padded) * np.sqrt(padded + TINY)
        starts = np.arange(0, len(power), _COHERENT_BINS)
        sums = np.add.reduceat(products, starts, axis=1) / _COHERENT_BINS
        return float(squared_magnitude(sums).mean())

    def _step(self, frame: int, *, learns: bool) -> Estimate:
        heard, row = self.heard(frame), frame % len(self._heard)
        if self._paths is None:
            nothing = np.zeros(heard.shape[1], np.float32)
            return Estimate(np.zeros_like(heard), nothing, nothing, is_unsure=False)
        played = self._references[(frame - self._lags) % len(self._heard)] * self._scale
        regressors = np.concatenate([*played.swapaxes(0, 1)[: self._reference_count], played[:_CUBE_TAPS, 2]])
        regressors *= self._clock.turn(self._offsets_s[row])
        learns = learns and bool(self._is_whole[row])
        doubt, self._doubt = self._doubt, _DOUBT if learns else self._doubt
        echo, uncertainty, gain = predict_and_learn(
            self._paths, regressors, heard, self._prior, _DRIFT, doubt, learns=learns
        )
        onset = _ONSET_SHARE * gain * squared_magnitude(played[: len(_DIRECT_PRIOR), :2]).sum(1).max(0)
        reach = np.maximum(squared_magnitude(echo).mean(0), onset)
        return Estimate(echo, uncertainty if self._is_whole[row] else reach + reach.mean(), reach, is_unsure=False)
