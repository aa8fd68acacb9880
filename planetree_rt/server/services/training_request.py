"""What the trainer process needs to train a show's model again."""

from typing import Any, NamedTuple

from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.server.config import ModelSettings


class TrainingRequest(NamedTuple):
    examples: Examples
    previous_model: Model | None  # whose learner and options are used
    option_overrides: dict[str, Any]  # from the show's settings; not stored in the model
    notes: dict[str, Any]


def get_option_overrides(settings: ModelSettings) -> dict[str, Any]:
    """Return the settings that are also training options, if they are set."""
    values = {key: getattr(settings, key) for key in ("inputs", "mode", "listen_ms")}
    return {key: value for key, value in values.items() if value not in (None, ())}
