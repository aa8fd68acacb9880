"""Kills a server at random times while it migrates, records, edits and trains."""

import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from planetree_rt.server.storage.example_reading import read_live_examples
from planetree_rt.server.storage.example_rows import ExampleRows
from planetree_rt.server.storage.example_store import ExampleStore
from planetree_rt.server.storage.schema import VECTOR_RECIPE, Layout
from planetree_rt.server.storage.show_reading import read_stored_model
from planetree_rt.server.storage.store_files import read_store
from tests.support.command import PLANETREE_COMMAND
from tests.support.server import TIMEOUT_SECONDS, ServerProcess
from tests.support.server_requests import record_takes, train_model
from tests.support.shared import REPOSITORY_ROOT

_CLASS_SPACING = 10**7  # in feature 0; much larger than the serial numbers in feature 1
_MIGRATION_SECONDS = 0.004  # about the time to write the fixture and its backup
_SERIAL_STEP = 5  # exceeds the largest batch, so serial numbers are unique


class RecoveryResult(NamedTuple):
    acknowledged_count: int
    lost_count: int  # examples that were acknowledged but not stored
    training_count: int
    warnings: list[str]  # output lines about files that failed to open


def kill_while_teaching(show_directory, kills, seed=0):
    """Start and kill a server `kills` times, then compare stored and acknowledged examples.

    Feature 1 of each example is a unique serial number.
    """
    rng = random.Random(seed)
    acknowledged_serials, warnings = set(), []
    next_serial = training_count = 0
    for _ in range(kills):
        server = ServerProcess(show_directory)
        client = server.create_client()
        if rng.random() < 0.7:  # otherwise the trainer process is still starting when killed
            record_takes(client, "other", a=[0])
            train_model(client, "other")
        deadline = time.monotonic() + rng.uniform(0.02, 0.4)
        with suppress(TimeoutError):
            while True:
                label = rng.randrange(3)
                next_serial += _SERIAL_STEP
                serials = range(next_serial, next_serial + rng.choice([1, 4]))
                _send_examples(client, label, serials)
                if rng.random() < 0.2:
                    client.send("m/train")
                while True:
                    reply = client.receive(max(deadline - time.monotonic(), 1e-6))
                    assert reply.method_name != "error", reply
                    training_count += reply.method_name == "trained"
                    if reply.method_name == "added" or reply.params[:1] == ["stop"]:
                        break
                acknowledged_serials.update(serials)
        server.kill()
        warnings += _find_file_warnings(server)
    with ServerProcess(show_directory) as server:
        server.create_client().call("m/status", expect="info")
    warnings += _find_file_warnings(server)
    store = read_store(show_directory / "m.takes", None)
    stored_serials = set(read_live_examples(store).examples.points[:, 1].tolist())
    store.database.close()
    lost_serials = acknowledged_serials - stored_serials
    return RecoveryResult(len(acknowledged_serials), len(lost_serials), training_count, warnings)


def kill_while_editing(show_directory, kills, seed=0):
    """Start and kill a server `kills` times, and count the kills that lost an acknowledged edit.

    A store in memory gets the same edits. Only the unacknowledged last one may be missing.
    """
    rng, reference, warnings = random.Random(seed), ExampleStore(), []
    acknowledged_count = lost_count = training_count = 0
    for _ in range(kills):
        server = ServerProcess(show_directory)
        client, trainer_client = server.create_client(), server.create_client()
        command = ("add", "a", 0.0)  # which also restores a deleted model
        client.call("m/add", *command[1:], expect="added")
        if rng.random() < 0.3:
            train_model(trainer_client, "m")
            training_count += 1
        deadline = time.monotonic() + rng.uniform(0.02, 0.3)
        with suppress(TimeoutError):
            while True:
                _apply_command(reference, *command)
                acknowledged_count += 1
                command = _choose_command(rng, reference)
                client.send(f"m/{command[0]}", *command[1:])
                if rng.random() < 0.1:
                    trainer_client.send("m/train")
                reply_name = "added" if command[0] == "add" else "done"
                client.wait_for(reply_name, max(deadline - time.monotonic(), 1e-6))
        server.kill()
        warnings += _find_file_warnings(server)
        with closing(read_stored_model(show_directory, "m")) as stored:
            if _describe_store(stored.store) != _describe_store(reference):
                _apply_command(reference, *command)
            lost_count += _describe_store(stored.store) != _describe_store(reference)
    reference.database.close()
    return RecoveryResult(acknowledged_count, lost_count, training_count, warnings)


