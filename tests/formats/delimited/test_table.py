import csv
import io
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planetree_rt import InputError
from planetree_rt.formats.delimited import table as table_module
from planetree_rt.formats.delimited.cells import format_exact_cell, format_safe_cell
from planetree_rt.formats.delimited.layout import MAX_COLUMNS
from planetree_rt.formats.delimited.printing import format_number_rows
from planetree_rt.formats.delimited.records import MAX_LINE_LENGTH
from planetree_rt.formats.delimited.table import Table
from tests.support.files import EDGE_CASE_LABELS, get_float_bits, write_file


def read_numbers(directory, text):
    table = Table.open(write_file(directory / "t.csv", text))
    return table.read(range(table.layout.column_count)).numbers


def read_texts(directory, text):
    (column,) = Table.open(write_file(directory / "t.csv", text)).read([0], [1]).text_columns
    return list(map(column.parse_values().__getitem__, column.codes))


def parse_bits_with_python(cells):
    with np.errstate(over="ignore"):
        return get_float_bits([float(cell) for cell in cells])


@given(st.lists(st.from_regex(r"\A[+-]?[0-9]{1,22}(\.[0-9]{0,30})?([eE][+-]?[0-9]{1,2})?\Z")))
def test_number_literals_parse_as_in_python(tmp_path, cells):
    assert get_float_bits(read_numbers(tmp_path, "\n".join(cells))[:, 0]) == parse_bits_with_python(
        cells
    )


def test_numbers_near_float32_ties_round_as_in_python(tmp_path):
    lower = np.random.default_rng(0).integers(0, 0x7F000000, 3000, np.uint32).view(np.float32)
    ties = (lower.astype(float) + np.nextafter(lower, np.float32(np.inf))) / 2
    cells = [f"{Decimal(tie):.{digits}e}" for tie in ties for digits in (14, 15, 16, 17, 30)]
    assert get_float_bits(read_numbers(tmp_path, "\n".join(cells))[:, 0]) == parse_bits_with_python(
        cells
    )


def test_formatted_floats_parse_to_same_bits(tmp_path):
    values = np.random.default_rng(1).integers(0, 2**32, (50_000, 3), np.uint32).view(np.float32)
    values[np.isnan(values)] = np.nan
    values[:83, 0] = 10.0 ** np.arange(-44, 39)
    values[:83, 1] = np.nextafter(values[:83, 0], np.float32(0))
    text = "\n".join(line for lines in format_number_rows(values) for line in lines)
    assert get_float_bits(read_numbers(tmp_path, text)) == get_float_bits(values)
    assert parse_bits_with_python(text.replace("\n", ",").split(",")) == get_float_bits(
        values.ravel()
    )


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.1, "0.100000001"),
        (-2, "-2"),
        (1500, "1500"),
        (0, "0"),
        (-0.0, "-0.0"),
        (-0.25, "-0.25"),
        (1e-7, "1.00000001e-07"),
        (2**31, "2.14748365e+09"),
        (3e9, "3e+09"),
        (-np.inf, "-Infinity"),
        (np.nan, "NaN"),
    ],
)
def test_float_format(value, expected):
    lines = list(format_number_rows(np.full((2, 2), value, np.float32), ", "))
    assert lines == [[f"{expected}, {expected}"] * 2]


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("'\"=,\r\n 0.")))
)
def test_exact_cells_round_trip(tmp_path, labels):
    labels = [*EDGE_CASE_LABELS, *labels]
    text = "x,label\n" + "".join(f"1,{format_exact_cell(label)}\n" for label in labels)
    assert read_texts(tmp_path, text) == labels


@pytest.mark.parametrize("label", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
@pytest.mark.parametrize("format_cell", [format_safe_cell, format_exact_cell])
def test_formula_cells_are_escaped(label, format_cell):
    ((cell,),) = csv.reader(io.StringIO(format_cell(label), newline=""))
    assert cell == "'" + label


def test_line_numbers_count_blank_rows_and_quoted_line_breaks(tmp_path):
    path = write_file(tmp_path / "t.csv", '\r\nx,y\r\n1,"a\r\nb"\r\n\r\n,\r\n2,c\r3,d\n')
    assert Table.open(path).read([0]).line_numbers.tolist() == [3, 7, 8]


def test_missing_cells_parse_as_nan(tmp_path):
    values = read_numbers(tmp_path, "nan,,5\n" * 40_000)
    assert np.isnan(values[:, :2]).all()
    assert values[:, 2].tolist() == [5] * 40_000


def test_column_limit_boundary(tmp_path):
    assert read_numbers(tmp_path, ",".join("1" * MAX_COLUMNS)).shape == (1, MAX_COLUMNS)
    with pytest.raises(InputError, match="more columns than the limit of 8,194"):
        read_numbers(tmp_path, ",".join("1" * (MAX_COLUMNS + 1)))


def test_row_limit_boundary(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "MAX_EXAMPLES", 1000)
    assert len(read_numbers(tmp_path, "1\n" * 1000 + "\n\n")) == 1000
    with pytest.raises(InputError, match="more rows than the limit of 1,000"):
        read_numbers(tmp_path, "1\n" * 1001)


def test_line_length_limit_boundary(tmp_path):
    line = "1," + " " * (MAX_LINE_LENGTH - 4) + "2\n"
    assert read_numbers(tmp_path, "3,4\n" + line).tolist() == [[3, 4], [1, 2]]
    with pytest.raises(InputError, match="line 2 is longer than the limit of 4,194,304"):
        read_numbers(tmp_path, "3,4\n " + line)


@pytest.mark.parametrize("cell", ["1_000", "\N{ARABIC-INDIC DIGIT ONE}", "0x10", "1,2,3", "1 2"])
def test_other_number_syntax_is_rejected_with_location(tmp_path, cell):
    with pytest.raises(InputError, match=f"line 3, column 2: '{cell}' is not a number"):
        read_numbers(tmp_path, f'1,2\n\n3,"{cell}"\n5,6\n')


@pytest.mark.parametrize("following_row_count", [0, 1, 50_000])
def test_unclosed_quote_is_reported_at_its_line(tmp_path, following_row_count):
    with pytest.raises(InputError, match="line 2 opens a quote that is never closed"):
        read_texts(tmp_path, '1,a\n2,"b' + "\n3,c" * following_row_count)


def test_quoted_cell_may_be_padded_or_end_the_file(tmp_path):
    assert read_texts(tmp_path, '1, "a,b" \n2,"c"') == ["a,b", "c"]


def test_invalid_utf8_after_the_sample_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        read_texts(tmp_path, b"1,a\n" * 50_000 + b"2,caf\xe9\n")


def test_memory_is_proportional_to_the_result(tmp_path):
    table = Table.open(write_file(tmp_path / "t.csv", ("0.125," * 20 + "kick\n") * 10_000))
    tracemalloc.start()
    try:
        data = table.read(range(20), [20])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * data.numbers.nbytes


def test_reading_and_formatting_do_not_import_numba(tmp_path):
    script = """
import sys
from planetree_rt.formats import frames, sclang, wekinator_project
frames.encode_frames(frames.read_frames(sys.argv[1]), ".json")
assert "numba" not in sys.modules
"""
    path = write_file(tmp_path / "t.csv", "0,1,1,1\n")
    subprocess.run([sys.executable, "-c", script, path], check=True)
