"""Users' text in a figure."""

from planetree_rt.common.text import escape_unprintable

MAX_LABEL_LENGTH = 22


def truncate_label(text: str) -> str:
    """Return printable text of at most `MAX_LABEL_LENGTH` characters, keeping both its ends."""
    escaped = escape_unprintable(text)
    if len(escaped) <= MAX_LABEL_LENGTH:
        return escaped
    tail_length = MAX_LABEL_LENGTH // 2
    return f"{escaped[: MAX_LABEL_LENGTH - tail_length - 1]}…{escaped[-tail_length:]}"
