"""The routes by which hits reach the engine.

A capture process sends each hit to the server's UDP port, where the engine replies without Python.
A hit is accepted only from the capture socket, and only at a random address. A hit carries a class
number, so the address is replaced whenever a new tree numbers the classes differently.
"""

import secrets
import socket
from typing import NamedTuple

from planetree_rt.audio.messages import HIT_ARGUMENTS
from planetree_rt.common.labels import Label
from planetree_rt.osc.arguments import parse_numbers
from planetree_rt.osc.codec import decode_message, encode_message, read_address
from planetree_rt.osc.peers import NO_PEER, encode_peer
from planetree_rt.server.dispatcher import Dispatcher
from planetree_rt.server.engine.state import HIT_INPUT
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.registry import ModelRegistry, ServedModel

_ADDRESS_TOKEN_BYTES = 16
_CLASS_NUMBER_INDEX = 2
_USAGE = "rank path number confidence loudness velocity age"


class _Route(NamedTuple):
    address: str
    labels: tuple[Label, ...]  # of the tree whose hits arrive at `address`

    def encode_message(self) -> bytes:
        return encode_message(self.address, *HIT_ARGUMENTS.unpack(bytes(HIT_ARGUMENTS.size)))


class HitRouter:
    def __init__(
        self, dispatcher: Dispatcher, registry: ModelRegistry, capture_socket: socket.socket
    ) -> None:
        self._dispatcher, self._registry = dispatcher, registry
        self._peer = encode_peer(capture_socket.getsockname())
        self._routes: dict[ServedModel, _Route] = {}
        # The capture process uses a model's previous route until it has loaded the new tree.
        self._previous_routes: dict[ServedModel, _Route] = {}
        dispatcher.add_peer_handler(self._peer, self._handle_unrouted_hit)

    def open_route(self, model: ServedModel, labels: tuple[Label, ...]) -> bytes:
        """Return the packet prefix for the hits of a tree whose classes are `labels`."""
        route = self._routes.get(model)
        if route is None or route.labels != labels:
            self.close_route(model)
            if route is not None:
                self._previous_routes[model] = route
            route = _Route(f"/{secrets.token_hex(_ADDRESS_TOKEN_BYTES)}", labels)
            self._routes[model] = route
            self._add_engine_route(model, route.encode_message())
        return route.encode_message()[: -HIT_ARGUMENTS.size]

    def close_route(self, model: ServedModel) -> None:
        self._previous_routes.pop(model, None)
        if self._routes.pop(model, None):
            self._dispatcher.clear_routes()

    def _add_engine_route(self, model: ServedModel, data: bytes) -> None:
        self._dispatcher.add_model_route(data, decode_message(data), model, HIT_INPUT, self._peer)

    def _handle_unrouted_hit(self, sink: ReplySink, data: bytes) -> None:
        """Restore a route that the engine has cleared, or renumber a previous tree's hit."""
        address, values = read_address(data), parse_numbers(decode_message(data).arguments, _USAGE)
        for model, route in self._routes.items():
            previous_route = self._previous_routes.get(model)
            if address == route.address:
                self._add_engine_route(model, data)
            elif previous_route is not None and address == previous_route.address:
                label = previous_route.labels[int(values[_CLASS_NUMBER_INDEX]) - 1]
                if label not in route.labels:
                    return
                values[_CLASS_NUMBER_INDEX] = route.labels.index(label) + 1
            else:
                continue
            self._registry.submit_input(model, values, HIT_INPUT, NO_PEER)
