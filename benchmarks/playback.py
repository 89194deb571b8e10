"""How well the robot's own voice is cancelled, in batch and live: the table in docs/playback.md. Needs the extra 'lab'.

    python benchmarks/playback.py [--speech FOLDER] [--seeds FIRST COUNT] [CASE...]

A robot speaks throughout, 15 dB above a talker, with its reference 40 ms early. Each case changes one thing.
"""

import argparse
import functools
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

import barnowl
from barnowl.arrays.directions import unit_vectors
from barnowl.conditioning.own_voice import OwnVoice
from barnowl.conditioning.playback import Canceller
from barnowl.conditioning.reference import playback_reader
from barnowl.conditioning.samples import Reader
from barnowl.lab.assets import dry_speech
from barnowl.lab.quality import si_sdr_db
from barnowl.lab.room import room_responses

RATE, DURATION_S, SETTLED_S, TOLERANCE_DEG = 16_000, 10, 2, 10
TALKER_RMS, NOISE_DB, ROOM_M = 0.02, -30, (6.0, 5.0, 3.0)
MICS_M = 0.032 * unit_vectors(np.arange(4) * 90.0)  # the USB ReSpeaker's ring
ARRAY = barnowl.Array.from_positions(MICS_M)


@dataclass(frozen=True)
class Case:
    rt60_s: float = 0.4
    early_s: float = 0.04
    above_db: float = 15.0
    talker_from_s: float = 0.0
    apart_deg: float = 130.0  # the loudspeaker from the talker
    drive: float = 0.0  # of a tanh, for a signal of unit power
    drift: float = 0.0  # of the reference's clock
    is_stereo: bool = False
    pauses: bool = False
    halfway: str = ""  # what changes: "place", "volume" or "delay"


CASES = {
    "no walls": Case(rt60_s=0),
    "RT60 0.4 s": Case(),
    "RT60 0.7 s": Case(rt60_s=0.7),
    "nobody speaks": Case(talker_from_s=np.inf),
    "interruption at 6 s": Case(talker_from_s=6),
    "talker behind the loudspeaker": Case(talker_from_s=6, apart_deg=0),
    "30 dB above": Case(above_db=30),
    "not heard at all": Case(above_db=-200),
    "playback 20 ms late": Case(early_s=-0.02),
    "playback 500 ms early": Case(early_s=0.5),
    "stereo": Case(is_stereo=True),
    "starts and stops": Case(pauses=True),
    "distortion": Case(drive=0.15),
    "distortion, nobody": Case(drive=0.15, talker_from_s=np.inf),
    "clocks 20 ppm apart": Case(drift=20e-6),
    "loudspeaker moves": Case(halfway="place"),
    "moves, nobody": Case(halfway="place", talker_from_s=np.inf),
    "volume rises 6 dB": Case(halfway="volume"),
    "delay grows 100 ms": Case(halfway="delay"),
}


@functools.cache
def responses(azimuth_deg, distance_m, rt60_s):
    return room_responses(MICS_M, distance_m * unit_vectors(azimuth_deg, 10.0), ROOM_M, rt60_s, RATE, 343.0)


def voices(folder, seed):
    """Three of unit power."""
    if folder is None:
        clips = [np.concatenate(dry_speech()[k::2]) for k in (0, 1)]
        clips = [np.roll(clips[(seed + k) % 2], RATE * (3 * seed + 7 * k)) for k in range(3)]
    else:
        files = np.random.default_rng(seed).permutation(sorted(folder.rglob("*.flac")))[:15].reshape(3, -1)
        clips = [np.concatenate([soundfile.read(file)[0] for file in row]) for row in files]
    return [clip / clip.std() for clip in (np.resize(clip, DURATION_S * RATE) for clip in clips)]


def scene(case, seed, folder):
    """The talker with the noise, and the echo, both (sample, mic); the reference; and the talker's azimuth."""
    speech, voice, other = voices(folder, seed)
    times_s, azimuth_deg = np.arange(len(speech)) / RATE, (seed * 67.0) % 360 - 180

    def heard(signal, turn_deg, distance_m):
        response = responses(azimuth_deg + turn_deg, distance_m, case.rt60_s)
        return scipy.signal.fftconvolve(signal[:, None], response, axes=0)[: len(signal)]

    def played(signal, turn_deg=case.apart_deg, early_s=case.early_s):
        signal = np.pad(signal, RATE)[RATE - round(early_s * RATE) :][: len(signal)]
        return heard(np.tanh(case.drive * signal) if case.drive else signal, turn_deg, 0.25)

    voice = voice * (times_s % 4 < 2) if case.pauses else voice
    reference = np.stack([voice + other / 2, voice - other / 2] if case.is_stereo else [voice], axis=1)
    echo = sum(played(channel, case.apart_deg + 70 * k) for k, channel in enumerate(reference.T))
    if case.halfway:
        later = {"place": played(voice, 160), "volume": 2 * echo, "delay": played(voice, early_s=case.early_s + 0.1)}
        echo = np.where(times_s[:, None] < DURATION_S / 2, echo, later[case.halfway])
    if case.drift:
        reference = soxr.resample(reference, RATE, RATE * (1 + case.drift))[: len(speech)]
    scale = TALKER_RMS / heard(speech, 0, 1.5).std()
    talker = scale * heard(speech * (times_s >= case.talker_from_s), 0, 1.5)
    noise = np.random.default_rng(seed).normal(0, TALKER_RMS * 10 ** (NOISE_DB / 20), talker.shape)
    return talker + noise, echo * (TALKER_RMS * 10 ** (case.above_db / 20) / echo.std()), 0.1 * reference, azimuth_deg


