"""The plane of a hold, which accepts a still window within a radius of a recorded pose."""

import numpy as np

from planetree_rt.core.gestures.arrays import (
    DESCRIPTOR_COUNT,
    DISPLACEMENT_DESCRIPTOR,
    GAIN_DESCRIPTOR,
    POSE_DESCRIPTOR,
)
from planetree_trainer.gestures.preparation import GestureClass
from planetree_trainer.gestures.signals import Doubles

_MIN_RADIUS = 0.6
_SPREAD_FACTOR = 2.5  # times the typical distance between a recording and its nearest neighbour
_REST_FACTOR = 0.6  # times the typical distance to the poses at which other gestures start and end
_POSE_WEIGHT, _GAIN_WEIGHT, _DISPLACEMENT_WEIGHT = 3.0, 5.0, 2.0  # in log odds


def compute_hold_weights(hold: GestureClass, moving_classes: list[GestureClass]) -> Doubles:
    """Return the descriptors' weights, then the intercept.

    The radius excludes the poses in which the performer rests between the moving gestures.
    """
    poses = np.array([path.mean(axis=0) for path in hold.paths])
    radius = _MIN_RADIUS
    if len(poses) > 1:
        neighbour_distances = np.sort(_compute_distances(poses, poses))[:, 1]
        radius = max(radius, _SPREAD_FACTOR * float(np.median(neighbour_distances)))
    rest_poses = [path[i] for each in moving_classes for path in each.paths for i in (0, -1)]
    if rest_poses:
        rest_distances = _compute_distances(np.array(rest_poses), poses).min(axis=1)
        radius = min(radius, _REST_FACTOR * float(np.quantile(rest_distances, 0.25)))
    weights = np.zeros(DESCRIPTOR_COUNT + 1)
    weights[POSE_DESCRIPTOR] = -_POSE_WEIGHT
    weights[GAIN_DESCRIPTOR] = -_GAIN_WEIGHT
    weights[DISPLACEMENT_DESCRIPTOR] = -_DISPLACEMENT_WEIGHT
    weights[-1] = _POSE_WEIGHT * np.log(max(radius, 1e-3))
    return weights


def _compute_distances(first: Doubles, second: Doubles) -> Doubles:
    return np.linalg.norm(first[:, None] - second, axis=2)
