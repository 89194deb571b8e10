"""Configurations for `barnowl odas`, listeners on loopback, and the ways in which ODAS's consumers cut its streams."""

import json
import socket
import threading
import time
from pathlib import Path

import libconf
import numpy as np
from rendering import ring

from barnowl.bridges.odas.bridge import Bridge
from barnowl.bridges.odas.plan import read_plan

PATIENCE_S = 60  # only ends a test that hangs
BLACKHOLE, TERMINAL = {"type": "blackhole"}, {"type": "terminal"}


def file(path):
    return {"type": "file", "path": str(path)}


def rows(interface, form="json"):
    return {"format": form, "interface": interface}


def sound(interface, rate=16_000, hop=128, bits=16):
    return {"fS": rate, "hopSize": hop, "nBits": bits, "interface": interface}


def write_config(changes=(), mic_count=4):
    """odas.cfg in the working directory, from in.raw to tracks.txt. `changes` go by dotted names; None removes one."""
    config = {
        "raw": {"fS": 16_000, "hopSize": 128, "nBits": 16, "nChannels": mic_count, "interface": file("in.raw")},
        "mapping": {"map": tuple(range(1, mic_count + 1))},
        "general": {
            "size": {"hopSize": 128},
            "samplerate": {"mu": 16_000},
            "mics": tuple({"mu": tuple(position)} for position in ring(mic_count).round(6).tolist()),
        },
        "sst": {"N_inactive": (250,) * 4, "tracked": rows(file("tracks.txt"))},
    }
    for name, value in dict(changes).items():
        *path, key = name.split(".")
        group = config
        for part in path:
            group = group.setdefault(part, {})
        group[key] = value
        if value is None:
            del group[key]
    Path("odas.cfg").write_text(libconf.dumps(config), "utf-8")
    return "odas.cfg"


def run(changes=(), mic_count=4, **options):
    return Bridge(read_plan(write_config(changes, mic_count)), threads=1, **options).run()


class Running(threading.Thread):
    """A bridge in the background, which is stopped when the block ends."""

    def __init__(self, changes):
        super().__init__(daemon=True)
        self.bridge, self.heard_s = Bridge(read_plan(write_config(changes)), threads=1), None

    def run(self):
        self.heard_s = self.bridge.run()

    def finish(self):
        self.join(PATIENCE_S)
        assert self.heard_s is not None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.bridge.stop()
        self.finish()


class Port:
    """A port on loopback that is ours from the start, and refuses connections until `accept`."""

    def __init__(self):
        self._server = self._bound(0)
        self.number = self._server.getsockname()[1]
        self.interface = {"type": "socket", "ip": "127.0.0.1", "port": self.number}

    @staticmethod
    def _bound(number):
        server = socket.socket()
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind(("127.0.0.1", number))
        server.settimeout(PATIENCE_S)
        return server

    def accept(self):
        self._server.listen()
        connection, _ = self._server.accept()
        connection.settimeout(PATIENCE_S)
        return connection

    def restart(self):
        self._server.close()
        self._server = self._bound(self.number)

    def close(self):
        self._server.close()


def read_all(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def read_channels(path, slot_count=4, bits=16):
    """(sample, slot), decoded without barnowl."""
    octets = np.fromfile(path, np.uint8).reshape(-1, slot_count, bits // 8).astype(np.int64)
    unsigned = octets @ 256 ** np.arange(bits // 8)
    return (unsigned - (unsigned >> (bits - 1) << bits)) / 2 ** (bits - 1)


def split_like_odas_web(chunks):
    """Cuts at "}", LF, "{", and restores the braces by a piece's ends. An object shows when the next one starts."""
    objects, rest = [], ""
    for chunk in chunks:
        *pieces, rest = (rest + chunk.decode()).split("}\n{")
        for piece in pieces:
            opened = piece if piece.startswith("{") else "{" + piece
            objects.append(json.loads(opened if "}" in opened[-2:] else opened + "}"))
    return objects


def split_like_odas_ros(chunks):
    """Counts braces, within strings too."""
    objects, text, depth = [], [], 0
    for character in (character for chunk in chunks for character in chunk.decode("ascii")):
        text.append(character)
        depth += (character == "{") - (character == "}")
        if character == "}" and depth == 0:
            objects.append(json.loads("".join(text)))
            text = []
    return objects


def read_objects(path="tracks.txt"):
    return split_like_odas_ros([Path(path).read_bytes()])


def stamps(objects):
    return [entry["timeStamp"] for entry in objects]


def column(objects, name):
    """(hop, slot)."""
    return np.array([[row[name] for row in entry["src"]] for entry in objects])
