"""The conventional names of label, id, take and time columns."""

import re

from planetree_rt.formats.delimited.cells import normalize_name
from planetree_rt.formats.delimited.layout import LABEL_NAMES

TAKE_NAME = "take"
LITERAL_SUFFIX = "_"  # a name that ends with it never implies a role
_ID_NAMES = ("id", "name", "file", "filename", "unnamed: 0")  # the last is a pandas index
_NUMBERING = r"(?: (?:id|no|nr|num|number|index|name))?"
_LABEL = re.compile(rf"(?:label|labels|class|classes|classname){_NUMBERING}")
_PROBABLE_LABEL = re.compile(rf"(?:pose|gesture|posture|activity|category|target){_NUMBERING}")
_TAKE = re.compile(rf"(?:take|recording|trial|repetition|rep|session|training round){_NUMBERING}")
_COUNTER = re.compile(rf"(?:frame|sample|row|index|idx|counter|tick|seq|sequence){_NUMBERING}")
_SOURCE = re.compile(
    rf"(?:subject|user|participant|performer|player|device|hand|notes?){_NUMBERING}"
)
_BRACKETED_TIME_UNIT = re.compile(r"[(\[] *(?:[mnuμ]?s|sec) *[)\]]$")
_TIME_WORDS = {"time", "t", "date", "clock", "uptime"}
_CERTAIN_TIME_WORDS = {"timestamp", "datetime", "elapsed", "millis", "micros"}
_SECONDS_BY_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), 1e-9),
}


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(" ".join(_split_words(name))))


def is_probable_label_name(name: str) -> bool:
    """Return whether `name` denotes labels if the column's values look like classes."""
    return bool(_PROBABLE_LABEL.fullmatch(" ".join(_split_words(name))))


def is_id_name(name: str) -> bool:
    return normalize_name(name) in _ID_NAMES


def is_take_name(name: str) -> bool:
    return bool(_TAKE.fullmatch(" ".join(_split_words(name))))


def is_certain_time_name(name: str) -> bool:
    return not _CERTAIN_TIME_WORDS.isdisjoint(_split_words(name))


def is_time_name(name: str) -> bool:
    """Return whether `name` denotes a clock if the column's values count up."""
    words = _split_words(name)
    is_unit = len(words) == 1 and words[0] in _SECONDS_BY_UNIT
    return is_unit or not (_TIME_WORDS | _CERTAIN_TIME_WORDS).isdisjoint(words)


def has_time_unit(name: str) -> bool:
    """Return whether `name` ends like `Zeit (s)`, which denotes a time in any language."""
    return bool(_BRACKETED_TIME_UNIT.search(normalize_name(name)))


def is_source_name(name: str) -> bool:
    """Return whether `name` usually denotes who or what recorded a row, and not its class."""
    return bool(_SOURCE.fullmatch(" ".join(_split_words(name))))


def is_counter_name(name: str) -> bool:
    return bool(_COUNTER.fullmatch(" ".join(_split_words(name))))


def get_time_unit(name: str) -> float | None:
    """Return the seconds per unit that a name such as `Time (s)` or `time_ms` states."""
    return next(filter(None, map(_SECONDS_BY_UNIT.get, reversed(_split_words(name)))), None)


def implies_role(name: str, has_label_column: bool) -> bool:
    """Return whether a feature called `name` might be read as another kind of column."""
    if normalize_name(name) in LABEL_NAMES or is_label_name(name) or is_probable_label_name(name):
        return not has_label_column
    checks = is_id_name, is_take_name, is_time_name, has_time_unit, is_counter_name
    return not name.strip() or any(check(name) for check in checks)


def _split_words(name: str) -> list[str]:
    """Return the lower-case words of a name such as `loggingTime(txt)`."""
    if name.endswith(LITERAL_SUFFIX):
        return []
    return re.findall(r"[^\W_]+", normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
