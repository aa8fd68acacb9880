"""Live audio: the delay from a window's end to its packet, and the CPU use of four channels.

Usage: `python -m benchmarks.listening [delay] [cpu] [--seconds 25]`. The duration is per row.

- delay: a file is played through the server in blocks of 4 ms, with a hit in every channel at once.
  The delay starts when the block that completes a hit's window is due, so it includes waking the
  capture process. It ends when the packet reaches a subscriber's socket, by the kernel's timestamp.
  "Received" also includes waking that subscriber. "Steal" is the time that a hypervisor withheld.
- cpu: a Synth loops drums at eight hits per second into four channels of a dummy JACK server, each
  with its own model. The CPU use is that of the capture process and the server together.
"""

import argparse
import io
import os
import shutil
import socket
import struct
import tempfile
import threading
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import psutil
from pythonosc.osc_message import OscMessage

from benchmarks.resources import (
    get_cpu_seconds,
    get_steal_seconds,
    wait_for_idle_children,
    wait_until_idle,
)
from benchmarks.timing import print_table
from planetree_rt.audio.drums import KIT, RATE
from planetree_rt.audio.inputs import compute_file_block_length
from planetree_rt.core.features.audio_file import AudioFile
from planetree_rt.core.features.recipe import format_window
from planetree_rt.core.features.stream import PRIMING_SECONDS
from planetree_rt.core.hit_detection import HitDetector
from planetree_rt.server.app import Server
from planetree_rt.server.startup import open_startup_context
from planetree_trainer.sounds.training import train_audio
from tests.support.audio import synthesise_pattern, write_audio, write_kit
from tests.support.server import OscClient, ServerProcess
from tests.support.supercollider import quote_path, start_jack, start_sclang, start_scsynth

CHANNEL_COUNT = 4
MODEL_NAMES = [f"kit{channel}" for channel in range(1, CHANNEL_COUNT + 1)]
SO_TIMESTAMPNS, TIMESPEC = 35, struct.Struct("2q")  # of 64-bit Linux
MAX_PACKET_BYTES, RECEIVE_TIMEOUT_SECONDS = 1024, 0.3


def write_channel_models(show_directory, model, channel_count=CHANNEL_COUNT):
    """Create a show with one copy of `model` per channel. Return the models' names."""
    shutil.rmtree(show_directory, ignore_errors=True)
    show_directory.mkdir()
    names, lines = MODEL_NAMES[:channel_count], ["format = 2"]
    for channel, name in enumerate(names, 1):
        model.save(show_directory / f"{name}.ptree")
        lines += [f"[models.{name}]", f"channel = {channel}"]
    (show_directory / "show.toml").write_text("\n".join(lines))
    return names


def start_drum_loop(loop_path, stack, **jack_options):
    """Loop a file on every output of the JACK client "SuperCollider". Return JACK's environment."""
    jack_env = stack.enter_context(start_jack(is_realtime=True, **jack_options))
    scsynth_port = stack.enter_context(start_scsynth(jack_env, output_count=CHANNEL_COUNT))
    stack.enter_context(start_sclang(scsynth_port)).run(f"""
        b = Buffer.read(s, {quote_path(loop_path)});
        s.sync;
        {{ PlayBuf.ar(1, b, loop: 1) ! {CHANNEL_COUNT} }}.play;
        s.sync""")
    return jack_env


def compute_completion_times(model, path):
    """Return, for each hit in channel 1, the end time of the block that completes it."""
    with AudioFile(path, 1) as file:
        samples = file.read_samples(file.duration_seconds)
    detector = HitDetector(model, RATE, priming_samples=samples[: PRIMING_SECONDS * RATE])
    block_length = compute_file_block_length(RATE)
    return [
        detector.time
        for start in range(0, len(samples), block_length)
        for onset in detector.process_block(samples[start : start + block_length])
        for _ in onset.hits
    ]


