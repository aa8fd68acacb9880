"""The learner's compiled loops, mainly L-BFGS on the loss of one sigmoid split.

Sums may be reassociated here, because only the traversal of the final model must match the UGen.
"""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_trainer.learners.array_ops import Floats, Ints

FASTMATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "nnan", "ninf"}
INTERNAL_OPTIONS = {"fastmath": FASTMATH_FLAGS, "python_callable": False}
_LEAF_OPTIONS = INTERNAL_OPTIONS | {"refcount": False}  # for kernels that allocate nothing

_MAX_EXPONENT = 20  # also keeps subnormal numbers, which are slow, out of the results
_SIDE_SMOOTHING, _GROUP_SMOOTHING = 1e-3, 1e-6  # added to weights, to keep logarithms finite

_HISTORY_SIZE = 6  # L-BFGS correction pairs
_INITIAL_STEP_LENGTH = 0.5
_MAX_BACKTRACKS, _BACKTRACK_FACTOR = 6, 0.3
_MIN_CURVATURE = 1e-9
_RELATIVE_TOLERANCE = 1e-4  # a smaller relative decrease of the loss ends the optimisation
_MIN_UPDATES = 4  # before the tolerance applies


@kernel(**_LEAF_OPTIONS)
def approximate_negative_exp(x: np.float32) -> np.float32:
    """Return exp(-x) as a Padé approximant to the 16th power. Calling exp would not vectorise."""
    x = min(max(x, np.float32(-_MAX_EXPONENT)), np.float32(_MAX_EXPONENT))
    # With y = x / 16, these are 1 + y^2 / 12 and y / 2.
    even, odd = np.float32(1) + x * x * np.float32(1 / 3072), x * np.float32(1 / 32)
    value = (even - odd) / (even + odd)
    value *= value
    value *= value
    value *= value
    return value * value


@kernel(fastmath=FASTMATH_FLAGS)
def apply_radial_kernel(values: Floats, is_laplacian: bool, gamma: np.float32) -> None:
    """Replace the squared distances `values` (n,) by Laplacian or Gaussian kernel values."""
    for i in range(values.size):
        square = max(values[i], np.float32(0))
        values[i] = approximate_negative_exp(gamma * (np.sqrt(square) if is_laplacian else square))


@kernel(**_LEAF_OPTIONS)
def compute_dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel(**_LEAF_OPTIONS)
def add_scaled(output: Floats, factor: np.float32, values: Floats) -> None:
    for i in range(output.size):
        output[i] += factor * values[i]


@kernel(**_LEAF_OPTIONS)
def _compute_split_loss(
    columns: Floats,
    weights: Floats,
    group_starts: Ints,
    is_routing: bool,
    ridge: float,
    plane: Floats,
    gradient: Floats,
    buffer: Floats,
) -> float:
    """Return the loss of `plane`, and write its `gradient`.

    `buffer` (n,) holds each point's logit, then its left probability, then its loss derivative.
    """
    one = np.float32(1)
    bias_index = plane.size - 1
    blocked_count = bias_index - bias_index % 4  # four columns share each access to `buffer`
    for i in range(buffer.size):
        buffer[i] = plane[bias_index]
    for j in range(0, blocked_count, 4):
        a, b, c, d = plane[j], plane[j + 1], plane[j + 2], plane[j + 3]
        first, second, third, fourth = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        for i in range(buffer.size):
            buffer[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]
    for j in range(blocked_count, bias_index):
        add_scaled(buffer, plane[j], columns[j])
    for i in range(buffer.size):
        buffer[i] = one / (one + approximate_negative_exp(buffer[i]))

    total_left = total_right = np.float32(_SIDE_SMOOTHING)
    for i in range(buffer.size):
        total_left += weights[i] * buffer[i]
        total_right += weights[i] * (one - buffer[i])
    loss = 0.0
    for group in range(group_starts.size - 1):
        start, stop = group_starts[group], group_starts[group + 1]
        probabilities, group_weights = buffer[start:stop], weights[start:stop]
        group_left = group_right = np.float32(_GROUP_SMOOTHING)
        for i in range(probabilities.size):
            group_left += group_weights[i] * probabilities[i]
            group_right += group_weights[i] * (one - probabilities[i])
        if is_routing:
            left_cost, right_cost = 2.0 * group, 2.0 - 2.0 * group
        else:
            left_cost = np.log(total_left / group_left)
            right_cost = np.log(total_right / group_right)
        loss += float(group_left * left_cost + group_right * right_cost)
        derivative = np.float32(left_cost - right_cost)
        for i in range(probabilities.size):
            probabilities[i] *= (one - probabilities[i]) * group_weights[i] * derivative

    for j in range(0, blocked_count, 4):
        a = b = c = d = np.float32(0)
        first, second, third, fourth = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        for i in range(buffer.size):
            a += first[i] * buffer[i]
            b += second[i] * buffer[i]
            c += third[i] * buffer[i]
            d += fourth[i] * buffer[i]
        gradient[j], gradient[j + 1], gradient[j + 2], gradient[j + 3] = a, b, c, d
    for j in range(blocked_count, plane.size):
        gradient[j] = compute_dot(columns[j], buffer)
    for j in range(bias_index):  # the bias is not penalised
        gradient[j] += ridge * plane[j]
        loss += 0.5 * ridge * plane[j] * plane[j]
    return loss


