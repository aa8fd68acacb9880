import shutil

import pytest

from planetree_trainer.readers.wekinator import read_project
from tests.support.server import OscClient, encode_message
from tests.support.server_requests import (
    encode_bundle,
    expect_error,
    record_takes,
    sample_cluster,
    train_model,
)
from tests.support.shared import DATA_DIRECTORY

PROJECT = DATA_DIRECTORY / "wekinator" / "ayene-matrix"


def test_start_running_may_immediately_follow_train(start_server, wekinator):
    wekinator.connect(start_server)
    wekinator.record_outputs([3], sample_cluster([0, 0]))
    wekinator.record_outputs([1], sample_cluster([1, 1]))
    assert wekinator.is_output_disabled()
    wekinator.train_and_run()
    assert [
        wekinator.request_outputs(0.0, 0.0),
        wekinator.request_outputs(0.0, 0.0),
        wekinator.request_outputs(1.0, 1.0),
    ] == [[3], [3], [1]]
    wekinator.send_control("stopRunning")
    assert wekinator.is_output_disabled()


def test_integer_inputs_equal_float_inputs(start_server, wekinator):
    wekinator.connect(start_server)
    wekinator.record_outputs([1], [[12 + i, -40, 980] for i in range(5)])
    wekinator.record_outputs([2], [[i, 0, 0] for i in range(5)])
    wekinator.train_and_run()
    assert (
        wekinator.request_outputs(12, -40, 980)
        == wekinator.request_outputs(12.0, -40.0, 980.0)
        == [1]
    )
    assert wekinator.request_outputs(0, 0, 0) == [2]


def test_outputs_record_and_run_independently_and_resume_after_restart(
    start_server, wekinator, tmp_path
):
    wekinator.connect(start_server, tmp_path / "show")
    wekinator.record_outputs([1, 2], sample_cluster([0, 0]))
    wekinator.record_outputs([2, 1], sample_cluster([1, 0]))
    wekinator.send_control("disableModelRecording", 2.0)
    wekinator.record_outputs([3, 3], sample_cluster([0, 1]))
    wekinator.send_control("enableModelRecording", 2)
    wekinator.record_outputs([0, 1], sample_cluster([1, 0.5]))
    wekinator.train_and_run()
    assert wekinator.request_output_classes(1) == [
        (1, "1", 8),
        (2, "2", 8),
        (3, "3", 8),
        (4, "0", 8),
    ]
    assert wekinator.request_output_classes(2) == [(1, "2", 8), (2, "1", 16)]
    assert wekinator.request_outputs(0.0, 0.0) == [1, 2]
    assert wekinator.request_outputs(1.0, 0.5)[0] == 0
    wekinator.request_outputs(0.0, 0.0)
    wekinator.send_control("disableModelRunning", 2)
    assert wekinator.request_outputs(1.0, 0.0) == [2, 2]
    wekinator.send_control("enableModelRunning", 2)
    assert wekinator.request_outputs(1.0, 0.0) == [2, 1]
    wekinator.send_control("deleteExamplesForOutput", 2)
    wekinator.request_outputs(1.0, 0.0)
    assert [count for *_, count in wekinator.request_output_classes(2)] == [0, 0]
    wekinator.server.kill()
    assert wekinator.connect(start_server, tmp_path / "show").request_outputs(1.0, 0.0) == [2, 1]


def test_outputs_taught_by_native_commands_run_without_control_messages(start_server, wekinator):
    native_client = wekinator.connect(start_server).server.create_client()
    for output, centres in (("outputs-1", {"1": [0], "2": [1]}), ("outputs-2", {"5": [0]})):
        record_takes(native_client, output, **centres)
        train_model(native_client, output)
    wekinator.send("/wek/inputs", 1.0)
    assert wekinator.wait_for("outputs") == [2, 5]


def test_on_change_sends_class_that_changed_during_recording(start_server, wekinator):
    wekinator.connect(start_server, "--on-change")
    wekinator.record_outputs([1], sample_cluster([0, 0]))
    wekinator.record_outputs([2], sample_cluster([1, 1]))
    wekinator.train_and_run()
    assert wekinator.request_outputs(0.0, 0.0) == [1]
    wekinator.record_outputs([1], sample_cluster([1, 1]))
    wekinator.send_control("startRunning")
    assert wekinator.request_outputs(1.0, 1.0) == [2]


