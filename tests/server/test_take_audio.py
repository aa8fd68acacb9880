"""The storage of sounds with their audio, and the export of a take."""

import numpy as np
import pytest
import soundfile

from planetree_rt.common.errors import InputError
from planetree_rt.core.features.clips import Clip, encode_clip
from planetree_rt.core.features.descriptors import FEATURE_COUNT
from planetree_rt.core.features.recipe import create_default_recipe
from planetree_rt.server.storage.example_rows import ExampleRows
from planetree_rt.server.storage.take_audio import write_take_audio
from tests.support.command import run_planetree
from tests.support.stores import open_model_store, record_take

RECIPE = create_default_recipe()
SHORT_RECIPE = RECIPE | {"windows_ms": [RECIPE["listen_ms"], 0]}


def create_tone(sample_rate):
    return np.float32(0.5 * np.sin(2 * np.pi * 440 * np.arange(sample_rate // 5) / sample_rate))


def create_sound(recipe=RECIPE, sample_rate=48000, has_audio=True):
    """Return a chunk of one sound, in which each window's features equal its length."""
    windows = np.repeat(np.float32(recipe["windows_ms"])[None, :, None], FEATURE_COUNT, axis=2)
    audio = encode_clip(Clip(create_tone(sample_rate), sample_rate, 0)) if has_audio else b""
    return ExampleRows(windows, audio=np.fromiter([audio], object)), recipe


def record_sounds(store, *chunks):
    store.begin_take("classifier", "tone")
    store.extend_take(list(chunks))
    store.finish_take()


def test_take_is_exported_as_its_clips_at_the_highest_sample_rate(tmp_path):
    with open_model_store(show := tmp_path / "show") as store:
        record_sounds(store, create_sound(), create_sound(sample_rate=24000))
        record_sounds(store, create_sound(has_audio=False))
        assert [take.has_audio for take in store.list_takes()] == [True, False]
        with pytest.raises(InputError, match="learns from sounds only"):
            record_take(store, "vector", [[0] * FEATURE_COUNT])
    path = tmp_path / "take.wav"
    assert write_take_audio(show, "m", 1, path) == pytest.approx(0.4)
    samples, sample_rate = soundfile.read(path)
    assert sample_rate == 48000
    assert samples[:-50] == pytest.approx(np.tile(create_tone(48000), 2)[:-50], abs=0.02)
    with pytest.raises(InputError, match="take 2 has no audio"):
        write_take_audio(show, "m", 2, path)


def test_sounds_of_different_recipes_need_audio(tmp_path):
    with open_model_store(tmp_path) as store:
        record_sounds(store, create_sound(), create_sound(SHORT_RECIPE))
        record_sounds(store, create_sound(SHORT_RECIPE))
        examples = store.read_training_input().examples
        assert examples.points[:, 0].tolist() == [RECIPE["listen_ms"]] * 3
        assert examples.audio.tolist() == create_sound()[0].audio.tolist() * 3
        assert examples.takes.tolist() == [0, 1, 2]
        with pytest.raises(InputError, match="other analysis windows"):
            record_sounds(store, create_sound(SHORT_RECIPE, has_audio=False))


def test_command_line_lists_and_exports_takes(tmp_path):
    with open_model_store(show := tmp_path / "show") as store:
        record_sounds(store, create_sound())
    assert "tone (with audio)" in run_planetree("show", show).stdout
    arguments = "export", show / "m.takes", tmp_path / "take.wav", "--take", 1
    run_planetree(*arguments)
    assert soundfile.read(tmp_path / "take.wav")[0] == pytest.approx(create_tone(48000), abs=1e-3)
    assert "already exists" in run_planetree(*arguments, status=2).stderr
