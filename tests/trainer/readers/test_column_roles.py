import numpy as np
import pytest

from planetree_rt import Examples, InputError
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer import read_examples
from planetree_trainer.learners.learn import learn
from planetree_trainer.readers.points import read_points
from planetree_trainer.readers.rows import ReadOptions
from tests.support.files import write_file

ROW_COUNT = 48
INDICES = np.arange(ROW_COUNT)
CLASSES = INDICES // 16
NOISE = np.random.default_rng(0).normal(0, 4, (3, ROW_COUNT))
X, Y, Z = (NOISE + np.array([[100, 300, 500], [40, -200, 90], [900, 700, 800]])[:, CLASSES]).round()
WORDS = np.array(["fist", "open", "point"])[CLASSES]
FILE_NAMES = [f"clips/{index // 8}.wav" for index in INDICES]


def write_columns(path, header, *columns):
    lines = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_file(path, "\n".join([header, *lines]))


def assert_expected_examples(examples):
    assert examples.points.tolist() == np.column_stack([X, Y]).tolist()
    assert examples.classes.tolist() == CLASSES.tolist()


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("class,x,y", [CLASSES, X, Y]),
        ("x,Label ID,y", [X, CLASSES, Y]),
        ("gesture,x,y", [CLASSES, X, Y]),
        ("hand,x,y", [WORDS, X, Y]),
        ("", [X, WORDS, Y]),
        ("x,y,name", [X, Y, WORDS]),
        ("x,y,label,comment", [X, Y, CLASSES, ["ok", "late"] * 24]),
        ("class_id,x,y,class_name", [CLASSES, X, Y, WORDS]),
        ("device,hand,x,y", [["phone"] * ROW_COUNT, WORDS, X, Y]),
        ("", [["/accel"] * ROW_COUNT, X, Y, CLASSES]),
        ("x,y,hand,take", [X, Y, CLASSES, INDICES // 8]),
        ("x,y,hand,trial_no", [X, Y, CLASSES, INDICES // 8]),
        ("x,y,hand,id", [X, Y, CLASSES, INDICES]),
        ("x,y,hand,frame", [X, Y, CLASSES, INDICES % 16]),
        ("x,y,hand,file", [X, Y, CLASSES, FILE_NAMES]),
        ("", [X, Y, WORDS, FILE_NAMES]),
        ("", [X, Y, CLASSES, [f"s{index}" for index in INDICES]]),
        ("", [X, Y, np.array([36, 38, 42])[CLASSES]]),
        ("date,hand,x,y", [[f"{index % 9 + 1} May" for index in INDICES], WORDS, X, Y]),
        ("Time (s),x,y,hand", [INDICES / 50, X, Y, WORDS]),
        ("time,seconds_elapsed,x,y,hand", [17 * 10**17 + INDICES, INDICES % 16, X, Y, WORDS]),
        ("x,y,hand,loggingTime(ms)", [X, Y, CLASSES, INDICES * 20]),
        ("", [[f"2031-05-01 10:00:{index:02}" for index in INDICES], X, Y, CLASSES]),
    ],
)
def test_roles_follow_names_and_contents(tmp_path, header, columns):
    path = write_columns(tmp_path / "t.csv", header, *columns)
    assert_expected_examples(read_examples(path, say=len))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ([CLASSES, X, Y, Z], "measurements.*Use `label` 1 "),
        ([CLASSES, X, Y, np.random.default_rng(1).integers(0, 5, ROW_COUNT)], "Use `label` 1 "),
        ([X, Y, CLASSES, INDICES // 4], "take numbers.*Use `label` 3 "),
        ([X, Y, CLASSES, INDICES], "a different value in every row.*Use `label` 3 "),
        ([X, Y, Z], "measurements.*Add a label column"),
        ([X, Y, FILE_NAMES], "measurements.*`label`"),
        ([WORDS, X, Y, ["phone"] * ROW_COUNT], "labels could be in the columns 1, 4"),
        ([WORDS, ["ann", "bo"] * 24, X, Y], "labels could be in the columns 1, 2"),
    ],
)
def test_last_column_that_is_not_a_label_is_rejected(tmp_path, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_examples(write_columns(tmp_path / "t.csv", "", *columns), say=len)


@pytest.mark.parametrize("seed", range(5))
def test_class_numbers_in_the_last_column_are_labels_however_hard_to_predict(tmp_path, seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(0, 8, ROW_COUNT)
    path = write_columns(tmp_path / "t.csv", "", rng.integers(0, 2, ROW_COUNT), X, classes)
    examples = read_examples(path)
    assert np.array(examples.labels)[examples.classes].tolist() == classes.tolist()


def test_feature_with_a_time_name_is_kept_unless_it_counts_up(tmp_path):
    path = write_columns(tmp_path / "t.csv", "decay time,y,label", X, Y, WORDS)
    assert_expected_examples(read_examples(path))


def test_only_input_and_swept_index_finger_are_features(tmp_path):
    for name in "time", "index":
        path = write_columns(tmp_path / "t.csv", f"{name},label", 3 * INDICES, WORDS)
        assert read_examples(path).columns == (name,)


def test_constant_text_is_not_a_label_and_does_not_displace_a_feature(tmp_path):
    address = ["/accel"] * ROW_COUNT
    path = write_columns(tmp_path / "t.csv", "", address, X, Y, CLASSES)
    assert read_examples(path, targets=2, say=len).dimensions == 2
    for index, name in enumerate(["fist", "open", "point"]):
        rows = slice(16 * index, 16 * index + 16)
        write_columns(tmp_path / "poses" / f"{name}.csv", "", address[rows], X[rows], Y[rows])
    assert_expected_examples(read_examples(tmp_path / "poses"))


def test_decision_is_logged_and_time_column_gives_warning(tmp_path):
    path = write_columns(tmp_path / "t.csv", "t,take,x,y,z,hand", INDICES, CLASSES, X, Y, Z, WORDS)
    lines, warnings = [], []
    assert_expected_examples(
        read_examples(path, say=warnings.append, exclude="Z", log=lines.append)
    )
    assert lines == [f"{path}: label: 'hand'; take: 'take'; features: 'x', 'y'; ignored: 't', 'z'"]
    assert warnings == [f"{path}: ignored column 1 ('t'), which is a time or counter."]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": "w"}, "no column is called 'w'. Set `exclude`"),
        ({"targets": 4}, "Set `target` to .* 1 to 3"),
        ({"label": "x", "exclude": 1}, "omit it from `exclude`"),
        ({"label": "x", "targets": "y"}, "cannot be combined"),
        ({"exclude": ["x", "y"]}, "no feature columns"),
        ({"gestures": True}, "several gestures but no take column"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        read_examples(write_columns(tmp_path / "t.csv", "x,y,label", X, Y, WORDS), **options)


def test_targets_may_be_missing_and_labels_are_not_features(tmp_path):
    text = "gain,x,label,pan,take\n0.5,1,7,,a\n?,2,7,3,a\n,3,8,,b\n"
    with pytest.warns(UserWarning, match="ignored 1 row with no value"):
        examples = read_examples(write_file(tmp_path / "t.csv", text), targets=["pan", 1])
    assert (examples.columns, examples.target_names) == (("x",), ("pan", "gain"))
    np.testing.assert_array_equal(examples.targets, [[np.nan, 0.5], [3, np.nan]])


@pytest.mark.parametrize(
    "name_format",
    ["{label}.csv", "{label}_{take}.txt", "{label}/{take}.csv", "{label}/take {take}.tsv"],
)
@pytest.mark.parametrize("header", ["", "x,y"])
def test_tables_are_labelled_by_file_or_directory(tmp_path, name_format, header):
    take_size = 8 if "take" in name_format else 16
    for take in range(ROW_COUNT // take_size):
        rows = slice(take * take_size, (take + 1) * take_size)
        name = name_format.format(label=WORDS[rows][0], take=take)
        write_columns(tmp_path / name, header, X[rows], Y[rows])
    entries = sorted(tmp_path.iterdir())
    write_file(tmp_path / "README.txt", "Recorded in 2031 with 3 poses.\nSee the notes.\n")
    for paths in tmp_path, entries:
        examples = read_examples(paths)
        assert_expected_examples(examples)
        assert examples.labels == ("fist", "open", "point")
        assert examples.takes.tolist() == (INDICES // take_size).tolist()


@pytest.mark.parametrize("labels", [WORDS, CLASSES])
@pytest.mark.parametrize("file_count", [2, 3])
def test_label_column_takes_precedence_over_file_names(tmp_path, labels, file_count):
    for index, rows in enumerate(np.split(INDICES, file_count)):
        write_columns(tmp_path / f"day{index}.csv", "", X[rows], Y[rows], labels[rows])
    assert_expected_examples(read_examples(tmp_path))
    assert_expected_examples(read_examples(sorted(tmp_path.iterdir())))


def test_gesture_takes_may_be_numbered_per_class_and_have_times(tmp_path):
    columns = [1000 + 250 * INDICES, X, Y, WORDS, np.minimum(INDICES // 8, 1)]
    path = write_columns(tmp_path / "t.csv", "time_ms,x,y,label,take", *columns)
    examples = read_examples(path, gestures=True, say=len)
    assert_expected_examples(examples)
    assert np.bincount(examples.takes).tolist() == [8, 8, 16, 16]
    assert examples.times[6:11].tolist() == [1.5, 1.75, 0, 0.25, 0.5]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        (
            "time",
            [1_900_000_000_000_000_000 + 500_000_000 * step for step in range(3)],
            [0, 0.5, 1],
        ),
        ("when", ["23:59:58.5", "23:59:59.0", "23:59:59.5"], [0, 0.5, 1]),
        ("when", [f"2031-05-01T10:00:0{second}Z" for second in range(3)], [0, 1, 2]),
        ("time", [10, 20, 30], None),
    ],
)
def test_each_table_in_a_class_directory_is_a_recording(tmp_path, name, cells, expected):
    for path in "up/1.csv", "up/2.csv", "down/1.csv":
        write_columns(tmp_path / path, f"{name},x", cells, [1, 5, 2])
    examples = read_examples(tmp_path, gestures=True, say=len)
    assert (examples.labels, examples.counts.tolist()) == (("down", "up"), [3, 6])
    assert examples.takes.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    if expected is None:
        assert examples.times is None
    else:
        assert examples.times.tolist() == pytest.approx(expected * 3, abs=1e-5)


def test_arff_keeps_declared_classes_and_skips_comments(tmp_path):
    text = (
        "% poses\n@RELATION r\n@ATTRIBUTE 'x pos' REAL\n@attribute hand {'on, side',none,flat}\n"
        "@DATA\n% first\n1.5, flat\n\n2,'on, side'\n"
    )
    examples = read_examples(write_file(tmp_path / "t.arff", text))
    assert (examples.labels, examples.classes.tolist()) == (("on, side", "none", "flat"), [2, 0])
    assert (examples.columns, examples.points.tolist()) == (("x pos",), [[1.5], [2]])
    for line, cause in ("3,?", "line 10 has no label"), ("3,'flat", "line 10 opens a quote"):
        with pytest.raises(InputError, match=cause):
            read_examples(write_file(tmp_path / "t.arff", text + line))


def read_points_for_model(directory, training_columns, columns, **options):
    examples = read_examples(
        write_columns(directory / "train.csv", "", *training_columns), **options
    )
    model = ClassifierModel.from_nodes([[0, 0, 1, 0]], [[~0, ~1]], examples)
    path = write_columns(directory / "play.csv", "", *columns)
    (rows,) = read_points([path], model, ReadOptions(say=len))
    return rows.points.tolist()


@pytest.mark.parametrize("columns", [[X, Y], [X, Y, CLASSES], [INDICES, X, Y], [WORDS, X, Y]])
def test_classify_drops_only_a_clear_label_or_index(tmp_path, columns):
    actual = read_points_for_model(tmp_path, [X, Y, WORDS], columns)
    assert actual == np.column_stack([X, Y]).tolist()


@pytest.mark.parametrize("columns", [[X, Y, Z], [CLASSES, X, Y], [INDICES, X, CLASSES]])
def test_classify_rejects_an_unidentified_extra_column(tmp_path, columns):
    with pytest.raises(InputError, match="rows have 3 numbers, but the model takes 2"):
        read_points_for_model(tmp_path, [X, Y, WORDS], columns)


def test_classify_skips_the_unnamed_columns_that_training_skipped(tmp_path):
    columns = [X, Z, Y, WORDS]
    actual = read_points_for_model(tmp_path, columns, columns, exclude=2)
    assert actual == np.column_stack([X, Y]).tolist()


def test_constant_text_after_class_numbers_is_ambiguous(tmp_path):
    path = write_columns(tmp_path / "t.csv", "", X, Y, CLASSES, ["phone"] * ROW_COUNT)
    with pytest.raises(InputError, match="labels could be in the columns 3, 4"):
        read_examples(path)
    assert len(read_examples(path, label=3, say=len).labels) == len(set(CLASSES))


@pytest.mark.parametrize("name", ["Zeit (s)", "Temps [ms]", "時間 (s)"])
def test_first_column_with_a_time_unit_is_a_clock_in_any_language(tmp_path, name):
    path = write_columns(tmp_path / "t.csv", f"{name},x,y,label", INDICES / 50, X, Y, WORDS)
    with pytest.warns(match="is a time"):
        assert_expected_examples(read_examples(path))


def test_subject_column_does_not_displace_numbered_classes(tmp_path):
    subjects = np.array(["left", "right"])[INDICES % 2]
    path = write_columns(tmp_path / "t.csv", "subject,x,y,answer", subjects, X, Y, CLASSES)
    with pytest.raises(InputError, match=r"subject.*answer"):
        read_examples(path)
    with pytest.warns(match="only text"):
        assert_expected_examples(read_examples(path, "answer"))


def test_serial_plotter_names_are_removed(tmp_path):
    rows = [f"20:15:00.100 -> x:{x},y: {y},{word}" for x, y, word in zip(X, Y, WORDS, strict=True)]
    with pytest.warns(match="serial monitor"):
        assert_expected_examples(read_examples(write_file(tmp_path / "t.txt", "\n".join(rows))))


def test_tables_of_several_sensors_are_not_pooled(tmp_path):
    for name in ("Accelerometer", "Gyroscope", "Metadata"):
        write_columns(tmp_path / "flat" / f"{name}.csv", "x,y", X, Y)
    with pytest.raises(InputError, match="one table per sensor"):
        read_examples(tmp_path)


def test_table_after_a_model_keeps_that_models_time_feature(tmp_path):
    points = np.column_stack([INDICES, X])
    learn(Examples.from_labels(points, WORDS, columns=("t", "x"))).save(tmp_path / "m.ptree")
    path = write_columns(tmp_path / "t.csv", "t,x,label", INDICES + 48, Y, WORDS)
    assert read_examples([tmp_path / "m.ptree", path]).points[:, 0].tolist() == list(range(96))
