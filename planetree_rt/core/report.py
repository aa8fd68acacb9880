"""The cross-validation results of a model."""

from typing import Annotated, ClassVar

import msgspec

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class ModelReport(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each kind of model has a subclass, stored as JSON in the model file under its field names."""

    @property
    def score(self) -> float:
        """The held-out quality, from 0 to 1, that the OSC reply `score` carries."""
        raise NotImplementedError

    def describe(self) -> str:
        """Return one sentence with the held-out result and its baseline."""
        raise NotImplementedError


class RegressionReport(ModelReport, frozen=True):
    """Errors are mean absolute errors, as fractions of each output's range."""

    error: Fraction  # the mean of `output_errors`
    neighbour_error: Fraction  # of standardised 1-NN on the same folds
    output_errors: list[Fraction]
    folds: Annotated[int, msgspec.Meta(ge=1)]

    @property
    def score(self) -> float:
        return 1 - self.error

    def describe(self) -> str:
        return (
            f"Held-out error: {self.error:.1%} of the output range "
            f"(1-NN on the same {self.folds} folds: {self.neighbour_error:.1%})."
        )


class Report(ModelReport, frozen=True):
    """A classifier's report."""

    accuracy: Fraction
    neighbour_accuracy: Fraction  # of standardised 1-NN on the same folds
    folds: Annotated[int, msgspec.Meta(ge=1)]
    confusion: list[list[Count]]  # [true class][predicted class], over the full label table
    doubtful: list[list[Count]]  # [row, predicted class] of likely mislabels, most likely first
    flatters: bool  # the estimate is optimistic, for the reason in `optimism_warning`
    suggested_confidence: Fraction  # the threshold that meets `threshold_criterion`

    threshold_criterion: ClassVar[str] = "accepts 95% of held-out examples"
    optimism_warning: ClassVar[str] = (
        "This estimate is optimistic: a class has only one take, whose frames are correlated. "
        "Record a second take of each class."
    )

    @property
    def score(self) -> float:
        return self.accuracy

    def describe(self) -> str:
        return (
            f"Held-out accuracy: {self.accuracy:.1%} "
            f"(1-NN on the same {self.folds} folds: {self.neighbour_accuracy:.1%})."
        )

    def check_indices(self, class_count: int, example_count: int) -> None:
        """Raise ValueError unless the report fits a model of this size."""
        if [len(row) for row in self.confusion] != [class_count] * class_count:
            raise ValueError(f"report.confusion is not {class_count} by {class_count}")
        for pair in self.doubtful:
            if len(pair) != 2 or pair[0] >= example_count or pair[1] >= class_count:
                raise ValueError(
                    f"report.doubtful has the entry {pair!r:.40}; expected a row below "
                    f"{example_count} and a class index below {class_count}"
                )