def receive_hits(show_directory, path, stack):
    """Play `path` through a server. Return each hit's message, arrival time and receipt time."""
    client = stack.enter_context(OscClient())
    client.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    client.socket.settimeout(RECEIVE_TIMEOUT_SECONDS)
    options = {"port": 0, "audio": str(path), "send_to": [f"127.0.0.1:{client.port}"]}
    server = Server(open_startup_context([show_directory], options, {}, stack), stack)
    supervisor, stop_event = server.audio_input.device_capture.supervisor, threading.Event()
    server.start()
    wait_for_idle_children(os.getpid())
    server_thread = threading.Thread(target=server.run_until, args=(stop_event,))
    server_thread.start()
    stack.callback(server_thread.join)
    stack.callback(stop_event.set)
    packets, control_size = [], socket.CMSG_SPACE(TIMESPEC.size)
    while not supervisor.end_of_input.is_set():
        with suppress(TimeoutError):
            while True:
                packets.append((client.socket.recvmsg(MAX_PACKET_BYTES, control_size), time.time()))
    start_time = supervisor.start_time - time.perf_counter() + time.time()
    hits = []
    for (data, [(_, _, timespec)], *_), receipt_time in packets:
        seconds, nanoseconds = TIMESPEC.unpack(timespec)
        arrival_seconds = seconds - start_time + 1e-9 * nanoseconds
        hits.append((OscMessage(data), arrival_seconds, receipt_time - start_time))
    return hits


def benchmark_delay(directory, duration_seconds):
    kit_directory = write_kit(directory / "kit", KIT)

    def measure_delay(mode, listen_ms, channel_count, interval_seconds):
        model = train_audio([kit_directory], mode=mode, listen_ms=listen_ms)
        names = write_channel_models(directory / "show", model, channel_count)
        labels = np.random.default_rng(0).choice(
            list(KIT), int(duration_seconds / interval_seconds)
        )
        samples = np.tile(synthesise_pattern(labels, interval_seconds)[:, None], channel_count)
        path = write_audio(directory / "live.wav", samples)
        start_steal_seconds = get_steal_seconds()
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), ExitStack() as stack:
            hits = receive_hits(directory / "show", path, stack)
        times = [
            [times for message, *times in hits if message.address == f"/planetree/{name}/hit"]
            for name in names
        ]
        arrival_ms, receipt_ms = 1000 * (
            np.moveaxis(times, -1, 0) - compute_completion_times(model, path)
        )
        delays_ms = [*np.percentile(arrival_ms, [50, 99, 100]), np.percentile(receipt_ms, 99)]
        return (
            f"{mode}, {format_window(model.recipe['listen_ms'])}",
            channel_count,
            len(hits),
            *(f"{delay:.2f} ms" for delay in delays_ms),
            f"{1000 * np.median([message.params[-1] for message, *_ in hits]):.1f} ms",
            f"{get_steal_seconds() - start_steal_seconds:.2f} s",
        )

    cases = [
        ("strikes", None, 1, 0.125),
        ("strikes", None, CHANNEL_COUNT, 0.125),
        ("phrases", 0, 1, 0.6),
    ]
    print_table(
        "Delay from the block that completes the window to the packet (target: p99 of 0.5 ms)",
        [
            "analysis",
            "channels",
            "hits",
            "median",
            "p99",
            "max",
            "p99, received",
            "median age",
            "steal",
        ],
        (measure_delay(*case) for case in cases),
    )


def benchmark_cpu(directory, duration_seconds):
    write_channel_models(directory / "show", train_audio([write_kit(directory / "kit", KIT)]))
    loop_path = write_audio(directory / "loop.wav", synthesise_pattern(list(KIT) * 20, 0.125))

    def measure_cpu(period):
        with ExitStack() as stack:
            jack_env = start_drum_loop(loop_path, stack, period=period)
            server = ServerProcess(directory / "show", "--audio", "SuperCollider", env=jack_env)
            wait_until_idle(stack.enter_context(server), max_cpu_share=0.3)
            parent = psutil.Process(server.process.pid)
            processes = [parent, *parent.children()]
            start_time, start_cpu_seconds = time.perf_counter(), get_cpu_seconds(*processes)
            time.sleep(duration_seconds)
            cpu_seconds = get_cpu_seconds(*processes) - start_cpu_seconds
            return period, f"{cpu_seconds / (time.perf_counter() - start_time):.1%}"

    print_table(
        f"CPU use of {CHANNEL_COUNT} live channels",
        ["samples per period", "share of a core (target: 10%)"],
        map(measure_cpu, (512, 256, 128, 64)),
    )


SECTIONS = {"delay": benchmark_delay, "cpu": benchmark_cpu}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--seconds", type=float, default=25)
    arguments = parser.parse_args()
    for name in arguments.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as directory:
            SECTIONS[name](Path(directory), arguments.seconds)


if __name__ == "__main__":
    main()
