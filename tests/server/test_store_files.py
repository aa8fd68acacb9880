"""Migration, the limits, and files that other programs change while a store is open."""

import os
import shutil
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest

import planetree_rt as pt
from planetree_rt.common.errors import InputError
from planetree_rt.common.files import write_atomically
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.server.storage import example_store
from planetree_rt.server.storage.database import DatabaseError, MirroredDatabase, translate_errors
from tests.support.shared import REPOSITORY_ROOT
from tests.support.stores import open_model_store, read_files, record_take, train_store

FIXTURES_DIRECTORY = REPOSITORY_ROOT / "tests" / "fixtures"


class SimulatedCrash(BaseException):
    pass


@pytest.fixture
def version_1_show(tmp_path):
    return shutil.copytree(FIXTURES_DIRECTORY / "show-v1", tmp_path / "show")


def undo_step(store):
    with store.edit_examples() as examples:
        return examples.history.undo_step(), examples.example_count


def read_features(store):
    return store.read_contents().examples.points[:, 0].tolist()


def test_migration_keeps_ids_history_and_original_file(version_1_show):
    original_content = (version_1_show / "hand.takes").read_bytes()
    with open_model_store(version_1_show, "hand") as store:
        contents = store.read_contents()
        assert contents.ids.tolist() == [*range(1, 9), *range(17, 26)]
        assert contents.trained_ids.tolist() == [*range(1, 9), *[-1] * 8]
    assert (version_1_show / "hand.takes.v1").read_bytes() == original_content
    with open_model_store(version_1_show, "hand") as store:
        assert [undo_step(store) for _ in range(5)] == [
            ("remove 8 examples of down", 25),
            ("take of 7, 1 example", 24),
            ("take of left, 8 examples", 16),
            ("take of down, 8 examples", 8),
            ("take of up, 8 examples", 0),
        ]
        assert store.warnings == []


def test_migration_keeps_redo_and_omits_empty_and_discarded_steps(version_1_show):
    with closing(sqlite3.connect(version_1_show / "hand.takes")) as connection:
        connection.executescript("""
            UPDATE steps SET undone = CASE id WHEN 3 THEN -1 WHEN 4 THEN 3 WHEN 5 THEN 2 ELSE 0 END;
            INSERT INTO steps VALUES (6, 1);
            UPDATE examples SET live = added_by <= 2;
        """)
    with open_model_store(version_1_show, "hand") as store, store.edit_examples() as examples:
        assert examples.count_examples() == {"up": 8, "down": 8, "left": 0, "7": 0}
        assert [(examples.history.redo_step(), examples.example_count)[1] for _ in range(2)] == [
            17,
            9,
        ]
        assert examples.history.find_redo_step() is None


def test_version_1_examples_do_not_return_to_a_model_from_a_cleaned_table(version_1_show):
    examples = pt.Model.load(path := version_1_show / "hand.ptree").examples
    ClassifierModel.from_constant(0, examples.select_rows(slice(2, None))).save(path)
    with open_model_store(version_1_show, "hand") as store:
        assert len(store.read_training_input().examples) == len(examples) - 2


def test_version_2_fixture_opens_with_every_kind(tmp_path):
    show = shutil.copytree(FIXTURES_DIRECTORY / "show-v2", tmp_path / "show")
    with open_model_store(show, "hand") as store:
        assert store.create_snapshot().label_counts == {"high": 8, "down": 0, "left": 8}
        assert undo_step(store) == ("delete take of down, 8 examples", 24)
        assert undo_step(store) == ("rename up to high", 24)
        assert not store.read_contents().needs_training
    with open_model_store(show, "synth") as store:
        assert store.read_contents().examples.targets[[0, -1]].tolist() == [[220, 0], [880, 1]]
    with open_model_store(show, "swipe") as store:
        examples = store.read_contents().examples
        assert examples.recipe == {"kind": "gesture"} and examples.times[0] < examples.times[9]
    with open_model_store(show, "kit") as store:
        samples, sample_rate = store.read_take_audio(1)
        assert (len(samples), sample_rate) == (3200, 8000)
    with open_model_store(show, "gone") as store:
        assert store.create_snapshot().is_deleted
        assert undo_step(store) == ("delete the model", 8) and store.model is not None
    assert not list(show.glob("*.old"))


@pytest.mark.parametrize("commit_number", [1, 2, 3])
def test_undo_of_delete_resumes_after_crash_before_each_commit(
    tmp_path, monkeypatch, commit_number
):
    with open_model_store(show := tmp_path / "show") as store:
        record_take(store, "first", [[1]])
        train_store(store)
        with store.edit_examples() as examples:
            examples.delete_model()
        record_take(store, "second", [[2]])
        train_store(store)
        undo_step(store)
        commit, commit_numbers = MirroredDatabase._commit_to_file, iter(range(1, 4))

        def crash_at_commit(*arguments):
            if next(commit_numbers) == commit_number:
                raise SimulatedCrash
            commit(*arguments)

        with monkeypatch.context() as patch, pytest.raises(SimulatedCrash):
            patch.setattr(MirroredDatabase, "_commit_to_file", crash_at_commit)
            undo_step(store)
    with open_model_store(show) as store:
        if commit_number == 1:
            undo_step(store)
        assert store.model.labels == ("first",)
        with store.edit_examples() as examples:
            examples.history.redo_step()
        assert store.model.labels == ("second",) and store.warnings == []


