"""Robot audition: how many sources there are, where each is, and each one's sound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from barnowl.errors import InputError
from barnowl.version import __version__

if TYPE_CHECKING:
    from barnowl.arrays.array import Array
    from barnowl.arrays.calibrated import DirectionFit
    from barnowl.arrays.sectors import Sector
    from barnowl.batch import locate, separate
    from barnowl.io.array_file import load_array, preset_names
    from barnowl.io.blocks import Block, Capture
    from barnowl.io.calibration_file import save_calibration
    from barnowl.io.inputs import capture
    from barnowl.io.rttm import rttm
    from barnowl.jobs.calibrate import calibrate, calibration_fits
    from barnowl.jobs.corpus import separate_corpus
    from barnowl.jobs.corpus_ledger import CorpusRun, Outcome
    from barnowl.jobs.listen import Listener, LiveUpdate, listen
    from barnowl.jobs.separate_file import separate_file
    from barnowl.jobs.transcribe import transcribe
    from barnowl.jobs.transcriber import Transcriber
    from barnowl.jobs.whisper import Whisper
    from barnowl.options import Options
    from barnowl.results import Details, Event, Scene, Segment, Source, TrackedSource, TrackPoint, Update, Utterance
    from barnowl.setup.check import check
    from barnowl.setup.findings import Checkup, Doubt, Fault
    from barnowl.setup.sweep import calibration_sweep
    from barnowl.stream import Stream

__all__ = [
    "Array",
    "Block",
    "Capture",
    "Checkup",
    "CorpusRun",
    "Details",
    "DirectionFit",
    "Doubt",
    "Event",
    "Fault",
    "InputError",
    "Listener",
    "LiveUpdate",
    "Options",
    "Outcome",
    "Scene",
    "Sector",
    "Segment",
    "Source",
    "Stream",
    "TrackPoint",
    "TrackedSource",
    "Transcriber",
    "Update",
    "Utterance",
    "Whisper",
    "__version__",
    "calibrate",
    "calibration_fits",
    "calibration_sweep",
    "capture",
    "check",
    "listen",
    "load_array",
    "locate",
    "preset_names",
    "rttm",
    "save_calibration",
    "separate",
    "separate_corpus",
    "separate_file",
    "transcribe",
]

# Loaded on first use, so that `barnowl --help` does not wait for NumPy and Numba.
_MODULE_OF = {
    "Array": "arrays.array",
    "Block": "io.blocks",
    "Capture": "io.blocks",
    "Checkup": "setup.findings",
    "CorpusRun": "jobs.corpus_ledger",
    "Details": "results",
    "DirectionFit": "arrays.calibrated",
    "Doubt": "setup.findings",
    "Event": "results",
    "Fault": "setup.findings",
    "Listener": "jobs.listen",
    "LiveUpdate": "jobs.listen",
    "Options": "options",
    "Outcome": "jobs.corpus_ledger",
    "Scene": "results",
    "Sector": "arrays.sectors",
    "Segment": "results",
    "Source": "results",
    "Stream": "stream",
    "TrackPoint": "results",
    "TrackedSource": "results",
    "Transcriber": "jobs.transcriber",
    "Update": "results",
    "Utterance": "results",
    "Whisper": "jobs.whisper",
    "calibrate": "jobs.calibrate",
    "calibration_fits": "jobs.calibrate",
    "calibration_sweep": "setup.sweep",
    "capture": "io.inputs",
    "check": "setup.check",
    "listen": "jobs.listen",
    "load_array": "io.array_file",
    "locate": "batch",
    "preset_names": "io.array_file",
    "rttm": "io.rttm",
    "save_calibration": "io.calibration_file",
    "separate": "batch",
    "separate_corpus": "jobs.corpus",
    "separate_file": "jobs.separate_file",
    "transcribe": "jobs.transcribe",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'barnowl' has no attribute {name!r}")
        return getattr(import_module(f"barnowl.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
