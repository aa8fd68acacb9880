"""Parsing and formatting of single cells."""

import math
import re
import unicodedata

from planetree_rt.common.labels import format_label

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_GROUPED_NUMBER = re.compile(
    r"[+-]?\d{1,3}([.,'\u2019 \xa0\u202f])\d{3}(\1\d{3})*([.,]\d+)?", re.ASCII
)
_MISSING_MARKERS = {"", "?", "na", "n/a", "#n/a", "null"}
_LEADING_ZERO = re.compile(r"[+-]?0\d")  # 007 is an identifier, not the number 7
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]|\s\Z')
MAX_EXACT_INTEGER = 2**53  # float64 represents every integer below this
ESCAPE_PREFIX = "'"  # a spreadsheet treats the rest of the cell as literal text


def unquote_cell(encoded_cell: bytes) -> str:
    """Return a UTF-8 cell without its surrounding whitespace and double quotes."""
    text = encoded_cell.decode().strip()
    if len(text) > 1 and text[0] == text[-1] == '"':
        return text[1:-1].replace('""', '"')
    return text


def parse_number(cell: str, missing_value: float | None = math.nan) -> float | None:
    """Return the number in `cell`, `missing_value` for a missing-value marker, or else None."""
    text = cell.strip().replace("\N{MINUS SIGN}", "-").replace(",", ".")
    if text.isascii() and "_" not in text:  # `float` also accepts 1_000 and non-ASCII digits
        try:
            return float(text)
        except ValueError:
            pass
    return missing_value if text.lower() in _MISSING_MARKERS else None


def has_thousands_separator(cell: str) -> bool:
    """Return whether `cell` may be a number such as `1.200,5` or `1,200.5`."""
    return bool(_GROUPED_NUMBER.fullmatch(cell.strip()))


def parse_text(cell: str) -> str:
    """Return the label or name in `cell`, normalized unless `format_exact_cell` escaped it."""
    if cell.isascii() and cell.isalnum():  # the common case, which needs no normalization
        return cell
    is_escaped = cell.startswith(ESCAPE_PREFIX) and _needs_escape(cell)
    return cell.removeprefix(ESCAPE_PREFIX) if is_escaped else _normalize_text(cell)


def format_safe_cell(text: str) -> str:
    """Return `text` as a CSV cell that a spreadsheet does not evaluate as a formula."""
    return _quote_cell(ESCAPE_PREFIX + text if _is_formula(text) else text)


def format_exact_cell(text: str) -> str:
    """Return a safe cell from which `parse_text` also recovers `text` unchanged."""
    return _quote_cell(ESCAPE_PREFIX + text if _needs_escape(text) else text)


def normalize_name(name: str) -> str:
    """Return a key for comparing names that ignores case, whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _normalize_text(cell: str) -> str:
    """Return `cell` stripped and in Unicode NFC, with 2.0 and 2e+0 written as 2."""
    text = unicodedata.normalize("NFC", cell.strip())
    is_float_literal = _NUMBER.fullmatch(text) and ("." in text or "e+" in text.lower())
    if is_float_literal and not _LEADING_ZERO.match(text):
        number = float(text)
        if number.is_integer() and abs(number) < MAX_EXACT_INTEGER:
            return format_label(number)
    return text


def _quote_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _is_formula(text: str) -> bool:
    unescaped = text.lstrip(ESCAPE_PREFIX).lstrip()
    return unescaped.startswith(_FORMULA_PREFIXES) and not _NUMBER.fullmatch(unescaped)


def _needs_escape(text: str) -> bool:
    unescaped = text.lstrip(ESCAPE_PREFIX)
    return _is_formula(text) or _normalize_text(unescaped) != unescaped
