import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planetree_rt.core.folds import NEVER_HELD_OUT, assign_folds, find_near_duplicate_runs

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 6)), min_size=1, max_size=40)


@given(ROWS, st.booleans(), st.booleans(), st.integers(2, 5))
def test_every_class_has_training_rows_and_takes_share_a_fold(rows, has_takes, has_rng, fold_count):
    classes, takes = np.array(rows).T
    rng = np.random.default_rng(0) if has_rng else None
    folds, has_split_take = assign_folds(classes, takes if has_takes else None, fold_count, rng)
    is_singleton = np.bincount(classes)[classes] == 1
    assert np.array_equal(folds == NEVER_HELD_OUT, is_singleton)
    for fold in range(fold_count):
        assert set(classes[folds != fold]) == set(classes)
    if has_takes and not has_split_take.any():
        groups = takes if has_rng else 4 * takes + classes  # rotation is per class
        assert all(len(set(folds[(groups == group) & ~is_singleton])) <= 1 for group in groups)


def test_folds_are_stratified_and_balanced():
    classes = np.repeat([0, 1, 2], [10, 7, 3])
    folds, has_split_take = assign_folds(classes, None, 5, np.random.default_rng(0))
    assert np.bincount(folds).tolist() == [4] * 5
    assert np.bincount(folds[:10]).tolist() == [2] * 5
    assert not has_split_take.any()


def test_single_take_is_split_into_contiguous_blocks():
    classes = np.repeat([0, 1], 50)
    folds, has_split_take = assign_folds(classes, classes, 5, np.random.default_rng(0))
    assert has_split_take.tolist() == [True, True]
    assert np.count_nonzero(np.diff(folds[:50])) == 4


def test_without_rng_takes_and_blocks_rotate_by_class():
    classes, takes = np.repeat([0, 1], 4), np.array([5, 5, 7, 9, 8, 8, 8, 8])
    folds, has_split_take = assign_folds(classes, takes, 3)
    assert folds.tolist() == [0, 0, 1, 2, 1, 1, 2, 0]
    assert has_split_take.tolist() == [False, True]
    folds, has_split_take = assign_folds(classes, None, 2)
    assert folds.tolist() == [0, 0, 1, 1, 1, 1, 0, 0]
    assert not has_split_take.any()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("run_length", [2, 15])
def test_near_duplicate_runs_are_found_despite_a_noise_feature(seed, run_length):
    rng = np.random.default_rng(seed)
    runs = np.repeat(np.arange(60), run_length)
    points = rng.normal(size=(60, 5))[runs] + rng.normal(0, 0.02, (len(runs), 5))
    points[:, 0] = rng.normal(size=len(runs))
    found = find_near_duplicate_runs(points.astype(np.float32), runs // 30)
    assert not np.diff(found)[np.diff(runs) == 0].any()
    assert found[-1] > 45


@pytest.mark.parametrize("seed", range(5))
def test_independent_rows_have_no_runs_even_if_sorted_or_sparse(seed):
    points = np.random.default_rng(seed).normal(size=(200, 3)).astype(np.float32)
    points[:, 0], points[:, 1] = np.sort(points[:, 0]), points[:, 1] > 1
    assert find_near_duplicate_runs(points, np.arange(200) // 100) is None
