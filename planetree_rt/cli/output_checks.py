"""Checks on output paths, so that no command overwrites the only copy of a user's data."""

import tempfile
from pathlib import Path

from planetree_rt.common.errors import InputError, NewerFormatError
from planetree_rt.common.files import require_file
from planetree_rt.core.tree import is_tree_file
from planetree_rt.formats.archive import MODEL_SUFFIX, read_notes
from planetree_rt.formats.sclang import is_unmodified_export

_FORCE_REMEDY = "Choose another name, or add --force to replace it."


def check_model_output(path: Path, force: bool) -> None:
    """Raise InputError unless a trained model may be saved to `path`."""
    if path.suffix.lower() != MODEL_SUFFIX:
        suggested_name = f"{path.stem or 'model'}{MODEL_SUFFIX}"
        export_hint = " For a buffer, train a model and then use `planetree export`."
        raise InputError(
            f"{path}: a model's file name must end in {MODEL_SUFFIX}. Try {suggested_name}."
            + (export_hint if path.suffix else "")
        )
    _check_writable(path)
    try:
        notes = read_notes(path) if _has_content(path) else {}
    except NewerFormatError:
        raise
    except InputError:
        if force:
            return
        raise InputError(
            f"{path}: exists, and is damaged or is not a model. {_FORCE_REMEDY}"
        ) from None
    takes_path = path.with_suffix(".takes")
    if not force and (notes.get("taught_live") or takes_path.exists()):
        takes_hint = f" (see {takes_path.name})" if takes_path.exists() else ""
        raise InputError(
            f"{path}: this model was taught live{takes_hint}, and may hold the only copy of its "
            f"examples. {_FORCE_REMEDY}"
        )


def check_export_output(path: Path, force: bool, is_tree: bool) -> None:
    """Raise InputError if `path` would be overwritten without `force`, except tree by tree."""
    _check_writable(path)
    if force or not _has_content(path):
        return
    if not is_tree:
        raise InputError(f"{path}: already exists. {_FORCE_REMEDY}")
    if not _is_exported_tree(path):
        raise InputError(
            f"{path}: already exists, and is not an exported tree, or was edited. {_FORCE_REMEDY}"
        )


def _is_exported_tree(path: Path) -> bool:
    if path.suffix.lower() != ".scd":
        return is_tree_file(path)
    return is_unmodified_export(require_file(path).read_bytes())


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a directory. Specify a file to write.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Check that its directory exists and "
            "is writable."
        ) from None
