"""Scenes of models whose examples have changed since training."""

import asyncio
import gc
import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from planetree_rt import Examples
from planetree_rt.plots.scene import build_scene
from planetree_rt.server.snapshots import ModelContents, ServerStatus
from planetree_rt.web.snapshot_cache import ServerCalls, SnapshotCache
from planetree_trainer.gestures.api import train_gestures
from planetree_trainer.regression.learn import learn_regression
from tests.support.page import generate_clusters, generate_swipes, train_with_report

KINDS = ("classifier", "regression", "gesture")


@cache
def train_model(kind):
    examples = generate_clusters("abc")
    if kind == "regression":
        return learn_regression(Examples.from_targets(examples.points, examples.points))
    return train_gestures(*generate_swipes()) if kind == "gesture" else train_with_report(examples)


def request_scene(model, examples, is_pad=False):
    ids = np.arange(len(examples or ()))
    contents = ModelContents(model, examples, ids, np.full(len(model.examples), -1))
    status = ServerStatus(None, None, [], [SimpleNamespace(name="pad", version=1, revision=1)])
    snapshot_cache = SnapshotCache(ServerCalls(lambda: status, lambda _: contents, Mock()))
    payload = asyncio.run(snapshot_cache.get_scene_entry("pad", is_pad)).payload
    return json.loads(payload, parse_constant=pytest.fail)  # a browser rejects NaN


@pytest.mark.parametrize("model_kind", KINDS)
def test_tree_is_drawn_with_no_examples_or_those_of_any_kind_and_width(model_kind):
    model = train_model(model_kind)
    other_examples = [train_model(kind).examples for kind in KINDS]
    other_examples += [generate_clusters("x", dimensions=width) for width in (1, 5)]
    for examples in (None, *other_examples):
        scene = request_scene(model, examples)
        assert len(scene["points"]["x"]) == len(examples or ())
        assert scene["tree_nodes"]


@pytest.mark.parametrize("model_kind", KINDS)
def test_scene_leaves_no_reference_cycle_that_retains_the_tree(model_kind):
    model = train_model(model_kind)
    build_scene(model)  # loading modules and kernels leaves cycles
    gc.collect()
    build_scene(model)
    assert gc.collect() == 0


def test_tree_keeps_the_label_that_it_sends_after_a_rename():
    model = train_model("classifier")
    scene = request_scene(model, replace(model.examples, labels=("renamed", "b", "c")))
    assert {node["label"]["text"] for node in scene["tree_nodes"] if node["label"]} == set("abc")


def test_pad_covers_the_unit_square_unless_examples_lie_outside():
    model = train_model("classifier")
    points = model.examples.points.clip(0.2, 0.8)
    assert request_scene(model, replace(model.examples, points=points), True)["bounds"] == [
        0,
        0,
        1,
        1,
    ]
    assert (
        request_scene(model, replace(model.examples, points=100 * points), True)["bounds"][2] > 80
    )