def test_model_from_cleaned_table_replaces_examples_even_if_it_equals_an_earlier_one(tmp_path):
    cleaned = ClassifierModel.from_constant(0, pt.Examples([[1], [2]], [0, 0], ("a",)))
    cleaned.save(tmp_path / "m.ptree")
    with open_model_store(tmp_path) as store:
        record_take(store, "a", [[99]])
        train_store(store)
    cleaned.save(tmp_path / "m.ptree")
    with open_model_store(tmp_path) as store:
        assert store.read_training_input().examples.points.tolist() == [[1], [2]]
        assert "m.takes.1.old" in store.warnings[0]


def test_earlier_tree_of_the_same_show_keeps_the_takes(tmp_path):
    with open_model_store(tmp_path) as store:
        for feature in (1, 2):
            record_take(store, "a", [[feature]])
            train_store(store)
    (tmp_path / "m.ptree.previous").replace(tmp_path / "m.ptree")
    with open_model_store(tmp_path) as store:
        assert read_features(store) == [1, 2] and store.read_contents().needs_training


@pytest.mark.parametrize("method", ["rename", "overwrite", "truncate"])
@pytest.mark.parametrize("next_action", ["record", "train", "close"])
def test_replaced_takes_file_loses_nothing(tmp_path, method, next_action):
    path = tmp_path / "m.takes"
    with open_model_store(tmp_path) as store:
        record_take(store, "a", [[1]])
        old_content = path.read_bytes()[: 100 if method == "truncate" else None]
        record_take(store, "a", [[2]])
        if method == "rename":
            path.unlink()
        path.write_bytes(old_content)
        os.utime(path, (0, 0))
        if next_action == "record":
            record_take(store, "a", [[3]])
        elif next_action == "train":
            train_store(store)
    assert (tmp_path / "m.takes.1.old").read_bytes() == old_content
    with open_model_store(tmp_path) as store:
        assert read_features(store) == [1, 2, 3][: 2 + (next_action == "record")]


@pytest.mark.parametrize("suffix", ["journal", "wal"])
def test_journal_of_a_deleted_file_is_not_applied_to_a_new_one(tmp_path, suffix):
    journal_path = tmp_path / f"m.takes-{suffix}"
    with open_model_store(tmp_path) as store:
        record_take(store, "deleted", [[1]])
    with closing(sqlite3.connect(tmp_path / "m.takes", isolation_level=None)) as connection:
        # With this setting, a rollback journal's header is valid before the commit.
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA journal_mode = WAL" if suffix == "wal" else "BEGIN")
        connection.execute("UPDATE facts SET json = '7'")
        journal_content = journal_path.read_bytes()
    (tmp_path / "m.takes").unlink()
    journal_path.write_bytes(journal_content)  # as after a crash
    with open_model_store(tmp_path) as store:
        record_take(store, "new", [[2]])
    with open_model_store(tmp_path) as store:
        assert read_features(store) == [2]
    assert not list(tmp_path.glob("*.old"))


@pytest.mark.skipif(sys.platform == "win32", reason="the directory name is invalid on Windows")
def test_path_is_not_parsed_as_a_uri(tmp_path):
    show = Path(f"/{tmp_path}/50%25 ?mode=ro#é")  # starts with //, like a UNC path
    with open_model_store(show) as store:
        record_take(store, "a", [[1]])
    with open_model_store(show) as store:
        assert read_features(store) == [1]


@pytest.mark.parametrize(
    ("code", "expected_text"),
    [(sqlite3.SQLITE_CORRUPT_INDEX, "damaged"), (sqlite3.SQLITE_BUSY_RECOVERY, "Close the")],
)
def test_extended_error_code_gets_the_remedy_of_its_primary_code(tmp_path, code, expected_text):
    error = sqlite3.DatabaseError()
    error.sqlite_errorcode = code
    with pytest.raises(DatabaseError, match=expected_text), translate_errors(tmp_path):
        raise error


def test_limits_count_live_examples_and_oldest_history_is_compacted(tmp_path, monkeypatch):
    monkeypatch.setattr(example_store, "MAX_LIVE_EXAMPLES", 10)
    monkeypatch.setattr(example_store, "MAX_REMOVED_EXAMPLES", 20)
    with open_model_store(tmp_path) as store:
        for feature in range(4):
            record_take(store, "a", [[feature]] * 10)
            with pytest.raises(InputError, match="full"):
                record_take(store, "a", [[-1]])
            with store.edit_examples() as examples:
                examples.remove_class("a")
    with open_model_store(tmp_path) as store:
        assert store.files.examples.database.query_value("SELECT count(*) FROM examples") == 20
        assert [undo_step(store)[1] for _ in range(3)] == [10, 0, 10]
        assert read_features(store) == [2] * 10
        undo_step(store)
        with pytest.raises(InputError, match="nothing to undo"):
            undo_step(store)


def test_failed_edit_changes_neither_memory_nor_file(tmp_path):
    with open_model_store(tmp_path) as store:
        record_take(store, "a", [[1]])
        original_files = read_files(tmp_path)
        with pytest.raises(InputError, match="no take"), store.edit_examples() as examples:
            examples.remove_all_examples()
            examples.delete_take(1)
        assert read_features(store) == [1] and read_files(tmp_path) == original_files


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "file").touch()
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_files_derived_from_a_private_model_are_private(tmp_path):
    ClassifierModel.from_constant(0, pt.Examples([[1]], [0], ("a",))).save(tmp_path / "m.ptree")
    (tmp_path / "m.ptree").chmod(0o600)
    with open_model_store(tmp_path) as store:
        train_store(store)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("m.*")}
    assert modes == dict.fromkeys(["m.ptree", "m.ptree.previous", "m.takes"], 0o600)
