import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_rt import InputError
from planetree_trainer import read_examples
from planetree_trainer.readers.wekinator import read_project
from planetree_trainer.readers.wekinator_settings import GestureSettings, NumericLimits
from tests.support.files import (
    CLASS_OUTPUT,
    GESTURE_OUTPUT,
    NUMERIC_OUTPUT,
    corrupt_bytes,
    expect_success_or_input_error,
    write_file,
    write_wekinator_gestures,
    write_wekinator_model,
    write_wekinator_project,
)
from tests.support.shared import DATA_DIRECTORY

ROWS = ["1,0.5,1,2", "1,0.25,2,?", "2,3,4,4", "2,5,6,?", "3,7,8,2"]
ARFF_PATH = "current/currentData.arff"
MIXED_OUTPUTS = [NUMERIC_OUTPUT.format("cutoff"), *(CLASS_OUTPUT.format(name, 3) for name in "ab")]


@pytest.mark.parametrize("relative_path", ["", "any.wekproj", ARFF_PATH])
def test_classes_keep_their_numbers_and_rounds_become_takes(tmp_path, relative_path):
    messages = []
    examples = read_examples(
        write_wekinator_project(tmp_path, ROWS) / relative_path, say=messages.append
    )
    assert (examples.labels, examples.classes.tolist()) == ((1, 2, 3, 4), [1, 3, 1])
    assert examples.points.tolist() == [[0.5, 1], [3, 4], [7, 8]]
    assert (examples.takes.tolist(), examples.columns) == ([0, 1, 2], ("tilt", "roll"))
    assert examples.names.tolist() == ["line 9", "line 11", "line 13"]
    assert "ignored 2 rows" in messages[0]


def test_read_project_returns_settings_and_all_outputs(tmp_path):
    project = read_project(write_wekinator_project(tmp_path, ["1,5,6,0.3,3,?"], MIXED_OUTPUTS))
    assert (project.receive_port, project.input_address) == (7000, "/in")
    assert (project.output_host, project.output_port) == ("localhost", 7001)
    assert (project.output_address, project.input_names) == ("/out", ("tilt", "roll"))
    actual = [
        (
            output.name,
            output.class_count,
            output.sends_distribution,
            output.examples.counts.tolist(),
        )
        for output in project.outputs
    ]
    assert actual == [
        ("cutoff", None, False, []),
        ("a", 3, True, [0, 0, 1]),
        ("b", 3, True, [0] * 3),
    ]


def test_label_selects_class_output(tmp_path):
    write_wekinator_project(tmp_path, ["1,5,6,0.3,3,1"], MIXED_OUTPUTS)
    assert read_examples(tmp_path, label="a").classes.tolist() == [2]
    assert read_examples(tmp_path, label="3").classes.tolist() == [0]
    with pytest.raises(InputError, match=r"'a', 'b'. Select one with `label`"):
        read_examples(tmp_path)
    with pytest.raises(InputError, match="'cutoff' is continuous"):
        read_examples(tmp_path, label="cutoff")


def test_only_class_output_is_selected_by_default(tmp_path):
    write_wekinator_project(tmp_path, ["1,5,6,0.3,3"], MIXED_OUTPUTS[:2])
    with pytest.warns(UserWarning, match="ignored the numeric outputs 'cutoff'"):
        assert read_examples(tmp_path).classes.tolist() == [2]


def test_empty_project_has_settings_but_no_examples(tmp_path):
    (output,) = read_project(write_wekinator_project(tmp_path, [])).outputs
    assert (output.examples.points.shape, output.examples.labels) == ((0, 2), (1, 2, 3, 4))
    with pytest.raises(InputError, match="the project is empty"):
        read_examples(tmp_path)


@pytest.mark.parametrize(
    ("rows", "outputs", "cause"),
    [
        (["1,5,6,?"], MIXED_OUTPUTS[:1], "no row has a value"),
        (["1,5,6,?"], None, "no row has a class"),
        (["1,5,6,5"], None, "line 9 has class 5"),
        (["1,5,1e39,1"], None, r"line 9, column 5 \('roll'\) is infinity"),
        (["1,5,6,1", "1,5"], None, "line 10 has 4 values"),
        ([], [CLASS_OUTPUT.format("pose", 4097)], "1 to 4,095"),
    ],
)
def test_invalid_project_is_rejected(tmp_path, rows, outputs, cause):
    with pytest.raises(InputError, match=cause):
        read_examples(write_wekinator_project(tmp_path, rows, outputs), say=len)


