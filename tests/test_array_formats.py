"""Other programs' array files, as people save them."""

import numpy as np
import pytest
from rendering import azimuth_errors_deg, render

import barnowl
from barnowl import InputError, load_array
from barnowl.arrays.directions import angle_between_deg, unit_vectors

POSITIONS_M = np.array([[0.0325, 0, 0.01], [0, 0.032, 0.012], [-0.032, 0, 0], [0, -0.0321, -0.005]])


def rows(layout, scale=1):
    return "".join(layout.format(*np.round(place * scale, 9), n=n) + "\n" for n, place in enumerate(POSITIONS_M))


def saved(tmp_path, suffix, text):
    (path := tmp_path / f"mine{suffix}").write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def cfg(channel_map="2, 3, 4, 5", mic="", general=""):
    mics = ",\n".join(f"{{ mu = ({x:+}, {y}, {z}); {mic} }}" for x, y, z in POSITIONS_M)
    return (
        f"# mine\nraw: {{ fS = 48000.0; nBits = 32; nChannels = 6; }}\nmapping: {{ map: ({channel_map}); }}\n"
        f"general: {{\n// the board\nspeedofsound: {{ mu = 343; }};\nmics = ({mics});\n{general} }}\n"
    )


CSV = "x,y,z\n" + rows("{},{},{}")
TOML = "positions_m = [\n" + rows("[{}, {}, {}],") + "]\n"
ACOULAR = '<?xml version="1.1"?>\n<MicArray>\n' + rows('<pos x="\t{}\t" y="{}" z="{}"/>') + "</MicArray>\n"
HARK_ROWS = rows('<position x="{}" y="{}" z="{}" id="{n}"/>').splitlines()
HARK = f'<hark_xml><positions type="microphone">\n{"".join(HARK_ROWS[::-1])}\n</positions></hark_xml>'
CLEAN = [(".csv", CSV), (".toml", TOML), (".xml", ACOULAR), (".XML", HARK), (".cfg", cfg())]
SAVINGS = {
    "clean": lambda text: text,
    "bom-crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank-rows": lambda text: "\n \n" + text.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("saving", SAVINGS.values(), ids=SAVINGS)
@pytest.mark.parametrize(("suffix", "text"), CLEAN, ids=[suffix for suffix, _ in CLEAN])
def test_any_editors_file_gives_the_same_array(tmp_path, suffix, text, saving):
    array = load_array(saved(tmp_path, suffix, saving(text)))
    np.testing.assert_allclose(array.positions_m, POSITIONS_M, atol=1e-12)
    assert (array.name, array.notes.source) == ("mine", f"mine{suffix}")


SPELLINGS = {
    "no-header": (".csv", rows("{},{},{}")),
    "names-and-no-header": (".csv", "My robot\n" + rows("mic {n},{},{},{}")),
    "savetxt": (".csv", "# x y z\n" + rows("{:.6e} {:.6e} {:.6e}")),
    "tabs": (".tsv", CSV.replace(",", "\t")),
    "semicolons": (".csv", "sep=;\n" + CSV.replace(",", ";").replace(".", ",").replace("-", "−")),
    "semicolons-and-no-header": (".csv", rows("{};{};{}").replace(".", ",")),
    "quoted-decimal-commas": (".csv", "x,y,z\n" + rows('"{}","{}","{}"').replace(".", ",")),
    "title": (".csv", '"Positions, x, y and z",,\nRev 2,2024,\n,,\n' + CSV.upper() + ",,\nTotal,1,2\n# done\n"),
    "millimetres": (".csv", "Mic,Pos X (mm),Pos Y (mm),Pos Z (mm),gain\n" + rows("#{n},{},{},{},3", 1000)),
    "row-of-units": (".csv", ",x,y,z\n,cm,cm,cm\n" + rows("{n},{},{},{}", 100)),
    "sorted": (".csv", "z,x,y,mic\n" + "\n".join(sorted(rows("{2},{0},{1},M{n}").splitlines()))),
    "xml-case": (".xml", ACOULAR.replace("pos x", "Pos X").replace("<MicArray>", '<MicArray xmlns="urn:a">')),
    "xml-decimal-commas": (".xml", ACOULAR.replace("0.", "0,")),
    "cfg-case": (".cfg", cfg().upper()),
    "toml-as-text": (".txt", TOML),
}


@pytest.mark.parametrize(("suffix", "text"), SPELLINGS.values(), ids=SPELLINGS)
def test_any_spelling_gives_the_same_array(tmp_path, suffix, text):
    np.testing.assert_allclose(load_array(saved(tmp_path, suffix, text)).positions_m, POSITIONS_M, atol=1e-12)


LAUGHS = '<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;&a;">]><MicArray name="&b;"/>'
REFUSALS = [
    (".csv", "", "describes no array"),
    (".csv", "x,y,z\n" + rows("{},{},{}").replace(".", ","), "Line 2 has 6 cells.*decimal commas"),
    (".csv", CSV.replace("0.032,", "n/a,", 1), "Line 3 has 'n/a' under 'y'"),
    (".csv", rows("{},{},{}").replace("0.0325", "#REF!"), "Line 1 has '#REF!'"),
    (".csv", rows("{n},{},{},{}"), "4 numbers, and no header"),
    (".csv", rows("{n},{},{}"), "counts up in ones"),
    (".csv", "0,1,2\n" + rows("{},{},{}"), "counts up in ones"),
    (".csv", "left,forward,up\n" + rows("{},{},{}"), "no columns x and y"),
    (".csv", CSV.replace("z", "height"), "no column z, and 'height' may be it"),
    (".csv", CSV.replace("z", "z (ft)"), "is in 'ft'"),
    (".csv", CSV.replace("z", "z_mm"), "a unit for only some axes"),
    (".csv", CSV.replace("z", "y"), "names an axis twice"),
    (".csv", 'x_mm,y_mm\n0,0\n"1,200",30.5\n', "Line 3 has '1,200'.*thousands"),
    (".csv", "x,y,z\n" + rows("{},{},{}", 1000), "millimetres"),
    (".csv", CSV.encode("utf-16"), "saved as UTF-8"),
    (".csv", CSV + " " * 2**18, "larger than 256 KiB"),
    (".csv", CSV * 300, "over 1000 rows"),
    (".toml", "a." * 100_000 + "a = 1", "nested too deeply"),
    (".toml", "My robot\n" + TOML, "line 1.*# comment"),
    (".toml", TOML.replace(".", ","), "decimal point"),
    (".toml", TOML.replace(" = ", "\xa0= "), "no-break space"),
    (".xml", "My robot\n" + ACOULAR, "not valid XML.*line 1"),
    (".xml", ACOULAR.replace('y="0.032"', 'y="far"'), "number 2 has y='far'"),
    (".xml", HARK.replace("microphone", "soundsource"), "describes no array"),
    (".xml", HARK.replace('id="1"', 'id="0"'), "Two positions have the id 0"),
    (".xml", '<Calib><pos factor="0.01"/></Calib>', "describes no array"),
    (".xml", LAUGHS, "entities, which can expand without bound"),
    (".xml", "<a>" * 30_000 + "</a>" * 30_000, "describes no array"),
    (".cfg", "My robot\n" + cfg(), "not valid libconfig.*row 1"),
    (".cfg", cfg().replace("0.01)", "0,01)"), "numbers take a decimal point"),
    (".cfg", cfg().replace("0.01)", "0,1)"), r"general.mics\[0\]: mu is .*decimal point"),
    (".cfg", 'version = "2.1";', "describes no array"),
    (".cfg", ' @include "other.cfg"\n' + cfg(), "does not follow @include"),
    (".cfg", "a = " + "(" * 5000, "nested too deeply"),
    (".cfg", cfg("1, 2, 3"), "mapping.map is .*each of the 4"),
    (".cfg", cfg("1, 2, 3, 7"), "from 1 to 6"),
    (".cfg", cfg("1, 2, 3, 3"), "a different channel"),
    (".cfg", cfg("1, 0, 0, 0"), "fewer than 2"),
    (".cfg", cfg(mic="direction = (0, 0, 0); angle = (80, 100);"), "direction .*not zero"),
]


@pytest.mark.parametrize(("suffix", "text", "cause"), REFUSALS, ids=[f"{s}-{cause}" for s, _, cause in REFUSALS])
def test_a_file_in_doubt_is_refused_by_name_and_cause(tmp_path, suffix, text, cause):
    with pytest.raises(InputError, match=rf"mine\{suffix}: .*{cause}"):
        load_array(saved(tmp_path, suffix, text))


def test_a_table_may_give_channels_and_leave_z_out(tmp_path):
    array = load_array(saved(tmp_path, ".csv", "Channel;X;Y\n4;0,1;0\n2;0;0,1\n"))
    assert (array.channels, array.positions_m.tolist()) == ((4, 2), [[0.1, 0, 0], [0, 0.1, 0]])


def test_harks_polar_positions(tmp_path):
    points = '<position azimuth="90" elevation="0" radius="0.1"/><position azimuth="0" elevation="90" radius="0.2"/>'
    array = load_array(saved(tmp_path, ".xml", f'<positions type="microphone" coordinate="polar">{points}</positions>'))
    np.testing.assert_allclose(array.positions_m, [[0, 0.1, 0], [0, 0, 0.2]], atol=1e-12)


def test_odas_counts_channels_from_one_and_feeds_silence_for_zero(tmp_path):
    array = load_array(saved(tmp_path, ".cfg", cfg("6, 0, 1, 2")))
    assert array.channels == (5, 0, 1)
    np.testing.assert_array_equal(array.positions_m, POSITIONS_M[[0, 2, 3]])
    assert (array.device.channel_count, array.device.rate, array.device.sample_format) == (6, 48_000, "s32")


def test_odas_filters_and_microphone_cones_multiply(tmp_path):
    filters = "{ direction = (0, 0, 1); angle = (80, 90); }, { direction = (0, 2, 0); angle = (80.0, 100.0); }"
    text = cfg(mic="direction = (1, 0, 0); angle = (60, 70);", general=f"spatialfilters = ({filters});")
    directions = unit_vectors([30, 30, -40, 100], [20, -60, 20, 20])
    assert load_array(saved(tmp_path, ".cfg", text)).covers(directions).tolist() == [True, False, False, False]
    assert not load_array(saved(tmp_path, ".cfg", cfg(mic="direction = (0, 0, 0); angle = (180, 180);"))).sectors


SHARED_REFUSALS = {"calib_vw_ring32": "describes no array", "delta1010lt": "coincident"} | dict.fromkeys(
    ("HW90D240_f10", "W90_D105_f10", "array92x", "array_84_10_9", "array_84_bomb_v3"), "microphones; expected 2 to 64"
)


@pytest.mark.parametrize(("pattern", "count"), [("odas/*.cfg", 14), ("acoular/*.xml", 18)])
def test_every_real_file_finds_a_source_or_is_refused_for_a_reason(shared_data, pattern, count):
    paths = sorted((shared_data / "formats").glob(pattern))
    assert len(paths) == count
    for path in paths:
        if path.stem in SHARED_REFUSALS:
            with pytest.raises(InputError, match=SHARED_REFUSALS[path.stem]):
                load_array(path)
            continue
        array = load_array(path)
        direction_deg = (40, 0 if array.ambiguity == "cone" else 30)
        audio = np.zeros((16_000, array.stream_channel_count), np.float32)
        audio[:, list(array.channels or range(array.mic_count))] = render(
            array.positions_m, [direction_deg], duration_s=1
        ).audio
        scene = barnowl.locate(audio, 16_000, array)
        assert len(scene.sources) == 1, path.name
        found = unit_vectors([scene.sources[0].azimuth_deg], scene.sources[0].elevation_deg)
        assert azimuth_errors_deg(scene, [40]) < 2, path.name
        assert angle_between_deg(found, unit_vectors(*direction_deg)[None]) < 4, path.name
