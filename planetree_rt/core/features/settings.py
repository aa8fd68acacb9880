"""The adjustable settings of onset detection. This module imports neither numpy nor numba."""

from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self

from planetree_rt.common.errors import ParameterError

THRESHOLD_RANGE_DB = (-120, 0)
SENSITIVITY_RANGE = (0, 1)
MIN_INTERVAL_RANGE_MS = (10, 2000)
DEFAULT_SENSITIVITY = 0.5
DEFAULT_MIN_INTERVAL_MS = 25.0

_RANGES = {
    "threshold_db": THRESHOLD_RANGE_DB,
    "sensitivity": SENSITIVITY_RANGE,
    "min_interval_ms": MIN_INTERVAL_RANGE_MS,
}


@dataclass(frozen=True)
class DetectionSettings:
    """Settings chosen by the user. None selects the default."""

    threshold_db: float | None = None  # the minimum loudness of a sound, in dBFS
    sensitivity: float | None = None
    min_interval_ms: float | None = None  # between onsets

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _RANGES.items():
            if (value := getattr(self, name)) is None:
                continue
            if not minimum <= value <= maximum:
                raise ParameterError(
                    f"`{name}` is {value:g}; expected {minimum} to {maximum}.", name
                )
            object.__setattr__(self, name, float(value))  # a NumPy scalar is not valid JSON

    def override(self, other: DetectionSettings) -> Self:
        """Return these settings with the values of `other` that are not None."""
        values = {name: value for name, value in asdict(other).items() if value is not None}
        return replace(self, **values)


NO_OVERRIDES = DetectionSettings()


class ResolvedSettings(NamedTuple):
    """The settings in effect."""

    threshold_db: float
    sensitivity: float
    min_interval_ms: float
