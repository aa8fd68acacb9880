import os
import shutil
import signal
import sqlite3
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import planetree_rt as pt
from tests.support.command import run_planetree
from tests.support.kills import kill_while_teaching
from tests.support.server import OscClient
from tests.support.server_requests import (
    expect_error,
    record_takes,
    request_classes,
    request_label,
    train_model,
    write_model,
    write_tree,
)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's per-process limits")


def test_restart_restores_models_examples_and_settings(start_server, tmp_path):
    with OscClient() as target:
        server = start_server(tmp_path / "show", "--send-to", f"127.0.0.1:{target.port}")
        client = server.create_client()
        record_takes(client, "hand", up=[0, 1], down=[1, 0])
        train_model(client, "hand")
        record_takes(client, "hand", left=[1, 1])
        client.call("hand/on-change", 1, expect="done")
        client.send("hand/gate", 0)
        client.call("foot/add", "tap", 1.0, expect="added")
        server.kill()

        client = start_server(tmp_path / "show").create_client()
        assert client.call("hand/status", expect="info") == [2, 24, 1]
        assert client.call("foot/status", expect="info") == [1, 1, 0]
        client.send("hand/in", 0.0, 1.0)
        client.send("hand/in", 0.0, 1.0)
        assert [reply.params[1] for reply in client.drain_replies("hand")] == ["up"]
        assert target.wait_for("info") == [2, 24, 1]
        assert client.call("hand/undo", expect="done") == ["undo", 16]
        assert train_model(client, "hand") == 2


