"""Fixtures available to all tests."""

import pytest

from tests.support.server import ServerProcess


@pytest.fixture
def start_server(tmp_path):
    """Yield a function that starts a `ServerProcess`, which is stopped at teardown.

    The server's default show directory is under `tmp_path / "data"`. Teardown fails if a server
    printed a traceback or crashed.
    """
    servers = []
    data_directory = str(tmp_path / "data")
    default_env = {"XDG_DATA_HOME": data_directory, "WIN_PD_OVERRIDE_LOCAL_APPDATA": data_directory}

    def create_server(*arguments, env=None, **options):
        servers.append(ServerProcess(*arguments, env=default_env | (env or {}), **options))
        return servers[-1]

    yield create_server
    for server in servers:
        server.stop()
    for server in servers:
        server.assert_no_failure()
