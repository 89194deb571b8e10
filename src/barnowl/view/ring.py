"""The latest items of one writer, for any number of readers."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Generic, TypeVar

Item = TypeVar("Item")

_MOST_AT_ONCE = 64  # so that a stalled reader holds few items that the ring has let go of


class Ring(Generic[Item]):
    """Readers keep only their place, so the writer never waits for one, and memory does not depend on them."""

    def __init__(self, size: int) -> None:
        self._items = deque[Item](maxlen=size)
        self._count, self._is_closed = 0, False
        self._changed = threading.Condition()

    def add(self, item: Item) -> None:
        with self._changed:
            self._items.append(item)
            self._count += 1
            self._changed.notify_all()

    def close(self) -> None:
        """Readers end once they have had the rest."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def follow(self, *, from_oldest: bool = False) -> Iterator[tuple[int, list[Item]]]:
        """Batches of items from now on, each with the number that this reader missed just before it."""
        with self._changed:
            return self._batches(self._count - from_oldest * len(self._items))

    def _batches(self, place: int) -> Iterator[tuple[int, list[Item]]]:
        while True:
            with self._changed:
                while place == self._count:
                    if self._is_closed:
                        return
                    self._changed.wait()
                oldest = self._count - len(self._items)
                missed, skip = max(oldest - place, 0), max(place - oldest, 0)
                batch = list(islice(self._items, skip, skip + _MOST_AT_ONCE))
            place += missed + len(batch)
            yield missed, batch
