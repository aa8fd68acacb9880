"""A stopped search returns its best tree and a valid lower bound."""

import numpy as np
import pytest

from planetree_trainer import separate
from planetree_trainer.separators import timer
from planetree_trainer.separators.explanation import format_explanation
from tests.support.separability import separate_and_verify

BEST_EFFORT_CASES = [
    ("min-levels", 2),
    ("min-levels", 6),
    ("axis-min-levels", 5),
    ("min-parallel", 2),
]


def generate_noise(point_count, dimensions):
    generator = np.random.default_rng(0)
    return generator.random((point_count, dimensions)), generator.integers(0, 2, point_count)


def create_interrupting_callback(report_number):
    """Return a progress callback that simulates Ctrl-C on call `report_number`; never if 0."""
    statuses = []

    def report_progress(status, fraction):
        statuses.append(status)
        if len(statuses) == report_number:
            raise KeyboardInterrupt

    return report_progress


@pytest.mark.parametrize(("kind", "dimensions"), BEST_EFFORT_CASES)
@pytest.mark.parametrize(
    ("stopped", "time_limit", "report_number"),
    [("time limit", 0, 0), ("time limit", 0.3, 0), ("interrupt", None, 1), ("interrupt", None, 3)],
)
def test_stopped_search_returns_tree_and_lower_bound(
    kind, dimensions, stopped, time_limit, report_number
):
    points, labels = generate_noise(20_000 if kind == "min-parallel" else 3000, dimensions)
    result = separate(points, labels, kind, time_limit, create_interrupting_callback(report_number))
    assert result.found and not result.optimal and result.stopped == stopped
    assert 1 <= result.lower_bound < result.size
    assert np.array_equal(result.model.predict(points), labels)
    text = format_explanation(result, result.model.examples)
    assert f"lower bound is {result.lower_bound:,}" in text
    if kind != "min-parallel":
        assert result.model.tree.depth - result.extra_levels == result.size <= 12


@pytest.mark.parametrize("kind", ["min-levels", "axis-min-levels", "min-parallel"])
def test_optimum_is_between_lower_bound_and_size_after_any_interrupt(kind, monkeypatch):
    monkeypatch.setattr(timer, "REPORT_INTERVAL_SECONDS", 0)
    points, labels = generate_noise(70, 2)
    optimum = separate_and_verify(points, labels, kind).size
    for report_number in range(1, 30, 4):
        result = separate(
            points, labels, kind, progress=create_interrupting_callback(report_number)
        )
        assert result.lower_bound <= optimum <= result.size
        assert result.optimal == (result.lower_bound == result.size)


def test_greedy_tree_is_shallow_with_more_features_than_points():
    points, labels = generate_noise(200, 1000)[0], np.arange(200) % 8
    result = separate(points, labels, "min-levels", 0)
    assert result.size == 3 and np.array_equal(result.model.predict(points), labels)


def test_undecided_search_has_no_model_or_witness():
    result = separate(*generate_noise(3000, 40), "two-level", 0.2)
    assert (result.found, result.model, result.witness, result.optimal) == (None, None, None, False)


def test_progress_reports_current_lower_bound(monkeypatch):
    monkeypatch.setattr(timer, "REPORT_INTERVAL_SECONDS", 0)
    reports = []
    result = separate(
        *generate_noise(60, 2), "min-levels", 200, lambda *report: reports.append(report)
    )
    statuses, fractions = zip(*reports, strict=True)
    assert f"At least {result.size} levels are needed" in statuses
    assert 0 <= fractions[0] <= fractions[-1] <= 1
