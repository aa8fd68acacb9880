"""Teaching set generation, from small shapes up to the size limits. There is no baseline.

The function's time is the best of three. The command reads the vertices from a CSV file and writes
a NearestN buffer; its time includes start-up.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import measure_min_seconds, print_table
from planetree_trainer import teaching_set
from tests.support.command import run_planetree
from tests.support.shapes import L_SHAPE, make_histogram_polygon, make_regular_polygon

RNG = np.random.default_rng(0)
SHAPES = [
    ("hyperplane", RNG.normal(size=(2, 104))),
    ("triangle", make_regular_polygon(3)),
    ("convex", make_regular_polygon(12)),
    ("convex", make_regular_polygon(4096)),
    ("convex", RNG.normal(size=(400, 5))),
    ("rectilinear", np.array(L_SHAPE)),
    ("rectilinear", make_histogram_polygon(range(1, 501), [1] * 500, [1] * 500)),
]


def measure_shape(kind, vertices, directory):
    np.savetxt(directory / "shape.csv", vertices, delimiter=",")
    arguments = ("teaching-set", "shape.csv", "set.wav", "--kind", kind, "--force")
    function_ms = 1e3 * measure_min_seconds(partial(teaching_set, kind, vertices), 3)
    command_seconds = measure_min_seconds(partial(run_planetree, *arguments, cwd=directory), 1)
    input_shape = "{:,} x {}".format(*vertices.shape)
    point_count = len(teaching_set(kind, vertices)[0])
    return kind, input_shape, f"{point_count:,}", f"{function_ms:.2f}", f"{command_seconds:.2f}"


def main():
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            "Teaching sets",
            ["kind", "rows", "points", "function, ms", "command, s"],
            (measure_shape(kind, vertices, Path(directory)) for kind, vertices in SHAPES),
        )


if __name__ == "__main__":
    main()
