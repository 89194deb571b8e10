"""What is reported when microphones die, or a head cannot tell front from back."""

import numpy as np
import pytest
from heads import RATE, heard, lateral_errors_deg, scene_of
from rendering import plane_wave, ring, speech

import barnowl
from barnowl.conditioning.loudspeaker import LiveLoudspeaker, Loudspeaker

BEHIND = barnowl.Sector(azimuth_deg=(120, -120))


def streamed(audio, rate, array, **options):
    return [source for update in barnowl.Stream(array, rate, **options).push(audio) for source in update.sources]


@pytest.mark.parametrize("mixing", [[[1, 0], [0, 0]], [[1, 1], [0, 0]]], ids=["dead", "copied"])
def test_a_stream_with_one_ear_reports_no_direction(head, mixing):
    audio = scene_of(head, [(40, 0)]).audio
    assert streamed(audio, RATE, head) and not streamed(audio @ np.float32(mixing), RATE, head)


def test_a_stream_lets_go_of_its_sources_while_an_ear_is_dead_and_finds_them_again(head):
    audio = heard(speech(0, 9.0, RATE), (40, 0)) + np.random.default_rng(0).normal(0, 1e-4, (9 * RATE, 2))
    audio[2 * RATE : 7 * RATE, 1] = 0
    updates = barnowl.Stream(head, RATE).push(audio)
    assert not any(source.active for update in updates if 4 < update.time_s < 7 for source in update.sources)
    assert lateral_errors_deg([source for source in updates[-1].sources if source.active], [(40, 0)]) < 5


def test_sectors_follow_what_the_working_microphones_can_tell():
    positions_m = ring(4, 0.05)
    array = barnowl.Array.from_positions(positions_m).within(barnowl.Sector(azimuth_deg=(110, 150)))
    audio = plane_wave(speech(0, 2.5), positions_m, 130, 0) + np.random.default_rng(0).normal(0, 1e-4, (40_000, 4))
    audio[:, [0, 2]] = 0
    for sources in (barnowl.locate(audio, 16_000, array).sources, streamed(audio, 16_000, array)[-1:]):
        assert [source.azimuth_deg for source in sources] == pytest.approx([130], abs=5)


def test_a_source_that_may_be_behind_is_reported_in_a_sector_there(head):
    audio = scene_of(head, [(150, 0)], person=3).audio
    [anywhere], [behind] = (barnowl.locate(audio, RATE, array).sources for array in (head, head.within(BEHIND)))
    assert anywhere.ambiguity == behind.ambiguity == "front-back"
    assert anywhere.azimuth_deg < 60 and behind.azimuth_deg == pytest.approx(150, abs=10)


def test_music_cgmm_does_not_claim_to_tell_front_from_back(head):
    audio = scene_of(head, [(40, 0)]).audio
    whole = barnowl.locate(audio, RATE, head, method="music-cgmm").sources
    for sources in (whole, streamed(audio, RATE, head, method="music-cgmm")):
        assert {source.ambiguity for source in sources} == {"front-back"}


def test_a_head_knows_its_loudspeaker_by_the_angle_to_the_side(head):
    loudspeaker = Loudspeaker(head, RATE)
    loudspeaker.see(heard(speech(0, 1.0, RATE), (30, 0)).T.astype(np.float32))
    behind, beside = np.array([[-(0.75**0.5), 0.5, 0], [0.75**0.5, -0.5, 0]])
    assert loudspeaker.explains(behind, 1e-3, 1.0) and not loudspeaker.explains(beside, 1e-3, 1.0)


@pytest.mark.parametrize(("rest_db", "is_playback"), [(-45, True), (-35, False)])
def test_what_is_far_below_the_playback_is_its_rest_from_any_direction(head, rest_db, is_playback):
    echo, beside = heard(speech(0, 1.0, RATE), (30, 0)).T.astype(np.float32), np.array([0.0, -1, 0])
    loudspeaker, rest = LiveLoudspeaker(head, RATE), echo[::-1] * np.float32(10 ** (rest_db / 20))
    loudspeaker.see_hop(echo + rest, rest, is_unsure=False)
    assert loudspeaker.may_explain(beside) == loudspeaker.explains(beside, 10 ** (rest_db / 10), 1.0) == is_playback
