import pytest

from planetree_trainer.separators import engine


@pytest.fixture(params=["direct", "incremental"])
def coreset_mode(request, monkeypatch):
    """Run a test twice: small inputs solved directly, and through a growing coreset."""
    if request.param == "incremental":
        monkeypatch.setattr(engine, "INITIAL_CORESET_SIZE", 1)
        monkeypatch.setattr(engine, "FULL_INPUT_FRACTION", 1)
