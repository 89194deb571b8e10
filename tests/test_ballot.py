"""A stream's votes, cast a few frames at a time, against those of the whole recording."""

import numpy as np
import pytest

import barnowl
from barnowl.conditioning.recording import levels_of, without_dc
from barnowl.kernels.bands import prepare
from barnowl.kernels.levels import measure_levels
from barnowl.localization.beams import Beams
from barnowl.localization.votes import cast_votes, common_gains, deafened
from barnowl.tracking.ballot import Ballot

RATE, FRAMES_A_CAST = 16_000, 4
ARRAY = barnowl.Array.from_positions([[0.04, 0, 0], [0, 0.04, 0], [-0.04, 0, 0], [0, -0.04, 0]])
PLACE = np.array([[0.6, 0.8, 0.0, 0.0]])


def swelling_spectra(beams, frame_count, rng):
    """A source that swells for fifty frames at a time, so that nearly every patch votes and the store fills."""
    shape = frame_count, 1, len(beams.frequencies_hz)
    sound = np.exp(2j * np.pi * rng.random(shape)) * 1.2 ** (np.arange(frame_count) % 50)[:, None, None]
    hiss = 0.1 * rng.standard_normal((frame_count, ARRAY.mic_count, shape[2]))
    return (sound * (ARRAY.response.steering(PLACE, beams.frequencies_hz) + hiss)).astype(np.complex64)


@pytest.mark.parametrize("cast_count", [10, 47, 130])
def test_the_votes_on_file_are_the_recording_s_latest(cast_count):
    beams = Beams.of(ARRAY, [0, 1, 2, 3], RATE, np.zeros(0))
    spectra = swelling_spectra(beams, (cast_count + 1) * FRAMES_A_CAST, np.random.default_rng(0))
    ballot = Ballot(*deafened(beams, None), FRAMES_A_CAST)
    for frames in np.split(spectra, cast_count + 1)[:-1]:
        ballot.cast(frames)
    live, whole = ballot.recall(), cast_votes(beams, prepare(spectra), None, common_gains(spectra))

    first = cast_count * FRAMES_A_CAST - live.frame_count
    assert live.frame_count == min(cast_count, 47) * FRAMES_A_CAST
    keys = [votes.frames * 1000 + votes.records["first_bin"] for votes in (live, whole)]
    _, ours, theirs = np.intersect1d(keys[0] + first * 1000, keys[1], return_indices=True)
    expected_count = ((whole.frames >= first) & (whole.frames < first + live.frame_count)).sum()
    assert len(ours) > 0.95 * max(len(live.records), expected_count)  # the two judge what is hum from other frames
    for field in ("spot", "coherence", "onset", "trust", "decoy_coherence"):
        np.testing.assert_allclose(live.records[field][ours], whole.records[field][theirs], rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(live.coherence_with(PLACE)[:, ours], whole.coherence_with(PLACE)[:, theirs], rtol=1e-4)


@pytest.mark.parametrize("gain", [1e-25, 1.0, 1e25])
def test_live_levels_are_those_of_a_recording(gain):
    signals = (np.random.default_rng(1).standard_normal((3, 999)) * [[1], [1e-3], [0]] + 0.3) * gain
    signals, levels = signals.astype(np.float32), np.empty(3)
    measure_levels(signals, levels)
    np.testing.assert_allclose(levels, levels_of(without_dc(signals)), rtol=1e-6)
