import pytest

from tests.support.gestures import SHAPES, train_synthetic_model


@pytest.fixture(scope="session")
def model():
    return train_synthetic_model(SHAPES)
