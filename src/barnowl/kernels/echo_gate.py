"""Judge each point of a frame by what a linear filter may have left of an echo there, and replace it if need be."""

from __future__ import annotations

import numpy as np

from barnowl.kernels.bands import COMPLEX, REAL, Bands, Lanes, empty_lanes, floats, prepare
from barnowl.kernels.compiler import kernel
from barnowl.kernels.echo import ERROR, UNCERTAINTY, Estimate, Singles, zero_bands
from barnowl.kernels.lanes import abs2, conj, if_above, join, lane_sum, maximum, minimum, splat, sqrt
from barnowl.kernels.tensors import TINY

DECAY = 0.7  # of the echo's power from frame to frame, as in a room whose RT60 is 0.6 s
LEAK_QUANTILE = 0.1  # a talker only adds to the leak, so a low quantile is followed
OVER_LEAK, OVER_UNCERTAINTY = 3.0, 0.5  # a point this many times louder than expected is the room's own
# One that comes from the loudspeaker's side must be louder still, and reach this share of the echo's power.
ALIGNED_RISE, ALIGNED_SHARE, ALIGNED_CLEAR = 3.0, 0.005, 60.0
OVER_SPILL, MOST_SPILL, OVER_FLOOR, SIGNATURE_KEPT = 3.0, 0.15, 2.0, 0.98
SMOOTHING, FLOOR_RISE, FLOOR_BIAS = 0.2, 1.005, 1.5  # the floor is the least smoothed power, rising 1 dB a second
FIRST_FRAMES = 8  # may lie partly before the first sample
NOISE_GAIN = 2.0  # for each of two parts; four overlapping frames of unrelated noise add up to a quarter of its power

_NOISE_STARTS = 4096  # drawing new noise would take longer than all the rest, so each frame's starts at a random place
_REACH, _SMOOTHED, _FLOOR, _ECHO_SUM, _SPILL_SUM, _LIMIT, _ALIGNED_LIMIT = range(_LEVEL_COUNT := 7)


class Gate:
    """Each frame is first judged, and then its points are removed.

    Args:
        fade: (freq,), a factor on the limits.

    Attributes:
        spread: (freq,), for the caller to fill: the echo's power that may show in each bin now.
        leaks: Likewise, the share of that power, and of its decay, that the filter leaves.
        leak_steps: (freq,), after `judge`: above zero where the leak seems too low, and below where too high.
    """

    def __init__(self, mic_count: int, fade: Singles) -> None:
        bin_count, self._random, self._frame_count = len(fade), np.random.default_rng(0), 0
        exchanged = [zero_bands(REAL, bin_count) for _ in range(3)]
        self.spread, self.leaks, self.leak_steps = (floats(bands).reshape(-1)[:bin_count] for bands in exchanged)
        self._exchanged, self._fade = [bands.lanes for bands in exchanged], prepare(fade)
        self._signature = prepare(np.full((mic_count, bin_count), mic_count**-0.5, np.complex64))
        self._levels, self._mic_powers = zero_bands(REAL, bin_count, _LEVEL_COUNT), empty_lanes(REAL, mic_count)
        self._removed = zero_bands(COMPLEX, bin_count, mic_count)
        self._noise = Bands(empty_lanes(COMPLEX, self._fade.band_count * mic_count + _NOISE_STARTS), 0)
        self._random.standard_normal(dtype=np.float32, out=floats(self._noise))

    def judge(self, heard: Bands, estimate: Estimate) -> float:
        """Set each point's limit. Returns the share of the points that are clearly not the echo's.

        A point is aligned if no more of it lies off the echo's signature than its limit and the echo's own spill
        explain. The signature is the principal eigenvector of the echo's covariance, by one power iteration a frame.
        """
        self._frame_count, clear_count = self._frame_count + 1, np.empty(1)
        state = self._signature.lanes, self._levels.lanes, self._mic_powers, self._frame_count
        _judge(heard.lanes, estimate.echo.lanes, estimate.powers.lanes, *self._exchanged, *state, clear_count)
        return float(clear_count[0]) / heard.bin_count

    def removed(self, heard: Bands, estimate: Estimate, rise: float) -> Bands:
        """(mic, freq) to subtract from the frame: the echo, and the points under their limit, less noise at the floor.

        No limit is lower than `rise` times that of an aligned point. The next call overwrites the result.
        """
        removed, start = self._removed, int(self._random.random() * _NOISE_STARTS)
        state = self._levels.lanes, self._mic_powers, self._fade.lanes, self._noise.lanes
        _remove(heard.lanes, estimate.echo.lanes, estimate.powers.lanes, *state, start, rise, removed.lanes)
        return removed


