"""A cache of witnesses, which recur across adjacent cells, directions and coresets.

Each level has one integer array: its end offset, its witness count, and then each witness as a size
followed by its rows. A witness is identified by the offset of its size.
"""

import numpy as np

from planetree_trainer.separators.kernels import BoolArray, Int64Array, inner_kernel
from planetree_trainer.separators.solvers.bisection import Cell, narrow_cut_range

_END_OFFSET, _WITNESS_COUNT, _HEADER_SIZE = range(3)
MAX_CACHED_WITNESSES = 1024  # every direction scans the whole cache
_BASE_CAPACITY = 50_000  # integers, in addition to three witnesses of maximum size


def resize_caches(previous_caches: Int64Array | None, point_count: int, depth: int) -> Int64Array:
    """Return one cache per level, sized for `point_count` and filled from `previous_caches`."""
    capacity = 3 * point_count + _BASE_CAPACITY if depth > 2 else 0
    caches = np.empty((depth + 1, _HEADER_SIZE + capacity), np.int64)
    caches[:, _END_OFFSET], caches[:, _WITNESS_COUNT] = _HEADER_SIZE, 0
    if previous_caches is not None:
        for cache, previous in zip(caches, previous_caches, strict=False):
            cache[: previous[_END_OFFSET]] = previous[: previous[_END_OFFSET]]
    return caches


@inner_kernel
def apply_cached_witnesses(
    cell: Cell, rows: Int64Array, ranks: Int64Array, cache: Int64Array
) -> None:
    """Reset `ranks` and the cut range of `cell` for a new direction, then narrow it by `cache`."""
    for i in range(cell.row_count):
        ranks[rows[i]] = i
    cell.min_cut = cell.feasible_prefix_stop = 0
    cell.max_cut = cell.feasible_suffix_start = cell.row_count
    cell.prefix_witness = cell.suffix_witness = -1
    offset = np.int64(_HEADER_SIZE)
    while offset < cache[_END_OFFSET]:
        if ranks[cache[offset + 1]] >= 0 and ranks[cache[offset + cache[offset]]] >= 0:
            narrow_cut_range(cell, offset, cache, ranks)
        offset += 1 + cache[offset]


@inner_kernel
def add_witness(cell: Cell, rows: Int64Array, in_witness: BoolArray, cache: Int64Array) -> int:
    """Append the `rows` marked in `in_witness` to `cache`, and return the witness's offset.

    A full cache first evicts every witness except the two that `cell` references.
    """
    is_full = cache[_WITNESS_COUNT] >= MAX_CACHED_WITNESSES
    if is_full or cache[_END_OFFSET] + len(rows) >= len(cache):
        offset = end = np.int64(_HEADER_SIZE)
        prefix_witness, suffix_witness = cell.prefix_witness, cell.suffix_witness
        while offset < cache[_END_OFFSET]:
            length = 1 + cache[offset]
            if (offset == prefix_witness) | (offset == suffix_witness):
                cell.prefix_witness = end if offset == prefix_witness else cell.prefix_witness
                cell.suffix_witness = end if offset == suffix_witness else cell.suffix_witness
                for i in range(length):
                    cache[end + i] = cache[offset + i]
                end += length
            offset += length
        cache[_END_OFFSET], cache[_WITNESS_COUNT] = end, 0
    offset, size = cache[_END_OFFSET], 0
    for i in range(len(rows)):
        if in_witness[rows[i]]:
            size += 1
            cache[offset + size] = rows[i]
    cache[offset], cache[_END_OFFSET] = size, offset + 1 + size
    cache[_WITNESS_COUNT] += 1
    return offset
