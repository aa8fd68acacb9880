"""Determines whether a command's DATA arguments are audio or feature vectors."""

from collections.abc import Sequence
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import require_file
from planetree_trainer.readers.sources import is_vector_source
lazy from planetree_trainer.sounds.material import contains_audio


def is_audio_data(paths: Sequence[Path]) -> bool:
    """Return whether `paths` are audio. Raise InputError if one is missing or they are mixed."""
    for path in paths:
        if not path.exists():
            require_file(path)
    vector_paths = [path for path in paths if is_vector_source(path)]
    other_paths = [path for path in paths if path not in vector_paths]
    if not other_paths or not contains_audio(other_paths):
        return False
    # A table beside a recording may be its marker file, which the audio reader checks.
    vector_paths = [path for path in vector_paths if path.suffix.lower() not in (".csv", ".tsv")]
    if vector_paths:
        raise InputError(
            f"{vector_paths[0]}: contains features, but other DATA arguments contain audio. "
            "Pass only one kind."
        )
    return True
