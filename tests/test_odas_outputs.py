"""What `barnowl odas` writes: the layout, the slots and the audio."""

import json
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from live_fakes import encode
from models import needs_voice
from odas_fakes import (
    column,
    file,
    read_channels,
    read_objects,
    rows,
    run,
    sound,
    split_like_odas_ros,
    split_like_odas_web,
    stamps,
    write_config,
)
from rendering import plane_wave, render, ring, si_sdr_db, speech
from scipy.signal import fftconvolve
from sounds import at_level, mixed, placed, rush, toward
from talking import whine

from barnowl import InputError, load_array
from barnowl.bridges.odas import bridge, layout
from barnowl.bridges.odas.engine import Step, Voice
from barnowl.bridges.odas.messages import Messages
from barnowl.bridges.odas.plan import read_plan
from barnowl.bridges.odas.slots import Seat
from barnowl.io.audio_file import read_audio
from barnowl.lab.demo import ARRAY_FILE, TALKERS

RATE, HOP, STEP = 16_000, 128, 512
BOTH = {"sss.separated": sound(file("separated.raw")), "sss.postfiltered": sound(file("post.raw"))}
CATEGORIES = {"classify.category": rows(file("categories.txt"))}
DOOR = {"tag": "door", "x": 0.0, "y": 2.0, "z": 0.0}


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_on(scene, changes, **options):
    Path("in.raw").write_bytes(encode(scene.audio, "int16"))
    run(changes, scene.audio.shape[1], **options)
    return read_objects()


def azimuths_deg(entry):
    return [np.degrees(np.arctan2(row["y"], row["x"])) for row in entry["src"] if row.get("id", row.get("E"))]


@pytest.mark.parametrize("name", ["tracked", "potential"])
def test_the_layout_reproduces_a_real_capture_to_the_byte(shared_data, name):
    real = (shared_data / f"formats/odas/{name}_stream.txt").read_bytes()
    objects, stamper, ours = split_like_odas_ros([real]), layout.Stamper(Fraction(1), is_binary=False), []
    for entry in objects:
        if name == "potential":
            body = layout.potential_body([tuple(row.values()) for row in entry["src"]])
        else:
            seats = [Seat(r["id"], 1, r["tag"], (r["x"], r["y"], r["z"]), r["activity"]) for r in entry["src"]]
            body = layout.tracked_body([seat if seat.id else None for seat in seats])
        ours.append(stamper.objects(body, entry["timeStamp"])[-1])
    assert len(objects) == 10 and b"".join(ours) == real


def test_both_consumers_read_the_stream_however_it_is_cut_and_a_tag_stays_text():
    tag = 'tür }\n{ "{'
    body = layout.tracked_body([Seat(1, -1, tag, (0.0, 1.0, 0.0), 1.0), None])
    stream = b"".join(layout.Stamper(Fraction(HOP), is_binary=False).objects(body, 20 * HOP))
    for size in (1, 7, 300, len(stream)):
        chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
        objects = split_like_odas_ros(chunks)
        assert stamps(objects) == list(range(1, 21)) and split_like_odas_web(chunks) == objects[:-1]
        assert objects[0]["src"][0]["tag"] == tag
    with pytest.raises(json.JSONDecodeError):  # which shows that the layout matters to this splitter
        split_like_odas_web(["".join(json.dumps(entry) + "\n" for entry in objects).encode()])


