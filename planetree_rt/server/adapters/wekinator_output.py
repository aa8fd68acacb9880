"""One class or numeric output of a Wekinator project."""

import math
from dataclasses import dataclass, field

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError
from planetree_rt.osc.arguments import require_integer
from planetree_rt.server.engine.output_group import Distribution, GroupOutput
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.registry import ServedModel
from planetree_rt.server.wekinator_settings import WekinatorOutputSettings

_MAX_CLASS_NUMBER = 2**24  # float32 represents every integer up to this
_MAX_FLOAT32 = 3.4e38
_TYPICAL_CLASSES = range(1, 17)


@dataclass(eq=False)
class Output:
    number: int
    model: ServedModel
    settings: WekinatorOutputSettings
    is_numeric: bool = field(init=False)
    recording_class: int = 1
    has_atypical_value: bool = False  # it was set to a value outside _TYPICAL_CLASSES
    is_reset_requested: bool = False  # by `deleteExamplesForOutput`, until the next training
    take_sink: ReplySink | None = None  # identifies the last take that the patch began
    take_value: float | None = None  # its class or its current target

    def __post_init__(self) -> None:
        self.is_numeric = self.settings.kind == "numeric"

    @property
    def initial_value(self) -> float:
        return self.settings.minimum if self.is_numeric else 1.0

    def observe_value(self, value: float) -> bool:
        """Note a value that the patch set. Return whether it is finite and cannot be a class."""
        self.has_atypical_value |= math.isfinite(value) and value not in _TYPICAL_CLASSES
        return math.isfinite(value) and (value < 0 or value % 1 != 0)

    def validate_value(self, value: float) -> None:
        settings, subject = self.settings, f"output {self.number}"
        if not self.is_numeric:
            maximum = settings.class_count or _MAX_CLASS_NUMBER
            require_integer(value, 0, maximum, f"the class of {subject}")
            return
        minimum, maximum_value = -_MAX_FLOAT32, _MAX_FLOAT32
        if settings.is_hard:  # as float32, like the value
            minimum, maximum_value = as_float32([settings.minimum, settings.maximum]).tolist()
        if not minimum <= value <= maximum_value:
            raise InputError(
                f"{subject} is {value:g}; expected a number from {minimum:g} to {maximum_value:g}."
            )

    def to_group_output(self) -> GroupOutput:
        settings = self.settings
        limits = (settings.minimum, settings.maximum) if settings.is_hard else (-math.inf, math.inf)
        return GroupOutput(
            self.model.index,
            settings.is_running_enabled,
            settings.is_integer,
            *limits,
            self._create_distribution(),
        )

    def _create_distribution(self) -> Distribution | None:
        """Return the probabilities of Wekinator's default model, one nearest neighbour."""
        address, class_count = self.settings.probability_address, self.settings.class_count
        if address is None or self.is_numeric:
            return None
        if (trained := self.model.snapshot.model) is None:
            return Distribution(address, [0.0] * class_count, 0.0)
        total = len(trained.examples) + class_count + 1
        probabilities = [1 / total] * (class_count + 1)
        return Distribution(address, probabilities, (len(trained.examples) + 1) / total)
