"""How the default method finds its places: votes propose them, and the evidence or the user's wishes pick."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats, angle_between_deg, angles_deg, far_places, unit_vectors
from barnowl.kernels.bands import Prepared, prepare
from barnowl.kernels.gpu import kept
from barnowl.kernels.tensors import TINY, Tensor, beside, namespace, quantile_over_frames, squared_magnitude, to_host
from barnowl.localization.beams import Beams
from barnowl.localization.candidates import tally
from barnowl.localization.echoes import without_echoes
from barnowl.localization.evidence import ENOUGH, confidence_of, loud_share, weigh_candidates
from barnowl.localization.votes import cast_votes, common_gains
from barnowl.methods.finding import Request, given_places
from barnowl.options import MOST_SOURCES, Options
from barnowl.results import Ambiguity
from barnowl.stft import Stft

MOST_VOTING_MICS = 16  # more sharpen nothing that the room does not blur
_TOWARD_SLACK_DEG = 15.0  # a source this near a given direction is the one that the user means
_STEADY_LOUD_SHARE = 0.15  # a source never pauses if less than this share of its votes stand above the usual power
# Fans speed up. The quiet moments of most bins show by how much; beyond the limit they show another sound.
_QUIET_QUANTILE, _BINS_QUANTILE, _MOST_NOISE_GROWTH = 0.1, 0.25, 5.0


class Settled(NamedTuple):
    """The places, once the user's count or directions have had their say."""

    places: Floats  # (source, 4) of all that must be told apart. The first `len(reported)` are the results
    reported: Floats  # (result, 4), which differ from their places where the user gave the direction
    confidence: NDArray[np.float64]  # (result,)
    origins: NDArray[np.intp]  # (result,) which of the found places each is; −1 for none


@dataclass(frozen=True)
class Located:
    """
    Attributes:
        places, reported, confidence: As in `Settled`.
        array: Of the microphones `mics`, with which the places were found.
        spectra: Their (frame, mic, freq) by `stft`; `points` is the same, prepared.
        spectrum: Computes the evidence (place,) for each place of `grid`.
        is_present: For times (time,), when each result may sound, (result, time). Two ears separate close
            neighbours too poorly for their levels alone to tell.
        head_misfit: For a head, how badly its HRTFs fit.
    """

    places: Floats
    reported: Floats
    confidence: NDArray[np.float64]
    _: KW_ONLY
    array: Array
    mics: list[int]
    stft: Stft
    spectra: Tensor
    points: Prepared
    grid: Floats
    spectrum: Callable[[], Floats]
    has_steady_source: bool = False
    ambiguities: tuple[Ambiguity, ...] = ()
    warnings: tuple[str, ...] = ()
    is_present: Callable[[Floats], NDArray[np.bool_]] | None = None
    head_misfit: float | None = None


def find_places(request: Request) -> Located:
    recording, count = request.recording, request.options.count
    mics = recording.array.spread_mics(MOST_VOTING_MICS)
    array, rate, signals = recording.array, recording.rate, recording.signals
    beams = kept((Beams, array, rate), signals, lambda: Beams.of(array, mics, rate, signals))

    def analyze(signals: Tensor) -> Tensor:
        return beams.stft.analyze(of_mics(signals, mics), beams.frequencies_hz[-1])

    spectra = analyze(recording.signals)
    points = prepare(spectra)
    noise = None if recording.noise is None else prepare(_as_loud_as_now(analyze(recording.noise), spectra))
    votes = cast_votes(beams, points, noise, common_gains(spectra))
    candidates, evidence = weigh_candidates(votes, count or 0)
    evidence = without_echoes(candidates, evidence, votes, ENOUGH)
    is_counted = count is not None and request.options.toward_deg is None
    found_count = count if is_counted else min(int((evidence >= ENOUGH).sum()), MOST_SOURCES)
    ranking = np.argsort(-evidence, kind="stable")[:found_count]
    found, confidence = [candidates[k] for k in ranking], np.array([confidence_of(evidence[k]) for k in ranking])
    places = np.array([candidate.place for candidate in found]).reshape(-1, 4)
    return Located(
        *settle(request, places, confidence, beams.grid.places)[:3],
        array=votes.beams.array,
        mics=mics,
        stft=beams.stft,
        spectra=spectra,
        points=points,
        grid=beams.grid.places,
        spectrum=lambda: tally(votes),
        has_steady_source=any(loud_share(candidate, votes) < _STEADY_LOUD_SHARE for candidate in found),
    )


