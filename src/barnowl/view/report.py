"""`report.html`, and the same page for Jupyter."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from barnowl.backdrop import Backdrop, Sketch
from barnowl.io.report_file import copy_name
from barnowl.io.scene_file import source_summary
from barnowl.results import Scene, Source
from barnowl.view import spectrogram
from barnowl.view.page import MIXTURE, base64_text, page
from barnowl.view.sounds import Sound, playing_gain

# Of all sounds together. A sample takes about 1.5 bytes of the page, and at most 2.7.
MOST_EMBEDDED_SAMPLES, MOST_NOTEBOOK_SAMPLES = 2**23, 2**22
_COLUMNS, _COLUMNS_A_SECOND = (1400, 4200), 40  # enough for a screen, and more for zooming into a long recording
_MOST_COLUMNS_IN_ALL = 20_000
_AUDIBLE_PEAKS = (0.05, 1.0)  # a page on disk cannot amplify a file, so others are played from copies
_TICKS_HZ = (1000, 4000, 16000)
_NOTEBOOK_PX, _NOTEBOOK_LANE_PX, _NOTEBOOK_RANGE_PX = 450, 106, (620, 1100)


def write_report(path: Path, scene: Scene, title: str, sketch: Sketch, sounds: Mapping[int, Sound]) -> None:
    """Write the page, with the audio in it if that is little. If not, it plays the sounds' own files, and for those
    that a browser cannot play, copies written beside it. Raises OSError.

    sounds: By source id, and `MIXTURE`.
    """
    count, rate = _sample_count(scene), scene.sample_rate
    peak = sounds[MIXTURE].peak(count)
    is_embedded = count * len(sounds) <= MOST_EMBEDDED_SAMPLES
    is_as_recorded = not is_embedded and _AUDIBLE_PEAKS[0] <= peak <= _AUDIBLE_PEAKS[1]
    gain = 1.0 if is_as_recorded else playing_gain(peak)

    lanes = _lanes(scene, sounds, gain)
    for key, sound in ({} if is_embedded else sounds).items():
        if is_as_recorded and sound.file_name:
            lanes[key]["file"] = sound.file_name
        else:
            lanes[key]["file"] = copy_name(key)
            sound.write_flac(path.with_name(copy_name(key)), count, rate, gain)
    with path.open("w", encoding="utf-8") as file:
        file.write(_report(scene, title, sketch, lanes, count))
        file.writelines(_embedded(sounds, count, rate, gain) if is_embedded else ())


def notebook_html(scene: Scene, backdrop: Backdrop | None) -> str:
    """The report in a frame of its own, with as much of the start of the audio as a notebook should hold."""
    signals = {MIXTURE: backdrop.mixture if backdrop else None} | {s.id: s.audio for s in scene.sources}
    sounds = {key: Sound.of(audio, scene.reference_mic) for key, audio in signals.items() if audio is not None}
    count = min(_sample_count(scene), MOST_NOTEBOOK_SAMPLES // max(len(sounds), 1))
    gain = playing_gain(max((sound.peak(count) for sound in sounds.values()), default=0.0))
    text = _report(scene, None, backdrop.sketch if backdrop else None, _lanes(scene, sounds, gain), count)
    text += "".join(_embedded(sounds, count, scene.sample_rate, gain))
    height_px = min(max(_NOTEBOOK_PX + _NOTEBOOK_LANE_PX * len(sounds), _NOTEBOOK_RANGE_PX[0]), _NOTEBOOK_RANGE_PX[1])
    return (
        f'<iframe title="barnowl scene" sandbox="allow-scripts" style="width:100%;height:{height_px}px;border:0" '
        f'srcdoc="{html.escape(text)}"></iframe>'
    )


def _sample_count(scene: Scene) -> int:
    return round(scene.duration_s * scene.sample_rate)


def _embedded(sounds: Mapping[int, Sound], sample_count: int, rate: int, gain: float) -> Iterator[str]:
    """Elements for the end of the page, which is then drawn before they have been read."""
    for key, sound in sounds.items():
        yield f'<script id="flac-{key}" type="text/plain">'
        yield from sound.flac_base64(sample_count, rate, gain)
        yield "</script>\n"


def _lanes(scene: Scene, sounds: Mapping[int, Sound], gain: float) -> dict[int, dict[str, str]]:
    """Each sound's spectrogram, all on one scale."""
    wanted = max(round(scene.duration_s * _COLUMNS_A_SECOND), _COLUMNS[0])
    columns = min(wanted, _COLUMNS[1], _MOST_COLUMNS_IN_ALL // max(len(sounds), 1))
    levels_db = {
        key: spectrogram.band_levels_db(sound.read, _sample_count(scene), scene.sample_rate, columns, gain)
        for key, sound in sounds.items()
    }
    top_db = max(map(spectrogram.top_db, levels_db.values()), default=0.0)
    return {key: {"png": base64_text(spectrogram.png(levels, top_db))} for key, levels in levels_db.items()}


def _report(
    scene: Scene, title: str | None, sketch: Sketch | None, lanes: dict[int, dict[str, str]], playable_count: int
) -> str:
    rate = scene.sample_rate
    data = {
        "title": title,
        "array": scene.array,
        "sketch": sketch and asdict(sketch),
        "method": scene.method,
        "frame": scene.frame,
        "sample_rate": rate,
        "duration_s": scene.duration_s,
        "playable_s": playable_count / rate,
        "reference_mic": scene.reference_mic,
        "warnings": scene.warnings,
        "sources": [_source_entry(source) for source in scene.sources],
        "utterances": [asdict(utterance) for utterance in scene.utterances],
        "lanes": lanes,
        "ticks": [(hz, spectrogram.height_share(hz, rate)) for hz in _TICKS_HZ if hz < 0.4 * rate],
    }
    return page("report", data, "media-src blob: file: 'self'")


def _source_entry(source: Source) -> dict[str, Any]:
    return source_summary(source) | {
        "segments": [(round(s.start_s, 3), round(s.end_s, 3)) for s in source.segments],
        "track": [(round(p.time_s, 3), round(p.azimuth_deg, 1), round(p.elevation_deg, 1)) for p in source.track],
    }
