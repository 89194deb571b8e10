"""Whether recognition disturbs tracking, and how late its words are, as a Markdown table. It needs a quiet machine.

    python benchmarks/words_live.py DATA [--models M,...] [--scenes N]

The scenes of words.py, in which two people talk at once without a break, are played to `listen` at their own speed.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from trials import print_head, print_row
from words import ARRAY, pairs, scene

import barnowl


def cells(path: Path, array: barnowl.Array, model: str | None) -> list[str]:
    listener = barnowl.listen(array, input=path, realtime=True, recognizer=model, language=model and "en")
    lags_s, delays_s, backlog_s, began_s = [], [], 0.0, time.process_time()
    for update in listener:
        heard_until_s = update.time_s + time.time() - update.capture_time_s
        if not listener.has_ended:
            lags_s.append(heard_until_s - update.time_s)
        delays_s += [heard_until_s - utterance.end_s for utterance in update.utterances]
        backlog_s = max(backlog_s, update.backlog_s)
    return [
        f"{(time.process_time() - began_s) / listener.scene().duration_s:.2f}",
        " / ".join(f"{lag_s * 1e3:.0f}" for lag_s in np.percentile(lags_s, [50, 99])),
        f"{listener.shed_samples / listener.capture.rate:.1f}",
        f"{np.median(delays_s):.1f} / {max(delays_s):.1f}" if delays_s else "",
        f"{backlog_s:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", default="openai/whisper-tiny,openai/whisper-base,openai/whisper-small")
    parser.add_argument("--scenes", type=int, default=5)
    given = parser.parse_args()

    array = barnowl.load_array(ARRAY)
    chosen = pairs(given.data / "speech")[15:][: given.scenes]
    simulations = [scene(array, pair, seed) for seed, pair in enumerate(chosen)]
    columns = "Cores used", "Updates' lag, median / 99% (ms)", "Shed (s)", "Words' delay, median / most (s)"
    print_head("Model", *columns, "Most backlog (s)")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "talk.wav")
        soundfile.write(path, np.concatenate([simulation.mixture for simulation in simulations]), simulations[0].rate)
        for model in (None, *given.models.split(",")):
            print_row(model or "none", *cells(path, array, model))


if __name__ == "__main__":
    main()
