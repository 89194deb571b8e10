"""The live view: its server on loopback, and its page in a browser."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import live_fakes
import numpy as np
import pytest
import soundfile
from browser import HOSTILE, chromium, clean_page, compass_azimuths_deg, timeline_extent, until
from live_fakes import HOP, RATE, EchoFollower, encode, noise
from rendering import ring
from typer.testing import CliRunner

import barnowl
from barnowl import stream
from barnowl.cli import app
from barnowl.cli.lines import json_line
from barnowl.io.blocks import Block
from barnowl.jobs.listener import LiveUpdate
from barnowl.results import TrackedSource
from barnowl.view import server as serving
from barnowl.view.access import TOKEN_VARIABLE, host_and_port
from barnowl.view.feed import Feed
from barnowl.view.server import ViewServer

HISTORY_S = 15.0  # in place of a minute, which takes long to fill
PATIENCE_S = 60  # only ends a test that hangs
SWING = np.float32([1, -1] * (HOP // 2))
MIC_GAINS = np.float32([0.1, 0.01, 0, 0.001])
# Keeps the sign of the first sample of every piece that the page has played to its end.
WATCH_SOUND = """
    window.pieces = [];
    const start = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function (when) {
        const sign = Math.sign(this.buffer.getChannelData(0)[0]);
        this.addEventListener("ended", () => pieces.push(sign));
        start.call(this, when);
    };
