"""Selects messages by their leading arguments, and their numbers by index: `/joint#head[1-3]`."""

import re
from typing import NamedTuple, Self

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_rt.osc.arguments import parse_vector
from planetree_rt.osc.codec import Argument

# OSC reserves # and brackets, so they are part of no valid address.
_SELECTOR = re.compile(r"(/[^#\[\]]*)((?:#[^#\[\]]+)*)(?:\[([^\[\]]+)\])?")
_INDEX_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


class Selector(NamedTuple):
    text: str
    address: str
    keys: tuple[str, ...]  # the required leading arguments
    indices: tuple[int, ...]  # from 0, into the arguments after the keys; empty selects all

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _SELECTOR.fullmatch(text)):
            raise _create_syntax_error(text)
        indices: list[int] = []
        for part in match[3].split(",") if match[3] else ():
            if not (bounds := _INDEX_RANGE.fullmatch(part)):
                raise _create_syntax_error(text)
            first, last = int(bounds[1]), int(bounds[2] or bounds[1])
            if not 1 <= first <= last <= MAX_DIMENSIONS or len(indices) > MAX_DIMENSIONS:
                raise _create_syntax_error(text)
            indices += range(first - 1, last)
        return cls(text, match[1], tuple(match[2].split("#")[1:]), tuple(indices))

    def select_numbers(self, arguments: list[Argument]) -> list[float] | None:
        """Return the selected numbers, or None if the leading arguments differ from `keys`."""
        leading, remaining = arguments[: len(self.keys)], arguments[len(self.keys) :]
        if tuple(each if isinstance(each, str) else f"{each:g}" for each in leading) != self.keys:
            return None
        if self.indices:
            if (required_count := max(self.indices) + 1) > len(remaining):
                raise InputError(
                    f"{self.text} selects argument {required_count}, but the message has "
                    f"{len(remaining)}. Correct the indices in --join."
                )
            remaining = [remaining[index] for index in self.indices]
        if strings := [each for each in remaining if isinstance(each, str)]:
            raise InputError(
                f"{self.text} selects the string {strings[0]!r:.40}; expected numbers. In --join, "
                f"select messages as in {self.address}#name, or arguments as in "
                f"{self.address}[2-4]."
            )
        return parse_vector(remaining, "x1 ... xD")


def _create_syntax_error(text: str) -> InputError:
    return InputError(
        f"{text:.80}: invalid --join address. Write it as in /joint, /joint#head or "
        f"/joint#head[1,3-5], with indices from 1 to {MAX_DIMENSIONS:,}."
    )
