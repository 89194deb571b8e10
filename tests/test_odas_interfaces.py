"""The inputs and outputs of `barnowl odas`, on loopback, with a stand-in method that echoes the first microphone."""

import os
import signal
import socket
import struct
import subprocess
import sys
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import live_fakes
import numpy as np
import pytest
import soundfile
from live_fakes import RATE, Card, EchoFollower, encode, noise, sounddevice_with
from odas_fakes import (
    PATIENCE_S,
    TERMINAL,
    Port,
    Running,
    file,
    read_all,
    read_channels,
    read_objects,
    rows,
    run,
    sound,
    split_like_odas_ros,
    split_like_odas_web,
    stamps,
    wait_until,
    write_config,
)

from barnowl import InputError, cli, stream
from barnowl.bridges.odas import inputs, sinks
from barnowl.cli.odas import main as odaslive

HOP = 128
AUDIO = noise(RATE)
SECOND = encode(AUDIO, "int16")
ECHO = {"sss.separated": sound(file("out.raw"))}
posix = pytest.mark.skipif(os.name != "posix", reason="signals, named pipes and scripts are POSIX's")


@pytest.fixture(autouse=True)
def current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "follower_for", EchoFollower)
    Path("in.raw").write_bytes(SECOND)


@pytest.fixture
def ports():
    with closing(Port()) as first, closing(Port()) as second:
        yield first, second


def assert_echoed(audio=AUDIO):
    np.testing.assert_array_equal(read_channels("out.raw")[:, 0], audio[:, 0])


@pytest.mark.parametrize("bits", [8, 16, 24, 32])
def test_every_width_goes_in_and_comes_out(bits):
    Path("in.raw").write_bytes(encode(audio := np.floor(AUDIO * 128) / 128, f"int{bits}"))
    run({"raw.nBits": bits, "sss.separated": sound(file("out.raw"), bits=bits)})
    np.testing.assert_array_equal(read_channels("out.raw", bits=bits), audio * [1, 0, 0, 0])


@pytest.mark.parametrize("bits", [8, 16, 24, 32])
def test_a_gain_clamps_and_says_so_once(bits, caplog):
    run({"sss.postfiltered": sound(file("out.raw"), bits=bits), "sss.gain_pf": 3.0})
    expected = np.clip(3 * AUDIO[:, 0].astype(float), -1, 1 - 2.0 ** (1 - bits))
    np.testing.assert_allclose(read_channels("out.raw", bits=bits)[:, 0], expected, rtol=0, atol=2.0**-bits)
    assert caplog.text.count("Lower sss.gain_pf") == 1


@pytest.mark.parametrize(("rate", "output_rate", "hop"), [(16_000, 44_100, 512), (48_000, 16_000, 128)])
def test_resampling_keeps_pitch_and_time_and_stamps_count_the_configured_hops(rate, output_rate, hop):
    def tone(count, at_rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(count) / at_rate)

    Path("in.raw").write_bytes(encode(tone(rate + 10, rate)[:, None] + noise(rate + 10) / 1000, "int16"))
    run({"raw.fS": rate, "sss.separated": sound(file("out.raw"), output_rate, hop)})
    channel = read_channels("out.raw")[:, 0]
    assert len(channel) == (output_rate // hop + 1) * hop and stamps(read_objects()) == list(range(1, 127))
    np.testing.assert_allclose(channel[500 : output_rate - 500], tone(output_rate - 500, output_rate)[500:], atol=0.003)


def test_the_map_picks_channels_and_a_wav_gives_the_same_as_raw_samples():
    soundfile.write("in.wav", audio := noise(RATE, 6), RATE, "PCM_16")
    Path("in.raw").write_bytes(encode(audio, "int16"))
    for name in ("in.raw", "in.wav"):
        run(ECHO | {"raw.nChannels": 6, "mapping.map": (5, 2, 3, 4), "raw.interface": file(name)})
        assert_echoed(audio[:, 4:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw.interface": file("absent.raw")}, "absent.raw: There is no such file"),
        ({"raw.interface": file("empty.raw")}, "ended before its first sample"),
        ({"sss.separated": sound(file("absent/out.raw"))}, "sss.separated: Cannot write to absent/out.raw"),
    ],
)
def test_a_run_that_cannot_start_leaves_earlier_results(changes, message):
    Path("empty.raw").touch()
    Path("tracks.txt").write_text("earlier")
    with pytest.raises(InputError, match=message):
        run(changes)
    assert Path("tracks.txt").read_text() == "earlier"
    run()
    assert len(read_objects()) == 125


def test_a_file_that_ends_within_a_frame_is_told(caplog):
    Path("in.raw").write_bytes(SECOND + b"\1\2")
    run(ECHO)
    assert_echoed()
    assert "Check raw.nChannels and raw.nBits" in caplog.text


@pytest.mark.parametrize(
    "interface",
    [
        {"type": "soundcard", "card": 1, "device": 0},
        *({"type": "soundcard_name", "devicename": name} for name in ("plughw:1", "hw:CARD=Ring,DEV=0", "USB array")),
    ],
)
@posix
def test_a_card_is_found_and_negotiated_and_an_overrun_keeps_the_clock(interface, monkeypatch, tmp_path, caplog):
    card = Card(audio=AUDIO[:2560].copy(), dtypes=("int32",), lost_blocks=(4,))
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_with(Card("Other (hw:11,0)"), card))
    monkeypatch.setattr(inputs, "_ALSA_CARDS", tmp_path)
    Path("Ring").symlink_to("card1")
    with pytest.raises(InputError, match="unplugged"):
        run(ECHO | {"raw.interface": interface})
    card.audio[1024:1280] = 0
    assert_echoed(card.audio)
    assert card.open_streams == 0 and "Falling behind" in caplog.text


