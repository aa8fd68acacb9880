"""Reduction of a witness to an irreducible inseparable subset."""

from collections.abc import Callable

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array
from planetree_trainer.separators.solvers.base import Solver, Witness
from planetree_trainer.separators.timer import SearchTimeoutError, SearchTimer

SMALL_WITNESS_ROWS = 400  # a user can inspect a witness of this size, so it gets more time
SMALL_WITNESS_TIMEOUT_SECONDS = 5.0
LARGE_WITNESS_TIMEOUT_SECONDS = 0.3


def reduce_witness(
    points: Float64Array,
    classes: Int64Array,
    create_solver: Callable[[], Solver],
    timer: SearchTimer,
) -> tuple[Int64Array, bool]:
    """Return an inseparable subset of the rows of `points`, and whether it is irreducible.

    Chunks of rows are deleted, halving the chunk size down to 1. A necessary row is also necessary
    in every smaller witness, so one pass over single rows is sufficient.
    """
    rows, chunk_size, start_time = np.arange(len(points)), len(points), timer.elapsed_seconds
    try:
        while chunk_size > 1:
            chunk_size, start = max(min(chunk_size, len(rows) // 2) // 2, 1), 0
            while start < len(rows):
                is_small = len(rows) <= SMALL_WITNESS_ROWS
                timeout = (
                    SMALL_WITNESS_TIMEOUT_SECONDS if is_small else LARGE_WITNESS_TIMEOUT_SECONDS
                )
                timer.deadline = min(timer.time_limit, start_time + timeout)
                timer.check_deadline()
                subset = np.delete(rows, slice(start, start + chunk_size))
                result = None
                if (classes[subset] != classes[subset[:1]]).any():
                    result = create_solver().solve_coreset(points[subset], classes[subset])
                if isinstance(result, Witness):
                    retained = np.sort(result.rows)
                    rows, start = subset[retained], int(np.searchsorted(retained, start))
                else:
                    start += chunk_size
    except SearchTimeoutError, KeyboardInterrupt:
        return rows, False
    return rows, True
