"""The transcript that the listening loop keeps."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from barnowl.io.blocks import Block
from barnowl.jobs.recognition import Recognizer
from barnowl.jobs.transcribe import with_transcript
from barnowl.jobs.transcriber import Transcriber
from barnowl.results import Scene, Update, Utterance
from barnowl.stream import Stream

_UTTERANCE_BYTES = 250  # at most, in scene.json, besides its text
_CHARACTER_BYTES = 12  # at most, as a pair of JSON escapes


class LiveTranscript:
    """Follows a stream, and keeps every utterance.

    Speech is looked for in the default output, into which the other talkers leak least. If the stream gives another
    one, or no audio, a twin runs beside it, whose tracks are the same.

    Attributes:
        most_bytes: The size that the utterances cannot exceed in `scene.json`.
    """

    def __init__(
        self, stream: Stream, recognizer: Recognizer, *, has_audio: bool, noise: ArrayLike | None, is_live: bool
    ) -> None:
        self._twin = None
        if not has_audio or stream.options.filter != "best":
            options: dict[str, Any] = asdict(stream.options) | {"filter": "best", "all_channels": False}
            self._twin = Stream(stream.array, stream.rate, noise=noise, **options)
            self._twin.warm_up()
        self.transcriber = Transcriber(stream, recognizer, noise=noise, wait=not is_live)
        self.transcriber.warm_up()
        self._utterances: list[Utterance] = []
        self._told_count = self.most_bytes = 0
        self._told_warnings: set[str] = set()

    def add(self, block: Block | None, updates: list[Update]) -> None:
        """Take a block, or None for the end of the input, and the stream's updates from it."""
        if block:
            self.transcriber.remember(block.audio, block.playback, gap=block.gap)
        if self._twin and block:
            updates = self._twin.push(block.audio, playback=block.playback, gap=block.gap, shed=block.shed)
        elif self._twin:
            updates = self._twin.flush()
        for update in updates:
            self._keep(self.transcriber.push(update))

    def finish(self, *, wait: bool) -> None:
        self._keep(self.transcriber.flush() if wait else self.transcriber.close())

    def new_utterances(self) -> tuple[Utterance, ...]:
        """Those that no earlier call returned."""
        new, self._told_count = self._utterances[self._told_count :], len(self._utterances)
        return tuple(new)

    def new_warnings(self) -> tuple[str, ...]:
        """The first trouble of each kind. The totals are in `transcriber.warnings`."""
        kinds = {warning.partition(",")[0]: warning for warning in self.transcriber.warnings()}
        new = tuple(warning for kind, warning in kinds.items() if kind not in self._told_warnings)
        self._told_warnings.update(kinds)
        return new

    def added_to(self, scene: Scene) -> Scene:
        return with_transcript(scene, self._utterances, self.transcriber.speakers, ())

    def _keep(self, utterances: list[Utterance]) -> None:
        self._utterances += utterances
        self.most_bytes += sum(_UTTERANCE_BYTES + _CHARACTER_BYTES * len(utterance.text) for utterance in utterances)
