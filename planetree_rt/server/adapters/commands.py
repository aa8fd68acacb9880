"""The commands under /planetree/<model>/, which docs/osc.md specifies."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from planetree_rt.common.arrays import as_float32
from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label
from planetree_rt.core.tree import SMALLEST_NORMAL
from planetree_rt.osc.arguments import (
    MAX_INT32,
    MIN_INT32,
    is_button_press,
    parse_label,
    parse_number,
    parse_numbers,
    parse_vector,
    require_integer,
)
from planetree_rt.osc.codec import Argument, decode_message
from planetree_rt.osc.peers import MAX_PORT, replace_port
from planetree_rt.server.dispatcher import Dispatcher, split_model_address
from planetree_rt.server.engine.state import ASK_INPUT, VECTOR_INPUT
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.messenger import ADDRESS_PREFIX
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.container import Services
from planetree_rt.server.services.recording import send_done

_BUTTON_RELEASE, _BUTTON_PRESS = 0, 1


class Request(NamedTuple):
    sink: ReplySink
    model_name: str
    command_name: str
    arguments: list[Argument]
    usage: str


class Command(NamedTuple):
    handle: Callable[[Request], None]
    argument_usage: str = ""
    is_public: bool = False  # other machines may send it without `allow_remote_teaching`
    input_source: int | None = None  # if set, the engine handles later messages of the same form


class CommandAdapter:
    def __init__(self, dispatcher: Dispatcher, registry: ModelRegistry, services: Services) -> None:
        self._dispatcher, self._registry, self._services = dispatcher, registry, services
        button = self.create_button_handler
        recording, editing = services.recording, services.take_editing
        self._commands = {
            "in": Command(self._handle_in, "x1 ... xD", True, VECTOR_INPUT),
            "ask": Command(self._handle_ask, "id x1 ... xD", True, ASK_INPUT),
            "gate": Command(self._handle_gate, "1 or 0", is_public=True),
            "status": Command(button(_send_status), is_public=True),
            "classes": Command(button(_send_classes), is_public=True),
            "takes": Command(button(editing.send_takes), is_public=True),
            "describe": Command(button(_send_kind), is_public=True),
            "subscribe": Command(self._handle_subscription, "[port]", is_public=True),
            "unsubscribe": Command(self._handle_subscription, "[port]", is_public=True),
            "add": Command(self._handle_add, "label x1 ... xD"),
            "create": Command(self._handle_create),
            "record": Command(partial(self._handle_record, recording.start_take), "label"),
            "record-gesture": Command(
                partial(self._handle_record, recording.start_gesture_take), "label"
            ),
            "record-values": Command(self._handle_record_values, "v1 ... vK"),
            "stop": Command(button(recording.stop_take)),
            "undo": Command(button(editing.undo_step, accepts_deleted=True)),
            "redo": Command(button(editing.redo_step, accepts_deleted=True)),
            "forget": Command(self._handle_forget, "label"),
            "remove": Command(self._handle_remove, "example-id"),
            "rename": Command(self._handle_rename, "old-label new-label"),
            "relabel-take": Command(self._handle_relabel_take, "take-id label"),
            "delete-take": Command(self._handle_delete_take, "take-id"),
            "clear": Command(button(editing.remove_all_examples)),
            "delete": Command(button(editing.delete_model)),
            "restore-tree": Command(button(editing.restore_previous_tree)),
            "train": Command(button(services.training.train_model)),
            "export": Command(button(services.export.export_model)),
            "min-confidence": Command(
                partial(self._handle_setting, "min_confidence", float), "0 to 1"
            ),
            "on-change": Command(partial(self._handle_setting, "on_change", bool), "1 or 0"),
            "hold": Command(partial(self._handle_setting, "hold_ms", float), "milliseconds"),
        }

    def connect(self) -> None:
        self._dispatcher.add_prefix_handler(ADDRESS_PREFIX, self._handle_message)

    def add_command(self, name: str, command: Command) -> None:
        """Handle /planetree/<model>/`name`, for another adapter."""
        if name in self._commands:
            raise ValueError(f"the command {name!r} already has a handler")
        self._commands[name] = command

    def _handle_message(self, sink: ReplySink, data: bytes) -> None:
        model_name, command_name = split_model_address(sink.address)
        if not model_name or (command := self._commands.get(command_name)) is None:
            names = ", ".join(self._commands)
            raise InputError(f"no such command. Send /planetree/<model>/ and one of: {names}.")
        if not command.is_public:
            self._dispatcher.require_teaching_permission(sink.peer)
        message, usage = decode_message(data), f"{command_name} {command.argument_usage}".strip()
        command.handle(Request(sink, model_name, command_name, message.arguments, usage))
        if (source := command.input_source) is not None:
            model = self._registry.require_model(model_name)
            if len(message.arguments) - (source == ASK_INPUT) == model.input_width:
                self._dispatcher.add_model_route(data, message, model, source)

    def create_button_handler(
        self, action: Callable[[ReplySink, ServedModel], None], accepts_deleted: bool = False
    ) -> Callable[[Request], None]:
        """Return the handler of a command without arguments, which ignores a button's release."""

        def handle_button(request: Request) -> None:
            is_pressed = is_button_press(request.arguments, request.usage)
            # The release of a `delete` button arrives when the model is already deleted.
            model = self._registry.require_model(
                request.model_name, accepts_deleted or not is_pressed
            )
            if is_pressed:
                action(request.sink, model)

        return handle_button

    def _handle_in(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        point = parse_vector(request.arguments, request.usage)
        self._registry.submit_vector(model, point, VECTOR_INPUT, request.sink.peer)

    def _handle_ask(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        point = parse_vector(request.arguments[1:], request.usage)
        [number] = parse_numbers(request.arguments[:1], request.usage)
        ask_id = require_integer(number, MIN_INT32, MAX_INT32, "the id")
        self._registry.submit_vector(model, [ask_id, *point], ASK_INPUT, request.sink.peer)

    def _handle_gate(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        gate = parse_number(request.arguments, request.usage)
        self._registry.set_gate(model, gate >= float(SMALLEST_NORMAL))

    def _handle_subscription(self, request: Request) -> None:
        model, sink = self._registry.require_model(request.model_name), request.sink
        port = parse_number(request.arguments or [_BUTTON_PRESS], request.usage)
        if port == _BUTTON_RELEASE:
            return
        peer = sink.peer
        if port != _BUTTON_PRESS:
            peer = replace_port(peer, require_integer(port, 2, MAX_PORT, "the port"))
        previous_subscribers = set(model.subscribers)
        self._registry.set_subscription(model, peer, request.command_name == "subscribe")
        # Clients renew about once per second, so the targets are notified only of changes.
        targets = sink.messenger.targets if set(model.subscribers) != previous_subscribers else ()
        reply_name = f"{request.command_name}d"
        sink.messenger.send_reply([sink.peer, peer, *targets], model.name, reply_name)

    def _handle_add(self, request: Request) -> None:
        label = parse_label(request.arguments, request.usage)
        point = as_float32(parse_vector(request.arguments[1:], request.usage))
        if not (is_finite := np.isfinite(point)).all():
            raise InputError(
                f"number {is_finite.argmin() + 1} is NaN or infinity, so nothing was added. "
                "Check its source."
            )
        model = self._registry.find_or_create_model(request.model_name)
        sink = request.sink.replace_subject(model)
        self._services.take_editing.add_example(sink, model, label, point)

    def _handle_create(self, request: Request) -> None:
        if is_button_press(request.arguments, request.usage):
            model = self._registry.find_or_create_model(request.model_name)
            send_done(request.sink.replace_subject(model), model, "create")

    def _handle_record(
        self, start_take: Callable[[ReplySink, ServedModel, Label], None], request: Request
    ) -> None:
        label = parse_label(request.arguments, request.usage)
        if is_button_press(request.arguments[1:], request.usage):
            model = self._registry.find_or_create_model(request.model_name)
            start_take(request.sink.replace_subject(model), model, label)
        else:
            model = self._registry.require_model(request.model_name)
            self._services.recording.stop_take_of_label(request.sink, model, label)

    def _handle_record_values(self, request: Request) -> None:
        values = parse_numbers(request.arguments, request.usage)
        model = self._registry.find_or_create_model(request.model_name)
        sink = request.sink.replace_subject(model)
        self._services.recording.start_values_take(sink, model, values)

    def _handle_rename(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        old, new = (parse_label(request.arguments[index:], request.usage) for index in (0, 1))
        if is_button_press(request.arguments[2:], request.usage):
            self._services.take_editing.rename_class(request.sink, model, old, new)

    def _handle_relabel_take(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        take_id = _parse_id(request.arguments[:1], request.usage)
        label = parse_label(request.arguments[1:], request.usage)
        if is_button_press(request.arguments[2:], request.usage):
            self._services.take_editing.relabel_take(request.sink, model, take_id, label)

    def _handle_delete_take(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        take_id = _parse_id(request.arguments, request.usage)
        self._services.take_editing.delete_take(request.sink, model, take_id)

    def _handle_forget(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        label = parse_label(request.arguments, request.usage)
        if is_button_press(request.arguments[1:], request.usage):
            self._services.take_editing.remove_class(request.sink, model, label)

    def _handle_remove(self, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        example_id = _parse_id(request.arguments, request.usage)
        self._services.take_editing.remove_example(request.sink, model, example_id)

    def _handle_setting(self, key: str, value_type: type, request: Request) -> None:
        model = self._registry.require_model(request.model_name)
        value = value_type(parse_number(request.arguments, request.usage))
        on_saved = partial(send_done, request.sink, model, request.command_name)
        self._services.settings.change_setting(request.sink, model, key, value, on_saved)


def _parse_id(arguments: list[Argument], usage: str) -> int:
    return require_integer(parse_number(arguments, usage), 1, MAX_INT32, "the id")


def _send_kind(sink: ReplySink, model: ServedModel) -> None:
    sink.messenger.send_reply([sink.peer], model.name, "described", model.kind or "")


def _send_status(sink: ReplySink, model: ServedModel) -> None:
    sink.send_reply("info", model.dimensions, model.example_count, model.snapshot.revision)


def _send_classes(sink: ReplySink, model: ServedModel) -> None:
    for number, (label, count) in enumerate(model.snapshot.label_counts.items(), 1):
        sink.send_reply("class", number, label, count)
