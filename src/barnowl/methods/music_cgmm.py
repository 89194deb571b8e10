"""MUSIC-CGMM as published: Bando, Masuyama, Sasaki and Onishi (2021), sections III and V-B.

MUSIC proposes directions for every subspace size L, a mixture is fitted to each proposal, and the ELBO picks one.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array, Grid
from barnowl.arrays.directions import Floats, angles_deg
from barnowl.conditioning.dereverberation import dereverberated
from barnowl.filters.from_masks import apply_masks
from barnowl.kernels.bands import Prepared, prepare, restore
from barnowl.kernels.gpu import kept
from barnowl.kernels.scatter import covariance
from barnowl.kernels.tensors import TINY, Tensor, beside, identity, namespace, squared_magnitude, to_host
from barnowl.localization.music import music_spectra
from barnowl.localization.peaks import highest_peaks
from barnowl.methods.finding import Finding, Request
from barnowl.mixture.activity import segments_of
from barnowl.mixture.cgmm import Cgmm
from barnowl.mixture.priors import spatial_priors
from barnowl.options import Filter, Options, Progress
from barnowl.results import Details
from barnowl.stft import Stft

# The paper's settings, with its symbols.
WINDOW_S, OVERLAP = 0.064, 8  # 1024 and 128 samples at 16 kHz
GRID_STEP_DEG = 5.0
MUSIC_LOWEST_HZ = 500.0
MOST_CANDIDATES = 8  # K_max
NOISE_DEGREES, SOURCE_DEGREES = 1.0, 5.0  # ν, here counted from M so that the prior is proper
SPREAD = 1e-3  # ε
CONCENTRATION = 5.0  # α
LEAST_MASK_SHARE = 0.01  # ψᶻ
ITERATIONS = 20
LEAST_LEVEL_DB = -10.0  # ψᵈᴮ
MIXTURE_MICS = 8  # section VI

TOP_HZ = 8000.0  # the paper's band. Bins above it decide nothing, and are masked afterwards
BEST_FILTER: Filter = "mvdr"  # it scores above "mvdr-ban"; docs/paper-tables.md has the figures


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """The sources that the mixture holds, loudest first.

    Attributes:
        places: (source, 4).
        masks: (source, frame, freq).
        frame_power: (source, frame), under the masks.
        power_shares, confidence: (source,).
        proposed_rows: (source,) each one's number among the places that the mixture began with.
        loud_count: The first so many pass the power test, (21), or were asked for.
        best_sizes: The L that won, smallest first: several if they propose the same peaks, none if places were given.
        elbos: For each L that was tried.
    """

    places: Floats
    masks: Tensor
    frame_power: Floats
    power_shares: Floats
    confidence: Floats
    proposed_rows: NDArray[np.intp]
    loud_count: int
    best_sizes: list[int]
    elbos: Floats | None

    def only(self, sources: Iterable[int]) -> Explanation:
        """With these sources alone, in this order."""
        rows = np.fromiter(sources, np.intp)
        return replace(
            self,
            places=self.places[rows],
            masks=namespace(self.masks).take(self.masks, beside(rows, self.masks), axis=0),
            frame_power=self.frame_power[rows],
            power_shares=self.power_shares[rows],
            confidence=self.confidence[rows],
            proposed_rows=self.proposed_rows[rows],
            loud_count=int((rows < self.loud_count).sum()),
        )


def music_cgmm(request: Request) -> Finding:
    recording, options, given = request.recording, request.options, request.given_places()
    stft = Stft.lasting(WINDOW_S, OVERLAP, recording.rate)
    signals = dereverberated(recording.signals, recording.rate) if options.dereverberate else recording.signals
    batch = Batch(stft.analyze(signals, np.inf if request.with_audio else TOP_HZ), stft, recording.array)

    request.progress("Locating", 0.0)
    if given is None:
        found = batch.search(subspace_sizes(recording.array.mic_count), options.count, request.progress)
    else:
        found = batch.toward(given)
    found = found.only(range(found.loud_count))

    request.progress("Extracting", 0.9)
    times_s, duration_s = stft.times_s(found.masks.shape[1]), recording.sample_count / recording.rate
    audio = details = None
    if request.with_audio and len(found.places):
        audio = stft.synthesize(batch.extract(found.masks, options), recording.sample_count)
    if options.details:
        size = min(found.best_sizes, default=None)
        details = Details(
            masks=to_host(found.masks),
            times_s=times_s,
            frequencies_hz=stft.frequencies_hz[: found.masks.shape[2]],
            spectrum=batch.music[(size or 1) - 1],
            spectrum_directions_deg=angles_deg(batch.grid.places),
            subspace_size=size,
            elbo=found.elbos,
        )
    return Finding(
        places=found.places,
        confidence=found.confidence,
        power_shares=found.power_shares,
        segments=[segments_of(power, times_s, duration_s) for power in found.frame_power],
        audio=audio,
        details=details,
    )


def subspace_sizes(mic_count: int) -> range:
    """L = 1 ... M − 2, or L = 1 with two microphones."""
    return range(1, max(mic_count - 1, 2))


class Batch:
    """The steps of the method on spectra (frame, mic, freq) of about unit power: a recording, or one mini-batch."""

    def __init__(self, spectra: Tensor, stft: Stft, array: Array) -> None:
        xp = namespace(spectra)
        self._spectra, self._array, self._frequencies_hz = spectra, array, stft.frequencies_hz
        self._bins, self._mics = stft.bins_up_to(TOP_HZ), array.spread_mics(MIXTURE_MICS)
        is_whole = len(self._mics) == array.mic_count
        self._heard = spectra if is_whole else xp.take(spectra, beside(self._mics, spectra), axis=1)
        self._points = prepare(self._heard[..., : self._bins])
        self._power = xp.sum(squared_magnitude(self._heard[..., : self._bins]), axis=1)
        power = to_host(self._power)
        self._noise_power = float(np.median(power[power >= min(TINY, power.max())]))  # silence is no point at all

    @cached_property
    def grid(self) -> Grid:
        return self._array.horizon(GRID_STEP_DEG)

    @cached_property
    def music(self) -> Floats:
        """The spectra (L, direction) for L = 1 ... M − 1."""
        band = slice(int(np.searchsorted(self._frequencies_hz, MUSIC_LOWEST_HZ)), self._bins)
        points = self._points if self._heard is self._spectra else prepare(self._spectra[..., : self._bins])
        frequencies_hz = self._frequencies_hz[band]
        steering = kept(
            (Batch, self._array, frequencies_hz.tobytes()),
            self._power,
            lambda: beside(self._array.response.steering(self.grid.places, frequencies_hz), self._power),
        )
        return to_host(music_spectra(restore(covariance(points))[0, ..., band], steering)).astype(np.float64)

    def search(self, sizes: range, count: int | None, progress: Progress | None = None) -> Explanation:
        """By the one among these L whose peaks give the highest ELBO."""
        proposals = [
            tuple(sorted(highest_peaks(self.music[size - 1], self.grid.neighbours, MOST_CANDIDATES, count or 0)))
            for size in sizes
        ]
        fits = {}
        for done, peaks in enumerate(distinct := dict.fromkeys(proposals)):
            if progress:
                progress("Fitting the mixture", 0.1 + 0.8 * done / len(distinct))
            fits[peaks] = self._fit(self.grid.places[list(peaks)], count or 0, ITERATIONS)
        elbo_of = {peaks: model.elbo() for peaks, model in fits.items()}
        elbos = np.array([elbo_of[peaks] for peaks in proposals])
        best = int(elbos.argmax())
        found = self._explanation(fits[proposals[best]], self.grid.places[list(proposals[best])], count)
        return replace(found, best_sizes=[sizes[i] for i in np.flatnonzero(elbos == elbos[best])], elbos=elbos)

    def toward(self, places: Floats, iterations: int = ITERATIONS) -> Explanation:
        """By one source at each of these places, however faint."""
        return self._explanation(self._fit(places, len(places), iterations), places, len(places), iterations)

    def extract(self, masks: Tensor, options: Options) -> Tensor:
        """(source, output, frame, freq)."""
        kind = BEST_FILTER if options.filter == "best" else options.filter
        return apply_masks(self._spectra, masks, kind, self._array.mic_count if options.all_channels else 1, self._mics)

    def _steering(self, places: Floats, band: slice) -> Tensor:
        return beside(self._array.select(self._mics).response.steering(places, self._frequencies_hz[band]), self._power)

    def _fit(self, places: Floats, least_sources: int, iterations: int) -> Cgmm:
        steering = self._steering(places, slice(self._bins))
        return fit(self._points, steering, self._noise_power, least_sources, iterations)

    def _explanation(self, model: Cgmm, places: Floats, count: int | None, iterations: int = ITERATIONS) -> Explanation:
        xp, masks, rows = namespace(self._power), model.masks()[1:, ...], model.classes[1:] - 1
        masked_power = masks * self._power
        frame_power = to_host(xp.sum(masked_power, axis=2)).astype(np.float64)
        shares = frame_power.sum(1) / (float(xp.sum(self._power)) + TINY)
        confidence = to_host(xp.sum(masks * masked_power, axis=(1, 2))) / (frame_power.sum(1) + TINY)
        if self._bins < self._heard.shape[2]:
            above = slice(self._bins, None)
            upper = _upper_masks(self._heard[..., above], self._steering(places[rows], above), model, iterations)
            masks = xp.concat([masks, upper[1:, ...]], axis=2)
        every = Explanation(
            places=places[rows],
            masks=masks,
            frame_power=frame_power,
            power_shares=shares,
            confidence=confidence,
            proposed_rows=rows,
            loud_count=0,
            best_sizes=[],
            elbos=None,
        )
        loud_count = count or int((shares >= 10 ** (LEAST_LEVEL_DB / 10)).sum())
        return replace(every.only(np.argsort(-shares)[:count]), loud_count=loud_count)


def fit(
    points: Prepared, steering: Tensor, noise_power: float, least_sources: int = 0, iterations: int = ITERATIONS
) -> Cgmm:
    """The mixture for one proposal, (source, mic, freq), after the paper's iterations and pruning."""
    model = _from_priors(points, steering).seeded(steering, SPREAD, noise_power)
    for _ in range(iterations - 1):  # the last E step is taken when the masks or the ELBO are asked for
        model = model.updated().pruned(LEAST_MASK_SHARE, least_sources)
    return model


def _from_priors(points: Prepared, steering: Tensor) -> Cgmm:
    priors = spatial_priors(steering, SPREAD * identity(steering.shape[1], steering))
    degrees = np.r_[NOISE_DEGREES, np.full(steering.shape[0], SOURCE_DEGREES)]
    # Every L has K_max sources, and those that MUSIC has no peak for are born pruned. Without them a proposal
    # would gain about 20 nats a frame for each peak that it lacks, and the ELBO would favour merged talkers.
    return replace(Cgmm.from_priors(points, priors, degrees, CONCENTRATION), class_count=1 + MOST_CANDIDATES)


def _upper_masks(spectra: Tensor, steering: Tensor, lower: Cgmm, iterations: int) -> Tensor:
    """Masks for the bins above the paper's band, with q(π) held at what the bins below gave."""
    model = _from_priors(prepare(spectra), steering)
    for _ in range(iterations):
        model = replace(model, frame_counts=lower.frame_counts).updated()
    return replace(model, frame_counts=lower.frame_counts).masks()
