"""Simulating what an array would record in a room."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barnowl.arrays.array import Array, check_array
from barnowl.arrays.directions import Floats, angle_between_deg, unit_vectors
from barnowl.conditioning.samples import SHORTEST_S, checked_rate
from barnowl.errors import InputError
from barnowl.io.audio_file import Audio, read_audio
from barnowl.io.output_folder import OutputFolder
from barnowl.io.problems import PathLike
from barnowl.lab import defaults
from barnowl.lab.assets import ASSET_RATE, dry_speech
from barnowl.lab.body import body_responses
from barnowl.lab.labels import LABELS_NAME
from barnowl.lab.room import LEAST_CLEARANCE_M, Room, room_responses
from barnowl.lab.simulation import SIMULATION_NAMES, Placement, Simulation, mix
from barnowl.options import MOST_SOURCES, Progress

# Random sources stand at the distances of a conversation, and clearly apart as the array tells directions.
DISTANCES_M = (1.0, 2.0)
LEAST_SPACING_DEG = 20.0
# Six sources round a line, the most crowded case with the shipped speech, succeed in about one draw of 130.
MOST_DRAWS = 5_000

MOST_SAMPLES = 120_000_000  # held in memory, over all microphones: 15 minutes of 8 at 16 kHz


def simulate(
    array: Array,
    *,
    sources: Sequence[float | Sequence[float]] = (),
    count: int | None = None,
    audio: Sequence[PathLike] = (),
    room_m: Room = defaults.ROOM_M,
    rt60_s: float = defaults.RT60_S,
    snr_db: float = defaults.SNR_DB,
    rate: int = defaults.RATE,
    duration_s: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Simulation:
    """Simulate sources in a shoebox room. The same arguments give the same samples.

    Args:
        array: Of any kind. A head or a measured array hears every echo through its own responses.
        sources: Each an azimuth, (azimuth, elevation) or (azimuth, elevation, distance), in degrees and metres from
            the centre of the microphones. Elevations default to 0 and distances are drawn at random.
        count: The number of sources; those beyond `sources` stand at random azimuths. By default there are as many
            as `sources` or `audio` has, or two.
        audio: A dry mono file for each source; the shipped speech by default.
        room_m: The room's size along x, y and z.
        rt60_s: The reverberation time; 0 is anechoic.
        snr_db: Of all sources together over white noise at each microphone.
        rate: In Hz.
        duration_s: That of the longest sound by default. Shipped speech repeats to fill it; files do not.
        seed: Draws the placements, the shipped sentences and the noise.
        progress: Called with the current step and the share of the work done.
    """
    check_array(array)
    if count is None:
        count = max(len(sources), len(audio)) or defaults.SOURCE_COUNT
    _check_range("The number of sources", count, max(1, len(sources)), MOST_SOURCES)
    _check_range("The RT60 in seconds", rt60_s, 0, 10)
    _check_range("The SNR in dB", snr_db, -40, 200)
    rate = checked_rate(rate)
    _check_range("The seed", seed, 0, math.inf)
    if len(room_m) != 3 or not all(0 < side_m < 1000 for side_m in room_m):
        raise InputError(f"The room is {room_m}; expected three sides in metres, such as {defaults.ROOM_M}.")

    place_rng, speech_rng, noise_rng = np.random.default_rng(seed).spawn(3)
    placements = _placements(sources, count, array, place_rng)
    dry = _dry_sounds(audio, count, rate, duration_s, MOST_SAMPLES // array.mic_count // rate, speech_rng)
    responses = []
    for done, placement in enumerate(placements):
        if progress:
            progress("Simulating the room", done / count)
        responses.append(_responses(array, placement.offset_m, room_m, rt60_s, rate))
    mixture, references = mix(dry, responses, array, snr_db, noise_rng)
    names = [Path(path).name for path in audio] or "synthetic speech"
    settings = {"audio": names, "room_m": room_m, "rt60_s": rt60_s, "snr_db": snr_db, "seed": seed}
    return Simulation(
        array=array, rate=rate, mixture=mixture, references=references, placements=placements, settings=settings
    )


def simulate_to_folder(array: Array, out_dir: PathLike, *, overwrite: bool = False, **settings: Any) -> Simulation:
    """`simulate` with those settings, and write the mixture, the references and the labels, whole or not at all."""
    inputs = [Path(path) for path in settings.get("audio", ())]
    folder = OutputFolder(Path(out_dir), SIMULATION_NAMES, LABELS_NAME, overwrite, inputs)
    folder.check()
    simulation = simulate(array, **settings)
    with folder.writing() as staging:
        simulation.write(staging)
    return simulation


def _responses(array: Array, source_m: Floats, room_m: Room, rt60_s: float, rate: int) -> Floats:
    if array.positions_m is None or array.speed_of_sound_m_s is None:
        return body_responses(array.response, source_m, room_m, rt60_s, rate)
    return room_responses(array.positions_m, source_m, room_m, rt60_s, rate, array.speed_of_sound_m_s)


def _check_range(what: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"{what} is {value:g}; expected {least:g} to {most:g}.")


def _placements(
    sources: Sequence[float | Sequence[float]], count: int, array: Array, rng: np.random.Generator
) -> tuple[Placement, ...]:
    distances_m = rng.uniform(*DISTANCES_M, count).round(2).tolist()
    given = [_placement(source, distance_m) for source, distance_m in zip(sources, distances_m, strict=False)]
    taken = np.reshape([unit_vectors(azimuth, elevation) for azimuth, elevation, _ in given], (-1, 3))
    for _ in range(MOST_DRAWS):
        azimuths_deg = rng.integers(-179, 181, count - len(given)).astype(float)
        heard = array.fold(np.concatenate([unit_vectors(azimuths_deg), taken]))
        spacing_deg = angle_between_deg(heard[: len(azimuths_deg)], heard)
        np.fill_diagonal(spacing_deg, 180)
        if (spacing_deg >= LEAST_SPACING_DEG).all() and array.covers(unit_vectors(azimuths_deg)).all():
            drawn = zip(azimuths_deg.tolist(), distances_m[len(given) :], strict=True)
            return (*given, *(Placement(azimuth_deg, 0.0, distance_m) for azimuth_deg, distance_m in drawn))
    raise InputError(
        f"{count} sources at random azimuths do not stand {LEAST_SPACING_DEG:g} degrees apart for this array"
        f"{' within its sectors' * bool(array.sectors)}. Give their directions, or fewer sources."
    )


def _placement(source: float | Sequence[float], distance_m: float) -> Placement:
    values = np.atleast_1d(source).astype(float).tolist()
    if not 1 <= len(values) <= 3 or not np.isfinite(values).all():
        raise InputError(f"The source {source!r} is not an azimuth, with an optional elevation and distance.")
    placement = Placement(*values, *(0.0, distance_m)[len(values) - 1 :])
    _check_range("A source's elevation in degrees", placement.elevation_deg, -90, 90)
    _check_range("A source's distance in metres", placement.distance_m, LEAST_CLEARANCE_M, math.inf)
    return placement


def _dry_sounds(
    audio: Sequence[PathLike],
    count: int,
    rate: int,
    duration_s: float | None,
    longest_s: float,
    rng: np.random.Generator,
) -> list[NDArray[np.float32]]:
    """A sound for each source, all as long."""
    if audio and len(audio) != count:
        raise InputError(f"There are {count} sources and {len(audio)} audio files. Give one file for each source.")
    clips = [read_audio(path, _check_mono) for path in audio] or _shipped_speech(count, rng)
    if duration_s is None:
        duration_s = max(len(clip.samples) / clip.rate for clip in clips)
    _check_range("The duration in seconds", duration_s, SHORTEST_S, longest_s)
    length = round(duration_s * rate)
    sounds = [clip.at_rate(rate)[:length, 0] for clip in clips]
    if not audio:
        return [np.resize(sound, length) for sound in sounds]
    for path, sound in zip(audio, sounds, strict=True):
        if not (len(sound) and np.isfinite(sound).all() and sound.std() > 0):
            raise InputError(f"{path}: Its first {duration_s:g} s are silent or not finite; expected a sound.")
    return [np.pad(sound, (0, length - len(sound))) for sound in sounds]


def _check_mono(_sample_count: int, channel_count: int, _rate: int) -> None:
    if channel_count != 1:
        raise InputError(f"It has {channel_count} channels; a source is one dry channel. Convert it to mono.")


def _shipped_speech(count: int, rng: np.random.Generator) -> list[Audio]:
    speech = dry_speech()
    if count > len(speech):
        raise InputError(f"The shipped speech serves {len(speech)} sources, not {count}. Give an audio file for each.")
    first = rng.integers(len(speech))
    return [Audio(speech[(first + source) % len(speech)][:, None], ASSET_RATE) for source in range(count)]
