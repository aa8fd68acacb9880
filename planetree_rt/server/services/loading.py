"""Loads the models to serve at startup, and reloads their files when they change."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.core.models.base import Model
from planetree_rt.formats.archive import MODEL_SUFFIX
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.messenger import ADDRESS_PREFIX, Messenger, format_error
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.recording import RecordingService
from planetree_rt.server.snapshots import ModelSnapshot
from planetree_rt.server.storage.model_store import ModelStore
from planetree_rt.server.storage.show_directory import TAKES_SUFFIX, ShowDirectory


class ModelLoader:
    """The `load_` methods run at startup, before the event loop and the disk thread."""

    def __init__(
        self,
        loop: EventLoop,
        registry: ModelRegistry,
        messenger: Messenger,
        recording: RecordingService,
        show: ShowDirectory,
    ) -> None:
        self._loop, self._registry, self._messenger = loop, registry, messenger
        self._recording, self._show = recording, show
        self._print_warning = messenger.console.print_warning
        self._known_names: set[str] = set()  # of all files that have been found in the show
        self._reloads: dict[ServedModel, Future[None]] = {}

    def load_show(self) -> None:
        """Serve every model in the show. An invalid file causes only a warning."""
        for name, path in self._find_new_files().items():
            try:
                model = self._registry.create_model(name)
            except InputError as error:
                self._print_warning(f"{path}: not served: {error}")
            else:
                self._registry.install_snapshot(model, self._open_store(model.store, path))

    def load_file(self, path: Path) -> None:
        self._load_external_model(path.stem, path, lambda store: store.load_file(path))
        if model := self._registry.find_model(path.stem):
            model.store.files.external_path = path

    def load_imported_model(self, name: str, imported: Model, source: Path) -> None:
        self._load_external_model(name, source, lambda store: store.set_model(imported, 1))

    def save_imported_models(self) -> None:
        """Write the models that have no file, so that the show does not depend on their source."""
        for model in self._registry.models:
            if model.store.model is not None and model.store.model_path is None:
                sink = self._create_sink(model)
                self._loop.run_on_disk(
                    model.store.save_model, lambda _: None, sink.send_error, model
                )

    def poll_files(self) -> None:
        """On the show's disk thread, reload changed files and serve new ones."""
        for model in self._registry.models:
            is_reloading = model in self._reloads and not self._reloads[model].done()
            if not is_reloading and model.store.files.has_changed_files():
                self._reloads[model] = self._loop.submit_to_disk(
                    self._reload_files, model, key=model
                )
        for name, path in self._find_new_files().items():
            self._loop.call_soon(self._serve_new_file, name, path)

    def close_stores(self) -> bool:
        """Save what remains, after the queued disk work. Return whether all is in the show."""
        is_complete = True
        for model in self._registry.models:
            try:
                self._loop.submit_to_disk(model.store.close, key=model).result()
            except (InputError, OSError) as error:
                self._print_warning(f"{model.name}: a take is lost. {format_error(error)}")
                is_complete = False
        if (path := self._show.recovery_path) is not None:
            self._print_warning(
                f"The show could not be saved in full. A recovery copy is in {path}"
            )
            self._print_warning(
                "Serve that directory, or join it to the show with `planetree merge`."
            )
        return is_complete and path is None

    def _reload_files(self, model: ServedModel) -> None:
        try:
            if model.store.files.reload_changed_files():
                snapshot, path = model.store.create_snapshot(), model.store.model_path
                self._loop.call_soon(self._install_file, model, path, snapshot)
        except (InputError, OSError) as error:
            message = f"{format_error(error)} The previous tree is still served."
            self._loop.call_soon(self._create_sink(model).send_error, message)

    def _load_external_model(
        self, name: str, source: Path, load: Callable[[ModelStore], None]
    ) -> None:
        """The show's own copy has priority, so that repeating a command line resumes the show."""
        if show_path := self._show.find_files(MODEL_SUFFIX).get(name):
            if not show_path.samefile(source):
                self._print_warning(
                    f"{source}: the show has its own {name!r}, which is served instead."
                )
            return
        model = self._registry.find_model(name) or self._registry.create_model(name)
        if model.store.overrides_external_file:
            self._print_warning(f"{source}: not served, because the show has deleted {name!r}.")
            return
        if model.has_tree:
            raise InputError(f"{source}: another model is also named {name!r}. Rename one file.")
        load(model.store)
        self._registry.install_snapshot(model, self._open_store(model.store))

    def _find_new_files(self) -> dict[str, Path]:
        paths = self._show.find_files(TAKES_SUFFIX) | self._show.find_files(MODEL_SUFFIX)
        served_names = {model.name for model in self._registry.models}
        new_names = sorted(paths.keys() - self._known_names - served_names)
        self._known_names |= paths.keys()
        return {name: paths[name] for name in new_names}

    def _open_store(self, store: ModelStore, path: Path | None = None) -> ModelSnapshot:
        """Load `path` if it is a model file, then the examples. Errors cause only warnings."""
        steps: list[Callable[[], None]] = [store.files.open_examples]
        if path and path.suffix.lower() == MODEL_SUFFIX:
            steps.insert(0, partial(store.load_file, path))
        for step in steps:
            try:
                step()
            except (InputError, OSError) as error:
                self._print_warning(format_error(error))
        return store.create_snapshot()

    def _serve_new_file(self, name: str, path: Path) -> None:
        if self._registry.find_model(name) is None:
            model = self._registry.create_model(name)
            self._loop.run_on_disk(
                partial(self._open_store, model.store, path),
                partial(self._install_file, model, path),
                self._create_sink(model).send_error,
                key=model,
            )

    def _install_file(self, model: ServedModel, path: Path | None, snapshot: ModelSnapshot) -> None:
        take = self._recording.get_take(model)
        if take is not None and model.dimensions not in (0, snapshot.dimensions):
            take.sink.send_error(
                f"the take was ended, because the reloaded model takes {snapshot.dimensions} "
                "numbers. Send `record` again."
            )
            self._recording.end_take(model, lambda: None)
        self._registry.install_snapshot(model, snapshot)
        if model.has_tree:
            self._print_warning(f"{path}: loaded as revision {snapshot.revision}.")
            self._create_sink(model).send_reply("trained", snapshot.revision)

    def _create_sink(self, model: ServedModel) -> ReplySink:
        return ReplySink(self._messenger, ADDRESS_PREFIX + model.name, subject=model)
