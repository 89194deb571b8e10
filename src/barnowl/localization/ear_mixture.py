"""Count and locate with two ears, by a mixture over the head's places:

    p = w₀·L₀ + Σₖ wₖ·Lₖ

Places are added while they raise the points' likelihood. In a room, or with another head's HRTFs, one talker needs
several: each fits part of the band. Such *ghosts* differ over frequency alone, where talkers differ over time, and
that is how the places are grouped into sources.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from barnowl.kernels.ears import Singles, gains, likelihood, mean_likelihoods
from barnowl.localization.balances import Balances
from barnowl.localization.ear_points import Points
from barnowl.options import MOST_SOURCES

WIDTH = 0.02  # ε, the misfit of a clear point: wide enough for rooms and other heads
_LEAST_WIDTH, _WIDTH_OVER_MISFIT = 0.004, 4.0  # where the places fit better it narrows, and parts close neighbours
NEWCOMER_WEIGHT = 0.07  # at which a new place is tried
# A place must raise the mean log-likelihood by this much, and the total by more than the best of all places does by
# chance. Points in which two talkers mix raise it by up to 0.015.
ENOUGH_GAIN, _CHANCE_NATS = 0.02, 25.0
DISTINCT = 0.035  # nearly all ghosts stay under 0.02, and talkers who speak at once reach 0.1 to 0.8
_SURE_GAIN = 0.35  # no ghost gains more; a place that does need be less distinct, in proportion
_MOST_GHOSTS = 2
_WEIGHT_ROUNDS = 12
_LEAST_DENSITY = 1e-3
_RIVAL_OVERLAP = 0.1  # of its points, which a place must share with a new one to be sought again


@dataclass(frozen=True)
class Explained:
    """One source.

    Attributes:
        place: Its index among the head's.
        gains: (place,) the log-likelihood that it would add if it stood there.
        gain: The mean log-likelihood that would be lost without it.
        posteriors: (point,) that they are its.
    """

    place: int
    gains: Singles
    gain: float
    posteriors: Singles


def background_likelihood(points: Points, balances: Balances) -> Singles:
    """L₀ (point,): any balance at all, or that of any direction."""
    return np.asarray((1 + mean_likelihoods(balances.table, points.bins, points.balances, WIDTH)) / 2)


def place_likelihood(points: Points, balances: Balances, place: int, width: float = WIDTH) -> Singles:
    return likelihood(points.misfits(balances.of_places[place]), width)


def place_gains(points: Points, balances: Balances, weight: float, others: Singles, width: float = WIDTH) -> Singles:
    """(place,) Σ ln(1 + weight·L/others), where the rest of the mixture gives the points `others`."""
    odds = np.asarray(weight / np.maximum(others, _LEAST_DENSITY), np.float32)
    return gains(balances.table, points.bins, points.balances, odds, width)


def _weighted(likelihoods: Singles) -> tuple[Singles, Singles]:
    """The weights (class,) by expectation-maximization, and their products with the likelihoods (class, point)."""
    weights = np.full(len(likelihoods), 1 / len(likelihoods), np.float32)
    for _ in range(_WEIGHT_ROUNDS):
        density = np.einsum("k,kn->n", weights, likelihoods)  # BLAS would wake threads that then spin beside ours
        weights *= np.einsum("kn,n->k", likelihoods, 1 / density) / likelihoods.shape[1]
    return weights, weights[:, None] * likelihoods


def _distinctness(one: Singles, other: Singles, *, points: Points) -> float:
    """How far two classes, given by their posteriors (point,), differ over time and not only over frequency.

    With g = one + other, r = one − g·(the first's share of its bin), and m its share of all: B(r) / (B(g)·m(1 − m)).
    B multiplies a frame's sums over bins that are two apart, since neighbouring bins share their chance.
    """
    both, cells = one + other, points.frames * 4 + points.bins % 4
    share_of_bin = np.bincount(points.bins, one) / (np.bincount(points.bins, both) + 1e-9)
    share = one.sum() / (both.sum() + 1e-9)

    def agreement(values: Singles) -> float:
        sums = np.bincount(cells, values, 4 * (points.frames.max() + 1)).reshape(-1, 2, 2)
        return float((sums[:, 0] * sums[:, 1]).sum())

    return float(agreement(one - both * share_of_bin[points.bins]) / (agreement(both) * share * (1 - share) + 1e-9))


def explain(points: Points, balances: Balances, least_count: int = 0) -> list[Explained]:
    """The sources, the most evident first."""
    if not len(points.bins):
        return []
    mixture = Mixture.of([], background_likelihood(points, balances)[None])
    enough = max(ENOUGH_GAIN, _CHANCE_NATS / len(points.bins))
    groups: list[list[int]] = []
    while len(groups) < MOST_SOURCES and len(mixture.places) - len(groups) < _MOST_GHOSTS:
        if (larger := mixture.grown(points, balances)).score - mixture.score < enough:
            break
        mixture = larger.narrowed(points, balances)
        groups = mixture.groups(points, 1)
    if len(groups) < least_count:
        while len(mixture.places) < least_count:
            mixture = mixture.grown(points, balances)
        groups = mixture.groups(points, least_count)
    return sorted((mixture.source(group, points, balances) for group in groups), key=lambda source: -source.gain)


def explain_by(places: list[int], points: Points, balances: Balances) -> list[Explained]:
    """A source at each of these places."""
    if not len(points.bins):
        return [Explained(place, np.zeros(len(balances.places), np.float32), 0.0, points.powers) for place in places]
    likelihoods = [background_likelihood(points, balances), *(place_likelihood(points, balances, k) for k in places)]
    mixture = Mixture.of(places, np.array(likelihoods))
    return [mixture.source([k + 1], points, balances) for k in range(len(places))]


@dataclass(frozen=True)
class Mixture:
    """The arrays' first class is the background, and class k + 1 is that of `places[k]`."""

    places: list[int]
    likelihoods: Singles
    width: float
    weights: Singles
    parts: Singles
    density: Singles

    @staticmethod
    def of(places: list[int], likelihoods: Singles, width: float = WIDTH) -> Mixture:
        weights, parts = _weighted(likelihoods)
        return Mixture(places, likelihoods, width, weights, parts, parts.sum(0))

    @property
    def score(self) -> float:
        return float(np.log(self.density).mean())

    def grown(self, points: Points, balances: Balances) -> Mixture:
        """With the best new place. Those that it takes points from are then sought again."""
        scores = place_gains(points, balances, NEWCOMER_WEIGHT / (1 - NEWCOMER_WEIGHT), self.density, self.width)
        scores[self.places] = 0
        newcomer = int(scores.argmax())
        likelihoods = np.concatenate([self.likelihoods, place_likelihood(points, balances, newcomer, self.width)[None]])
        mixture = Mixture.of([*self.places, newcomer], likelihoods, self.width)
        had = self.parts[1:] / self.density
        rivals = np.flatnonzero(
            (had * (mixture.parts[-1] / mixture.density)).sum(1) > _RIVAL_OVERLAP * had.sum(1)
        ).tolist()
        for k in [*rivals, len(self.places)] if rivals else ():
            place = int(mixture.gains_of([k + 1], points, balances).argmax())
            mixture = mixture if place in mixture.places else mixture.moved(k, place, points, balances)
        return mixture

    def moved(self, k: int, place: int, points: Points, balances: Balances) -> Mixture:
        if place == self.places[k]:
            return self
        likelihoods = self.likelihoods.copy()
        likelihoods[k + 1] = place_likelihood(points, balances, place, self.width)
        return Mixture.of([*self.places[:k], place, *self.places[k + 1 :]], likelihoods, self.width)

    def narrowed(self, points: Points, balances: Balances) -> Mixture:
        misfits = np.array([points.misfits(balances.of_places[place]) for place in self.places])
        width = float(np.clip(_WIDTH_OVER_MISFIT * np.median(misfits.min(0)), _LEAST_WIDTH, WIDTH))
        return Mixture.of(self.places, np.concatenate([self.likelihoods[:1], likelihood(misfits, width)]), width)

    def groups(self, points: Points, least_count: int) -> list[list[int]]:
        """Classes that are one source, merging the least distinct first."""
        groups = [[k + 1] for k in range(len(self.places))]

        while len(groups) > max(least_count, 1):
            nearest, (one, other) = min((self.distinctness(*pair, points), pair) for pair in combinations(groups, 2))
            if nearest > DISTINCT:
                break
            groups.remove(other)
            one += other
        return groups

    def distinctness(self, one: list[int], other: list[int], points: Points) -> float:
        posteriors = (self.parts[group].sum(0) / self.density for group in (one, other))
        return _distinctness(*posteriors, points=points) * max(min(map(self.gain_of, (one, other))) / _SURE_GAIN, 1)

    def density_without(self, group: list[int]) -> Singles:
        """(point,) if the other classes shared all the weight."""
        return np.asarray(np.delete(self.parts, group, axis=0).sum(0) / (np.delete(self.weights, group).sum() + 1e-30))

    def gain_of(self, group: list[int]) -> float:
        return self.score - float(np.log(self.density_without(group) + 1e-30).mean())

    def gains_of(self, group: list[int], points: Points, balances: Balances) -> Singles:
        others = self.density - self.parts[group].sum(0)
        return place_gains(points, balances, self.weights[group].sum(), others, self.width)

    def source(self, group: list[int], points: Points, balances: Balances) -> Explained:
        scores, posteriors = self.gains_of(group, points, balances), self.parts[group].sum(0) / self.density
        place = int(scores.argmax()) if len(group) > 1 else self.places[group[0] - 1]
        return Explained(place, scores, max(self.gain_of(group), 0.0), posteriors)
