"""Saved projects with class and numeric outputs, and new patches with numeric outputs."""

import math
import shutil
import tomllib

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from planetree_rt.common.limits import MAX_MODELS
from planetree_trainer.learners.learn import learn
from planetree_trainer.readers.wekinator import read_project
from tests.support.files import (
    CLASS_OUTPUT,
    NUMERIC_OUTPUT,
    write_wekinator_model,
    write_wekinator_project,
)
from tests.support.server import encode_message
from tests.support.server_requests import encode_bundle, expect_error, sample_cluster
from tests.support.shared import DATA_DIRECTORY

DONE_TRAINING = ("/wekinator/status/done-training", [])


def format_class_output(class_count):
    return CLASS_OUTPUT.format("pose", class_count).replace("true", "false")


def format_numeric_output(xml):
    return NUMERIC_OUTPUT.format("value").replace("</name>", f"</name>{xml}")


def format_rows(*outputs_by_take):
    """Return ARFF rows in which take k, from 0, is near (k, k) and has those outputs."""
    return [
        ",".join(map(str, [index + 1, *point, *outputs]))
        for index, outputs in enumerate(outputs_by_take)
        for point in sample_cluster([index, index], seed=index)
    ]


def write_song(directory, first_class, second_class):
    rows = format_rows([first_class], [second_class])
    return write_wekinator_project(directory, rows, [format_class_output(4)])


def test_class_project_restores_connections_and_switches(start_server, wekinator, tmp_path):
    rows = format_rows([1, 1, 2], [2, 2, 0])
    project = write_wekinator_project(tmp_path / "project", rows, [format_class_output(2)] * 3)
    write_wekinator_model(project, 0, ["tilt"])
    write_wekinator_model(project, 1, ["roll"], "<recordEnabled>false</recordEnabled>")
    write_wekinator_model(project, 2, ["tilt", "roll"], "<runEnabled>false</runEnabled>")
    wekinator.open_projects(start_server, project, tmp_path / "show")
    wekinator.server.wait_for_line("training the Wekinator project")
    assert wekinator.receive() == DONE_TRAINING
    assert wekinator.request_outputs(0.0, 1.0) == [1, 2, 1]
    wekinator.send_control("enableModelRunning", 3)
    assert wekinator.request_outputs(1.0, 1.0) == [2, 2, 0]
    assert wekinator.request_outputs(math.nan, 0.0) == [2, 2, 0]
    assert "takes 2 numbers" in expect_error(wekinator, "/in", 1.0)

    wekinator.send_control("disableModelRunning", 1, 2, 3)
    assert "output 2 is 1.5" in expect_error(wekinator, "/wekinator/control/outputs", 1.0, 1.5, 2.0)
    assert wekinator.request_outputs(1.0, 1.0) == [1, 2, 2]
    wekinator.record_outputs([1, 1, 2], sample_cluster([0, 0]))
    wekinator.send_control("enableModelRunning", 1, 2, 3)
    wekinator.send_control("deleteExamplesForOutput", 3)
    wekinator.train_and_run()
    assert wekinator.request_output_classes(1) == [(1, "1", 16), (2, "2", 8)]
    assert wekinator.request_output_classes(2) == [(1, "1", 8), (2, "2", 8)]
    assert wekinator.request_outputs(1.0, 0.0) == [2, 1, 1]
    wekinator.send_control("disableModelRunning", 1, 2)
    assert wekinator.request_outputs(0.0, 1.0) == [2, 1, 1]

    wekinator.server.kill()
    wekinator.connect(start_server, tmp_path / "show")
    wekinator.send_control("enableModelRunning", 3)
    assert wekinator.request_outputs(0.0, 1.0) == [1, 2, 1]