def kill_while_migrating(show_directory, kills, seed=0):
    """Kill a server `kills` times while it rewrites a version 1 file.

    Return the number of kills that changed the content, and of those that left version 1.
    """
    rng, lost_count, interrupted_count = random.Random(seed), 0, 0
    for number in range(kills):
        directory = show_directory / str(number)
        shutil.copytree(REPOSITORY_ROOT / "tests/fixtures/show-v1", directory)
        with closing(read_stored_model(directory, "hand")) as stored:
            expected = _describe_store(stored.store), stored.ignored_path
        command = [*PLANETREE_COMMAND, "serve", directory, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not any(path.suffix in (".part", ".v1") for path in directory.iterdir()):
                if process.poll() is not None or time.monotonic() > deadline:
                    process.kill()
                    raise TimeoutError("the server did not start to migrate")
                time.sleep(_MIGRATION_SECONDS / 10)
            time.sleep(rng.uniform(0, _MIGRATION_SECONDS))
            process.kill()
        with closing(sqlite3.connect(directory / "hand.takes")) as connection:
            interrupted_count += connection.execute("PRAGMA user_version").fetchone() == (1,)
        with closing(read_stored_model(directory, "hand")) as stored:
            lost_count += (_describe_store(stored.store), stored.ignored_path) != expected
    return lost_count, interrupted_count


def _choose_command(rng, store):
    """Return a random command that is valid for `store`, as its name and arguments."""
    label, commands = rng.choice("abcd"), []
    if takes := store.list_takes():
        take = rng.choice(takes)
        commands += [("rename", take.label, label), ("relabel-take", take.id, label)]
        commands += [
            ("delete-take", take.id),
            ("forget", take.label),
            rng.choice([("clear",), ("delete",)]),
        ]
    commands += [("undo",)] * 2 * bool(store.history.find_undo_step())
    commands += [("redo",)] * 2 * bool(store.history.find_redo_step())
    return rng.choice([*commands, *[("add", label, rng.random())] * 4])


def _apply_command(store, command_name, *arguments):
    def add_example(label, feature):
        rows = ExampleRows(np.float32([[feature]])).encode_rows()
        store.append_to_take(None, label, Layout("classifier", (1,), VECTOR_RECIPE), rows)

    edits = {
        "add": add_example,
        "rename": store.rename_class,
        "relabel-take": store.relabel_take,
        "delete-take": store.delete_take,
        "forget": store.remove_class,
        "clear": store.remove_all_examples,
        "delete": store.delete_model,
        "undo": store.history.undo_step,
        "redo": store.history.redo_step,
    }
    with store.database.open_transaction():
        edits[command_name](*arguments)


def _describe_store(store):
    """Return the takes, the features and the complete history."""
    queries = "SELECT id, live, features FROM examples", "SELECT * FROM steps"
    return store.list_takes(), store.count_examples(), [*map(store.database.query, queries)]


def _send_examples(client, label, serials):
    """Send a single example with `add`, or several as one take."""
    if len(serials) == 1:
        client.send("m/add", label, label * _CLASS_SPACING, serials[0])
        return
    client.send("m/record", label)
    for serial in serials:
        client.send("m/in", label * _CLASS_SPACING, serial)
    client.send("m/stop")


def _find_file_warnings(server):
    return [line for line in server.output_lines if ".takes" in line or ".ptree" in line]
