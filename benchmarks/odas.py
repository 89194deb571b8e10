"""The processor time of `barnowl odas`, and how much of it is not in `Stream`.

python benchmarks/odas.py
"""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import libconf
import numpy as np

from barnowl.bridges.odas.bridge import Bridge
from barnowl.bridges.odas.inputs import _RawCapture
from barnowl.bridges.odas.plan import read_plan
from barnowl.bridges.odas.raw_audio import encode
from barnowl.io.blocks import LIVE_BLOCK_S
from barnowl.lab.demo import demo_scene
from barnowl.stream import Stream

REPEATS = 4  # of the demo's three talkers
READER = """
import socket, sys, threading
def drain(connection):
    while connection.recv(65536): pass
server = socket.socket(fileno=int(sys.argv[1]))
while True: threading.Thread(target=drain, args=server.accept()[:1]).start()
"""


def config(scene, raw: Path, interface: dict, outputs: tuple[str, ...]) -> str:
    mics = tuple({"mu": tuple(position)} for position in scene.array.positions_m.round(6).tolist())
    rows, sound = {"format": "json", "interface": interface}, {"fS": 44_100, "hopSize": 512, "nBits": 16}
    document = {
        "raw": {"fS": scene.rate, "nBits": 16, "nChannels": len(mics), "interface": {"type": "file", "path": str(raw)}},
        "mapping": {"map": tuple(range(1, len(mics) + 1))},
        "general": {"size": {"hopSize": 128}, "samplerate": {"mu": 16_000}, "mics": mics},
        "ssl": {"potential": rows},
        "sst": {"N_inactive": (250,) * 4, "tracked": rows},
        "sss": {name: sound | {"interface": interface} for name in outputs},
    }
    return libconf.dumps(document)


def measured(bridge: Bridge) -> tuple[float, float]:
    """The real-time factors of the whole process, and of its calls of `Stream.push`."""
    push, pushing_s = Stream.push, 0.0

    def timed(*arguments, **keywords):
        nonlocal pushing_s
        began_s = time.thread_time()
        updates = push(*arguments, **keywords)
        pushing_s += time.thread_time() - began_s
        return updates

    Stream.push, began_s = timed, time.process_time()
    heard_s = bridge.run()
    Stream.push = push
    return (time.process_time() - began_s) / heard_s, pushing_s / heard_s


def main() -> None:
    scene = demo_scene()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        reader = subprocess.Popen([sys.executable, "-c", READER, str(server.fileno())], pass_fds=[server.fileno()])
        stack.callback(stack.enter_context(reader).kill)
        interface = {"type": "socket", "ip": "127.0.0.1", "port": server.getsockname()[1]}
        (folder / "in.raw").write_bytes(encode(np.tile(scene.mixture, (REPEATS, 1)), 16))
        for outputs in ((), ("separated",), ("separated", "postfiltered")):
            (folder / "odas.cfg").write_text(config(scene, folder / "in.raw", interface, outputs))
            for block_s in (None, LIVE_BLOCK_S):
                bridge = Bridge(read_plan(folder / "odas.cfg"), threads=1)
                if block_s and isinstance(capture := bridge.capture, _RawCapture):
                    capture._most_bytes = round(block_s * scene.rate) * capture._frame_bytes
                whole, streams = measured(bridge)
                name, pace = " + ".join(("JSON", *outputs)), "as a card's" if block_s else "as a file's"
                print(f"{name:32} blocks {pace}: real-time factor {whole:.3f}, {whole - streams:.3f} outside Stream")


if __name__ == "__main__":
    main()
