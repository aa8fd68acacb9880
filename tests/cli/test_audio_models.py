import planetree_rt as pt
from tests.support.audio import write_kit
from tests.support.command import run_planetree


def test_audio_model_is_extended_with_new_recordings(tmp_path):
    write_kit(tmp_path / "first", ("kick", "snare"), strokes=4)
    write_kit(tmp_path / "second", ("hat", "kick"), strokes=4)
    run_planetree("train", "first", "-o", "kit.ptree", cwd=tmp_path)
    run_planetree("train", "kit.ptree", "second", "-o", "bigger.ptree", cwd=tmp_path)
    examples = pt.Model.load(tmp_path / "bigger.ptree").examples
    assert examples.labels == ("kick", "snare", "hat")
    assert examples.counts.tolist() == [8, 4, 4]
    assert all(examples.audio)
