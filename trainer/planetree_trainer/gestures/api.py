"""`train_gestures`, the Python entry point."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from planetree_rt.common.arrays import as_float32, require_finite
from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.labels import Label
from planetree_rt.core.columns import get_frame_columns, select_columns
from planetree_rt.core.examples import Examples
from planetree_rt.core.gestures.recordings import (
    DEFAULT_SENSITIVITY,
    MIN_FRAME_COUNT,
    validate_sensitivity,
)
from planetree_rt.core.gestures.stream import validate_times
from planetree_rt.core.models.gesture import GestureModel
from planetree_trainer.gestures.learn import learn_gestures
from planetree_trainer.gestures.scoring import score_gestures


def train_gestures(
    recordings: Sequence[ArrayLike] | Examples,
    labels: Sequence[Label] | None = None,
    *,
    times: Sequence[ArrayLike] | None = None,
    sensitivity: float = DEFAULT_SENSITIVITY,
    seed: int = 0,
    score: bool = False,
) -> GestureModel:
    """Return a model that detects the gestures in `recordings`, each (frames, D) or (frames,).

    `labels` has one label per recording; "background" marks ordinary movement. `times` has each
    recording's frame times in seconds. `Examples` with takes replace all three. With `score`, the
    model's `report` has the held-out F-measure, which costs up to five more fits.
    """
    validate_sensitivity(sensitivity)
    if not isinstance(recordings, Examples):
        examples = _create_examples(recordings, labels, times)
    elif labels is None and times is None:
        examples = recordings
    else:
        raise InputError(
            "recordings is an Examples, which has its own labels and times. Omit both."
        )

    def fit(subset: Examples) -> GestureModel:
        return learn_gestures(subset, seed).replace_fields(sensitivity=sensitivity)

    model = fit(examples)
    return model.replace_fields(report=score_gestures(examples, fit, seed)) if score else model


def _create_examples(
    recordings: Sequence[ArrayLike],
    labels: Sequence[Label] | None,
    times: Sequence[ArrayLike] | None,
) -> Examples:
    recordings, count = list(recordings), len(recordings)
    if not count or labels is None or len(labels) != count:
        raise InputError(
            f"there are {count} recordings and {0 if labels is None else len(labels)} labels; "
            "expected at least one recording, and one label for each"
        )
    if times is not None and len(times) != count:
        raise InputError(f"times has {len(times)} entries; expected {count}, one per recording")
    columns = get_frame_columns(recordings[0])
    arrays, offsets = [], []
    for index, (recording, seconds) in enumerate(
        zip(recordings, [None] * count if times is None else times, strict=True)
    ):
        with prefix_errors(f"recording {index}"):
            frames = as_float32(select_columns(recording, columns), "frames")
            frames = frames[:, None] if frames.ndim == 1 else frames
            arrays.append(frames)
            if frames.ndim != 2 or len(frames) < MIN_FRAME_COUNT:
                raise InputError(
                    f"the shape is {frames.shape}; expected (frames, D) with at least "
                    f"{MIN_FRAME_COUNT} frames"
                )
            if frames.shape[1] != arrays[0].shape[1]:
                raise InputError(
                    f"frames have {frames.shape[1]} values; expected {arrays[0].shape[1]}, as in "
                    "recording 0"
                )
            require_finite(frames)
            if times is not None:
                array = validate_times(seconds, len(frames))
                if not (np.isfinite(array).all() and (np.diff(array) >= 0).all()):
                    raise InputError("times must be finite and must not decrease")
                offsets.append(array - array[0])
    takes = np.repeat(np.arange(count, dtype=np.int32), [len(frames) for frames in arrays])
    return Examples.from_labels(
        np.vstack(arrays),
        np.asarray(labels)[takes],
        takes=takes,
        columns=columns,
        recipe={"kind": "gesture"},
        times=np.concatenate(offsets).astype(np.float32) if offsets else None,
    )
