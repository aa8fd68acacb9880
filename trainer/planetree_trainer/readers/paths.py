"""Validation of a reader's `paths` argument."""

import os
from collections.abc import Iterable
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import PathLike

Paths = PathLike | Iterable[PathLike]


def validate_paths(paths: Paths) -> list[Path]:
    """Return one path or an iterable of paths as a non-empty list."""
    is_table = getattr(paths, "ndim", 1) != 1  # a data frame would yield its column names
    is_single = isinstance(paths, str) or is_table
    validated = []
    for path in paths if isinstance(paths, Iterable) and not is_single else [paths]:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"expected a file path in paths; got {type(path).__name__}. For data in memory, "
                "use Examples.from_labels(points, labels)."
            )
        validated.append(Path(path))
    if not validated:
        raise InputError("paths is empty; expected at least one file to read examples from")
    return validated
