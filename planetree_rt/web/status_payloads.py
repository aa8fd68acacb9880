"""Encodes the server's status as the JSON objects of a WebSocket frame."""

import math

from planetree_rt.plots.scene import Scene
from planetree_rt.server.snapshots import AudioStatus, InferenceResult, ModelStatus, ServerStatus
from planetree_rt.web.json_values import JsonObject, encode_float, normalise_positions

LEVEL_LIMIT_DB = 120  # a level is clipped to plus or minus this
METER_SECONDS = 0.1  # the meter shows the maximum level within this time


def encode_server_status(status: ServerStatus) -> JsonObject:
    return {
        "model_names": [model.name for model in status.models],
        "running_takes": [
            {"model": model.name, "label": model.recording_label}
            for model in status.models
            if model.is_recording
        ],
        "show_directory": status.show_directory,
        "level_db": None if status.level_dbfs is None else _encode_level(status.level_dbfs),
        "notices": status.recent_warnings,
    }


def encode_model_status(status: ModelStatus, scene: Scene | None) -> JsonObject:
    """Return the live state of a model. `scene` gives the last input's position on the map."""
    point, position = status.point, None
    if scene and all(map(math.isfinite, point)) and len(point) == scene.projection.dimensions:
        position = normalise_positions(scene.projection.project_points(point), scene)
    return {
        "name": status.name,
        "kind": status.kind,
        "dimensions": status.dimensions,
        "output_count": status.output_count,
        "has_audio_input": status.uses_audio,
        "revision": status.revision,
        "version": status.version,
        "is_gate_open": status.is_gate_open,
        "is_recording": status.is_recording,
        "recording_label": status.recording_label,
        "recorded_count": status.recorded_count,
        "is_training": status.is_training,
        "undo_description": status.undo_description,
        "redo_description": status.redo_description,
        # Pairs, because a JavaScript object reorders keys such as "2".
        "example_counts": list(status.label_counts.items()),
        "input_count": status.input_count,
        "event_count": status.event_count,
        "point": list(map(encode_float, point)),
        "position": position,
        "result": _encode_result(status.result) if status.result else None,
        "recent_results": list(map(_encode_result, status.recent_results)),
        "values": list(map(encode_float, status.values)),
        "sensitivity": status.sensitivity,
        "audio": _encode_audio_status(status.audio) if status.audio else None,
    }


def _encode_audio_status(audio: AudioStatus) -> JsonObject:
    recent_count = math.ceil(METER_SECONDS / audio.level_interval_seconds)
    levels_db = list(map(_encode_level, audio.levels_db))
    return {
        "is_connected": audio.is_connected,
        "level_db": max(levels_db[-recent_count:], default=-LEVEL_LIMIT_DB),
        "levels_db": levels_db,
        "level_interval_seconds": audio.level_interval_seconds,
        "onsets": [
            {"age_seconds": onset.age_seconds, "hits": [hit._asdict() for hit in onset.hits]}
            for onset in audio.onsets
        ],
        "channel_count": audio.channel_count,
        "settings": {  # by OSC command
            "threshold": audio.threshold_db,
            "sensitivity": audio.sensitivity,
            "min-interval": audio.min_interval_ms,
            "mode": audio.mode,
            "window": audio.window_ms,
            "channel": audio.channel,
        },
    }


def _encode_result(result: InferenceResult) -> JsonObject:
    return {
        "path": result.path,
        "label": result.label,
        "confidence": result.confidence,
        "class_number": result.class_number,
        "velocity": encode_float(result.velocity),
    }


def _encode_level(level_db: float) -> int:
    """Return `level_db` rounded and clipped. NaN becomes the minimum."""
    return round(min(level_db, LEVEL_LIMIT_DB)) if level_db > -LEVEL_LIMIT_DB else -LEVEL_LIMIT_DB
