"""Whether a head's HRTFs fit what it hears well enough to tell front from back, and up from down.

All heads agree on the lateral angle, which the delay between the ears gives. The rest lies in fine differences that
each pair of ears has for itself. A room scatters a source's balances from bin to bin, but another head shifts them
over whole bands; so they are averaged over bands before they are compared.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.directions import Floats
from barnowl.arrays.head_measured import LATERAL_STEP_DEG
from barnowl.kernels.ears import Singles
from barnowl.localization.balances import BAND_HZ, Balances
from barnowl.localization.ear_points import Points

# Over the whole band, the right head has a misfit of about 0.015 in the open and 0.06 in a room; another person's has
# 0.11. Heads differ less at low frequencies, so the limit falls with the band's top, by this exponent.
_FOREIGN_MISFIT, _BAND_EXPONENT = 0.075, 0.6
FOREIGN_WARNING = (
    "What the ears heard does not match this head's HRTFs, or noise or echoes hide the match. Each source's angle to "
    "the left or right holds, but front, back and elevation are uncertain."
)
_BAND_HZ = 700.0
_BAND_COUNT = int(BAND_HZ[1] / _BAND_HZ) + 1
_RIVAL_DEG = 20.0  # a place this far from the best one is another answer
_SAME_BALANCE = 1e-3  # rounding
_LEAST_LEAD = 0.25  # of the best place over all such rivals, as a share of its gain, for each unit of misfit


def band_offsets(points: Points, balances: Balances, place: int, posteriors: Singles) -> Floats:
    """(4, band) sums over a source's points: of their balances, turned so that the place's own is (1, 0, 0), and of
    their posteriors."""
    own, heard = balances.of_places[place].take(points.bins, axis=0), points.balances
    level, across = own[:, 0], np.hypot(own[:, 1], own[:, 2]) + 1e-6
    phase = (heard[:, 1] + 1j * heard[:, 2]) * (own[:, 1] - 1j * own[:, 2]) / across
    turned = level * heard[:, 0] + across * phase.real, across * heard[:, 0] - level * phase.real, phase.imag, 1
    bands = (balances.frequencies_hz[points.bins] / _BAND_HZ).astype(int)
    return np.array([np.bincount(bands, posteriors * part, _BAND_COUNT) for part in turned], np.float64)


def misfit_of(offsets: Floats) -> float:
    """The mean over bands of √q between a source's mean balance and its place's, from `band_offsets`."""
    misfits, weights = (1 - offsets[0] / (np.linalg.norm(offsets[:3], axis=0) + 1e-30)) / 2, np.sqrt(offsets[3])
    return float(np.sqrt(misfits.clip(0)) @ weights / (weights.sum() + 1e-30))


def is_foreign(misfit: float, balances: Balances) -> bool:
    """Whether the HRTFs seem to be another head's."""
    return bool(misfit >= _FOREIGN_MISFIT * (balances.frequencies_hz[-1] / BAND_HZ[1]) ** _BAND_EXPONENT)


def is_sure(gains: Singles, place: int, balances: Balances, misfit: float) -> bool:
    """Whether the place is right in all three dimensions. gains: (place,). misfit: the mean of all the sources'."""
    is_rival = balances.places[:, :3] @ balances.places[place, :3] < np.cos(np.radians(_RIVAL_DEG))
    lead = 1 - gains[is_rival].max(initial=0) / (gains[place] + 1e-30)
    return bool(lead > _LEAST_LEAD * misfit) and not (
        is_foreign(misfit, balances) or _has_twin(place, is_rival, balances)
    )


def _has_twin(place: int, is_rival: NDArray[np.bool_], balances: Balances) -> bool:
    """Whether a rival has the same balances, as all the median plane has if one ear's HRTFs mirror the other's."""
    is_level = np.abs(balances.laterals_deg - balances.laterals_deg[place]) < LATERAL_STEP_DEG
    differences = balances.of_places[is_rival & is_level] - balances.of_places[place]
    return bool((np.abs(differences).max((1, 2)) < _SAME_BALANCE).any())
