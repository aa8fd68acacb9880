import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_rt import InputError
from planetree_rt.common.limits import MAX_CLASSES, MAX_DIMENSIONS, MAX_LABEL_BYTES
from planetree_trainer import read_examples
from tests.support.files import corrupt_bytes, expect_success_or_input_error, write_file

CANONICAL = "x,y,label\n0.5,-1.25,kick\n1500.75,2,rim tip\n3,4,kick\n"
POINTS, LABELS = [[0.5, -1.25], [1500.75, 2], [3, 4]], ["kick", "rim tip", "kick"]
BODY = CANONICAL.partition("\n")[2]


def read_csv_text(directory, text, **options):
    return read_examples(write_file(directory / "t.csv", text), **options)


def get_row_labels(examples):
    return [examples.labels[index] for index in examples.classes]


def test_canonical_table(tmp_path):
    examples = read_csv_text(tmp_path, CANONICAL)
    assert (examples.points.tolist(), get_row_labels(examples)) == (POINTS, LABELS)
    assert examples.columns == ("x", "y")
    assert examples.names.tolist() == ["line 2", "line 3", "line 4"]
    assert examples.takes is None


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "\N{BYTE ORDER MARK}" + BODY,
        "My drums\n\n" + BODY,
        CANONICAL.rstrip(),
        CANONICAL.replace("\n", "\r\n"),
        CANONICAL.replace("\n", "\r"),
        CANONICAL.replace("\n", ",\n") + ",,,\n",
        CANONICAL.replace("\n", "\n \n"),
        CANONICAL.replace(",", "\t"),
        CANONICAL.replace(",", " , "),
        CANONICAL.replace(",", "|"),
        CANONICAL.replace(",", "  ").replace("rim tip", '"rim tip"'),
        CANONICAL.replace(",", ";").replace(".", ","),
        CANONICAL.replace("-", "\N{MINUS SIGN}"),
        "sep=;\n" + CANONICAL.replace(",", ";"),
        "Drums, take two\nRows,3\n\n" + CANONICAL,
        "position,position,\n" + CANONICAL,
        "# " + CANONICAL,
        "0,1,label\n" + BODY,
        '"x","y","label"\n"0,5","-1,25","kick"\n"1500,75","2","rim tip"\n"3","4"," kick"\n',
        "Label,x,y\nkick,0.5,-1.25\nrim tip,1500.75,2\nkick,3,4\n",
        "kick,0.5,-1.25\nrim tip,1500.75,2\nkick,3,4\n",
        "0.5 -1.25 kick;\n1500.75 2 rim\\ tip;\n3 4 kick;\n",
        "0.5" + " " * 60 + "\n-1.25 kick;\r\n1500.75 2 rim\\ tip;\n\n3 4 kick;",
        '1, 0.5 -1.25 kick;\n2, 1500.75 2 "rim tip";\n7, 3. 4. kick;\n',
        BODY.replace("\n", ";\n"),
        "".join(f"09:05:0{n}.250 -> {line}\n" for n, line in enumerate(CANONICAL.splitlines())),
        ",x,y,label\n0,0.5,-1.25,kick\n1,1500.75,2,rim tip\n2,3,4,kick\n",
    ],
)
def test_table_variants_give_same_examples(tmp_path, text):
    examples = read_csv_text(tmp_path, text, say=len)
    assert (examples.points.tolist(), get_row_labels(examples)) == (POINTS, LABELS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CANONICAL.replace("2,rim", "NaN,rim"), r"line 3, column 2 \('y'\) is NaN"),
        (CANONICAL.replace("2,rim", ",rim"), r"line 3, column 2 \('y'\) is NaN or missing"),
        (CANONICAL.replace("3,4", "1e39,4"), "line 4, column 1 .* too large"),
        (CANONICAL.replace("0.5", "about 1"), "line 2, column 1 .*'about 1' is not a number"),
        (BODY.replace("0.5", "about 1"), "line 1, column 1: 'about 1' is not a number"),
        (CANONICAL.replace("rim tip", ""), "line 3 has no label"),
        (CANONICAL.replace("rim tip", "rim, tip"), "line 3 has 4 values, but the header has 3"),
        (CANONICAL.replace("rim tip", '"rim tip'), "line 3 opens a quote"),
        ('"' + CANONICAL, "line 1 opens a quote"),
        (CANONICAL.replace("1500.75", '"1,500"'), "line 3 has a comma, but .* a point"),
        ("x\tlabel\n1,500\ta\n2\tb\n", "line 2 may be a decimal comma or a thousands separator"),
        (
            CANONICAL.replace("label\n", "label\ncm,cm,\n"),
            "line 2, column 1 .*'cm' is not a number",
        ),
        ("x,y\n0.1,0.2\n0.3,0.4\n", "column 2 .* contains measurements"),
        ("12%,1,2\n15%,3,4\n", "'12%' is not a number.*`exclude`.*`label`"),
        ("0,10;1.200,5\n0,15;1.100,25\n", "without thousands separators"),
        ("0,10;1.200,5;a\n0,15;1.100,25;b\n", "line 1, column 2.*without thousands separators"),
        ("1,2,1\n3,4,nan\n", "line 2 has no label"),
        ("1\n2\n", "no feature columns"),
        ("x,y,label\n", "no examples"),
        ("\n", "empty"),
        (CANONICAL.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_table_is_rejected_with_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"t.csv: .*{cause}"):
        read_csv_text(tmp_path, text)


