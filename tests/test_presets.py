"""Presets, mountings and sectors, and the `arrays` command that shows them."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from live_fakes import BLOCK, Card, noise, sounddevice_with
from rendering import azimuth_errors_deg, line, render, ring
from sounds import ball
from typer.testing import CliRunner

import barnowl
from barnowl import InputError, load_array
from barnowl.arrays.directions import angles_deg, spiral, unit_vectors
from barnowl.arrays.sectors import Sector
from barnowl.cli import app
from barnowl.io.array_file import array_toml, preset_names

USB = "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:4,0)"
ROLL_90 = [0.7071, 0, 0, 0.7071]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plug_in(monkeypatch):
    return lambda *cards: monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(*cards))


def loaded(text, name="robot.toml"):
    Path(name).write_text(text, "utf-8")
    return load_array(name)


def shown(*arguments):
    result = CliRunner().invoke(app, ["arrays", *arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_picks_its_microphones_from_the_stream_and_says_where_it_is_from(name):
    array = load_array(name)
    audio = 0.01 * noise(16_000, array.stream_channel_count)
    audio[:, list(array.channels or range(array.mic_count))] = render(array.positions_m, [35], duration_s=1).audio
    scene = barnowl.locate(audio, 16_000, array)
    expected_deg = angles_deg(array.fold(unit_vectors([35])))[0, 0] if name == "nao-v6" else 35  # its plane is tilted
    assert [source.azimuth_deg for source in scene.sources] == [pytest.approx(expected_deg, abs=2)]
    assert scene.array == name
    assert array.notes.description and not array.notes.source.endswith(".toml")


ODAS_TWINS = {
    "respeaker-usb": "respeaker_usb_4_mic_array",
    "respeaker-4-hat": "respeaker_4_mic_array",
    "respeaker-6-hat": "respeaker_6_mic_array",
    "respeaker-v1": "respeaker",
    "matrix-creator": "matrix_creator",
    "matrix-voice": "matrix_voice",
    "minidsp-uma-8": "minidsp",
    "ps-eye": "pseye",
    "pepper": "pepper",
}


@pytest.mark.parametrize(("name", "twin"), ODAS_TWINS.items())
def test_a_preset_agrees_with_odas(shared_data, name, twin):
    preset, odas = load_array(name), load_array(shared_data / "formats" / "odas" / f"{twin}.cfg")
    np.testing.assert_allclose(preset.positions_m[:, :2], odas.positions_m[:, :2], atol=1e-4)
    assert (preset.channels, preset.stream_channel_count) == (odas.channels, odas.stream_channel_count)


def test_the_usb_preset_finds_the_talkers_of_real_recordings(shared_data):
    """They hold the four raw channels alone, and their labels are turned by 135° from the maker's frame."""
    folder = shared_data / "recordings" / "respeaker4"
    array = loaded('base = "respeaker-usb"\nchannels = [0, 1, 2, 3]\nyaw_deg = -135')
    errors_deg = [
        azimuth_errors_deg(barnowl.locate(*soundfile.read(folder / name), array), truth["azimuth_deg"])
        for name, truth in json.loads((folder / "truth.json").read_text())["files"].items()
    ]
    assert len(errors_deg) == 9
    assert np.concatenate(errors_deg).max() < 2


def test_a_file_comes_before_a_preset_and_a_slip_gets_a_hint():
    Path("ami").mkdir()
    assert (load_array("ami").mic_count, load_array("PS_Eye").name) == (8, "ps-eye")
    assert loaded("positions_m = [[0, 0, 0], [0.1, 0, 0]]", "pepper").mic_count == 2
    with pytest.raises(InputError, match=r"no such file or preset\. Did you mean respeaker-usb\?"):
        load_array("respeker-usb")


@pytest.mark.parametrize("seed", range(3))
def test_a_preset_finds_its_card_and_asks_for_its_stream(plug_in, seed):
    cards = [Card(USB, noise(BLOCK, 6), fewest_channels=6), Card("default", noise(1, 32)), Card("Webcam", noise(1, 6))]
    cards.append(Card("micArray RAW SPK", noise(BLOCK, 8), dtypes=("int32",), rates=(16_000, 48_000)))
    np.random.default_rng(seed).shuffle(cards)
    plug_in(*cards)
    usb, uma = (barnowl.capture(load_array(name)) for name in ("respeaker-usb", "minidsp-uma-8"))
    assert (usb.name, usb.channel_count, usb.rate) == (USB, 6, 16_000)
    assert (uma.name, uma.channel_count, uma.rate) == ("micArray RAW SPK", 8, 48_000)
    assert barnowl.capture(load_array("respeaker-usb"), device="default").channel_count == 6


