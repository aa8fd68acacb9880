"""Notifications from a lower layer to the layers above it."""

from collections.abc import Callable


class Signal[**P]:
    """Calls its handlers synchronously, in the order in which they were connected."""

    def __init__(self) -> None:
        self._handlers: list[Callable[P, object]] = []

    def connect(self, handler: Callable[P, object]) -> None:
        self._handlers.append(handler)

    def emit(self, *arguments: P.args, **keywords: P.kwargs) -> None:
        for handler in self._handlers:
            handler(*arguments, **keywords)