"""


@pytest.fixture(autouse=True)
def plain_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    monkeypatch.setattr(stream, "follower_for", EchoFollower)
    monkeypatch.setattr("barnowl.view.feed.HISTORY_S", HISTORY_S)
    Path("array.toml").write_text(f"positions_m = {ring(4).tolist()}\n")


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


class Room:
    """A server with a feed of made-up updates. Source 1's samples are all positive, and source 2's negative."""

    def __init__(self, server, name="ring", has_audio=True):
        self.server, self.port, self.hop_count = server, server.server_address[1], 0
        array = barnowl.Array.from_positions(ring(4), name=name)
        self.feed = Feed(barnowl.Stream(array, RATE), name, has_audio=has_audio)
        server.start(self.feed)

    def sound(self, hop_count, azimuths_deg, more_keys=None, reach=0, **fields):
        for _ in range(hop_count):
            start, self.hop_count = self.hop_count * HOP, self.hop_count + 1
            self.feed.hear(Block(audio=np.outer(SWING, MIC_GAINS), start_sample=start), 0.25 * HOP / RATE)
            usual = {"elevation_deg": 0.0, "level_db": -3.0, "confidence": 0.9, "ambiguity": "mirror", "active": True}
            sources = tuple(
                TrackedSource(
                    id=k,
                    azimuth_deg=azimuth_deg,
                    start_sample=start - reach,
                    audio=np.float32([9] * reach + [0.25 * (3 - 2 * k)] * HOP),
                    **usual,
                )
                for k, azimuth_deg in azimuths_deg.items()
            )
            update = LiveUpdate(time_s=self.hop_count * HOP / RATE, sources=sources, **fields)
            self.feed.show(update, json.dumps(json.loads(json_line(update)) | (more_keys or {})))


@contextmanager
def serving_room(address="0", **settings):
    with ViewServer(address) as server:
        yield Room(server, **settings)


@contextmanager
def get(port, path, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        with connection.getresponse() as response:
            yield response


def status(port, path="/updates", **headers):
    with get(port, path, **headers) as response:
        return response.status


def test_it_is_for_this_machine_and_its_own_page():
    assert host_and_port(None)[0] == "127.0.0.1"
    with serving_room() as room:
        port, own = room.port, f"127.0.0.1:{room.port}"
        assert room.server.url == f"http://{own}/"
        for path in ("/", "/updates", "/audio/1", "/audio/mixture"):
            assert status(port, path) == status(port, path, Origin=f"http://{own}") == 200
            for host in ("evil.example", f"127.0.0.1.evil.example:{port}", "192.0.2.1", "[", ""):
                assert status(port, path, Host=host) == 403
            for origin in ("http://evil.example", "null", "http://127.0.0.1:1"):
                assert status(port, path, Origin=origin) == 403
            assert status(port, path, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="audio") == 403
        assert status(port, Host="localhost:9") == status(port, Host="[::1]") == 200  # as through a tunnel
        link = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
        assert [status(port, path, **link) for path in ("/", "/updates", "/audio/mixture")] == [200, 403, 403]
        assert status(port, "/../server.py") == status(port, "/audio/0") == 404


def test_off_loopback_every_request_needs_the_token():
    with serving_room("0.0.0.0:0") as room, serving_room("0.0.0.0:0") as other:
        token, wrong = (each.server.url.partition("?token=")[2] for each in (room, other))
        for path in ("/", "/updates", "/audio/1"):
            assert {
                status(room.port, path + query) for query in ("", "?token=", "?token=%C3%A9", f"?token={wrong}")
            } == {403}
            assert status(room.port, f"{path}?token={token}") == 200
        assert status(room.port, Authorization=f"Bearer {token}", Host="192.0.2.1") == 200
        assert status(room.port, Authorization=f"Bearer {token}", Host="evil.example") == 403


def test_a_token_of_the_users_holds_on_loopback_too(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "a long & odd token+")
    with serving_room() as room:
        assert (status(room.port), status(room.port, "/?" + room.server.url.partition("?")[2])) == (403, 200)
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(barnowl.InputError, match="at least 16"):
        ViewServer("0")


@pytest.mark.parametrize("address", ["70000", "host:port", "http://localhost:80/", "::1", "", "me@host"])
def test_a_bad_address_is_explained(address):
    with pytest.raises(barnowl.InputError, match="expected a port"):
        host_and_port(address)


def test_a_stalled_reader_holds_up_no_one_and_learns_what_it_missed():
    hop_count = 2000  # more than the history and the sockets hold
    with serving_room() as room, get(room.port, "/updates") as stalled, get(room.port, "/updates") as prompt:
        times_s = []
        for _ in range(hop_count // 50):
            room.sound(50, {1: 10.0, 2: 20.0})
            times_s += [json.loads(prompt.readline())["time_s"] for _ in range(50)]
        assert times_s == [k * HOP / RATE for k in range(1, hop_count + 1)]
        room.feed.close()
        lines = [json.loads(line) for line in stalled]
    missed = sum(line.get("missed_updates", 0) for line in lines)
    assert missed > 0 and missed + len(lines) == hop_count and lines[-1]["time_s"] == times_s[-1]


def test_readers_are_limited_and_those_that_stall_are_dropped(monkeypatch):
    monkeypatch.setattr(serving, "MOST_READERS", 1)
    monkeypatch.setattr(serving, "STALLED_S", 0.01)
    with serving_room() as room, get(room.port, "/audio/1"):
        with socket.create_connection(("127.0.0.1", room.port), PATIENCE_S) as second:
            assert second.recv(100).startswith(b"HTTP/1.1 503")
        for _ in range(20_000):
            room.sound(10, {1: 0.0})
            if not room.server._connections:
                break
        assert status(room.port) == 200


def test_sound_runs_on_the_inputs_clock():
    with serving_room() as room, get(room.port, "/audio/2") as source, get(room.port, "/audio/mixture") as mixture:
        room.sound(2, {1: 0.0})
        room.sound(1, {2: 0.0}, reach=700)
        room.sound(1, {})
        assert source.headers["X-Sample-Rate"] == str(RATE)
        np.testing.assert_array_equal(np.frombuffer(source.read(16 * HOP), "<f4"), np.repeat([0, 0, -0.25, 0], HOP))
        np.testing.assert_array_equal(np.frombuffer(mixture.read(16 * HOP), "<f4"), np.tile(SWING * MIC_GAINS[0], 4))
    with serving_room(has_audio=False) as room:
        assert status(room.port, "/audio/mixture") == 404


def test_the_page_draws_history_levels_and_load(browser):
    with serving_room(name=HOSTILE) as room:
        room.sound(1, {}, warnings=("Before: " + HOSTILE,))
        room.sound(624, {})
        room.sound(156, {1: 30.0})  # from 20 s to 25 s
        with clean_page(browser, room.server.url, width=360) as page:
            page.wait_for_selector("#compass .marker")
            room.sound(155, {1: 120.0, 2: -60.0})
            said = {"source_id": 2, "start_s": 25, "end_s": 29, "azimuth_deg": -60, "text": HOSTILE}
            words = {"utterances": [said], "backlog_s": 6.5}
            room.sound(1, {1: 120.0, 2: -60.0}, words, warnings=(HOSTILE,), lost_samples=1, overruns=3)
            page.get_by_text("3 overruns").wait_for()
            assert compass_azimuths_deg(page) == pytest.approx({1: 120, 2: -60}, abs=0.5)
            times, azimuths = timeline_extent(page, 1)
            assert times == pytest.approx((1 / 3, 1), abs=0.01) and azimuths == pytest.approx((30, 120), abs=0.5)
            assert page.locator("#mics output").all_text_contents() == ["−20", "−40", "silent", "−60"]
            assert "7 s of speech wait" in page.text_content("#shortfalls")
            assert page.text_content("#load") == "25% of real time"
            assert page.locator("#warnings li").all_text_contents() == ["Before: " + HOSTILE, HOSTILE]
            assert all(HOSTILE in page.text_content(part) for part in ("h1", "#facts", "#transcript"))
            room.feed.close()
            page.get_by_text("Ended").wait_for()


def test_a_click_plays_that_source(browser, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "a long & odd token+")
    done = threading.Event()

    def keep_sounding():
        while not done.wait(HOP / RATE):
            room.sound(1, {1: 120.0, 2: -60.0})

    with serving_room() as room, clean_page(browser, room.server.url) as page, ExitStack() as stack:
        talker = threading.Thread(target=keep_sounding)
        talker.start()
        stack.callback(talker.join)
        stack.callback(done.set)
        page.evaluate(f"() => {{ {WATCH_SOUND} }}")
        page.get_by_label("Play Source 2").click()
        until(page, "pieces.length > 3")
        assert set(page.evaluate("pieces")) == {-1}
        box = page.evaluate("document.querySelector('#compass [data-id=\"1\"] .marker').getBoundingClientRect()")
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        until(page, "pieces.slice(-3).every((sign) => sign === 1)")
        until(page, "document.querySelector('[aria-pressed=true]')?.ariaLabel === 'Play Source 1'")


def test_a_port_in_use_is_refused_before_any_work():
    with ViewServer("0") as taken:
        line = ["listen", "--array", "array.toml", "--input", "absent.wav", "--view-at", str(taken.server_address[1])]
        result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 2 and "is in use" in result.stderr and "--view-at" in result.stderr


def test_a_file_is_shown_at_its_own_pace_with_the_same_lines(monkeypatch):
    soundfile.write("talk.wav", noise(RATE * 3), RATE, "FLOAT")
    waits_s = []
    monkeypatch.setattr(
        "barnowl.jobs.live_view.time", type("Clock", (), {"monotonic": lambda: 7.0, "sleep": waits_s.append})
    )
    line = ["listen", "--array", "array.toml", "--input", "talk.wav"]
    plain, viewed = (CliRunner().invoke(app, line + more, catch_exceptions=False) for more in ([], ["--view-at", "0"]))
    assert viewed.exit_code == 0 and viewed.stdout == plain.stdout
    assert waits_s[-1] == pytest.approx(3 - HOP / RATE)


def test_the_load_includes_what_follows_the_stream(monkeypatch):
    soundfile.write("talk.wav", noise(HOP), RATE, "FLOAT")
    now_s, spent_s = [0.0], []
    monkeypatch.setattr("barnowl.jobs.listener.time", type("Clock", (), {"perf_counter": lambda: now_s[-1]}))
    monkeypatch.setattr("barnowl.jobs.listener.LiveFolder.add", lambda *_: now_s.append(now_s[-1] + 1))
    listener = barnowl.listen(barnowl.load_array("array.toml"), input="talk.wav", out_dir="out")
    listener.on_block = lambda _, seconds: spent_s.append(seconds)
    list(listener)
    assert set(spent_s) == {1}


@pytest.mark.skipif(os.name != "posix", reason="signals are POSIX's")
def test_the_command_serves_its_lines_and_sound_until_it_is_stopped():
    line = [sys.executable, live_fakes.__file__, "listen", "--array", "array.toml", "--view-at", "0"]
    pipes, audio = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE), noise(8 * HOP)
    with subprocess.Popen([*line, "--input", "-", "--rate", str(RATE)], bufsize=0, **pipes) as process:
        try:
            note = next(text for text in process.stderr if b"http://127.0.0.1:" in text)
            port = int(note.rpartition(b":")[2].strip(b"/\n"))
            with get(port, "/updates") as updates, get(port, "/audio/1") as sound:
                process.stdin.write(encode(audio, "int16"))
                np.testing.assert_array_equal(np.frombuffer(sound.read(4 * 7 * HOP), "<f4"), audio[: 7 * HOP, 0])
                process.send_signal(signal.SIGINT)
                served = [json.loads(text) for text in updates]
            printed = [json.loads(text) for text in process.stdout]
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
    assert served[0]["mic_levels_db"] == pytest.approx([-4.8] * 4, abs=0.6) and served[-1]["load"] > 0
    assert [{key: each[key] for key in each.keys() - {"mic_levels_db", "load"}} for each in served] == printed
