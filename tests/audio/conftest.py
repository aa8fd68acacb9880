from dataclasses import replace

import pytest

from planetree_trainer.learners.learn import learn
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.training import train_audio
from tests.support.audio import write_kit


@pytest.fixture(scope="session")
def kit_model_path(tmp_path_factory):
    """A model of kick, snare and hat. Its training clips are in the sibling directory `sounds`."""
    directory = tmp_path_factory.mktemp("kit")
    train_audio([write_kit(directory / "sounds")]).save(directory / "kit.ptree")
    return directory / "kit.ptree"


@pytest.fixture(scope="session")
def version_1_model(kit_model_path):
    """A classifier of the version 1 features, with no audio."""
    examples = read_sounds([kit_model_path.parent / "sounds"], listen_ms=20)
    return learn(replace(examples, audio=None))
