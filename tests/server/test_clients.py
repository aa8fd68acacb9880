"""The recipes of docs/clients.md."""

import re
import subprocess

import pytest

from tests.support.server import OscClient, encode_message
from tests.support.server_requests import (
    encode_bundle,
    expect_error,
    sample_cluster,
    train_model,
    write_model,
)
from tests.support.shared import REPOSITORY_ROOT


def test_tidal_gets_each_change_as_two_controls(start_server, tmp_path):
    with OscClient() as tidal:
        client = start_server(
            write_model(tmp_path / "level.ptree"), "--tidal", tidal.port
        ).create_client()
        for x in (0.9, 0.95, 0.1):
            client.send("level/in", x)
        assert [tidal.receive() for _ in range(4)] == [
            ("/ctrl", ["level", "high"]),
            ("/ctrl", ["level-class", 1]),
            ("/ctrl", ["level", "low"]),
            ("/ctrl", ["level-class", 2]),
        ]


def test_max_gets_every_reply_once_at_a_fixed_port(start_server, tmp_path):
    with OscClient() as udpreceive:
        targets = f"localhost:{udpreceive.port}", f"127.0.0.1:{udpreceive.port}"
        server = start_server(
            write_model(tmp_path / "level.ptree"), *(f"--send-to={t}" for t in targets)
        )
        udpsend = server.create_client()
        udpsend.call("level/subscribe", udpreceive.port, expect="subscribed")
        udpsend.send("level/in", 0.9)
        udpsend.send("level/in", 0.9)
        udpsend.send("nobody/status")
        udpsend.send("level/status")
        reply_names = [udpreceive.receive().method_name for _ in range(5)]
        assert reply_names == ["subscribed", "out", "out", "error", "info"]


def test_sensors_are_joined_in_configured_order(start_server):
    server = start_server("--join", "hand=/phone/accel,/phone/turn")
    client, phone = server.create_client(), server.create_client()

    def send_sensors(point):
        phone.send_raw(
            encode_bundle(
                encode_message("/phone/accel", *point[:3]),
                encode_message("/phone/turn", *point[3:]),
            )
        )

    phone.send("/phone/turn", 0.0, 0.0)
    server.wait_for_line("waiting for /phone/accel")
    for label, centre in (("flat", [0, 0, 1, 0, 0]), ("turned", [0, 0, 1, 1, 0])):
        client.call("hand/record", label, expect="done")
        for point in sample_cluster(centre):
            send_sensors(point)
        client.call("hand/stop", expect="done")
    train_model(client, "hand")
    assert client.call("hand/status", expect="info") == [5, 16, 1]
    send_sensors([0, 0, 1, 1, 0])
    assert [reply.params[1] for reply in phone.drain_replies("hand")] == ["turned"]
    assert "--join" in expect_error(phone, "/phone/battery", 1.0)


@pytest.mark.needs("pd")
def test_documented_pure_data_patch_receives_result(start_server, tmp_path):
    server = start_server(write_model(tmp_path / "level.ptree"))
    patch = re.search(
        r"```pd\n(.*?)```", (REPOSITORY_ROOT / "docs" / "clients.md").read_text(), re.S
    )[1]
    (tmp_path / "client.pd").write_text(patch.replace("57140", str(server.port)))
    command = [
        "timeout",
        "60",
        "pd",
        "-nogui",
        "-noaudio",
        "-nomidi",
        "-noprefs",
        "-nrt",
        "-stderr",
    ]
    with subprocess.Popen(
        [*command, "-open", tmp_path / "client.pd"], stderr=subprocess.PIPE, text=True
    ) as pd:
        line = next((line for line in pd.stderr if line.startswith("result")), "")
        pd.terminate()
    assert line.split()[1:3] == ["2", "high"]
