import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from planetree_rt import Examples, InputError, Model
from planetree_trainer.learners.learn import learn
from planetree_trainer.pipeline import (
    LEARNERS,
    TrainingOptions,
    evaluate_model,
    train_model,
    train_scored_model,
)
from planetree_trainer.sounds.material import read_sounds
from tests.support.audio import write_kit

LABELS = np.array(["kick", "snare"]).repeat(20)
# Either feature separates the classes.
POINTS = np.random.default_rng(0).normal(size=(40, 2)) + 10 * (LABELS == "snare")[:, None]
EXAMPLES = Examples.from_labels(POINTS, LABELS)
XOR_EXAMPLES = Examples.from_labels([[0, 0], [1, 1], [0, 1], [1, 0]], list("aabb"))
OPTIONS_BY_LEARNER = {
    "default": TrainingOptions(),
    "triplet": TrainingOptions("triplet"),
    "separator": TrainingOptions("separator", separator_kind="line"),
    "clusters": TrainingOptions("clusters", cluster_count=2),
}


class CancelledError(Exception):
    pass


@pytest.mark.parametrize("learner", OPTIONS_BY_LEARNER)
def test_learner_trains_its_model_kind_and_scores_it(learner):
    options = OPTIONS_BY_LEARNER[learner]
    result = train_model(EXAMPLES, options)
    assert (result.model.kind, result.stopped_early) == (LEARNERS[learner].model_kind, False)
    assert len(set(zip(result.model.predict(POINTS), LABELS, strict=True))) == 2
    report = evaluate_model(result.model, options)
    assert report is None if learner == "clusters" else report.accuracy >= 0.9


def test_default_learner_receives_seed_and_max_depth():
    model = train_model(EXAMPLES, TrainingOptions(seed=7, max_depth=1)).model
    assert (model.notes["seed"], model.tree.depth) == (7, 1)
    assert np.array_equal(model.tree.frames, learn(EXAMPLES, 1, 7).tree.frames)


@pytest.mark.parametrize("learner", OPTIONS_BY_LEARNER)
def test_unselected_inputs_are_stored_but_do_not_affect_paths(learner):
    model = train_model(EXAMPLES, replace(OPTIONS_BY_LEARNER[learner], inputs=(2,))).model
    assert np.array_equal(model.examples.points, EXAMPLES.points)
    paths = model.tree.classify(POINTS)
    assert np.array_equal(model.tree.classify(POINTS * [-100, 1]), paths)
    assert len(set(paths)) > 1


def test_evaluation_uses_only_selected_inputs():
    noise = np.random.default_rng(1).normal(size=(len(POINTS), 1))
    examples = Examples.from_labels(np.hstack([POINTS, noise]), LABELS)
    options = TrainingOptions(inputs=(3,))
    assert evaluate_model(train_model(examples, options).model, options).accuracy < 0.8


def test_audio_window_is_chosen_and_logged(tmp_path):
    examples, lines = read_sounds([write_kit(tmp_path / "kit", strokes=3)]), []
    model = train_model(examples, TrainingOptions("triplet"), log=lines.append).model
    window_index = list(model.recipe["windows_ms"]).index(model.recipe["listen_ms"])
    assert np.array_equal(model.examples.points, model.examples.windows[:, window_index])
    assert any("chosen" in line for line in lines)


def test_inseparable_examples_give_no_model_and_log_witness():
    lines = []
    result = train_model(XOR_EXAMPLES, OPTIONS_BY_LEARNER["separator"], log=lines.append)
    assert (result.model, result.stopped_early) == (None, False)
    assert all(f"row {number}" in "\n".join(lines) for number in range(1, 5))


def test_separator_timeout_stops_early_and_gives_no_report():
    rng = np.random.default_rng(0)
    examples = Examples.from_labels(rng.normal(size=(400, 6)), rng.integers(0, 2, 400))
    options = TrainingOptions("separator", separator_kind="two-level", time_limit=0)
    assert train_model(examples, options).stopped_early
    assert evaluate_model(learn(examples, max_depth=1), options) is None


