"""Who spoke when, as RTTM, the format that diarization is scored in."""

from __future__ import annotations

import re

from barnowl.results import Scene

RTTM_NAME = "activity.rttm"


def rttm(scene: Scene, name: str) -> str:
    """A SPEAKER line for each segment, in order of time. Sources that are known not to be speech are left out.

    Args:
        name: The recording's. Spaces separate RTTM's fields, so each run of them, or of control characters, becomes _.
    """
    file_id = re.sub(" +", "_", "".join(c if c.isprintable() else " " for c in name)) or "recording"
    turns = sorted(
        (segment.start_s, source.id, segment.end_s - segment.start_s)
        for source in scene.sources
        if source.is_speech is not False
        for segment in source.segments
    )
    return "".join(
        f"SPEAKER {file_id} 1 {start_s:.3f} {duration_s:.3f} <NA> <NA> source-{source_id} <NA> <NA>\n"
        for start_s, source_id, duration_s in turns
    )
