"""The recipe: the analysis settings stored in a model. A version's features never change."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal, Self, cast, get_args

import msgspec
from numpy.typing import NDArray

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.core.features.settings import (
    DEFAULT_MIN_INTERVAL_MS,
    DEFAULT_SENSITIVITY,
    NO_OVERRIDES,
    THRESHOLD_RANGE_DB,
    DetectionSettings,
    ResolvedSettings,
)

RECIPE_VERSION = 2
WHOLE_SOUND = 0  # the value of `listen_ms` for a window that lasts until the sound ends
DEFAULT_WINDOWS_MS = (5, 10, 20, 40, 80, 160, WHOLE_SOUND)
DEFAULT_CONTINUOUS_WINDOW_MS = 80
MIN_WINDOW_MS, MAX_WINDOW_MS = 3, 2000
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4000, 384000  # Hz
USABLE_BANDWIDTH_RATIO = 0.45  # of the sample rate; anti-aliasing filters attenuate the rest
MAX_FREQUENCY_HZ = 9900  # usable at every sample rate from 22,050 Hz
MAX_HIT_FREQUENCY_HZ = 16000
PAUSE_MS = 200  # the silence that ends a sound
_VERSION_1_KEYS = ("mode", "listen_ms", "windows_ms", "fixed", "top_hz", "gate_db")

Mode = Literal[
    "strikes",  # one sound per onset
    "phrases",  # one sound until the next pause, with any number of onsets
    "continuous",  # one sound per frame above the gate
]


class _VersionHeader(msgspec.Struct):
    version: Annotated[int, msgspec.Meta(ge=1)]


class _StoredRecipe(msgspec.Struct):
    """The stored schema. Integers stay integers, so that a model is saved unchanged."""

    mode: Mode
    listen_ms: int | float
    windows_ms: tuple[int | float, ...]
    fixed: bool
    top_hz: int | float
    gate_db: float
    is_mode_fixed: bool = False
    hit_top_hz: (
        Annotated[
            float,
            msgspec.Meta(ge=USABLE_BANDWIDTH_RATIO * MIN_SAMPLE_RATE, le=MAX_HIT_FREQUENCY_HZ),
        ]
        | None
    ) = None
    default_threshold_db: float = THRESHOLD_RANGE_DB[0]
    settings: DetectionSettings = NO_OVERRIDES

    def __post_init__(self) -> None:
        for window_ms in self.windows_ms:
            if window_ms != WHOLE_SOUND and not MIN_WINDOW_MS <= window_ms <= MAX_WINDOW_MS:
                raise ValueError(
                    f"`windows_ms` contains {window_ms}; expected {MIN_WINDOW_MS} to "
                    f"{MAX_WINDOW_MS}, or {WHOLE_SOUND}"
                )
        if self.hit_top_hz is not None:
            if self.mode != "strikes" or not MIN_WINDOW_MS <= self.listen_ms <= MAX_WINDOW_MS:
                raise ValueError("`hit_top_hz` requires strikes mode and a fixed `listen_ms`")
        elif self.listen_ms not in self.windows_ms:
            raise ValueError(f"`listen_ms` is {self.listen_ms}; expected a value in `windows_ms`")
        if (WHOLE_SOUND in self.windows_ms) == (self.mode == "continuous"):
            verb = "exclude" if self.mode == "continuous" else "include"
            raise ValueError(f"`mode` is {self.mode!r}, so `windows_ms` must {verb} {WHOLE_SOUND}")
        min_hz = compute_max_frequency(MIN_SAMPLE_RATE)
        if not min_hz <= self.top_hz <= MAX_FREQUENCY_HZ:
            raise ValueError(
                f"`top_hz` is {self.top_hz}; expected {min_hz:g} to {MAX_FREQUENCY_HZ}"
            )


@dataclass(frozen=True)
class Recipe:
    """The field names are the stored keys."""

    mode: Mode = "strikes"
    listen_ms: float = 20  # the selected analysis window
    windows_ms: tuple[float, ...] = DEFAULT_WINDOWS_MS  # each example has features for all of these
    fixed: bool = False  # the user set `listen_ms`, so training does not select it
    top_hz: float = MAX_FREQUENCY_HZ  # the upper edge of the mel bands
    gate_db: float = -50  # the minimum loudness of a frame in continuous mode, in dBFS
    # Added in version 2
    is_mode_fixed: bool = False  # the user set `mode`, so training does not select it
    hit_top_hz: float | None = None  # if set, points are hit features up to this frequency
    default_threshold_db: float = THRESHOLD_RANGE_DB[0]  # derived from the training audio
    settings: DetectionSettings = NO_OVERRIDES

    @property
    def delay_ms(self) -> float:
        """The time to a result: from the onset or, for the whole sound, from its end."""
        return self.listen_ms or PAUSE_MS

    def resolve_settings(self, overrides: DetectionSettings = NO_OVERRIDES) -> ResolvedSettings:
        threshold_db = self.gate_db if self.mode == "continuous" else self.default_threshold_db
        defaults = ResolvedSettings(threshold_db, DEFAULT_SENSITIVITY, DEFAULT_MIN_INTERVAL_MS)
        values = asdict(self.settings.override(overrides))
        return defaults._replace(**{k: value for k, value in values.items() if value is not None})

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, in the lowest version that represents the recipe."""
        fields = asdict(self) | {"windows_ms": list(self.windows_ms)}
        if self == Recipe(**{key: getattr(self, key) for key in _VERSION_1_KEYS}):
            return {"kind": "audio", "version": 1, **{key: fields[key] for key in _VERSION_1_KEYS}}
        return {"kind": "audio", "version": RECIPE_VERSION, **fields}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Return the validated recipe. The message of an InputError calls the model "it"."""
        if stored.get("kind") != "audio":
            source = stored.get("source", "table")
            inputs = "rows of numbers" if source == "table" else f"features computed by {source}"
            raise InputError(
                f"it was trained on {inputs}, not audio, and planetree computes different audio "
                "features. Send it vectors of that kind, or train a model on the recordings."
            )
        try:
            if (version := msgspec.convert(stored, _VersionHeader).version) > RECIPE_VERSION:
                raise InputError(
                    f"its audio recipe, version {version}, is newer than this release reads "
                    f"({RECIPE_VERSION}). Upgrade planetree-rt."
                )
            return cls(**msgspec.structs.asdict(msgspec.convert(stored, _StoredRecipe)))
        except msgspec.ValidationError as error:
            raise InputError(f"its audio recipe is invalid ({error}). Train it again.") from None


def configure_recipe(
    recipe: Recipe,
    mode: str | None = None,
    listen_ms: float | None = None,
    settings: DetectionSettings = NO_OVERRIDES,
) -> Recipe:
    """Return the recipe from which training starts, with the user's choices fixed in it.

    None keeps an earlier choice. The `mode` "auto" releases those of the mode and the window.
    """
    if mode not in (None, "auto", *get_args(Mode)):
        raise ParameterError(
            f"`mode` is {mode!r:.40}; expected {', '.join(get_args(Mode))} or auto.", "mode"
        )
    was_continuous = recipe.mode == "continuous"
    if mode == "auto":
        has_frames = was_continuous and not recipe.is_mode_fixed
        recipe = recipe if has_frames else Recipe(top_hz=recipe.top_hz, settings=recipe.settings)
    elif mode is not None:
        is_window_kept = recipe.fixed and was_continuous == (mode == "continuous")
        recipe = replace(recipe, mode=cast(Mode, mode), is_mode_fixed=True, fixed=is_window_kept)
    is_continuous = recipe.mode == "continuous"
    if listen_ms is not None:
        is_whole = listen_ms == WHOLE_SOUND and not is_continuous
        if not (MIN_WINDOW_MS <= listen_ms <= MAX_WINDOW_MS or is_whole):
            raise ParameterError(
                f"`listen_ms` is {listen_ms:g}; expected {MIN_WINDOW_MS} to {MAX_WINDOW_MS}"
                + ("." if is_continuous else ", or 0 for the whole sound."),
                "listen_ms",
            )
        # A recipe is stored as JSON, so a NumPy scalar becomes a built-in number.
        window_ms = float(listen_ms) if listen_ms % 1 else int(listen_ms)
        recipe = replace(recipe, listen_ms=window_ms, fixed=True)
    elif not recipe.fixed:
        window_ms = DEFAULT_CONTINUOUS_WINDOW_MS if is_continuous else Recipe.listen_ms
        recipe = replace(recipe, listen_ms=window_ms, fixed=is_continuous)
    windows_ms: tuple[float, ...] = DEFAULT_WINDOWS_MS
    if is_continuous:
        windows_ms = (recipe.listen_ms,)
    elif recipe.listen_ms not in windows_ms:
        windows_ms = (recipe.listen_ms, WHOLE_SOUND)
    settings = recipe.settings.override(settings)
    return replace(recipe, windows_ms=windows_ms, hit_top_hz=None, settings=settings)


def create_default_recipe(
    mode: str | None = None, listen_ms: float | None = None
) -> dict[str, Any]:
    """Return the stored recipe for a model whose first examples are recorded live."""
    return configure_recipe(Recipe(), mode, listen_ms).to_dict()


def store_settings(recipe: dict[str, Any], settings: DetectionSettings) -> dict[str, Any]:
    """Return `recipe` with the values of `settings` that are not None."""
    parsed_recipe = Recipe.from_dict(recipe)
    return replace(parsed_recipe, settings=parsed_recipe.settings.override(settings)).to_dict()


def find_audio_recipe_error(recipe: dict[str, Any]) -> str | None:
    """Return why a model with `recipe` cannot classify audio, or None if it can."""
    try:
        Recipe.from_dict(recipe)
    except InputError as error:
        return str(error)
    return None


def select_window_features(recipe: dict[str, Any], windows: NDArray[Any]) -> NDArray[Any]:
    """Return the features (n, D) at the selected window of `recipe`, from `windows` (n, W, D).

    A hit model's window need not be in `windows_ms`, so the nearest one is used.
    """
    parsed_recipe = Recipe.from_dict(recipe)
    distances = [abs(each - parsed_recipe.listen_ms) for each in parsed_recipe.windows_ms]
    return windows[:, distances.index(min(distances))].copy()


def compute_max_frequency(sample_rate: int) -> float:
    """Return the highest frequency that is analysed at `sample_rate`, in hertz."""
    return min(MAX_FREQUENCY_HZ, USABLE_BANDWIDTH_RATIO * sample_rate)


def require_sample_rate(sample_rate: int, source: object) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise InputError(
            f"{source}: the sample rate is {sample_rate:,} Hz; expected {MIN_SAMPLE_RATE:,} to "
            f"{MAX_SAMPLE_RATE:,} Hz. Use a rate such as 48,000 Hz."
        )


def describe_analysis(recipe: Recipe) -> str:
    """Return one line with the mode, the window and the delay of a result."""
    origin = "it ends" if recipe.listen_ms == WHOLE_SOUND else "the onset"
    return (
        f"Mode: {recipe.mode}. Window: {format_window(recipe.listen_ms)}. Delay: "
        f"{recipe.delay_ms:g} ms{'' if recipe.mode == 'continuous' else f' after {origin}'}."
    )


def format_window(window_ms: float) -> str:
    return "the whole sound" if window_ms == WHOLE_SOUND else f"{window_ms:g} ms"
