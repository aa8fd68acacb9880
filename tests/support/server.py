"""A `planetree serve` subprocess and OSC clients for it."""

import os
import re
import socket
import subprocess
from typing import NamedTuple

from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import build_msg

from tests.support.command import PLANETREE_COMMAND
from tests.support.processes import OutputReader

TIMEOUT_SECONDS = 120  # allows for kernel compilation on a loaded machine
_MAX_DATAGRAM_BYTES = 65535


class Reply(NamedTuple):
    address: str
    params: list

    @property
    def method_name(self):
        """The last segment of `address`."""
        return self.address.rpartition("/")[2]


def encode_message(address, *arguments):
    return build_msg(address, list(arguments)).dgram


class OscClient:
    """A UDP socket on loopback. An address without a leading slash is relative to /planetree/."""

    def __init__(self, server_port=None):
        self.server_port = server_port
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**17)  # macOS defaults to 9 kB
        self.socket.bind(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]

    def send_raw(self, packet):
        self.socket.sendto(packet, ("127.0.0.1", self.server_port))

    def send(self, address, *arguments):
        absolute_address = address if address.startswith("/") else f"/planetree/{address}"
        self.send_raw(encode_message(absolute_address, *arguments))

    def receive(self, timeout=TIMEOUT_SECONDS):
        self.socket.settimeout(timeout)
        parsed = OscMessage(self.socket.recv(_MAX_DATAGRAM_BYTES))
        return Reply(parsed.address, parsed.params)

    def wait_for(self, method_name, timeout=TIMEOUT_SECONDS):
        """Return the arguments of the next `method_name` reply. Fail on an earlier error reply."""
        while (reply := self.receive(timeout)).method_name != method_name:
            assert reply.method_name != "error", reply
        return reply.params

    def call(self, address, *arguments, expect):
        """Send a message and return the arguments of the reply whose method name is `expect`."""
        self.send(address, *arguments)
        return self.wait_for(expect)

    def drain_replies(self, model_name):
        """Return all pending replies from the reply thread, using `status` as a barrier."""
        self.send(f"{model_name}/status")
        replies = []
        while (reply := self.receive()).method_name != "info":
            replies.append(reply)
        return replies

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class ServerProcess:
    """Runs `planetree serve *arguments --port PORT`. The constructor waits until it is ready."""

    def __init__(self, *arguments, env=None, port=0, **options):
        self.process = subprocess.Popen(
            [*PLANETREE_COMMAND, "serve", *map(str, arguments), "--port", str(port)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=os.environ | {"PYTHONFAULTHANDLER": "1"} | (env or {}),
            **options,
        )
        self._clients = []
        self._reader = OutputReader(self.process)
        try:
            self.port = int(self.wait_for_line(r"ready on UDP port (\d+)")[1])
        except BaseException:
            self.kill()
            raise

    @property
    def output_lines(self):
        """The lines of stdout and stderr so far."""
        text = self._reader.text
        return text.removesuffix("\n").split("\n") if text else []

    def wait_for_line(self, pattern, timeout=2 * TIMEOUT_SECONDS):
        """Return the first match of the regular expression `pattern` in `output_lines`."""
        regex = re.compile(pattern)
        match = self._reader.wait_until(
            lambda: next(filter(None, map(regex.search, self.output_lines)), None), timeout
        )
        assert match, f"no line matches {pattern!r} in {self.output_lines}"
        return match

    def assert_no_failure(self):
        """Assert that neither the server nor its children printed a traceback or crashed."""
        output = "\n".join(self.output_lines)
        assert not re.search("Traceback|planetree failed|Fatal Python error", output), output

    def create_client(self, port=None):
        """Return an `OscClient` that is closed when the server stops."""
        self._clients.append(OscClient(port or self.port))
        return self._clients[-1]

    def stop(self):
        """Terminate the server and return its exit status."""
        self.process.terminate()
        return self._wait_for_exit()

    def kill(self):
        self.process.kill()
        self._wait_for_exit()

    def _wait_for_exit(self):
        try:
            exit_status = self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.kill()
        self._reader.wait_for_eof(timeout=10)
        for osc_client in self._clients:
            osc_client.socket.close()
        return exit_status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
