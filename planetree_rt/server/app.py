"""Constructs and connects the server's components, and runs them."""

import gc
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError
from planetree_rt.common.memory import start_heap_trimming
from planetree_rt.core.features.recipe import find_audio_recipe_error
from planetree_rt.osc.peers import (
    NO_PEER,
    get_local_address,
    is_loopback_host,
    resolve_target,
)
from planetree_rt.server.adapters.audio_commands import (
    AudioCommandAdapter,
    require_training_settings,
)
from planetree_rt.server.adapters.audio_input import AudioInputAdapter
from planetree_rt.server.adapters.audio_status import AudioStatusReader, select_hit_features
from planetree_rt.server.adapters.commands import CommandAdapter
from planetree_rt.server.adapters.sensor_join import SensorJoinAdapter
from planetree_rt.server.adapters.wekinator import WekinatorAdapter, reject_wekinator_message
from planetree_rt.server.adapters.wekinator_session import ServerComponents
from planetree_rt.server.config import Settings
from planetree_rt.server.dispatcher import Dispatcher
from planetree_rt.server.engine.inference_engine import InferenceEngine, select_transport
from planetree_rt.server.engine.state import MAX_TARGETS
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.messenger import ADDRESS_PREFIX, Messenger, format_error
from planetree_rt.server.registry import ModelRegistry
from planetree_rt.server.services.container import Services
from planetree_rt.server.services.export import ExportService
from planetree_rt.server.services.loading import ModelLoader
from planetree_rt.server.services.recording import RecordingService
from planetree_rt.server.services.settings import SettingsService
from planetree_rt.server.services.status import StatusService
from planetree_rt.server.services.take_editing import TakeEditingService
from planetree_rt.server.services.training import TrainingService
from planetree_rt.server.snapshots import ModelContents, ModelStatus, ServerStatus
from planetree_rt.server.startup import StartupContext

_POLL_SECONDS = 0.1  # the interval of saving running takes and of checking files for changes
_DRAIN_TIMEOUT_SECONDS = 5.0
_GIL_SWITCH_SECONDS = 0.0002  # the portable transport needs the GIL for every packet


