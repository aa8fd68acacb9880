"""Common OSC requests for the server's tests, and minimal models to send them to."""

import struct

import numpy as np

import planetree_rt as pt
from planetree_rt.core.models.classifier import ClassifierModel

SPLIT_FRAMES = [[0.5, 1.0, 1, 1]]  # one node: x > 0.5 branches left, to path 2


def write_tree(directory, name="split", frames=SPLIT_FRAMES):
    path = directory / f"{name}.npy"
    pt.PlaneTree(frames).write(path)
    return path


def write_model(path, high="high", low="low"):
    """Save a one-dimensional classifier: label `high` above 0.5, otherwise label `low`."""
    points = np.r_[np.linspace(0.8, 1, 10), np.linspace(0, 0.2, 10)][:, None]
    examples = pt.Examples(points, np.repeat([0, 1], 10), (high, low))
    ClassifierModel.from_nodes([[0.5, 1.0]], [[~0, ~1]], examples).save(path)
    return path


def encode_bundle(*elements, time_tag=1):
    content = b"".join(struct.pack(">i", len(element)) + element for element in elements)
    return b"#bundle\0" + struct.pack(">Q", time_tag) + content


def sample_cluster(centre, count=8, seed=0):
    """Return `count` points from a narrow Gaussian at `centre`, as lists."""
    noise = np.random.default_rng(seed).normal(0, 0.03, (count, len(centre)))
    return (centre + noise).tolist()


def record_frames(client, model_name, label, frames, command_name="record"):
    """Record one take, and return the model's example count."""
    client.call(f"{model_name}/{command_name}", label, expect="done")
    for frame in frames:
        client.send(f"{model_name}/in", *frame)
    return client.call(f"{model_name}/stop", expect="done")[1]


def record_takes(client, model_name, **centre_by_label):
    """Record one take per label, from a cluster at that label's centre."""
    for label, centre in centre_by_label.items():
        record_frames(client, model_name, label, sample_cluster(centre))


def train_model(client, model_name):
    """Train and return the new revision. Also consume the `score` reply that follows."""
    revision = client.call(f"{model_name}/train", expect="trained")[0]
    assert client.wait_for("score")[0] == revision
    return revision


def request_label(client, model_name, *point):
    """Return the label that the model predicts for `point`."""
    return client.call(f"{model_name}/in", *map(float, point), expect="out")[1]


def expect_error(client, address, *arguments):
    """Send a message and return the text of its error reply."""
    return client.call(address, *arguments, expect="error")[1]


def request_classes(client, model_name):
    """Return the arguments of each `class` reply, as tuples."""
    client.send(f"{model_name}/classes")
    replies = client.drain_replies(model_name)
    return [tuple(reply.params) for reply in replies if reply.method_name == "class"]


def request_takes(client, model_name):
    """Return the arguments of each `take` reply, as tuples."""
    client.send(f"{model_name}/takes")
    takes = []
    while (reply := client.receive()).params[:1] != ["takes"]:
        assert reply.method_name != "error", reply
        takes += [tuple(reply.params)] * (reply.method_name == "take")
    return takes