@posix
def test_pulseaudio_is_asked_for_the_source_and_its_complaint_is_shown(monkeypatch, tmp_path):
    Path("in.raw").write_bytes(encode(AUDIO[:2560], "int32"))
    Path("parec").write_text('#!/bin/sh\ncat in.raw\necho "Stream error: $*" >&2\n')
    Path("parec").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    pulse = {"type": "pulseaudio", "source": "ring", "channelmap": ("aux0", "aux1", "aux2", "aux3")}
    with pytest.raises(InputError, match=r"Stream error: .*--device=ring .*--channel-map=aux0,aux1,aux2,aux3"):
        run(ECHO | {"raw.interface": pulse})
    assert_echoed(AUDIO[:2560])
    monkeypatch.setenv("PATH", "")
    Path("parec").unlink()
    with pytest.raises(InputError, match="Install pulseaudio-utils"):
        run({"raw.interface": pulse})


@pytest.mark.skipif("BARNOWL_VIRTUAL_SINK" not in os.environ, reason="BARNOWL_VIRTUAL_SINK names no PulseAudio sink")
def test_a_virtual_card_is_recorded_in_the_order_of_the_channel_map():
    sink, positions = os.environ["BARNOWL_VIRTUAL_SINK"], ("rear-left", "front-right", "front-left", "rear-right")
    pulse = {"type": "pulseaudio", "source": f"{sink}.monitor", "channelmap": (*positions, "front-center", "lfe")}
    Path("room.raw").write_bytes(encode(audio := noise(RATE, 6), "int16"))
    play = ["pacat", "--device", sink, "--raw", "--format=s16le", f"--rate={RATE}", "--channels=6", "--no-remap"]
    with Running(ECHO | {"raw.nChannels": 6, "raw.interface": pulse}):
        wait_until(lambda: Path("out.raw").exists() and Path("out.raw").stat().st_size)
        subprocess.run([*play, "room.raw"], check=True, timeout=PATIENCE_S)
    assert encode(audio[4000:4100, 2], "int16") in encode(read_channels("out.raw")[:, 0], "int16")


@posix
def test_named_pipes_serve_as_files():
    for name in ("in.pipe", "out.pipe"):
        os.mkfifo(name)
    with Running({"raw.interface": file("in.pipe"), "sst.tracked.interface": file("out.pipe")}):
        Path("in.pipe").write_bytes(SECOND)
        assert stamps(read_objects("out.pipe")) == list(range(1, 126))


def test_an_input_that_comes_late_and_breaks_resumes_on_a_whole_frame(ports, caplog):
    with Running(ECHO | {"raw.interface": ports[0].interface}) as running:
        wait_until(lambda: "raw: no connection" in caplog.text)
        with ports[0].accept() as first:
            first.sendall(SECOND + b"\1\2\3")
            wait_until(lambda: Path("out.raw").stat().st_size >= 6 * 512 * 8)  # the last step that a second completes
            first.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with ports[0].accept() as second:
            second.sendall(SECOND)
        running.finish()
    np.testing.assert_array_equal(read_channels("out.raw")[-RATE:, 0], AUDIO[:, 0])


def test_a_file_waits_for_a_late_listener_and_loses_nothing(ports, monkeypatch, caplog):
    monkeypatch.setattr(sinks, "STALE_S", 0.0)
    Path("in.raw").write_bytes(SECOND * 30)
    with Running({"sss.separated": sound(ports[0].interface)}) as running:
        wait_until(lambda: "sss.separated: no connection" in caplog.text)
        running.join(0.5)
        assert len(read_objects()) < 15 * 125  # it has not run on to pile the rest up
        connection = ports[0].accept()
        connection.sendall(b"a greeting that is never read")
        Path("out.raw").write_bytes(read_all(connection))
    assert_echoed(np.tile(AUDIO, (30, 1)))


