"""Starting and stopping `planetree serve` from sclang."""

import re
import subprocess
import sys

import psutil
import pytest

from planetree_rt.formats.sclang import quote_sclang_string
from tests.support.processes import TIMEOUT_SECONDS
from tests.support.supercollider import quote_path, start_sclang

pytestmark = pytest.mark.needs("sclang")

BOOT_FUNCTION_CODE = """~waitForBoot = {
    var hasBooted;
    PlaneTreeRT.waitForBoot({ hasBooted = true }, { hasBooted = false });
    ~waitUntil.({ hasBooted.notNil }, 80);
    hasBooted
}"""
# The reply to `add` shows that the server has received the frames.
RUNNING_TAKE_CODE = r"""
p = PlaneTreeRT(\hand).record(\low);
7.do { |i| p.classify([i, 0]) };
PlaneTreeRT(\other).add(\a, [0]);
"""
WAIT_FOR_TAKE_CODE = r"~waitUntil.({ PlaneTreeRT(\other).examples == 1 }, 80)"


@pytest.fixture
def lang(lang):
    lang.run(BOOT_FUNCTION_CODE)
    return lang


def find_server_process(lang):
    children = psutil.Process(lang.process.pid).children()
    [server] = (child for child in children if "serve" in child.cmdline())
    return server


def count_saved_examples(start_server, show_directory):
    return start_server(show_directory).create_client().call("hand/status", expect="info")[1]


@pytest.mark.skipif(sys.platform == "win32", reason="the directory name is invalid on Windows")
def test_commands_are_queued_and_server_survives_cmd_period_until_sclang_exits(
    lang, start_server, tmp_path
):
    show_directory = tmp_path / 'Zoë\'s "big" $HOME; `show`'
    lang.prepare_boot()
    lang.run(f"PlaneTreeRT.boot({quote_path(show_directory)}); PlaneTreeRT.openPage;")
    lang.run(RUNNING_TAKE_CODE)
    lang.send_code("CmdPeriod.run")
    lang.run(WAIT_FOR_TAKE_CODE)
    lang.wait_for("planetree is ready")
    lang.wait_for(r"browser: http://127\.0\.0\.1:\d+/")
    server = find_server_process(lang)
    lang.send_code("CmdPeriod.run")
    assert lang.evaluate("~waitForBoot.()")
    assert find_server_process(lang) == server and "no reply" not in lang.output
    lang.request_exit()
    lang.process.wait(TIMEOUT_SECONDS)
    assert not server.is_running()
    assert count_saved_examples(start_server, show_directory) == 7


def test_reboot_and_recompilation_save_the_running_take(lang, start_server, tmp_path):
    lang.prepare_boot()
    lang.run(f"PlaneTreeRT.boot({quote_path(tmp_path / 'show')}); {RUNNING_TAKE_CODE}")
    lang.run(WAIT_FOR_TAKE_CODE)
    first_server = find_server_process(lang)
    assert lang.evaluate("PlaneTreeRT.quit; ~waitForBoot.()")
    assert not first_server.is_running()
    second_server = find_server_process(lang)
    lang.run(RUNNING_TAKE_CODE + r"~waitUntil.({ PlaneTreeRT(\other).examples == 2 })")
    start = len(lang.output)
    lang.process.stdin.write("\x18")  # what an editor sends to recompile
    lang.process.stdin.flush()
    lang.wait_for("Welcome to SuperCollider", start)
    assert not second_server.is_running()
    assert count_saved_examples(start_server, tmp_path / "show") == 14


def test_attached_server_outlives_sclang_but_obeys_quit(lang, start_server, tmp_path):
    server = start_server(tmp_path / "show")
    boot_code = f"PlaneTreeRT.boot({quote_path(tmp_path / 'other show')}, {server.port})"
    with start_sclang() as first_lang:
        first_lang.run(boot_code)
        first_lang.wait_for("attached to the server")
        first_lang.wait_for("the running server has the show .*other show")
    assert server.create_client().call("ping", expect="pong")
    lang.run(f"p = PlaneTreeRT(\\hand); {boot_code}; p.add(\\low, [1])")
    lang.run("~waitUntil.({ p.examples == 1 }); PlaneTreeRT.quit")
    assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_failed_boot_is_explained_and_discards_queued_commands(lang, tmp_path):
    lang.prepare_boot()
    assert not lang.evaluate(
        f"PlaneTreeRT.boot({quote_path(tmp_path / 'a.ptree')}); ~waitForBoot.()"
    )
    assert "a.ptree: no such file" in lang.output and "did not start" in lang.output
    assert not lang.evaluate(r"""
        PlaneTreeRT.program = "no-such-planetree";
        PlaneTreeRT.boot;
        PlaneTreeRT(\hand).record(\low).stop;
        ~waitForBoot.()""")
    assert '"no-such-planetree" was not found' in lang.output
    assert "2 queued commands were discarded" in lang.output
    assert "port must be" in lang.evaluate('try { PlaneTreeRT.boot("show", 0) } { |e| e.what }')


def test_windows_command_line_and_process_status(lang):
    program = r"C:\Program Files (x86)\planetree.exe"
    arguments = ["D:\\my show\\\\", 'a \\"b" & c', "%PATH% ^!", "<a> | (b)", ""]
    words = ", ".join(map(quote_sclang_string, [program, *arguments]))
    command = bytes(lang.evaluate(f"PlaneTreeRTProgram.formatWindowsCommand([{words}]).ascii"))
    escaped_arguments = command.decode().removeprefix(f'@"{program}" ')
    assert not re.search(r'[()%!^"<>&|]', re.sub(r"\^.", "", escaped_arguments))
    assert re.sub(r"\^(.)", r"\1", escaped_arguments) == subprocess.list2cmdline(arguments)
    # The Event is a stub for an exited Windows process, whose `pidRunning` is an Integer.
    code = "[thisProcess.pid, nil, (pidRunning: 1234)].collect(PlaneTreeRTProgram.isRunning(_))"
    assert lang.evaluate(code) == [True, False, False]
