import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from planetree_rt import InputError, Model
from planetree_rt.core.features.files import sounds_in_file
from planetree_rt.core.features.recipe import (
    RECIPE_VERSION,
    Recipe,
    create_default_recipe,
    find_audio_recipe_error,
)
from planetree_trainer.sounds.material import read_sounds
from tests.support.audio import classify_file

FIXTURES = Path(__file__).parent / "fixtures"


def test_version_1_fixture_has_unchanged_features_and_labels():
    model, audio_path = Model.load(FIXTURES / "recipe-1.ptree"), FIXTURES / "recipe-1.flac"
    assert classify_file(model, audio_path) == ["kick", "hat", "snare"] * 2
    examples = read_sounds([audio_path], say=print)
    assert model.recipe["version"] == 1
    np.testing.assert_allclose(examples.windows, model.examples.windows, atol=0.02)


def test_version_2_fixture_has_unchanged_hits():
    """The fixture was trained on three kicks and three snares, so it names each hat a snare."""
    model = Model.load(FIXTURES / "recipe-2.ptree")
    hits = model.detect_hits(*soundfile.read(FIXTURES / "recipe-1.flac"))
    assert (model.kind, model.recipe["version"]) == ("hits", 2)
    assert all(model.examples.audio)
    assert [hit.label for hit in hits] == ["kick", "snare", "snare"] * 2
    assert [hit.time for hit in hits] == pytest.approx(0.4 * np.arange(1, 7), abs=0.001)
    assert [hit.path for hit in hits] == [104, 112, 114] * 2
    assert hits[1].confidence == pytest.approx(0.982, abs=0.001)
    assert hits[1].velocity == pytest.approx(0.871, abs=0.001)


def test_recipe_round_trip_preserves_json_text():
    stored = Recipe("phrases", 5, (5, 12.5, 0), fixed=True, top_hz=3600.0, gate_db=-40.5).to_dict()
    assert json.dumps(Recipe.from_dict(stored).to_dict()) == json.dumps(stored)


@pytest.mark.parametrize("changes", [{}, {"mode": "added later", "windows_ms": None}])
def test_newer_version_is_rejected_before_other_keys_are_validated(changes):
    newer_recipe = create_default_recipe() | {"version": RECIPE_VERSION + 1} | changes
    assert find_audio_recipe_error(create_default_recipe()) is None
    with pytest.raises(InputError, match=f"version {RECIPE_VERSION + 1}, is newer.*Upgrade"):
        next(sounds_in_file(FIXTURES / "recipe-1.flac", newer_recipe))


def test_vector_recipe_error_names_feature_source():
    flucoma_recipe = {"kind": "vectors", "source": "FluCoMa"}
    assert "computed by FluCoMa" in find_audio_recipe_error(flucoma_recipe)
    assert "rows of numbers" in find_audio_recipe_error({"kind": "vectors"})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("version", None),
        ("version", 0),
        ("mode", "loud"),
        ("mode", "continuous"),
        ("listen_ms", 7),
        ("top_hz", "high"),
        ("top_hz", float("nan")),
        ("windows_ms", [20, 0, 1e9]),
        ("windows_ms", 20),
        ("fixed", "yes"),
        ("gate_db", None),
    ],
)
def test_invalid_value_error_names_key(key, value):
    message = find_audio_recipe_error(create_default_recipe() | {key: value})
    assert "recipe is invalid" in message and key in message


@pytest.mark.parametrize("key", sorted(create_default_recipe().keys() - {"kind"}))
def test_missing_key_error_names_key(key):
    recipe = create_default_recipe()
    del recipe[key]
    assert f"missing required field `{key}`" in find_audio_recipe_error(recipe)
