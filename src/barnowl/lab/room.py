"""Impulse responses of a shoebox room, by the image-source model of pyroomacoustics."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from barnowl.arrays.directions import Floats
from barnowl.errors import InputError

Room = tuple[float, float, float]
"""Its size along x, y and z in metres."""

# Where the array's centre stands, as shares of the room's size. It is off the middle, where the echoes from opposite
# walls would arrive together, as in no real room.
ARRAY_PLACE = (0.48, 0.46, 0.4)
# Image sources grow as the cube of the order of reflection. This order has 4.5 million of them for each source.
MOST_REFLECTIONS = 150
# Nearer than this to a microphone, a point source is no model of a mouth or a loudspeaker.
LEAST_CLEARANCE_M = 0.01


def room_responses(
    mics_m: Floats, source_m: Floats, room_m: Room, rt60_s: float, rate: int, speed_of_sound_m_s: float
) -> Floats:
    """(tap, mic) responses from one source.

    mics_m: (mic, 3), from any origin.
    source_m: (3,), from the centre of the microphones.
    rt60_s: Sets the walls' absorption by Sabine's formula; 0 is no walls at all.
    """
    room = _shoebox(mics_m, source_m, room_m, rt60_s, rate, speed_of_sound_m_s)
    room.compute_rir()
    taps = max(len(response) for (response,) in room.rir)
    return np.stack([np.pad(response, (0, taps - len(response))) for (response,) in room.rir], axis=1)


def image_sources(
    source_m: Floats, room_m: Room, rt60_s: float, rate: int, speed_of_sound_m_s: float
) -> tuple[Floats, Floats]:
    """(image, 3) the source and its images, from the array's centre; and (image,) what the walls leave of each."""
    room = _shoebox(np.zeros((1, 3)), source_m, room_m, rt60_s, rate, speed_of_sound_m_s)
    room.image_source_model()
    return room.sources[0].images.T - room.mic_array.R.T, room.sources[0].damping[0]


def _shoebox(
    mics_m: Floats, source_m: Floats, room_m: Room, rt60_s: float, rate: int, speed_of_sound_m_s: float
) -> Any:
    acoustics = _pyroomacoustics()
    source = f"A source {np.linalg.norm(source_m):.3g} m away"
    centre_m = np.multiply(room_m, ARRAY_PLACE)
    mics_m, source_m = mics_m - mics_m.mean(axis=0) + centre_m, source_m + centre_m
    for what, points_m in (("The array", mics_m), (source, source_m)):
        if not ((points_m > 0) & (points_m < room_m)).all():
            raise InputError(f"{what} does not fit in the room of {_size(room_m)}. Give a larger room.")
    if np.linalg.norm(mics_m - source_m, axis=1).min() < LEAST_CLEARANCE_M:
        raise InputError(f"{source} stands on a microphone. Give it another distance.")
    absorption, order = _walls(room_m, rt60_s, speed_of_sound_m_s)
    room = acoustics.ShoeBox(room_m, fs=rate, materials=acoustics.Material(absorption), max_order=order)
    room.set_sound_speed(speed_of_sound_m_s)
    room.add_microphone_array(mics_m.T)
    room.add_source(source_m)
    return room


def _pyroomacoustics() -> ModuleType:
    try:
        import pyroomacoustics
    except ModuleNotFoundError:
        raise InputError(
            "Simulating a room needs pyroomacoustics, from the extra 'lab'. In the checkout, run: pip install '.[lab]'"
        ) from None
    module: ModuleType = pyroomacoustics
    return module


def _walls(room_m: Room, rt60_s: float, speed_of_sound_m_s: float) -> tuple[float, int]:
    """The share of energy that a wall absorbs, and the order of reflection that lasts the reverberation out."""
    if rt60_s == 0:
        return 1.0, 0
    try:
        absorption, order = _pyroomacoustics().inverse_sabine(rt60_s, room_m, speed_of_sound_m_s)
    except ValueError:
        raise InputError(
            f"No walls make a room of {_size(room_m)} as dry as RT60 {rt60_s:g} s. "
            "Give a longer RT60, a smaller room, or 0 for no walls."
        ) from None
    if order > MOST_REFLECTIONS:
        raise InputError(
            f"RT60 {rt60_s:g} s in a room of {_size(room_m)} takes {order} reflections; at most {MOST_REFLECTIONS} "
            "are simulated. Give a shorter RT60 or a larger room."
        )
    return absorption, order


def _size(room_m: Room) -> str:
    return " x ".join(f"{side_m:g}" for side_m in room_m) + " m"
