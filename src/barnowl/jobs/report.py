"""Adding `report.html` to the results of a recording, in bounded memory."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array
from barnowl.arrays.sketch import sketch_of
from barnowl.backdrop import Backdrop
from barnowl.conditioning.one_microphone import microphone_pieces
from barnowl.conditioning.samples import check_shape
from barnowl.io.audio_file import MOST_WAV_BYTES
from barnowl.io.recordings import StoredRecording
from barnowl.io.scene_file import audio_name
from barnowl.results import Scene
from barnowl.view.page import MIXTURE
from barnowl.view.report import MOST_NOTEBOOK_SAMPLES, write_report
from barnowl.view.sounds import Sound

_SAMPLE = np.dtype("<f4")


def add_report(path: Path, scene: Scene, recording: StoredRecording, array: Array) -> Backdrop:
    """At a path in a folder from `OutputFolder.writing` that has the sources' files. Raises OSError.

    Returns what Jupyter needs to show the same, with the mixture only if that is short.
    """
    folder, sample_count = path.parent, round(scene.duration_s * scene.sample_rate)
    shape = (sample_count, array.mic_count if scene.options.all_channels else 1)
    with _mixture(recording, array, scene.reference_mic, folder) as mixture:
        sounds = {s.id: _stored(folder / audio_name(s.id), shape, scene.reference_mic) for s in scene.sources}
        sketch = sketch_of(array)
        write_report(path, scene, recording.label.name, sketch, {MIXTURE: mixture} | sounds)
        return Backdrop(sketch, mixture.read(0, sample_count) if sample_count <= MOST_NOTEBOOK_SAMPLES else None)


@contextmanager
def _mixture(recording: StoredRecording, array: Array, mic: int, folder: Path) -> Iterator[Sound]:
    """One microphone, decoded once more into a file that can be read in any order."""
    with tempfile.TemporaryFile(dir=folder) as spool:
        with recording.open(partial(check_shape, array=array)) as reader:
            spool.writelines(piece.astype(_SAMPLE).tobytes() for piece in microphone_pieces(reader, array, mic))
        yield Sound(lambda start, end: _read(spool, 0, 1, start, end)[:, 0])


def _stored(path: Path, shape: tuple[int, int], mic: int) -> Sound:
    """A source's float32 WAV, which is read and not mapped, since mapped pages count as memory."""
    size = shape[0] * shape[1] * _SAMPLE.itemsize
    offset = path.stat().st_size - size  # the samples end the file

    def read(start: int, end: int) -> NDArray[np.float32]:
        with path.open("rb") as file:
            return _read(file, offset, shape[1], start, end)[:, mic if shape[1] > 1 else 0]

    return Sound(read, path.name if shape[1] == 1 and size <= MOST_WAV_BYTES else None)


def _read(file: IO[bytes], offset: int, channel_count: int, start: int, end: int) -> NDArray[np.float32]:
    frame_bytes = channel_count * _SAMPLE.itemsize
    file.seek(offset + start * frame_bytes)
    return np.frombuffer(file.read((end - start) * frame_bytes), _SAMPLE).reshape(-1, channel_count)
