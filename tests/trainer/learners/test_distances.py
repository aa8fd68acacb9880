import numpy as np

from planetree_trainer.learners.distances import find_nearest_neighbours


def test_neighbours_exclude_own_group_and_repeat_when_too_few():
    points, groups = np.float32([[0], [1], [3], [7]]), np.array([0, 0, 1, 1])
    neighbours = find_nearest_neighbours(points, points, 3, (groups, groups))
    assert neighbours.tolist() == [[2, 3, 3], [2, 3, 3], [1, 0, 0], [1, 0, 0]]
