import pickle

import numpy as np
import pytest

from planetree_rt import InputError, Model, PlaneTree
from planetree_rt.audio.drums import RATE
from planetree_rt.core.features.files import sounds_in_file
from planetree_rt.core.hit_selection import MIN_PROBABILITY, compute_sigmoid
from planetree_rt.core.models.hit_model import HitModel
from planetree_trainer.sounds.hit_scorer import fit_hit_scorer
from planetree_trainer.sounds.hit_tree import build_hit_tree, compute_tree_depth
from tests.support.audio import synthesise_pattern, train_hit_kit, write_audio

NAMES = ["kick", "hat", "snare", "hat"]


@pytest.mark.parametrize(("classes", "unit_count"), [([1], 2), ([0, 2], 0), ([0, 1, 2], 4)])
def test_tree_equals_scorer(classes, unit_count):
    rng, examples = np.random.default_rng(0), train_hit_kit().examples
    points = np.float32(rng.normal(3, 2, (2000, examples.dimensions)))
    points[:, -1] = 0
    targets = np.abs(points[:, : len(classes)] - 4) > 2
    scorer = fit_hit_scorer(points, targets, unit_count, 100, rng, lambda fraction: None)
    scorer = scorer.rescale_log_odds(1.5, -0.5)
    tree, leaf_classes, trust = build_hit_tree(scorer, np.array(classes), points, targets)
    model = HitModel(tree, leaf_classes, examples, trust)
    leaves, probabilities = model.evaluate_instruments(points)
    assert probabilities == pytest.approx(
        compute_sigmoid(scorer.compute_log_odds(points)), abs=1e-4
    )
    expected_numbers = np.where(probabilities > MIN_PROBABILITY, np.add(classes, 1), 0)
    assert np.array_equal(model.leaf_class_numbers[leaves], expected_numbers)
    assert tree.depth == compute_tree_depth(len(classes), unit_count)


def test_file_and_pickle_round_trips_keep_hits_and_audio(tmp_path):
    model, samples = train_hit_kit(), synthesise_pattern(NAMES)
    model.save(tmp_path / "kit.ptree")
    for restored in (Model.load(tmp_path / "kit.ptree"), pickle.loads(pickle.dumps(model))):
        assert restored.detect_hits(samples, RATE) == model.detect_hits(samples, RATE)
        assert (restored.kind, restored.report) == ("hits", model.report)
        assert restored.examples.audio.tolist() == model.examples.audio.tolist()


def test_feature_vectors_have_same_labels_in_predict_export_and_osc(tmp_path, start_server):
    model, path = train_hit_kit(), write_audio(tmp_path / "a.wav", synthesise_pattern(NAMES))
    points = np.array([sound.features for sound in sounds_in_file(path, model.recipe)])
    assert model.predict(points).tolist() == NAMES
    (tmp_path / "tree.wav").write_bytes(model.export_bytes(".wav"))
    paths = PlaneTree.read(tmp_path / "tree.wav").classify(points)
    assert [model.path_labels[each] for each in paths] == NAMES
    model.save(tmp_path / "kit.ptree")
    client = start_server(tmp_path / "kit.ptree").create_client()
    for point, name in zip(points.tolist(), NAMES, strict=True):
        client.send("kit/in", *point)
        assert client.wait_for("out")[1] == name


def test_summary_lists_the_paths_that_feature_vectors_reach():
    model = train_hit_kit()
    paths = {path for each in model.get_summary().classes for path in each.paths}
    assert set(model.tree.classify(model.examples.points).tolist()) <= paths
    assert len(paths) < 20


def test_invalid_loudness_ranges_are_refused():
    model = train_hit_kit().replace_fields(notes={"loudness_ranges_db": "loud"})
    with pytest.raises(InputError, match="loudness ranges"):
        model.detect_hits(np.zeros(100), RATE)
