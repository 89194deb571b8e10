"""Self-splitting competitive learning (Zhang and Liu 2002), in every frequency bin. docs/sscl.md has the rules.

Each prototype P has three property vectors: the asymptotic A, which closes in on it and ends its learning; the centre
C, the mean of all that it has won; and the distant R, where a new prototype starts. The algorithm is sequential, so it
has no array-API twin.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.kernels.bands import launch
from barnowl.kernels.compiler import helper, kernel

Doubles = NDArray[np.float64]

SETTLED = 0.01  # the paper's ε₁ and ε₂
_MOST_DRAWS, _DRAWS_A_CHECK = 1000, 50  # most stages never settle, and more draws move nothing
_P, _A, _C, _R = range(4)


def learn_prototypes(samples: Doubles, counts: NDArray[np.intp], most: int) -> tuple[Doubles, Doubles, Doubles]:
    """Up to `most` prototypes (bin, prototype, 3); and for each, (bin, prototype), how many samples lie nearest to it,
    and their mean squared distance. samples: (bin, sample, 3), of which the first `counts` (bin,) are used."""
    prototypes, sizes, spreads = (np.zeros((len(samples), most, *rest)) for rest in ((3,), (), ()))
    scratch = (np.dtype(np.float64), most, 4, 3), (np.dtype(np.float64), most, 4)
    launch(_learn, len(samples), samples, counts, prototypes, sizes, spreads, scratch=scratch)
    return prototypes, sizes, spreads / np.maximum(sizes, 1)


@helper
def _squared_distance(a: Doubles, b: Doubles) -> float:
    return float((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@helper
def _move(vector: Doubles, toward: Doubles, share: float) -> None:
    for i in range(3):
        vector[i] += share * (toward[i] - vector[i])


@helper
def _winner(vectors: Doubles, count: int, sample: Doubles) -> tuple[int, float]:
    winner, least = 0, np.inf
    for k in range(count):
        squared = _squared_distance(vectors[k, _P], sample)
        if squared < least:
            winner, least = k, squared
    return winner, least


@helper
def _farthest(vectors: Doubles, count: int, which: int) -> tuple[int, float]:
    """The prototype that is farthest from that one of its property vectors, and how far."""
    farthest, most = 0, 0.0
    for k in range(count):
        squared = _squared_distance(vectors[k, _P], vectors[k, which])
        if squared > most:
            farthest, most = k, squared
    return farthest, np.sqrt(most)


@helper
def _teach(own: Doubles, wins: Doubles, sample: Doubles, x: float) -> None:
    """The winner's four vectors learn a sample at the distance x."""
    a, r = np.sqrt(_squared_distance(own[_P], own[_A])), np.sqrt(_squared_distance(own[_P], own[_R]))
    delta, rho, beta = (a / (x + a + 1e-30)) ** 2, (x / (x + r + 1e-30)) ** 2, (r / (x + r + 1e-30)) ** 2
    if x <= a and delta > 0:
        wins[_A] += delta
        _move(own[_A], sample, delta / wins[_A])
    if x >= r and rho > 0:
        wins[_R] += rho
        _move(own[_R], sample, rho / wins[_R])
    wins[_C] += 1
    _move(own[_C], sample, 1 / wins[_C])
    _move(own[_P], sample, delta * beta)


@helper
def _next_random(state: int) -> int:
    """Park and Miller's generator. Each bin has its own, so threads change nothing."""
    return state * 48271 % 2147483647


@helper
def _stage(vectors: Doubles, wins: Doubles, count: int, samples: Doubles, state: int) -> int:
    """Reset the property vectors, and draw samples until every A has reached its P."""
    for k in range(count):
        own = vectors[k]
        size = np.sqrt(own[_P, 0] ** 2 + own[_P, 1] ** 2 + own[_P, 2] ** 2) + 1e-30
        for i in range(3):
            own[_A, i], own[_C, i], own[_R, i] = -own[_P, i] / size, own[_P, i], own[_P, i]
        for which in range(4):
            wins[k, which] = 0
    for draw in range(1, _MOST_DRAWS + 1):
        state = _next_random(state)
        sample = samples[state % len(samples)]
        winner, squared = _winner(vectors, count, sample)
        _teach(vectors[winner], wins[winner], sample, np.sqrt(squared))
        if draw % _DRAWS_A_CHECK == 0 and 2 * draw >= len(samples) and _farthest(vectors, count, _A)[1] < SETTLED:
            break
    return state


@kernel
def _learn(
    first: int,
    end: int,
    all_samples: Doubles,
    counts: NDArray[np.intp],
    prototypes: Doubles,
    sizes: Doubles,
    spreads: Doubles,
    vectors: Doubles,
    wins: Doubles,
) -> None:
    for f in range(first, end):
        if counts[f] == 0:
            continue
        samples, state, count = all_samples[f, : counts[f]], _next_random(_next_random(1_000_003 * (f + 1))), 0
        start = samples[state % len(samples)]
        while count < len(vectors):
            for i in range(3):
                vectors[count, _P, i] = start[i]
            count += 1
            state = _stage(vectors, wins, count, samples, state)
            splitting, off_centre = _farthest(vectors, count, _C)
            if off_centre <= SETTLED:
                break
            start = vectors[splitting, _R]
        for n in range(len(samples)):
            winner, squared = _winner(vectors, count, samples[n])
            sizes[f, winner] += 1
            spreads[f, winner] += squared
        for k in range(count):
            for i in range(3):
                prototypes[f, k, i] = vectors[k, _P, i]