def test_two_talkers_fill_two_slots_and_each_channel_holds_its_own():
    scene = render(ring(6), (40, -100), duration_s=3)
    objects = run_on(scene, BOTH | {"ssl.potential": rows(file("pots.txt"))})
    pots = read_objects("pots.txt")
    assert stamps(objects) == stamps(pots) == list(range(1, 376))
    assert [(row["id"], row["tag"]) for row in objects[-1]["src"]] == [(1, "dynamic"), (2, "dynamic"), (0, ""), (0, "")]
    for entry in (objects[250], pots[250]):
        np.testing.assert_allclose(sorted(azimuths_deg(entry)), (-100, 40), atol=3)
    energies = column(pots, "E")
    assert (np.diff(energies) <= 0).all() and 0.3 < energies[250, 1] <= energies[250, 0] <= 1
    outputs = [read_channels(path) for path in ("separated.raw", "post.raw")]
    for channels in outputs:
        assert not channels[np.repeat(column(objects, "id") == 0, HOP, axis=0)].any()
        for slot, azimuth_deg in enumerate(azimuths_deg(objects[-1])):
            image = scene.image_of(SimpleNamespace(azimuth_deg=azimuth_deg))[:, 0]
            assert si_sdr_db(channels[RATE:, slot], image[RATE:]) > 8  # the mixture has 0
    assert not np.array_equal(*outputs)