def test_class_zero_is_last_so_that_other_numbers_are_unchanged(tmp_path):
    examples = read_examples(write_wekinator_project(tmp_path, ["1,5,6,0", "2,7,8,3"]))
    assert (examples.labels, examples.classes.tolist()) == ((1, 2, 3, 4, 0), [4, 2])


def test_numeric_outputs_have_limits_default_names_and_their_own_rows(tmp_path):
    limits = (
        "<min>-2.0</min><max>9.0</max><outputType>INTEGER</outputType><limitType>HARD</limitType>"
    )
    outputs = [
        NUMERIC_OUTPUT.format("a").replace("</name>", f"</name>{limits}"),
        NUMERIC_OUTPUT.format(""),
    ]
    write_wekinator_project(tmp_path, ["1,5,6,0,?", "2,7,8,10,0.5", "3,1,1,?,?"], outputs)
    first, second = read_project(tmp_path).outputs
    assert (first.kind, first.limits) == ("numeric", NumericLimits(-2, 9, True, True))
    assert (second.name, second.limits) == ("outputs-2", NumericLimits(0, 1, False, False))
    assert first.examples.targets.tolist() == [[0], [10]]
    assert second.examples.points.tolist() == [[7, 8]]
    examples = read_examples(tmp_path, say=len)
    assert examples.target_names == ("a", "outputs-2")
    np.testing.assert_array_equal(examples.targets, [[0, np.nan], [10, 0.5]])
    assert read_examples(tmp_path, targets=2, say=len).targets.tolist() == [[0.5]]


def test_connections_and_switches_are_read_from_model_files(tmp_path):
    write_wekinator_project(tmp_path, ["1,5,6,0.3,3,1"], MIXED_OUTPUTS)
    write_wekinator_model(tmp_path, 0, ["roll", "tilt"], "<runEnabled>false</runEnabled>")
    write_wekinator_model(tmp_path, 1, ["roll"], "<recordEnabled>false</recordEnabled>")
    actual = [
        (output.inputs, output.is_record_enabled, output.is_run_enabled)
        for output in read_project(tmp_path).outputs
    ]
    assert actual == [(None, True, False), ((2,), False, True), (None, True, True)]
    examples = read_examples(tmp_path, label="a")
    assert (examples.recipe["inputs"], examples.points.tolist()) == ([2], [[5, 6]])
    assert read_examples(tmp_path, label="b", exclude="roll").recipe["inputs"] == [1]
    assert read_examples(tmp_path, targets=[1, 2]).recipe["target_inputs"] == [[1, 2], [2]]


def test_invalid_model_file_is_rejected(tmp_path):
    path = write_wekinator_model(write_wekinator_project(tmp_path, ROWS), 0, ["yaw"])
    with pytest.raises(InputError, match=r"model0\.xml: the connected inputs 'yaw' are not in"):
        read_project(tmp_path)
    write_file(path, path.read_bytes()[:20])
    with pytest.raises(InputError, match=r"model0\.xml: not a valid Wekinator model file"):
        read_project(tmp_path)


def test_missing_input_drops_a_row_only_for_outputs_that_use_it(tmp_path):
    write_wekinator_project(tmp_path, ["1,?,6,1,1", "1,7,8,2,2"], MIXED_OUTPUTS[1:])
    write_wekinator_model(tmp_path, 1, ["roll"])
    project = read_project(tmp_path)
    assert [output.examples.classes.tolist() for output in project.outputs] == [[1], [0, 1]]
    assert "ignored 1 row with a missing input for 'a'" in project.warnings[0]


def test_input_that_is_always_missing_is_constant(tmp_path):
    examples = read_examples(write_wekinator_project(tmp_path, ["1,?,6,1", "1,?,8,2"]))
    assert examples.points.tolist() == [[0, 6], [0, 8]]


def test_project_without_data_file_is_empty(tmp_path):
    (write_wekinator_project(tmp_path, [], MIXED_OUTPUTS) / ARFF_PATH).unlink()
    assert [len(output.examples) for output in read_project(tmp_path).outputs] == [0, 0, 0]