@kernel
def _judge(
    heard: Lanes,
    echoes: Lanes,
    powers: Lanes,
    spread: Lanes,
    leaks: Lanes,
    leak_steps: Lanes,
    signatures: Lanes,
    all_levels: Lanes,
    mic_powers: Lanes,
    frame_count: int,
    clear_count: Singles,
) -> None:
    mics, clear = len(mic_powers), splat(0.0)
    for m in range(mics):
        mic_powers[m] = splat(0.0)
    for band in range(len(echoes)):
        echo, signature, levels, power = echoes[band], signatures[band], all_levels[band], powers[band, ERROR]
        levels[_SMOOTHED] += maximum(SMOOTHING, 1 / frame_count) * (power - levels[_SMOOTHED])
        risen = FLOOR_RISE * levels[_FLOOR] + TINY if frame_count > FIRST_FRAMES else levels[_SMOOTHED]
        levels[_FLOOR] = minimum(risen, levels[_SMOOTHED])
        levels[_REACH] = maximum(DECAY * levels[_REACH], spread[band])
        floor, leaked = FLOOR_BIAS * levels[_FLOOR], leaks[band] * levels[_REACH]
        leak_steps[band] = if_above(power, leaked, if_above(leaked, floor, LEAK_QUANTILE, 0.0), LEAK_QUANTILE - 1)
        limit = OVER_LEAK * leaked + OVER_UNCERTAINTY * powers[band, UNCERTAINTY]

        along = error_along = join(0.0, 0.0)
        echo_power, length = splat(0.0), splat(TINY)
        for m in range(mics):
            along += conj(signature[m]) * echo[m]
            echo_power += abs2(echo[m])
        levels[_ECHO_SUM] = SIGNATURE_KEPT * levels[_ECHO_SUM] + echo_power
        levels[_SPILL_SUM] = SIGNATURE_KEPT * levels[_SPILL_SUM] + echo_power - abs2(along)
        share = 1.0 / (levels[_ECHO_SUM] + TINY)
        for m in range(mics):
            signature[m] += (echo[m] * conj(along) - signature[m] * abs2(along)) * share
            length += abs2(signature[m])
        for m in range(mics):
            signature[m] /= sqrt(length)
            error = heard[band, m] - echo[m]
            error_along += conj(signature[m]) * error
            mic_powers[m] += abs2(error)
        across = power - abs2(error_along) / mics
        explained = minimum(OVER_SPILL * levels[_SPILL_SUM] * share, MOST_SPILL) * power + OVER_FLOOR * floor + limit

        levels[_ALIGNED_LIMIT] = aligned_limit = maximum(ALIGNED_RISE * limit, ALIGNED_SHARE * levels[_REACH])
        levels[_LIMIT] = if_above(explained, across, aligned_limit, limit)
        least_clear = OVER_FLOOR * OVER_FLOOR * floor + if_above(explained, across, ALIGNED_CLEAR * aligned_limit, 0.0)
        clear += if_above(power, least_clear, 1.0, 0.0)
    clear_count[0] = lane_sum(clear)


@kernel
def _remove(
    heard: Lanes,
    echoes: Lanes,
    powers: Lanes,
    all_levels: Lanes,
    mic_powers: Lanes,
    fade: Lanes,
    noise: Lanes,
    start: int,
    rise: float,
    removed: Lanes,
) -> None:
    """Each microphone gets its own share of the noise, so that a dead one stays silent. `mic_powers` is overwritten."""
    mics, total = len(mic_powers), splat(TINY)
    for m in range(mics):
        total += lane_sum(mic_powers[m])
    for m in range(mics):
        mic_powers[m] = sqrt(splat(NOISE_GAIN * mics * lane_sum(mic_powers[m])) / total)
    for band in range(len(echoes)):
        levels = all_levels[band]
        limit = maximum(levels[_LIMIT], rise * levels[_ALIGNED_LIMIT]) * fade[band]
        kept = minimum(maximum(2.0 * powers[band, ERROR] / (limit + TINY) - 1.0, 0.0), 1.0)
        filling = sqrt((1.0 - kept * kept) * minimum(FLOOR_BIAS * levels[_FLOOR], levels[_SMOOTHED]))
        for m in range(mics):
            clean = (heard[band, m] - echoes[band, m]) * kept + noise[start + band * mics + m] * filling * mic_powers[m]
            removed[band, m] = heard[band, m] - clean