def test_a_live_listener_may_come_late_and_restart(ports, caplog):
    source, listener = ports
    with Running({"raw.interface": source.interface, "sst.tracked.interface": listener.interface}):
        with source.accept() as sender:
            sender.sendall(SECOND)
            wait_until(lambda: "sst.tracked: no connection" in caplog.text)
            with listener.accept() as first:
                sender.sendall(SECOND)
                assert first.recv(19, socket.MSG_WAITALL) == b'{\n    "timeStamp": '
                listener.restart()
            sender.sendall(SECOND)
            wait_until(lambda: caplog.text.count(f"no connection to 127.0.0.1:{listener.number}") == 2)
            second = listener.accept()
            sender.sendall(SECOND)
        content = read_all(second)
    objects = split_like_odas_ros([content])
    assert content.startswith(b"{\n") and split_like_odas_web([content]) == objects[:-1]
    assert len(objects) >= 125 and stamps(objects) == list(range(501 - len(objects), 501))


def test_audio_resumes_on_a_whole_hop_after_a_restart(ports):
    Path("in.raw").write_bytes(SECOND * 30)
    with Running({"sss.separated": sound(ports[0].interface, hop=125, bits=24)}):
        with ports[0].accept() as first:
            first.recv(1001, socket.MSG_WAITALL)
        Path("out.raw").write_bytes(read_all(ports[0].accept()))
    channels = read_channels("out.raw", bits=24)
    assert len(channels) > RATE and len(channels) % 125 == 0
    np.testing.assert_array_equal(channels, np.tile(AUDIO * [1, 0, 0, 0], (30, 1))[-len(channels) :])


def test_a_stalled_listener_holds_up_neither_a_live_input_nor_the_other_outputs(ports, monkeypatch, caplog):
    monkeypatch.setattr(sinks, "STALE_S", 0.01)
    source, listener = ports
    stalled = {"sss.postfiltered": sound(listener.interface, bits=32)}
    with Running(ECHO | stalled | {"raw.interface": source.interface}) as running, listener.accept() as connection:
        with source.accept() as sender:
            sender.sendall(SECOND * 20)
        running.finish()
        content = read_all(connection)
    assert_echoed(np.tile(AUDIO, (20, 1)))
    assert 0 < len(content) < 10 * RATE * 16 and "does not keep up" in caplog.text


def test_each_hop_is_one_write(monkeypatch, ports):
    writes = []

    def write(content):
        writes.append(len(content))
        return len(content)

    monkeypatch.setattr(sinks, "_socket_line", lambda _: nullcontext(write))
    run({"sss.separated": sound(ports[0].interface)})
    assert writes == [HOP * 4 * 2] * 125


def test_the_program_takes_odaslives_flags_and_keeps_stdout_for_whole_objects(monkeypatch, capfdbinary):
    write_config({"ssl.potential": rows(TERMINAL), "sst.tracked.interface": TERMINAL, "sne.b": 3})
    monkeypatch.setattr(sys, "argv", ["barnowl-odaslive", "-vs", "-c", "odas.cfg"])
    monkeypatch.setattr(cli, "main", cli.app)
    with pytest.raises(SystemExit, match="0"):
        odaslive()
    out, err = capfdbinary.readouterr()
    assert sorted(stamps(split_like_odas_ros([out]))) == sorted([*range(1, 126)] * 2)
    assert err.count(b"no use for: sne.") == 1 and b"125 hops" in err


@posix
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "a closed pipe"])
def test_it_ends_cleanly_while_a_listener_is_absent(ending, ports):
    source, absent = ports
    outputs = {"sst.tracked.interface": TERMINAL, "sss.postfiltered": sound(absent.interface, 44_100)}
    config = write_config(ECHO | outputs | {"raw.interface": source.interface, "sss.gain_pf": 0.1})
    line = [sys.executable, live_fakes.__file__, "odas", "-c", config]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            with source.accept() as sender:
                sender.sendall(SECOND)
                while b'"timeStamp": 120' not in process.stdout.readline():
                    assert process.poll() is None
                if ending.startswith("SIG"):
                    process.send_signal(getattr(signal, ending))
                else:
                    process.stdout.close()
                    wait_until(lambda: feed(sender) or process.poll() is not None)
                assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
        assert len(said := process.stderr.readlines()) == 2, said  # of listening, and of the absent listener
    if ending.startswith("SIG"):
        np.testing.assert_array_equal(read_channels("out.raw")[: 120 * HOP, 0], AUDIO[: 120 * HOP, 0])


def feed(sender):
    with suppress(ConnectionError):
        sender.sendall(SECOND[:4096])
