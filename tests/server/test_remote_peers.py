"""The dispatcher is given a remote sender's address. Replies are captured, and never sent."""

from contextlib import ExitStack

import pytest
from pythonosc.osc_message import OscMessage

from planetree_rt.common.errors import InputError
from planetree_rt.osc.peers import decode_peer, encode_peer, resolve_target
from planetree_rt.server.app import Server
from planetree_rt.server.engine.transport import Transport
from planetree_rt.server.startup import open_startup_context
from tests.support.server import encode_message
from tests.support.server_requests import write_model

REMOTE_ADDRESS = ("192.0.2.7", 9000)  # reserved for documentation


class RemoteClient:
    def __init__(self, server, sent_packets):
        self.server, self._sent_packets = server, sent_packets

    def send(self, address, *arguments):
        """Return each reply with its destination."""
        self._sent_packets.clear()
        data = encode_message(address, *arguments)
        self.server.dispatcher.dispatch_message(data, encode_peer(REMOTE_ADDRESS))
        self.server.loop.wait_for_disk()
        self.server.loop.run_callbacks()
        return [(OscMessage(data), decode_peer(peer)) for data, peer in self._sent_packets]


@pytest.fixture
def create_remote_client(tmp_path, monkeypatch):
    sent_packets = []
    monkeypatch.setattr(
        Transport, "send_packet", lambda _, data, peer: sent_packets.append((bytes(data), peer))
    )
    with ExitStack() as stack:

        def create_client(**options):
            paths = [write_model(tmp_path / "level.ptree"), tmp_path / "show"]
            options |= {"port": 0, "wekinator": True, "wekinator_port": 0}
            server = Server(open_startup_context(paths, options, {}, stack), stack)
            return RemoteClient(server, sent_packets)

        yield create_client


def test_remote_peer_may_send_input_and_gate(create_remote_client):
    client = create_remote_client()
    [(reply, destination)] = client.send("/planetree/level/in", 0.9)
    assert (reply.params[1], destination) == ("high", REMOTE_ADDRESS)
    assert client.send("/planetree/level/gate", 0) == []
    assert client.send("/planetree/level/in", 0.1)[0][0].params[1] == "high"


def test_subscription_targets_only_sender_host(create_remote_client):
    replies = create_remote_client().send("/planetree/level/subscribe", 7000)
    assert {destination for _, destination in replies} == {REMOTE_ADDRESS, ("192.0.2.7", 7000)}


def test_remote_peer_may_not_teach_delete_or_change_settings(create_remote_client):
    client = create_remote_client()
    commands = [("add", "a", 0.0), ("record", "a"), ("stop",), ("undo",), ("redo",)]
    commands += [("forget", "low"), ("remove", 1), ("train",), ("export",)]
    commands += [("hold", 5), ("min-confidence", 1)]
    requests = [
        (f"/planetree/{model_name}/{command_name}", *arguments)
        for command_name, *arguments in commands
        for model_name in ("level", "new")
    ]
    control_names = "startRecording", "deleteAllExamples", "train"
    requests += [(f"/wekinator/control/{name}",) for name in control_names]
    for request in requests:
        [(reply, _)] = client.send(*request)
        assert "--allow-remote-teaching" in reply.params[1]
    assert client.send("/planetree/level/status")[0][0].params == [1, 20, 1]
    assert client.server.registry.find_model("new") is None


def test_allow_remote_teaching_permits_add(create_remote_client):
    client = create_remote_client(allow_remote_teaching=True)
    [(reply, _)] = client.send("/planetree/level/add", "low", 0.0)
    assert reply.params == ["low", 11]


def test_remote_target_requires_non_loopback_host():
    with pytest.raises(InputError, match="--host"):
        resolve_target("192.0.2.7:9000", "127.0.0.1")
    assert decode_peer(resolve_target("192.0.2.7:9000", "0.0.0.0")) == REMOTE_ADDRESS
