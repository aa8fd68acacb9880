"""An installation outside the checkout includes all data files and runs."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.shared import REPOSITORY_ROOT
from tests.support.supercollider import QUARK_DIRECTORY

pytestmark = pytest.mark.needs("git")

PIP_OFFLINE_OPTIONS = ["--no-deps", "--no-index", "--no-build-isolation"]


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read_directory(directory):
    """Return file contents by relative path, omitting hidden files and `__pycache__`."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {
        path.relative_to(directory): path.read_bytes()
        for path in paths
        if "__pycache__" not in path.parts
    }


@pytest.fixture
def repository(tmp_path):
    """A copy of the working tree, without ignored files, as a repository with one commit."""
    directory = tmp_path / "repository"
    listing = run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY_ROOT
    )
    for relative_path in listing.split("\0"):
        if (REPOSITORY_ROOT / relative_path).is_file():
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY_ROOT / relative_path, directory / relative_path)
    git_command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run_command(*git_command, *arguments, cwd=directory)
    return directory


def install_in_venv(requirement, directory):
    """Install into a new environment that reuses the dependencies of the running one.

    Return its site-packages directory and its `planetree` executable.
    """
    venv.create(directory, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": directory, "platbase": directory})
    site_packages, scripts_directory = Path(paths["purelib"]), Path(paths["scripts"])
    # .pth files are not processed recursively, so the editable install is not importable.
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = [*PIP_OFFLINE_OPTIONS, "--ignore-installed"]
    run_command(scripts_directory / "python", "-m", "pip", "install", *options, requirement)
    return site_packages, scripts_directory / "planetree"


@pytest.mark.timeout(900)  # the new installation has an empty kernel cache
def test_wheel_and_git_url_install_identical_working_packages(repository, tmp_path):
    options = [*PIP_OFFLINE_OPTIONS, "--wheel-dir", tmp_path]
    run_command(sys.executable, "-m", "pip", "wheel", *options, repository)
    wheel_path = next(tmp_path.glob("*.whl"))
    wheel_packages, executable = install_in_venv(wheel_path, tmp_path / "from-wheel")
    git_packages, _ = install_in_venv(f"git+{repository.as_uri()}", tmp_path / "from-git")
    source_by_package = {
        "planetree_rt": "planetree_rt",
        "planetree_trainer": "trainer/planetree_trainer",
        "planetree_quark": QUARK_DIRECTORY.name,
    }
    for package, source in source_by_package.items():
        expected_files = read_directory(repository / source)
        assert read_directory(wheel_packages / package) == expected_files
        assert read_directory(git_packages / package) == expected_files
    assert (wheel_packages / "planetree_rt/web/static/index.html").is_file()

    (home := tmp_path / "home").mkdir()
    isolated_env = {"XDG_DATA_HOME": str(home), "XDG_CONFIG_HOME": str(home), "PYTHONPATH": ""}
    run_options = {"cwd": home, "env": os.environ | isolated_env}
    run_command(executable, "install-sc", "--extensions", home, **run_options)
    assert read_directory(home / "PlaneTreeRT") == read_directory(repository / QUARK_DIRECTORY.name)
    assert "snare" in run_command(executable, "demo", **run_options)
