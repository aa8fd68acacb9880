"""Runs sclang and scsynth without a display or an audio device.

    with start_jack() as jack_env, start_scsynth(jack_env) as port, start_sclang(port) as lang:
        lang.run("x = { SinOsc.ar }.play; s.sync")
        assert lang.evaluate("[1 + 1, \\\\kick]") == [2, "kick"]

`jack_env` holds the environment variables that connect a process to that JACK server.
"""

import json
import os
import re
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from filelock import FileLock, Timeout
from pythonosc.udp_client import SimpleUDPClient

from tests.support.command import PLANETREE_COMMAND
from tests.support.processes import TIMEOUT_SECONDS, CapturedProcess
from tests.support.shared import REPOSITORY_ROOT

QUARK_DIRECTORY = REPOSITORY_ROOT / "supercollider"
LOOPBACK = "127.0.0.1"
SAMPLE_RATE = 48000
_JACK_SERVER_NAMES = [f"planetree-test-{slot}" for slot in range(6)]
_LOCK_TIMEOUT_SECONDS = 0.1
_PYTHON_PATH = os.pathsep.join(map(str, [REPOSITORY_ROOT, REPOSITORY_ROOT / "trainer"]))
_HOME_VARIABLES = ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR")
# A descheduled scsynth drops UDP packets, so concurrent tests must not starve it. Without the
# privilege, `nice` only prints a warning. Benchmarks keep the default priority.
_IS_POSIX_TEST = os.name == "posix" and "PYTEST_VERSION" in os.environ
_HIGH_PRIORITY_PREFIX = ["nice", "-n", "-10"] if _IS_POSIX_TEST else []
_HEADLESS_ENV = {"QT_QPA_PLATFORM": "offscreen", "QTWEBENGINE_DISABLE_SANDBOX": "1"}

# Writes a vowel or noise to the input bus, selected by `~inputSynth.set(\isNoise, 0 or 1)`.
# `~waitForInputs.(n)` waits until Synths have sent n more inputs to the model `voice`.
SIMULATED_INPUT_CODE = r"""
~inputSynth = { |isNoise|
    var sounds = [Formant.ar(LFNoise1.kr(3, 5, 120), 700), HPF.ar(WhiteNoise.ar, 3000)];
    Out.ar(s.options.numOutputBusChannels, Select.ar(isNoise, sounds) / 5)
}.play(RootNode(s));
~inputCount = 0;
OSCFunc({ ~inputCount = ~inputCount + 1 }, '/planetree/voice/synth/ask');
~waitForInputs = { |count| var end = ~inputCount + count; ~waitUntil.({ ~inputCount >= end }) };
s.sync
"""
# `~waitForOutput.()` waits until output bus 0 has a signal.
OUTPUT_MONITOR_CODE = r"""
var bus = Bus.control(s);
{ Out.kr(bus, A2K.kr(PeakFollower.ar(In.ar(0), 0.9995))) }.play(RootNode(s), addAction: \addToTail);
~waitForOutput = { ~waitUntil.({ ~readBus.(bus)[0] > 0.005 }) };
s.sync
"""
# On boot, sclang sends scsynth about 110 system SynthDefs at once. That overflows the socket buffer
# of a descheduled scsynth, which then never gets its default group, so only mono and stereo remain.
_SETUP_CODE = r"""
SynthDescLib.global.synthDescs.keys.do { |name|
    if("^system_.*(_[3-9]|_1[0-9]|Scope.*)$".matchRegexp(name.asString)) {
        SynthDescLib.global.removeAt(name)
    }
};
Library.put(\json, { |x|
    var escape = { |c| if(c.ascii.inclusivelyBetween(0, 31) or: { "\"\\".includes(c) })
        { "\\u" ++ c.ascii.asHexString(4) } { c.asString } };
    case { x.isNil } { "null" }
    { x.isFloat } { if(x.isNaN) { "NaN" } { x.asStringPrec(17).replace("inf", "Infinity") } }
    { x.isInteger or: { x.isKindOf(Boolean) } } { x.asString }
    { x.isSequenceableCollection and: { x.isString.not } }
        { "[" ++ x.asArray.collectAs(Library.at(\json), Array).join(",") ++ "]" }
    { "\"" ++ x.asString.collectAs(escape, Array).join ++ "\"" }
});
~waitUntil = { |predicate, timeout = 60|
    var deadline = Main.elapsedTime + timeout;
    while { predicate.value.not } {
        if(Main.elapsedTime > deadline) { Error("timed out: " ++ predicate.asCompileString).throw };
        0.002.wait
    }
};
~readBus = { |bus|
    var values;
    bus.getn(bus.numChannels, { |reply| values = reply });
    ~waitUntil.({ values.notNil });
    values
};
~waitForBus = { |bus, expected| ~waitUntil.({ ~readBus.(bus) == expected.asFloat }) };
"""
_RUN_SCRIPT_TEMPLATE = r"""{{
var code = thisProcess.interpreter.compileFile({path}), marker = "\n<<end {script_id} ";
if(code.isNil) {{ (marker ++ "failed>>").postln }} {{ fork({{
    try {{ var value = code.value; if({save_result}) {{ File.use({path} ++ ".json", "w",
        _.write(Library.at(\json).value(value))) }}; (marker ++ "ok>>").postln }}
    {{ |error| error.errorString.postln; (marker ++ "failed>>").postln }}
}}, AppClock) }}
}}.value;"""


