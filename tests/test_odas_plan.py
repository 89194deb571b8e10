"""Reading what an ODAS configuration asks for. No configuration is run here."""

import os
from fractions import Fraction
from pathlib import Path

import pytest
from odas_fakes import BLACKHOLE, TERMINAL, file, rows, sound, write_config

from barnowl import InputError
from barnowl.bridges.odas.interfaces import Card, Socket
from barnowl.bridges.odas.plan import read_plan

DOOR = {"tag": "door", "x": 0.0, "y": 2.0, "z": 0.0}


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_real_configuration_gives_a_plan_or_names_its_fault(shared_data):
    paths, refusals = sorted((shared_data / "formats/odas").glob("*.cfg")), {}
    for path in paths:
        try:
            plan = read_plan(path)
        except InputError as error:
            refusals[path.stem] = str(error)
            if "<IP>" not in str(error):
                continue
            Path("filled.cfg").write_text(path.read_text().replace("<IP>", "127.0.0.1"))
            plan = read_plan("filled.cfg")
        assert len(plan.sounds) == 2 and plan.slot_count == 4 and " sne, " in plan.notes[-1]
    assert len(paths) == 14 and list(refusals) == ["delta1010lt", "matrix_creator", "matrix_voice"]
    assert "coincident" in refusals.pop("delta1010lt")
    assert all("ssl.potential.interface.ip is '<IP>'" in refusal for refusal in refusals.values())


def test_a_real_configuration_in_detail(shared_data):
    plan = read_plan(shared_data / "formats/odas/respeaker_usb_4_mic_array.cfg")
    assert (plan.origin, plan.rate, plan.channel_count, plan.bits) == (Card("hw:1,0"), 16_000, 6, 16)
    assert (plan.hop_s, plan.patience_s) == (Fraction(1, 125), (2.0,) * 4)
    assert [output.destination for output in plan.rows] == [Socket("127.0.0.1", 9001), Socket("127.0.0.1", 9000)]
    assert [(str(output.destination), output.filter, output.gain) for output in plan.sounds] == [
        ("separated.raw", "mvdr", 1.0),
        ("postfiltered.raw", "best", 10.0),
    ]


def test_unused_keys_are_named_once_and_whole_groups_by_their_name():
    tuning = {"sne": {"b": 3, "L": 150}, "sst.Pnew": 0.1, "sss.postfiltered": sound(BLACKHOLE) | {"gain": 10.0}}
    assert read_plan(write_config(tuning)).notes == (
        "barnowl needs no tuning, and has no use for: sst.pnew, sne, sss.postfiltered.gain.",
    )
    assert read_plan(write_config()).notes == ()


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"sst.tracked.format": "undefined"}, "nothing goes to tracks.txt"),
        ({"sst.tracked.interface": BLACKHOLE}, "nothing is written"),
        ({"sst.add": "static"}, "every slot stays empty"),
    ],
)
def test_a_configuration_that_does_nothing_says_so(changes, note):
    assert note in read_plan(write_config(changes)).notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw.nBits": 12}, "raw.nBits is 12; expected 8, 16, 24 or 32"),
        ({"raw.fS": 0}, "raw.fS is 0"),
        ({"raw.interface": None}, "raw.interface.type is missing"),
        ({"raw.interface": TERMINAL}, "raw.interface.type is 'terminal'"),
        ({"raw.interface": {"type": "pulseaudio", "source": "a", "channelmap": ("mono",)}}, "each of the 4 channels"),
        ({"general.size.hopSize": 0}, "general.size.hopSize is 0"),
        ({"sst.N_inactive": ()}, "one for each slot"),
        ({"sst.tracked.format": "binary"}, 'expected "json" or "undefined"'),
        ({"sst.tracked.interface": {"type": "socket", "ip": "127.0.0.1", "port": 70_000}}, "port is 70000"),
        ({"ssl.potential": rows(TERMINAL, "binary")}, "ssl.potential.interface.type is 'terminal'"),
        ({"sss.separated": sound(TERMINAL)}, "sss.separated.interface.type is 'terminal'"),
        ({"sss.separated": sound(file("out.raw")), "sss.gain_sep": "loud"}, "sss.gain_sep is 'loud'"),
        ({"sst.target": (DOOR,) * 5}, "sst.target has 5 entries"),
        ({"sst.target": (DOOR | {"y": 0.0},)}, r"sst.target\[0\].* not zero"),
        ({"sss.separated": sound(file("./in.raw"))}, "sss.separated would write over in.raw, which is the file of raw"),
        ({"sss.separated": sound(file("tracks.txt"))}, "the file of sst.tracked"),
        ({"sst.tracked.interface": file("odas.cfg")}, "the file of the configuration"),
    ],
)
def test_bad_settings_are_refused_by_name(changes, message):
    with pytest.raises(InputError, match=f"^odas.cfg: .*{message}"):
        read_plan(write_config(changes))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_that_is_a_link_to_the_input_is_refused(link):
    Path("in.raw").write_bytes(b"precious")
    link("in.raw", "tracks.txt")
    with pytest.raises(InputError, match="would write over"):
        read_plan(write_config())


def test_outputs_may_share_the_null_device():
    plan = read_plan(write_config(dict.fromkeys(("sss.separated", "sss.postfiltered"), sound(file(os.devnull)))))
    assert len(plan.sounds) == 2
