import os
import subprocess
import sys

import pytest

CALLEE = """
from planetree_rt.common.jit import kernel

@kernel
def get_size():
    return {}
"""
CALLER = """
{statement}
from planetree_rt.common.compilation import compilation_tracker
from planetree_rt.common.jit import kernel

@kernel
def call_callee():
    return {name}()

{name}  # resolves a lazy import, which a kernel cannot do
print(call_callee(), compilation_tracker.elapsed_seconds > 0)
"""


def create_package(directory, statement, name):
    package = directory / "planetree_sample"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "indirect.py").write_text("from planetree_sample.callee import get_size\n")
    (package / "caller.py").write_text(CALLER.format(statement=statement, name=name))
    (package / "callee.py").write_text(CALLEE.format(1))
    return package


def run_caller(directory, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.run(
        [sys.executable, "-B", "-m", "planetree_sample.caller"],
        cwd=directory,
        env=environment | variables,
        capture_output=True,
        text=True,
        check=True,
    )


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("from planetree_sample.callee import get_size", "get_size"),
        ("from planetree_sample.indirect import get_size", "get_size"),
        ("lazy from planetree_sample.callee import get_size", "get_size"),
        ("from .callee import get_size", "get_size"),
        ("from . import callee", "callee.get_size"),
        ("from planetree_sample import (  # (comment)\n    callee as alias,\n)", "alias.get_size"),
        ("import os, planetree_sample.callee", "planetree_sample.callee.get_size"),
        ("if True:\n    import planetree_sample.callee as alias", "alias.get_size"),
    ],
)
def test_editing_imported_kernel_expires_caller(tmp_path, statement, name):
    package = create_package(tmp_path, statement, name)
    assert run_caller(tmp_path).stdout.split() == ["1", "True"]
    (package / "callee.py").write_text(CALLEE.format(22))
    assert run_caller(tmp_path).stdout.split() == ["22", "True"]


def test_cache_is_reused_after_editing_unrelated_module(tmp_path):
    package = create_package(tmp_path, "from .callee import get_size", "get_size")
    run_caller(tmp_path)
    (package / "indirect.py").write_text("SIZE = 2\n")
    assert run_caller(tmp_path).stdout.split() == ["1", "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="redirects the cache with XDG_CACHE_HOME")
def test_unwritable_package_falls_back_to_user_cache_then_warns(tmp_path):
    package = create_package(tmp_path, "from .callee import get_size", "get_size")
    (blocker := package / "__pycache__").touch()  # unlike permissions, a file also blocks root
    user_cache = str(tmp_path / "cache")
    assert run_caller(tmp_path, XDG_CACHE_HOME=user_cache).stderr == ""
    assert run_caller(tmp_path, XDG_CACHE_HOME=user_cache).stdout.split() == ["1", "False"]

    result = run_caller(tmp_path, XDG_CACHE_HOME=str(blocker))
    assert result.stdout.split() == ["1", "True"]
    assert result.stderr.count("Set NUMBA_CACHE_DIR to a writable directory") == 1
