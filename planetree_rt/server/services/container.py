"""The services that adapters call."""

from typing import NamedTuple

from planetree_rt.server.services.export import ExportService
from planetree_rt.server.services.recording import RecordingService
from planetree_rt.server.services.settings import SettingsService
from planetree_rt.server.services.take_editing import TakeEditingService
from planetree_rt.server.services.training import TrainingService


class Services(NamedTuple):
    recording: RecordingService
    take_editing: TakeEditingService
    training: TrainingService
    settings: SettingsService
    export: ExportService
