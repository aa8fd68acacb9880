"""Loads a model from any supported file."""

from pathlib import Path

from planetree_rt.common.files import PathLike
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.base import Model
from planetree_rt.core.tree import PlaneTree
from planetree_rt.formats.archive import MODEL_SUFFIX


def load_model(path: PathLike) -> Model:
    """Return the model in a .ptree file, or the bare tree in a file of frames."""
    if Path(path).suffix.lower() == MODEL_SUFFIX:
        return Model.load(path)
    return BareTreeModel(PlaneTree.read(path))
