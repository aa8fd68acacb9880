"""The text report of a search: what is proved, the witness, and the remedy."""

import numpy as np

from planetree_rt.common.labels import format_label
from planetree_rt.common.text import escape_unprintable, format_count
from planetree_rt.core.examples import Examples
from planetree_trainer.separators.kernels import Int64Array
from planetree_trainer.separators.kinds import KIND_BY_NAME
from planetree_trainer.separators.result import Separation

MAX_LISTED_ROWS = 60
MAX_LISTED_FEATURES = 6
_DEFAULT_LEARNER_REMEDY = "train without a separator, which tolerates misclassified examples"


def format_explanation(result: Separation, examples: Examples) -> str:
    """Return a description of `result`, the outcome of a search on `examples`."""
    if result.witness is not None:
        return _format_inseparable(result, result.witness, examples)
    noun, unit = _get_separator_noun(result, examples), KIND_BY_NAME[result.kind].unit or ""
    is_incomplete = result.stopped and not result.optimal
    sentences = []
    if is_incomplete:
        sentences.append("Interrupted." if result.stopped == "interrupt" else "Timed out.")
    if result.found:
        size_clause = "" if result.size is None else f" with {format_count(result.size, unit)}"
        article = "An" if noun[0] in "aeiou" else "A"
        example_count = format_count(int(examples.counts.sum()), "example")
        sentences.append(f"{article} {noun}{size_clause} separates all {example_count}.")
    else:
        sentences.append(f"No {noun} was found, but one may exist.")
    if result.optimal:
        sentences.append("That is proved to be the minimum.")
    elif result.lower_bound is not None:
        sentences.append(f"The proven lower bound is {format_count(result.lower_bound, unit)}.")
    if is_incomplete:
        sentences.append(f"Increase the time limit, or {_DEFAULT_LEARNER_REMEDY}.")
    if result.extra_levels:
        sentences.append(
            f"Some examples are too close to a cut for float32, so the model has "
            f"{format_count(result.extra_levels, 'more level')}."
        )
    return " ".join(sentences)


def _format_inseparable(result: Separation, witness: Int64Array, examples: Examples) -> str:
    kind, points = KIND_BY_NAME[result.kind], examples.points[witness]
    label_count = np.count_nonzero(examples.counts)
    if (points == points[0]).all():
        cause = "These examples have identical float32 features but different labels:"
        remedy = (
            "Remove or relabel one, add a feature that distinguishes them, "
            f"or {_DEFAULT_LEARNER_REMEDY}."
        )
    elif label_count > kind.max_labels:
        cause = (
            f"It separates at most {kind.max_labels} labels, and there are {label_count}. "
            "For example:"
        )
        remedy = f"Try {'axis-' if result.kind.startswith('axis') else ''}min-levels."
    else:
        irreducible_clause = ", and none is redundant" if result.irreducible else ""
        cause = f"These {len(witness):,} are already inseparable{irreducible_clause}:"
        alternative = f"try {kind.alternative}, " if kind.alternative else ""
        remedy = f"Check their labels, {alternative}or {_DEFAULT_LEARNER_REMEDY}."
    bound = result.lower_bound
    size_clause = f" within {format_count(bound - 1, kind.unit)}" if bound and kind.unit else ""
    noun = _get_separator_noun(result, examples)
    lines = [f"No {noun} separates the examples{size_clause}. {cause}"]
    lines += [_format_row(examples, row) for row in witness[:MAX_LISTED_ROWS]]
    if len(witness) > MAX_LISTED_ROWS:
        lines.append(f"  and {len(witness) - MAX_LISTED_ROWS:,} more")
    return "\n".join([*lines, remedy])


def _format_row(examples: Examples, row: int) -> str:
    name = f"row {row + 1}" if examples.names is None else str(examples.names[row])
    values = [str(value) for value in examples.points[row, :MAX_LISTED_FEATURES]]
    if examples.dimensions > MAX_LISTED_FEATURES:
        values.append("...")
    label = format_label(examples.labels[examples.classes[row]])
    return escape_unprintable(f"  {name}: {label} at ({', '.join(values)})")


def _get_separator_noun(result: Separation, examples: Examples) -> str:
    is_plane = result.kind == "line" and examples.dimensions != 2
    return "plane" if is_plane else KIND_BY_NAME[result.kind].noun
