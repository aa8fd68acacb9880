"""Recognition of audio files by extension. This module imports neither numpy nor numba."""

import os
from pathlib import Path

AUDIO_SUFFIXES = (".wav", ".wave", ".aif", ".aiff", ".aifc", ".flac", ".ogg", ".oga", ".opus",
                  ".mp3", ".caf", ".w64")  # fmt: skip
UNSUPPORTED_AUDIO_SUFFIXES = (".m4a", ".aac", ".wma")  # reported as skipped, not silently ignored


def is_audio_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in AUDIO_SUFFIXES + UNSUPPORTED_AUDIO_SUFFIXES
