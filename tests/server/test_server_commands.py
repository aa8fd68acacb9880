"""The commands that address the server itself, and --parent-pid."""

import subprocess
import sys
import urllib.request

from tests.support.server import TIMEOUT_SECONDS


def test_ping_open_page_and_quit(start_server, tmp_path):
    server = start_server(tmp_path / "show")
    client = server.create_client()
    assert client.call("ping", expect="pong") == [server.process.pid, 0, str(tmp_path / "show")]
    assert client.call("ping/add", "a", 1.0, expect="added") == ["a", 1]  # still a model name
    [url] = client.call("open-page", expect="page")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        assert b"<html" in response.read()
    client.send("quit", 0)  # a button's release
    assert client.call("open-page", expect="page") == [url]
    client.send("quit")
    assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_server_stops_with_its_parent_and_does_not_print_its_errors(start_server, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        server = start_server(tmp_path / "show", "--parent-pid", parent.pid)
        parent_client, other_client = server.create_client(), server.create_client()
        assert parent_client.call("ping", parent.pid, expect="pong")[1] == parent.pid
        parent_client.call("first/status", expect="error")
        other_client.call("second/status", expect="error")
        server.wait_for_line("second/status")
        assert "first/status" not in "".join(server.output_lines)
        parent.kill()
        assert server.process.wait(TIMEOUT_SECONDS) == 0
