"""Exact nearest-neighbour and radius queries in any metric space."""

import math
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.core.neighbours.brute_force import BruteForceIndex
from planetree_rt.core.neighbours.build import build_vp_tree
from planetree_rt.core.neighbours.distances import EUCLIDEAN, Doubles, Indices
from planetree_rt.core.neighbours.search import search_batch
from planetree_rt.core.neighbours.spaces import Metric, create_space

_PROBE_QUERY_COUNT = 20  # queries that measure pruning; a smaller batch always uses the tree
_MIN_BRUTE_FORCE_VALUES = 2**14  # smaller data always uses the tree
_CPU_CACHE_VALUES = 2**19  # above this size, tree search is memory-bound
_DISTANCES_PER_RESULT = 10  # exact distances that brute force computes per neighbour
_RESULT_BUFFER_SIZE = 2**20  # neighbours per kernel call


class VPTree:
    """A vantage-point tree. It is immutable, so threads may share it.

    `metric` is "euclidean", "manhattan", "chebyshev" or "angular" (radians) for `items` (n, D);
    "edit" for strings or other sequences; or a callable on any two items, which must be symmetric
    and obey the triangle inequality.
    """

    def __init__(self, items: Any, metric: Metric = "euclidean") -> None:
        self.metric = metric
        self._space = space = create_space(metric)
        prepared_items = space.prepare_items(items)
        self._order = np.random.default_rng(0).permutation(len(prepared_items))
        self._shells = np.zeros((len(prepared_items), 4))
        shuffled, order = (
            space.reorder_items(prepared_items, self._order),
            np.arange(len(prepared_items)),
        )
        space.resolve_kernel(build_vp_tree)(
            space.metric, shuffled, order, self._shells, 0, len(prepared_items), space.leaf_size
        )
        del shuffled
        self._order = self._order[order]
        self._items = space.reorder_items(prepared_items, self._order)

    def __len__(self) -> int:
        return len(self._order)

    def query(self, queries: Any, k: int = 1) -> tuple[Doubles, Indices]:
        """Return distances and indices (len(queries), k) of the `k` nearest items, nearest first.

        Past the last item, distances are infinite and indices are -1.
        """
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k is {k!r}; expected an integer, 1 or more")
        prepared_queries = self._space.prepare_queries(queries)
        max_count = min(int(k), len(self))
        distances, indices, _ = self._search_all(prepared_queries, max_count, math.inf)
        distances, indices = (
            distances.reshape(len(prepared_queries), max_count),
            indices.reshape(len(prepared_queries), max_count),
        )
        if max_count == k:
            return distances, indices
        padding = ((0, 0), (0, k - max_count))
        return (
            np.pad(distances, padding, constant_values=np.inf),
            np.pad(indices, padding, constant_values=-1),
        )

    def query_radius(self, queries: Any, radius: float) -> tuple[list[Doubles], list[Indices]]:
        """Return distances and indices of all items within `radius`: a sorted array per query."""
        if not isinstance(radius, Real) or not radius >= 0:
            raise InputError(f"radius is {radius!r}; expected a number, zero or more")
        max_distance = math.nextafter(self._space.to_internal_distance(float(radius)), math.inf)
        distances, indices, ends = self._search_all(
            self._space.prepare_queries(queries), len(self), max_distance
        )
        slices = list(map(slice, [0, *ends.tolist()], ends.tolist(), strict=False))
        return [distances[result_slice] for result_slice in slices], [
            indices[result_slice] for result_slice in slices
        ]

    def _search_all(
        self, queries: Any, max_count: int, max_distance: float
    ) -> tuple[Doubles, Indices, Indices]:
        """Return concatenated distances and indices, and the end offset of each query's results."""
        space, query_count = self._space, len(queries)
        ends = np.zeros(query_count, np.int64)
        if not max_count or not query_count:
            return np.empty(0), np.empty(0, np.int64), ends
        buffer_size = min(max_count * query_count, max_count + _RESULT_BUFFER_SIZE)
        distances, positions = np.empty(buffer_size), np.empty(buffer_size, np.int64)
        tree = (space.metric, self._items, self._shells, space.leaf_size, space.tolerance)
        allows_brute_force = (
            space.metric == EUCLIDEAN
            and query_count >= _PROBE_QUERY_COUNT
            and self._items.size >= _MIN_BRUTE_FORCE_VALUES
        )
        uses_brute_force = False
        chunks, start, result_count, distance_count = [], 0, 0, 0
        while start < query_count:
            is_probing = allows_brute_force and not uses_brute_force and start < _PROBE_QUERY_COUNT
            batch = queries[start : 4 * start + 1 if is_probing else query_count]
            arguments = (batch, max_count, max_distance, distances, positions, ends[start:])
            if uses_brute_force:
                completed_count = self._brute_force_index.search_batch(*arguments)
            else:
                completed_count, cost = space.resolve_kernel(search_batch)(*tree, *arguments)
                distance_count += cost
            chunk_size = ends[start + completed_count - 1]
            chunks.append((distances[:chunk_size].copy(), self._order[positions[:chunk_size]]))
            if result_count:
                ends[start : start + completed_count] += result_count
            start, result_count = start + completed_count, result_count + chunk_size
            if is_probing:
                uses_brute_force = (
                    distance_count
                    > self._brute_force_cost * max(start, 3) + _DISTANCES_PER_RESULT * result_count
                )
        all_distances, indices = (
            map(np.concatenate, zip(*chunks, strict=True)) if chunks[1:] else chunks[0]
        )
        return space.to_external_distances(all_distances), indices, ends

    @property
    def _brute_force_cost(self) -> float:
        """The cost of one brute-force query, in units of one distance in the tree search."""
        return len(self) * (0.2 if self._items.size < _CPU_CACHE_VALUES else 0.08)

    @cached_property
    def _brute_force_index(self) -> BruteForceIndex:
        return BruteForceIndex(self._items)

    def __repr__(self) -> str:
        return f"<VPTree: {len(self):,} items, metric {self.metric!r}>"