@kernel(**INTERNAL_OPTIONS)
def minimise_split_loss(
    columns: Floats,
    weights: Floats,
    group_starts: Ints,
    is_routing: bool,
    ridge: float,
    max_iterations: int,
    plane: Floats,
) -> float:
    """Optimise `plane` (d+1,) in place by L-BFGS, and return its loss.

    `columns` is (d+1, n) and ends in a row of ones. Group k is the points from `group_starts[k]`
    to `group_starts[k+1]`. The loss is the weighted entropy of the groups on each side or, if
    `is_routing`, the weight of group 0 that branches right and of group 1 that branches left.
    """
    workspace = np.empty((4 + 2 * _HISTORY_SIZE, plane.size), np.float32)
    buffer = np.empty(weights.size, np.float32)
    gradient, next_gradient = workspace[0], workspace[1]
    direction, next_plane = workspace[2], workspace[3]
    plane_deltas, gradient_deltas = workspace[4 : 4 + _HISTORY_SIZE], workspace[4 + _HISTORY_SIZE :]
    alphas = np.empty(_HISTORY_SIZE, np.float32)
    loss = _compute_split_loss(
        columns, weights, group_starts, is_routing, ridge, plane, gradient, buffer
    )
    scale = np.float32(_INITIAL_STEP_LENGTH / np.sqrt(compute_dot(gradient, gradient) + 1e-12))
    update_count = 0
    for _ in range(max_iterations):
        # The two-loop recursion.
        for j in range(plane.size):
            direction[j] = gradient[j]
        oldest_update = max(0, update_count - _HISTORY_SIZE)
        for update in range(update_count - 1, oldest_update - 1, -1):
            slot = update % _HISTORY_SIZE
            alphas[slot] = compute_dot(plane_deltas[slot], direction)
            add_scaled(direction, -alphas[slot], gradient_deltas[slot])
        for j in range(plane.size):
            direction[j] *= scale
        for update in range(oldest_update, update_count):
            slot = update % _HISTORY_SIZE
            beta = compute_dot(gradient_deltas[slot], direction)
            add_scaled(direction, alphas[slot] - beta, plane_deltas[slot])

        step_size, next_loss = 1.0, loss
        for _ in range(_MAX_BACKTRACKS):
            for j in range(plane.size):
                next_plane[j] = plane[j] - step_size * direction[j]
            next_loss = _compute_split_loss(
                columns, weights, group_starts, is_routing, ridge, next_plane, next_gradient, buffer
            )
            if next_loss < loss:
                break
            step_size *= _BACKTRACK_FACTOR
        if not next_loss < loss:
            break

        curvature = squared_delta = 0.0
        for j in range(plane.size):
            curvature += (next_plane[j] - plane[j]) * (next_gradient[j] - gradient[j])
            squared_delta += (next_gradient[j] - gradient[j]) ** 2
        if curvature > _MIN_CURVATURE:
            # Pairs are scaled to unit curvature, so the recursion needs no division.
            slot = update_count % _HISTORY_SIZE
            for j in range(plane.size):
                plane_deltas[slot, j] = (next_plane[j] - plane[j]) / np.sqrt(curvature)
                gradient_deltas[slot, j] = (next_gradient[j] - gradient[j]) / np.sqrt(curvature)
            scale = np.float32(curvature / squared_delta)
            update_count += 1
        else:
            scale *= np.float32(2)
        for j in range(plane.size):
            plane[j], gradient[j] = next_plane[j], next_gradient[j]
        decrease, loss = loss - next_loss, next_loss
        if decrease < _RELATIVE_TOLERANCE * loss and update_count >= _MIN_UPDATES:
            break
    return loss
