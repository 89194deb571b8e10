"""The first half of a check: which channels hold the microphones, and which of those are sound."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.conditioning.rotation import find_roll, may_roll, rolled
from barnowl.errors import InputError
from barnowl.setup.findings import Fault, listed
from barnowl.setup.hearing import Hearing
from barnowl.setup.signals import Sorting, clipped_share, sort_channels

MOST_CHANNELS_SEARCHED = 80  # for microphones that the array does not list


@dataclass(frozen=True, eq=False)
class Wiring:
    """
    Attributes:
        array: It lists its channels, which are corrected but for the driver's roll.
        channels: Where the microphones are in this recording.
        hearing, sorting: Of those channels.
    """

    array: Array
    channels: list[int]
    hearing: Hearing
    sorting: Sorting
    faults: list[Fault]


def with_listed_channels(array: Array) -> Array:
    """It accepts a recording that has more channels than microphones."""
    return array if array.channels else array.with_channels(range(array.mic_count))


def wiring_of(stream: NDArray[np.float32], rate: int, array: Array) -> Wiring:
    """stream: (channel, sample) without DC."""
    count, faults = len(stream), []

    def sorted_out(rows: list[int]) -> tuple[Hearing, Sorting]:
        hearing = Hearing.of(stream[rows], rate)
        return hearing, sort_channels(stream[rows], hearing, array)

    is_unlisted = array.channels is None and count > array.mic_count
    array = with_listed_channels(array)
    channels = list(array.channels or ())
    if may_roll(array, count) and (roll := find_roll(stream, rate, array)):
        message = (
            f"The channels are rolled round by {roll}, a known fault of this board's driver. The roll may differ at "
            "each start, so leave the array's channels as they are: separate and listen correct it."
        )
        channels = rolled(channels, roll, count)
        faults.append(Fault("rotated", message, tuple(channels), roll))
    hearing, sorting = sorted_out(channels)
    if is_unlisted or (not faults and len(sorting.mics) < array.mic_count < count):
        whole = sorted_out(list(range(count)))[1] if count <= MOST_CHANNELS_SEARCHED else sorting
        if len(whole.mics) == array.mic_count and (is_unlisted or set(whole.mics) != set(channels)):
            array, fault = _moved(array, whole.mics, count, is_unlisted)
            faults += [*([] if is_unlisted else _processed(sorting, channels)), fault]
            channels = list(array.channels or ())
            hearing, sorting = sorted_out(channels)
        elif is_unlisted:
            raise InputError(
                f"The audio has {count} channels, but the array {array.name!r} has {array.mic_count} microphones, and "
                "the sound does not show which channels they are. List them in the array's `channels`."
            )
    faults += [
        Fault("dead", f"Channel {c} is dead: it is silent, or holds only noise. Check its cable and mute.", (c,))
        for c in (channels[row] for row in sorting.dead if sorting.mics)
    ]
    faults += _processed(sorting, channels)
    shares = {channels[row]: clipped_share(stream[channels[row]]) for row in sorting.mics}
    faults += [
        Fault("clipped", f"Channel {c} is clipped in {share:.2%} of its samples. Lower the gain.", (c,))
        for c, share in shares.items()
        if share
    ]
    return Wiring(array, channels, hearing, sorting, faults)


def _processed(sorting: Sorting, channels: list[int]) -> list[Fault]:
    advice = "It may be a beamformer's output or a loopback. Use the raw channels."
    return [
        Fault("processed", f"Channel {channels[row]} is no raw microphone: {sign}. {advice}", (channels[row],))
        for row, sign in sorting.processed.items()
    ]


def _moved(array: Array, mics: list[int], count: int, is_unlisted: bool) -> tuple[Array, Fault]:
    """The array on the channels that hold microphones: rolled there if a roll does it, and else in their order."""
    given = list(array.channels or ())
    roll = next((r for r in range(count) if set(rolled(given, r, count)) == set(mics)), None)
    if roll is None:
        spare = iter(sorted(set(mics) - set(given)))
        channels = mics if is_unlisted else [channel if channel in mics else next(spare) for channel in given]
    else:
        channels = rolled(given, roll, count)
    playback = [channel for channel in rolled(array.playback_channels, roll or 0, count) if channel not in channels]
    where = f"The microphones are on channels {listed(channels)} of the {count}"
    if is_unlisted or roll is None:
        fault = Fault("unlisted", f"{where}, and the array's `channels` must say so.", tuple(channels))
    else:
        advice = "If that changes from one start to the next, set may_rotate and channel_count under [device]."
        fault = Fault(
            "rotated", f"{where}: {roll} round from where the array has them. {advice}", tuple(channels), roll
        )
    return array.with_channels(channels, playback), fault
