"""UDP endpoints, encoded for the kernels as one integer: socket index, IPv4 address and port."""

import errno
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from planetree_rt.common.errors import InputError

LOOPBACK, ALL_INTERFACES = "127.0.0.1", "0.0.0.0"
MAX_PORT = 0xFFFF

NO_PEER = 0
HOST_SHIFT, SOCKET_INDEX_SHIFT = 16, 48  # bits
ENDPOINT_MASK = (1 << SOCKET_INDEX_SHIFT) - 1  # the address and the port

_RECEIVE_BUFFER_BYTES = 2**22


@lru_cache(maxsize=1024)
def encode_peer(address: tuple[str, int], socket_index: int = 0) -> int:
    host, port = address
    host_bits = int.from_bytes(socket.inet_aton(host))
    return socket_index << SOCKET_INDEX_SHIFT | host_bits << HOST_SHIFT | port


@lru_cache(maxsize=1024)
def decode_peer(peer: int) -> tuple[str, int]:
    return socket.inet_ntoa(((peer & ENDPOINT_MASK) >> HOST_SHIFT).to_bytes(4)), peer & MAX_PORT


def replace_port(peer: int, port: int) -> int:
    return peer & ~MAX_PORT | port


def deduplicate_peers(peers: Iterable[int]) -> list[int]:
    """Return one peer per endpoint, regardless of socket index, and omit NO_PEER."""
    return list({peer & ENDPOINT_MASK: peer for peer in peers if peer != NO_PEER}.values())


def is_loopback_host(host: str) -> bool:
    return host.startswith("127.")


def is_local_peer(peer: int, bound_host: str) -> bool:
    host = decode_peer(peer)[0]
    return is_loopback_host(host) or host == bound_host


def get_local_address(udp_socket: socket.socket) -> tuple[str, int]:
    """Return the address at which processes on this machine reach `udp_socket`."""
    host, port = udp_socket.getsockname()
    return LOOPBACK if host == ALL_INTERFACES else host, port


def resolve_target(text: str, bound_host: str) -> int:
    """Return the peer for "HOST:PORT" or "PORT". It is resolved once, so no reply waits for DNS."""
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) <= MAX_PORT):
        raise InputError(f"{text}: invalid target. Write HOST:PORT, as in {LOOPBACK}:7400.")
    try:
        peer = encode_peer((socket.gethostbyname(host or LOOPBACK), int(port)))
    except OSError, UnicodeError:
        raise InputError(
            f"{text}: the host name has no IPv4 address. Check the name, or give the address."
        ) from None
    if is_loopback_host(bound_host) and not is_local_peer(peer, bound_host):
        raise InputError(
            f"{text}: the target is another machine, but the server is bound to loopback. "
            f"Add --host {ALL_INTERFACES}, or send to {LOOPBACK}."
        )
    return peer


def bind_udp_socket(host: str, port: int) -> socket.socket:
    udp_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    if hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # otherwise Windows lets two programs share a port
        udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
    try:
        udp_socket.bind((host, port))
    except (OSError, UnicodeError) as error:
        udp_socket.close()
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(
                f"UDP port {port} is already in use. Stop the program that is bound to it (such "
                "as another planetree, or Wekinator), or choose another port."
            ) from None
        raise InputError(
            f"{host}:{port}: cannot bind to this address ({error}). Give one of this machine's "
            f"IPv4 addresses, or {ALL_INTERFACES} for all, and a port from 1024 up."
        ) from None
    with suppress(OSError):  # the buffer absorbs bursts; the system may cap its size
        udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
    return udp_socket