def test_random_kills_lose_no_acknowledged_example(tmp_path):
    outcome = kill_while_teaching(tmp_path / "show", kills=3)
    assert outcome.acknowledged_count > 0
    assert (outcome.lost_count, outcome.warnings) == (0, [])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these to a child")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_stop_signal_saves_running_take_and_ends_child_processes(
    start_server, tmp_path, signal_name
):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be under nohup
    server = start_server(tmp_path / "show")
    signal.signal(signal.SIGHUP, previous_handler)
    client = server.create_client()
    client.call("m/record", "a", expect="done")
    for x in range(5):
        client.send("m/in", x)
    client.drain_replies("m")
    child_processes = psutil.Process(server.process.pid).children()
    server.process.send_signal(signal.Signals[signal_name])
    assert server.process.wait(60) == 0
    assert all(
        child.status() == "zombie" for child in psutil.wait_procs(child_processes, timeout=5)[1]
    )
    assert start_server(tmp_path / "show").create_client().call("m/status", expect="info") == [
        1,
        5,
        0,
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_sigint_to_process_group_prints_no_traceback(start_server):
    server = start_server("--web", 0, start_new_session=True)
    os.killpg(server.process.pid, signal.SIGINT)
    assert server.process.wait(60) == 0
    server.stop()
    assert "KeyboardInterrupt" not in "".join(server.output_lines)


def test_second_server_on_same_show_or_port_is_rejected(start_server, tmp_path):
    server = start_server(tmp_path / "show")
    assert "already using this show" in run_planetree("serve", tmp_path / "show", status=2).stderr
    stderr = run_planetree("serve", "--port", server.port, status=2).stderr
    assert f"port {server.port} is already in use" in stderr


def test_teaching_without_show_creates_directory_and_prints_its_path(start_server, tmp_path):
    original = write_model(tmp_path / "level.ptree")
    original_content = original.read_bytes()
    server = start_server(original, bare := write_tree(tmp_path))
    client = server.create_client()
    client.call("level/hold", 5, expect="done")
    assert not (tmp_path / "data").exists()
    assert client.call("level/add", "low", 0.3, expect="added") == ["low", 11]
    show_path = Path(server.wait_for_line(r'planetree serve "(.*)"')[1])
    server.wait_for_line("changes to .*level.ptree are not loaded")
    client.call("split/add", "a", 0.3, expect="added")
    server.kill()
    assert original.read_bytes() == original_content
    assert tomllib.loads((show_path / "show.toml").read_text())["models"]["level"]["hold_ms"] == 5
    client = start_server(show_path, original, bare).create_client()
    assert client.call("split/status", expect="info") == [1, 1, 1]
    assert client.call("level/status", expect="info") == [1, 21, 1]
    assert request_label(client, "level", 0.9) == "high"


@linux_only
def test_full_disk_is_reported_and_loses_no_data(start_server, tmp_path):
    server = start_server(show := tmp_path / "show")
    client, process = server.create_client(), psutil.Process(server.process.pid)
    record_takes(client, "m", a=[0], b=[1])
    train_model(client, "m")
    original_content = {path: path.read_bytes() for path in show.iterdir()}
    process.rlimit(psutil.RLIMIT_FSIZE, (100, -1))
    assert "m.takes" in expect_error(client, "m/add", "a", 0.1)
    assert "show.toml" in expect_error(client, "m/hold", 1)
    assert "free space" in expect_error(client, "new/add", "a", 0.1)
    client.call("m/train", expect="trained")
    assert "m.ptree" in client.wait_for("error")[1]
    assert "m.takes" in expect_error(server.create_client(), "m/record", "c")
    assert request_label(server.create_client(), "m", 2) == "b"
    assert "m.takes" in expect_error(server.create_client(), "m/stop")
    assert {path: path.read_bytes() for path in original_content} == original_content

    process.rlimit(psutil.RLIMIT_FSIZE, (-1, -1))
    assert server.create_client().call("m/stop", expect="done") == ["stop", 17]


def test_takes_file_replaced_by_its_copy_is_still_written(
    teaching_client, teaching_server, model_name
):
    teaching_client.call(f"{model_name}/add", "a", 0.0, expect="added")
    file = teaching_server.show_directory / f"{model_name}.takes"
    shutil.copy(file, file.with_suffix(".copy")).replace(file)
    assert teaching_client.call(f"{model_name}/add", "a", 1.0, expect="added") == ["a", 2]
    assert not list(file.parent.glob("*.old"))


def test_changed_file_is_reloaded_unless_invalid(start_server, tmp_path):
    path = write_model(tmp_path / "level.ptree")
    client = start_server(path, tree := write_tree(tmp_path)).create_client()
    client.call("level/subscribe", expect="subscribed")
    write_model(path, high="loud")
    assert client.wait_for("trained") == [2]
    assert request_label(client, "level", 0.9) == "loud"
    path.write_bytes(path.read_bytes()[:200])
    assert "level.ptree" in client.wait_for("error")[1]
    assert request_label(client, "level", 0.9) == "loud"

    client.call("split/subscribe", expect="subscribed")
    assert request_label(client, "split", 0.9) == "2"
    pt.PlaneTree([[0, 0, 0, -1, 1, 1]]).write(tree)
    client.wait_for("trained")
    assert "takes 2 numbers" in expect_error(client, "split/in", 0.9)
    assert request_label(client, "split", 0.9, 1) == "3"


def test_model_copied_into_show_is_served_and_examples_are_backed_up(start_server, tmp_path):
    server = start_server(show := tmp_path / "show")
    client = server.create_client()
    write_model(show / "late.ptree")
    server.wait_for_line("late.ptree: loaded")
    assert request_label(client, "late", 0.9) == "high"
    client.call("late/add", "only-here", 5.0, expect="added")
    client.call("late/subscribe", expect="subscribed")
    write_model(show / "late.ptree", high="other")
    client.wait_for("trained")
    assert request_classes(client, "late") == [(1, "other", 10), (2, "low", 10)]
    server.stop()
    (show / "late.takes.1.old").rename(show / "back.takes")
    assert (3, "only-here", 1) in request_classes(start_server(show).create_client(), "back")


def test_file_named_like_untrained_model_is_not_overwritten(start_server, tmp_path):
    client = start_server(show := tmp_path / "show").create_client()
    client.call("m/add", "a", 0.0, expect="added")
    external_content = write_model(show / "m.ptree").read_bytes()
    client.send("m/train")
    while client.receive().method_name not in ("score", "error"):
        pass
    client.call("m/stop", expect="done")
    # Either it was backed up before the new tree was saved, or it was loaded first.
    backups = [path.read_bytes() for path in show.glob("m.ptree.*.old")]
    assert backups == [external_content] or request_classes(client, "m") == [
        (1, "high", 10),
        (2, "low", 10),
    ]


def test_corrupt_and_newer_files_are_reported_and_preserved(start_server, tmp_path):
    (show := tmp_path / "show").mkdir()
    write_model(show / "good.ptree")
    (show / "torn.ptree").write_bytes(b"PK torn")
    (show / "junk.takes").write_bytes(b"junk" * 100)
    with closing(sqlite3.connect(show / "newer.takes")) as connection:
        connection.execute("PRAGMA user_version = 3")
    newer_content = (show / "newer.takes").read_bytes()
    (stale_temporary_path := show / ".0123456789ab.part").touch()
    os.utime(stale_temporary_path, (0, 0))
    server = start_server(show)
    client = server.create_client()
    assert request_label(client, "good", 0.9) == "high"
    for file in ("torn.ptree", "junk.takes", "newer.takes: format version 3"):
        server.wait_for_line(file)
    assert "Upgrade" in expect_error(client, "newer/add", "a", 0.0)
    assert "junk.takes" in expect_error(client, "junk/add", "a", 0.0)
    record_takes(client, "torn", a=[0])
    train_model(client, "torn")
    assert (show / "torn.ptree.1.old").read_bytes() == b"PK torn"
    assert (show / "newer.takes").read_bytes() == newer_content
    assert not stale_temporary_path.exists()


def test_saved_settings_keep_comments_and_omit_network_options(start_server, tmp_path):
    (show := tmp_path / "show").mkdir()
    (show / "show.toml").write_text("# mine\n[models.level]\nhold_ms = 5 # slow\n")
    write_model(show / "level.ptree")
    server = start_server(show, "--host", "127.0.0.1", "--allow-remote-teaching", "--on-change")
    server.create_client().call("level/min-confidence", 0.1, expect="done")
    text = (show / "show.toml").read_text()
    assert "# mine" in text and "# slow" in text
    models = {"level": {"hold_ms": 5, "min_confidence": 0.1}}
    assert tomllib.loads(text) == {"on_change": True, "models": models}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1", "no setting 'prot'"),
        ("port = 'x'", "an integer"),
        ("port = 70000", "port is 70000; expected an integer from 0 to 65535"),
        ("on_change = 1", "true or false"),
        ("[models.a]\njoin = ['x']", "join is ['x']"),
        ("port = ", "not valid TOML"),
        ("models = 3", "[models.voice]"),
        ("[models.a]\nhold_ms = nan", "hold_ms"),
        ("format = 3\nsomething = 1", "newer"),
    ],
)
def test_invalid_settings_are_reported_and_file_is_unchanged(tmp_path, text, cause):
    (tmp_path / "show.toml").write_text(text)
    stderr = run_planetree("serve", tmp_path, "--port", 0, status=2).stderr
    assert "show.toml" in stderr and cause in stderr
    assert (tmp_path / "show.toml").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.ptree"], "no such file"),
        (["a", "b"], "both show directories"),
        (["--send-to", "nowhere"], "HOST:PORT"),
        (["split.npy", "split.json"], "also named"),
    ],
)
def test_invalid_arguments_exit_with_message(tmp_path, arguments, cause):
    pt.PlaneTree.read(write_tree(tmp_path)).write(tmp_path / "split.json")
    assert cause in run_planetree("serve", *arguments, "--port", 0, status=2, cwd=tmp_path).stderr


def test_version_1_show_opens_with_examples_and_history(start_server, tmp_path):
    show = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "show-v1", tmp_path / "show")
    client = start_server(show).create_client()
    assert request_classes(client, "hand") == [
        (1, "up", 8),
        (2, "down", 0),
        (3, "left", 8),
        (4, "7", 1),
    ]
    assert client.call("hand/status", expect="info") == [2, 17, 1]
    assert request_label(client, "hand", 1, 0) == "down"
    assert request_label(client, "hand", 900, 900) == "unknown"
    assert client.call("hand/undo", expect="done") == ["undo", 25]
    train_model(client, "hand")
    assert request_label(client, "hand", 1, 1) == "left"
