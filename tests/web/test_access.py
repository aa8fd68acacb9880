"""Access control, request validation and the lifetime of the web process, without a browser."""

import asyncio
import json
import socket
from http.client import HTTPConnection
from unittest.mock import MagicMock, Mock

import aiohttp
import psutil
import pytest
from aiohttp.test_utils import make_mocked_request
from yarl import URL

from planetree_rt import InputError, PlaneTree
from planetree_rt.server.snapshots import ServerStatus
from planetree_rt.web.access_control import is_teaching_allowed
from planetree_rt.web.page import PageServer
from planetree_rt.web.playground import MAX_POINTS
from planetree_rt.web.settings import WebSettings
from planetree_rt.web.websocket_session import TEACHING_COMMANDS, WebSocketSession
from tests.support.page import get_page_url
from tests.support.server import TIMEOUT_SECONDS, OscClient, ServerProcess

PROTECTED_PATHS = (
    "/",
    "/live",
    "/scene?model=split",
    "/download?model=split&format=wav",
    "/take-preview?model=split&id=1",
    "/take-audio?model=split&id=1",
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    show_directory = tmp_path_factory.mktemp("show")
    PlaneTree([[0.5, 1, 1, 1]]).write(show_directory / "split.wav")
    with ServerProcess(show_directory / "split.wav", "--web", 0) as server:
        yield server
    assert "Traceback" not in "\n".join(server.output_lines)


def send_request(url, path, headers=None, body=None):
    connection = HTTPConnection("127.0.0.1", URL(url).port, timeout=TIMEOUT_SECONDS)
    connection.request("POST" if body else "GET", path, body, headers or {})
    with connection.getresponse() as response:
        result = response.status, response.read().decode(errors="replace"), response.headers
    connection.close()
    return result


def exchange_messages(url, *messages):
    """Send each message on one WebSocket, and return the frame that follows each."""

    async def yield_frames():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(url + "live") as websocket,
        ):
            for message in messages:
                await websocket.send_str(message)
                await websocket.send_json({"watch": None})
                yield await websocket.receive_json()

    async def collect_frames():
        return [frame async for frame in yield_frames()]

    return asyncio.run(collect_frames())


@pytest.mark.parametrize("path", PROTECTED_PATHS)
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example:80"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_foreign_host_or_origin_is_rejected(server, path, headers):
    assert send_request(get_page_url(server), path, headers)[0] == 403


def test_scene_includes_model_summary(server):
    scene = json.loads(send_request(get_page_url(server), "/scene?model=split")[1])
    assert scene["summary"] == {
        "kind": "bare_tree",
        "depth": 1,
        "leaf_count": 2,
        "output_names": ["path", "label", "confidence"],
    }


def test_cross_site_links_are_allowed_but_embedding_is_rejected(server):
    url, cross_site_headers = get_page_url(server), {"Sec-Fetch-Site": "cross-site"}
    status, _, headers = send_request(url, "/", cross_site_headers)
    assert status == 200 and "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert send_request(url, PROTECTED_PATHS[2], cross_site_headers)[0] == 403
    ssh_tunnel_headers = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    assert send_request(url, PROTECTED_PATHS[2], ssh_tunnel_headers)[0] == 200


def test_non_loopback_host_requires_token():
    source = Mock(live=lambda: ServerStatus(None, None, [], []))
    with (
        OscClient() as osc_client,
        PageServer(source, "0.0.0.0", 0, ("127.0.0.1", osc_client.port), False) as page,
    ):
        token = URL(page.url).query["token"]
        for path in (*PROTECTED_PATHS, "/?token=", "/?token=%C3%A9", f"/?token={token[:-1]}"):
            assert send_request(page.url, path)[0] == 403
        assert send_request(page.url, "/solve", body="{}")[0] == 403
        assert send_request(page.url, f"/?token={token}", {"Host": "192.0.2.7:80"})[0] == 200
        assert send_request(page.url, f"/?token={token}", {"Host": "elsewhere.example"})[0] == 403


