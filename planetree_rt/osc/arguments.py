"""Parses command arguments in the form that any client sends. Pd, for example, has only floats.

`usage` is the command's syntax, for error messages.
"""

import math

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.labels import Label, validate_label
from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_rt.osc.codec import NIL, Argument

MIN_INT32, MAX_INT32 = -(2**31), 2**31 - 1
_FLOAT32_SAFE_MAGNITUDE = 1e38  # a larger value may overflow float32


def parse_numbers(arguments: list[Argument], usage: str) -> list[float]:
    if not arguments or any(isinstance(value, str) for value in arguments):
        received = "a string" if arguments else "no arguments"
        raise InputError(f"expected numbers, but got {received}. Send: {usage}.")
    return list(map(float, arguments))


def parse_vector(arguments: list[Argument], usage: str) -> list[float]:
    if len(arguments) > MAX_DIMENSIONS:
        raise InputError(f"more than the limit of {MAX_DIMENSIONS:,} numbers. Send fewer.")
    return parse_numbers(arguments, usage)


def parse_number(arguments: list[Argument], usage: str) -> float:
    if len(arguments) != 1:
        raise InputError(f"expected one number, but got {len(arguments)} arguments. Send: {usage}.")
    return _round_to_shortest(parse_numbers(arguments, usage)[0])


def require_integer(value: float, minimum: int, maximum: int, description: str) -> int:
    if not (minimum <= value <= maximum and value == int(value)):
        raise InputError(
            f"{description} is {value:g}; expected an integer from {minimum} to {maximum}."
        )
    return int(value)


def parse_label(arguments: list[Argument], usage: str) -> Label:
    """Return the first argument as a label."""
    if not arguments or arguments[0] is NIL:
        raise InputError(f"the label is missing. Send: {usage}.")
    value = arguments[0]
    if isinstance(value, str):
        return validate_label(value)
    return validate_label(int(value) if float(value).is_integer() else _round_to_shortest(value))


def is_button_press(extra_arguments: list[Argument], usage: str) -> bool:
    """Return False if the arguments that follow the required ones are a button's release (0)."""
    extra_arguments = [value for value in extra_arguments if value is not NIL]
    if len(extra_arguments) > 1 or (extra_arguments and extra_arguments[0] not in (0, 1)):
        raise InputError(f"got more arguments than expected. Send: {usage}.")
    return not extra_arguments or extra_arguments[0] == 1


def _round_to_shortest(value: float) -> float:
    """Return the shortest decimal with the same float32 value: 0.1 for 0.10000000149."""
    is_in_range = math.isfinite(value) and abs(value) < _FLOAT32_SAFE_MAGNITUDE
    if is_in_range and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value
