"""Argument checks that the supervised learners share."""

from numbers import Integral

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.common.limits import MAX_DEPTH
from planetree_rt.core.examples import Examples


def validate_max_depth(max_depth: int) -> None:
    if not isinstance(max_depth, Integral) or not 1 <= max_depth <= MAX_DEPTH:
        raise ParameterError(
            f"`max_depth` is {max_depth!r}; expected an integer from 1 to {MAX_DEPTH}", "max_depth"
        )


def validate_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise ParameterError(f"`seed` is {seed!r}; expected an integer of at least 0", "seed")


def require_labelled_examples(examples: Examples) -> None:
    if not examples.counts.any():
        raise InputError("there are no labelled examples to train on. Add at least one.")
