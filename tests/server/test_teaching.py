import math

import psutil
import pytest

import planetree_rt as pt
from planetree_rt.common.limits import MAX_CLASSES
from planetree_rt.core.models.classifier import ClassifierModel
from tests.support.server import encode_message
from tests.support.server_requests import (
    encode_bundle,
    expect_error,
    record_takes,
    request_classes,
    request_label,
    sample_cluster,
    train_model,
    write_model,
)


def test_recorded_takes_train_a_served_model(teaching_client, teaching_server, model_name):
    record_takes(teaching_client, model_name, aah=[0, 0, 1], shh=[1, 0, 0])
    assert "no tree yet" in expect_error(teaching_client, f"{model_name}/in", 0.0, 0.0, 1.0)
    assert teaching_client.call(f"{model_name}/train", expect="trained") == [1]
    assert teaching_client.wait_for("score") == [1, 1.0]
    assert [
        request_label(teaching_client, model_name, 0, 0, 1),
        request_label(teaching_client, model_name, 1, 0, 0),
    ] == ["aah", "shh"]
    assert teaching_client.call(f"{model_name}/status", expect="info") == [3, 16, 1]
    saved = pt.Model.load(teaching_server.show_directory / f"{model_name}.ptree")
    assert saved.notes["taught_live"] and saved.report.flatters
    assert saved.examples.takes.tolist() == [0] * 8 + [1] * 8


def test_teaching_commands_in_one_bundle_run_in_order(teaching_client, model_name):
    def encode_command(command_name, *arguments):
        return encode_message(f"/planetree/{model_name}/{command_name}", *arguments)

    messages = [
        encode_command("record", "a"),
        *(encode_command("in", *p) for p in sample_cluster([0], 5)),
        encode_command("record", "b"),
    ]
    messages += [
        *(encode_command("in", *p) for p in sample_cluster([1], 7)),
        encode_command("stop"),
        encode_command("train"),
        encode_command("undo"),
    ]
    teaching_client.send_raw(encode_bundle(*messages))
    done = [teaching_client.wait_for("done") for _ in range(4)]
    assert done == [["record", 0], ["record", 5], ["stop", 12], ["undo", 5]]
    teaching_client.wait_for("trained")
    assert request_label(teaching_client, model_name, 1) == "b"