@pytest.mark.parametrize("learner", ["default", "triplet", "separator"])
def test_progress_callback_interrupts_training(learner):
    def cancel_training(task, fraction):
        raise CancelledError

    with pytest.raises(CancelledError):
        train_model(EXAMPLES, OPTIONS_BY_LEARNER[learner], cancel_training)


def test_progress_is_monotonic_and_interrupts_inside_fold():
    model, fractions = learn(EXAMPLES), []
    report = evaluate_model(model, TrainingOptions(), lambda _, value: fractions.append(value))
    assert fractions == sorted(fractions) and len(set(fractions)) == report.folds

    calls = []

    def cancel_on_second_call(task, fraction):
        calls.append(fraction)
        if len(calls) == 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        evaluate_model(model, TrainingOptions(), cancel_on_second_call)
    assert calls == [0, 0]  # both during the first fold


@pytest.mark.parametrize("learner", OPTIONS_BY_LEARNER)
def test_scored_model_equals_that_of_separate_steps(learner):
    options = OPTIONS_BY_LEARNER[learner]
    expected = train_model(EXAMPLES, options).model
    actual = train_scored_model(EXAMPLES, options).model
    assert np.array_equal(actual.tree.planes, expected.tree.planes)
    assert actual.report == evaluate_model(expected, options)


def test_interrupt_of_training_also_ends_concurrent_scoring():
    calls = []

    def cancel_training(task, fraction):
        calls.append(task)
        raise CancelledError

    with pytest.raises(CancelledError):
        train_scored_model(EXAMPLES, TrainingOptions(), cancel_training)
    assert calls == ["Training"]


def test_invalid_options_are_rejected():
    with pytest.raises(InputError, match="learner is 'forest'; expected one of default"):
        TrainingOptions("forest")
    with pytest.raises(InputError, match="separator_kind is None"):
        train_model(EXAMPLES, TrainingOptions("separator"))


def test_importing_pipeline_imports_no_learner():
    script = "import sys, planetree_trainer.pipeline; print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    modules = {name for name in process.stdout.split() if name.startswith("planetree_trainer.")}
    assert modules == {"planetree_trainer.pipeline"}


def test_clock_input_affects_neither_label_nor_confidence():
    milliseconds, messages = 52_000 + 20 * np.arange(len(POINTS)), []
    examples = Examples.from_labels(np.column_stack([milliseconds, POINTS]), LABELS)
    model = train_model(examples, TrainingOptions(), log=messages.append).model
    assert messages == ["Input 1 only counts up, like a clock, so the model ignores it."]
    later_points = np.column_stack([milliseconds + 600_000, POINTS])
    assert model.predict(later_points).tolist() == LABELS.tolist()
    assert (model.confidence(later_points) == model.confidence(examples.points)).all()
    assert model.confidence(later_points).min() > 0.5


def test_inputs_connected_in_the_recipe_are_the_default():
    examples = replace(EXAMPLES, recipe={"kind": "vectors", "inputs": [2]})
    model = train_model(examples, TrainingOptions()).model
    assert model.predict([[0, 10], [10, 0]]).tolist() == ["snare", "kick"]
    assert (model.examples.points == EXAMPLES.points).all()


@pytest.mark.parametrize("options", OPTIONS_BY_LEARNER.values(), ids=OPTIONS_BY_LEARNER)
def test_options_are_recovered_from_saved_model(options, tmp_path):
    train_model(EXAMPLES, options).model.save(tmp_path / "m.ptree")
    model = Model.load(tmp_path / "m.ptree")
    assert TrainingOptions.from_model(model) == options
    del model.notes["options"]  # as the first release saved it
    assert TrainingOptions.from_model(model) == options


def test_class_learner_refuses_continuous_targets():
    with pytest.raises(InputError, match="for a regression model"):
        train_model(Examples.from_targets(POINTS, POINTS), TrainingOptions("triplet"))
