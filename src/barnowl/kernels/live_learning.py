"""What the live filter's covariances learn from a frame. `live_filter.py` runs these while a band is in cache."""

from __future__ import annotations

from barnowl.kernels.bands import Lanes
from barnowl.kernels.compiler import helper
from barnowl.kernels.lanes import if_above, lane_max, maximum, minimum, splat
from barnowl.kernels.live import FIRST_TRACK, NOISE, Classes, Singles, level_of, level_twin, outer_twin
from barnowl.kernels.neighbours import bin_above, bin_below
from barnowl.kernels.tensors import TINY, Tensor, at_least, beside, namespace

_PULL_TO_PRIOR = 0.6  # for each part that a covariance takes from a point, or it would swallow its neighbour's
_LEAST_TEACHING = 0.05  # a posterior teaches by what it has over this, so most bands need not be touched

# The noise learns from points within a few times the floor, which is the least smoothed power, rising 5 dB a second.
_SMOOTHING, _FLOOR_RISE, _QUIET_OVER_FLOOR, _NOISE_RATE = 0.3, 1.04, 2.7, 0.012
_TRACKS_DISCOUNT = (
    0.7  # a track's point teaches it so much less; if it taught nothing, a track could keep noise for good
)

# One bin's frames are too few for M² numbers, so neighbours exchange a share of their noise in each frame: more at the
# start, and less as their levels differ. Beyond this ratio they exchange nothing, which keeps a hum in its bins.
_LEAST_EXCHANGE, _MOST_EXCHANGE, _EXCHANGE_OVER_RATE, _UNLIKE_RATIO = 0.15, 1 / 3, 4.0, 1 / 3


def _exchange_at(least_rate: float) -> float:
    """The share for each unit by which the ratio of two levels exceeds `_UNLIKE_RATIO`."""
    return min(max(least_rate * _EXCHANGE_OVER_RATE, _LEAST_EXCHANGE), _MOST_EXCHANGE) / (1 - _UNLIKE_RATIO)


_compiled_exchange_at = helper(_exchange_at)


def learn_twin(spectrum: Tensor, classes: Classes, z: Tensor, variances: Tensor, rates: Singles) -> None:
    """`learn_track` and `learn_noise`, for all bands at once. z and variances: (class, freq)."""
    xp, outer, tracks = namespace(spectrum), outer_twin(spectrum), slice(FIRST_TRACK, None)
    covariances, levels, power = classes.covariances, level_twin(classes.covariances), level_twin(outer)
    if rates[tracks].any():
        rate = (at_least(z[tracks, :] - _LEAST_TEACHING, 0) * beside(rates[tracks, None], z))[:, None, :]
        taught = (
            classes.priors[tracks, ...] * _PULL_TO_PRIOR
            + outer * (levels[tracks, :] / variances[tracks, :])[:, None, :]
        )
        covariances[tracks, ...] += rate * (taught - covariances[tracks, ...] * (1 + _PULL_TO_PRIOR))
    if (least_rate := float(rates[NOISE])) > 0:
        smoothed, floor, level = classes.powers[NOISE, 0, :], classes.powers[NOISE, 1, :], levels[NOISE, :]
        smoothed = smoothed + (power - smoothed) * max(_SMOOTHING, least_rate)
        floor = xp.minimum(smoothed, floor * _FLOOR_RISE + TINY)
        classes.powers[NOISE, ...] = xp.stack([smoothed, floor])
        quiet, rate = floor * _QUIET_OVER_FLOOR, 1 - _TRACKS_DISCOUNT * xp.sum(z[tracks, :], axis=0)
        rate = xp.where(quiet > xp.maximum(smoothed, power * 0.5), rate * max(_NOISE_RATE, least_rate), 0.0)
        likeness = at_least(xp.minimum(level[1:], level[:-1]) / xp.maximum(level[1:], level[:-1]) - _UNLIKE_RATIO, 0)
        inflows = (covariances[NOISE, :, 1:] - covariances[NOISE, :, :-1]) * (likeness * _exchange_at(least_rate))
        covariances[NOISE, :, :-1] += inflows
        covariances[NOISE, :, 1:] -= inflows
        kept = xp.minimum(quiet, level) / level * (1 - rate)
        covariances[NOISE, ...] = covariances[NOISE, ...] * kept + outer * rate


@helper
def learn_track(
    covariance: Lanes, prior: Lanes, outer: Lanes, z: Lanes, over_variance: Lanes, most_rate: float
) -> None:
    """R ← R + rate·(xxᴴ/λ − R + pull·(prior − R)). over_variance: 1/λ, for R at its own level."""
    rate = maximum(z - _LEAST_TEACHING, 0.0) * most_rate
    if lane_max(rate) > 0:
        gain, pull, kept = rate * over_variance, rate * _PULL_TO_PRIOR, 1.0 - rate * (1 + _PULL_TO_PRIOR)
        for n in range(len(outer)):
            covariance[n] = covariance[n] * kept + prior[n] * pull + outer[n] * gain


@helper
def learn_noise(
    covariances: Lanes,
    band: int,
    powers: Lanes,
    outer: Lanes,
    mics: int,
    tracks_z: Lanes,
    least_rate: float,
    inflows: Lanes,
) -> None:
    """For each band in turn. inflows: What each bin of the last band took from the bin above it; zero at first."""
    power, covariance = level_of(outer, mics), covariances[band, NOISE]
    powers[0] += (power - powers[0]) * max(_SMOOTHING, least_rate)
    powers[1] = minimum(powers[0], powers[1] * _FLOOR_RISE + TINY)
    quiet, rate = powers[1] * _QUIET_OVER_FLOOR, (1.0 - tracks_z * _TRACKS_DISCOUNT) * max(_NOISE_RATE, least_rate)
    rate = if_above(quiet, maximum(powers[0], power * 0.5), rate, 0.0)
    level, next_band = level_of(covariance, mics), covariances[min(band + 1, len(covariances) - 1), NOISE]
    above = bin_above(level, level_of(next_band, mics) if band + 1 < len(covariances) else splat(0.0))
    likeness = maximum(minimum(level, above) / maximum(level, above) - _UNLIKE_RATIO, 0.0)
    exchange = likeness * _compiled_exchange_at(least_rate)
    kept = minimum(quiet, level) / level * (1.0 - rate)
    for n in range(len(outer)):
        inflow = (bin_above(covariance[n], next_band[n]) - covariance[n]) * exchange
        covariance[n] = (covariance[n] + inflow - bin_below(inflows[n], inflow)) * kept + outer[n] * rate
        inflows[n] = inflow