class Server:
    """Call `start`, then `run_until`. Closing `stack` releases its resources."""

    def __init__(self, context: StartupContext, stack: ExitStack) -> None:
        self._context, settings, console = context, context.settings, context.console
        self.osc_address = get_local_address(context.sockets[0])
        targets, tidal_peer = _resolve_targets(settings)
        engine = InferenceEngine(context.sockets, select_transport(), tidal_peer)
        stack.callback(engine.transport.close)

        messenger = Messenger(engine.transport.send_packet, console, targets)
        self.loop = loop = EventLoop(engine.transport, messenger)
        self.registry = registry = ModelRegistry(engine, messenger, context.show, settings)
        recording = RecordingService(loop, registry, console)
        self._services = services = Services(
            recording=recording,
            take_editing=TakeEditingService(loop, registry, recording),
            training=TrainingService(loop, registry, messenger, recording, context.trainer),
            settings=SettingsService(loop, registry, context.show),
            export=ExportService(loop),
        )
        self._loader = ModelLoader(loop, registry, messenger, recording, context.show)
        self.status = StatusService(loop, registry, recording, services.training)
        self.dispatcher = dispatcher = Dispatcher(engine, registry, messenger, settings)
        stack.callback(self._close_storage)
        registry.frames_recorded.connect(recording.append_vectors)
        context.show.created.connect(self._handle_new_show)
        self._load_models()

        self._adapter_lines = list(context.summary_lines)  # printed after the ready line
        commands = CommandAdapter(dispatcher, registry, services)
        commands.connect()
        self._adapter_lines += SensorJoinAdapter(dispatcher, registry, settings).connect()
        self._connect_wekinator(ServerComponents(engine, loop, registry, services, messenger))
        self.audio_input = self._connect_audio(stack)
        self.audio_status = AudioStatusReader(self.audio_input)
        audio_commands = AudioCommandAdapter(registry, services, self.audio_input)
        audio_commands.connect(commands)
        loop.call_soon(audio_commands.apply_training_settings, ReplySink(messenger))
        self._loop_thread = threading.Thread(
            target=loop.run, args=(dispatcher.handle_status,), name="event loop", daemon=True
        )

    def start(self, extra_lines: Iterable[str] = ()) -> None:
        """Start replying, and print the ready line and a summary that ends with `extra_lines`."""
        self._save_show()  # only now, so that an option that prevents startup is not saved
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        start_heap_trimming()
        gc.freeze()  # a full collection of numba's objects would pause the replies for 20 ms
        summary = [*self._format_summary(), *self._adapter_lines, *extra_lines]
        self._loop_thread.start()
        for line in summary:
            self._context.console.print_info(line)

    def run_until(self, stop_event: threading.Event) -> None:
        """Capture audio and do the periodic work. After `stop_event`, end the running takes."""
        loop, registry, recording = self.loop, self.registry, self._services.recording
        if self.audio_input.device_capture is not None:
            self.audio_input.device_capture.start_capture()
        file_poll: Future[None] = loop.submit_to_disk(self._loader.poll_files)
        while self._loop_thread.is_alive() and not stop_event.wait(_POLL_SECONDS):
            if any(map(recording.get_take, registry.models)):
                loop.call_soon(registry.flush_record_buffer)
            if file_poll.done():
                file_poll = loop.submit_to_disk(self._loader.poll_files)
        for model in registry.models:
            take_ended = threading.Event()
            loop.call_soon(recording.end_take, model, take_ended.set)
            take_ended.wait(_DRAIN_TIMEOUT_SECONDS)
        loop.stop()
        self._loop_thread.join()

    def get_status(self) -> ServerStatus:
        """Thread-safe."""
        show_path, levels = self._context.show.path, self.audio_status.get_input_levels()
        return ServerStatus(
            show_directory=str(show_path) if show_path else None,
            level_dbfs=max((level.level_dbfs for level in levels), default=None),
            recent_warnings=list(self._context.console.recent_warnings),
            models=list(map(self._add_audio_status, self.status.get_model_statuses())),
        )

    def read_model_contents(self, name: str) -> ModelContents:
        """Thread-safe. Blocks until the disk thread has read the examples."""
        return select_hit_features(self.status.read_model_contents(name))

    def _add_audio_status(self, status: ModelStatus) -> ModelStatus:
        model = self.registry.require_model(status.name, accepts_deleted=True)
        if status.uses_audio:  # the engine receives a hit without its features
            status = replace(status, point=self.audio_status.get_hit_features(model))
        return replace(status, audio=self.audio_status.get_model_status(model))

    def read_take_audio(self, name: str, take_id: int) -> tuple[NDArray[np.float32], int]:
        """Thread-safe. Blocks until the disk thread has decoded the take."""
        return self.status.read_take_audio(name, take_id)

    def _load_models(self) -> None:
        self._loader.load_show()
        for path in self._context.model_paths:
            self._loader.load_file(path)
        imported = {  # copies of one project have the same model names
            name: (model, project.directory)
            for project in self._context.projects
            for name, model in project.models.items()
        }
        for name, (model, directory) in imported.items():
            self._loader.load_imported_model(name, model, directory)

    def _connect_wekinator(self, components: ServerComponents) -> None:
        settings = self._context.settings
        if not settings.wekinator:
            self.dispatcher.add_prefix_handler("/wek", reject_wekinator_message)
            return
        adapter = WekinatorAdapter(self.dispatcher, components, settings, self._context.projects)
        self._adapter_lines.append(adapter.connect(self._context.sockets[-1].getsockname()[1]))

    def _connect_audio(self, stack: ExitStack) -> AudioInputAdapter:
        settings = self._context.settings
        require_training_settings(settings)
        adapter = AudioInputAdapter(
            self.loop,
            self.dispatcher,
            self.registry,
            self._services.recording,
            default_channel=settings.channel,
            server_address=self.osc_address,
            console=self._context.console,
            stack=stack,
        )
        if settings.audio:
            self._open_audio_device(adapter, settings.audio)
            self._context.trainer.request_warm_up("audio")
        adapter.connect()
        return adapter

    def _open_audio_device(self, adapter: AudioInputAdapter, source: str) -> None:
        """An input that only show.toml requests may be unavailable."""
        context, models = self._context, self.registry.models
        recipe_errors = {
            model: cause
            for model in models
            if model.snapshot.recipe and (cause := find_audio_recipe_error(model.snapshot.recipe))
        }
        for model, cause in recipe_errors.items():
            if context.model_paths and len(recipe_errors) == len(models):
                raise InputError(f"{model.store.model_path}: {cause}")
            self._adapter_lines.append(f"{model.name} takes vectors, not --audio: {cause}")
        try:
            adapter.open_device(source)
        except InputError as error:
            if "audio" in context.option_keys:
                raise
            context.console.print_warning(f"The show is served without its audio input: {error}")

    def _save_show(self) -> None:
        show = self._context.show
        try:
            show.save_settings(self._context.persistent_changes)
            if show.path is not None:
                self._loader.save_imported_models()
                self.loop.wait_for_disk()
        except (InputError, OSError) as error:
            self._context.console.print_warning(format_error(error))

    def _handle_new_show(self, path: Path) -> None:
        self._context.console.print_info(
            f'Teaching is saved in {path}. To resume: planetree serve "{path}"'
        )
        self._loader.save_imported_models()

    def _format_summary(self) -> list[str]:
        context = self._context
        host, port = context.sockets[0].getsockname()
        lines = [f"planetree is ready on UDP port {port}"]
        models = [model for model in self.registry.models if not model.is_deleted]
        for model in models:
            sizes = f"{model.dimensions} inputs, {model.example_count} examples"
            remark = "" if model.has_tree else ", no tree yet"
            lines.append(f"  {ADDRESS_PREFIX}{model.name}: {sizes}{remark}")
        if not models:
            lines.append(
                "  No models yet. Teach one with /planetree/<name>/record or /planetree/<name>/add."
            )
        if context.show.path is not None:
            lines.append(f"Teaching is saved in {context.show.path}")
        elif outdated_path := context.show.outdated_path:
            lines.append(f"Not resumed, because it is in use or the files changed: {outdated_path}")
        if not is_loopback_host(host):
            permissions = "play and teach" if context.settings.allow_remote_teaching else "play"
            lines.append(f"Open at {host}: other machines may {permissions}")
        return lines

    def _close_storage(self) -> None:
        """Exit with status 1 if anything that was taught is not in the show."""
        self.loop.wait_for_disk()
        self._services.export.close()
        is_show_complete = self._loader.close_stores()
        self.loop.close()
        if not is_show_complete:
            raise SystemExit(1)


def _resolve_targets(settings: Settings) -> tuple[list[int], int]:
    """Return the peers of `send_to`, and the peer of `tidal`."""
    if len(settings.send_to) > MAX_TARGETS:
        raise InputError(f"--send-to exceeds the limit of {MAX_TARGETS} targets. Give fewer.")
    targets = [resolve_target(target, settings.host) for target in settings.send_to]
    return targets, resolve_target(settings.tidal, settings.host) if settings.tidal else NO_PEER
