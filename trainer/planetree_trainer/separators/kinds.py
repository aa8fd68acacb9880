"""The kinds of separator. `--help` imports this module, so it must not import numpy."""

from typing import NamedTuple

from planetree_rt.common.limits import MAX_CLASSES, MAX_DEPTH, MAX_EXAMPLES


class SeparatorKind(NamedTuple):
    noun: str  # its name in messages
    max_size: int  # in levels, lines or edges
    max_labels: int
    alternative: str | None = None  # a more general kind, suggested for inseparable input
    unit: str | None = None  # of the reported size; None if the kind only decides separability
    is_planar: bool = True  # requires exactly 2 dimensions


KIND_BY_NAME = {
    "line": SeparatorKind("line", 1, 2, "two-level", is_planar=False),
    "strip": SeparatorKind("strip", 2, 2, "wedge"),
    "wedge": SeparatorKind("wedge", 2, 2, "zigzag"),
    "double-wedge": SeparatorKind("double wedge", 2, 2, "two-level"),
    "three-parallel": SeparatorKind("set of three parallel lines", 3, 4, "min-parallel"),
    "min-parallel": SeparatorKind("set of parallel lines", MAX_EXAMPLES, MAX_CLASSES, unit="line"),
    "convex-polygon": SeparatorKind("convex polygon", MAX_EXAMPLES, 2, "min-levels", unit="edge"),
    "zigzag": SeparatorKind("zigzag", 2, 2, "two-level"),
    "monotone-chain": SeparatorKind("pair of zigzags joined by a line", 3, 2, "min-levels"),
    "two-level": SeparatorKind("2-level tree", 2, 4, "min-levels", is_planar=False),
    "ham-sandwich": SeparatorKind("ham-sandwich tree", MAX_DEPTH, MAX_CLASSES, unit="level"),
    "min-levels": SeparatorKind("tree", MAX_DEPTH, MAX_CLASSES, unit="level", is_planar=False),
    "axis-two-level": SeparatorKind(
        "2-level axis-parallel tree", 2, 4, "axis-three-level", is_planar=False
    ),
    "axis-three-level": SeparatorKind(
        "3-level axis-parallel tree", 3, 8, "axis-min-levels", is_planar=False
    ),
    "axis-crossing": SeparatorKind("cross of axis-parallel lines", 2, 4, "axis-two-level"),
    "axis-min-levels": SeparatorKind(
        "axis-parallel tree", MAX_DEPTH, MAX_CLASSES, "min-levels", unit="level", is_planar=False
    ),
    "one-direction": SeparatorKind(
        "tree on a single feature",
        MAX_DEPTH,
        MAX_CLASSES,
        "axis-min-levels",
        unit="level",
        is_planar=False,
    ),
}
KINDS = tuple(KIND_BY_NAME)
