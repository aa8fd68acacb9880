"""Maximum-margin oblique planes for the nodes of a tree."""

from planetree_trainer.separators.geometry.margin import (
    CORRAL_SIZE,
    IS_FINISHED,
    ITERATION_COUNT,
    WolfeState,
    create_wolfe_state,
    find_support_pair,
    improve_normal,
)
from planetree_trainer.separators.kernels import (
    WORK_PER_CALL,
    Float64Array,
    Int64Array,
    entry_kernel,
)
from planetree_trainer.separators.timer import SearchTimer
from planetree_trainer.separators.trees.partition import PartitionTree

_COORDINATES_PER_CALL = 50 * WORK_PER_CALL  # a multiply-add is much cheaper than a point visit
_PASSES_PER_CORRAL_ROW = 8  # the approximate cost of updating the QR factorisation


def fit_planes(tree: PartitionTree, timer: SearchTimer, parallel: bool = False) -> WolfeState:
    """Fit each node's maximum-margin plane in place, and return the last node's state.

    With `parallel`, all nodes share the normal that maximises the minimum margin.
    """
    state, node = create_wolfe_state(tree.points), 0
    group_size = len(tree.spans) if parallel else 1
    while True:
        node = _fit_nodes(
            node, group_size, tree.points, tree.spans, state, tree.planes, tree.margins
        )
        if node == len(tree.spans):
            return state
        timer.check_deadline()


@entry_kernel
def _fit_nodes(
    node: int,
    group_size: int,
    points: Float64Array,
    spans: Int64Array,
    state: WolfeState,
    planes: Float64Array,
    margins: Float64Array,
) -> int:
    """Fit groups of nodes from `node` within the work limit. Return the node to resume at."""
    status, normal, dimensions = state.status, state.normal, points.shape[1]
    work = 0
    while node < len(spans) and work < _COORDINATES_PER_CALL:
        if status[IS_FINISHED]:
            status[CORRAL_SIZE] = status[ITERATION_COUNT] = 0
        improve_normal(points, spans[node : node + group_size], state)
        point_count = spans[node, 2] - spans[node, 0]
        work += (point_count + _PASSES_PER_CORRAL_ROW * status[CORRAL_SIZE]) * dimensions
        if status[IS_FINISHED]:
            for _ in range(group_size):
                left, right, gap = find_support_pair(points, spans[node], normal)
                for i in range(dimensions):
                    planes[node, i] = (points[left, i] + points[right, i]) / 2
                    planes[node, dimensions + i] = normal[i]
                margins[node] = gap / 2
                node += 1
    return node
