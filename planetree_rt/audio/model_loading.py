"""Prepares models in the capture process, on a thread that does not delay the audio."""

import threading
from queue import SimpleQueue

import numpy as np

from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_rt.audio.inputs import Event
from planetree_rt.audio.messages import Command, Notice, SetModel
from planetree_rt.core.features.candidates import Candidate, extract_candidate_features
from planetree_rt.core.features.recipe import Recipe, create_default_recipe
from planetree_rt.core.features.settings import THRESHOLD_RANGE_DB, DetectionSettings
from planetree_rt.core.features.stream import AudioStream
from planetree_rt.core.hit_detection import HitDetector
from planetree_rt.core.models.base import Model

_WARM_UP_SECONDS, _WARM_UP_ONSET_SECONDS = 0.5, 0.3


class ModelLoader:
    """Passes commands on to `events` in order, each SetModel after its model's first use."""

    def __init__(self, sample_rate: int, events: SimpleQueue[Event]) -> None:
        self._sample_rate, self._events = sample_rate, events
        self._commands: SimpleQueue[Command] = SimpleQueue()
        hit = (_WARM_UP_ONSET_SECONDS, stroke(KIT["snare"], np.random.default_rng(0)))
        self._samples = mix([hit], _WARM_UP_SECONDS, max(RATE, sample_rate)).astype(np.float32)
        self._warm_up_detector(None)
        # A recorder first needs these kernels when it compares two attacks.
        extract_candidate_features(
            AudioStream(sample_rate), [Candidate(0)], Recipe.top_hz, Recipe.listen_ms
        )
        threading.Thread(target=self._load_models, daemon=True).start()

    def submit_command(self, command: Command) -> None:
        self._commands.put(command)

    def _load_models(self) -> None:
        while True:
            command = self._commands.get()
            try:
                if isinstance(command, SetModel) and command.model is not None:
                    self._warm_up_detector(command.model)
            except Exception as error:  # later commands must still be passed on
                self._events.put(Notice(f"A model cannot classify the audio input: {error}"))
            else:
                self._events.put(command)

    def _warm_up_detector(self, model: Model | None) -> None:
        """Compile or load the kernels, and build the model's caches, by analysing one hit."""
        settings = DetectionSettings(threshold_db=THRESHOLD_RANGE_DB[0])
        recipe = create_default_recipe() if model is None else model.recipe
        detector = HitDetector(model, self._sample_rate, settings, recipe, self._samples)
        detector.start_recording()
        detector.process_block(self._samples)
        detector.finish_stream()
        detector.stop_recording()
