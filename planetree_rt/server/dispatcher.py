"""Passes the messages that the engine cannot process to their handlers, and checks permissions."""

from collections.abc import Callable, Iterable

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_BUNDLE_DEPTH
from planetree_rt.osc.arguments import parse_vector
from planetree_rt.osc.codec import Message, decode_message, read_address
from planetree_rt.osc.peers import NO_PEER, is_local_peer
from planetree_rt.server.config import Settings
from planetree_rt.server.engine.inference_engine import InferenceEngine, Vector
from planetree_rt.server.engine.state import (
    BUNDLE_TOO_DEEP,
    FORWARDED_INPUT,
    FORWARDED_VECTOR,
    MALFORMED_PACKET,
    RECORD_BUFFER_FULL,
    UNROUTED_MESSAGE,
)
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.messenger import ADDRESS_PREFIX, ERROR_ADDRESS, REPLY_NAMES, Messenger
from planetree_rt.server.registry import ModelRegistry, ServedModel

type MessageHandler = Callable[[ReplySink, bytes], None]
type VectorHandler = Callable[[ReplySink, Vector], None]

_PACKET_ERRORS = {
    MALFORMED_PACKET: "not an OSC packet: its sizes must be multiples of 4 bytes and within the "
    "packet. Check the sender's OSC encoding.",
    BUNDLE_TOO_DEEP: f"bundle nesting exceeds the limit of {MAX_BUNDLE_DEPTH}. Use fewer levels.",
}
_VECTOR_USAGE = "x1 ... xD, or select by a leading string, as in --join hand=/joint#head"
_MAX_REJECTIONS_PER_PACKET = 64  # the rest of the packet is skipped, so that it cannot stall others


def split_model_address(address: str) -> tuple[str, str]:
    """Return the model name and the command name in an address under /planetree/."""
    model_name, _, command_name = address.removeprefix(ADDRESS_PREFIX).rpartition("/")
    return model_name, command_name


class Dispatcher:
    """A handler may raise any exception; the sender then receives it as an error."""

    def __init__(
        self,
        engine: InferenceEngine,
        registry: ModelRegistry,
        messenger: Messenger,
        settings: Settings,
    ) -> None:
        self._engine, self._registry = engine, registry
        self._messenger, self._settings = messenger, settings
        # Replies get no reply, or two programs could send errors to each other indefinitely.
        self._ignored_addresses = {ERROR_ADDRESS, "/ctrl", "/fail", "/done"}
        self._peer_handlers: dict[int, MessageHandler] = {}
        self._address_handlers: dict[str, MessageHandler] = {}
        self._prefix_handlers: dict[str, MessageHandler] = {}
        self._vector_handlers: list[tuple[str, VectorHandler]] = []
        self._vector_handler_indices: dict[str, int] = {}
        self._rejection_count = 0

    def add_peer_handler(self, peer: int, handler: MessageHandler) -> None:
        """Handle every message from `peer`, which receives no replies."""
        self._peer_handlers[peer] = handler

    def add_vector_handler(self, address: str, handler: VectorHandler) -> None:
        """Handle the numbers sent to `address`. The engine decodes all but the first message."""
        self._vector_handler_indices[address] = len(self._vector_handlers)
        self._vector_handlers.append((address, handler))

    def add_address_handler(self, address: str, handler: MessageHandler) -> None:
        self._address_handlers[address] = handler

    def add_prefix_handler(self, prefix: str, handler: MessageHandler) -> None:
        """Handle the addresses that start with `prefix` and have no other handler."""
        self._prefix_handlers[prefix] = handler

    def add_model_route(
        self,
        data: bytes,
        message: Message,
        model: ServedModel,
        source: int,
        required_peer: int = NO_PEER,
    ) -> None:
        """Let the engine process messages with the address and tags of `message` as inputs."""
        self._engine.add_route(data, message, source, model.index, required_peer)

    def clear_routes(self) -> None:
        """Pass the next message of every form to its handler."""
        self._engine.clear_routes()

    def ignore_addresses(self, addresses: Iterable[str]) -> None:
        self._ignored_addresses.update(addresses)

    def require_teaching_permission(self, peer: int) -> None:
        if not (self._settings.allow_remote_teaching or is_local_peer(peer, self._settings.host)):
            raise InputError(
                "other machines may play, but not teach, delete or change settings. "
                "To permit that, serve with --allow-remote-teaching."
            )

    def handle_status(self, status: int) -> None:
        """Do the work for which the engine returned `status`."""
        engine = self._engine
        if status == UNROUTED_MESSAGE:
            message_index, data = engine.get_unrouted_message()
            if message_index == 0:
                self._rejection_count = 0
            self._rejection_count += not self.dispatch_message(data, engine.get_sender())
            if self._rejection_count >= _MAX_REJECTIONS_PER_PACKET:
                engine.skip_packet()
        elif status == FORWARDED_VECTOR:
            handler_index, values = engine.get_forwarded_vector()
            address, handler = self._vector_handlers[handler_index]
            _call_handler(handler, ReplySink(self._messenger, address, engine.get_sender()), values)
        elif status == RECORD_BUFFER_FULL:
            self._registry.flush_record_buffer()
        elif status in _PACKET_ERRORS:
            ReplySink(self._messenger, "", engine.get_sender()).send_error(_PACKET_ERRORS[status])

    def dispatch_message(self, data: bytes, peer: int) -> bool:
        """Handle one message from `peer`. Return False if it was rejected or ignored."""
        if handler := self._peer_handlers.get(peer):
            return _call_handler(handler, ReplySink(self._messenger), data)
        address, model = read_address(data), None
        if address in self._ignored_addresses:
            return False
        if address.startswith(ADDRESS_PREFIX):
            model_name, command_name = split_model_address(address)
            if command_name in REPLY_NAMES:
                return False
            model = self._registry.find_model(model_name)
        sink = ReplySink(self._messenger, address, peer, model)
        return _call_handler(self._find_handler(address), sink, data)

    def _find_handler(self, address: str) -> MessageHandler:
        if address in self._vector_handler_indices:
            return self._handle_new_vector
        if address in self._address_handlers:
            return self._address_handlers[address]
        for prefix, handler in self._prefix_handlers.items():
            if address.startswith(prefix):
                return handler
        return _reject_address

    def _handle_new_vector(self, sink: ReplySink, data: bytes) -> None:
        handler_index, message = self._vector_handler_indices[sink.address], decode_message(data)
        values = parse_vector(message.arguments, _VECTOR_USAGE)
        self._engine.add_route(data, message, FORWARDED_INPUT, handler_index)
        self._vector_handlers[handler_index][1](sink, values)


def _call_handler[T](handler: Callable[[ReplySink, T], None], sink: ReplySink, argument: T) -> bool:
    try:
        handler(sink, argument)
    except Exception as error:
        sink.send_error(error)
        return False
    return True


def _reject_address(sink: ReplySink, data: bytes) -> None:
    if not sink.address.startswith("/"):
        decode_message(data)  # raises the specific error
    raise InputError(
        "this address has no handler. Send to /planetree/<model>/in, or make it a model's input "
        "with --join."
    )
