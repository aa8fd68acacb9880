"""The web page's effect on server latency and memory, and the page's own frame rate.

A C client sends 1,000 inputs per second for 10 s to a server in three conditions: no browser, the
page open in headless Chromium (without a GPU), and a WebSocket client that requests updates but
never reads them. Memory is the resident size of the server and its descendants, after a warm-up and
at the end. The frame rate comes from the intervals between the browser's animation frames under the
same load, with a static map and with a map that is redrawn after each new example.
"""

import socket
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from yarl import URL

import planetree_rt as pt
from benchmarks.load import generate_load
from benchmarks.resources import get_resident_mb, wait_until_idle
from benchmarks.timing import measure_min_seconds, print_table, time_call
from planetree_trainer.learners.learn import learn
from tests.support.command import run_planetree
from tests.support.page import generate_clusters, get_page_url, launch_chromium
from tests.support.server import ServerProcess

INPUT_RATE_HZ = 1000
PAGE_TIMEOUT_MS = 120_000
FRAME_INTERVALS_SCRIPT = """async (durationMs) => {
  const intervals = [], start = await new Promise(requestAnimationFrame);
  for (let previous = start, now = start; now - start < durationMs; previous = now) {
    now = await new Promise(requestAnimationFrame);
    intervals.push(now - previous);
  }
  return intervals;
}"""


def send_inputs(server, dimensions, duration_seconds):
    """Send points on a circle that passes through every class once per second."""
    angles = np.linspace(0, 2 * np.pi, INPUT_RATE_HZ)
    points = np.full((INPUT_RATE_HZ, dimensions), 0.5)
    points[:, :2] += 0.3 * np.c_[np.cos(angles), np.sin(angles)]
    input_count = INPUT_RATE_HZ * duration_seconds
    return generate_load(
        server.port, "/planetree/pad/in", points, input_count, rate_hz=INPUT_RATE_HZ
    )


@contextmanager
def serve_model(model):
    with tempfile.TemporaryDirectory() as show_directory:
        model.save(Path(show_directory) / "pad.ptree")
        with ServerProcess(show_directory, "--web", 0) as server:
            wait_until_idle(server)
            yield server


@contextmanager
def open_page(browser, server):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(get_page_url(server))
        page.wait_for_selector("#map canvas[data-point-count]", timeout=PAGE_TIMEOUT_MS)
        yield page


@contextmanager
def connect_stalled_client(server):
    """Request updates continuously without reading them. A frozen tab would stop requesting.

    This uses a raw socket, because WebSocket libraries buffer incoming data.
    """
    url, stop_event = URL(get_page_url(server)), threading.Event()
    handshake = (
        f"GET /live HTTP/1.1\r\nHost: {url.host}:{url.port}\r\nConnection: Upgrade\r\n"
        "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    )
    request = b'{"watch": "pad"}'
    masked_text_frame = bytes([0x81, 0x80 + len(request), 0, 0, 0, 0]) + request

    def send_requests():
        while not stop_event.wait(0.02):
            connection.sendall(masked_text_frame)

    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        connection.connect((url.host, url.port))
        connection.sendall(handshake.encode())
        assert b" 101 " in connection.recv(1024)
        sender_thread = threading.Thread(target=send_requests)
        sender_thread.start()
        yield
        assert sender_thread.is_alive(), "the web process closed the connection during the run"
        stop_event.set()
        sender_thread.join()


def measure_latency(browser, model):
    with serve_model(model) as server:
        conditions = {
            "no browser": nullcontext(),
            "page open": open_page(browser, server),
            "page not reading": connect_stalled_client(server),
        }
        for name, condition in conditions.items():
            with condition:
                send_inputs(server, model.tree.dimensions, duration_seconds=2)
                initial_mb = sum(get_resident_mb(server))
                result = send_inputs(server, model.tree.dimensions, duration_seconds=10)
                growth_mb = sum(get_resident_mb(server)) - initial_mb
            memory_cells = f"{initial_mb:.0f}", f"{growth_mb:+.1f}"
            yield [name, *result.format_percentiles(), result.lost_count, *memory_cells]


def measure_frame_rate(browser, model):
    dimensions = model.tree.dimensions
    with serve_model(model) as server:
        start = time.perf_counter()
        with open_page(browser, server) as page:
            row = [f"{len(model.examples):,}", dimensions, f"{time.perf_counter() - start:.2f}"]
            client = server.create_client()

            def add_examples():
                for _ in range(12):
                    client.call("pad/add", "kick", *[0.5] * dimensions, expect="added")
                    time.sleep(0.25)

            def send_load():
                send_inputs(server, dimensions, duration_seconds=3)

            for tasks in ([send_load], [add_examples, send_load]):
                threads = [threading.Thread(target=task) for task in tasks]
                for thread in threads:
                    thread.start()
                intervals_ms = page.evaluate(FRAME_INTERVALS_SCRIPT, 3000)
                for thread in threads:
                    thread.join()
                row += [f"{1000 / np.mean(intervals_ms):.0f}", f"{max(intervals_ms):.0f}"]
    return row


def measure_playground(browser, model):
    with serve_model(model) as server, open_page(browser, server) as page:

        def solve_preset():
            page.get_by_text("Island").click()
            page.wait_for_selector("#verdict:not(:text('Searching'))", timeout=PAGE_TIMEOUT_MS)

        page.click("#show-playground")
        for kind in ("line", "convex-polygon", "min-levels"):
            page.select_option("#kinds", kind)
            yield [kind, f"{1000 * measure_min_seconds(solve_preset, 3):.0f}"]


def measure_plotting(model):
    with tempfile.TemporaryDirectory() as directory:
        model_path, image_path = Path(directory) / "pad.ptree", Path(directory) / "pad.png"
        model.save(model_path)
        function_seconds = measure_min_seconds(lambda: pt.plot(model, image_path), 1)
        command_seconds = time_call(run_planetree, "show", model_path, "--plot", image_path)
    time_cells = f"{function_seconds:.2f}", f"{command_seconds:.2f}"
    return [f"{len(model.examples):,}", model.tree.dimensions, *time_cells]


def main():
    models = [
        learn(generate_clusters(class_size=class_size, dimensions=dimensions))
        for class_size, dimensions in [(40, 2), (4000, 2), (4000, 13), (40_000, 2)]
    ]
    with launch_chromium() as browser:
        print_table(
            "1,000 inputs per second, 20,000 examples (target: p99 under 1,000 µs, no growth)",
            ["Client", "Median, µs", "p99, µs", "p99.9, µs", "Lost", "Memory, MB", "Growth, MB"],
            measure_latency(browser, models[1]),
        )
        frame_columns = ["Frames per second", "Longest frame, ms"]
        teaching_columns = [f"{column}, teaching" for column in frame_columns]
        print_table(
            "The page in Chromium (60 Hz display)",
            ["Examples", "Inputs", "First map, s", *frame_columns, *teaching_columns],
            (measure_frame_rate(browser, model) for model in models),
        )
        header = ["Kind", "From click to result, ms"]
        print_table("The playground, 44 points", header, measure_playground(browser, models[0]))
    header = ["Examples", "Inputs", "`plot`, s", "`planetree show --plot`, s"]
    print_table("Plots, to PNG", header, map(measure_plotting, models))


if __name__ == "__main__":
    main()
