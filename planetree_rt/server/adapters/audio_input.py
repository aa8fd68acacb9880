"""Connects each model to its audio input: a channel of the device, or a signal in scsynth.

The device and scsynth have a capture process each, so that a hung driver does not affect scsynth.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from planetree_rt.audio.capture import Capture
from planetree_rt.audio.messages import (
    ConfigureJob,
    InputChannel,
    InputGap,
    RecordedSound,
    SetModel,
)
from planetree_rt.audio.scsynth_source import ScsynthAddress
from planetree_rt.common.errors import InputError
from planetree_rt.core.features.audio_file import require_channel
from planetree_rt.core.features.recipe import create_default_recipe, find_audio_recipe_error
from planetree_rt.core.features.settings import DetectionSettings
from planetree_rt.osc.peers import bind_udp_socket
from planetree_rt.server.adapters.audio_hits import HitRouter
from planetree_rt.server.console import Console
from planetree_rt.server.dispatcher import Dispatcher
from planetree_rt.server.engine.kind_kernels import load_hit_kernel
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.recording import RecordingService


class AudioJob(NamedTuple):
    """A model's detector. `capture` is None while the model has no input."""

    capture: Capture | None
    configuration: ConfigureJob


class _ScsynthInput(NamedTuple):
    address: ScsynthAddress
    sink: ReplySink  # of the `listen` request, which receives the gaps


