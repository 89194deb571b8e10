"""What is known of the board that an array sits on, and where the array's description came from."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Device:
    """The stream that a board delivers. None stands for not known.

    Attributes:
        card_names: The sound card's name holds one of these, in any letter case.
        channel_count: Of the whole stream, with its processed and loopback channels.
        sample_format: "s16", "s24", "s32" or "f32".
        may_rotate: Whether the driver may start the stream at any channel, so that they all roll round.
        firmware: What to do when the card has too few channels, as a sentence.
    """

    card_names: tuple[str, ...] = ()
    channel_count: int | None = None
    rate: int | None = None
    sample_format: str | None = None
    may_rotate: bool = False
    firmware: str | None = None


@dataclass(frozen=True, kw_only=True)
class Notes:
    """
    Attributes:
        description: What the array is, in a few words.
        source: Where its positions and channels come from.
        unverified: What no source settles.
    """

    description: str = ""
    source: str = ""
    unverified: tuple[str, ...] = ()
