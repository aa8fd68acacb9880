"""OSC encoding and decoding through python-osc, with the validation that it lacks."""

import math
from typing import NamedTuple

from pythonosc.osc_message import OscMessage, ParseError
from pythonosc.osc_message_builder import OscMessageBuilder
from pythonosc.parsing.osc_types import write_string

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_DIMENSIONS

Argument = int | float | str

_NUMBER_SIZES = {
    "i": 4,
    "f": 4,
    "d": 8,
    "h": 8,
    "T": 0,
    "F": 0,
    "I": 0,
    "N": 0,
}  # bytes, by type tag
_TAG_ALIASES = bytes.maketrans(b"SI", b"sT")  # a symbol is a string, and an impulse is true
_MAX_STRING_BYTES = 1024  # python-osc reads a string one byte at a time

encode_string = write_string


class _Nil(float):
    pass


NIL = _Nil(math.nan)  # an argument of type N: a missing number, or no argument for a button


class Message(NamedTuple):
    address: str
    tags: str
    arguments: list[Argument]


def get_padded_size(byte_count: int) -> int:
    """Return the encoded size of an OSC string of `byte_count` bytes."""
    return byte_count // 4 * 4 + 4


def read_address(data: bytes) -> str:
    """Return the address in `data` without validating it, for dispatch and error messages."""
    return data[:_MAX_STRING_BYTES].partition(b"\0")[0].decode(errors="replace")


def decode_message(data: bytes) -> Message:
    """Return the message in `data`, or raise InputError.

    python-osc alone reads a truncated number as 0, and misreads all arguments after an unknown tag.
    """
    address_size = data.find(b"\0", 0, _MAX_STRING_BYTES)
    if not data.startswith(b"/") or address_size < 0:
        raise InputError("not an OSC message. Send an address that starts with '/'.")
    header_size = tags_start = get_padded_size(address_size)
    tags = data[header_size:].partition(b"\0")[0].decode("latin-1")
    if header_size < len(data):
        if not tags.startswith(","):
            raise InputError("the type tags are missing. Check the sender's OSC encoding.")
        header_size, tags = header_size + get_padded_size(len(tags)), tags[1:]
    if unsupported_tags := set(tags) - {*_NUMBER_SIZES, "s", "S"}:
        raise InputError(
            f"arguments of type {min(unsupported_tags)!r} are not supported. Send numbers and "
            "strings, not arrays or blobs (in sclang: sendMsg(address, *array))."
        )
    if len(tags) > MAX_DIMENSIONS + 1:
        raise InputError(f"more than the limit of {MAX_DIMENSIONS:,} numbers. Send fewer.")
    fixed_size = header_size + sum(tags.count(tag) * size for tag, size in _NUMBER_SIZES.items())
    if len(data) - fixed_size <= _MAX_STRING_BYTES * tags.lower().count("s"):
        known_tags = data[tags_start:header_size].translate(_TAG_ALIASES)
        try:
            message = OscMessage(data[:tags_start] + known_tags + data[header_size:])
        except ParseError as error:  # wraps the error of the argument's parser
            if error.__context__ and isinstance(error.__context__.__cause__, UnicodeDecodeError):
                raise InputError("a string is not UTF-8. Set the sender to UTF-8.") from None
        else:
            arguments = [NIL if value is None else value for value in message.params]
            strings = (value.encode() for value in arguments if isinstance(value, str))
            if fixed_size + sum(get_padded_size(len(string)) for string in strings) == len(data):
                return Message(message.address, tags, arguments)
    raise InputError(
        "the message length does not match its type tags: it is truncated or too long. "
        "Check the sender's OSC encoding."
    )


def encode_message(address: str, *arguments: Argument) -> bytes:
    """Encode Python or numpy values with only the tags `i`, `f` and `s`, which all clients read."""
    builder = OscMessageBuilder(address)
    for value in arguments:
        tag = "s" if isinstance(value, str) else "i" if hasattr(value, "__index__") else "f"
        builder.add_arg(value, tag)
    return builder.build().dgram
