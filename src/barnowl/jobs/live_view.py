"""Showing what a `Listener` hears on a live page."""

from __future__ import annotations

import time

from barnowl.jobs.listener import Listener, LiveUpdate
from barnowl.view.feed import Feed
from barnowl.view.server import ViewServer


class LiveView:
    """Starts the server, which then serves whatever is passed to `show`.

    Args:
        has_audio: Whether the listener separates.
        is_paced: The input would be over before anyone could look, so hold each update back until its time. Unlike
            `realtime`, that sheds nothing, and leaves the results as they are.
    """

    def __init__(self, server: ViewServer, listener: Listener, *, has_audio: bool, is_paced: bool) -> None:
        self._feed = Feed(listener.stream, listener.capture.name, has_audio=has_audio)
        self._capture, self._is_paced = listener.capture, is_paced
        self._began_s: float | None = None
        listener.on_block = self._feed.hear
        server.start(self._feed)

    def show(self, update: LiveUpdate, line: str) -> None:
        """Take the listener's next update, and its line of JSON."""
        if self._is_paced and not self._capture.is_stopped:
            self._began_s = self._began_s or time.monotonic() - update.time_s
            time.sleep(max(self._began_s + update.time_s - time.monotonic(), 0))
        self._feed.show(update, line)
