"""`planetree merge`, and the listing of a show."""

import shutil
from contextlib import closing

import pytest

import planetree_rt as pt
from planetree_rt.cli.show_listing import format_show_listing
from planetree_rt.cli.show_merging import merge_shows
from planetree_rt.common.errors import InputError
from planetree_rt.server.config import read_settings
from planetree_rt.server.storage.show_directory import ShowDirectory
from planetree_rt.server.storage.show_reading import read_stored_model
from tests.support.command import run_planetree
from tests.support.server_requests import sample_cluster
from tests.support.shared import REPOSITORY_ROOT
from tests.support.stores import open_model_store, read_files, record_take, train_store


def write_show(directory, model_name="m", **centre_by_label):
    with open_model_store(directory, model_name) as store:
        for label, centre in centre_by_label.items():
            record_take(store, label, sample_cluster(centre))
        train_store(store)
    return directory


def read_takes(directory, model_name="m"):
    with closing(read_stored_model(directory, model_name)) as stored:
        return [(take.label, take.example_count) for take in stored.store.list_takes()]


def test_models_are_joined_by_name_and_trained(tmp_path):
    first = write_show(tmp_path / "first", snare=[0], kick=[1])
    second = write_show(tmp_path / "second", bell=[2], kick=[1])
    write_show(second, "solo", a=[0, 0])
    (first / "show.toml").write_text("# mine\n[models.m]\nhold_ms = 5\n")
    (second / "show.toml").write_text("[models.m]\nhold_ms = 9\n[models.solo]\ninputs = [2]\n")
    original_files = read_files(first), read_files(second)
    run_planetree("merge", first, second, "-o", output := tmp_path / "both")
    assert (read_files(first), read_files(second)) == original_files
    assert read_takes(output) == [("snare", 8), ("kick", 8), ("bell", 8), ("kick", 8)]
    model = pt.Model.load(output / "m.ptree")
    assert model.labels == ("snare", "kick", "bell")
    assert model.predict([[0], [1], [2]]).tolist() == ["snare", "kick", "bell"]
    assert len(set(model.examples.takes.tolist())) == 4
    assert (output / "solo.ptree").read_bytes() == (second / "solo.ptree").read_bytes()
    models = {"m": {"hold_ms": 5}, "solo": {"inputs": (2,)}}
    assert read_settings(output / "show.toml").models == models
    with open_model_store(output) as store:
        assert not store.read_contents().needs_training


def test_takes_that_copies_share_are_added_once_and_can_be_undone(tmp_path):
    first = write_show(tmp_path / "first", a=[0])
    second = write_show(shutil.copytree(first, tmp_path / "second"), b=[1])
    write_show(first, c=[2])
    for _ in range(2):
        merge_shows([second, first], first)
        assert read_takes(first) == [("a", 8), ("c", 8), ("b", 8)]
    with open_model_store(first) as store, store.edit_examples() as examples:
        assert examples.history.undo_step() == "merge second"
    assert read_takes(first) == [("a", 8), ("c", 8)]


def test_recovery_copy_does_not_duplicate_the_examples_of_a_tree_without_takes(tmp_path):
    show = write_show(tmp_path / "show", a=[0])
    recovery_copy = write_show(shutil.copytree(show, tmp_path / "recovery"), b=[1])
    (show / "m.takes").unlink()
    merge_shows([show, recovery_copy], show)
    assert read_takes(show) == [("a", 8), ("b", 8)]


def test_take_renamed_in_a_copy_is_added_once_with_a_warning(tmp_path, capsys):
    first = write_show(tmp_path / "first", flat=[0])
    with (
        open_model_store(second := shutil.copytree(first, tmp_path / "second")) as store,
        store.edit_examples() as examples,
    ):
        examples.rename_class("flat", "palm")
    merge_shows([first, second], tmp_path / "both")
    assert read_takes(tmp_path / "both") == [("flat", 8)]
    assert "labelled 'palm', but an earlier show has it as 'flat'" in capsys.readouterr().err


def test_invalid_merge_writes_nothing(tmp_path):
    first, wide = write_show(tmp_path / "first", a=[0]), write_show(tmp_path / "wide", a=[0, 0])
    original_files = read_files(first)
    for inputs, output, cause in (
        ([first, wide], tmp_path / "new", "wide: cannot merge 'm'.* takes 1 numbers, but got 2"),
        ([first, wide], first, "cannot merge"),
        ([wide], first, "already exists"),
        ([first, tmp_path / "missing"], tmp_path / "new", "not a directory"),
    ):
        with pytest.raises(InputError, match=cause):
            merge_shows(inputs, output)
    with closing(ShowDirectory(first)), pytest.raises(InputError, match="already using"):
        merge_shows([first], first)
    assert read_files(first) == original_files and not (tmp_path / "new").exists()


def test_listing_has_models_and_takes_and_modifies_nothing(tmp_path):
    show = shutil.copytree(REPOSITORY_ROOT / "tests/fixtures/show-v1", tmp_path / "show")
    (show / "junk.takes").write_bytes(b"junk" * 100)
    original_files = read_files(show)
    lines = format_show_listing(show)
    assert (
        lines[0] == "hand: classifier, 2 inputs, 3 takes, 17 examples; changed since its training"
    )
    assert [line.split() for line in lines[2:5]] == [
        ["1", "8", "up"],
        ["3", "8", "left"],
        ["4", "1", "7"],
    ]
    assert "junk.takes: damaged" in lines[-1]
    assert read_files(show) == original_files
