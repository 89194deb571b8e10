"""Check an array against a recording: `check`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barnowl.arrays.array import Array, check_array
from barnowl.conditioning.recording import without_dc
from barnowl.conditioning.samples import Reader, channel_signals, checked_rate, layout_warnings
from barnowl.errors import InputError
from barnowl.setup.arrivals import Arrivals, arrivals_of
from barnowl.setup.findings import Checkup, Doubt, Fault
from barnowl.setup.geometry import judge_geometry
from barnowl.setup.hearing import Hearing
from barnowl.setup.layout import Layout
from barnowl.setup.order import Evidence
from barnowl.setup.scale import rough_factor
from barnowl.setup.signals import LEAST_ONSETS, inverted_channels
from barnowl.setup.spacings import spacings_of
from barnowl.setup.wiring import Wiring, wiring_of, with_listed_channels

LONGEST_S = 30.0  # of a recording is used
_SHORTEST_S = 1.0
_LEAST_SUPPORT = 40.0  # of the first talker, in bins
_END_SHARE = 0.3  # of the onsets of one recording: the first are the front's, and the last the left's
_SPEAK = "Record about five seconds of speech, a metre or two from the array."


def check(
    audio: ArrayLike, rate: int, array: Array, *, left: ArrayLike | None = None, front_then_left: bool = False
) -> Checkup:
    """Name what is wrong with an array's channels and positions, from a few seconds of speech.

    Args:
        audio: (sample, channel) with every channel of the device. The first 30 s are used.
        left: A second recording, of a talker at the left (+y). `audio` must then be of one at the front (+x).
        front_then_left: `audio` has a talker at the front and then at the left, for about as long each.
    """
    check_array(array)
    rate = checked_rate(rate)
    if left is not None and front_then_left:
        raise InputError("Both `left` and `front_then_left` were given. Give two recordings, or one that has both.")
    parts = [_stream(part, rate, array) for part in (audio, left) if part is not None]
    if len(parts[0]) != len(parts[-1]):
        raise InputError(
            f"The recording from the front has {len(parts[0])} channels and that from the left {len(parts[-1])}. "
            "Record both in the same way."
        )
    stream = np.concatenate(parts, axis=1)
    doubts = [Doubt("channels", warning) for warning in layout_warnings(len(stream), array)]
    if doubts:  # The recording has the microphones alone, and a correction is for such recordings.
        array = replace(array, device=None).with_channels(np.argsort(np.argsort(array.channels or ())).tolist())
    front_share = None if left is None else parts[0].shape[1] / stream.shape[1]
    checkup = _examine(stream, rate, array, left is not None or front_then_left, front_share)
    return replace(checkup, doubts=(*doubts, *checkup.doubts))


def _examine(
    stream: NDArray[np.float32], rate: int, array: Array, has_sides: bool, front_share: float | None
) -> Checkup:
    wiring = wiring_of(stream, rate, array)
    mics, faults = wiring.sorting.mics, list(wiring.faults)
    hearing, inverted, arrivals = wiring.hearing.select(mics), [], None
    if not (reason := _too_little(hearing, stream.shape[1] / rate)):
        inverted = inverted_channels(hearing)
        hearing = hearing.flipped(inverted)
        arrivals = arrivals_of(hearing)
        if arrivals.supports.max(initial=0) < _LEAST_SUPPORT:
            reason, arrivals = f"No talker stands out from the noise and the echoes. {_SPEAK}", None
    if arrivals is None:
        doubt = Doubt("unheard", f"Polarity, order and scale were not checked. {reason}")
        faults += _duplicates(wiring, mics)
        usable = wiring.array.select(mics) if len(mics) >= 2 else wiring.array
        return Checkup(faults=tuple(faults), doubts=(doubt,), corrected=_if_changed(usable, array, len(stream)))

    mics, evidence = _placed(wiring, hearing, arrivals)
    channels = [wiring.channels[mic] for mic in mics]
    faults += _duplicates(wiring, mics)
    # Where the later of two copies was kept, it may have the other sign than the one that was measured.
    is_negated = [
        stream[c] @ stream[wiring.channels[m]] < 0 for c, m in zip(channels, wiring.sorting.mics, strict=True)
    ]
    inverted = [row for row in range(len(mics)) if (row in inverted) != is_negated[row]]
    advice = "Exchange its two wires, or change its sign when you record."
    faults += [Fault("inverted", f"Channel {channels[r]} is inverted. {advice}", (channels[r],)) for r in inverted]
    sides = _front_and_left(hearing, front_share) if has_sides else None
    geometry = judge_geometry(wiring.array.select(mics), channels, evidence, sides)
    corrected = geometry.corrected or wiring.array.select(mics)
    left_out = {wiring.array.channels[mics[row]] for row in inverted if wiring.array.channels}
    upright = [mic for mic, channel in enumerate(corrected.channels or ()) if channel not in left_out]
    corrected = corrected.select(upright) if len(upright) >= 2 else corrected
    return replace(geometry, faults=(*faults, *geometry.faults), corrected=_if_changed(corrected, array, len(stream)))


def _stream(audio: ArrayLike, rate: int, array: Array) -> NDArray[np.float32]:
    """(channel, sample) with its peak at 1, so that squares neither overflow nor vanish."""
    samples = np.asarray(Reader.of(audio, rate, with_listed_channels(array)).read(0, round(LONGEST_S * rate)))
    stream = without_dc(channel_signals(samples, rate, 0, "channel"))
    return np.asarray(stream / (np.abs(stream).max() or np.float32(1)))


def _too_little(hearing: Hearing, duration_s: float) -> str | None:
    if hearing.spectra.shape[1] == 0:
        return "Every channel is silent. Check that the device is not muted, and that it is the right one."
    if hearing.spectra.shape[1] == 1:
        return "Only one channel carries a signal of its own."
    if duration_s < _SHORTEST_S:
        return f"The recording is too short: {duration_s:.2g} s. {_SPEAK}"
    if len(hearing.onsets) < LEAST_ONSETS:
        return f"The recording is too quiet: too little rises above its steady noise. {_SPEAK}"
    return None


def _placed(wiring: Wiring, hearing: Hearing, arrivals: Arrivals) -> tuple[list[int], Evidence]:
    """The microphone of each signal, and their evidence. A signal that came twice is the one's that it fits better."""
    spacings, mics = spacings_of(hearing, arrivals.delays_s), wiring.sorting.mics

    def evidence(of: list[int]) -> Evidence:
        layout = Layout.of(wiring.array.select(of), hearing)
        factor = rough_factor(layout, arrivals, spacings)
        return Evidence(layout, arrivals.within(factor * layout.gaps_s.max()), spacings, factor)

    for copy, first in wiring.sorting.copies.items():
        choices = [mics, [copy if mic == first else mic for mic in mics]]
        mics = min(choices, key=lambda of: evidence(of).cost(np.arange(len(of))))
    return mics, evidence(mics)


def _duplicates(wiring: Wiring, mics: list[int]) -> list[Fault]:
    faults = []
    for copy, first in wiring.sorting.copies.items():
        lost, kept = (wiring.channels[row] for row in ((first, copy) if copy in mics else (copy, first)))
        message = f"Channel {lost} is a copy of channel {kept}. Check the routing, and that no mono mix is recorded."
        faults.append(Fault("duplicated", message, (lost, kept)))
    return faults


def _front_and_left(hearing: Hearing, front_share: float | None) -> list[Arrivals]:
    """`front_share` is of the frames, where it is known."""
    frames = hearing.onsets.frames
    ends = (
        [front_share * hearing.spectra.shape[2]] if front_share else np.quantile(frames, [_END_SHARE, 1 - _END_SHARE])
    )
    return [arrivals_of(hearing, hearing.onsets.where(part)) for part in (frames < ends[0], frames > ends[-1])]


def _if_changed(corrected: Array, given: Array, channel_count: int) -> Array | None:
    """An array that lists no channels reads them all."""
    is_same = corrected.response is given.response and corrected.channels == (
        given.channels or (*range(channel_count),)
    )
    return None if is_same else corrected
