"""Connecting to a program that listens, or will."""

from __future__ import annotations

import socket

from barnowl.bridges.odas.interfaces import Socket

RETRY_S = 0.2  # between two attempts, and the longest that a socket waits before its thread looks up
_CONNECT_S = 2.0
_SEND_BUFFER_BYTES = 2**16  # the system would keep megabytes, which is minutes of stale tracks


def connect(address: Socket) -> socket.socket:
    """One attempt. Reads and writes raise `TimeoutError` after `RETRY_S`."""
    connection = socket.create_connection((address.ip, address.port), _CONNECT_S)
    try:
        if connection.getsockname() == connection.getpeername():  # a client may be lent the very port that it calls
            raise ConnectionRefusedError("Connection refused")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        connection.settimeout(RETRY_S)
    except OSError:
        connection.close()
        raise
    return connection


def reason(error: OSError) -> str:
    return error.strerror or str(error)