def settle(
    request: Request, found: Floats, confidence: Floats, grid: Floats, is_unsure: NDArray[np.bool_] | None = None
) -> Settled:
    """From the places that were found, (source, 4), no more than the count. `is_unsure`: see `match_given`."""
    if (given := request.given_places()) is None:
        places = reported = padded(found, request.options.count or 0, grid)
        origins = np.where(np.arange(len(places)) < len(found), np.arange(len(places)), -1)
    else:
        origins, reported = match_given(request.options, found, request.recording.array, is_unsure), given
        moved = [found[k] if k >= 0 else wish for wish, k in zip(given, origins, strict=True)]
        places = np.concatenate([moved, np.delete(found, origins[origins >= 0], axis=0)])
    return Settled(places, reported, np.append(confidence, 0)[origins], origins)


def of_mics(signals: Tensor, mics: list[int]) -> Tensor:
    """These rows of (mic, sample)."""
    return signals if len(mics) == signals.shape[0] else namespace(signals).take(signals, beside(mics, signals), axis=0)


def _as_loud_as_now(noise: Tensor, spectra: Tensor) -> Tensor:
    """The spectra (frame, mic, freq) of a noise sample, raised to the level of the noise in the recording's."""
    powers = (namespace(points).mean(squared_magnitude(points), axis=1) for points in (spectra, noise))
    now, then = (to_host(quantile_over_frames(power, _QUIET_QUANTILE)) for power in powers)
    growth = np.quantile(now / (then.astype(np.float64) + TINY), _BINS_QUANTILE)
    return noise * float(np.sqrt(np.clip(growth, 1, _MOST_NOISE_GROWTH)))


def match_given(
    options: Options, found: Floats, array: Array, is_unsure: NDArray[np.bool_] | None = None
) -> NDArray[np.intp]:
    """For each direction of `toward_deg`, which of the places that were found the user means; −1 for none.

    is_unsure: (found,) whether only the angle to the array's axis is known.
    """
    given = given_places(options, array)
    if given is None:
        return np.zeros(0, np.intp)
    has_elevation = np.array([isinstance(entry, tuple) for entry in options.toward_deg or ()])
    level = far_places(array.fold(unit_vectors(angles_deg(found)[:, 0])))
    # A flat array hardly tells low elevations apart, so they are compared as it sees them.
    seen = array.response.symmetry.spots(given[:, :3])[:, None] - array.response.symmetry.spots(found[:, :3])
    apart_deg = np.degrees(np.linalg.norm(seen, axis=2))
    apart_deg = np.where(has_elevation[:, None], apart_deg, np.minimum(apart_deg, angle_between_deg(given, level)))
    if is_unsure is not None:
        apart_deg[:, is_unsure] = array.response.symmetry.lateral_gaps_deg(given, found[is_unsure])
    matches = np.full(len(given), -1)
    while apart_deg.size and apart_deg.min() < _TOWARD_SLACK_DEG:
        wish, source = np.unravel_index(apart_deg.argmin(), apart_deg.shape)
        matches[wish], apart_deg[wish], apart_deg[:, source] = source, np.inf, np.inf
    return matches


def padded(places: Floats, count: int, grid: Floats) -> Floats:
    """With the places of the grid that are farthest from the others, when the votes show too few."""
    while len(places) < count:
        farthest = angle_between_deg(grid, places).min(1, initial=180).argmax()
        places = np.concatenate([places, grid[farthest][None]])
    return places
