"""The served model of one name, and the file that it was loaded from or saved to."""

from collections.abc import Callable
from pathlib import Path

from planetree_rt.common.errors import InputError, NewerFormatError
from planetree_rt.common.files import FileSignature, read_signature
from planetree_rt.common.progress import MessageCallback
from planetree_rt.core.models.base import Model
from planetree_rt.core.models.interface_types import KernelModel
from planetree_rt.core.models.loading import load_model
from planetree_rt.formats.archive import MODEL_SUFFIX
from planetree_rt.server.storage.show_directory import move_to_backup

_MAX_STORED_REVISION = 2**30  # later revisions must still fit OSC's int32


class TreeFile:
    def __init__(
        self, print_warning: MessageCallback, load_kernel: Callable[[int], object]
    ) -> None:
        """`load_kernel` prepares the reply kernel for a `KernelModel.kind`, which may be slow."""
        self._print_warning, self._load_kernel = print_warning, load_kernel
        self.model: Model | None = None
        self.kernel_model: KernelModel | None = None
        self.path: Path | None = None
        self.revision = 0
        self.synced_signature: FileSignature | None = None  # at the last load or save
        self._is_file_corrupt = False

    def load_file(self, path: Path) -> None:
        """Load the model at `path`. If that fails, the current model remains."""
        self.path, self.synced_signature = path, read_signature(path)
        try:
            model = load_model(path)
        except InputError as error:
            self._is_file_corrupt = not isinstance(error, NewerFormatError)
            raise
        self._is_file_corrupt = False
        self.set_model(model, max(self.revision + 1, get_stored_revision(model)))

    def set_model(self, model: Model, revision: int) -> None:
        kernel_model = model.to_kernel_model()
        self._load_kernel(kernel_model.kind)
        self.model, self.kernel_model, self.revision = model, kernel_model, revision

    def unload_model(self) -> None:
        """The revision still increases, which invalidates a training run in progress."""
        self.model = self.kernel_model = self.path = self.synced_signature = None
        self.revision += 1

    def read_saved_bytes(self) -> bytes | None:
        """Return the .ptree file that was last loaded or saved, unless it has changed since."""
        if self.path is None or self.path.suffix.lower() != MODEL_SUFFIX or self._is_file_corrupt:
            return None
        is_unchanged = self.synced_signature and read_signature(self.path) == self.synced_signature
        return self.path.read_bytes() if is_unchanged else None

    def save_model(self, model: Model, path: Path) -> None:
        """Write `model` to `path`, after renaming any file there that is not the served one."""
        is_other_file = self._is_file_corrupt or read_signature(path) != self.synced_signature
        if is_other_file and path.exists():
            self._print_warning(
                f"{path.name} is not the model that was being served, so it was renamed to "
                f"{move_to_backup(path)}."
            )
        model.save(path)
        if self.path is not None and self.path.parent != path.parent and self.path.exists():
            self._print_warning(
                f"{path} is served from now on, so changes to {self.path} are not loaded."
            )
        self.path, self.synced_signature = path, read_signature(path)
        self._is_file_corrupt = False


def get_stored_revision(model: Model) -> int:
    revision = model.notes.get("revision")
    return revision if type(revision) is int and 0 < revision < _MAX_STORED_REVISION else 1