@pytest.mark.parametrize("label", ["Drum", "drum", "1", 1])
def test_label_selects_column_by_name_or_number(tmp_path, label):
    examples = read_csv_text(tmp_path, "Drum,x,y\n10,5,6\n2,7,8\n", label=label)
    assert (examples.labels, get_row_labels(examples)) == ((2, 10), [10, 2])
    assert (examples.columns, examples.points.tolist()) == (("x", "y"), [[5, 6], [7, 8]])


def test_unknown_label_column_error_lists_choices(tmp_path):
    with pytest.raises(InputError, match=r"no column is called 'drum'.*'x', 'y', 'label'"):
        read_csv_text(tmp_path, CANONICAL, label="drum")


def test_default_numpy_and_pandas_output(tmp_path):
    points, classes = np.random.default_rng(0).normal(size=(20, 5)), np.arange(20) % 3
    np.savetxt(tmp_path / "numpy.txt", np.column_stack([points, classes]))
    pd.DataFrame(points).assign(y=classes).to_csv(tmp_path / "pandas.csv")
    pd.DataFrame(np.column_stack([points, classes])).to_csv(tmp_path / "bare.csv", index=False)
    for path in tmp_path.iterdir():
        examples = read_examples(path)
        np.testing.assert_array_equal(examples.points, points.astype(np.float32))
        assert get_row_labels(examples) == classes.tolist()


def test_id_and_take_columns_are_not_features(tmp_path):
    examples = read_csv_text(tmp_path, "ID,take,x,label\n7,a,1,kick\n8,b,2,kick\n9,a,3,hat\n")
    assert (examples.columns, examples.takes.tolist()) == (("x",), [0, 1, 0])
    assert examples.names.tolist() == ["id 7", "id 8", "id 9"]


def test_text_column_is_ignored_with_warning(tmp_path):
    messages = []
    examples = read_csv_text(
        tmp_path, "x,label,remarks\n1,kick,soft\n2,hat,\n", say=messages.append
    )
    assert (examples.columns, examples.labels) == (("x",), ("hat", "kick"))
    assert "ignored column 3 ('remarks')" in messages[0]
    with pytest.raises(InputError, match="'12%' is not a number"):
        read_csv_text(tmp_path, "x,gain,label\n1,12%,kick\n")


def test_audacity_label_file_without_recording_gives_warning(tmp_path):
    messages = []
    read_csv_text(tmp_path, "0,5\t0,75\tkick\n1,25\t1,25\thi hat\n", say=messages.append)
    assert "looks like an Audacity label file" in messages[0]