class SclangProcess(CapturedProcess):
    """An interpreter that keeps its state between calls. `output` is its post window.

    `run` and `evaluate` execute code in a Routine, so it may use `wait`, `s.sync`,
    `~waitUntil.({ condition })`, `~readBus.(bus)` and `~waitForBus.(bus, expectedValues)`.
    """

    def __init__(self, command, environment, working_directory):
        super().__init__(command, environment, working_directory)
        self._script_directory = working_directory
        self._script_ids = count()

    def send_code(self, code):
        """Execute `code` as an editor does: outside any Routine, and without waiting."""
        self.process.stdin.write(code + "\x1b\n")
        self.process.stdin.flush()

    def run(self, code, timeout=TIMEOUT_SECONDS):
        """Execute `code`, assert that it raises no error, and return the text that it posted."""
        _, posted_text = self._run_script(code, timeout, save_result=False)
        return posted_text

    def evaluate(self, code, timeout=TIMEOUT_SECONDS):
        """Return the value of the last expression as a number, bool, None, list or string."""
        script_path, _ = self._run_script(code, timeout, save_result=True)
        return json.loads(Path(f"{script_path}.json").read_text(encoding="utf-8"))

    def _run_script(self, code, timeout, save_result):
        script_id, start = next(self._script_ids), len(self.output)
        script_path = self._script_directory / f"script{script_id}.scd"
        script_path.write_text(code, encoding="utf-8")
        self.send_code(
            _RUN_SCRIPT_TEMPLATE.format(
                path=quote_path(script_path),
                script_id=script_id,
                save_result=json.dumps(save_result),
            )
        )
        marker = self.wait_for(rf"\n<<end {script_id} (\w+)>>\n", start, timeout)
        posted_text = self.output[start : marker.start()]
        assert marker[1] == "ok", posted_text
        return script_path, posted_text

    def use_server(self, port):
        """Connect new PlaneTreeRT clients to the `planetree serve` process on `port`."""
        self.run(f'PlaneTreeRT.defaultAddr = NetAddr("{LOOPBACK}", {port})')

    def prepare_boot(self):
        """Make `PlaneTreeRT.boot` run this checkout on a free port. Return the port."""
        port = find_free_port()
        self.use_server(port)
        self.run(f"PlaneTreeRT.program = {json.dumps(PLANETREE_COMMAND)}")
        return port

    def boot_scsynth(self):
        """Boot `s` with default options. Requires the environment from `start_jack`."""
        self.run(f"""
            Server.default = s = Server(\\booted, NetAddr("{LOOPBACK}", {find_free_port()}));
            s.bootSync""")

    def find_error_lines(self):
        """Return the errors, warnings and failures in the post window."""
        return re.findall(r"(?m)^.*(?:ERROR|WARNING|FAILURE|xception).*$", self.output)

    def request_exit(self):
        self.send_code("0.exit")


def quote_path(path):
    """Return `path` as an sclang String literal."""
    return json.dumps(Path(path).as_posix(), ensure_ascii=False)


def install_mock_browser(directory):
    """Return an environment in which `openOS` prints "browser: URL"."""
    for name in ("xdg-open", "open"):
        (directory / name).write_text('#!/bin/sh\necho "browser: $1"\n')
        (directory / name).chmod(0o755)
    return {"PATH": f"{directory}{os.pathsep}{os.environ['PATH']}"}


