import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.command import PLANETREE_COMMAND, run_planetree
from tests.support.supercollider import QUARK_DIRECTORY, quote_path, start_sclang

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="relocates the home directory with XDG variables"
)


@pytest.fixture
def xdg_environment(tmp_path):
    return {"XDG_DATA_HOME": str(tmp_path / "data"), "XDG_CONFIG_HOME": str(tmp_path / "config")}


@pytest.fixture
def run_install(xdg_environment):
    return lambda *options, **expectations: run_planetree(
        "install-sc", *options, env=os.environ | xdg_environment, **expectations
    )


@pytest.fixture
def quark_directory(tmp_path):
    return tmp_path / "data/SuperCollider/Extensions/PlaneTreeRT"


@pytest.mark.needs("sclang")
def test_upgrade_preserves_user_files_and_defines_each_class_once(
    run_install, quark_directory, xdg_environment
):
    assert str(quark_directory) in run_install().stdout
    edited_file, user_file = (
        quark_directory / "Classes/PlaneTreeRT.sc",
        quark_directory / "Examples/my set.scd",
    )
    edited_file.write_text("PlaneTreeRT { *edited { } }")
    user_file.write_text("1 + 1")
    obsolete_file = quark_directory / "Classes/OldName.sc"  # from an earlier release
    obsolete_file.write_text("PlaneTreeRTConnection { }")
    manifest = json.loads((quark_directory / ".installed.json").read_text())
    manifest["Classes/OldName.sc"] = hashlib.sha256(obsolete_file.read_bytes()).hexdigest()
    (quark_directory / ".installed.json").write_text(json.dumps(manifest))

    assert "PlaneTreeRT.sc.yours1" in run_install().stdout
    assert "edited" in (quark_directory / "Classes/PlaneTreeRT.sc.yours1").read_text()
    assert user_file.read_text() == "1 + 1"
    assert not obsolete_file.exists()
    assert "Backed up" not in run_install().stdout
    with start_sclang(include=(), environment=xdg_environment) as lang:
        assert lang.evaluate("PlaneTreeRT.treedist(4, 7)") == 4


def test_duplicate_in_extensions_is_rejected(run_install, quark_directory):
    shutil.copytree(QUARK_DIRECTORY, quark_directory.parent / "planetree-rt-main")
    assert "planetree-rt-main" in run_install(status=2).stderr
    assert not quark_directory.exists()


@pytest.mark.parametrize("yaml_list", ["\n    -   {}", '\n- "{}"', " [/nowhere, '{}']"])
def test_duplicate_in_include_paths_is_rejected(run_install, quark_directory, tmp_path, yaml_list):
    configuration = tmp_path / "config/SuperCollider/sclang_conf.yaml"
    configuration.parent.mkdir(parents=True)
    paths = yaml_list.format(QUARK_DIRECTORY)
    configuration.write_text(f"includePaths:{paths}\nexcludePaths:\n    []\n")
    assert "already defines PlaneTreeRT" in run_install(status=2).stderr
    configuration.write_text(f"includePaths:{paths}\nexcludePaths:{paths}\n")
    run_install()
    assert (quark_directory / "PlaneTreeRT.quark").exists()


def test_symlinked_directory_is_not_modified(run_install, quark_directory, tmp_path):
    (user_checkout := tmp_path / "own").mkdir()
    quark_directory.parent.mkdir(parents=True)
    quark_directory.symlink_to(user_checkout)
    assert "not modified" in run_install(status=2).stderr
    assert not any(user_checkout.iterdir())


def test_custom_extensions_directory(run_install, tmp_path):
    run_install("--extensions", tmp_path / "portable")
    assert (tmp_path / "portable/PlaneTreeRT/HelpSource/Classes/PlaneTreeRT.schelp").exists()


@pytest.mark.needs("sclang")
def test_quark_defaults_to_the_program_that_installed_it(run_install, xdg_environment, tmp_path):
    script = tmp_path / 'Zoë\'s "bin"' / "planetree"
    script.parent.mkdir()
    script.write_text("from planetree_rt.cli.main import main\nmain()")
    script.chmod(0o755)
    run_install()
    with start_sclang(include=(), environment=xdg_environment) as lang:
        assert lang.evaluate("PlaneTreeRT.program") == PLANETREE_COMMAND
        command = [sys.executable, script, "install-sc"]
        subprocess.run(command, env=os.environ | xdg_environment, check=True, capture_output=True)
        assert lang.evaluate("PlaneTreeRT.program == " + quote_path(script))
        script.unlink()
        assert lang.evaluate("PlaneTreeRT.program") == "planetree"
