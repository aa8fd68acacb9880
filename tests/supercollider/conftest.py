import pytest

from tests.support.supercollider import install_mock_browser, start_jack, start_sclang


@pytest.fixture
def lang(tmp_path_factory):
    """sclang without scsynth. Teardown fails if it posted an error or a warning."""
    with start_sclang(environment=install_mock_browser(tmp_path_factory.mktemp("browser"))) as lang:
        yield lang
        assert not lang.find_error_lines(), lang.output


@pytest.fixture
def booted_sclang(tmp_path_factory):
    """sclang with a booted scsynth. Teardown fails if either posted an error or a warning."""
    browser_env = install_mock_browser(tmp_path_factory.mktemp("browser"))
    with (
        start_jack(period=256) as jack_env,
        start_sclang(environment=jack_env | browser_env) as lang,
    ):
        lang.boot_scsynth()
        yield lang
        assert lang.evaluate("s.sync; s.serverRunning")
        assert not lang.find_error_lines(), lang.output


@pytest.fixture
def split_tree(tmp_path):
    """The file of a one-dimensional bare tree: path 2 above 0.5, otherwise path 3."""
    (tmp_path / "split.json").write_text("[[0.5, 1, 1, 1]]")
    return tmp_path / "split.json"
