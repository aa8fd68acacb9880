"""Binary search for a cut of a sorted cell whose two sides are feasible with one level fewer.

Every subset of a feasible set is feasible. A witness, which is an infeasible set, therefore
excludes every cut that does not split it, and two witnesses with disjoint ranges exclude the
direction. Cut k divides the cell into the prefix `rows[:k]` and the suffix `rows[k:]`.
"""

from typing import Any

import numpy as np

from planetree_trainer.separators.kernels import Float64Array, Int64Array, inner_kernel

Cell = Any  # one record of CELL_DTYPE
CELL_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "row_count",
            "hint_index",  # a hash of the cell's path in the tree
            "failed_direction_count",
            "is_sorted",
            "min_cut",  # any smaller cut leaves `suffix_witness` in the suffix
            "max_cut",  # any larger cut leaves `prefix_witness` in the prefix
            "prefix_witness",  # an offset into the witness cache, or -1
            "suffix_witness",
            "feasible_prefix_stop",  # rows[:feasible_prefix_stop] is proved feasible
            "feasible_suffix_start",  # rows[feasible_suffix_start:] is proved feasible
            "cut",  # the cut under test
            "probes_suffix",  # the side under test
        )
    ]
)


@inner_kernel
def narrow_cut_range(cell: Cell, offset: int, cache: Int64Array, ranks: Int64Array) -> None:
    """Restrict `cell` to the cuts that split the witness at `offset`, if `cell` contains it."""
    min_rank, max_rank = cell.row_count, -1
    for i in range(offset + 1, offset + 1 + cache[offset]):
        rank = ranks[cache[i]]
        if rank < 0:
            return
        min_rank = rank if rank < min_rank else min_rank
        max_rank = rank if rank > max_rank else max_rank
    if min_rank >= cell.min_cut:
        cell.min_cut, cell.suffix_witness = min_rank + 1, offset
    if max_rank < cell.max_cut:
        cell.max_cut, cell.prefix_witness = max_rank, offset


@inner_kernel
def choose_probe(cell: Cell, keys: Float64Array, has_ties: bool) -> bool:
    """Set the next cut and side to test. Return False if this direction is exhausted."""
    if has_ties:
        while 0 < cell.min_cut < cell.row_count and keys[cell.min_cut] == keys[cell.min_cut - 1]:
            cell.min_cut += 1
        while 0 < cell.max_cut < cell.row_count and keys[cell.max_cut] == keys[cell.max_cut - 1]:
            cell.max_cut -= 1
    if cell.min_cut <= cell.max_cut:
        if not cell.min_cut <= cell.cut <= cell.max_cut:
            cell.cut = (cell.min_cut + cell.max_cut + 1) // 2
            while has_ties and cell.cut < cell.max_cut and keys[cell.cut] == keys[cell.cut - 1]:
                cell.cut += 1
        if cell.cut <= cell.feasible_prefix_stop or cell.cut >= cell.feasible_suffix_start:
            cell.probes_suffix = cell.cut <= cell.feasible_prefix_stop
        return True
    if has_ties:
        return False
    # The direction is infeasible, but witnesses further apart would exclude a larger rotation.
    prefix_slack = cell.max_cut - cell.feasible_prefix_stop
    suffix_slack = cell.feasible_suffix_start - cell.min_cut
    cell.probes_suffix = suffix_slack > prefix_slack
    if cell.probes_suffix:
        cell.cut = cell.feasible_suffix_start - (suffix_slack + 1) // 2
    else:
        cell.cut = cell.feasible_prefix_stop + (prefix_slack + 1) // 2
    return prefix_slack + suffix_slack > 2 * (cell.min_cut - cell.max_cut)


@inner_kernel
def find_widest_gap(keys: Float64Array, min_cut: int, max_cut: int) -> int:
    """Return the cut from `min_cut` to `max_cut` with the largest gap between adjacent `keys`."""
    best_cut = min_cut
    for cut in range(min_cut + 1, max_cut + 1):
        if keys[cut] - keys[cut - 1] > keys[best_cut] - keys[best_cut - 1]:
            best_cut = cut
    return best_cut
