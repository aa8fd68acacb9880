"""Reads results from a MODEL_STATE record. On another thread, a value may be one input old."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.server.engine.state import RECENT_CAPACITY, VECTOR_INPUT, Record
from planetree_rt.server.snapshots import InferenceResult


def read_current_result(model_state: Record) -> InferenceResult | None:
    """Return the current result of the stream that received the last input."""
    if model_state["value_count"]:
        return None
    stream = model_state["streams"][model_state["stream_index"]]
    return _decode_result(model_state, stream["current"])


def read_current_values(model_state: Record, stream_values: NDArray[np.float32]) -> list[float]:
    """Return the regression outputs of the stream that received the last input, if it has any."""
    stream_index = model_state["stream_index"]
    if not _is_valid(model_state, model_state["streams"][stream_index]["current"]):
        return []
    return stream_values[stream_index, : model_state["value_count"]].tolist()


def read_vector_label(model_state: Record) -> str:
    """Return the current label of the vector stream, or "" before its first result."""
    return _decode_label(model_state["streams"][VECTOR_INPUT]["current"]["label"])


def read_recent_results(model_state: Record, start: int, stop: int) -> list[InferenceResult]:
    """Return the hits and label changes numbered `start` to `stop` that remain, newest first."""
    numbers = reversed(range(max(start, stop - RECENT_CAPACITY), stop))
    records = (model_state["recent_results"][number % RECENT_CAPACITY] for number in numbers)
    return [result for record in records if (result := _decode_result(model_state, record))]


def _is_valid(model_state: Record, record: Record) -> bool:
    """Return whether `record` has a result of the tree that is now served."""
    return bool(record["path"] and record["generation"] == model_state["generation"])


def _decode_result(model_state: Record, record: Record) -> InferenceResult | None:
    if not _is_valid(model_state, record):
        return None
    _, path, class_number, confidence, is_hit, loudness, velocity, *_, label_words = record.item()
    levels = (loudness, velocity) if is_hit else (None, None)
    return InferenceResult(path, _decode_label(label_words), confidence, class_number, *levels)


def _decode_label(words: NDArray[np.uint32]) -> str:
    return words.tobytes().partition(b"\0")[0].decode(errors="replace")
