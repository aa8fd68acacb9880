"""Paths of reference data and oracles, which are outside the repository for licensing reasons."""

import sys
from importlib import import_module
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
DATA_DIRECTORY = SHARED_DIRECTORY / "data"


def import_shared_module(subdirectory, module_name):
    """Import `module_name` from `SHARED_DIRECTORY / subdirectory`."""
    directory = str(SHARED_DIRECTORY / subdirectory)
    if directory not in sys.path:
        sys.path.append(directory)
    return import_module(module_name)
