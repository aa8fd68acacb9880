"""Small jobs that together call every kernel, with the argument types that real input has."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
lazy import soundfile

from planetree_rt.common.compilation import compilation_tracker
from planetree_trainer.separators.kinds import KINDS
lazy from planetree_rt.audio.drums import KIT, RATE, mix, stroke
lazy from planetree_rt.audio.streams import load_level_kernels
lazy from planetree_rt.core.examples import Examples
lazy from planetree_rt.core.features.files import sounds_in_file
lazy from planetree_rt.core.features.recipe import create_default_recipe
lazy from planetree_rt.core.gestures.dtw import DtwMatcher
lazy from planetree_rt.core.hit_detection import detect_hits_in_file
lazy from planetree_rt.core.neighbours.vptree import VPTree
lazy from planetree_rt.core.tree import PlaneTree, classify
lazy from planetree_rt.osc.peers import LOOPBACK, bind_udp_socket
lazy from planetree_rt.server.engine.inference_engine import InferenceEngine, select_transport
lazy from planetree_rt.server.engine.kind_kernels import load_all_kernels
lazy from planetree_rt.server.engine.transport import Transport
lazy from planetree_trainer.gestures.api import train_gestures
lazy from planetree_trainer.pipeline import TrainingOptions, evaluate_model, train_model
lazy from planetree_trainer.separators.separate import separate
lazy from planetree_trainer.sounds.training import train_audio

_SEPARATOR_TIME_LIMIT = 2.0  # seconds of search; compilation is not counted


def run_warm_up_job(index: int) -> bool:
    """Run `WARM_UP_JOBS[index]`, and return whether it compiled a kernel."""
    seconds_before = compilation_tracker.elapsed_seconds
    WARM_UP_JOBS[index]()
    return compilation_tracker.elapsed_seconds > seconds_before


def _generate_points(count: int, dimensions: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).normal(size=(count, dimensions))


def _warm_up_traversal() -> None:
    frames = np.array([[0.0, 1, 1, 1]])
    PlaneTree(frames).classify([0.0])
    PlaneTree(frames).classify([[0.0]])
    for dtype in (np.float32, np.float64):
        # `classify` reads frames in place, and each array layout is a separate signature.
        contiguous = np.repeat(frames, 2, axis=0).astype(dtype)
        for array in (contiguous, np.asfortranarray(contiguous), contiguous[::-1]):
            classify([0.0], array)
            array.flags.writeable = False
            classify([0.0], array)


def _warm_up_neighbours() -> None:
    points = _generate_points(400, 100)  # the tree cannot prune these, so brute force runs too
    VPTree(points).query(points + 1)
    VPTree(["kick", "snare"], "edit").query("hat")


def _warm_up_learner(learner: str) -> None:
    points = _generate_points(120, 3)
    examples = Examples.from_labels(points, np.linalg.norm(points, axis=1) > 1.5)
    options = TrainingOptions(learner)
    if model := train_model(examples, options).model:
        evaluate_model(model, options)


def _warm_up_regression() -> None:
    points = _generate_points(30, 2)
    if model := train_model(Examples.from_targets(points, points), TrainingOptions()).model:
        model.predict(points)


def _warm_up_gestures() -> None:
    ramp = np.linspace(0, 1, 20)[:, None]
    train_gestures([ramp], ["rise"]).detect_gestures(ramp)
    DtwMatcher([ramp], [0], 1).process_frame([0.0])


def _warm_up_separator(kind: str) -> None:
    for count in (12, 3000):  # large input is solved on a growing sample
        points = _generate_points(count, 2)
        x, y = points.T
        for labels in (x + y > 0, abs(x + y) > 1, x * y > 0, np.hypot(x, y) > 1):
            separate(points, labels, kind, _SEPARATOR_TIME_LIMIT)


def _warm_up_spatial_separators() -> None:
    points = _generate_points(40, 3)
    for kind in ("line", "two-level", "min-levels", "axis-min-levels", "one-direction"):
        for labels in (points.sum(axis=1) > 0, points[:, 0] * points[:, 1] > 0):
            separate(points, labels, kind, _SEPARATOR_TIME_LIMIT)


def _warm_up_audio() -> None:
    random = np.random.default_rng(0)
    with TemporaryDirectory(prefix="planetree-") as directory:
        paths = [Path(directory, f"{name}.wav") for name in ("kick", "snare")]
        for path in paths:
            strokes = [(0.5 * beat, stroke(KIT[path.stem], random)) for beat in range(1, 8)]
            soundfile.write(path, mix(strokes, 4.5), RATE)
        for mode in ("strikes", "phrases", "continuous"):
            list(detect_hits_in_file(train_audio(paths, mode=mode), paths[0]))
        list(sounds_in_file(paths[0], create_default_recipe()))
    load_level_kernels()


def _warm_up_kind_kernels() -> None:
    load_all_kernels()


def _warm_up_server() -> None:
    for transport_type in dict.fromkeys([select_transport(), Transport]):
        with bind_udp_socket(LOOPBACK, 0) as udp_socket:
            InferenceEngine([udp_socket], transport_type).transport.close()


# Jobs that share kernels are far apart, so that two processes rarely compile the same one.
WARM_UP_JOBS: list[Callable[[], None]] = [
    _warm_up_spatial_separators,
    _warm_up_server,
    _warm_up_kind_kernels,
    partial(_warm_up_learner, "default"),
    _warm_up_audio,
    _warm_up_traversal,
    _warm_up_neighbours,
    _warm_up_regression,
    _warm_up_gestures,
    partial(_warm_up_learner, "triplet"),
    partial(_warm_up_learner, "clusters"),
    *(partial(_warm_up_separator, kind) for kind in KINDS),
]
