"""The options of every interface, validated once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args

from barnowl.errors import InputError

Method = Literal["auto", "music-cgmm", "sscl", "sscl-literal", "srp-phat", "music"]
Filter = Literal["best", "mvdr", "mvdr-ban", "mask"]

Progress = Callable[[str, float], None]
"""Called with the name of the current step and the share of the work done, 0 to 1."""

MOST_SOURCES = 8


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `separate`, `locate` and `separate_file` accept as keywords.

    Attributes:
        method: "auto", the best for the array; "music-cgmm", Bando et al. (2021) as published; or for a head and a
            known count "sscl", Keyrouz et al. (2007) with two repairs against noise, and "sscl-literal", without; or
            for a known count, the classical localizers "srp-phat" and "music".
        count: The number of sources, if it is known.
        toward_deg: Directions to listen in, in place of a search: azimuths, or (azimuth, elevation) pairs.
        filter: How audio is extracted. "best" is the method's own choice; "mvdr" is linear and distortionless;
            "mvdr-ban" adds the blind analytic normalization; "mask" is plain time-frequency masking.
        dereverberate: Remove late reverberation from the outputs.
        all_channels: Give each source as every microphone heard it, not only the reference.
        details: Keep the masks and the spatial spectrum in `Scene.details`.
        prune_subspaces: In a stream with "music-cgmm", try only the sizes L of MUSIC's subspace that lie near the
            last mini-batch's, as the paper does. With False every L is tried, which is slower.
        gpu: Do the heavy work on an NVIDIA GPU, through CuPy.
        threads: The most threads to use; every core by default. The result does not depend on it.
    """

    method: Method = "auto"
    count: int | None = None
    toward_deg: tuple[float | tuple[float, float], ...] | None = None
    filter: Filter = "best"
    dereverberate: bool = False
    all_channels: bool = False
    details: bool = False
    prune_subspaces: bool = True
    gpu: bool = False
    threads: int | None = None

    @property
    def is_sscl(self) -> bool:
        return self.method in ("sscl", "sscl-literal")

    @property
    def is_classical(self) -> bool:
        return self.method in ("srp-phat", "music")

    @property
    def needs_count(self) -> bool:
        """Whether the method cannot count the sources itself. Those that cannot do not stream either."""
        return self.is_sscl or self.is_classical

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Options:
        """Build from a caller's keywords, refusing unknown ones by name."""
        known = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in known:
                raise InputError(f"There is no option {name!r}. The options are: {', '.join(known)}.")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for name, choices in (("method", get_args(Method)), ("filter", get_args(Filter))):
            if getattr(self, name) not in choices:
                raise InputError(f"Unknown {name} {getattr(self, name)!r}. Choose one of: {', '.join(choices)}.")
        for name in ("dereverberate", "all_channels", "details", "prune_subspaces", "gpu"):
            if hasattr(getattr(self, name), "__len__") or getattr(self, name) not in (True, False):
                raise InputError(f"{name} is {getattr(self, name)!r}; expected True or False.")
            object.__setattr__(self, name, bool(getattr(self, name)))
        object.__setattr__(self, "count", _whole_number("count", self.count, MOST_SOURCES))
        object.__setattr__(self, "threads", _whole_number("threads", self.threads, None))
        if self.toward_deg is not None:
            toward_deg = _directions(self.toward_deg)
            object.__setattr__(self, "toward_deg", toward_deg)
            if self.count not in (None, len(toward_deg)):
                raise InputError(f"count is {self.count} but {len(toward_deg)} directions are given. Leave count out.")


def _whole_number(name: str, value: object, most: int | None) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= (most or math.inf):
        expected = f"from 1 to {most}" if most else "of 1 or more"
        raise InputError(f"{name} is {value!r}; expected a whole number {expected}, or leave it out.")
    return int(value)


def _entries(given: Any) -> list[Any]:
    plain = given.tolist() if hasattr(given, "tolist") else given
    return list(plain) if isinstance(plain, Iterable) else [plain]


def _directions(given: Any) -> tuple[float | tuple[float, float], ...]:
    directions = tuple(_direction(entry) for entry in _entries(given))
    if not 1 <= len(directions) <= MOST_SOURCES:
        raise InputError(f"{len(directions)} directions to listen toward were given; expected 1 to {MOST_SOURCES}.")
    return directions


def _direction(entry: Any) -> float | tuple[float, float]:
    angles = _entries(entry)
    if len(angles) not in (1, 2) or not all(isinstance(a, Real) and math.isfinite(a) for a in angles):
        raise InputError(f"The direction {entry!r} is not an azimuth or an (azimuth, elevation) pair in degrees.")
    if len(angles) == 1:
        return float(angles[0])
    if abs(angles[1]) > 90:
        raise InputError(
            f"The direction {entry!r} has an elevation outside -90 to 90 degrees. "
            "A pair is (azimuth, elevation); give several azimuths as separate directions."
        )
    return float(angles[0]), float(angles[1])