@pytest.mark.parametrize(
    ("name", "cards", "cause"),
    [
        ("respeaker-usb", [Card(USB, noise(1, 1))], "records 1 channel.*Seeed's 6-channel firmware"),
        ("minidsp-uma-8", [Card("micArray DSP", noise(1, 2))], "miniDSP's raw firmware"),
        ("respeaker-usb", [Card("Laptop", noise(1, 6))], "No device is named like 'ReSpeaker 4 Mic Array'.*Laptop"),
        ("respeaker-usb", [Card(USB, noise(1, 6))] * 2, "2 devices may be"),
    ],
)
def test_a_presets_card_that_will_not_do_is_refused(plug_in, name, cards, cause):
    plug_in(*cards)
    with pytest.raises(InputError, match=cause):
        barnowl.capture(load_array(name))


def test_a_pipe_has_the_presets_channels_and_no_guessed_format():
    assert barnowl.capture(load_array("respeaker-usb"), input="-", rate=16_000).channel_count == 6
    with pytest.raises(InputError, match=r"delivers s32\. Give --sample-format"):
        barnowl.capture(load_array("respeaker-6-hat"), input="-", rate=16_000)


@pytest.mark.parametrize(
    ("mounting", "expected_deg"),
    [
        ("yaw_deg = 90", (120, 40)),
        ("rotation = [1, 0, 0, 0]", (-30, -40)),
        ("rotation = [[0, 0, 1], [0, 1, 0], [-1, 0, 0]]", (30.8, -41.6)),
    ],
    ids=["turned", "upside-down", "upright"],
)
def test_a_mounting_puts_results_in_the_robots_frame(mounting, expected_deg):
    audio = render(load_array("matrix-creator").positions_m, [(30, 40)]).audio
    array = loaded(f'base = "matrix-creator"\n{mounting}')
    found = [(source.azimuth_deg, source.elevation_deg) for source in barnowl.locate(audio, 16_000, array).sources]
    assert (array.frame, found) == ("robot", [pytest.approx(expected_deg, abs=2)])


