"""Argument validation, trivial inputs and explanations."""

import subprocess
import sys

import numpy as np
import pytest

from planetree_rt.common.errors import InputError
from planetree_rt.core.examples import UNLABELLED, Examples
from planetree_trainer import separate
from planetree_trainer.separators.explanation import format_explanation
from planetree_trainer.separators.kinds import KIND_BY_NAME, KINDS
from planetree_trainer.separators.separate import separate_examples
from tests.support.separability import separate_and_verify

SQUARE = [[0, 0], [1, 1], [0, 1], [1, 0]]
XOR_LABELS = ["kick", "kick", "hat", "hat"]


@pytest.mark.parametrize("kind", KINDS)
def test_one_label_or_no_points_need_no_cut(kind):
    size = 0 if KIND_BY_NAME[kind].unit else None
    assert separate_and_verify(SQUARE, ["kick"] * 4, kind).size == size
    assert (separate([], [], kind).found, separate([], [], kind).size) == (True, size)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if KIND_BY_NAME[kind].max_labels < 10])
def test_too_many_labels_are_inseparable(kind):
    label_count = KIND_BY_NAME[kind].max_labels + 1
    examples = Examples.from_labels(
        [[i, i * i] for i in range(3 * label_count)], np.arange(3 * label_count) // 3
    )
    result = separate_examples(examples, kind)
    assert result.found is False and result.irreducible
    assert len(set(examples.classes[result.witness])) == len(result.witness) <= label_count
    assert f"at most {label_count - 1} labels" in format_explanation(result, examples)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dimensions", [1, 3])
def test_only_planar_kinds_reject_other_dimensions(kind, dimensions):
    points = np.arange(2 * dimensions).reshape(2, -1)
    if KIND_BY_NAME[kind].is_planar:
        with pytest.raises(InputError, match=f"needs 2 dimensions.* have {dimensions}"):
            separate(points, [0, 1], kind)
    else:
        assert separate_and_verify(points, [0, 1], kind).found


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"kind": "two_level"}, "Did you mean two-level"),
        ({"time_limit": -1}, "zero or more seconds"),
        ({"time_limit": float("nan")}, "zero or more seconds"),
        ({"max_size": 0}, "expected a positive integer"),
        ({"max_size": 2, "kind": "line"}, "does not minimise a size"),
        ({"X": [[0, np.nan]] * 4}, "row 0, column 1"),
        ({"y": [0, 1]}, "expected 4 entries, one per point"),
    ],
)
def test_invalid_arguments_raise_input_error(overrides, message):
    with pytest.raises(InputError, match=message):
        separate(**{"X": SQUARE, "y": XOR_LABELS, "kind": "min-levels", **overrides})


@pytest.mark.parametrize(
    "kind", ["min-levels", "axis-min-levels", "min-parallel", "convex-polygon", "one-direction"]
)
def test_max_size_is_inclusive_upper_bound(kind):
    points, labels = [[i, i * i] for i in range(10)], [0, 1] * 5
    size = separate_and_verify(points, labels, kind).size
    assert separate_and_verify(points, labels, kind, max_size=size).size == size
    result = separate_and_verify(points, labels, kind, max_size=size - 1)
    assert (result.found, result.lower_bound) == (False, size)


def test_witness_indexes_original_rows_despite_duplicates_and_unlabelled_rows():
    points, classes = [[9, 9], [0, 0], [0, 0], *SQUARE[1:]], [UNLABELLED, 2, 2, 2, 0, 0]
    examples = Examples(points, classes, ("hat", "unused", "kick"))
    assert separate_examples(examples, "line").witness.tolist() == [1, 3, 4, 5]
    model = separate_examples(examples, "strip").model
    assert model.labels == examples.labels and model.predict(SQUARE).tolist() == XOR_LABELS


def test_explanation_lists_witness_rows_and_alternative_kind():
    names = np.array(["line 2", "line 3", "line 4", "\x1b[2J"])
    examples = Examples.from_labels(SQUARE, XOR_LABELS, names=names)
    text = format_explanation(separate_examples(examples, "line"), examples)
    assert "  line 3: kick at (1.0, 1.0)" in text.splitlines()
    assert "try two-level" in text and "\x1b" not in text


def test_kinds_module_does_not_import_numpy():
    code = "import sys, planetree_trainer.separators.kinds; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
