"""Formatting and escaping of text for messages."""

from collections.abc import Sequence


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return text such as "1 level" or "1,200 levels". `plural` defaults to `singular` + "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_name_list(names: Sequence[object], max_count: int = 5) -> str:
    """Return up to `max_count` quoted `names`, followed by the omitted count."""
    listed = ", ".join(f"{name!r:.40}" for name in names[:max_count])
    return listed + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def escape_unprintable(text: str) -> str:
    """Return `text` on one line, with terminal control characters as escape sequences."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def escape_unencodable(text: str, encoding: str | None) -> str:
    """Escape characters that `encoding` lacks, as on a Windows pipe. None escapes nothing."""
    return text.encode(encoding, "backslashreplace").decode(encoding) if encoding else text
