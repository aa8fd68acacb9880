"""Concatenates sensors that arrive at separate addresses, as from a phone, into one input."""

from collections import defaultdict
from dataclasses import dataclass, field

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_rt.osc.codec import decode_message
from planetree_rt.osc.selectors import Selector
from planetree_rt.server.config import Settings
from planetree_rt.server.dispatcher import Dispatcher
from planetree_rt.server.engine.inference_engine import Vector
from planetree_rt.server.engine.state import VECTOR_INPUT
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.registry import ModelRegistry, ServedModel


@dataclass
class _Join:
    model: ServedModel
    selectors: list[Selector]
    latest_values: dict[Selector, Vector] = field(default_factory=dict)

    def describe_missing(self) -> str | None:
        """Return a line that names the selectors with no message so far, if there are any."""
        missing = [each.text for each in self.selectors if each not in self.latest_values]
        return f"{self.model.name}: waiting for {', '.join(missing)}" if missing else None


class SensorJoinAdapter:
    """Once all of a model's selectors have matched, each match of the last one is an input."""

    def __init__(self, dispatcher: Dispatcher, registry: ModelRegistry, settings: Settings) -> None:
        self._dispatcher, self._registry, self._settings = dispatcher, registry, settings
        self._selectors: dict[str, set[Selector]] = defaultdict(set)  # by address
        self._joins: list[_Join] = []

    def connect(self) -> list[str]:
        """Return the lines for the startup summary."""
        for name in self._settings.models:
            if selectors := list(map(Selector.parse, self._settings.get_model_settings(name).join)):
                self._joins.append(_Join(self._registry.find_or_create_model(name), selectors))
                for selector in selectors:
                    self._selectors[selector.address].add(selector)
        for address, address_selectors in self._selectors.items():
            if any(selector.keys or selector.indices for selector in address_selectors):
                self._dispatcher.add_address_handler(address, self._handle_message)
            else:
                self._dispatcher.add_vector_handler(address, self._handle_vector)
        return [line for join in self._joins if (line := join.describe_missing())]

    def _handle_vector(self, sink: ReplySink, values: Vector) -> None:
        self._update_joins(sink, dict.fromkeys(self._selectors[sink.address], values))

    def _handle_message(self, sink: ReplySink, data: bytes) -> None:
        arguments, matches = decode_message(data).arguments, dict[Selector, Vector]()
        for selector in self._selectors[sink.address]:
            if (numbers := selector.select_numbers(arguments)) is not None:
                matches[selector] = numbers
        self._update_joins(sink, matches)

    def _update_joins(self, sink: ReplySink, matches: dict[Selector, Vector]) -> None:
        for join in self._joins:
            previous_count = len(join.latest_values)
            join.latest_values |= {key: matches[key] for key in join.selectors if key in matches}
            waiting_line = join.describe_missing()
            if len(join.latest_values) > previous_count:
                sink.messenger.console.print_info(
                    waiting_line or f"{join.model.name}: every joined address has arrived"
                )
            if not waiting_line and join.selectors[-1] in matches:
                try:
                    self._submit_point(sink, join)
                except InputError as error:  # other models may share the address
                    sink.send_error(error)

    def _submit_point(self, sink: ReplySink, join: _Join) -> None:
        point = [value for selector in join.selectors for value in join.latest_values[selector]]
        if len(point) > MAX_DIMENSIONS:
            raise InputError(f"more than {MAX_DIMENSIONS:,} numbers joined. Join fewer.")
        if join.model.accepts_vectors:  # otherwise the input is only displayed
            self._registry.require_vector_input(join.model, len(point))
        self._registry.submit_input(join.model, point, VECTOR_INPUT, sink.peer)
