"""Detection of rows that duplicate an earlier point."""

import numpy as np
from numpy.typing import NDArray

from planetree_trainer.separators.kernels import Float32Array, Int64Array, entry_kernel

UInt32Array = NDArray[np.uint32]

_FILTER_BITS = 18  # the high bits of a hash that index the collision filter
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # from xorshift64*


def find_duplicates(points: Float32Array) -> tuple[Int64Array, Int64Array]:
    """Return the duplicate rows, and for each the first row with the same point.

    Sorting the hashes eliminates most rows without the cache misses of a full hash table.
    """
    hashes = np.empty(len(points), np.uint32)
    _hash_rows(points, points.view(np.uint32), hashes)
    sorted_hashes, shift = np.sort(hashes), 32 - _FILTER_BITS
    has_collision = np.zeros(2**_FILTER_BITS, bool)
    has_collision[sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]] >> shift] = True
    rows = np.flatnonzero(has_collision.take(hashes >> shift))
    table, first_rows = np.full(2 << len(rows).bit_length(), -1), np.empty_like(rows)
    _find_first_rows(points, hashes, rows, table, first_rows)
    return rows[first_rows != rows], first_rows[first_rows != rows]


@entry_kernel
def _hash_rows(points: Float32Array, bits: UInt32Array, hashes: UInt32Array) -> None:
    for row in range(len(points)):
        state = 0
        for i in range(points.shape[1]):
            state += bits[row, i] * (points[row, i] != 0)  # -0.0 must hash like 0.0
            state *= _HASH_MULTIPLIER
            state ^= state >> 32
        hashes[row] = state


@entry_kernel
def _find_first_rows(
    points: Float32Array,
    hashes: UInt32Array,
    rows: Int64Array,
    table: Int64Array,
    first_rows: Int64Array,
) -> None:
    """Fill `first_rows` by inserting `rows` into `table`, a hash table with linear probing."""
    for k in range(len(rows)):
        row = first_row = rows[k]
        slot = hashes[row] & (len(table) - 1)
        while table[slot] >= 0 and first_row == row:
            first_row = table[slot]
            for i in range(points.shape[1]):
                if points[first_row, i] != points[row, i]:
                    first_row, slot = row, (slot + 1) & (len(table) - 1)
                    break
        table[slot] = first_rows[k] = first_row
