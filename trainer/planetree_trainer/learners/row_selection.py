"""The limit on the rows that a learner fits."""

import numpy as np

from planetree_rt.core.examples import Examples
from planetree_rt.core.sampling import sample_stratified
from planetree_trainer.learners.array_ops import Ints

# More data would cost time and memory, and hardly change a shallow tree.
_MAX_ROWS, _MAX_VALUES = 200_000, 25_000_000


def compute_row_limit(examples: Examples) -> int:
    return min(_MAX_ROWS, _MAX_VALUES // examples.dimensions)


def select_training_rows(examples: Examples, rng: np.random.Generator) -> Ints:
    """Return the labelled rows, or a stratified sample of them if they exceed the row limit."""
    rows = np.flatnonzero(examples.classes >= 0)
    return rows[sample_stratified(examples.classes[rows], compute_row_limit(examples), rng)]
