"""The word error rate of two talkers at once, for the microphone and for each output, as a Markdown table.

    python benchmarks/words.py DATA [--model M] [--first N] [--step N] [--scenes N] [--outputs best,mvdr+dry,...]

DATA/speech holds transcripts.tsv (speaker, utt, text) and <speaker>/<utt>.flac, from LibriSpeech. Sentences of about
the same length are paired, so that they overlap throughout. The transcripts of the sources are assigned to the talkers
so that the errors are fewest (cpWER): a missed talker's words are deletions, and a false source's are insertions.
It needs jiwer, and the extras lab and transcribe.
"""

from __future__ import annotations

import argparse
import csv
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import jiwer
import numpy as np
import soundfile
from trials import print_head, print_row

import barnowl
from barnowl.jobs.recognition import Recognizer
from barnowl.jobs.rehearing import FOR_RECOGNITION
from barnowl.jobs.transcribe import transcribe
from barnowl.jobs.transcriber import Transcriber
from barnowl.jobs.whisper import Whisper
from barnowl.lab.simulate import simulate
from barnowl.lab.simulation import Simulation
from barnowl.results import Utterance

ARRAY, RT60_S, SNR_DB, APART_DEG = "respeaker-usb", 0.4, 20.0, (45, 180)
OUTPUTS = "best,best+dry,mvdr,mvdr+dry,mask,mask+dry"


class Sentence(NamedTuple):
    duration_s: float
    speaker: str
    path: Path
    text: str


def pairs(folder: Path) -> list[tuple[Sentence, Sentence]]:
    """From the longest down, each sentence with the next longest by another speaker."""
    with (folder / "transcripts.tsv").open(encoding="utf-8") as file:
        rows = [(row, folder / row["speaker"] / f"{row['utt']}.flac") for row in csv.DictReader(file, delimiter="\t")]
    left = sorted(Sentence(soundfile.info(path).duration, row["speaker"], path, row["text"]) for row, path in rows)
    paired = []
    while left:
        first = left.pop()
        if second := next((other for other in reversed(left) if other.speaker != first.speaker), None):
            left.remove(second)
            paired.append((first, second))
    return paired


def scene(array: barnowl.Array, pair: Iterable[Sentence], seed: int) -> Simulation:
    rng = np.random.default_rng(seed)
    first_deg = rng.uniform(-180, 180)
    sources = [(azimuth_deg, 10.0) for azimuth_deg in (first_deg, first_deg + rng.uniform(*APART_DEG))]
    return simulate(array, sources=sources, audio=[s.path for s in pair], rt60_s=RT60_S, snr_db=SNR_DB, seed=seed)


def in_batch(simulation: Simulation, recognizer: Recognizer, **options: Any) -> Iterable[Utterance]:
    separated = barnowl.separate(simulation.mixture, simulation.rate, simulation.array, **options)
    return transcribe(separated, recognizer).utterances


def as_the_command(simulation: Simulation, recognizer: Recognizer) -> Iterable[Utterance]:
    separate = partial(barnowl.separate, simulation.mixture, simulation.rate, simulation.array, threads=1)
    return transcribe(separate(), recognizer, audio_from=separate(**FOR_RECOGNITION)).utterances


def live(
    simulation: Simulation, recognizer: Recognizer, *, rehear: bool = False, **options: Any
) -> Iterator[Utterance]:
    stream = barnowl.Stream(simulation.array, simulation.rate, **options)
    with Transcriber(stream, recognizer, wait=True) as transcriber:
        if rehear:
            transcriber.remember(simulation.mixture)
        for update in stream.push(simulation.mixture) + stream.flush():
            yield from transcriber.push(update)
        yield from transcriber.flush()


def by_source(utterances: Iterable[Utterance]) -> list[str]:
    texts = defaultdict(list)
    for utterance in utterances:
        texts[utterance.source_id].append(utterance.text)
    return [" ".join(parts) for parts in texts.values()]


def errors(said: list[str], heard: list[str]) -> int:
    """Substitutions, deletions and insertions, with the best assignment of transcripts to talkers."""
    size = max(len(said), len(heard))
    said, heard = (texts + [""] * (size - len(texts)) for texts in (said, heard))
    edits = (jiwer.process_words(said, list(order)) for order in permutations(heard))
    return min(edit.substitutions + edit.deletions + edit.insertions for edit in edits)


def transcripts(
    simulation: Simulation, recognizer: Recognizer, outputs: list[str]
) -> Iterator[tuple[tuple[str, str], list[str]]]:
    """For each cell of the table, a text for each source."""
    first_channel = (simulation.array.channels or [0])[0]
    yield ("Microphone", "Batch"), [recognizer(simulation.mixture[:, first_channel])]
    yield ("Each talker alone in the room", "Batch"), [recognizer(image[:, 0]) for image in simulation.references]
    yield ("--transcribe", "Batch"), by_source(as_the_command(simulation, recognizer))
    yield ("--transcribe", "Live"), by_source(live(simulation, recognizer, rehear=True, threads=1))
    for output in outputs:
        options = {"filter": output.removesuffix("+dry"), "dereverberate": output.endswith("+dry"), "threads": 1}
        for mode, run in (("Batch", in_batch), ("Live", live)):
            yield (output, mode), by_source(run(simulation, recognizer, **options))


def main(load: Callable[..., Recognizer] = Whisper) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--first", type=int, default=1, help="the first pair, and its seed; even ones served to tune")
    parser.add_argument("--step", type=int, default=2)
    parser.add_argument("--scenes", type=int, default=12)
    parser.add_argument("--outputs", default=OUTPUTS, help="filters; +dry adds dereverberate")
    given = parser.parse_args()

    from transformers import WhisperTokenizer

    recognizer, array = load(given.model, "en", threads=1), barnowl.load_array(ARRAY)
    normalize = WhisperTokenizer.from_pretrained(given.model).normalize
    chosen = list(enumerate(pairs(given.data / "speech")))[given.first :: given.step][: given.scenes]
    counts: Counter[tuple[str, str]] = Counter()
    word_count, began_s = 0, time.process_time()
    for seed, pair in chosen:
        said = [normalize(sentence.text) for sentence in pair]
        word_count += sum(len(text.split()) for text in said)
        for cell, heard in transcripts(
            scene(array, pair, seed), recognizer, [name for name in given.outputs.split(",") if name]
        ):
            counts[cell] += errors(said, [normalize(text) for text in heard])
    print(
        f"{given.model}; {ARRAY}, RT60 {RT60_S:g} s, SNR {SNR_DB:g} dB; {len(chosen)} scenes, {word_count} words; "
        f"{time.process_time() - began_s:.0f} s of CPU.\n"
    )
    print_head("Output", "Batch", "Live")
    for row in dict.fromkeys(row for row, _ in counts):
        cells = ((row, mode) for mode in ("Batch", "Live"))
        print_row(row, *(f"{counts[cell] / word_count:.1%}" if cell in counts else "" for cell in cells))


if __name__ == "__main__":
    main()
