"""The result of a search for a separator."""

from dataclasses import dataclass

from planetree_rt.core.models.classifier import ClassifierModel
from planetree_trainer.separators.kernels import Int64Array


@dataclass(frozen=True, eq=False)
class Separation:
    kind: str
    found: bool | None  # False if proved inseparable; None if the search stopped undecided
    size: int | None = None  # levels, lines or edges, for the kinds that minimise
    optimal: bool = False  # `size` is proved minimal
    lower_bound: int | None = None  # every smaller size is proved infeasible
    model: ClassifierModel | None = None  # correct on every point in float32 arithmetic
    witness: Int64Array | None = None  # the rows of an inseparable subset
    irreducible: bool = False  # removing any one row makes `witness` separable
    extra_levels: int = 0  # added to `model` where float32 cannot represent the exact cuts
    stopped: str | None = None  # "time limit" or "interrupt"
