"""The files of a live run, which are written as it goes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from barnowl.errors import InputError
from barnowl.io.blocks import Block
from barnowl.io.growing_wav import GrowingWav
from barnowl.io.marks_file import MarksWriter, marks_path
from barnowl.io.output_folder import OutputFolder
from barnowl.io.playback_input import playback_path
from barnowl.io.report_file import result_names
from barnowl.io.rttm import RTTM_NAME
from barnowl.io.scene_file import RESULT_NAMES, SCENE_NAME, audio_name
from barnowl.results import Update

RAW_NAME = "raw.wav"
_RESERVE_NAME = f"{SCENE_NAME}.part"
_RESERVE_STEP_BYTES = 2**15


class LiveFolder:
    """A WAV for each source, the raw input if asked for, and at the end `scene.json` and `activity.rttm`.

    Earlier results stay until the first block comes. Disk space for `scene.json` is held from then on, so that a full
    disk does not lose it.
    """

    def __init__(self, path: Path, *, raw: bool, overwrite: bool, inputs: Sequence[Path]) -> None:
        names = (
            [_RESERVE_NAME, RAW_NAME, *(beside(Path(RAW_NAME)).name for beside in (marks_path, playback_path))]
            if raw
            else [_RESERVE_NAME]
        )
        own_names = re.compile("|".join([result_names(path).pattern, *map(re.escape, names)]), RESULT_NAMES.flags)
        self._path, self._keeps_raw = path, raw
        self._folder = OutputFolder(path, own_names, SCENE_NAME, overwrite, inputs)
        self._folder.check()
        self._marks = MarksWriter(marks_path(path / RAW_NAME))
        self._raw: GrowingWav | None = None
        self._playback: GrowingWav | None = None
        self._sources: dict[int, GrowingWav] = {}
        self._reserved_bytes = 0

    def add(self, block: Block | None, updates: Sequence[Update], rate: int, scene_bytes: int) -> None:
        """Write a block and the updates that it led to. `scene.json` would now take at most `scene_bytes`."""
        with self._reporting_failure():
            if not self._reserved_bytes:
                with self._folder.writing():
                    pass  # nothing takes the place of the earlier results
                self._path.mkdir(parents=True, exist_ok=True)
            self._reserve(scene_bytes)
            if block and self._keeps_raw:
                self._raw = self._raw or GrowingWav(self._path / RAW_NAME, rate, block.audio.shape[1])
                self._marks.add(block)
                self._raw.write_at(block.start_sample, block.audio)
                if block.playback is not None:
                    self._playback = self._playback or GrowingWav(playback_path(self._raw.path), rate, 2)
                    self._playback.write_at(block.start_sample, block.playback)
            for update in updates:
                self._write_sources(update, rate)

    def finish(self, scene_json: str, sample_count: int, rttm: str) -> None:
        """Give every source's file that length, and write `scene.json` and the RTTM file."""
        for wav in filter(None, (self._raw, self._playback)):
            wav.close()
        for wav in self._sources.values():
            with suppress(OSError), wav:  # a file that lacks its last silence is still valid
                wav.pad_to(sample_count)
        if self._reserved_bytes:
            with self._reporting_failure():
                with (self._path / _RESERVE_NAME).open("r+b") as file:
                    file.truncate(file.write(scene_json.encode()))
                (self._path / _RESERVE_NAME).replace(self._path / SCENE_NAME)
                self._write_rttm(rttm)

    def _write_rttm(self, text: str) -> None:
        """Whole or not at all: no space is held for it, and a part of it would look complete."""
        try:
            (self._path / RTTM_NAME).write_text(text, encoding="utf-8")
        except OSError:
            (self._path / RTTM_NAME).unlink(missing_ok=True)
            raise

    def _write_sources(self, update: Update, rate: int) -> None:
        for source in update.sources:
            if source.audio is not None:
                if source.id not in self._sources:
                    channel_count = source.audio.shape[1] if source.audio.ndim == 2 else 1
                    self._sources[source.id] = GrowingWav(self._path / audio_name(source.id), rate, channel_count)
                self._sources[source.id].write_at(source.start_sample, source.audio)
        for event in update.events:
            if event.kind == "leave" and event.id in self._sources:
                self._sources[event.id].close()

    def _reserve(self, scene_bytes: int) -> None:
        while self._reserved_bytes < scene_bytes + _RESERVE_STEP_BYTES // 2:
            with (self._path / _RESERVE_NAME).open("ab") as file:
                file.write(b" " * _RESERVE_STEP_BYTES)
            self._reserved_bytes += _RESERVE_STEP_BYTES

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise InputError(f"Cannot write in {self._path}: {reason}. The files hold what came before.") from error