def test_mixed_project_applies_limits_and_sends_probabilities(start_server, wekinator, tmp_path):
    outputs = [
        CLASS_OUTPUT.format("pose", 3),
        format_numeric_output(""),
        format_numeric_output("<min>0.1</min><max>0.7</max><limitType>HARD</limitType>"),
        format_numeric_output("<min>-9</min><max>9</max><outputType>INTEGER</outputType>"),
        format_numeric_output("<min>0.25</min>"),
        CLASS_OUTPUT.format("untrained", 2),
    ]
    rows = format_rows([1, 0, 0, -3.5, "?", "?"], [3, 2, 1, 3.5, "?", "?"])
    wekinator.open_projects(start_server, write_wekinator_project(tmp_path / "p", rows, outputs))
    assert wekinator.receive() == DONE_TRAINING
    for x, expected in [(0, [1, 0, 0.1, -3, 0.25, 1]), (1, [3, 2, 0.7, 3, 0.25, 1])]:
        values, probabilities, untrained = wekinator.send_frames([[x, x]])
        assert values == ("/out", pytest.approx(expected, abs=0.1))
        assert values.params[2:4] == pytest.approx(expected[2:4])
        assert probabilities.address == "/pose"
        votes = np.arange(4) == expected[0]
        assert probabilities.params == pytest.approx((votes + 1 / 16) / (1 + 4 / 16))
        assert untrained == ("/untrained", [0, 0])
    error = expect_error(wekinator, "/wekinator/control/outputs", 1, 5, 0.8, 0.5, 7, 2)
    assert "output 3 is 0.8; expected a number from 0.1 to 0.7" in error
    assert wekinator.send_frames([[math.nan, 0]])[0].params == pytest.approx([1, 5, 0.7, 0.5, 7, 2])
    for names in ("abcde", "abcdee", [*"abcde", 6]):
        error = expect_error(wekinator, "/wekinator/control/setOutputNames", *names)
        assert "expected 6 distinct strings" in error
    wekinator.send_control("setOutputNames", *"abcdef")
    assert [reply.address for reply in wekinator.send_frames([[0, 0]])] == ["/out", "/a", "/f"]


def test_projects_that_share_show_keep_own_models_and_can_be_switched(
    start_server, wekinator, tmp_path
):
    first, second = write_song(tmp_path / "a", 1, 2), write_song(tmp_path / "b", 3, 4)
    show = tmp_path / "show"
    show.mkdir()
    learn(read_project(first).outputs[0].examples).save(show / "outputs-1.ptree")  # as version 1
    wekinator.open_projects(start_server, second, first, show).wait_for("done-training")
    assert wekinator.request_outputs(1.0, 1.0) == [4]
    wekinator.record_outputs([2], sample_cluster([5, 5]))
    wekinator.train_and_run()
    wekinator.send_control("runNewProject", str(first / "any.wekproj"), "CLOSECURRENT")
    assert wekinator.receive() == DONE_TRAINING
    assert wekinator.request_outputs(0.0, 0.0) == [1]
    unlisted = str(write_song(tmp_path / "elsewhere" / "b", 1, 1))
    assert "not among" in expect_error(wekinator, "/wekinator/control/runNewProject", unlisted)
    wekinator.server.stop()
    assert len(list(show.glob("*.ptree"))) == 2
    settings = tomllib.loads((show / "show.toml").read_text())
    assert settings["wekinator_outputs"] == [{"kind": "class", "class_count": 4}]

    wekinator.connect(start_server, shutil.move(second, tmp_path / "moved"), show)
    assert wekinator.receive() == DONE_TRAINING
    assert [wekinator.request_outputs(x, x) for x in (0.0, 1.0, 5.0)] == [[3], [4], [2]]
    assert tomllib.loads((show / "show.toml").read_text()) == settings


def test_empty_project_is_taught_with_its_declared_kinds(start_server, wekinator, tmp_path):
    outputs = [format_numeric_output(""), format_class_output(2)]
    wekinator.open_projects(start_server, write_wekinator_project(tmp_path / "p", [], outputs))
    assert wekinator.is_output_disabled()
    wekinator.record_outputs([1, 1], sample_cluster([0, 0]))
    wekinator.record_outputs([3, 2], sample_cluster([1, 1]))
    wekinator.train_and_run()
    assert 1.3 < wekinator.request_outputs(0.5, 0.5)[0] < 2.7
    assert wekinator.request_outputs(1.0, 1.0) == pytest.approx([3, 2], abs=0.1)
    wekinator.send_control("deleteExamplesForOutput", 1, 2)
    wekinator.train_and_run()
    assert wekinator.request_outputs(1.0, 1.0) == [0, 1]