def fall_db(clean, near, echo, from_s):
    """Of the echo at the first microphone. Any harm to the talker counts as echo."""
    span = slice(from_s * RATE, None)
    return 10 * np.log10(np.sum(echo[span, 0] ** 2) / np.sum((clean[span] - near[span, 0]) ** 2))


def cancelled_live(audio, reference):
    canceller = Canceller(len(MICS_M), RATE)
    pieces = zip(np.split(np.float32(audio), DURATION_S), np.split(np.float32(reference), DURATION_S), strict=True)
    return np.concatenate([canceller.push(a.T, b.T)[0][0] for a, b in pieces] + [canceller.flush()[0][0]])


def cancelled_in_batch(audio, reference):
    own_voice = OwnVoice(Reader.of(audio, RATE, ARRAY), playback_reader(reference, RATE), ARRAY, audio.std())
    return next(own_voice.removed_from([(0, len(audio))]))[0]


def streamed(audio, reference):
    """Each track's azimuth at the end, its first time, and its audio."""
    stream, tracks = barnowl.Stream(ARRAY, RATE, threads=1), {}
    for update in stream.push(audio, playback=reference) + stream.flush():
        for source in update.sources:
            track = tracks.setdefault(source.id, [0.0, update.time_s, np.zeros(len(audio))])
            track[0], track[2][source.start_sample :][: len(source.audio)] = source.azimuth_deg, source.audio
    return list(tracks.values())


def judged(sources, near, azimuth_deg):
    """Whether the talker is among the (azimuth, audio), how many others there are, and the talker's SI-SDR."""
    right = [audio for found_deg, audio in sources if abs((found_deg - azimuth_deg + 180) % 360 - 180) < TOLERANCE_DEG]
    settled = slice(SETTLED_S * RATE, None)
    return bool(right), len(sources) - len(right), si_sdr_db(sum(right)[settled], near[settled, 0]) if right else np.nan


def trial(case, seed, folder):
    """(batch and live, measure): the fall, and what `judged` gives."""
    near, echo, reference, azimuth_deg = scene(case, seed, folder)
    audio = near + echo
    batch = barnowl.separate(audio, RATE, ARRAY, playback=reference, threads=1).sources
    found = [(s.azimuth_deg, s.audio) for s in batch], [(track[0], track[2]) for track in streamed(audio, reference)]
    falls = (
        fall_db(cancelled_in_batch(audio, reference), near, echo, 0),
        fall_db(cancelled_live(audio, reference), near, echo, SETTLED_S),
    )
    return [(fall, *judged(sources, near, azimuth_deg)) for fall, sources in zip(falls, found, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help="those whose names hold one of these words")
    parser.add_argument("--speech", type=Path, help="a folder of 16 kHz FLAC files; else the demo's sentences")
    parser.add_argument("--seeds", type=int, nargs=2, default=(10, 2))
    given = parser.parse_args()
    seeds = range(given.seeds[0], sum(given.seeds))
    judgement = "Found | False | SI-SDR, dB"
    print(f"| Case | Reduction, dB | {judgement} | Live: reduction, dB | {judgement} |\n" + "|---" * 9 + "|")
    for name, case in CASES.items():
        if not given.cases or any(word in name for word in given.cases):
            cells = [name]
            for fall, found, false, si_sdr in np.array([trial(case, s, given.speech) for s in seeds]).transpose(
                1, 2, 0
            ):
                quality = f"{np.nanmean(si_sdr):.1f}" if found.any() else ""
                cells += [
                    f"{fall.mean():.1f}" * (case.above_db > 0),
                    f"{found.sum():.0f}",
                    f"{false.sum():.0f}",
                    quality,
                ]
            print("|", " | ".join(cells), "|", flush=True)
    near, echo, reference, _ = scene(Case(), seeds[0], given.speech)
    began_s = time.process_time()
    cancelled_live(near + echo, reference)
    print(f"Cancelling takes {(time.process_time() - began_s) / DURATION_S:.1%} of a core.")


if __name__ == "__main__":
    main()
