"""Loads a command's MODEL argument."""

from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.core.models.base import Model
from planetree_rt.core.models.loading import load_model
from planetree_rt.formats.archive import MODEL_SUFFIX


def load_model_argument(path: Path, *later_paths: Path) -> Model:
    """Return the model at `path`. On failure, report a model in `later_paths` as misordered."""
    try:
        return load_model(path)
    except InputError:
        model_paths = [each for each in later_paths if _has_model_suffix(each) and each.is_file()]
        if not model_paths or _has_model_suffix(path):
            raise
        raise InputError(f"{path}: not a model. Put the model, {model_paths[0]}, first.") from None


def _has_model_suffix(path: Path) -> bool:
    return path.suffix.lower() == MODEL_SUFFIX