def test_bundle_is_answered_completely_for_maximum_output_count(start_server, wekinator, tmp_path):
    outputs = [CLASS_OUTPUT.format(f"pose{index}", 2) for index in range(MAX_MODELS)]
    rows = format_rows([1, *"?" * (MAX_MODELS - 2), 2], [2, *"?" * (MAX_MODELS - 2), 1])
    wekinator.open_projects(start_server, write_wekinator_project(tmp_path / "p", rows, outputs))
    assert wekinator.receive() == DONE_TRAINING
    wekinator.send_raw(encode_bundle(*(encode_message("/in", i % 2, i % 2) for i in range(10))))
    for i in range(10):
        assert wekinator.receive().params == [1 + i % 2, *[1] * (MAX_MODELS - 2), 2 - i % 2]
        addresses = [wekinator.receive().address for _ in outputs]
        assert addresses == [f"/pose{index}" for index in range(MAX_MODELS)]


def test_new_patch_teaches_numeric_outputs_beside_class_output(start_server, wekinator, tmp_path):
    wekinator.connect(start_server, tmp_path / "show")
    wekinator.record_outputs([1, 0, 440, 2], sample_cluster([0, 0]))
    wekinator.record_outputs([0.25, 1, 880, 3], sample_cluster([1, 1]))
    wekinator.send_control("startRecording")
    for x in np.linspace(1.1, 2, 10).tolist():  # a target that moves during the take
        wekinator.send_control("outputs", x / 4, 1.0, 880.0, 3.0)
        wekinator.send("/wek/inputs", x, x)
    wekinator.train_and_run()
    for _ in range(2):
        assert wekinator.request_outputs(0.0, 0.0) == pytest.approx([1, 0, 440, 2], 0.05, 0.08)
        assert wekinator.request_outputs(2.0, 2.0) == pytest.approx([0.5, 1, 880, 3], 0.05, 0.08)
        _, level, frequency, class_number = wekinator.request_outputs(0.5, 0.5)
        assert 0.1 < level < 0.9 and 480 < frequency < 840 and class_number in (2, 3)
        wekinator.server.kill()
        wekinator.connect(start_server, tmp_path / "show")


def test_class_output_becomes_numeric_after_deleting_its_examples(start_server, wekinator):
    wekinator.connect(start_server)
    for value in (0, 1):
        wekinator.record_outputs([value], sample_cluster([value, value]))
    wekinator.train_and_run()
    wekinator.send_control("outputs", 0.5)
    assert "delete its examples" in wekinator.receive().params[1]
    wekinator.send_control("deleteAllExamples")
    for value in (0.25, 0.75):
        wekinator.record_outputs([value], sample_cluster([value, value]))
    wekinator.train_and_run()
    assert wekinator.request_outputs(0.5, 0.5) == pytest.approx([0.5], abs=0.1)


@pytest.mark.needs("shared")
def test_real_projects_answer_their_recorded_inputs(start_server, wekinator):
    directory = DATA_DIRECTORY / "wekinator"
    paths = [*sorted((directory / "regression").iterdir()), directory / "two-tethers"]
    wekinator.connect(start_server, *paths).wait_for("done-training")
    for path in paths:
        wekinator.call("/wekinator/control/runNewProject", str(path), expect="done-training")
        for index, output in enumerate(read_project(path).outputs):
            if not len(examples := output.examples.select_rows(slice(None, None, 10))):
                continue
            wekinator.send_control("enableModelRunning", index + 1)
            values = np.array(
                [reply.params[index] for reply in wekinator.send_frames(examples.points)]
            )
            if limits := output.limits:
                bounds = (limits.minimum, limits.maximum) if limits.is_hard else (None, None)
                targets = np.clip(examples.targets[:, 0], *bounds)
                assert np.abs(values - targets).mean() <= 0.6 * targets.std() + 1e-6, (path, index)
            else:
                columns, taught = np.subtract(output.inputs, 1), output.examples
                neighbour = KNeighborsClassifier(1).fit(taught.points[:, columns], taught.classes)
                expected = np.take(taught.labels, neighbour.predict(examples.points[:, columns]))
                assert np.mean(values == expected) > 0.9, (path, index)
