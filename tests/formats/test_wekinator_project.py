import pytest

from planetree_rt.formats.wekinator_project import DATA_PATH, find_wekinator_project
from tests.support.files import write_file, write_wekinator_project


@pytest.mark.parametrize("relative_path", ["", "any.wekproj", "inputConfig.xml", DATA_PATH])
def test_project_is_found_from_its_directory_or_files(tmp_path, relative_path):
    directory = write_wekinator_project(tmp_path.resolve(), [])
    assert find_wekinator_project(directory / relative_path) == directory


@pytest.mark.parametrize(
    ("name", "is_project"),
    [("inputConfig.xml", True), ("A.WEKPROJ", True), ("._a.wekproj", False), ("a.xml", False)],
)
def test_one_project_file_identifies_a_directory(tmp_path, name, is_project):
    write_file(tmp_path / name, "")
    assert find_wekinator_project(tmp_path) == (tmp_path if is_project else None)


def test_unrelated_or_missing_path_is_not_a_project(tmp_path):
    write_wekinator_project(tmp_path, [])
    assert find_wekinator_project(write_file(tmp_path / "table.csv", "")) is None
    assert find_wekinator_project(tmp_path / "missing") is None
