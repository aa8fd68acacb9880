"""Typed access to the XML in a Wekinator project's files."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import require_file
from planetree_rt.formats.delimited.cells import parse_number

_MAX_INTEGER_DIGITS = 9  # `int` raises ValueError for thousands of digits
# A Java object stream's magic number, version and string tag, and the size of the length field.
_LENGTH_SIZE_BY_HEADER = {b"\xac\xed\x00\x05\x74": 2, b"\xac\xed\x00\x05\x7c": 8}
_HEADER_SIZE = 5


def read_project_text(path: Path) -> str:
    try:
        return require_file(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: not UTF-8 text. On Windows, Wekinator saves in the system's charset, such "
            "as Windows-1252. Convert the file's encoding to UTF-8 in a text editor."
        ) from None


@dataclass(frozen=True)
class XmlConfig:
    """An XML element, with the path of its file for error messages."""

    path: Path
    element: ElementTree.Element

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls._parse_text(path, read_project_text(path))

    @classmethod
    def read_object_stream(cls, path: Path) -> Self:
        """Return the XML string that starts a serialized Java object stream."""
        with require_file(path).open("rb") as file:
            length_size = _LENGTH_SIZE_BY_HEADER.get(file.read(_HEADER_SIZE), 0)
            length = int.from_bytes(file.read(length_size))
            encoded = file.read(min(length, path.stat().st_size))
        try:  # Java's modified UTF-8 encodes each UTF-16 surrogate separately
            units = encoded.decode(errors="surrogatepass").encode("utf-16", "surrogatepass")
            return cls._parse_text(path, units.decode("utf-16"))
        except UnicodeError, InputError:
            raise InputError(
                f"{path}: not a valid Wekinator model file, so its input connections are unknown. "
                "Save the project again, or remove this file to connect every input."
            ) from None

    @classmethod
    def _parse_text(cls, path: Path, text: str) -> Self:
        try:
            return cls(path, ElementTree.fromstring(text.lstrip()))
        except ElementTree.ParseError as error:
            raise InputError(f"{path}: not valid XML ({error}). Save the project again.") from None

    def get_children(self, pattern: str) -> list[XmlConfig]:
        return [XmlConfig(self.path, child) for child in self.element.iterfind(pattern)]

    def get_text(self, tag: str, default: str | None = None) -> str:
        if (text := self.element.findtext(tag, "").strip() or default) is None:
            raise InputError(f"{self.path}: <{tag}> is missing or empty. Save the project again.")
        return text

    def get_integer(
        self, tag: str, max_value: int, default: int | None = None, min_value: int = 1
    ) -> int:
        text = self.get_text(tag, None if default is None else str(default))
        is_integer = text.isdecimal() and len(text) <= _MAX_INTEGER_DIGITS
        if not (is_integer and min_value <= int(text) <= max_value):
            raise self._build_error(tag, text, f"an integer from {min_value} to {max_value:,}")
        return int(text)

    def get_number(self, tag: str, default: float) -> float:
        text = self.get_text(tag, str(default))
        if (number := parse_number(text)) is None or not math.isfinite(number):
            raise self._build_error(tag, text, "a finite number")
        return number

    def get_choice[Value](self, tag: str, value_by_text: dict[str, Value]) -> Value:
        """Return the value for the text of `tag`. The first entry is the default."""
        text = self.get_text(tag, next(iter(value_by_text)))
        if text.upper() not in value_by_text:
            raise self._build_error(tag, text, " or ".join(value_by_text))
        return value_by_text[text.upper()]

    def get_flag(self, tag: str, default: bool) -> bool:
        return self.get_text(tag, str(default)).lower() == "true"

    def get_flags(self, tag: str, count: int) -> tuple[bool, ...]:
        """Return `count` booleans, which are all true if `tag` is absent."""
        return tuple(
            text.lower() == "true" for text in self.get_list(tag, count, ("true",) * count)
        )

    def get_list(
        self, tag: str, count: int | None = None, default: tuple[str, ...] = ()
    ) -> tuple[str, ...]:
        """Return the text of each child of `tag`, of which there must be `count` if it is given."""
        texts = tuple((child.text or "").strip() for child in self.element.iterfind(f"{tag}/*"))
        if count not in (None, len(texts or default)):
            raise InputError(
                f"{self.path}: <{tag}> has {len(texts)} entries; expected {count}. "
                "Save the project again."
            )
        return texts or default

    def _build_error(self, tag: str, text: str, expected: str) -> InputError:
        return InputError(f"{self.path}: <{tag}> is {text!r:.40}. Set it to {expected}.")
