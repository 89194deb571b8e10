"""Steering vectors for every direction, from transfer functions measured in a few."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.calibrated_body import Body, Complexes, between
from barnowl.arrays.directions import Floats, angles_of, far_places, spiral
from barnowl.arrays.free_field import FreeField
from barnowl.arrays.symmetry import Symmetry

STEP_HZ = 62.5  # between the frequencies of measurements and of the residual, which begin at 0
MOST_RECORDINGS = 200

_DIFFUSE_DIRECTIONS, _DIRECTIONS_AT_ONCE = 400, 100
# The diffuse field is computed this many cycles apart across the array, and is then linear to within 0.2%.
_DIFFUSE_STEP_CYCLES = 0.04
_LEAST_POWER = 1e-20
_ENTRIES_AT_ONCE = 2**15  # of steering vectors, which then stay in the processor's cache


@dataclass(frozen=True)
class DirectionFit:
    """How one recording of a calibration agrees with what the other recordings predict for its direction.

    Attributes:
        sound: "sweep" or "speech".
        nominal_match, match: |bᴴh|²/(‖b‖²‖h‖²) of the measured h, as a mean over frequency, with the b of the
            nominal positions in free air and with the predicted b. 1 is perfect.
        error_deg: From the label to the direction whose prediction matches best, as far as the array tells them apart.
    """

    recording: str
    azimuth_deg: float
    elevation_deg: float
    sound: str
    nominal_match: float
    match: float
    error_deg: float


@dataclass(frozen=True, eq=False)
class Measurements:
    """
    Attributes:
        directions: (recording, 3) unit vectors.
        transfer: (recording, mic, freq) of the direct path, with ‖h‖² = M and any common phase.
        weights: (recording, freq) from 0, where the recording holds nothing, to 1.
    """

    directions: Floats
    transfer: Complexes
    weights: NDArray[np.float32]

    @property
    def frequencies_hz(self) -> Floats:
        return np.asarray(np.arange(self.transfer.shape[-1]) * STEP_HZ, np.float64)

    def only(self, recordings: list[int]) -> Measurements:
        return Measurements(self.directions[recordings], self.transfer[recordings], self.weights[recordings])


@dataclass(frozen=True, eq=False)
class Calibrated:
    """b(u, f) = body(u, f) ⊙ Σᵢ φᵢ(u)·residualᵢ(f), with the φ of `likeness`.

    It holds for the distance at which it was measured, so the nearness of a place is ignored.

    Attributes:
        nominal: The positions that the user gave. They say what is ambiguous: a body may colour a mirror image a
            little differently, but a few directions do not show how.
        residual: (freq, recording + 1, mic). Its last frequency corrects nothing, and holds for all higher ones.
        reach: Of `likeness`.
        fits: One for each recording.
        warnings: What calibrating had to say.
    """

    nominal: FreeField
    body: Body
    measurements: Measurements
    residual: Complexes
    reach: float
    fits: tuple[DirectionFit, ...] = ()
    warnings: tuple[str, ...] = ()
    _latest: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def mic_count(self) -> int:
        return self.nominal.mic_count

    @property
    def symmetry(self) -> Symmetry:
        return self.nominal.symmetry

    @property
    def top_hz(self) -> float:
        """Where the recordings' band ends. Above it there is only the body."""
        return float(self.measurements.frequencies_hz[-1])

    @cached_property
    def gaps_s(self) -> Floats:
        """Those in free air, and as much more as an arc of the body is longer than its chord."""
        arcs = np.arccos((self.body.normals @ self.body.normals.T).clip(-1, 1))
        detours_m = self.body.radius_m * np.maximum(arcs - np.pi / 2 - np.sin(arcs - np.pi / 2), 0)
        return np.asarray(self.body.air.gaps_s + detours_m / self.body.air.speed_of_sound_m_s)

    def steering(self, places: Floats, frequencies_hz: Floats) -> Complexes:
        shades, residual = self._tables(frequencies_hz)
        shares = likeness(places[:, :3], self.measurements.directions, self.reach).astype(np.float32)
        steering = np.empty((len(places), self.mic_count, len(frequencies_hz)), np.complex64)
        count = max(_ENTRIES_AT_ONCE // max(self.mic_count * len(frequencies_hz), 1), 1)
        for start in range(0, len(places), count):
            part = steering[start : start + count]
            np.matmul(shares[start : start + count], residual, out=part.view(np.float32).reshape(len(part), -1))
            part *= self.body.shaded(places[start : start + count, :3], frequencies_hz, shades)
            normalized(part)
        return steering

    def _tables(self, frequencies_hz: Floats) -> tuple[Complexes | None, NDArray[np.float32]]:
        """The body's shades, and the residual times its channels as (recording + 1, mic·freq·2). The latest are kept,
        since a stream asks for the same frequencies in every hop."""
        key, latest = frequencies_hz.tobytes(), self._latest.get("tables")
        if latest is None or latest[0] != key:
            residual = np.moveaxis(between(self.residual, frequencies_hz / STEP_HZ), 0, -1)
            rows = np.ascontiguousarray(residual * self.body.channels(frequencies_hz)).reshape(len(residual), -1)
            latest = self._latest["tables"] = key, self.body.shades(frequencies_hz), rows.view(np.float32)
        return latest[1], latest[2]

    def diffuse(self, frequencies_hz: Floats) -> Complexes:
        """The mean of bbᴴ over the sphere."""
        step_hz = max(_DIFFUSE_STEP_CYCLES / float(self.gaps_s.max()), STEP_HZ / 2)
        knots_hz = np.arange(int(frequencies_hz.max(initial=0) / step_hz) + 2, dtype=np.float64) * step_hz
        known = self._latest.get("diffuse", ())
        if len(known) < len(knots_hz):
            total = np.zeros((len(knots_hz), self.mic_count, self.mic_count), np.complex64)
            for part in far_places(spiral(_DIFFUSE_DIRECTIONS)).reshape(-1, _DIRECTIONS_AT_ONCE, 4):
                by_bin = np.ascontiguousarray(self.steering(part, knots_hz).T)
                total += by_bin @ by_bin.conj().swapaxes(1, 2)
            known = self._latest["diffuse"] = total / _DIFFUSE_DIRECTIONS
        return np.ascontiguousarray(np.moveaxis(between(known, frequencies_hz / step_hz), 0, -1))

    def snap(self, places: Floats) -> Floats:
        return far_places(places[:, :3])

    def select(self, mics: list[int]) -> Calibrated:
        return replace(
            self,
            nominal=self.nominal.select(mics),
            body=self.body.select(mics),
            measurements=replace(self.measurements, transfer=normalized(self.measurements.transfer[:, mics])),
            residual=np.ascontiguousarray(self.residual[..., mics]),
        )

    def turned(self, rotation: Floats) -> Calibrated:
        directions = self.measurements.directions @ rotation.T
        angles = (angles_of(*direction) for direction in directions.tolist())
        return replace(
            self,
            nominal=self.nominal.turned(rotation),
            body=self.body.turned(rotation),
            measurements=replace(self.measurements, directions=directions),
            fits=tuple(
                replace(f, azimuth_deg=a, elevation_deg=e) for f, (a, e) in zip(self.fits, angles, strict=False)
            ),
        )


def likeness(vectors: Floats, measured: Floats, reach: float) -> Floats:
    """(vector, measured + 1): Matérn's φ = (1 + s + s²/3)·exp(−s) of s = √5·‖u − v‖/reach, and last a constant 1."""
    s = np.sqrt((2 - 2 * vectors @ measured.T).clip(0)) * (np.sqrt(5) / reach)
    return np.concatenate([(1 + s + s * s / 3) * np.exp(-s), np.ones((len(s), 1))], axis=1)


def normalized(transfer: Complexes) -> Complexes:
    """(..., mic, freq) scaled to ‖b‖² = M, in place if it is contiguous."""
    transfer = np.ascontiguousarray(transfer, np.complex64)
    parts = transfer.view(np.float32)
    squares = np.einsum("...mf,...mf->...f", parts, parts)
    power = (squares[..., ::2] + squares[..., 1::2]) / transfer.shape[-2] + _LEAST_POWER
    parts *= np.repeat(1 / np.sqrt(power), 2, axis=-1)[..., None, :]
    return transfer
