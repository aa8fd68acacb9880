"""The settings that the server passes to the web process."""

from typing import NamedTuple


class WebSettings(NamedTuple):
    host: str
    token: str | None  # None if the page is bound to a loopback address
    osc_address: tuple[str, int]
    allow_remote_teaching: bool
