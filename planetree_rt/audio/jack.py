"""Detection of a JACK client's exit, after which PortAudio delivers silence with no error."""

import ctypes
import ctypes.util
from collections.abc import Callable

_JACK_NO_START_SERVER = 1  # the option JackNoStartServer


def create_client_probe(client_name: str) -> Callable[[], bool]:
    """Return a function that returns whether the JACK client `client_name` still has a port."""
    if not (library_path := ctypes.util.find_library("jack")):
        return lambda: True
    jack = ctypes.CDLL(library_path)
    jack.jack_client_open.restype = ctypes.c_void_p
    jack.jack_get_ports.restype = ctypes.POINTER(ctypes.c_char_p)
    client = ctypes.c_void_p(jack.jack_client_open(b"planetree-watch", _JACK_NO_START_SERVER, None))
    if not client:
        return lambda: True
    port_prefix = f"{client_name}:".encode()

    def is_connected() -> bool:
        ports, index = jack.jack_get_ports(client, None, None, ctypes.c_ulong(0)), 0
        if not ports:
            return False
        while ports[index] and not ports[index].startswith(port_prefix):
            index += 1
        has_port = bool(ports[index])
        jack.jack_free(ports)
        return has_port

    return is_connected