def test_row_names_are_line_numbers_of_any_length(tmp_path):
    assert read_csv_text(tmp_path, "1,a\n" * 1001).names.tolist() == [
        f"line {n}" for n in range(1, 1002)
    ]


def test_labels_differing_only_in_case_give_warning(tmp_path):
    messages = []
    assert read_csv_text(tmp_path, "1,kick\n2,Kick\n", say=messages.append).labels == (
        "Kick",
        "kick",
    )
    assert "'Kick', 'kick' differ only in case" in messages[0]


@pytest.mark.parametrize("text", [CANONICAL, BODY, "0.5,-1.25\n1500.75,2\n3,4\n"])
def test_unlabelled_read_ignores_label_column(tmp_path, text):
    examples = read_csv_text(tmp_path, text, labelled=False)
    assert (examples.points.tolist(), examples.classes.tolist()) == (POINTS, [-1] * 3)


def test_files_are_concatenated_by_column_name(tmp_path):
    second_path = write_file(tmp_path / "b.csv", "Y,X,label\n8,9,clap\n")
    examples = read_examples([write_file(tmp_path / "a.csv", CANONICAL), second_path])
    assert (examples.points.tolist(), get_row_labels(examples)) == (
        [*POINTS, [9, 8]],
        [*LABELS, "clap"],
    )
    assert examples.labels == ("kick", "rim tip", "clap")
    assert examples.names[-1] == "b.csv line 2"
    with pytest.raises(InputError, match=r"b\.csv: 1 feature, but .*a\.csv has 2"):
        read_examples([tmp_path / "a.csv", write_file(second_path, "1,kick\n")])


@pytest.mark.parametrize(
    ("format_table", "limit"),
    [
        (lambda count: "".join(f"1,c{number}\n" for number in range(count)), MAX_CLASSES),
        (lambda count: "1," * count + "kick\n", MAX_DIMENSIONS),
        (lambda count: "1," + "k" * count, MAX_LABEL_BYTES),
    ],
    ids=["classes", "features", "label length"],
)
def test_limit_boundaries(tmp_path, format_table, limit):
    assert len(read_csv_text(tmp_path, format_table(limit)))
    with pytest.raises(InputError, match=f"t.csv: .*{limit:,}"):
        read_csv_text(tmp_path, format_table(limit + 1))


def test_serial_numbers_are_rejected_as_labels(tmp_path):
    with pytest.raises(InputError, match="column 2 has 20,000 distinct values"):
        read_csv_text(tmp_path, "".join(f"1,{number}\n" for number in range(20_000)), label=2)


FRAGMENTS = [*'"#,;|\t\r\n -.e01\0é', "label", "id", "take", "nan", "1e999", '""', "9" * 30]
FRAGMENTS += [";\n", "\\", "time", "09:05:01.250 -> ", "# planetree: ", "a.wav"]


@settings(max_examples=400)
@given(
    corrupt_bytes(CANONICAL.encode(), [fragment.encode() for fragment in FRAGMENTS])
    | st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join),
    st.booleans(),
)
def test_fuzzed_tables_are_rejected_or_read(tmp_path, text, labelled):
    read_csv_text(tmp_path, CANONICAL)  # completes lazy imports before memory is traced
    with expect_success_or_input_error():
        assert np.isfinite(read_csv_text(tmp_path, text, labelled=labelled, say=len).points).all()


def test_values_that_float32_merges_give_warning(tmp_path):
    rows = [(0.1 * (index % 7) + 0.2, 900_000_000 + index % 5) for index in range(30)]
    with pytest.warns(UserWarning, match="column 2, .* 900000000 and 900000001 merge in float32"):
        read_csv_text(tmp_path, "".join(f"{x},{y},a\n" for x, y in rows))
    values = [0.1 + 0.2, 0.3, *np.random.default_rng(0).random(4000)]
    assert len(read_csv_text(tmp_path, "".join(f"{x},a\n" for x in values), say=pytest.fail))
