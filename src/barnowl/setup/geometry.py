"""The second half of a check: the order, the scale and the facing of the microphones that work."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from barnowl.arrays.array import Array
from barnowl.arrays.directions import Floats
from barnowl.arrays.free_field import FreeField
from barnowl.errors import InputError
from barnowl.setup.arrivals import Arrivals
from barnowl.setup.facing import Facing, facing_of
from barnowl.setup.findings import Checkup, Doubt, Fault, listed
from barnowl.setup.layout import Layout, Order, roll_of
from barnowl.setup.order import Evidence
from barnowl.setup.scale import Scale, scale_of

_LEAST_FIT = 0.4
_MOST_SWAPS_NAMED = 4
_SETTLE = "To settle it, speak from the front, then from the left."


def judge_geometry(array: Array, channels: list[int], evidence: Evidence, sides: list[Arrivals] | None) -> Checkup:
    """`channels` are the microphones' in this recording, and `sides` what came from the front and from the left."""
    order, layout = evidence.best_order(), evidence.layout
    fit, best_fit = evidence.fit(evidence.unchanged), evidence.fit(order)
    if best_fit < _LEAST_FIT:
        message = (
            f"The sound does not fit the array in any order that was tried (the best fit is {best_fit:.2f}). "
            "Check that this is the array that recorded it, its positions, and that all channels share one clock. "
            "Microphones that are set in a body may need `barnowl calibrate`."
        )
        return Checkup(faults=(Fault("misfit", message),), doubts=(), fit=fit, corrected_fit=best_fit)
    faults, doubts = [], []
    scale = Scale() if array.positions_m is None else scale_of(layout, evidence.arrivals, evidence.spacings, order)
    if scale.factor != 1:
        faults.append(_scale_fault(array, scale))
        array, layout, fit = _stretched(array, np.full(3, scale.factor)), layout.scaled(scale.factor), 0.0
    elif scale.is_open:
        message = (
            "The array's size is not confirmed: every talker seems to stand broadside to it, and the "
            "room has too little echo to measure it by. Speak from beside it, in line with its microphones."
        )
        doubts.append(Doubt("scale", message))
    if swaps := evidence.untold_swaps(order):
        doubts.append(_order_doubt([(channels[order[a]], channels[order[b]]) for a, b in swaps]))

    facing = None
    if sides and all(len(side.supports) for side in sides):
        facing = facing_of(layout, np.array([side.delays_s[0, order] for side in sides]))
    if facing:
        order = order[facing.symmetry]
        if facing.may_be_tilted:
            message = "The array may be upside down or tilted. Speak from above it, and see that `locate` says so."
            doubts.append(Doubt("tilt", message))
    else:
        doubts.append(_facing_doubt(array, layout, was_tried=sides is not None))
    if (order != evidence.unchanged).any():
        faults.append(_order_fault(order, channels, layout, facing))
        array = array.with_channels(np.take(array.channels or (), order).tolist(), array.playback_channels)
    if facing:
        array, facing_faults = _faced(array, facing)
        faults += facing_faults
    return Checkup(faults=tuple(faults), doubts=tuple(doubts), corrected=array, fit=fit, corrected_fit=best_fit)


def _stretched(array: Array, factors: Floats) -> Array:
    """With x, y and z multiplied. The array stays as it is if it has no positions, or would have impossible ones."""
    if not isinstance(given := array.response, FreeField):
        return array
    front = None if given.front is None else given.front * np.sign(factors)
    try:
        return replace(array, response=FreeField.checked(given.positions_m * factors, given.speed_of_sound_m_s, front))
    except InputError:
        return array


def _scale_fault(array: Array, scale: Scale) -> Fault:
    width_mm = 1000 * array.response.gaps_s.max() * (array.speed_of_sound_m_s or 0)
    cause = "Check their unit, which is the metre."
    if scale.factor in (0.5, 2):
        cause = "Were a radius and a diameter confused?"
    elif not scale.is_usual:
        cause = "That is a rough figure: measure the array, and check the recording's sample rate."
    times = (
        f"{scale.factor:.3g} times too small"
        if scale.factor > 1
        else f"{1 / max(scale.factor, 1e-6):.3g} times too large"
    )
    message = (
        f"The positions are {times}: they span {width_mm:.0f} mm, and the sound fits "
        f"{width_mm * scale.factor:.0f} mm. {cause}"
    )
    return Fault("scale", message, amount=scale.factor)


def _order_fault(order: Order, channels: list[int], layout: Layout, facing: Facing | None) -> Fault:
    moved = tuple(sorted(channels[row] for mic, row in enumerate(order) if mic != row))
    is_symmetry = (layout.symmetries == order).all(1).any()
    right = f"The microphones are on channels {listed(channels[row] for row in order)}, in that order."
    if len(layout.symmetries) > 1 and not facing:
        right += " Orders that are turned or mirrored from this one fit as well, so settle the facing first."
    if roll := roll_of(order):
        return Fault("rotated", f"The channel order is rotated by {roll}. {right}", moved, roll)
    if is_symmetry and len(order) > 2 and facing:
        if facing.is_mirrored or layout.flattened_s.shape[1] == 1:
            return Fault("mirrored", f"The array is mirrored: its channels run the other way. {right}", moved)
        return Fault("rotated", f"The channels are rotated round the array. {right}", moved)
    return Fault("swapped", f"Channels {listed(moved)} are swapped. {right}", moved)


def _faced(array: Array, facing: Facing) -> tuple[Array, list[Fault]]:
    faults = []
    if facing.mirror_axis is not None:
        message = f"The array is mirrored: {'xy'[facing.mirror_axis]} has the wrong sign. x is forward and y is left."
        faults.append(Fault("mirrored", message))
        array = _stretched(array, np.where(np.arange(3) == facing.mirror_axis, -1.0, 1.0))
    if facing.yaw_deg:
        message = (
            f"The array is turned: its +x points about {abs(facing.yaw_deg):.0f}° to the "
            f"{'left' if facing.yaw_deg > 0 else 'right'} of the front. The angle is as good as the places spoken from."
        )
        faults.append(Fault("turned", message, amount=facing.yaw_deg))
        array = array.realigned(facing.yaw_deg)
    return array, faults


def _order_doubt(pairs: list[tuple[int, int]]) -> Doubt:
    named = [f"{a} with {b}" for a, b in map(sorted, pairs[:_MOST_SWAPS_NAMED])]
    others = [f"{len(pairs) - len(named)} other pairs"] * (len(pairs) > len(named))
    message = f"This sound would fit as well with some channels swapped: {listed(named + others)}."
    return Doubt("order", f"{message} Speak from more directions.")


def _facing_doubt(array: Array, layout: Layout, was_tried: bool) -> Doubt:
    if was_tried:
        message = (
            "Which way the array faces is not settled: the speech did not come from two directions a right angle "
            "apart. Speak from the front, then from the left, near the array's height, with nobody else speaking."
        )
        return Doubt("facing", message)
    alike = len(layout.symmetries) - 1
    if array.mic_count == 2:
        what = "whether the two channels are swapped, or which way the array faces"
    elif alike == 1 and layout.flattened_s.shape[1] == 1:
        what = "whether the channels run from the other end of the line, or which way the line points"
    else:
        orders = f": {alike} other channel order{'s' * (alike > 1)} would sound the same" if alike else ""
        what = f"whether the whole array is turned or mirrored{orders}"
    return Doubt("facing", f"Sound alone cannot tell {what}. {_SETTLE}")
