import numpy as np
import pytest

from planetree_rt.core.sampling import sample_stratified


@pytest.mark.parametrize("seed", [None, 0])
def test_sample_is_proportional_except_for_small_classes(seed):
    classes = np.random.default_rng(0).permutation(np.repeat([-1, 0, 2, 3], [295, 600, 100, 5]))
    rows = sample_stratified(classes, 100, None if seed is None else np.random.default_rng(seed))
    assert np.bincount(classes[rows] + 1).tolist() == [29, 60, 0, 20, 5]
    assert (np.diff(rows) > 0).all()


def test_sample_without_rng_is_evenly_spaced():
    assert sample_stratified(np.zeros(100, int), 25).tolist() == list(range(0, 100, 4))


def test_default_class_minimum_is_reduced_for_many_classes():
    classes = np.repeat(np.arange(50), 30)
    assert len(sample_stratified(classes, 100)) == 100
    assert len(sample_stratified(classes, 100, min_per_class=20)) == 1000