class AudioInputAdapter:
    """The `SoundSource` of the recording service. Its processes run until `stack` is closed.

    `jobs` may be read from any thread. The methods belong to the event loop's thread.
    """

    def __init__(
        self,
        loop: EventLoop,
        dispatcher: Dispatcher,
        registry: ModelRegistry,
        recording: RecordingService,
        *,
        default_channel: int | None,
        server_address: tuple[str, int],
        console: Console,
        stack: ExitStack,
    ) -> None:
        self._loop, self._registry, self._recording = loop, registry, recording
        self.default_channel, self._console, self._stack = default_channel, console, stack
        self._socket = stack.enter_context(bind_udp_socket(server_address[0], 0))
        self._socket.connect(server_address)
        self._router = HitRouter(dispatcher, registry, self._socket)
        self.jobs: dict[ServedModel, AudioJob] = {}
        self.device_capture: Capture | None = None
        self._scsynth_capture, self._is_scsynth_expected = self._create_capture(None), False
        self._scsynth_inputs: dict[ServedModel, _ScsynthInput] = {}
        self._recording_recipes: dict[ServedModel, dict[str, Any]] = {}  # of the running takes

    def open_device(self, source: str) -> None:
        """Open `source`, a device query or a file path. Call this before `connect`."""
        capture = self._create_capture(source)
        capture.supervisor.open_input()
        self.device_capture = capture

    def prepare_scsynth_capture(self) -> None:
        """Start the process in advance, and accept `record` before the model's `listen`."""
        self._is_scsynth_expected = True
        self._start_scsynth_capture()

    def connect(self) -> None:
        """Call this before the event loop starts: it waits until the models are loaded."""
        self._recording.connect_sound_source(self)
        self._registry.model_created.connect(self.update_job)
        self._registry.model_updated.connect(self.update_job)
        for model in self._registry.models:
            self.update_job(model)
        if self.device_capture is not None or self.jobs:
            load_hit_kernel()
        if self.device_capture is not None:
            is_configured = threading.Event()
            self.device_capture.call_when_configured(is_configured.set)
            is_configured.wait()

    def require_channel(self, channel: int | None) -> None:
        if self.device_capture is not None:
            channel_count = self.device_capture.supervisor.channel_count
            require_channel(channel, channel_count, "the audio input")

    def connect_scsynth(
        self,
        sink: ReplySink,
        model: ServedModel,
        address: ScsynthAddress,
        on_connected: Callable[[], object],
    ) -> None:
        """Replace the model's input. Call `on_connected` once that input is analysed."""
        if model.snapshot.recipe and (cause := find_audio_recipe_error(model.snapshot.recipe)):
            raise InputError(f"{model.name!r} cannot classify audio: {cause}")
        self._scsynth_inputs[model] = _ScsynthInput(address, sink)
        self._start_scsynth_capture()
        self.update_job(model)
        self._scsynth_capture.call_when_configured(partial(self._loop.call_soon, on_connected))

    def disconnect_scsynth(self, model: ServedModel) -> None:
        self._scsynth_inputs.pop(model, None)
        self.update_job(model)

    def require_input(self, model: ServedModel) -> None:
        if model in self._scsynth_inputs or self._is_scsynth_expected:
            return
        if self.device_capture is None:
            raise InputError(
                f"{model.name!r} learns from the audio input. Serve with --audio, or call "
                "`listen` in a Synth."
            )
        self.require_channel(model.settings.channel)

    def start_capture(self, model: ServedModel) -> None:
        recipe = _get_recipe(model) or _create_initial_recipe(model)
        self._recording_recipes[model] = recipe
        previous_capture = self._get_capture(model)
        self.update_job(model)
        if self._get_capture(model) is previous_capture:
            self._start_recording(model)

    def stop_capture(self, model: ServedModel, on_drained: Callable[[], object]) -> None:
        self._recording_recipes.pop(model, None)
        if (capture := self._get_capture(model)) is None:
            on_drained()
        else:
            capture.stop_recording(model.index, partial(self._loop.call_soon, on_drained))

    def update_job(self, model: ServedModel) -> None:
        """Apply the model's current tree, settings and input to its detector."""
        recipe, previous_capture = _get_recipe(model), self._get_capture(model)
        input_channel, capture = self._select_input(model)
        may_become_audio = capture and (model.kind is None or model in self._recording_recipes)
        if model.is_deleted or not (recipe or may_become_audio):
            capture = None
            self.jobs.pop(model, None)
            self._router.close_route(model)
        else:
            self._configure_job(model, capture, input_channel, recipe)
        if capture is not previous_capture:
            if previous_capture is not None:
                previous_capture.remove_job(model.index)
            self._start_recording(model)

    def _configure_job(
        self,
        model: ServedModel,
        capture: Capture | None,
        input_channel: InputChannel,
        recipe: dict[str, Any] | None,
    ) -> None:
        trained, settings, packet_prefix = model.snapshot.model, model.settings, b""
        if trained is not None and trained.recipe == recipe and capture is not None:
            packet_prefix = self._router.open_route(model, trained.labels)
        else:
            trained = None
            self._router.close_route(model)
        recipe = recipe or _create_initial_recipe(model)
        overrides = DetectionSettings(
            settings.threshold_db, settings.sensitivity, settings.min_interval_ms
        )
        configuration = ConfigureJob(model.index, input_channel, overrides, recipe)
        self.jobs[model] = AudioJob(capture, configuration)
        if capture is not None:
            model_command = SetModel(model.index, trained, recipe, packet_prefix)
            capture.configure_job(configuration, model_command)

    def _select_input(self, model: ServedModel) -> tuple[InputChannel, Capture | None]:
        if scsynth_input := self._scsynth_inputs.get(model):
            return InputChannel(scsynth_input.address, None), self._scsynth_capture
        input_channel = InputChannel(None, model.settings.channel or self.default_channel)
        try:
            self.require_channel(input_channel.channel)
        except InputError as error:  # from show.toml, which may be written for another device
            self._console.print_warning_once((model, "channel"), f"{model.name}: {error}")
            return input_channel, None
        return input_channel, self.device_capture

    def _get_capture(self, model: ServedModel) -> Capture | None:
        return job.capture if (job := self.jobs.get(model)) else None

    def _create_capture(self, source: str | None) -> Capture:
        on_notice = self._console.print_warning
        on_gap = partial(self._loop.call_soon, self._report_gap)
        capture = Capture(source, self.default_channel, self._socket, on_notice, on_gap)
        self._stack.callback(capture.supervisor.close)
        return capture

    def _start_scsynth_capture(self) -> None:
        if not self._scsynth_capture.supervisor.is_started:
            self._scsynth_capture.supervisor.start_supervision()
            threading.Thread(target=load_hit_kernel, daemon=True).start()

    def _start_recording(self, model: ServedModel) -> None:
        """If the model has a running take and an input, record from that input."""
        capture, recipe = self._get_capture(model), self._recording_recipes.get(model)
        if capture is not None and recipe is not None:
            on_sound = partial(self._append_sound, model, self._recording.get_take(model), recipe)
            capture.start_recording(model.index, recipe, partial(self._loop.call_soon, on_sound))

    def _append_sound(
        self, model: ServedModel, take: object, recipe: dict[str, Any], sound: RecordedSound
    ) -> None:
        if self._recording.get_take(model) is take:  # a replaced input may deliver late
            self._recording.append_sound(model, sound.windows, recipe, sound.audio)

    def _report_gap(self, gap: InputGap) -> None:
        for address, sink in self._scsynth_inputs.values():
            if address == gap.address:
                sink.send_error(gap.message)


def _get_recipe(model: ServedModel) -> dict[str, Any] | None:
    """Return the model's recipe if it is valid for audio."""
    recipe = model.snapshot.recipe
    return None if recipe is None or find_audio_recipe_error(recipe) else recipe


def _create_initial_recipe(model: ServedModel) -> dict[str, Any]:
    return create_default_recipe(model.settings.mode, model.settings.listen_ms)
