"""`Stream` with the default method, on scenes with known truth."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
from rendering import SPEED_OF_SOUND_M_S, line, plane_wave, render, ring, si_sdr_db, speech
from sounds import RATE, ball, diffuse, harmonics, mixed, placed, rush

import barnowl

RING = ring(6, 0.05)


def run(scene, block=None, told=lambda time_s: {}, **options):
    """Every update. `told` gives the keywords of a push from the time at which its block ends."""
    stream, block = barnowl.Stream(scene.array, scene.rate, **options), block or len(scene.audio)
    updates = []
    for start in range(0, len(scene.audio), block):
        updates += stream.push(scene.audio[start : start + block], **told((start + block) / scene.rate))
    return updates + stream.flush()


def tracks_of(updates):
    """{id: [(time, source)]}"""
    tracks = {}
    for update in updates:
        for source in update.sources:
            tracks.setdefault(source.id, []).append((update.time_s, source))
    return tracks


def sound_of(track, length):
    sound = np.zeros((length, *track[0][1].audio.shape[1:]), np.float32)
    for _, source in track:
        sound[source.start_sample : source.start_sample + len(source.audio)] += source.audio
    return sound


def errors_deg(track, truth, after_s=0.0):
    """Against an azimuth, or a function of time that gives one."""
    gaps = [s.azimuth_deg - (truth(t) if callable(truth) else truth) for t, s in track if t >= after_s]
    return np.abs((np.array(gaps) + 180) % 360 - 180)


def found_at(updates, azimuths_deg, within_deg=4.0):
    """The track of each azimuth, having checked that there are no others."""
    tracks = list(tracks_of(updates).values())
    assert len(tracks) == len(azimuths_deg), [track[-1][1] for track in tracks]
    nearest = [min(tracks, key=lambda track: errors_deg(track, azimuth)[-1]) for azimuth in azimuths_deg]
    for track, azimuth in zip(nearest, azimuths_deg, strict=True):
        assert errors_deg(track, azimuth)[-1] < within_deg
    return nearest


def quality_db(track, image, start_s=0.0, end_s=None, rate=RATE):
    span = slice(round(start_s * rate), end_s and round(end_s * rate))
    return si_sdr_db(sound_of(track, len(image))[span], image[span])


def events_of(updates):
    return [(event.kind, event.id) for update in updates for event in update.events]


def contents(updates):
    return [
        (u.time_s, u.events, u.warnings, [(repr(s), s.audio is None or s.audio.tobytes()) for s in u.sources])
        for u in updates
    ]


def assert_no_overlap(updates):
    for track in tracks_of(updates).values():
        starts = np.array([source.start_sample for _, source in track])
        assert (starts[1:] >= (starts + [len(source.audio) for _, source in track])[:-1]).all()


def moving(signal, azimuth_deg):
    """(sample, mic) at the ring, from an azimuth that is a function of time."""
    times_s, fine = np.arange(len(signal)) / RATE, scipy.signal.resample_poly(signal, 8, 1)
    angles = np.radians(azimuth_deg(times_s))
    leads_s = RING[:, :2] @ [np.cos(angles), np.sin(angles)] / SPEED_OF_SOUND_M_S
    return np.interp(times_s + leads_s, np.arange(len(fine)) / (8 * RATE), fine).T


def turns(spans, duration_s):
    """A scene at the ring from {azimuth: [(start, length)]}, in seconds."""
    images = {}
    for talker, (azimuth, own) in enumerate(spans.items()):
        signal = sum(placed(speech(talker, length_s), start_s, duration_s) for start_s, length_s in own)
        images[azimuth] = plane_wave(signal, RING, azimuth)
    return mixed(RING, images)


@functools.cache
def one():
    return turns({70: [(0.3, 1.71)]}, 2.01)


@functools.cache
def two():
    return turns({40: [(0.2, 2.3)], -100: [(0.5, 2.0)]}, 2.5)


@functools.cache
def plain(scene):
    return run(scene())


# Blocks and pieces


@pytest.mark.parametrize("block", [1, 160, 513, 5000])
def test_block_size_changes_nothing(block):
    scene = replace(two(), audio=two().audio[:14_001])
    whole = run(scene)
    assert len(tracks_of(whole)) == 2
    assert contents(run(scene, block)) == contents(whole)


def test_pieces_tile_with_the_level_and_timing_of_the_input():
    (track,) = found_at(plain(one), [70])
    end = track[0][1].start_sample
    for time_s, source in track:
        assert (source.start_sample, source.audio.dtype) == (end, np.float32)
        end += len(source.audio)
        assert end == round(time_s * RATE)
    assert end == len(one().audio)
    truth = one().images[0, :, 0]
    assert np.linalg.norm(sound_of(track, end) - truth) < 0.2 * np.linalg.norm(truth)
    assert track[-1][1].level_db == pytest.approx(0, abs=1.5)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 48_000])
def test_no_sample_waits_over_80_ms(rate):
    scene = render(RING, [70], rate=rate, duration_s=0.3)
    stream, given_s, step = barnowl.Stream(scene.array, rate, toward_deg=[70]), 0.0, rate // 1000
    for end in range(step, len(scene.audio), step):
        assert end / rate - given_s <= 0.08
        for update in stream.push(scene.audio[end - step : end]):
            given_s = (update.sources[0].start_sample + len(update.sources[0].audio)) / rate


def test_two_talkers_are_separated():
    for track, image in zip(found_at(plain(two), [40, -100]), two().images, strict=True):
        assert quality_db(track, image[:, 0]) > 8


# Tracking


@pytest.mark.parametrize("talker", range(6))
def test_a_new_talker_is_reported_within_a_quarter_second_with_the_first_word(talker):
    signal = speech(talker, 1.5)
    signal = signal[np.argmax(np.abs(signal) > signal.std() / 2) :][: round(0.6 * RATE)]
    start_s = 1.0 + 0.011 * talker
    first = plane_wave(placed(speech((talker + 1) % 6, 0.8), 0.1, 1.7), RING, -60)
    scene = mixed(RING, {-60: first, 100: plane_wave(placed(signal, start_s, 1.7), RING, 100)})
    _, track = found_at(run(scene), [-60, 100])
    heard_s = track[0][0] + barnowl.Stream(scene.array, RATE).hop_s
    assert start_s < heard_s <= start_s + 0.25
    assert track[0][1].start_sample <= start_s * RATE
    assert quality_db(track, scene.images[1, :, 0], start_s, start_s + 0.25) > 10


@pytest.mark.parametrize("talkers", [(0, 1), (2, 3), (4, 5)])
def test_talkers_cross_without_swapping_ids(talkers):
    paths = (lambda t: 20 * t - 10), (lambda t: 110 - 20 * t)
    scene = mixed(RING, {k: moving(speech(k, 6.0), path) for k, path in zip(talkers, paths, strict=True)})
    tracks = sorted(tracks_of(run(scene, audio=False)).values(), key=lambda track: track[0][1].azimuth_deg)
    assert len(tracks) == 2
    for track, path in zip(tracks, paths, strict=True):
        assert errors_deg(track, path, after_s=5.0).mean() < 8


@pytest.mark.parametrize("talker", [0, 2, 5])
def test_a_talker_who_sweeps_and_reverses_keeps_one_id(talker):
    def path(time_s):
        return 220 - 80 * np.abs(time_s % 3 - 1.5)

    scene = mixed(RING, {0: moving(speech(talker, 4.5), path)})
    (track,) = tracks_of(run(scene)).values()
    assert np.median(errors_deg(track, path)) < 8
    assert quality_db(track, scene.images[0, :, 0]) > 8


def test_a_fixed_talker_is_steady_while_the_array_turns():
    def told(time_s):
        half = np.radians(60 * time_s) / 2
        return {"orientation": (0, 0, np.sin(half), np.cos(half))}

    scene = mixed(RING, {50: moving(placed(speech(0, 3.7), 0.3, 4.0), lambda t: 50 - 60 * t)})
    updates = run(scene, 160, told)
    (track,) = found_at(updates, [50])
    assert {update.frame for update in updates} == {"world"}
    assert errors_deg(track, 50).max() < 5
    assert quality_db(track, scene.images[0, :, 0]) > 10


def test_a_late_first_orientation_turns_the_tracks_there_are():
    updates = run(one(), 160, lambda t: {"orientation": (0, 0, 0.5**0.5, 0.5**0.5)} if t > 1 else {})
    (track,) = found_at(updates, [160])
    assert (updates[0].frame, updates[-1].frame) == ("array", "world")
    assert quality_db(track, one().images[0, :, 0]) > 15


def test_no_track_is_born_while_motors_run():
    scene = turns({40: [(0.1, 2.4)], -100: [(0.9, 1.6)]}, 2.5)
    old, new = found_at(run(scene, 160, lambda t: {"motors": 0.8 < t < 1.7}, audio=False), [40, -100])
    assert new[0][0] > 1.7
    assert any(source.active for time_s, source in old if 1.4 < time_s < 1.7)


def test_a_sound_that_ends_with_the_motors_bears_no_track():
    assert not tracks_of(run(turns({40: [(0.2, 1.0)]}, 2.0), 160, lambda t: {"motors": t < 1.3}, audio=False))


def test_a_track_keeps_emitting_through_a_pause_of_3_s():
    updates = run(turns({70: [(0.2, 1.0), (4.2, 0.6)]}, 4.8))
    assert [kind for kind, _ in events_of(updates)] == ["appear", "start", "stop", "start", "stop", "leave"]
    (track,) = found_at(updates, [70])
    assert sum(len(source.audio) for _, source in track) == 4.8 * RATE - track[0][1].start_sample


@pytest.mark.parametrize("pause_s", [4.0, 4.7, 6.0])
def test_a_source_leaves_and_returns_under_its_id(pause_s):
    scene = turns({70: [(0.2, 1.0), (1.2 + pause_s, 0.7)]}, 2.0 + pause_s)
    updates = run(scene)
    assert events_of(updates) == [("appear", 1), ("start", 1), ("stop", 1), ("leave", 1)] * 2
    times_s = [event.time_s for update in updates for event in update.events]
    assert 1.0 < times_s[2] < 1.8 and 4.2 < times_s[3] < 5.0 and -0.04 < times_s[4] - 1.2 - pause_s < 0.4
    assert_no_overlap(updates)
    assert quality_db(tracks_of(updates)[1], scene.images[0, :, 0], 1.2 + pause_s, 1.5 + pause_s) > 10


@pytest.mark.parametrize("delay_s", [0.005, 0.03, 0.06, 0.128])
@pytest.mark.parametrize("talker", [0, 3])
def test_an_echo_gets_no_track(talker, delay_s):
    direct, echo = (placed(speech(talker, 2.6), 0.2 + lag_s, 3.0) for lag_s in (0, delay_s))
    found_at(run(mixed(RING, {30: plane_wave(direct, RING, 30)}, plane_wave(echo / 2, RING, 150)), audio=False), [30])


BACKGROUNDS = {
    "silence": lambda: np.zeros((2 * RATE, 6)),
    "dc": lambda: np.ones((2 * RATE, 1)) * np.linspace(0.1, 0.3, 6),
    "hum": lambda: mixed(RING, {}, np.outer(harmonics(50, 2.0, 0), np.linspace(0.8, 1.2, 6))).audio,
    "hiss": lambda: mixed(RING, {}, np.zeros((2 * RATE, 6)), snr_db=0).audio,
    "diffuse": lambda: diffuse(RING, 2.0, 0),
}


@pytest.mark.parametrize("muted", [0, 9000, 9700])
@pytest.mark.parametrize("name", BACKGROUNDS)
def test_a_background_gets_no_track(name, muted):
    updates = run(replace(one(), audio=BACKGROUNDS[name]() * (np.arange(2 * RATE) >= muted)[:, None]), audio=not muted)
    assert updates[-1].time_s == 2.0
    assert not tracks_of(updates)


# Options


def test_count_limits_the_tracks():
    assert max(len(update.sources) for update in run(two(), count=1)) == 1
    found_at(run(two(), count=2), [40, -100])


def test_count_gives_the_place_of_a_source_that_has_left_to_the_next():
    updates = run(turns({40: [(0.2, 0.8)], -100: [(4.7, 1.0)]}, 5.8), count=1)
    found_at(updates, [40, -100])
    assert max(len(update.sources) for update in updates) == 1


def test_toward_deg_gives_its_directions_in_order_from_the_start():
    tracks, length = tracks_of(run(two(), toward_deg=[-100, 160, 40])), len(two().audio)
    assert [track[0][1].start_sample for track in tracks.values()] == [0, 0, 0]
    assert [track[-1][1].azimuth_deg % 360 for track in tracks.values()] == pytest.approx([260, 160, 40])
    assert quality_db(tracks[1], two().images[1, :, 0]) > 8
    assert quality_db(tracks[3], two().images[0, :, 0]) > 8
    assert sound_of(tracks[2], length).std() < 0.2 * two().audio.std()


def test_toward_deg_keeps_other_talkers_out():
    (track,) = found_at(run(two(), toward_deg=[40]), [40])
    assert quality_db(track, two().images[0, :, 0]) > 8


@pytest.mark.parametrize("kind", ["mask", "mvdr"])
def test_other_filters_separate(kind):
    updates = run(two(), filter=kind)
    assert contents(updates) != contents(plain(two))
    for track, image in zip(found_at(updates, [40, -100]), two().images[:, :, 0], strict=True):
        assert quality_db(track, image) > 6
        assert sound_of(track, len(image)).std() == pytest.approx(image.std(), rel=0.25)


def test_dereverberate_shortens_the_tail():
    dry, times_s = placed(speech(0, 1.0), 0.2, 1.7), np.arange(RATE // 2) / RATE
    decay = 0.03 * (times_s > 0.01) * 10 ** (-3 * times_s / 0.6)
    tail = scipy.signal.fftconvolve(dry[:, None], diffuse(RING, 0.5, 0) * 10 * decay[:, None], axes=0)[: len(dry)]
    scene, ratios = mixed(RING, {70: plane_wave(dry, RING, 70)}, tail, snr_db=50), []
    for dereverberate in (False, True):
        sound = sound_of(found_at(run(scene, dereverberate=dereverberate), [70], 8)[0], len(dry))
        ratios.append(sound[round(1.25 * RATE) :].std() / sound.std())
    assert ratios[1] < 0.8 * ratios[0]


@pytest.mark.parametrize("kind", ["best", "mvdr"])
def test_all_channels_gives_each_microphone_its_image(kind):
    tracks = found_at(run(two(), all_channels=True, filter=kind), [40, -100])
    for track, image in zip(tracks, two().images, strict=True):
        sound = sound_of(track, len(image))
        assert min(si_sdr_db(sound[:, mic], image[:, mic]) for mic in range(6)) > 6


def test_the_robots_own_noise_gets_no_track_and_stays_out():
    def rattle(seed):
        return plane_wave(rush(2.0, seed) * (1.2 + np.sign(np.sin(np.arange(2 * RATE) / 400))), RING, -30)

    scene = mixed(RING, {70: plane_wave(placed(speech(0, 1.6), 0.4, 2.0), RING, 70)}, rattle(1))
    assert len(tracks_of(run(scene, audio=False))) == 2
    (track,) = found_at(run(scene, noise=mixed(RING, {}, rattle(2), seed=1).audio), [70])
    assert quality_db(track, scene.images[0, :, 0]) > 6


def test_without_audio_the_directions_are_the_same():
    tracks = found_at(run(two(), audio=False), [40, -100])
    for track, full in zip(tracks, found_at(plain(two), [40, -100]), strict=True):
        assert all(source.audio is None for _, source in track)
        assert [s.azimuth_deg for _, s in track[:40]] == [s.azimuth_deg for _, s in full[:40]]
        assert track[-1][1].level_db == pytest.approx(full[-1][1].level_db, abs=3)


@pytest.mark.parametrize("options", [{"filter": "mvdr-ban"}, {"details": True}, {"audio": np.zeros(9)}, {"cont": 1}])
def test_bad_options_are_refused(options):
    with pytest.raises(barnowl.InputError):
        barnowl.Stream(one().array, RATE, **options)


# Trouble


@pytest.mark.parametrize("seed", [2, 3])
def test_unmuting_in_the_middle_of_a_word_gives_one_true_track(seed):
    scene = render(RING, [70], seed=seed, duration_s=1.0)
    (track,) = found_at(run(replace(scene, audio=np.pad(scene.audio, [(8000, 0), (0, 0)])), audio=False), [70])
    assert track[-1][1].active and track[-1][1].elevation_deg < 20


def test_a_gap_keeps_the_clock_and_the_id():
    stream, audio = barnowl.Stream(one().array, RATE), one().audio
    updates = stream.push(audio[:14_000]) + stream.push(audio[19_000:], gap=5000) + stream.flush()
    (track,) = found_at(updates, [70])
    assert stream.sample_count == len(audio) == round(updates[-1].time_s * RATE)
    assert not sound_of(track, len(audio))[16_000:17_500].any()
    assert quality_db(track, one().images[0, :, 0], 1.3) > 10


def test_shedding_keeps_the_audio_and_puts_off_the_search():
    scene = turns({40: [(0.1, 2.4)], -100: [(1.2, 1.3)]}, 2.5)
    old, new = found_at(run(scene, 160, lambda t: {"shed": 0.6 < t < 1.7}), [40, -100])
    assert new[0][0] > 1.65
    assert quality_db(old, scene.images[0, :, 0], 0.6, 1.2) > 10


@pytest.mark.parametrize("all_channels", [False, True])
@pytest.mark.parametrize(("dead", "dies_s"), [(0, 0.0), (0, 1.1), (3, 1.1)])
def test_a_dead_microphone_is_left_out(dead, dies_s, all_channels):
    scene = turns({70: [(0.2, 2.8)]}, 3.0)
    scene.audio[round(dies_s * RATE) :, dead] = 0
    updates, reference = run(scene, all_channels=all_channels), int(dead == 0)
    ((warned_s, warning),) = [(update.time_s, warning) for update in updates for warning in update.warnings]
    assert f"Microphone {dead} is dead" in warning
    assert warned_s < dies_s + 0.6
    assert updates[-1].reference_mic == reference
    assert_no_overlap(updates)
    sound, late = sound_of(found_at(updates, [70])[0], 3 * RATE), round((dies_s + 0.7) * RATE)
    if all_channels:
        assert not sound[late:, dead].any()
        sound = sound[:, reference]
    assert si_sdr_db(sound[late:], scene.images[0, late:, reference]) > 10


def test_a_dead_microphone_stays_out_in_pauses_and_returns_when_it_works():
    image = plane_wave(placed(speech(0, 0.7), 0, 3.5) + placed(speech(1, 2.0), 1.5, 3.5), RING, 70)
    image[: round(2.5 * RATE), 0] = 0
    updates = run(mixed(RING, {70: image}, snr_db=50))
    assert {update.reference_mic for update in updates if 0.4 < update.time_s < 2.4} == {1}
    assert sum(len(update.warnings) for update in updates) == 1
    assert updates[-1].reference_mic == 0


@pytest.mark.parametrize(
    ("positions_m", "rate", "direction", "seen", "ambiguity"),
    [
        (line(4), RATE, (-60, 0), (60, 0), "cone"),
        (line(2, 0.1), RATE, (120, 0), (120, 0), "cone"),
        (ball(8), RATE, (120, -35), (120, -35), "none"),
        (ball(64, 0.1), RATE, (-20, 30), (-20, 30), "none"),
        (RING, 8000, (70, 0), (70, 0), None),
        (RING, 48_000, (70, 0), (70, 0), None),
    ],
    ids=["line", "pair", "solid", "64", "8 kHz", "48 kHz"],
)
def test_arrays_and_rates(positions_m, rate, direction, seen, ambiguity):
    scene = render(positions_m, [direction], rate=rate, duration_s=1.2)
    (track,) = found_at(run(scene), [seen[0]])
    assert quality_db(track, scene.images[0, :, 0], 0.3, rate=rate) > 10
    if ambiguity:
        assert track[-1][1].ambiguity == ambiguity
        assert track[-1][1].elevation_deg == pytest.approx(seen[1], abs=5)


@pytest.mark.parametrize("gain", [1e-7, 2.0**31, 1e13])
def test_the_level_changes_only_the_level(gain):
    (track,) = found_at(run(replace(one(), audio=one().audio * np.float32(gain))), [70])
    sound, usual = (sound_of(t, len(one().audio)).astype(float) for t in (track, tracks_of(plain(one))[1]))
    assert np.linalg.norm(sound / gain - usual) < 0.05 * np.linalg.norm(usual)


def test_a_refused_block_changes_nothing():
    stream, audio = barnowl.Stream(one().array, RATE), one().audio
    updates, good = stream.push(audio[:9001]), audio[9001:12_000]
    blocks = good.T, good[:, :5], good[:, 0], good[None], good * 1j, "a.wav", None, np.vstack([good, [[np.nan] * 6]])
    for block in (*blocks, good * 1e25):
        with pytest.raises(barnowl.InputError):
            stream.push(block, orientation=(0, 0, 1, 0), gap=700)
    orientations = (0, 0, 0, 0), (0, 0, 1), (0, 0, np.nan, 1), (0, 0, 2, 2), "north", 90, np.eye(4)
    others = {"gap": -1}, {"gap": 0.5}, {"playback": good[1:, 0]}, {"motors": np.ones(3), "gap": 700}, {"shed": "no"}
    for keywords in (*({"orientation": orientation, "gap": 700} for orientation in orientations), *others):
        with pytest.raises(barnowl.InputError):
            stream.push(good, **keywords)
    assert stream.push(audio[:0]) == []
    assert contents(updates + stream.push(audio[9001:]) + stream.flush()) == contents(plain(one))


@pytest.mark.parametrize("audio", [True, False])
@pytest.mark.parametrize("length", [0, 1, 512, 513, 2000])
def test_flush_gives_the_rest_and_ends_the_stream(length, audio):
    stream = barnowl.Stream(one().array, RATE, audio=audio, toward_deg=[70])
    updates = stream.push(one().audio[:length]) + stream.flush()
    assert max((update.time_s for update in updates), default=0) == length / RATE
    assert events_of(updates) == [("appear", 1), ("leave", 1)] * (length > 0)
    if audio:
        assert sum(len(source.audio) for update in updates for source in update.sources) == length
    for late in (stream.flush, lambda: stream.push(one().audio)):
        with pytest.raises(barnowl.InputError, match="flushed"):
            late()


def test_warm_up_changes_nothing():
    stream = barnowl.Stream(one().array, RATE)
    updates = stream.push(one().audio[:9001])
    stream.warm_up()
    assert contents(updates + stream.push(one().audio[9001:]) + stream.flush()) == contents(plain(one))
