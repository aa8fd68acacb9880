import tomllib
from pathlib import Path

from planetree_rt.server.config import (
    SettingChange,
    Settings,
    read_settings,
    write_setting_changes,
)
from planetree_rt.server.stored_options import check_stored_targets
from tests.support.server import OscClient
from tests.support.server_requests import request_label, write_model

DOCUMENTATION_HOST = "192.0.2.1"  # reserved for examples; these tests send nothing to it


def test_stored_options_are_announced_and_can_be_cleared(start_server, tmp_path):
    write_model(tmp_path / "level.ptree")
    with OscClient() as target:
        (tmp_path / "show.toml").write_text(
            f'send_to = ["127.0.0.1:{target.port}"]\non_change = true\n'
            "[models.level]\non_change = true\nhold_ms = 5\n"
        )
        server = start_server(tmp_path)
        server.wait_for_line(rf"show.toml: --send-to 127.0.0.1:{target.port} .*--clear send-to")
        server.wait_for_line("show.toml: --on-change .*--clear on-change")
        server.wait_for_line("show.toml for level: --hold 5.0 .*--clear hold")
        server.stop()
        server = start_server(tmp_path, "--clear", "send-to", "--clear", "on-change")
        client = server.create_client()
        assert [request_label(client, "level", 0.9) for _ in range(2)] == ["high", "high"]
        target.server_port = server.port
        assert target.drain_replies("level") == []
    assert tomllib.loads((tmp_path / "show.toml").read_text()) == {
        "models": {"level": {"hold_ms": 5}}
    }


def test_stored_target_on_another_machine_is_announced_or_omitted():
    remote_target, local_target = f"{DOCUMENTATION_HOST}:7400", "127.0.0.1:7400"
    for host, expected_targets, expected_text in [
        ("127.0.0.1", (local_target,), "is not used"),
        ("0.0.0.0", (remote_target, local_target), "sends to another machine"),
    ]:
        warnings, settings = [], Settings(host=host, send_to=(remote_target, local_target))
        assert check_stored_targets(settings, (), warnings.append).send_to == expected_targets
        [warning] = warnings
        assert expected_text in warning and remote_target in warning


def test_format_version_is_raised_only_by_version_2_settings(tmp_path):
    path = tmp_path / "show.toml"
    write_setting_changes(path, [SettingChange("kit", "join", ["/a"])])
    assert tomllib.loads(path.read_text())["format"] == 1
    write_setting_changes(path, [SettingChange("kit", "channel", 2)])
    assert tomllib.loads(path.read_text())["format"] == 2


def test_version_2_settings_file_is_read():
    settings = read_settings(Path(__file__).parents[1] / "fixtures" / "show-v2.toml")
    kit = settings.get_model_settings("kit")
    assert (kit.threshold_db, kit.sensitivity, kit.min_interval_ms) == (-40, 0.7, 50)
    assert (kit.mode, kit.listen_ms, kit.channel) == ("strikes", 20, 2)
    assert settings.get_model_settings("body").join == ("/joint#head[1-3]",)
    pose, value = settings.get_wekinator_outputs()
    assert (pose.kind, pose.class_count, pose.probability_address) == ("class", 4, "/pose")
    assert (value.kind, value.maximum, value.is_hard) == ("numeric", 127, True)
