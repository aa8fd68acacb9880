"""`planetree classify` for streams: one CSV row per detected gesture or hit."""

from collections.abc import Sequence
from pathlib import Path

from planetree_rt.cli.printing import print_warning
from planetree_rt.cli.result_writer import ResultWriter
from planetree_rt.common.errors import InputError
from planetree_rt.core.features.settings import DetectionSettings
from planetree_rt.core.models.base import Model
from planetree_rt.core.models.gesture import GestureModel
from planetree_trainer.readers.points import read_points
from planetree_trainer.readers.rows import ReadOptions
lazy from planetree_rt.core.hit_detection import detect_hits_in_file
lazy from planetree_trainer.sounds.discovery import find_audio_files


def write_gesture_events(
    model: GestureModel,
    paths: Sequence[Path],
    options: ReadOptions,
    min_confidence: float,
    sensitivity: float | None,
) -> None:
    """Treat each file as one stream."""
    sources = list(read_points(paths, model, options))
    writer = ResultWriter(model, min_confidence, ["file", "frame"])
    for rows in sources:
        if problem := rows.describe_first_non_finite():
            options.say(f"{problem}. Such frames are skipped.")
        file_cell = writer.format_cell(str(rows.path))
        for event in model.detect_gestures(rows.points, rows.times, sensitivity):
            writer.write_event(event.path, event.label, event.confidence, file_cell, event.frame)


def write_hits(
    model: Model, paths: Sequence[Path], min_confidence: float, settings: DetectionSettings
) -> None:
    """Write one row per instrument. An unreadable file among several does not stop the others."""
    files = [
        file for path in paths for file in (find_audio_files(path) if path.is_dir() else [path])
    ]
    writer = ResultWriter(model, min_confidence, ["file", "time", "loudness", "velocity"])
    failure_count = 0
    for path in files:
        file_cell, hit = writer.format_cell(str(path)), None
        try:
            for hit in detect_hits_in_file(model, path, settings):
                cells = f"{hit.time:.4f}", f"{hit.loudness:.1f}", f"{hit.velocity:.3f}"
                writer.write_event(hit.path, hit.label, hit.confidence, file_cell, *cells)
        except InputError as error:
            if len(files) == 1:
                raise
            print_warning(f"Skipped {error}")
            failure_count += 1
        else:
            if hit is None:
                print_warning(f"{path}: no sound was detected.")
    if failure_count:
        raise InputError(
            f"{failure_count} of {len(files)} files could not be read; they are listed above."
        )