def find_free_port():
    """Return an unused UDP port, for programs that cannot bind port 0 and report the result."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


@contextmanager
def start_sclang(scsynth_port=None, include=(QUARK_DIRECTORY,), exclude=(), environment=None):
    """Yield an `SclangProcess` that is isolated from the user's configuration and extensions.

    `include` and `exclude` are class paths. With `scsynth_port`, `s` is connected to that server.
    """
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        config_path = Path(directory) / "conf.yaml"
        config = {"includePaths": list(map(str, include)), "excludePaths": list(map(str, exclude))}
        config_path.write_text(json.dumps(config))
        home_env = dict.fromkeys(_HOME_VARIABLES, directory)
        options = ["-i", "tests", "-l", config_path, "-u", find_free_port()]
        command = [*_HIGH_PRIORITY_PREFIX, "sclang", *options]
        base_env = _HEADLESS_ENV | home_env | {"PYTHONPATH": _PYTHON_PATH}
        lang = SclangProcess(command, base_env | (environment or {}), Path(directory))
        stack.callback(lang.stop, lang.request_exit)
        startup_match = lang.wait_for("Welcome to SuperCollider|not been compiled")
        assert "Welcome" in startup_match[0], lang.output
        lang.run(_SETUP_CODE)
        if scsynth_port:
            lang.run(f"""
                Server.default = s = Server.remote(\\test, NetAddr("{LOOPBACK}", {scsynth_port}));
                ~waitUntil.({{ s.serverRunning and: {{ s.notified }} }});
                s.sync""")
        yield lang


@contextmanager
def start_jack(period=1024, is_realtime=False):
    """Start jackd on the dummy driver, with `period` samples. Yield its clients' environment."""
    with _reserve_jack_name() as server_name:
        jack_env = {
            "JACK_DEFAULT_SERVER": server_name,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
        }
        driver_options = ["-d", "dummy", "-r", SAMPLE_RATE, "-p", period]
        priority_option = "--realtime" if is_realtime else "--no-realtime"
        command = ["jackd", "-n", server_name, priority_option, *driver_options]
        jackd = CapturedProcess([*_HIGH_PRIORITY_PREFIX, *command], jack_env)
        try:
            wait_command = ["jack_wait", "-w", "-t", str(TIMEOUT_SECONDS)]
            result = subprocess.run(wait_command, env=os.environ | jack_env, capture_output=True)
            assert result.returncode == 0, jackd.output
            yield jack_env
        finally:
            jackd.stop()


@contextmanager
def _reserve_jack_name():
    """Yield a server name from a fixed pool, locked against concurrent tests.

    JACK has eight server slots per machine, and frees the slot of a crashed server only when its
    name is reused.
    """
    for attempt in range(round(TIMEOUT_SECONDS / _LOCK_TIMEOUT_SECONDS)):
        server_name = _JACK_SERVER_NAMES[attempt % len(_JACK_SERVER_NAMES)]
        lock = FileLock(Path(tempfile.gettempdir()) / f"{server_name}.lock")
        with suppress(Timeout):
            lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
            break
    assert lock.is_locked, f"all {len(_JACK_SERVER_NAMES)} JACK server names are in use"
    try:
        yield server_name
    finally:
        lock.release()


@contextmanager
def start_scsynth(jack_env, output_count=2):
    """Start a realtime scsynth as the JACK client "SuperCollider". Yield its UDP port."""
    options = f"-u 0 -B {LOOPBACK} -R 0 -D 0 -i 2 -o {output_count} -l 1"
    server = CapturedProcess([*_HIGH_PRIORITY_PREFIX, "scsynth", *options.split()], jack_env)
    with ExitStack() as stack:
        stack.callback(server.stop)
        server.wait_for("server ready")
        port = psutil.Process(server.process.pid).net_connections("udp")[0].laddr.port
        client = stack.enter_context(SimpleUDPClient(LOOPBACK, port))
        stack.callback(server.stop, lambda: client.send_message("/quit", []))
        yield port
        assert server.process.poll() in (None, 0), f"scsynth crashed:\n{server.output[-4000:]}"


def export_rows(path, rows):
    """Write `rows` to `path` as float64, and return sclang code that reads them as Arrays."""
    np.asarray(rows, "<f8").tofile(path)
    row_count, column_count = np.shape(rows)
    read_function = f"{{ |f| {{ {{ f.getDoubleLE }} ! {column_count} }} ! {row_count} }}"
    return f'File.use({quote_path(path)}, "rb", {read_function})'
