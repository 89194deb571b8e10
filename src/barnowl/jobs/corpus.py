"""Separating many recordings at once, in a run that can be stopped and resumed: `separate_corpus`."""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from barnowl.arrays.array import Array, check_array
from barnowl.arrays.device import Notes
from barnowl.errors import InputError
from barnowl.io.corpus_inputs import find_recordings
from barnowl.io.corpus_output import check_inputs_survive, own_output, writing_in
from barnowl.io.fingerprint import content_of, digest_of, stated_fields
from barnowl.io.manifest import Manifest
from barnowl.io.pcm import SampleFormat
from barnowl.io.problems import PathLike, naming
from barnowl.io.recording_inputs import listed_paths
from barnowl.jobs.corpus_cluster import cluster, connected
from barnowl.jobs.corpus_ledger import CorpusRun, Ledger, Outcome
from barnowl.jobs.corpus_task import Order
from barnowl.jobs.corpus_workers import Workers, answers, processes, threads
from barnowl.kernels.threads import core_count
from barnowl.options import Options, Progress
from barnowl.results import Scene

if TYPE_CHECKING:
    from barnowl.jobs.recognition import RecognizerChoice
    from barnowl.jobs.recording import Sound

_MOST_GPU_JOBS = 4  # by default: each holds a window in the GPU's memory, and they share one interpreter


def separate_corpus(
    inputs: PathLike | Sequence[PathLike],
    array: Array,
    out_dir: PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    noise: Sound = None,
    rate: int | None = None,
    channels: int | None = None,
    sample_format: SampleFormat | None = None,
    topic: str | None = None,
    recognizer: RecognizerChoice | None = None,
    language: str | None = None,
    progress: Progress | None = None,
    on_outcome: Callable[[Outcome, Scene | None], None] | None = None,
    **options: Any,
) -> CorpusRun:
    """Separate every recording into a folder of its own in `out_dir`, and list them all in a manifest there.

    Recordings whose results are there already are skipped. One that fails does not stop the others and raises nothing:
    see `CorpusRun.failures`. The arguments that are not described here are those of `separate_file`.

    Args:
        inputs: Recordings, and folders to search for them at any depth.
        jobs: How many recordings to work on at once, each on one thread or on `threads`. By default the cores, or
            `threads` of them, are shared out.
        scheduler: The address of a Dask cluster that sees the same files, to work there.
        overwrite: Replace results that are not what this run would make. Without it, their recordings fail.
        recognizer: One of your own must be picklable, and come from a module that workers can import.
        on_outcome: Called as each recording ends, with its scene (less the audio) if that is new.
    """
    check_array(array)
    checked = Options.from_keywords(options)
    if jobs is not None and (isinstance(jobs, bool) or not isinstance(jobs, Integral) or jobs < 1):
        raise InputError(f"jobs is {jobs!r}; expected a whole number of 1 or more, or leave it out.")
    if checked.gpu and scheduler is None:
        from barnowl.methods.on_gpu import check_gpu_request

        check_gpu_request(array, checked)
    place: Callable[[PathLike], Path] = Path if scheduler is None else _absolute
    paths, out = [place(path) for path in listed_paths(inputs, "corpus")], place(out_dir)
    noise_files = [place(noise)] if isinstance(noise, str | os.PathLike) else []
    noise = noise_files[0] if noise_files else noise
    if isinstance(recognizer, str | os.PathLike) and Path(recognizer).is_dir():
        recognizer = place(recognizer)
    settings = _settings(array, checked, report, noise, recognizer, language)
    found = find_recordings(
        paths, array, [out, *noise_files], topic=topic, rate=rate, channels=channels, sample_format=sample_format
    )
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(connected(scheduler))
        workshop = stack.enter_context(own_output(out))
        order = Order(
            array=array,
            options=checked,
            report=report,
            noise=noise,
            recognizer=recognizer,
            language=language,
            overwrite=overwrite,
            settings=settings,
            workshop=workshop,
        )
        ledger = Ledger(found, out, Manifest(out, workshop), progress, on_outcome)
        check_inputs_survive(found, [task.folder for task in ledger.tasks], noise_files)
        stack.callback(ledger.save)
        todo = ledger.unfinished(order)
        if todo:
            with writing_in(out):
                order.sign_of_life.touch()
            seen = [path for path in (*paths, *noise_files) if path.exists()]
            with _workers(order, len(todo), jobs, client, seen) as workers:
                for task, answer in answers(workers, todo, ledger.save_if_due):
                    ledger.enter(task, answer)
    return ledger.run()


def _absolute(path: PathLike) -> Path:
    """A cluster's workers have other current folders."""
    return Path(path).absolute()


def _workers(
    order: Order, task_count: int, jobs: int | None, client: Any, inputs: Sequence[Path]
) -> AbstractContextManager[Workers]:
    options = order.options
    each = options.threads or 1
    if client is not None:
        return cluster(client, replace(order, options=replace(options, threads=each)), inputs, jobs)
    if jobs is None:
        cores = min(options.threads or core_count(), core_count())
        jobs = min(cores, task_count, _MOST_GPU_JOBS if options.gpu else cores)
        each = cores // jobs
    return (threads if options.gpu else processes)(replace(order, options=replace(options, threads=each)), int(jobs))


def _settings(
    array: Array,
    options: Options,
    report: bool,
    noise: Sound,
    recognizer: RecognizerChoice | None,
    language: str | None,
) -> dict[str, Any]:
    """All that results depend on beside the recording, as JSON gives it back. Where they are computed is no part."""
    settings = stated_fields(replace(options, threads=None, gpu=False))
    settings |= {"array": digest_of(replace(array, notes=Notes())), "report": bool(report), "language": language}
    if isinstance(noise, Path):
        with naming(noise):
            settings["noise"] = content_of([noise])
    elif noise is not None:
        settings["noise"] = digest_of(np.asarray(noise))
    if isinstance(recognizer, Path) and recognizer.is_dir():
        with naming(recognizer):
            settings["recognizer"] = content_of(sorted(file for file in recognizer.iterdir() if file.is_file()))
    elif isinstance(recognizer, str | os.PathLike):
        settings["recognizer"] = os.fspath(recognizer)
    elif recognizer is not None:
        try:
            settings["recognizer"] = digest_of(pickle.dumps(recognizer, protocol=4))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(
                f"The recognizer cannot be sent to workers: {error}. Define it at the top level of a module."
            ) from None
    return dict(json.loads(json.dumps(settings)))