@pytest.mark.parametrize(
    ("peer", "allow_remote_teaching", "expected"),
    [
        ("127.0.0.1", False, True),
        ("192.0.2.1", False, True),
        ("192.0.2.2", False, False),
        ("192.0.2.2", True, True),
    ],
)
def test_remote_teaching_requires_permission(peer, allow_remote_teaching, expected):
    addresses = {"peername": (peer, 50_000), "sockname": ("192.0.2.1", 80)}
    transport = Mock(get_extra_info=addresses.get)
    request = make_mocked_request("GET", "/live", transport=transport)
    settings = WebSettings("0.0.0.0", "token", ("127.0.0.1", 1), allow_remote_teaching)
    assert is_teaching_allowed(request, settings) is expected


def test_session_without_teaching_permission_forwards_only_gate():
    commands = [("drums", command) for command in (*TEACHING_COMMANDS, "add")]
    commands += [("drums/forget\0", "gate"), ("drums", "gate")]
    websocket = MagicMock()
    websocket.__aiter__.return_value = [
        Mock(
            type=aiohttp.WSMsgType.TEXT,
            data=json.dumps({"model": model, "command": command, "values": [0]}),
        )
        for model, command in commands
    ]
    with OscClient() as osc_client:
        session = WebSocketSession(
            websocket, Mock(), ("127.0.0.1", osc_client.port), can_teach=False
        )
        asyncio.run(session.serve_browser())
        assert osc_client.receive() == ("/planetree/drums/gate", [0])


def test_invalid_requests_return_error_messages(server):
    url = get_page_url(server)
    oversized_problem = {
        "kind": "line",
        "points": [[0, 0]] * (MAX_POINTS + 1),
        "classes": [0] * (MAX_POINTS + 1),
    }
    for path, body, expected_text in [
        ("/scene?model=nobody", None, "no such model"),
        ("/download?model=split&format=exe", None, ".wav"),
        ("/take-preview?model=split&id=1", None, "no take"),
        ("/take-audio?model=split&id=x", None, "no take"),
        ("/solve", "{", "not JSON"),
        ("/solve", "[]", "request is invalid"),
        ("/solve", '{"kind": "line", "points": [[NaN, 0]], "classes": [0]}', "NaN"),
        ("/solve", json.dumps(oversized_problem), "up to 2,000 points"),
    ]:
        status, text, _ = send_request(url, path, body=body)
        assert status == 400 and expected_text in text
    assert send_request(url, "/static/..%2Fpage.py")[0] == 404
    overflowing_command = json.dumps({"model": "split", "command": "gate", "values": [2**40]})
    frames = exchange_messages(url, "{", "[]", '{"watch": 3}', overflowing_command)
    assert all(frame["replies"][0]["error"] for frame in frames)


def test_playground_accepts_max_points(server):
    classes = [row % 2 for row in range(MAX_POINTS)]
    points = [[x, row / MAX_POINTS] for row, x in enumerate(classes)]
    body = json.dumps({"kind": "line", "points": points, "classes": classes})
    solution = json.loads(send_request(get_page_url(server), "/solve", body=body)[1])
    assert solution["verdict"] == "Separated"


def test_take_stops_after_heartbeat_timeout(start_server, tmp_path):
    server = start_server(tmp_path / "show", "--web", 0)
    client, url = server.create_client(), get_page_url(server)
    client.call("pad/add", "kick", 0.5, expect="added")
    client.call("pad/subscribe", expect="subscribed")

    async def record_without_handling_pings():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(url + "live") as websocket,
        ):
            await websocket.send_json({"model": "pad", "command": "record", "values": ["kick"]})
            return [(await asyncio.to_thread(client.wait_for, "done"))[0] for _ in range(2)]

    assert asyncio.run(record_without_handling_pings()) == ["record", "stop"]


def test_port_in_use_raises_input_error():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        page = PageServer(Mock(), *listener.getsockname(), ("127.0.0.1", 1), False)
        with pytest.raises(InputError, match="already in use"), page:
            pass


def test_child_processes_exit_when_server_is_killed(start_server, tmp_path):
    server = start_server(tmp_path / "show", "--web", 0)
    body = json.dumps({"kind": "no such kind", "points": [[0, 0], [1, 1]], "classes": [0, 1]})
    status, _, _ = send_request(get_page_url(server), "/solve", body=body)  # starts the solver
    assert status == 400
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert any(child.ppid() != server.process.pid for child in children)
    server.kill()
    _, remaining = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in remaining)
