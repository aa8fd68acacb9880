import subprocess
import sys

import pytest

from tests.support.server_requests import request_label, write_model


@pytest.mark.parametrize("portable", ["", "1"], ids=["native", "portable"])
def test_empty_cache_compiles_each_engine_kernel_once_before_ready(
    start_server, tmp_path, portable
):
    cache = tmp_path / "cache"
    environment = {"NUMBA_CACHE_DIR": str(cache), "PLANETREE_PORTABLE_SOCKETS": portable}
    server = start_server(write_model(tmp_path / "level.ptree"), tmp_path / "show", env=environment)

    def list_engine_cache_files():
        return {path: path.stat().st_mtime_ns for path in cache.glob("engine_*/*.nbc")}

    files_at_ready = list_engine_cache_files()
    assert files_at_ready
    assert [path.name for path in files_at_ready if not path.name.endswith(".1.nbc")] == []
    client = server.create_client()
    assert [request_label(client, "level", x) for x in (0.9, 0.1)] == ["high", "low"]
    assert client.call("level/ask", 1, 0.9, expect="answer")[2] == "high"
    assert list_engine_cache_files() == files_at_ready


def test_first_startup_phase_imports_neither_numpy_nor_numba():
    code = "import sys, planetree_rt.server.startup; print({'numpy', 'numba'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