def test_the_first_word_is_whole_unless_pre_roll_is_turned_off():
    image = plane_wave(placed(speech(0, 1.0), 1.024, 2.048), ring(4), 60)
    scene, word = mixed(ring(4), {60: image}, snr_db=20), slice(32 * STEP, 32 * STEP + RATE // 10)
    changes = {"sss.postfiltered": BOTH["sss.postfiltered"]}
    assert column(run_on(scene, changes), "id")[word.start // HOP, 0] == 1
    assert si_sdr_db(read_channels("post.raw")[word, 0], image[word, 0]) > 15
    run_on(scene, changes, pre_roll=False)
    assert not read_channels("post.raw")[: word.start + STEP].any()


@pytest.mark.parametrize("add", ["static", "dynamic"])
def test_a_target_has_the_first_slot_and_no_twin(add):
    scene = render(ring(6), (90, -30), duration_s=2.4)
    changes = {"sst.target": (DOOR,), "sst.add": add, "ssl.potential": rows(file("pots.bin"), "binary")}
    objects = run_on(scene, changes | {"sss.separated": BOTH["sss.separated"]})
    first = {"id": 1, "tag": "door", "x": 0.0, "y": 1.0, "z": 0.0}
    assert all(first.items() < entry["src"][0].items() for entry in objects)
    assert column(objects, "activity")[250, 0] == 1
    assert column(objects, "id").max(0).tolist() == [1, 2 * (add == "dynamic"), 0, 0]
    channels = read_channels("separated.raw")
    for slot in range(1 + (add == "dynamic")):
        assert si_sdr_db(channels[RATE:, slot], scene.images[slot, RATE:, 0]) > 8
    pots = np.fromfile("pots.bin", "<f4").reshape(len(objects), 4, 4)[250]
    np.testing.assert_allclose(sorted(pots[:2, :2].tolist()), [toward(90)[:2], toward(-30)[:2]], atol=0.06)


@needs_voice
def test_a_talker_is_speech_and_a_noise_is_not():
    signals = {20: speech(1, 1.5), -120: rush(1.5, seed=0)}
    for (azimuth_deg, signal), category in zip(signals.items(), ("speech", "nonspeech"), strict=True):
        run_on(mixed(ring(4), {0: plane_wave(placed(signal, 0.5, 2), ring(4), azimuth_deg)}), CATEGORIES)
        assert column(read_objects("categories.txt"), "category")[-1].tolist() == [category, *["undefined"] * 3]


@needs_voice
@pytest.mark.parametrize("is_target", [False, True])
def test_a_talker_who_leaks_into_another_slot_does_not_make_it_speech(is_target):
    mics = tuple({"mu": tuple(position)} for position in load_array(ARRAY_FILE).positions_m.round(6).tolist())
    dry = placed(speech(0, 2.5), 0.5, 3.0), 0.3 * (not is_target) * whine(3.0, 1)
    responses = (read_audio(path).samples for path in TALKERS)  # from 32° and 141°, in a room
    heard = sum(fftconvolve(x[:, None], h, axes=0)[: len(x)] for x, h in zip(dry, responses, strict=False))
    changes = {"general.mics": mics, "sss.separated": BOTH["sss.separated"], "sst.target": (DOOR,) * is_target}
    scene = mixed(ring(8), {0: at_level(heard)})
    rows_deg = azimuths_deg(run_on(scene, CATEGORIES | changes)[-1])
    is_speech = (column(read_objects("categories.txt"), "category") == "speech").any(axis=0)
    assert len(rows_deg) == 2 and is_speech[:2].tolist() == [abs(azimuth - 32) < 10 for azimuth in rows_deg]


def test_without_the_extra_categories_are_undefined_and_it_says_so(monkeypatch, caplog):
    def absent():
        raise InputError("It needs the extra 'voice'.")

    monkeypatch.setattr(bridge, "voice_model", absent)
    assert column(run_on(render(ring(4), [20], duration_s=1), CATEGORIES), "id").any()
    assert set(column(read_objects("categories.txt"), "category").flat) == {"undefined"}
    assert "will be \"undefined\". It needs the extra 'voice'" in caplog.text


def scripted(activity, changes=()):
    """The messages for tracks that sound in the steps where `activity[id]` is true. A track's samples are id / 100."""
    config = {"sst.N_inactive": (40, 40), "sss.separated": sound(file("out.raw"))} | dict(changes)
    steps = []
    for number in range(len(next(iter(activity.values())))):
        voices = []
        for key, is_active in activity.items():
            if any(is_active[: number + 1]):
                length = STEP * (1 if any(is_active[:number]) else min(number + 1, 24))
                source = SimpleNamespace(id=key, active=is_active[number])
                voices.append(Voice(source, (key / 100, 0.0, 0.0), (np.full(length, key / 100, np.float32),)))
        steps.append(Step((number + 1) * STEP, voices, [], set(), ()))
    messages = Messages(read_plan(write_config(config)), RATE, None, pre_roll=True)
    sent = [messages.of([step], is_last=step is steps[-1]) for step in steps]
    return sent, split_like_odas_ros(message for part in sent for message in part["sst.tracked"])


def test_a_source_that_returns_after_its_patience_has_a_new_id():
    _, objects = scripted({7: [True] * 5 + [False] * 9 + [True] * 5 + [False] * 50 + [True] * 5})
    ids = column(objects, "id")
    assert ids[np.append(True, np.diff(ids[:, 0]) != 0)].tolist() == [[1, 0], [0, 0], [2, 0]]
    assert (ids[:, 0] == 1).sum() == 19 * STEP // HOP + 40


@pytest.mark.parametrize("seed", range(6))
def test_slots_keep_their_rules_among_more_sources_than_fit(seed):
    rng = np.random.default_rng(seed)
    activity = {key: np.repeat(rng.random(60) < 0.25, rng.integers(2, 20, 60))[:400].tolist() for key in range(1, 6)}
    sent, objects = scripted(activity, {"sst.N_inactive": (10, 20, 40)})
    before, last_id = [0, 0, 0], 0
    for ids in column(objects, "id").tolist():
        for slot, (old, new) in enumerate(zip(before, ids, strict=True)):
            if new not in (old, 0):
                assert (old, new) == (0, last_id + 1) and all(map(max, before[:slot], ids[:slot]))
                last_id = new
        before = ids
    assert last_id > 10
    Path("out.raw").write_bytes(b"".join(hop for part in sent for hop in part.get("sss.separated", ())))
    keys = column(objects, "x")
    np.testing.assert_allclose(read_channels("out.raw", 3), np.repeat(keys, HOP, axis=0), atol=1e-4)
    assert all(len(set(row[row > 0])) == (row > 0).sum() for row in keys)


def test_a_live_reader_gets_a_track_at_once_and_its_first_word_with_it():
    live = {"raw.interface": {"type": "soundcard_name", "devicename": "x"}, "sst.tracked.interface.type": "terminal"}
    sent, _ = scripted({1: [False] * 40 + [True] * 30}, live)
    assert [column(split_like_odas_ros(sent[step]["sst.tracked"]), "id").max() for step in (39, 40)] == [0, 1]
    assert [any(b"".join(sent[step]["sss.separated"])) for step in (39, 41)] == [False, True]
