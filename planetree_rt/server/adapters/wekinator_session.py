"""What Wekinator's two types of project have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_rt.osc.arguments import parse_numbers, require_integer
from planetree_rt.osc.codec import Argument
from planetree_rt.osc.peers import resolve_target
from planetree_rt.server.adapters.wekinator_project import format_output_name
from planetree_rt.server.config import Settings
from planetree_rt.server.engine.inference_engine import InferenceEngine, Vector
from planetree_rt.server.event_loop import EventLoop, ReplySink
from planetree_rt.server.messenger import Messenger
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.container import Services

type Control = Callable[[ReplySink, list[Argument]], None]


class ServerComponents(NamedTuple):
    engine: InferenceEngine
    loop: EventLoop
    registry: ModelRegistry
    services: Services
    messenger: Messenger


class Session(ABC):
    """The state of one project. Only the active session receives messages."""

    def __init__(self, components: ServerComponents, settings: Settings, model_prefix: str) -> None:
        self._engine, self._loop, self._registry, self._services, self._messenger = components
        self.settings, self.model_prefix = settings, model_prefix
        self.targets = self._messenger.targets or [
            resolve_target(settings.wekinator_send_to, settings.host)
        ]
        self.controls: dict[str, Control] = {}  # by name; the adapter ignores the other type's
        self._is_active = self._is_running = False

    @property
    def reply_addresses(self) -> set[str]:
        return {self.settings.wekinator_output}

    def activate(self) -> None:
        """Start running, so that an unattended installation resumes after a restart."""
        self._is_active = self._is_running = True

    def deactivate(self) -> None:
        self._is_active = self._is_running = False

    @abstractmethod
    def announce_loading(self) -> None:
        """Tell the patch that a saved project has been opened."""

    @abstractmethod
    def handle_input(self, sink: ReplySink, values: Vector) -> None: ...

    def _create_output_model(self, output_number: int) -> ServedModel:
        name = format_output_name(self.model_prefix, output_number)
        model = self._registry.find_or_create_model(name)
        self._registry.exclude_targets(model)
        return model

    def _change_inputs(
        self, sink: ReplySink, model: ServedModel, arguments: list[Argument]
    ) -> None:
        inputs = [
            require_integer(number, 1, model.dimensions or MAX_DIMENSIONS, "the input")
            for number in parse_numbers(arguments, "an output, then its inputs, counting from 1")
        ]
        self._services.settings.change_setting(sink, model, "inputs", inputs)


def parse_ordinals(arguments: list[Argument], count: int, noun: str) -> list[int]:
    """Return the numbers, from 1 to `count`, of outputs or gestures."""
    numbers = parse_numbers(arguments, f"{noun} numbers, counting from 1")
    return [require_integer(number, 1, count, f"the {noun}") for number in numbers]
