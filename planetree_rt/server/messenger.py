"""Sends the OSC messages that Python encodes: one copy per recipient, and rate-limited errors."""

import time
from collections.abc import Callable, Iterable, Sequence

from planetree_rt.common.errors import InputError
from planetree_rt.osc.codec import Argument, encode_message
from planetree_rt.osc.peers import NO_PEER, deduplicate_peers
from planetree_rt.server.console import Console

ADDRESS_PREFIX = "/planetree/"
ERROR_ADDRESS = "/planetree/error"
REPLY_NAMES = frozenset(
    {"out", "hit", "answer", "subscribed", "unsubscribed", "added", "done", "trained", "score",
     "info", "class", "exported", "values", "gesture", "take", "undone", "redone", "dropped",
     "described"}
)  # fmt: skip

_MAX_RATE_KEYS = 1024
_MAX_ADDRESS_LENGTH, _MAX_ERROR_LENGTH = 300, 900  # characters
_TOPIC_LENGTH = 24  # errors that start with the same characters share one terminal line


class RateLimiter:
    """A token bucket for each key."""

    def __init__(self, burst_size: int, rate_per_second: float) -> None:
        self._burst_size, self._rate_per_second = burst_size, rate_per_second
        self._buckets: dict[object, tuple[float, float]] = {}  # token count and update time

    def try_acquire(self, key: object) -> bool:
        now = time.monotonic()
        token_count, update_time = self._buckets.pop(key, (self._burst_size, now))
        token_count += (now - update_time) * self._rate_per_second
        token_count = min(token_count, self._burst_size)
        if len(self._buckets) >= _MAX_RATE_KEYS:
            del self._buckets[next(iter(self._buckets))]
        is_allowed = token_count >= 1
        self._buckets[key] = (token_count - is_allowed, now)
        return is_allowed


class Messenger:
    """`targets` are the peers of the `send_to` setting."""

    def __init__(
        self, send_packet: Callable[[bytes, int], None], console: Console, targets: Sequence[int]
    ) -> None:
        self.send_packet, self.console, self.targets = send_packet, console, targets
        self.parent_peer = NO_PEER  # it displays both its error replies and the console
        # Nested limits, so that one repeated error cannot exhaust its sender's quota, and one
        # sender cannot exhaust that of the others.
        self._error_limiter = RateLimiter(10, 2)
        self._sender_limiter = RateLimiter(100, 20)
        self._global_limiter = RateLimiter(500, 200)

    def send_message(self, peers: Iterable[int], address: str, *arguments: Argument) -> None:
        if recipients := deduplicate_peers(peers):
            data = encode_message(address, *arguments)
            for peer in recipients:
                self.send_packet(data, peer)

    def send_reply(
        self, peers: Iterable[int], model_name: str, reply_name: str, *arguments: Argument
    ) -> None:
        self.send_message(peers, f"{ADDRESS_PREFIX}{model_name}/{reply_name}", *arguments)

    def send_error(self, sender: int, listeners: Iterable[int], address: str, text: str) -> None:
        """Report that the message from `sender` to `address` failed, also on the terminal."""
        address = _sanitize_string(address, _MAX_ADDRESS_LENGTH)
        text = _sanitize_string(text, _MAX_ERROR_LENGTH)
        if (
            self._error_limiter.try_acquire((sender, address, text))
            and self._sender_limiter.try_acquire(sender)
            and self._global_limiter.try_acquire(None)
        ):
            self.send_message([sender, *listeners], ERROR_ADDRESS, address, text)
        if sender == NO_PEER or sender != self.parent_peer:
            topic = (address, text[:_TOPIC_LENGTH])
            self.console.print_warning_once(topic, f"{address or 'A packet'}: {text}")


def format_error(error: BaseException) -> str:
    """Return the message that users see for `error`."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return (
            f"{error.filename or 'a file'}: {error.strerror}. "
            "Check that the directory is writable and has free space."
        )
    return f"planetree failed ({error!r:.200}) and is still serving. Please report this."


def _sanitize_string(text: str, max_length: int) -> str:
    """Return a valid OSC string. A file name may be invalid Unicode, and NUL ends a string."""
    return text[:max_length].replace("\0", "").encode(errors="replace").decode()
