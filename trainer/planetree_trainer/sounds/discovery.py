"""Discovery of recordings, each labelled by its directory, its file name or its markers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import PathLike
from planetree_rt.core.features.suffixes import is_audio_file
from planetree_trainer.file_labels import (
    compose_name,
    find_files,
    get_directory_label,
    list_entries,
)
from planetree_trainer.file_labels import strip_take_number as strip_take_number
from planetree_trainer.sounds.markers import (
    MARKER_SUFFIXES,
    Region,
    is_marker_file,
    read_cue_regions,
    read_regions,
)


class LabelledFile(NamedTuple):
    path: Path
    display_name: str
    label: str
    regions: list[Region] | None = None  # if there are any, their labels override `label`
    is_labelled_by_name: bool = False


def find_audio_files(path: Path) -> Iterator[Path]:
    """Yield `path` if it is an audio file, or the audio files at any depth below it."""
    return find_files(path, is_audio_file)


def find_labelled_files(paths: Iterable[PathLike]) -> list[LabelledFile]:
    """Return the recordings in `paths`, which are audio files, marker files and directories."""
    unique_paths = list(dict.fromkeys(map(Path, paths)))
    for path in unique_paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory. Check the path.")
    directories = [path for path in unique_paths if path.is_dir()]
    files = [path for path in unique_paths if not path.is_dir()]
    recordings = _label_by_name(files)
    for directory in directories:
        entries = list_entries(directory)
        nested = [
            file for entry in entries if entry.is_dir() for file in _label_by_directory(entry)
        ]
        if len(directories) > 1 and not nested:
            recordings += _label_by_directory(directory)
        else:
            recordings += nested + _label_by_name([each for each in entries if not each.is_dir()])
    marker_paths = _match_marker_files([file.path for file in recordings], files, directories)
    if not any(is_marker_file(path) for paths in marker_paths.values() for path in paths):
        # The clips of a sample library may each have a note of the same name.
        marker_paths.update({file.path: [] for file in recordings if not file.is_labelled_by_name})
    return [
        file._replace(regions=_read_markers(file, marker_paths[file.path])) for file in recordings
    ]


def _label_by_directory(directory: Path) -> list[LabelledFile]:
    label = get_directory_label(directory)
    return [
        LabelledFile(path, f"{label}/{path.relative_to(directory).as_posix()}", label)
        for path in find_audio_files(directory)
    ]


def _label_by_name(files: list[Path]) -> list[LabelledFile]:
    return [
        LabelledFile(path, path.name, compose_name(path.stem), is_labelled_by_name=True)
        for path in filter(is_audio_file, files)
    ]


def _read_markers(file: LabelledFile, marker_paths: list[Path]) -> list[Region]:
    if marker_paths:
        return sorted({region for path in marker_paths for region in read_regions(path)})
    regions = read_cue_regions(file.path) if file.path.is_file() else []
    # In a class directory, a single cue is more likely a sampler's start point than a label.
    return regions if file.is_labelled_by_name or len(regions) > 1 else []


def _match_marker_files(
    recordings: list[Path], given_files: list[Path], directories: list[Path]
) -> defaultdict[Path, list[Path]]:
    """Return each recording's marker files. Raise InputError for one that has no recording."""
    marker_paths = defaultdict[Path, list[Path]](list)
    for recording in recordings:
        siblings = (recording.with_suffix(suffix) for suffix in MARKER_SUFFIXES)
        marker_paths[recording] = list(filter(Path.is_file, siblings))
    matched = {path for paths in marker_paths.values() for path in paths}
    found = [path for each in directories for path in find_files(each, _has_marker_suffix)]
    given = [path for path in given_files if not is_audio_file(path)]
    has_own_markers = {recording for recording in recordings if marker_paths[recording]}
    for path in dict.fromkeys(given + found):
        if path in matched or not recordings:
            continue
        if _has_marker_suffix(path) and path.is_file() and is_marker_file(path):
            recording = _find_recording(path, recordings)
            if path in given or recording not in has_own_markers:
                marker_paths[recording].append(path)
        elif path in given and not directories:
            raise InputError(
                f"{path}: neither a recording nor a marker file. A marker file has a start, an "
                "optional end and a label on each line, separated by tabs or commas."
            )
    return marker_paths


def _has_marker_suffix(path: Path) -> bool:
    return path.suffix.lower() in MARKER_SUFFIXES


def _find_recording(marker_path: Path, recordings: list[Path]) -> Path:
    """Return the recording whose name starts that of `marker_path`, or else the only one."""
    name = marker_path.name.casefold()
    named = [
        path
        for path in recordings
        if name.startswith(stem := path.stem.casefold()) and not name[len(stem) :][:1].isalnum()
    ]
    longest = [path for path in named if len(path.stem) == max(len(each.stem) for each in named)]
    for candidates in longest, recordings:
        nearby = [path for path in candidates if path.parent == marker_path.parent]
        if len(nearby or candidates) == 1:
            return (nearby or candidates)[0]
    raise InputError(
        f"{marker_path}: a marker file that matches no single recording. Give it its recording's "
        "name and directory, as in take.wav and take.txt, or move it elsewhere."
    )