def test_added_reports_running_label_count_in_burst(teaching_client, model_name):
    for i in range(200):
        teaching_client.send(f"{model_name}/add", "ab"[i % 2], float(i), 1)
    expected = [["ab"[i % 2], i // 2 + 1] for i in range(200)]
    assert [teaching_client.wait_for("added") for _ in range(200)] == expected


def test_recording_keeps_all_frames_when_record_buffer_fills(teaching_client, model_name):
    teaching_client.call(f"{model_name}/record", "long", expect="done")
    for _ in range(30):
        teaching_client.send_raw(
            encode_bundle(*[encode_message(f"/planetree/{model_name}/in", *[0.5] * 200)] * 60)
        )
        teaching_client.drain_replies(model_name)
    assert teaching_client.call(f"{model_name}/stop", expect="done") == ["stop", 1800]


def test_frames_with_nan_are_dropped_and_counted(teaching_client, teaching_server, model_name):
    teaching_client.call(f"{model_name}/record", "a", expect="done")
    for x in (1.0, math.nan, 2.0, math.inf):
        teaching_client.send(f"{model_name}/in", x, 0.0)
    assert teaching_client.call(f"{model_name}/stop", expect="done") == ["stop", 2]
    teaching_server.wait_for_line(f"{model_name}: the take of 'a' had 2 frames with NaN")
    assert "number 2 is NaN" in expect_error(
        teaching_client, f"{model_name}/add", "a", 0.0, math.nan
    )


def test_undo_and_redo_traverse_history(teaching_client, model_name):
    record_takes(teaching_client, model_name, a=[0], b=[1])
    teaching_client.call(f"{model_name}/add", "c", 2.0, expect="added")
    assert teaching_client.call(f"{model_name}/forget", "a", expect="done") == ["forget", 9]
    assert teaching_client.call(f"{model_name}/remove", 9, expect="done") == ["remove", 8]
    counts = [teaching_client.call(f"{model_name}/undo", expect="done")[1] for _ in range(5)]
    assert counts == [9, 17, 16, 8, 0]
    assert "nothing to undo" in expect_error(teaching_client, f"{model_name}/undo")
    assert [teaching_client.call(f"{model_name}/redo", expect="done")[1] for _ in range(4)] == [
        8,
        16,
        17,
        9,
    ]
    teaching_client.call(f"{model_name}/add", "c", 2.0, expect="added")
    assert "nothing to redo" in expect_error(teaching_client, f"{model_name}/redo")


def test_undo_of_empty_take_keeps_previous_take(teaching_client, model_name):
    record_takes(teaching_client, model_name, a=[0])
    teaching_client.call(f"{model_name}/record", "b", expect="done")
    assert teaching_client.call(f"{model_name}/undo", expect="done") == ["undo", 8]


def test_class_numbers_are_stable_when_classes_are_added_and_removed(teaching_client, model_name):
    record_takes(teaching_client, model_name, kick=[0, 0])
    train_model(teaching_client, model_name)
    record_takes(teaching_client, model_name, clap=[1, 0], bell=[0, 1])
    assert train_model(teaching_client, model_name) == 2
    assert teaching_client.call(f"{model_name}/ask", 1, 0, 0, expect="answer")[2::2] == ["kick", 1]
    assert teaching_client.call(f"{model_name}/ask", 1, 1, 0, expect="answer")[2::2] == ["clap", 2]
    teaching_client.call(f"{model_name}/forget", "clap", expect="done")
    train_model(teaching_client, model_name)
    assert teaching_client.call(f"{model_name}/ask", 1, 0, 1, expect="answer")[2::2] == ["bell", 3]
    assert request_classes(teaching_client, model_name) == [
        (1, "kick", 8),
        (2, "clap", 0),
        (3, "bell", 8),
    ]
    assert "kick, bell" in expect_error(teaching_client, f"{model_name}/forget", "clap")


def test_numeric_label_is_independent_of_osc_type(teaching_client, model_name):
    for label in (2, 2.0, "2", 0.1):
        teaching_client.call(f"{model_name}/add", label, 0.0, expect="added")
    assert request_classes(teaching_client, model_name) == [(1, "2", 3), (2, "0.1", 1)]


@pytest.mark.parametrize("label", ['"a\\b"', "../x/y", "a\nb", "=1+1", "é" * 127 + "x", "unknown"])
def test_labels_with_special_characters_round_trip(teaching_client, model_name, label):
    record_takes(teaching_client, model_name, **{label: [0], "plain": [1]})
    train_model(teaching_client, model_name)
    assert request_label(teaching_client, model_name, 0) == label


def test_label_over_size_limit_is_rejected(teaching_client, model_name):
    assert "255 bytes" in expect_error(teaching_client, f"{model_name}/add", "x" * 256, 0.0)
    assert "no model" in expect_error(teaching_client, f"{model_name}/status")


@pytest.mark.parametrize(
    "invalid_name", ["..", "../up", "a/b", "a b", "aux", ".hidden", "x" * 49, "C:x"]
)
def test_new_model_name_must_be_portable_file_name(teaching_client, invalid_name):
    assert "cannot name a new model" in expect_error(
        teaching_client, f"{invalid_name}/add", "a", 0.0
    )


def test_names_that_differ_only_in_case_are_rejected(teaching_client, model_name):
    teaching_client.call(f"{model_name}/add", "a", 0.0, expect="added")
    assert "share a file" in expect_error(teaching_client, f"{model_name.upper()}/add", "a", 0.0)


def test_button_release_does_not_repeat_command(teaching_client, model_name):
    record_takes(teaching_client, model_name, a=[0], b=[1])
    teaching_client.send(f"{model_name}/undo", 1.0)
    teaching_client.send(f"{model_name}/undo", 0.0)
    teaching_client.send(f"{model_name}/record", "c", 1.0)
    teaching_client.send(f"{model_name}/in", 2.0)
    teaching_client.send(f"{model_name}/record", "c", 0.0)
    done = [teaching_client.wait_for("done") for _ in range(3)]
    assert done == [["undo", 8], ["record", 8], ["stop", 9]]


def test_overlapping_record_buttons_keep_second_take(teaching_client, model_name):
    for label, is_pressed in (("a", 1), (2, 1), ("a", 0)):
        teaching_client.send(f"{model_name}/record", label, is_pressed)
    teaching_client.send(f"{model_name}/in", 1.0)
    teaching_client.send(f"{model_name}/record", "2", 0)
    assert [teaching_client.wait_for("done") for _ in range(3)][-1] == ["stop", 1]


def test_batch_that_exceeds_class_limit_keeps_valid_examples(
    teaching_client, teaching_server, model_name
):
    labels = tuple(range(MAX_CLASSES - 1))
    ClassifierModel.from_constant(0, pt.Examples([[0.0]], [0], labels)).save(
        teaching_server.show_directory / f"{model_name}.ptree"
    )
    teaching_server.wait_for_line(f"{model_name}.ptree: loaded")
    burst = (
        encode_message(f"/planetree/{model_name}/add", label, 1.0)
        for label in (0, "last", "over", 0)
    )
    teaching_client.send_raw(encode_bundle(*burst))
    assert [teaching_client.receive().method_name for _ in range(4)] == [
        "added",
        "added",
        "error",
        "added",
    ]


def test_reloaded_file_replaces_class_numbers(teaching_client, teaching_server, model_name):
    record_takes(teaching_client, model_name, b=[0], a=[1])
    train_model(teaching_client, model_name)
    examples = pt.Model.load(
        file := teaching_server.show_directory / f"{model_name}.ptree"
    ).examples
    ClassifierModel.from_constant(
        0, pt.Examples(examples.points, 1 - examples.classes, ("a", "b"))
    ).save(file)
    teaching_server.wait_for_line(f"{model_name}.ptree: loaded")
    assert teaching_client.call(f"{model_name}/ask", 1, 1.0, expect="answer")[2::2] == ["a", 1]
    assert request_classes(teaching_client, model_name) == [(1, "a", 8), (2, "b", 8)]
    assert (teaching_server.show_directory / f"{model_name}.takes.1.old").exists()


def test_take_ended_by_reload_is_reported(teaching_client, teaching_server, model_name):
    record_takes(teaching_client, model_name, a=[0, 0])
    teaching_client.call(f"{model_name}/record", "b", expect="done")
    write_model(teaching_server.show_directory / f"{model_name}.ptree")
    assert "the take was ended" in teaching_client.wait_for("error")[1]


def test_example_of_another_width_is_rejected(teaching_client, model_name):
    teaching_client.call(f"{model_name}/add", "a", 0.0, 0.0, expect="added")
    assert "takes 2 numbers, but got 3" in expect_error(
        teaching_client, f"{model_name}/add", "a", 0.0, 0.0, 0.0
    )


def test_training_without_examples_keeps_previous_tree(teaching_client, model_name):
    record_takes(teaching_client, model_name, a=[0])
    train_model(teaching_client, model_name)
    teaching_client.call(f"{model_name}/undo", expect="done")
    assert "no examples" in expect_error(teaching_client, f"{model_name}/train")
    assert request_label(teaching_client, model_name, 0) == "a"


def test_replies_continue_while_trees_are_replaced(teaching_client, teaching_server, model_name):
    record_takes(teaching_client, model_name, a=[0, 0], b=[1, 1])
    train_model(teaching_client, model_name)
    second_client = teaching_server.create_client()
    for revision in range(2, 5):
        teaching_client.send(f"{model_name}/train")
        while second_client.call(f"{model_name}/status", expect="info")[2] < revision:
            assert [
                request_label(second_client, model_name, 0, 0),
                request_label(second_client, model_name, 1, 1),
            ] == ["a", "b"]


def test_killed_trainer_is_reported_and_restarted(teaching_client, teaching_server, model_name):
    record_takes(teaching_client, model_name, a=[0], b=[1])
    train_model(teaching_client, model_name)
    child_processes = psutil.Process(teaching_server.process.pid).children(recursive=True)
    trainer = [child for child in child_processes if "spawn_main" in " ".join(child.cmdline())][-1]
    trainer.suspend()
    teaching_client.send(f"{model_name}/train")
    teaching_client.call(f"{model_name}/stop", expect="done")  # the trainer now has the job
    teaching_client.call(f"{model_name}/stop", expect="done")
    trainer.kill()
    assert "was killed" in teaching_client.wait_for("error")[1]
    assert request_label(teaching_client, model_name, 1) == "b"
    assert train_model(teaching_client, model_name) == 2


def test_model_over_count_limit_is_rejected(start_server):
    client = start_server().create_client()
    for number in range(64):
        client.call(f"m{number}/add", "a", 0.0, expect="added")
    assert "limit of 64" in expect_error(client, "one-more/add", "a", 0.0)
