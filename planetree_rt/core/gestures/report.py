"""The held-out result of a gesture model."""

from typing import Annotated

import msgspec

from planetree_rt.common.text import format_count
from planetree_rt.core.report import Fraction, ModelReport


class GestureReport(ModelReport, frozen=True):
    """Measured on streams that are rendered from held-out recordings."""

    f_measure: Fraction
    precision: Fraction  # the fraction of events that were correct
    recall: Fraction  # the fraction of gestures that gave a correct event
    folds: Annotated[int, msgspec.Meta(ge=1)]

    @property
    def score(self) -> float:
        return self.f_measure

    def describe(self) -> str:
        return (
            f"Held-out F-measure: {self.f_measure:.1%} (precision {self.precision:.1%}, "
            f"recall {self.recall:.1%}, {format_count(self.folds, 'fold')})."
        )
