"""Comparison with the reference oracle, which defines each kind."""

import json
import random
from functools import cache, partial

import numpy as np
import pytest

from planetree_trainer.separators.kinds import KIND_BY_NAME, KINDS
from tests.support.separability import assert_irreducible, get_outcome, separate_and_verify
from tests.support.shared import SHARED_DIRECTORY, import_shared_module

pytestmark = pytest.mark.needs("shared")

ORACLE_KINDS = [kind for kind in KINDS if kind not in ("monotone-chain", "ham-sandwich")]


@cache
def load_cases():
    stored_cases = json.loads((SHARED_DIRECTORY / "geometry" / "cases.json").read_text())["cases"]
    generator, make_cases = random.Random(2027), import_shared_module("geometry", "make_cases")
    return stored_cases + [make_cases.small_case(generator) for _ in range(100)]


def get_expected_outcome(kind, query_oracle):
    """Return the outcome for `kind`. `query_oracle` maps an oracle function name to its result."""
    if kind == "one-direction":
        depths = query_oracle("one_direction_min_levels")
        return min((depth for depth in depths if depth is not None), default=None)
    if kind in ("axis-two-level", "axis-three-level"):
        depth = query_oracle("axis_min_levels")
        return depth is not None and depth <= KIND_BY_NAME[kind].max_size
    return query_oracle("min_parallel_lines" if kind == "min-parallel" else kind.replace("-", "_"))


def is_separable_by_oracle(kind, points, labels):
    oracle, case = import_shared_module("geometry", "oracle"), (points.tolist(), labels.tolist())

    def query_oracle(name):
        function = getattr(oracle, name)
        if kind == "one-direction":
            return [function(*case, axis) for axis in (0, 1)]
        return function(*case)

    outcome = get_expected_outcome(kind, query_oracle)
    return outcome is not None and outcome is not False


@pytest.mark.parametrize("kind", ORACLE_KINDS)
def test_outcomes_match_oracle(kind, coreset_mode):
    for case in load_cases():
        result = separate_and_verify(case["points"], case["labels"], kind)
        assert get_outcome(result) == get_expected_outcome(kind, case["answers"].get), case
        assert result.optimal == (result.size is not None)


@pytest.mark.parametrize("kind", ORACLE_KINDS)
def test_witnesses_are_irreducible(kind):
    results = (
        (separate_and_verify(case["points"], case["labels"], kind), case)
        for case in load_cases()[::4]
    )
    inseparable = [(result, case) for result, case in results if not result.found]
    assert inseparable
    for result, case in inseparable:
        assert_irreducible(
            result, case["points"], case["labels"], partial(is_separable_by_oracle, kind)
        )


def test_monotone_chain_is_two_zigzags_joined_by_line():
    oracle, generator = import_shared_module("geometry", "oracle"), np.random.default_rng(0)
    outcomes = set()
    for _ in range(6):
        points = np.indices((5, 5)).reshape(2, -1).T[generator.permutation(25)[:22]]
        labels = (points.sum(axis=1) + (generator.random(22) < 0.05)) % 2

        @cache
        def is_zigzag(rows, points=points, labels=labels):
            return oracle.zigzag(points[list(rows)].tolist(), labels[list(rows)].tolist())

        all_rows = frozenset(range(22))
        sides = (side for side in oracle.bipartitions(points.tolist()) if 0 in side)
        expected = any(all(map(is_zigzag, sorted((s, all_rows - s), key=len))) for s in sides)
        assert separate_and_verify(points, labels, "monotone-chain").found == expected
        outcomes.add(expected)
    assert outcomes == {True, False}


def test_ring_has_no_small_witness():
    points, labels = import_shared_module("geometry", "make_cases").ring(1500)
    result = separate_and_verify(points, labels, "two-level")
    assert not result.found and len(result.witness) > 30
    assert separate_and_verify(points[100:], labels[100:], "two-level").found
