"""Training time, latency during teaching, and crash recovery, for a server on a show directory.

Latency is measured by a C client that sends 1,000 inputs per second to one model, first alone, then
while another model records 1,000 frames per second and trains repeatedly. The first `train` is sent
once the trainer is idle or, if "immediate", while it may still be starting. Sounds are recorded at
up to four times real time, and their time is that of the quick first tree. Crashes are
`kill -9` at random times.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path

import numpy as np

from benchmarks.load import generate_load
from benchmarks.resources import wait_until_idle
from benchmarks.timing import print_table, time_call
from planetree_rt.audio.drums import KIT
from planetree_trainer.learners.learn import learn
from tests.support.audio import synthesise_pattern
from tests.support.kills import kill_while_editing, kill_while_migrating, kill_while_teaching
from tests.support.page import generate_clusters
from tests.support.ring_buffer import SimulatedBus
from tests.support.server import OscClient, ServerProcess
from tests.support.server_requests import train_model

CLASS_COUNT = 5
INPUT_RATE_HZ = 1000
KILL_COUNT = 100
# inputs, examples per class, and optionally `is_immediate`
TRAINING_CASES = (2, 10), (13, 10), (104, 10), (13, 100), (13, 10, True), (104, 10, True)


def make_labelled_points(dimensions, class_size=10):
    """Return (label, point) pairs. Each class has two clusters, so it is not linearly separable."""
    examples = generate_clusters(range(2 * CLASS_COUNT), class_size // 2, dimensions, spread=0.05)
    labels = examples.classes % CLASS_COUNT
    return list(zip(labels.tolist(), examples.points.tolist(), strict=True))


def add_examples(client, model_name, labelled_points):
    """Return the round-trip seconds of each `add`."""
    return [
        time_call(client.call, f"{model_name}/add", label, *point, expect="added")
        for label, point in labelled_points
    ]


def measure_training_times(dimensions, class_size, is_immediate=False):
    with tempfile.TemporaryDirectory() as show_directory, ServerProcess(show_directory) as server:
        client = server.create_client()
        labelled_points = make_labelled_points(dimensions, class_size)
        add_seconds = add_examples(client, "m", labelled_points)
        if not is_immediate:
            wait_until_idle(server)
        cells = time_repeated_training(client)
    return (
        f"{CLASS_COUNT} x {class_size}{', immediate' if is_immediate else ''}",
        dimensions,
        f"{1000 * np.median(add_seconds):.1f}",
        *cells,
    )


def measure_audio_training_times(class_size=10):
    with tempfile.TemporaryDirectory() as show_directory, ServerProcess(show_directory) as server:
        client = server.create_client()
        with SimulatedBus() as bus:
            client.call("m/listen", *bus.listen_arguments, expect="done")
            for label in KIT:
                client.call("m/record", label, expect="done")
                bus.play(synthesise_pattern([label] * class_size, 0.5))
            client.call("m/stop", expect="done")
            return f"{len(KIT)} x {class_size}", "audio", "", *time_repeated_training(client)


def time_repeated_training(client):
    """Return table cells for the first `train`, the later ones, and the wait for their score."""
    train_seconds, score_seconds = [], []
    for _ in range(4):
        train_seconds.append(time_call(client.call, "m/train", expect="trained"))
        score_seconds.append(time_call(client.wait_for, "score"))
    seconds = train_seconds[0], np.median(train_seconds[1:]), np.median(score_seconds)
    return [f"{value:.2f}" for value in seconds]


def teach_until_done(server, future):
    """Record takes and train the model `busy` until `future` is done."""
    client, take_count = server.create_client(), 0
    points_by_class = np.split(generate_clusters(dimensions=13).points, CLASS_COUNT)
    add_examples(client, "busy", make_labelled_points(13))
    train_model(client, "busy")
    while not future.done():
        label = take_count % CLASS_COUNT
        client.call("busy/record", label, expect="done")
        client.send("busy/train")
        result = generate_load(
            server.port, "/planetree/busy/in", points_by_class[label], 500, rate_hz=INPUT_RATE_HZ
        )
        assert result.lost_count == 0
        client.call("busy/stop", expect="done")
        take_count += 1


def measure_latency(transport):
    examples = generate_clusters(class_size=100, dimensions=13)
    env = {"PLANETREE_PORTABLE_SOCKETS": "1" if transport == "portable" else ""}
    with tempfile.TemporaryDirectory() as show_directory, ThreadPoolExecutor() as executor:
        learn(examples).save(Path(show_directory) / "pad.ptree")
        with ServerProcess(show_directory, env=env) as server:
            wait_until_idle(server)
            load_arguments = server.port, "/planetree/pad/in", examples.points, 10_000
            for is_teaching in (False, True):
                load_future = executor.submit(generate_load, *load_arguments, rate_hz=INPUT_RATE_HZ)
                if is_teaching:
                    teach_until_done(server, load_future)
                result = load_future.result()
                activity = "recording and training" if is_teaching else "idle"
                yield [transport, activity, *result.format_percentiles(), result.lost_count]


def measure_wekinator_latency():
    """Uses the Python client, because load_client.c cannot receive on a `--send-to` port."""
    with tempfile.TemporaryDirectory() as show_directory, OscClient() as wekinator_client:
        options = "--wekinator", "--wekinator-port", 0, "--send-to", wekinator_client.port
        with ServerProcess(show_directory, *options) as server:
            client, labelled_points = server.create_client(), make_labelled_points(13)
            wekinator_client.server_port = server.port
            add_examples(client, "outputs-1", [(label + 1, x) for label, x in labelled_points])
            train_model(client, "outputs-1")
            wekinator_client.send("/wekinator/control/startRunning")
            for sender, address, reply_name in (
                (client, "outputs-1/in", "out"),
                (wekinator_client, "/wek/inputs", "outputs"),
            ):
                latency_seconds = [
                    time_call(sender.call, address, *point, expect=reply_name)
                    for _, point in labelled_points * 100
                ]
                percentiles_us = 1e6 * np.percentile(latency_seconds, [50, 99])
                yield [address, *(f"{latency:.0f}" for latency in percentiles_us)]


def measure_recovery():
    for activity, unit, kill in (
        ("recording", "examples", kill_while_teaching),
        ("editing", "edits", kill_while_editing),
    ):
        with tempfile.TemporaryDirectory() as show_directory:
            result = kill(Path(show_directory), KILL_COUNT)
        yield [
            activity,
            f"{result.acknowledged_count} {unit}",
            result.lost_count,
            len(result.warnings),
        ]
    with tempfile.TemporaryDirectory() as directory:
        lost_count, interrupted_count = kill_while_migrating(Path(directory), KILL_COUNT)
    yield [
        f"migrating ({interrupted_count} before the rename)",
        f"{KILL_COUNT} shows",
        lost_count,
        0,
    ]


def main():
    print_table(
        "`train` to `trained` (5 x 10 targets: 0.2 s at 13 inputs, 0.3 s at 104, 1 s for audio)",
        ["Examples", "Inputs", "One `add`, ms", "First, s", "Later, s", "Then `score`, s"],
        [*starmap(measure_training_times, TRAINING_CASES), measure_audio_training_times()],
    )
    print_table(
        "Round-trip time of one model (target: p99 under 1,000 µs, none lost)",
        ["Transport", "The other model", "Median, µs", "p99, µs", "p99.9, µs", "Lost"],
        (row for transport in ("batched", "portable") for row in measure_latency(transport)),
    )
    print_table(
        "Round-trip time from python-osc, including its overhead",
        ["Address", "Median, µs", "p99, µs"],
        measure_wekinator_latency(),
    )
    print_table(
        f"Recovery after {KILL_COUNT} kills each (target: none lost)",
        ["Killed while", "Acknowledged", "Lost", "Files that failed to open"],
        measure_recovery(),
    )


if __name__ == "__main__":
    main()
