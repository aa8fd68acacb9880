"""The exact orientation predicate, on which every decision in the plane is based."""

from planetree_trainer.separators.kernels import Float64Array, inner_kernel

RELATIVE_ERROR_BOUND = 2.0**-50  # a conservative bound for a float64 cross product
TINY = 1e-300  # keeps a divisor or an error bound positive


@inner_kernel
def _add_exactly(a: float, b: float) -> tuple[float, float]:
    """Return the rounding error of `a + b`, and the rounded sum (Knuth's TwoSum)."""
    total = a + b
    b_virtual = total - a
    return (a - (total - b_virtual)) + (b - b_virtual), total


@inner_kernel
def _compute_exact_cross(
    ax: float, ay: float, bx: float, by: float, cx: float, cy: float, dx: float, dy: float
) -> float:
    """Expand the cross product into eight exact terms, and add exactly until one dominates."""
    s, t, u, v = bx * dy, -bx * cy, -ax * dy, ax * cy
    w, x, y, z = -by * dx, by * cx, ay * dx, -ay * cx
    while True:
        s, t = _add_exactly(s, t)
        t, u = _add_exactly(t, u)
        u, v = _add_exactly(u, v)
        v, w = _add_exactly(v, w)
        w, x = _add_exactly(w, x)
        x, y = _add_exactly(x, y)
        y, z = _add_exactly(y, z)
        if abs(z) >= 2 * (abs(s) + abs(t) + abs(u) + abs(v) + abs(w) + abs(x) + abs(y)):
            return z


@inner_kernel
def compute_cross(
    ax: float, ay: float, bx: float, by: float, cx: float, cy: float, dx: float, dy: float
) -> float:
    """Return a value with the exact sign of (b - a) x (d - c): positive if anticlockwise."""
    first, second = (bx - ax) * (dy - cy), (by - ay) * (dx - cx)
    if abs(first - second) >= RELATIVE_ERROR_BOUND * (abs(first) + abs(second)):
        return first - second
    return _compute_exact_cross(ax, ay, bx, by, cx, cy, dx, dy)


@inner_kernel
def compute_orientation(points: Float64Array, a: int, b: int, c: int, d: int) -> float:
    """Return `compute_cross` for the rows `a`, `b`, `c` and `d` of `points`."""
    ax, ay, bx, by = points[a, 0], points[a, 1], points[b, 0], points[b, 1]
    return compute_cross(ax, ay, bx, by, points[c, 0], points[c, 1], points[d, 0], points[d, 1])
