import os
import re
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding as llvm
from numba import types

import planetree_rt as pt
from planetree_rt.common.jit import kernel
from planetree_rt.core.traversal_simd import descend_level
from tests.support.shared import REPOSITORY_ROOT, import_shared_module
from tests.support.trees import (
    GRID_PATHS,
    GRID_POINTS,
    GRID_TREE,
    make_random_frames,
    sample_edge_case_points,
)


def classify_with_ugen(*arguments):
    return (
        import_shared_module("supercollider", "ugen_oracle").classify_with_ugen(*arguments).tolist()
    )


@pytest.mark.needs("shared", "scsynth")
@pytest.mark.parametrize("dimensions", [*range(1, 18), 23, 104, 511])
def test_paths_match_real_ugen(dimensions):
    rng = np.random.default_rng(dimensions)
    frames = make_random_frames(rng, dimensions, depth=6, early_leaves=0.2)
    points, tree = sample_edge_case_points(rng, frames, 3001), pt.PlaneTree(frames)
    expected = classify_with_ugen(frames, points)
    assert tree.classify(points).tolist() == expected
    assert [tree.classify(point) for point in points] == expected
    assert [pt.classify(point, frames) for point in points] == expected


@pytest.mark.needs("shared", "scsynth")
def test_gates_and_leaf_flags_match_real_ugen():
    rng = np.random.default_rng(0)
    frames = make_random_frames(rng, 3, depth=6)
    frames[1:31, -2:] = rng.choice([0, 0, -0.0, 1e-40, 0.5, -1, np.nan], (30, 2))
    points = sample_edge_case_points(rng, frames, 2000)
    gates = np.r_[0, rng.choice([0, -1, np.nan, 1e-40, 0.001, 1], 1999)]
    assert pt.PlaneTree(frames).classify(points, gates).tolist() == classify_with_ugen(
        frames, points, gates
    )
    assert [pt.classify(point, frames) for point in points] == classify_with_ugen(frames, points)
    assert classify_with_ugen(GRID_TREE, GRID_POINTS) == GRID_PATHS


def test_generic_cpu_target_gives_same_paths(tmp_path):
    script = """if True:
        import numpy as np, planetree_rt as pt
        from tests.support import trees
        for dimensions in range(1, 25):
            frames = trees.make_random_frames(rng := np.random.default_rng(0), dimensions, 5, 0.2)
            points = trees.sample_edge_case_points(rng, frames, 999)
            expected = trees.compute_reference_paths(frames, points)
            assert (pt.PlaneTree(frames).classify(points) == expected).all()
    """
    baseline = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", script], cwd=REPOSITORY_ROOT, env=os.environ | baseline, check=True
    )


def test_arm_assembly_is_vectorised_without_fused_multiply_add():
    uncached = kernel(descend_level.py_func, cache=False, python_callable=False, refcount=False)
    table, indices = types.float32[:, ::1], types.int64[::1]
    signature = (table, types.int32[:, ::1], table, indices, indices, types.int64)
    uncached.compile(signature)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly(uncached.inspect_llvm(signature))
    arm = llvm.Target.from_triple("arm64-apple-darwin").create_target_machine("apple-m1")
    module.triple, module.data_layout = arm.triple, str(arm.target_data)
    assembly = arm.emit_assembly(module)
    assert "fmul.4s" in assembly
    assert not re.search(r"\b(fml[as]|fn?madd|fn?msub)", assembly)
