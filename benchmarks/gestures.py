"""Detection quality, false events, training time and cost per frame of gesture models.

Projects are scored by the reference protocol: F-measure on streams of held-out recordings, three
seeds. Its baseline is subsequence DTW with the threshold tuned on the test stream. The synthetic
sets are in tests/support/gestures.py; each cell has ten performances of each gesture. The cost per
frame is that of the reply path's kernel, called from a compiled loop.
"""

from functools import partial

import numpy as np

from benchmarks.timing import measure_min_seconds, print_table
from planetree_trainer.gestures.api import train_gestures
from tests.support.gestures import (
    RAMPS,
    SHAPES,
    compute_f_measure,
    create_idle_stream,
    create_spline,
    perform_gesture,
    record_gestures,
    render_performances,
    train_synthetic_model,
)
from tests.support.shared import DATA_DIRECTORY, import_shared_module

VARIATIONS = {
    "as recorded": {},
    "speed 0.5": {"speed": 0.5},
    "speed 0.75": {"speed": 0.75},
    "speed 2": {"speed": 2},
    "size 0.5": {"size": 0.5},
    "size 2": {"size": 2},
    "other pose": {"offset": 5},
}
IDLE_FRAME_COUNT = 10 * 60 * 60  # ten minutes at 60 Hz


def create_splines(lengths, dimensions):
    random = np.random.default_rng(1)
    return {i: (create_spline(random, dimensions), length) for i, length in enumerate(lengths)}


def score_projects(protocol):
    def score_model(training_set, stream, expected):
        events = train_gestures(*zip(*training_set, strict=True)).detect_gestures(stream)
        return protocol.compute_f_measure(expected, [event[:2] for event in events])

    scores = []
    for project in sorted((DATA_DIRECTORY / "wekinator" / "gestures").iterdir()):
        functions = score_model, protocol.score_baseline
        scores.append([protocol.evaluate_project(project, score=each) for each in functions])
        yield project.name, *(f"{score:.2f}" for score in scores[-1])
    yield "**mean** (target: 0.72)", *(f"{score:.2f}" for score in np.mean(scores, axis=0))


def score_synthetic_sets():
    sets = {
        "3 shapes": SHAPES,
        "rising and falling ramp": RAMPS,
        "5 curves of 6 inputs": create_splines([40] * 5, 6),
        "curves of 12, 40 and 200 frames": create_splines([12, 40, 200], 3),
    }
    for name, gestures in sets.items():
        for recording_count in (1, 3):
            model = train_synthetic_model(gestures, recording_count)
            random, cells = np.random.default_rng(2), []
            for variation in VARIATIONS.values():
                frames, expected = render_performances(gestures, 10, random, **variation)
                cells.append(f"{compute_f_measure(expected, model.detect_gestures(frames)):.2f}")
            idle_frames = create_idle_stream(frames.shape[1], IDLE_FRAME_COUNT, random)
            yield name, recording_count, *cells, len(model.detect_gestures(idle_frames))


def measure_times():
    for lengths in ([25] * 5, [60] * 5, [250] * 5, [15, 30, 60, 120, 240]):
        gestures, random = create_splines(lengths, 6), np.random.default_rng(2)
        train = partial(train_gestures, *record_gestures(gestures, 5, random))
        frames = np.vstack([perform_gesture(each, random) for each in [*gestures.values()] * 50])
        process = partial(train().create_stream().process_frames, frames.astype(np.float32))
        yield (
            ", ".join(map(str, dict.fromkeys(lengths))),
            f"{measure_min_seconds(train, 2):.2f}",
            f"{1e6 * measure_min_seconds(process) / len(frames):.1f}",
        )


def main():
    protocol = import_shared_module("evaluation", "gestures")
    print_table("Wekinator projects", ["F-measure", "planetree", "DTW"], score_projects(protocol))
    header = ["F-measure", "Recordings", *VARIATIONS, "Events in 10 idle minutes (target: 1)"]
    print_table("Synthetic gestures", header, score_synthetic_sets())
    header = ["Frames per gesture", "Training (s; target: 2)", "Frame (µs; target: 10)"]
    print_table("Five gestures of five recordings, 6 inputs", header, measure_times())


if __name__ == "__main__":
    main()
