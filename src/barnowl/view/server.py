"""The live view's HTTP server. Each reader has a thread, and only that thread ever waits for it."""

from __future__ import annotations

import errno
import os
import re
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, quote

from barnowl.errors import InputError
from barnowl.view.access import TOKEN_VARIABLE, Access, host_and_port
from barnowl.view.feed import Feed
from barnowl.view.page import MIXTURE

MOST_READERS = 64
_REQUEST_S, STALLED_S = 5.0, 120.0  # how long a connection may take to ask, and to take anything that is sent
_SEND_BUFFER_BYTES = 2**16  # the system's own would hold minutes of stale updates for a stalled reader
_PARTING_S = 1.0  # for readers to take the last updates
_POLL_S = 0.05
_SOUND_PATH = re.compile(r"/audio/(mixture|[1-9][0-9]{0,8})")
_HEADERS = {
    "Cache-Control": "no-store",
    "Connection": "close",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ViewServer(ThreadingTCPServer):
    """Takes its address at once, and answers from `start` until the end of its `with` block.

    Args:
        address: PORT, HOST or HOST:PORT. By default, a port of this machine's loopback.
    """

    allow_reuse_address = os.name == "posix"  # on Windows it would let two programs share the port
    daemon_threads = True
    request_queue_size = MOST_READERS

    def __init__(self, address: str | None = None) -> None:
        host, port = host_and_port(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.feed: Feed | None = None
        self._connections: set[socket.socket] = set()
        self._changed = threading.Condition()
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:  # the second for a name that cannot be encoded
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise InputError(
                    f"Port {port} is in use, perhaps by another barnowl. Choose another with --view-at PORT, "
                    "where 0 takes any free one."
                ) from None
            raise InputError(
                f"Cannot serve the view at {host}, port {port}: {getattr(error, 'strerror', error)}. "
                "Give --view-at an address of this machine, and a port above 1023."
            ) from None
        try:
            self.access = Access.of(host, str(self.server_address[0]), os.environ.get(TOKEN_VARIABLE))
        except InputError:
            self.server_close()
            raise

    @property
    def url(self) -> str:
        """Of the page, with the token if one is needed."""
        ip, port = self.server_address[:2]
        host = socket.gethostname() if ip in ("0.0.0.0", "::") else f"[{ip!s}]" if ":" in str(ip) else str(ip)
        return f"http://{host}:{port}/" + (f"?token={quote(self.access.token, safe='')}" if self.access.token else "")

    def start(self, feed: Feed) -> None:
        self.feed = feed
        threading.Thread(target=self.serve_forever, args=[_POLL_S], name="barnowl view", daemon=True).start()

    def server_close(self) -> None:
        if self.feed:
            self.feed.close()
            self.shutdown()
        super().server_close()
        with self._changed:
            self._changed.wait_for(lambda: not self._connections, _PARTING_S)
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._changed:
            if len(self._connections) < MOST_READERS:
                self._connections.add(request)
                return True
        with suppress(OSError):
            request.send(b"HTTP/1.1 503 Too many readers\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        return False

    def shutdown_request(self, request: Any) -> None:
        with self._changed:
            self._connections.discard(request)
            self._changed.notify_all()
        super().shutdown_request(request)


class _Handler(BaseHTTPRequestHandler):
    server: ViewServer
    protocol_version = "HTTP/1.1"
    timeout = _REQUEST_S
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # the reader has gone
            super().handle()

    def log_message(self, *_: Any) -> None:
        """Nothing, as a request's path may hold the token."""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        feed = self.server.feed
        assert feed
        if refusal := self.server.access.refusal(path, query, self.headers):
            self._refuse(HTTPStatus.FORBIDDEN, refusal)
        elif path == "/":
            self._send("text/html; charset=utf-8", [feed.page().encode()])
        elif path == "/updates":
            self._send("application/x-ndjson", feed.lines(with_history=parse_qs(query).get("history") == ["1"]))
        elif not (match := _SOUND_PATH.fullmatch(path)):
            self._refuse(HTTPStatus.NOT_FOUND, "The view has /, /updates, /audio/mixture and /audio/<id>.")
        elif not feed.has_audio:
            self._refuse(HTTPStatus.NOT_FOUND, "barnowl listens with --no-audio.")
        else:
            source_id = MIXTURE if match[1] == "mixture" else int(match[1])
            self._send("application/octet-stream", feed.sound(source_id), {"X-Sample-Rate": str(feed.rate)})

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send("text/plain; charset=utf-8", [f"{reason}\n".encode()], status=status)

    def _send(
        self, kind: str, parts: Iterable[bytes], more: dict[str, str] | None = None, status: HTTPStatus = HTTPStatus.OK
    ) -> None:
        """In chunks, whose end tells a reader that the stream is over and not cut off."""
        self.connection.settimeout(STALLED_S)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": kind, "Transfer-Encoding": "chunked"} | (more or {})).items():
            self.send_header(name, value)
        self.end_headers()
        for part in filter(None, parts):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")
