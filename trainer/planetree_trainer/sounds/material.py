"""Training examples from class directories, long recordings and Audacity label files."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.progress import MessageCallback, ProgressCallback, ignore_progress
from planetree_rt.common.text import format_count
from planetree_rt.core.examples import Examples
from planetree_rt.core.features.audio_file import AudioFile
from planetree_rt.core.features.clip_analysis import CONTINUOUS_RANGE_DB
from planetree_rt.core.features.descriptors import FEATURE_NAMES
from planetree_rt.core.features.recipe import (
    MAX_SAMPLE_RATE,
    Recipe,
    compute_max_frequency,
    configure_recipe,
    select_window_features,
)
from planetree_rt.core.features.segmenters import Sound
from planetree_rt.core.features.settings import NO_OVERRIDES, DetectionSettings
from planetree_trainer.readers.paths import Paths, validate_paths
from planetree_trainer.sounds.discovery import (
    LabelledFile,
    find_audio_files,
    find_labelled_files,
    strip_take_number,
)
from planetree_trainer.sounds.extraction import (
    SILENCE_DBFS,
    compute_reference_loudness,
    extract_sounds,
)
from planetree_trainer.sounds.mode import detect_mode


class _ProbedFile(NamedTuple):
    source: LabelledFile
    sample_rate: int


class _Take(NamedTuple):
    source: LabelledFile
    label: str
    sounds: list[Sound]
    is_clip: bool = False  # a short file with one example
    is_named_clip: bool = False  # a short file, or one with one sound, labelled by its name


def contains_audio(paths: Paths) -> bool:
    """Return whether any path is an audio file, or a directory with one at any depth."""
    return any(next(find_audio_files(path), None) for path in validate_paths(paths))


def read_sounds(
    paths: Paths,
    listen_ms: float | None = None,
    continuous: bool = False,
    say: MessageCallback = warnings.warn,
    progress: ProgressCallback = ignore_progress,
    mode: str | None = None,
    settings: DetectionSettings = NO_OVERRIDES,
) -> Examples:
    """Return one example per sound, with its audio, and its features at every window.

    `listen_ms` fixes the window; 0 means the whole sound. `continuous` extracts overlapping frames
    instead of detecting onsets. `say` receives the sound counts and the reasons for skipping files.
    """
    paths = validate_paths(paths)
    recipe = configure_recipe(Recipe(), "continuous" if continuous else mode, listen_ms, settings)
    if recipe.mode == "continuous":  # frames cannot change to another mode
        recipe = replace(recipe, is_mode_fixed=False, gate_db=SILENCE_DBFS)
    files = _probe_files(find_labelled_files(paths), say)
    recipe = replace(recipe, top_hz=_find_common_max_frequency(files, say))
    sources = [file.source for file in files]
    takes, messages = _read_takes(sources, recipe, progress)
    is_undecided = recipe.mode == "strikes" and not recipe.is_mode_fixed
    if takes and is_undecided and detect_mode(_build_examples(takes, recipe)) == "phrases":
        recipe = replace(recipe, mode="phrases")
        takes, messages = _read_takes(sources, recipe, progress)
    for message in messages:
        say(message)
    if not takes:
        raise InputError(
            f"{', '.join(map(str, paths)):.200}: no sounds were found to train on. Use one "
            "directory per class, such as kit/kick/ and kit/snare/, containing WAV, AIFF, FLAC, "
            "OGG or MP3 files."
        )
    return _build_examples(_merge_numbered_labels(takes, say), recipe)


def _read_takes(
    sources: list[LabelledFile], recipe: Recipe, progress: ProgressCallback
) -> tuple[list[_Take], list[str]]:
    """Return the takes in `sources`, and the messages about them."""
    takes: list[_Take] = []
    messages: list[str] = []
    for index, source in enumerate(sources):
        progress("Analysing audio", index / len(sources))
        try:
            with AudioFile(source.path) as file:
                read_takes = _read_region_takes if source.regions else _read_file_take
                takes += read_takes(file, source, recipe, messages.append)
        except InputError as error:
            messages.append(f"Skipped {error}")
    return takes, messages


def _probe_files(sources: list[LabelledFile], say: MessageCallback) -> list[_ProbedFile]:
    """Return the `sources` that can be opened, and report the others."""
    files = []
    for source in sources:
        try:
            with AudioFile(source.path) as file:
                files.append(_ProbedFile(source, file.sample_rate))
        except InputError as error:
            say(f"Skipped {error}")
    return files


def _find_common_max_frequency(files: list[_ProbedFile], say: MessageCallback) -> float:
    """Return the bandwidth that all files have, so that a sample rate cannot identify a class."""
    names_by_rate = {file.sample_rate: file.source.display_name for file in files}
    min_rate = min(names_by_rate, default=MAX_SAMPLE_RATE)
    max_frequency = compute_max_frequency(min_rate)
    if files and max_frequency < compute_max_frequency(max(names_by_rate)):
        say(
            f"{names_by_rate[min_rate]} has a sample rate of {min_rate:,} Hz, so the analysis "
            f"is limited to {max_frequency:,.0f} Hz."
        )
    return max_frequency


def _merge_numbered_labels(takes: list[_Take], say: MessageCallback) -> list[_Take]:
    """Return `takes`, with clips named kick1, kick2 and snare1 relabelled as two classes."""
    merged_takes = [
        take._replace(label=strip_take_number(take.label)) if take.is_named_clip else take
        for take in takes
    ]
    labels = {take.label for take in takes}
    merged_labels = {take.label for take in merged_takes}
    # pad1, pad2 and pad3 alone are three classes, unless their directory is named pad.
    directory_names = {take.source.path.absolute().parent.name.casefold() for take in takes}
    is_class_directory = directory_names == {label.casefold() for label in merged_labels}
    if (len(merged_labels) > 1 or is_class_directory) and len(merged_labels) < len(labels):
        say("Clips whose names differ only in a trailing number are treated as one class.")
        return merged_takes
    return takes


def _read_file_take(
    file: AudioFile, source: LabelledFile, recipe: Recipe, say: MessageCallback
) -> list[_Take]:
    """Return the whole file as one take, or no take if it has no sounds."""
    sounds, dropped_count = extract_sounds(file, recipe, None)
    is_continuous = recipe.mode == "continuous"
    if not sounds:
        hint = "" if is_continuous or file.is_clip else " Sustained sounds need continuous mode."
        say(f"Skipped {source.path}: it is silent, or has no onset.{hint}")
        return []
    is_clip = file.is_clip and not is_continuous and len(sounds) == 1
    if not file.is_clip or not (is_clip or is_continuous):
        unit = "frame" if is_continuous else "sound"
        dropped = f"; dropped {dropped_count:,} much quieter than the rest" if dropped_count else ""
        say(f"{source.display_name}: {format_count(len(sounds), unit)}{dropped}")
    is_named_clip = source.is_labelled_by_name and (file.is_clip or len(sounds) == 1)
    return [_Take(source, source.label, sounds, is_clip, is_named_clip)]


def _read_region_takes(
    file: AudioFile, source: LabelledFile, recipe: Recipe, say: MessageCallback
) -> list[_Take]:
    """Return one take per region that has a label and a sound."""
    name = source.display_name
    takes, unlabelled_count, silent_regions = [], 0, []
    for region in source.regions or ():
        if not region.label:
            unlabelled_count += 1
        elif sounds := extract_sounds(file, recipe, region).sounds:
            takes.append(_Take(source, region.label, sounds))
        else:
            silent_regions.append(region)
    sound_count = sum(len(take.sounds) for take in takes)
    say(f"{name}: {format_count(sound_count, 'example')} from {format_count(len(takes), 'label')}")
    if unlabelled_count:
        say(f"Skipped {format_count(unlabelled_count, 'label')} of {name} with no text.")
    if silent_regions:
        say(
            f"Skipped {format_count(len(silent_regions), 'label')} of {name} over silence or past "
            f"its end, the first at {silent_regions[0].start_seconds:g} s."
        )
    return takes


def _build_examples(takes: list[_Take], recipe: Recipe) -> Examples:
    rows = [(index, take, sound) for index, take in enumerate(takes) for sound in take.sounds]
    windows = np.array([sound.windows for _, _, sound in rows])
    is_continuous = recipe.mode == "continuous"
    if is_continuous:
        min_loudness = min(compute_reference_loudness(take.sounds) for take in takes)
        recipe = replace(recipe, gate_db=round(min_loudness - CONTINUOUS_RANGE_DB, 1))
    names = [
        take.source.display_name + ("" if take.is_clip else f" at {sound.time:.2f} s")
        for _, take, sound in rows
    ]
    return Examples.from_labels(
        select_window_features(recipe.to_dict(), windows),
        [take.label for _, take, _ in rows],
        # Overlapping frames of one take are correlated, whereas separate hits are independent.
        takes=np.array([index for index, _, _ in rows], np.int32) if is_continuous else None,
        names=np.array(names),
        windows=windows,
        audio=np.array([sound.audio for _, _, sound in rows], object),
        columns=FEATURE_NAMES,
        recipe=recipe.to_dict(),
    )
