"""Who may read the live view, which carries a room's audio."""

from __future__ import annotations

import ipaddress
import secrets
import socket
from dataclasses import dataclass
from email.message import Message
from urllib.parse import parse_qs, urlsplit

from barnowl.errors import InputError

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8737
TOKEN_VARIABLE = "BARNOWL_VIEW_TOKEN"
_SHORTEST_TOKEN = 16


def host_and_port(address: str | None) -> tuple[str, int]:
    """From a user's PORT, HOST or HOST:PORT."""
    if address is None:
        return DEFAULT_HOST, DEFAULT_PORT
    try:
        parts = urlsplit(f"//:{address}" if address.isdigit() else f"//{address}")
        if parts.path or parts.query or parts.fragment or "@" in address or not address.strip():
            raise ValueError
        return parts.hostname or DEFAULT_HOST, DEFAULT_PORT if parts.port is None else parts.port
    except ValueError:
        raise InputError(
            f"The view's address is {address!r}; expected a port up to 65535, a host, or both, such as 9000, "
            "0.0.0.0:9000 or [::1]:9000."
        ) from None


@dataclass(frozen=True)
class Access:
    """
    Attributes:
        is_loopback: Whether only this machine can connect.
        names: What the server may be called, beside its numeric addresses.
        token: What every request must carry, if anything.
    """

    is_loopback: bool
    names: frozenset[str]
    token: str | None

    @staticmethod
    def of(host: str, bound_ip: str, token: str | None) -> Access:
        """Off loopback, a token is made up if none is given."""
        if token and len(token) < _SHORTEST_TOKEN:
            raise InputError(
                f"{TOKEN_VARIABLE} has {len(token)} characters; expected at least {_SHORTEST_TOKEN}. "
                "Lengthen it, or unset it."
            )
        if ipaddress.ip_address(bound_ip).is_loopback:
            return Access(True, frozenset({"localhost", host}), token or None)
        machine = socket.gethostname().lower()
        names = frozenset({"localhost", host, machine, f"{machine.partition('.')[0]}.local"})
        return Access(False, names, token or secrets.token_urlsafe(16))

    def refusal(self, path: str, query: str, headers: Message) -> str | None:
        """Why a request is refused, if it is."""
        host = headers.get("Host", "")
        if not self._is_own(host):  # a site can point a name of its own at this machine
            return "The view does not answer to that host name. Use the address that barnowl printed."
        is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_followed_link = path == "/" and headers.get("Sec-Fetch-Dest") == "document"  # the rest would be downloads
        if headers.get("Origin", f"http://{host}") != f"http://{host}" or (is_foreign and not is_followed_link):
            return "Pages of other sites may not read the view."
        given = parse_qs(query).get("token", [headers.get("Authorization", "").removeprefix("Bearer ")])[0]
        if self.token and not secrets.compare_digest(given.encode(), self.token.encode()):
            return "The token is missing or wrong. Use the whole address that barnowl printed."
        return None

    def _is_own(self, host: str) -> bool:
        """Any port will do, since a tunnel may change it."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.names or ipaddress.ip_address(name).is_loopback or not self.is_loopback
        except ValueError:
            return False
