"""One recording of a corpus: what a worker is told, what it does, and what it answers.

The program that hands out the work imports this too, so the signal processing is imported only where it runs.
"""

from __future__ import annotations

import re
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barnowl.arrays.array import Array
from barnowl.errors import InputError
from barnowl.io.fingerprint import content_of, digest_of, stamp_of
from barnowl.io.output_folder import OutputFolder
from barnowl.io.problems import naming
from barnowl.io.receipt import RECEIPT_NAME, Receipt, files_of, mark_of, read_receipt
from barnowl.io.recordings import StoredRecording
from barnowl.io.report_file import result_names
from barnowl.io.scene_file import SCENE_NAME
from barnowl.kernels.gpu import check_gpu, own_cuda_stream
from barnowl.options import Options
from barnowl.results import Scene
from barnowl.version import __version__

if TYPE_CHECKING:
    from barnowl.jobs.recognition import RecognizerChoice
    from barnowl.jobs.recording import Sound


@dataclass(frozen=True, slots=True)
class Task:
    recording: StoredRecording
    folder: Path


@dataclass(frozen=True)
class Answer:
    """A receipt, with the scene (less its audio) if the results are new; or an error."""

    receipt: Receipt | None = None
    scene: Scene | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Order:
    """What is the same for every recording of a run.

    Attributes:
        settings: What a receipt says of all this.
        workshop: The run's hidden folder in the output folder.
    """

    array: Array
    options: Options
    report: bool
    noise: Sound
    recognizer: RecognizerChoice | None
    language: str | None
    overwrite: bool
    settings: dict[str, Any]
    workshop: Path

    @property
    def sign_of_life(self) -> Path:
        """A file that is there while the run wants results. Workers that cannot be killed watch it."""
        return self.workshop / "running"

    def settings_for(self, task: Task) -> dict[str, Any]:
        """With the layout of headerless samples, or the topic of a bag."""
        return self.settings | {"reading": digest_of(task.recording)}

    def finished(self, task: Task, content: str | None = None) -> Receipt | None:
        """The receipt, if the results are there and are what this run would make.

        Without the checksum of the recording's `content`, its files must not even have been touched.
        """
        receipt = read_receipt(task.folder)
        if receipt is None or (self.overwrite and receipt.barnowl != __version__):
            return None
        try:
            is_same = receipt.content == content if content else receipt.stamp == stamp_of(files_of(task.recording))
            is_whole = not receipt.missing(task.folder) and not receipt.edited(task.folder)
        except OSError:
            return None
        return receipt if is_same and is_whole and not receipt.other_settings(self.settings_for(task)) else None


class Separator:
    """Carries out tasks, on any number of threads. Making one loads the model, and refuses what no task can do."""

    def __init__(self, order: Order) -> None:
        from barnowl.jobs.recognition import optional_recognizer
        from barnowl.jobs.separate_file import separate_into
        from barnowl.methods.finding import check_request

        check_request(order.array, order.options, order.noise)
        if order.options.gpu:
            check_gpu()
        self._order, self._separate_into = order, separate_into
        self._recognizer = optional_recognizer(order.recognizer, order.language, order.options.threads)

    def __call__(self, task: Task) -> Answer:
        try:
            with own_cuda_stream() if self._order.options.gpu else nullcontext():
                return self._answer(task)
        except InputError as error:
            return Answer(error=str(error))
        except Exception as error:  # a fault of ours, or no memory: the other recordings may still do
            return Answer(error=f"{task.recording.label}: It failed with {type(error).__name__}: {error}")

    def _answer(self, task: Task) -> Answer:
        order, recording = self._order, task.recording
        self._check_wanted()
        with naming(recording.label):
            stamp, content = stamp_of(files_of(recording)), content_of(files_of(recording))
        if receipt := order.finished(task, content):
            return Answer(receipt)
        results = result_names(task.folder)
        names = re.compile(f"{results.pattern}|{re.escape(RECEIPT_NAME)}", results.flags)
        may_replace = order.overwrite or self._is_interrupted(task, content)
        folder = OutputFolder(task.folder, names, SCENE_NAME, may_replace, recording.paths, order.workshop)
        folder.check()
        with folder.writing() as staging:
            scene = self._separate_into(
                staging,
                task.folder,
                recording,
                order.array,
                report=order.report,
                noise=order.noise,
                recognize=self._recognizer,
                progress=self._check_wanted,
                **asdict(order.options),
            )
            with naming(recording.label):
                if stamp_of(files_of(recording)) != stamp:
                    raise InputError("It changed while it was being separated. Run again when it is complete.")
            files = {file.name: mark_of(file) for file in sorted(staging.iterdir()) if results.fullmatch(file.name)}
            settings = order.settings_for(task)
            receipt = Receipt(__version__, stamp, content, settings, files, scene.duration_s, len(scene.sources))
            receipt.write(staging)
        return Answer(receipt, replace(scene, details=None, backdrop=None))

    def _is_interrupted(self, task: Task, content: str) -> bool:
        """Whether the folder holds no more than a part of these very results. Refuses one that holds others."""
        receipt = read_receipt(task.folder)
        if receipt is None:
            return False
        if not any(result_names(task.folder).fullmatch(file.name) for file in task.folder.iterdir()):
            return True
        if receipt.content != content:
            reason = "are of another recording, or it has changed since"
        elif others := receipt.other_settings(self._order.settings_for(task)):
            reason = f"were made with other settings ({', '.join(others)})"
        elif edited := receipt.edited(task.folder):
            reason = f"have been changed ({', '.join(edited)})"
        else:
            return True
        raise InputError(
            f"{task.recording.label}: The results in {task.folder} {reason}. Choose another output folder, or replace "
            "them with --overwrite (overwrite=True in Python)."
        )

    def _check_wanted(self, _step: str = "", _done: float = 0.0) -> None:
        if not self._order.sign_of_life.exists():
            raise InputError(f"The run has ended, or this worker does not see {self._order.workshop.parent}.")
