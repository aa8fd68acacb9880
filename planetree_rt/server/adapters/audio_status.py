"""Snapshots of the audio inputs, for the page and the terminal. Thread-safe."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planetree_rt.audio.history import InputHistory
from planetree_rt.audio.messages import LEVEL_INTERVAL_SECONDS, InputChannel
from planetree_rt.core.features.recipe import Recipe
from planetree_rt.server.adapters.audio_input import AudioInputAdapter
from planetree_rt.server.registry import ServedModel
from planetree_rt.server.snapshots import AudioStatus, HitStatus, ModelContents, OnsetStatus

_EMPTY_HISTORY = InputHistory()


class InputLevel(NamedTuple):
    model_names: list[str]
    level_dbfs: float  # a peak level that decays


class AudioStatusReader:
    def __init__(self, audio_input: AudioInputAdapter) -> None:
        self._input = audio_input

    @property
    def overflow_count(self) -> int:
        capture = self._input.device_capture
        return capture.supervisor.overflow_count if capture else 0

    def get_input_levels(self) -> list[InputLevel]:
        """Return one level per input that a model uses, or else that of the default channel."""
        model_names = defaultdict(list)
        for model, (capture, configuration) in self._input.jobs.copy().items():
            if capture is not None:
                model_names[capture, configuration.input_channel].append(model.name)
        if not model_names and (capture := self._input.device_capture):
            model_names[capture, InputChannel(None, self._input.default_channel)] = []
        return [
            InputLevel(names, capture.history.compute_peak_level(input_channel))
            for (capture, input_channel), names in model_names.items()
        ]

    def get_hit_features(self, model: ServedModel) -> list[float]:
        job = self._input.jobs.get(model)
        return job.capture.history.get_hit_features(model.index) if job and job.capture else []

    def get_model_status(self, model: ServedModel) -> AudioStatus | None:
        if (job := self._input.jobs.get(model)) is None:
            return None
        history = job.capture.history if job.capture else _EMPTY_HISTORY
        input_channel, device_capture = job.configuration.input_channel, self._input.device_capture
        recipe = Recipe.from_dict(job.configuration.recipe)
        levels_db, end_time = history.get_levels(input_channel)
        span_seconds = len(levels_db) * LEVEL_INTERVAL_SECONDS
        onsets = [
            OnsetStatus(max(end_time - time, 0.0), loudness, tuple(map(HitStatus._make, hits)))
            for time, loudness, hits, _ in history.get_onsets(model.index)
            if end_time - time < span_seconds
        ]
        is_from_scsynth = input_channel.address is not None
        return AudioStatus(
            is_connected=history.is_receiving(input_channel),
            is_from_scsynth=is_from_scsynth,
            levels_db=list(levels_db),
            level_interval_seconds=LEVEL_INTERVAL_SECONDS,
            onsets=onsets,
            **recipe.resolve_settings(job.configuration.settings)._asdict(),
            mode=recipe.mode,
            window_ms=recipe.listen_ms,
            channel=input_channel.channel or 1,
            channel_count=(
                device_capture.supervisor.channel_count
                if device_capture and not is_from_scsynth
                else 0
            ),
        )


def select_hit_features(contents: ModelContents) -> ModelContents:
    """For a hit model, return the trained examples only, with the features that its tree reads.

    The store has the features of the other modes, which are not comparable with those of a hit.
    """
    model, examples = contents.model, contents.examples
    if model is None or examples is None or model.kind != "hits":
        return contents
    if examples.recipe != model.examples.recipe:  # another kind of example has been taught since
        return contents
    ids, rows, trained_rows = np.intersect1d(
        contents.ids, contents.trained_ids, return_indices=True
    )
    examples = replace(examples.select_rows(rows), points=model.examples.points[trained_rows])
    return replace(contents, examples=examples, ids=ids, take_ids=contents.take_ids[rows])