def test_cancel_sends_done_training_and_repeated_delete_is_one_undo_step(start_server, wekinator):
    wekinator.connect(start_server).record_outputs([1], sample_cluster([0, 0]))
    control_names = "train", "cancelTrain", "deleteAllExamples", "deleteAllExamples"
    wekinator.send_raw(
        encode_bundle(
            *(
                encode_message(f"/wekinator/control/{control_name}")
                for control_name in control_names
            )
        )
    )
    assert wekinator.receive().method_name == "done-training"
    assert "no such control" in expect_error(wekinator, "/wekinator/control/nonsense")
    assert wekinator.server.create_client().call("outputs-1/undo", expect="done") == ["undo", 8]


def test_class_may_change_during_recording(start_server, wekinator):
    wekinator.connect(start_server)
    wekinator.send_control("startRecording")
    wekinator.send("/wek/inputs", 0.0, 0.0)
    wekinator.send_control("outputs", 2.0)
    wekinator.send("/wek/inputs", 1.0, 1.0)
    wekinator.send("/wek/inputs", 1.0, 1.1)
    wekinator.train_and_run()
    assert wekinator.request_output_classes(1) == [(1, "1", 1), (2, "2", 2)]
    wekinator.send_control("deleteAllExamples")
    wekinator.send_control("train")
    assert "no examples" in wekinator.wait_for("error")[1]
    wekinator.wait_for("done-training")


def test_output_trains_on_selected_inputs(start_server, wekinator):
    wekinator.connect(start_server)
    wekinator.record_outputs([1], sample_cluster([0, 0]))
    wekinator.record_outputs([2], sample_cluster([1, 1]))
    wekinator.send_control("selectInputsForOutput", 1, 2)
    wekinator.train_and_run()
    assert [wekinator.request_outputs(50.0, 0.0), wekinator.request_outputs(-50.0, 1.0)] == [
        [1],
        [2],
    ]


def test_unsupported_controls_are_rejected_with_cause(start_server, wekinator, tmp_path):
    wekinator.connect(start_server)
    for control_name, arguments, cause in [
        ("saveModelToFile", [1, str(tmp_path / "x")], "may not name a file"),
        ("runNewProject", [str(tmp_path)], "may not name a file"),
        ("deleteExamplesForOutput", [2], "from 1 to 1"),
        ("startRunning", [], "no model yet"),
    ]:
        assert cause in expect_error(wekinator, f"/wekinator/control/{control_name}", *arguments)
    assert list(tmp_path.iterdir()) == []


def split_project_examples():
    examples = read_project(PROJECT).outputs[0].examples
    rows = {
        label: examples.points[examples.classes == i].tolist()
        for i, label in enumerate(examples.labels)
    }
    return {
        label: (label_rows[: len(label_rows) // 2], label_rows[len(label_rows) // 2 :])
        for label, label_rows in rows.items()
    }


def measure_accuracy(wekinator, rows_by_label):
    is_correct = [
        wekinator.request_outputs(*row) == [label]
        for label, (_, test_rows) in rows_by_label.items()
        for row in test_rows
    ]
    return sum(is_correct) / len(is_correct)


@pytest.mark.needs("shared")
def test_replayed_project_data_is_classified_accurately(start_server, wekinator):
    wekinator.connect(start_server)
    for label, (training_rows, _) in split_project_examples().items():
        for start in range(0, len(training_rows), 100):
            wekinator.record_outputs([label], training_rows[start : start + 100])
            assert wekinator.drain_replies("outputs-1") == []  # also lets the socket's buffer drain
    wekinator.train_and_run()
    assert measure_accuracy(wekinator, split_project_examples()) > 0.97


@pytest.mark.needs("shared")
def test_project_directory_is_served_at_startup_and_not_modified(start_server, wekinator, tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project", copy_function=shutil.copyfile)
    for file, old, new in [
        ("matrix.wekproj", "6448", str(port := find_free_port())),
        ("inputConfig.xml", "/wek/inputs", "/face"),
        ("outputConfig.xml", "12000", str(wekinator.port)),
    ]:
        (project / file).write_text((project / file).read_text().replace(old, new))
    original_content = {path: path.is_file() and path.read_bytes() for path in project.rglob("*")}
    server = start_server(project)
    wekinator.server_port, point = port, split_project_examples()[2][1][0]
    assert wekinator.call("/face", *point, expect="outputs") == [2]
    assert "from 0 to 4" in expect_error(wekinator, "/wekinator/control/outputs", 5.0)
    server.create_client().call("outputs-1/add", 2, *point, expect="added")
    show = server.wait_for_line(r'planetree serve "(.*)"')[1]
    server.stop()
    assert {
        path: path.is_file() and path.read_bytes() for path in project.rglob("*")
    } == original_content
    assert start_server(show).create_client().call("outputs-1/status", expect="info") == [
        8,
        1832,
        1,
    ]
    assert wekinator.call("/face", *point, expect="outputs") == [2]


def find_free_port():
    with OscClient() as probe:
        return probe.port
