import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support.shared import REPOSITORY_ROOT, SHARED_DIRECTORY

pytest_plugins = ["tests.support.fixtures"]

# No deadline, because the first call of a kernel compiles it.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    """Skip a test if a requirement in its `needs` marker is missing."""
    for mark in item.iter_markers("needs"):
        for requirement in mark.args:
            if requirement == "shared":
                if not SHARED_DIRECTORY.is_dir():
                    pytest.skip("requires the directory ../shared")
            elif not shutil.which(requirement):
                pytest.skip(f"requires {requirement} on PATH")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("PLANETREE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped although PLANETREE_NO_SKIPS is set: {report.longrepr}"
    return report


def list_cached_kernels():
    packages = REPOSITORY_ROOT / "planetree_rt", REPOSITORY_ROOT / "trainer"
    return {path.name for package in packages for path in package.rglob("*.nbc")}


@pytest.fixture(scope="session", autouse=True)
def require_complete_precompilation():
    """After `planetree precompile`, nothing that any test does may compile a kernel."""
    cached_kernels = list_cached_kernels()
    yield
    if os.environ.get("PLANETREE_PRECOMPILED"):
        assert list_cached_kernels() - cached_kernels == set(), "add these to cli/warm_up.py"
