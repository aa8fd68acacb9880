"""Data augmentation: unlabelled samples drawn around and between the training examples."""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.folds import assign_contiguous_blocks
from planetree_rt.core.sampling import group_rows_by_class
from planetree_trainer.learners.array_ops import Floats, Ints
from planetree_trainer.learners.distances import find_nearest_neighbours
from planetree_trainer.learners.row_vectors import add_scaled_row, pad_rows
from planetree_trainer.learners.training_set import TrainingSet

_NEIGHBOUR_COUNT = 8
_SINGLE_TAKE_BLOCKS = 3  # contiguous blocks that substitute for takes in a class with one take
_MIN_DISTANCE = 1e-6
_UNIFORM_PRIORITY = 0.2  # of the mean priority; added so that interior examples are also drawn

_NOISE_SHRINKAGE = 0.6  # of the within-class covariance
_NOISE_SCALE, _SPARSE_NOISE_SCALE = 1.25, 2.0  # factors on the sparsity and on its square
_NOISE_POOL_SIZE = 2048  # a sample's noise is the difference of two of these vectors
# Steps are fractions of the offset to another example.
_MAX_OTHER_CLASS_STEP = 0.5
_SAME_CLASS_STEP_COUNT, _SAME_CLASS_STEP_DEVIATION = 3, 0.3
_MAX_MIXUP_STEP, _SMALL_SET_MAX_MIXUP_STEP = 0.6, 0.3


def draw_samples(
    training_set: TrainingSet, sample_count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return points (sample_count, d) where new examples are plausible, and importance weights.

    The weights have mean 1, and partly correct the oversampling near class boundaries.
    """
    points, classes, counts = training_set.points, training_set.classes, training_set.class_counts
    same_class = _find_same_class_neighbours(training_set)
    other_class = find_nearest_neighbours(points, points, _NEIGHBOUR_COUNT, (classes, classes))
    first_distances, third_distances, other_class_distances = (
        np.linalg.norm(points[rows] - points, axis=1) + _MIN_DISTANCE
        for rows in (same_class[:, 0], same_class[:, 2], other_class[:, 0])
    )
    mean_radius = np.linalg.norm(training_set.residuals, axis=1).mean()
    pair_distance = np.sqrt(2) * mean_radius + _MIN_DISTANCE  # expected within a class
    is_singleton = counts[classes] == 1
    first_distances[is_singleton] = third_distances[is_singleton] = pair_distance
    # The next example of a sparsely sampled class will be far from all the present ones.
    class_sparsities = np.bincount(classes, first_distances) / counts / pair_distance
    sparsities = np.minimum(class_sparsities, 1).astype(np.float32)[classes]
    # Oversample examples near a boundary, and small classes.
    priorities = np.minimum(third_distances / other_class_distances, 1) ** 2
    priorities += _UNIFORM_PRIORITY * priorities.mean()
    frequencies = priorities / np.sqrt(counts[classes])
    rows = rng.choice(len(points), sample_count, p=frequencies / frequencies.sum())
    noise_factor = (
        training_set.compute_whitening(_NOISE_SHRINKAGE, power=0.5).T
        * training_set.within_class_deviations**2
    )
    noise = rng.standard_normal((_NOISE_POOL_SIZE, points.shape[1]), np.float32) @ noise_factor
    basis = pad_rows(np.vstack([points, noise]))
    max_mixup_step = _SMALL_SET_MAX_MIXUP_STEP if training_set.is_small else _MAX_MIXUP_STEP
    neighbours = same_class, other_class
    indices, factors = _draw_terms(rows, *neighbours, sparsities[rows], max_mixup_step, rng)
    samples = np.zeros((sample_count, basis.shape[1]), np.float32)
    _add_terms(basis, indices, factors, samples)
    weights = priorities[rows] ** -0.5
    return samples[:, : points.shape[1]], weights / weights.mean()


def _draw_terms(
    rows: Ints,
    same_class: Ints,
    other_class: Ints,
    sparsities: Floats,
    max_mixup_step: float,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Return the indices and factors (terms, n) of weighted sums that perturb examples `rows`.

    The indices refer to the examples, followed by the noise pool.
    """
    count, example_count = len(rows), len(same_class)

    def draw_uniform(limit: Floats | float) -> Floats:
        return limit * rng.random(count, np.float32)

    def draw_zero_inflated(limit: Floats | float) -> Floats:
        """Return 0 with probability 0.5, and otherwise a uniform value below `limit`."""
        return np.maximum(draw_uniform(2 * limit) - limit, 0)

    def draw_neighbours(neighbours: Ints) -> Ints:
        return neighbours.take(_NEIGHBOUR_COUNT * rows + rng.integers(_NEIGHBOUR_COUNT, size=count))

    terms = [(draw_neighbours(other_class), draw_zero_inflated(_MAX_OTHER_CLASS_STEP))]
    for _ in range(_SAME_CLASS_STEP_COUNT):
        steps = _SAME_CLASS_STEP_DEVIATION * rng.standard_normal(count, np.float32)
        terms.append((draw_neighbours(same_class), steps))
    terms.append((rows, 1 - np.sum([steps for _, steps in terms], 0)))
    max_noise_scales = sparsities * (_NOISE_SCALE + _SPARSE_NOISE_SCALE * sparsities)
    noise_scales = draw_uniform(0.5**0.5 * max_noise_scales)
    for sign in 1, -1:
        noise_rows = example_count + rng.integers(_NOISE_POOL_SIZE, size=count)
        terms.append((noise_rows, sign * noise_scales))
    mixup_steps = draw_zero_inflated(max_mixup_step * sparsities)
    terms = [(indices, factors * (1 - mixup_steps)) for indices, factors in terms]
    terms.append((rng.integers(example_count, size=count), mixup_steps))
    return np.array([term[0] for term in terms]), np.array([term[1] for term in terms], np.float32)


@kernel(refcount=False)
def _add_terms(basis: Floats, indices: Ints, factors: Floats, samples: Floats) -> None:
    """Add `factors[t, i] * basis[indices[t, i]]` to `samples[i]`, for every term t."""
    for sample in range(len(samples)):
        for term in range(len(indices)):
            add_scaled_row(samples, sample, factors[term, sample], basis, indices[term, sample])


def _find_same_class_neighbours(training_set: TrainingSet) -> Ints:
    """Return each example's nearest neighbours in its class, excluding those in its own take."""
    neighbours = np.empty((len(training_set.points), _NEIGHBOUR_COUNT), np.intp)
    for rows in group_rows_by_class(training_set.classes):
        takes = rows if training_set.takes is None else training_set.takes[rows]
        if np.ptp(takes) == 0:
            takes = assign_contiguous_blocks(len(rows), _SINGLE_TAKE_BLOCKS)
        points = training_set.points[rows]
        indices = find_nearest_neighbours(points, points, _NEIGHBOUR_COUNT, (takes, takes))
        neighbours[rows] = rows[indices]
    return neighbours