@pytest.mark.parametrize("name", ["inputConfig.xml", ARFF_PATH])
def test_windows_charset_is_named(tmp_path, name):
    path = write_wekinator_project(tmp_path, ROWS) / name
    write_file(path, path.read_text().replace("tilt", "höhe").encode("cp1252"))
    with pytest.raises(InputError, match=r"not UTF-8.*Windows.*charset"):
        read_project(tmp_path)


def test_gesture_project_has_one_take_per_recording_and_default_settings(tmp_path):
    write_wekinator_gestures(tmp_path, [(1, [[1, 2], [3, 4]]), (1, [[5, 6], [7, 8], [9, 0]])])
    (output,) = read_project(tmp_path).outputs
    assert output.gestures == GestureSettings(("up", "down"), ("/up", "/down"), (True, True))
    for examples in output.examples, read_examples(tmp_path):
        assert (examples.labels, examples.takes.tolist()) == ((1, 2), [0, 0, 1, 1, 1])
        assert (examples.points[:, 0].tolist(), examples.recipe["kind"] == "gesture") == (
            [1, 3, 5, 7, 9],
            True,
        )


def test_gesture_model_file_has_settings_and_a_copy_of_the_recordings(tmp_path):
    write_wekinator_project(tmp_path, [], [GESTURE_OUTPUT])
    frame = "<P><measurements><double>1.5</double><double>2.0</double></measurements></P>"
    booleans = "<boolean>false</boolean><boolean>true</boolean>"
    (tmp_path / "current/models").mkdir()
    write_file(
        tmp_path / "current/models/model1.xml",
        f"""<DtwModel><isGestureActive>{booleans}</isGestureActive>
        <selectedInputs>{booleans}</selectedInputs><matchThreshold>1.25E3</matchThreshold>
        <data><allExamples><linked-list/><linked-list><E><timeSeries><tsArray>{frame * 2}</tsArray>
        </timeSeries></E></linked-list></allExamples></data>
        <settings><matchWidth>0</matchWidth><runningType>LABEL_ONCE_PER_RECORD</runningType>
        <downsamplePolicy>DOWNSAMPLE_BY_CONSTANT_FACTOR</downsamplePolicy>
        <downsampleFactor>3</downsampleFactor><hopSizeForContinuousSearch>2</hopSizeForContinuousSearch>
        <minimumLengthRestriction>SET_FROM_EXAMPLES</minimumLengthRestriction></settings></DtwModel>""",
    )
    (output,) = read_project(tmp_path).outputs
    assert output.gestures == GestureSettings(
        ("up", "down"), ("/up", "/down"), (False, True), 1250, False, "constant", 10, 3, None, 2, 0
    )
    assert (output.inputs, output.examples.classes.tolist()) == ((2,), [1, 1])
    assert output.examples.points.tolist() == [[1.5, 2]] * 2


@pytest.mark.parametrize("line", ["2,3,1,2,", "3,1,1,2,3,", "2,1,1,2,3,", "2,1,x,2,", "2"])
def test_invalid_recording_is_rejected(tmp_path, line):
    write_file(write_wekinator_gestures(tmp_path, []) / "current/currentData.csv", f"#\n{line}")
    with pytest.raises(InputError, match="line 2 is not the input count 2"):
        read_project(tmp_path)


@pytest.fixture
def original_files(tmp_path):
    write_wekinator_model(write_wekinator_project(tmp_path, ROWS), 0, ["roll"])
    read_project(tmp_path)
    return {path: path.read_bytes() for path in sorted(tmp_path.rglob("*.*"))}


@settings(max_examples=300)
@given(st.data())
def test_fuzzed_projects_are_rejected_or_read(tmp_path, original_files, data):
    path = data.draw(st.just(tmp_path / ARFF_PATH) | st.sampled_from(list(original_files)))
    fragments = [
        b"\n@data\n",
        b"\n@attribute '",
        b"?",
        b",",
        b'"',
        b"\r",
        b"9" * 12,
        b"&#0;",
        b"<a>",
    ]
    write_file(path, data.draw(corrupt_bytes(original_files[path], fragments)))
    with expect_success_or_input_error():
        assert read_project(tmp_path).outputs
    write_file(path, original_files[path])


@pytest.mark.needs("shared")
def test_real_project():
    project = read_project(DATA_DIRECTORY / "wekinator" / "ayene-matrix")
    assert (project.receive_port, project.output_port) == (6448, 12000)
    examples = project.outputs[0].examples
    assert (examples.dimensions, examples.counts.tolist()) == (8, [500, 366, 512, 453])