def test_a_base_is_found_beside_its_file_and_keeps_what_is_not_changed():
    Path("parts").mkdir()
    loaded('base = "respeaker-usb"\nyaw_deg = 30\nspeed_of_sound_m_s = 350', "parts/board.toml")
    array = loaded('base = "board.toml"\nyaw_deg = 60\nchannels = [2, 1, 3, 4]', "parts/head.toml")
    np.testing.assert_allclose(array.positions_m[2], [0, 0.032, 0], atol=1e-12)
    assert (array.name, array.playback_channels, array.speed_of_sound_m_s) == ("head", (5,), 350)
    assert array.device == load_array("respeaker-usb").device
    assert loaded('base = "respeaker-usb"\nchannels = [0, 1, 2, 3]').stream_channel_count == 4
    assert loaded("head_radius_m = 0.09\nchannels = [1, 0]").channels == (1, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('base = "./robot.toml"', "its own base"),
        ('base = "absent.cfg"', "absent.cfg: There is no such file"),
        ('base = "ami"\nhead_radius_m = 0.09', "both base and head_radius_m"),
        ('base = "ami"\nyaw_deg = 3\nrotation = [0, 0, 0, 1]', "either yaw_deg or"),
        ('base = "ami"\nrotation = [0, 0, 90]', "expected a quaternion"),
        ('base = "ami"\nrotation = [[-1, 0, 0], [0, 1, 0], [0, 0, 1]]', "only turns"),
        ('base = "ami"\nplayback_channels = [7]', "differ from each other and from the microphones'"),
        ('base = "ps-eye"\nplayback_channels = [4]', "channel_count is 4"),
        ('base = "ami"\nsectors = [[-60, 60]]', "expected a list of tables"),
        ('base = "ami"\nsectors = [{azimuth = [0, 9]}]', "Did you mean azimuth_deg"),
        ('base = "ami"\nsectors = [{azimuth_deg = [9, 9]}]', "3 to 360 degrees apart"),
        ('base = "ami"\nsectors = [{elevation_deg = [40, 0]}]', "lowest, highest"),
        ('base = "ami"\nsectors = [{cones = [{direction = [0, 0, 1], within_deg = 0}]}]', "hold no direction"),
        ('base = "ami"\nsectors = [' + "{}," * 257 + "]", "too many sectors"),
        ('base = "ami"\n[device]\nrate = 16', "rate is 16"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_change_is_refused(text, cause):
    with pytest.raises(InputError, match=rf"robot\.toml: .*{cause}"):
        loaded(text)


def test_bases_nest_only_so_deep():
    for depth in range(9):
        Path(f"{depth}.toml").write_text(f'base = "{depth - 1}.toml"' if depth else 'base = "ami"')
    assert load_array("7.toml").mic_count == 8
    with pytest.raises(InputError, match="more than 8 other files"):
        load_array("8.toml")


@pytest.mark.parametrize(
    ("positions_m", "sector", "true_deg", "reported_deg"),
    [
        (ring(4), Sector((135, -135)), (-170, 0), (-170, 0)),
        (ring(4), Sector((135, -135)), (-125, 0), None),
        (ring(4), Sector((-150, 150)), (-152, 0), (-152, 0)),
        (ring(4), Sector(elevation_deg=(-90, -20)), (10, 50), (10, -50)),
        (ring(4), Sector(elevation_deg=(5, 90)), (10, 0), (10, 0)),
        (ring(4), Sector(elevation_deg=(-5, 5)), (10, 28), (10, 28)),
        (ring(4), Sector(elevation_deg=(-5, 5)), (10, 45), None),
        (ball(6), Sector(elevation_deg=(-90, -20)), (10, 50), None),
        (line(4), Sector((-120, -30)), (60, 0), (-60, 0)),
        (line(4), Sector((-120, -30)), (170, 0), None),
    ],
)
def test_a_source_is_covered_if_it_sounds_like_one_inside_and_is_put_there(positions_m, sector, true_deg, reported_deg):
    array, direction = barnowl.Array.from_positions(positions_m).within(sector), unit_vectors(*true_deg)[None]
    assert array.covers(direction).tolist() == [reported_deg is not None]
    np.testing.assert_allclose(angles_deg(array.on_covered_side(direction))[0], reported_deg or true_deg, atol=1e-6)


def test_only_a_talker_in_a_files_sector_is_reported():
    array = loaded('base = "ami"\nyaw_deg = 90\nsectors = [{azimuth_deg = [100, 160]}]')
    scene = barnowl.locate(render(load_array("ami").positions_m, [30, -100]).audio, 16_000, array)
    assert (scene.frame, [source.azimuth_deg for source in scene.sources]) == ("robot", [pytest.approx(120, abs=2)])


@pytest.mark.parametrize("mounting", [{"yaw_deg": 170}, {"rotation": ROLL_90}])
def test_sectors_turn_with_their_array(mounting):
    array = barnowl.Array.from_positions(ball(6)).within(Sector((-100, 120), (-10, 50)))
    mounted = array.mounted(**mounting)
    rotation = np.linalg.lstsq(array.positions_m, mounted.positions_m)[0]
    before, after = array.covers(spiral(2000)), mounted.covers(spiral(2000) @ rotation)
    assert 0.2 < before.mean() < 0.4
    assert (before != after).mean() < 0.01


@pytest.mark.parametrize("name", ["respeaker-6-hat", "ps-eye"])
def test_the_printed_file_gives_the_array_back(name):
    array = load_array(name).within(Sector((-60, 60))).mounted(rotation=ROLL_90)
    array = loaded(array_toml(array).replace(f'"{name}"', r'"Zoë \"1\"\n\u007f"'))
    again = loaded(shown("robot.toml", "--toml"), "again.toml")
    np.testing.assert_allclose(again.positions_m, load_array(name).mounted(rotation=ROLL_90).positions_m, atol=1e-6)
    np.testing.assert_allclose(again.fold(spiral(50)), array.fold(spiral(50)), atol=1e-5)
    assert (again.name, again.frame, again.device) == ('Zoë "1"\n\x7f', "robot", load_array(name).device)
    assert (again.channels, again.playback_channels) == (array.channels, load_array(name).playback_channels)
    assert again.covers(unit_vectors([0, 180])).tolist() == [True, name == "ps-eye"]


def test_the_command_lists_and_draws():
    assert all(f"\n{name} " in shown() for name in preset_names())
    assert [entry["name"] for entry in json.loads(shown("--json"))] == preset_names()
    assert json.loads(shown("respeaker-usb", "--json"))["channels"] == [1, 2, 3, 4]
    text = shown("respeaker-usb")
    assert "+x (seen from above) ^ 3 +y < 4 + 2 1 channel" in " ".join(text.split())
    assert "Unverified: No source ties +x" in text and "Source: Seeed's" in text


def test_the_command_shows_coverage_and_keeps_a_name_as_text():
    loaded('name = "[red]\\u001b[2J"\nbase = "tamago"\nsectors = [{azimuth_deg = [0, 90]}]')
    text = shown("robot.toml")
    assert f"   0°  {'.' * 15}{'#' * 16}{'.' * 30}\n" in text
    assert text.startswith(r"[red]\x1b[2J")


def test_an_array_without_positions_is_drawn_by_its_delays():
    loaded("head_radius_m = 0.09")
    assert "+y < 0 + 1" in " ".join(shown("robot.toml").split())
