"""A soak test of all subsystems together: `python -m benchmarks.soak [--seconds 1200]`.

A Synth loops a drum pattern through a dummy JACK server into four channels of the audio input, each
with its own hit model. A C client sends 2,000 inputs per second to a classifier, while another
client adds an example to it and retrains it every three seconds. A regression model, a gesture
model and a bare tree each receive 100 inputs per second. Every 21 seconds, one of the regression,
gesture and hit models is retrained too. The page is open in headless Chromium.

JACK and the C client request real-time priority, as SuperCollider does. JACK reports an overflow if
any client is late, including when a hypervisor withholds the cores. Memory growth compares the
resident sizes with an idle trainer, before and after the run. Each kind is trained once beforehand,
so that loading its kernels does not count.
"""

import argparse
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.listening import MODEL_NAMES, start_drum_loop, write_channel_models
from benchmarks.load import LoadResult, generate_load
from benchmarks.page import open_page
from benchmarks.resources import get_resident_mb, get_steal_seconds, wait_until_idle
from benchmarks.timing import print_table
from planetree_rt.common.memory import TRIM_INTERVAL_SECONDS
from planetree_rt.common.scheduling import raise_thread_priority
from planetree_trainer import PlaneTreeRegressor
from planetree_trainer.learners.learn import learn
from planetree_trainer.sounds.training import train_audio
from tests.support.audio import synthesise_pattern, write_audio, write_kit
from tests.support.gestures import SHAPES, render_performances, train_synthetic_model
from tests.support.page import generate_clusters, launch_chromium
from tests.support.server import ServerProcess
from tests.support.server_requests import train_model, write_tree

DRUM_PATTERN = ["kick", "hat", "snare", "hat"] * 2
LOOP_SECONDS = 2.5  # DRUM_PATTERN and two rests
INPUT_RATE_HZ = 2000
SENSOR_RATE_HZ = 100
TRAINING_INTERVAL_SECONDS = 3
RETRAINED_MODEL_NAMES = (MODEL_NAMES[0], "map", "wand")  # in rotation, besides the classifier
ROTATION_PERIOD = 7  # in training intervals
MAX_IDLE_CPU_SHARE = 0.3  # audio capture and the page continue


class SoakResult(NamedTuple):
    load: LoadResult
    training_count: int
    hit_labels: dict[str, list[str]]  # by model name
    sensor_frame_count: int
    sensor_reply_counts: Counter  # by reply name
    overflow_count: int
    steal_seconds: float
    peak_growth_mb: float  # of all processes, sampled after each training interval
    server_growth_mb: float
    children_growth_mb: float


def write_show(directory):
    show_directory = directory / "show"
    write_channel_models(show_directory, train_audio([write_kit(directory / "kit")]))
    learn(generate_clusters(class_size=10, dimensions=13)).save(show_directory / "pad.ptree")
    points = np.random.default_rng(0).random((100, 2))
    PlaneTreeRegressor().fit(points, np.sin(3 * points)).model_.save(show_directory / "map.ptree")
    train_synthetic_model(SHAPES).save(show_directory / "wand.ptree")
    return show_directory, write_tree(directory, "split", [[0.5, 0.0, 1.0, 0.0, 1, 1]])


def start_show(directory, stack):
    """Start the drum loop and a server with a model of every kind. Return the server."""
    paths = write_show(directory)
    loop_path = write_audio(directory / "loop.wav", synthesise_pattern(DRUM_PATTERN))
    jack_env = start_drum_loop(loop_path, stack)
    server = ServerProcess(*paths, "--audio", "SuperCollider", "--web", 0, env=jack_env)
    return stack.enter_context(server)


def stream_sensor_frames(client, frame_count):
    """Send each frame to the models `wand`, `map` and `split`. Return the count of each reply."""
    frames, _ = render_performances(SHAPES, 3, np.random.default_rng(1))
    reply_counts, start_time = Counter(), time.monotonic()
    for index, frame in zip(range(frame_count), cycle(frames.tolist())):
        time.sleep(max(start_time + index / SENSOR_RATE_HZ - time.monotonic(), 0))
        for name in ("wand", "map", "split"):
            client.send(f"{name}/in", *frame)
        while (reply_name := client.receive().method_name) != "out":
            reply_counts[reply_name] += 1
    return reply_counts


def send_inputs(server, points, duration_seconds):
    raise_thread_priority()
    input_count = duration_seconds * INPUT_RATE_HZ
    return generate_load(
        server.port, "/planetree/pad/in", points, input_count, rate_hz=INPUT_RATE_HZ
    )


def get_overflow_count(server):
    counts = re.findall(r"overflows so far: (\d+)", "\n".join(server.output_lines))
    return int(counts[-1]) if counts else 0


