"""Array types and operations that several learners share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401 - its own BLAS library must be loaded before it can be limited
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]

_BATCH_VALUES = 2**18  # this many float32 values fit in a core's cache
_MIN_BATCH_ROWS = 64
_MIN_LOGIT = -30  # keeps subnormal numbers, which are slow, out of later products


class _SharedBlasLimit:
    """The limit is global, so the first of several concurrent contexts sets it for all."""

    def __init__(self) -> None:
        self._lock, self._context_count, self._stack = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._context_count:
                self._stack.enter_context(threadpool_limits(1, "blas"))
            self._context_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._context_count -= 1
            if not self._context_count:
                self._stack.close()


_BLAS_LIMIT = _SharedBlasLimit()


def limit_blas_threads() -> AbstractContextManager[None]:
    """Return a context in which BLAS uses one thread. Several threads may be in it at once.

    More threads gain little at these sizes, compete with a live server and change the rounding.
    """
    return _BLAS_LIMIT


def iterate_batches(row_count: int, values_per_row: int) -> Iterator[slice]:
    """Return slices of `row_count` rows, sized so that a batch's values fit in the cache."""
    batch_size = max(_MIN_BATCH_ROWS, _BATCH_VALUES // values_per_row)
    return (slice(start, start + batch_size) for start in range(0, row_count, batch_size))


def map_batches(function: Callable[[Floats], Any], rows: Floats, values_per_row: int) -> Floats:
    """Return the concatenated results of `function` on each batch of `rows`."""
    batches = iterate_batches(len(rows), values_per_row)
    return np.concatenate([function(rows[batch]) for batch in batches])


def compute_softmax(logits: Floats) -> Floats:
    """Return the softmax along the last axis."""
    values = logits.T.copy()  # numpy reduces a short last axis slowly
    values -= values.max(0)
    np.exp(np.maximum(values, _MIN_LOGIT, out=values), out=values)
    values /= values.sum(0)
    return values.T