def measure_idle_memory_mb(server):
    wait_until_idle(server, MAX_IDLE_CPU_SHARE)
    time.sleep(TRIM_INTERVAL_SECONDS + 1)
    return np.array(get_resident_mb(server))


def run_soak(duration_seconds, warm_up_training_count=10):
    examples = generate_clusters(class_size=2000, dimensions=13, seed=1)
    shuffled_rows = iter(np.random.default_rng(0).permutation(len(examples)))
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        server = start_show(Path(directory), stack)
        stack.enter_context(open_page(stack.enter_context(launch_chromium()), server))
        training_client, subscriber = server.create_client(), server.create_client()

        def add_example_and_train():
            row = next(shuffled_rows)
            label = examples.labels[examples.classes[row]]
            training_client.call("pad/add", label, *examples.points[row].tolist(), expect="added")
            train_model(training_client, "pad")

        for name in RETRAINED_MODEL_NAMES:
            training_client.call(f"{name}/train", expect="score")
        for _ in range(warm_up_training_count):
            add_example_and_train()
        initial_mb = measure_idle_memory_mb(server)
        for name in MODEL_NAMES:
            subscriber.call(f"{name}/subscribe", expect="subscribed")
        pool, frame_count = (
            stack.enter_context(ThreadPoolExecutor()),
            duration_seconds * SENSOR_RATE_HZ,
        )
        sensor_future = pool.submit(stream_sensor_frames, server.create_client(), frame_count)
        load_future = pool.submit(send_inputs, server, examples.points[::10], duration_seconds)
        retrained_names, start_steal_seconds = cycle(RETRAINED_MODEL_NAMES), get_steal_seconds()
        start_overflow_count = get_overflow_count(server)
        hit_labels, memory_samples = {name: [] for name in MODEL_NAMES}, []
        while not load_future.done():
            deadline = time.monotonic() + TRAINING_INTERVAL_SECONDS
            add_example_and_train()
            if (len(memory_samples) + 1) % ROTATION_PERIOD == 0:
                subscriber.send(f"{next(retrained_names)}/train")
            with suppress(TimeoutError):
                while True:
                    reply = subscriber.receive(max(deadline - time.monotonic(), 1e-3))
                    assert reply.method_name != "error", reply
                    if reply.method_name == "hit":
                        hit_labels[reply.address.split("/")[2]].append(reply.params[1])
            memory_samples.append(get_resident_mb(server))
        overflow_count = get_overflow_count(server) - start_overflow_count
        steal_seconds = get_steal_seconds() - start_steal_seconds
        growth_mb = measure_idle_memory_mb(server) - initial_mb
    return SoakResult(
        load_future.result(),
        len(memory_samples),
        hit_labels,
        frame_count,
        sensor_future.result(),
        overflow_count,
        steal_seconds,
        np.sum(memory_samples, axis=1).max() - initial_mb.sum(),
        *growth_mb,
    )


def format_hit_counts(labels):
    counts = (f"{labels.count(label):,} {label}" for label in dict.fromkeys(DRUM_PATTERN))
    return f"{len(labels):,}: {', '.join(counts)}"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, default=1200)
    duration_seconds = parser.parse_args().seconds
    result = run_soak(duration_seconds)
    played_count = duration_seconds * len(DRUM_PATTERN) / LOOP_SECONDS
    reply_counts = result.sensor_reply_counts
    total_growth_mb = result.server_growth_mb + result.children_growth_mb
    rows = [
        ["Replies", f"{len(result.load.latencies_us):,}", ""],
        ["Lost", result.load.lost_count, "0"],
        ["Median, p99, p99.9, µs", ", ".join(result.load.format_percentiles()), "any, 500, 1,500"],
        ["Maximum, µs", f"{result.load.latencies_us.max():,.0f}", ""],
        ["Training runs", result.training_count, ""],
        *(
            [f"Hits of {name}", format_hit_counts(labels), f"about {played_count:,.0f} played"]
            for name, labels in result.hit_labels.items()
        ),
        ["Regression replies", f"{reply_counts['values']:,}", f"{result.sensor_frame_count:,}"],
        ["Gesture events", f"{reply_counts['gesture']:,}", ""],
        ["Audio overflows", result.overflow_count, "0"],
        ["Time withheld by the hypervisor, s", f"{result.steal_seconds:.1f}", ""],
        ["Memory growth of all processes, MB", f"{total_growth_mb:+.1f}", "under 5"],
        ["Of the server, MB", f"{result.server_growth_mb:+.1f}", ""],
        ["Of its children (trainer, audio, web), MB", f"{result.children_growth_mb:+.1f}", ""],
        ["Peak while training, MB", f"{result.peak_growth_mb:+.1f}", ""],
    ]
    print_table(f"Soak, {duration_seconds:,} s", ["Metric", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
