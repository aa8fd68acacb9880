"""The settings schema, from which show.toml and the options of `planetree serve` are derived.

`planetree --help` imports this module, so its eager imports must be fast.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
lazy import tomllib

import msgspec
from msgspec import Meta, inspect
lazy import tomlkit

from planetree_rt.common.errors import InputError, NewerFormatError, prefix_errors
from planetree_rt.common.files import read_text, write_atomically
from planetree_rt.common.limits import MAX_DIMENSIONS
from planetree_rt.server.wekinator_settings import ClassCount, OscAddress, WekinatorOutputSettings

FORMAT_VERSION = 2  # the newest; a file is given the lowest version that has all its settings
_EXAMPLE_COLUMN_WIDTH = 42


class Option(NamedTuple):
    """The command-line form of a setting."""

    flag: str
    metavar: str | None = None
    has_optional_value: bool = False  # the bare flag selects the setting's example


class SettingSpec(NamedTuple):
    key: str
    annotation: Any
    type_info: inspect.Type
    default: Any
    description: str
    example: Any
    option: Option | None
    since: int  # the first format version that has it


class SettingChange(NamedTuple):
    model_name: str | None  # None for a top-level setting
    key: str
    value: Any  # None deletes the key


def _describe_setting(
    description: str, example: Any, option: Option | None = None, since: int = 1
) -> Meta:
    return Meta(
        extra={"description": description, "example": example, "option": option, "since": since}
    )


Port = Annotated[int, Meta(ge=0, le=65535)]
Channel = Annotated[int, Meta(ge=1, le=1024)]


class OutputSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that apply to all models at the top level, or to one in its own table."""

    min_confidence: Annotated[
        float,
        Meta(ge=0, le=1),
        _describe_setting(
            'Below this confidence, the label is "unknown".', 0.2, Option("--min-confidence")
        ),
    ] = 0.0
    on_change: Annotated[
        bool,
        _describe_setting(
            "Send a result only when the class changes.", True, Option("--on-change")
        ),
    ] = False
    hold_ms: Annotated[
        float,
        Meta(ge=0, le=60_000),
        _describe_setting("Keep each class at least this long.", 80, Option("--hold", "MS")),
    ] = 0.0
    threshold_db: Annotated[
        Annotated[float, Meta(ge=-120, le=0)] | None,
        _describe_setting(
            "Ignore sounds below this level.", -40, Option("--threshold", "DBFS"), since=2
        ),
    ] = None
    sensitivity: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        _describe_setting(
            "Higher values detect more onsets and gestures.", 0.7, Option("--sensitivity"), since=2
        ),
    ] = None
    min_interval_ms: Annotated[
        Annotated[float, Meta(ge=10, le=2000)] | None,
        _describe_setting(
            "Minimum time between two onsets.", 50, Option("--min-interval", "MS"), since=2
        ),
    ] = None
    mode: Annotated[
        Literal["auto", "strikes", "phrases", "continuous"] | None,
        _describe_setting(
            "How the audio input is segmented.", "strikes", Option("--mode"), since=2
        ),
    ] = None
    listen_ms: Annotated[
        Annotated[float, Meta(ge=0, le=2000)] | None,
        _describe_setting(
            "Analysis window; 0 is the whole sound.", 20, Option("--listen-ms", "MS"), since=2
        ),
    ] = None


class ModelSettings(OutputSettings, frozen=True, kw_only=True):
    join: Annotated[
        tuple[OscAddress, ...],
        _describe_setting(
            "Sensor addresses to join as the input.", ["/phone/accel", "/phone/gyro"]
        ),
    ] = ()
    inputs: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=MAX_DIMENSIONS)], ...],
        _describe_setting("Train on these inputs only.", [1, 3]),
    ] = ()
    channel: Annotated[
        Channel | None, _describe_setting("This model's channel of the audio input.", 2, since=2)
    ] = None


class Settings(OutputSettings, frozen=True, kw_only=True):
    port: Annotated[
        Port, _describe_setting("UDP port for OSC; 0 selects a free one.", 57140, Option("--port"))
    ] = 57140
    host: Annotated[
        str,
        _describe_setting(
            "0.0.0.0 accepts input from other machines.", "0.0.0.0", Option("--host")
        ),
    ] = "127.0.0.1"
    allow_remote_teaching: Annotated[
        bool,
        _describe_setting(
            "Let other machines teach and delete.", True, Option("--allow-remote-teaching")
        ),
    ] = False
    send_to: Annotated[
        tuple[str, ...],
        _describe_setting(
            "Copy every reply to these targets.",
            ["127.0.0.1:7400"],
            Option("--send-to", "HOST:PORT"),
        ),
    ] = ()
    tidal: Annotated[
        str | None,
        _describe_setting(
            "Send each class to Tidal as /ctrl.",
            "127.0.0.1:6010",
            Option("--tidal", "[HOST:PORT]", has_optional_value=True),
        ),
    ] = None
    audio: Annotated[
        str | None,
        _describe_setting(
            "Audio input: a device (see `planetree devices`), `default`, or a file.",
            "default",
            Option("--audio", "DEVICE_OR_FILE"),
        ),
    ] = None
    channel: Annotated[
        Channel | None,
        _describe_setting("Channel of the audio input, counting from 1.", 1, Option("--channel")),
    ] = None
    web: Annotated[
        Port | None,
        _describe_setting(
            "Serve the live page on this port.",
            8140,
            Option("--web", "[PORT]", has_optional_value=True),
        ),
    ] = None
    wekinator: Annotated[
        bool, _describe_setting("Enable Wekinator's protocol.", True, Option("--wekinator"))
    ] = False
    wekinator_port: Annotated[
        Port,
        _describe_setting("UDP port for Wekinator's protocol.", 6448, Option("--wekinator-port")),
    ] = 6448
    wekinator_input: Annotated[
        OscAddress, _describe_setting("Address of Wekinator inputs.", "/wek/inputs")
    ] = "/wek/inputs"
    wekinator_output: Annotated[
        OscAddress, _describe_setting("Address of Wekinator outputs.", "/wek/outputs")
    ] = "/wek/outputs"
    wekinator_send_to: Annotated[
        str,
        _describe_setting("Target of Wekinator outputs if send_to is empty.", "127.0.0.1:12000"),
    ] = "127.0.0.1:12000"
    wekinator_classes: Annotated[
        tuple[ClassCount, ...],
        _describe_setting("Class count of each Wekinator output; 0 for any.", [4, 0]),
    ] = ()
    wekinator_kind: Annotated[
        Literal["auto", "class", "numeric"],
        _describe_setting(
            "Kind of a new patch's Wekinator outputs: auto, class or numeric.",
            "numeric",
            Option("--wekinator-kind", "KIND"),
            since=2,
        ),
    ] = "auto"
    wekinator_outputs: Annotated[
        tuple[WekinatorOutputSettings, ...],
        _describe_setting(
            "Each Wekinator output; replaces wekinator_classes.", [{"kind": "numeric"}], since=2
        ),
    ] = ()
    wekinator_project: Annotated[
        str | None,
        _describe_setting(
            "Hash of the Wekinator project that owns outputs-k.", "0123abcd", since=2
        ),
    ] = None
    models: dict[str, dict[str, Any]] = {}  # the `ModelSettings` fields that each model overrides

    def get_model_settings(self, model_name: str) -> ModelSettings:
        inherited = {key: getattr(self, key) for key in OUTPUT_KEYS}
        return ModelSettings(**inherited | self.models.get(model_name, {}))

    def get_wekinator_outputs(self) -> tuple[WekinatorOutputSettings, ...]:
        """Return the declared outputs. With none, the patch's messages determine them."""
        return self.wekinator_outputs or tuple(
            WekinatorOutputSettings(kind="class", class_count=count)
            for count in self.wekinator_classes
        )

    def apply_changes(self, changes: Iterable[SettingChange]) -> Settings:
        """Return a copy with `changes` applied, or raise InputError for an invalid one."""
        values, models = {}, dict(self.models)
        for model_name, key, value in changes:
            if model_name is None:
                values[key] = (
                    getattr(Settings(), key)
                    if value is None
                    else validate_setting(Settings, key, value)
                )
                continue
            overrides = models[model_name] = dict(models.get(model_name, {}))
            if value is None:
                overrides.pop(key, None)
            else:
                overrides[key] = validate_setting(ModelSettings, key, value)
        return msgspec.structs.replace(self, **values, models=models)


OUTPUT_KEYS = OutputSettings.__struct_fields__
# These expose a show to the network, so only its owner may write them to show.toml.
NETWORK_KEYS = ("host", "allow_remote_teaching")


@cache
def get_setting_specs(schema: type[OutputSettings]) -> dict[str, SettingSpec]:
    """Return the documented fields of `schema`, by key."""
    specs = {}
    for field in msgspec.structs.fields(schema):
        if isinstance(metadata := inspect.type_info(field.type), inspect.Metadata):
            type_info = metadata.type
            if isinstance(type_info, inspect.UnionType):  # an optional value
                type_info = type_info.types[0]
            documentation = metadata.extra or {}
            specs[field.name] = SettingSpec(
                field.name, field.type, type_info, field.default, **documentation
            )
    return specs


CLEARABLE_OPTIONS = {  # the key of each option that a show stores
    spec.option.flag.removeprefix("--"): key
    for key, spec in get_setting_specs(Settings).items()
    if spec.option and key not in NETWORK_KEYS
} | {"join": "join"}


def validate_setting(schema: type[OutputSettings], key: str, value: Any) -> Any:
    """Return `value` converted to the type of the field `key`, or raise InputError."""
    specs = get_setting_specs(schema)
    if key not in specs:
        raise InputError(f"there is no setting {key!r}. Choose from: {', '.join(specs)}.")
    try:
        return msgspec.convert(value, specs[key].annotation)
    except msgspec.ValidationError:
        expected = _describe_type(specs[key].type_info)
        raise InputError(f"{key} is {value!r:.60}; expected {expected}.") from None


def read_settings(path: Path) -> Settings:
    """Return the settings in the TOML file at `path`, or the defaults if it does not exist."""
    if not path.exists():
        return Settings()
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}. Correct that line.") from None
    version, models = table.pop("format", FORMAT_VERSION), table.pop("models", {})
    if type(version) is int and version > FORMAT_VERSION:
        raise NewerFormatError(path, version, FORMAT_VERSION)
    with prefix_errors(path):
        try:
            msgspec.convert(models, dict[str, dict[str, Any]])
        except msgspec.ValidationError:
            raise InputError(
                "models must contain one table per model. Write a model's settings under a line "
                "such as [models.voice]."
            ) from None
        return Settings().apply_changes(
            SettingChange(model_name, key, value)
            for model_name, values in [(None, table), *models.items()]
            for key, value in values.items()
        )


def write_setting_changes(path: Path, changes: Iterable[SettingChange]) -> None:
    """Apply `changes` to the file's current content, preserving the user's edits and comments."""
    read_settings(path)  # rejects an invalid or newer file
    document: Any = tomlkit.parse(read_text(path) if path.exists() else _format_template())
    for model_name, key, value in changes:
        table, schema = document, Settings if model_name is None else ModelSettings
        if model_name is not None:
            table = document.setdefault("models", tomlkit.table(True)).setdefault(model_name, {})
        if value is None:
            table.pop(key, None)
            continue
        table[key] = _convert_to_toml(validate_setting(schema, key, value))
        # Version 1 would read a selector of `join` as part of the address.
        has_selector = key == "join" and not set("#[").isdisjoint("".join(value))
        if (version := 2 if has_selector else get_setting_specs(schema)[key].since) > 1:
            document["format"] = version
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(tomlkit.dumps(document), encoding="utf-8")


def _convert_to_toml(value: Any) -> Any:
    """A list of tables is written inline, so that it stays among the top-level keys."""
    builtins = msgspec.to_builtins(value)
    if not isinstance(builtins, list | tuple) or not any(
        isinstance(item, dict) for item in builtins
    ):
        return builtins
    array = tomlkit.array()
    for fields in builtins:
        (table := tomlkit.inline_table()).update(fields)
        array.append(table)
    return array.multiline(len(array) > 1)


def _describe_type(type_info: inspect.Type) -> str:
    match type_info:
        case inspect.IntType(ge=minimum, le=maximum):
            return f"an integer from {minimum} to {maximum}"
        case inspect.FloatType(ge=minimum, le=maximum):
            return f"a number from {minimum:g} to {maximum:g}"
        case inspect.BoolType():
            return "true or false"
        case inspect.LiteralType(values=values):
            return f"one of {', '.join(map(str, values))}"
        case inspect.VarTupleType(item_type=item_type):
            return f"a list in which each item is {_describe_type(item_type)}"
        case inspect.StructType(fields=fields):
            return f"a table with valid values for any of {', '.join(each.name for each in fields)}"
        case inspect.StrType(pattern=None):
            return "a quoted string"
    return "an OSC address, starting with /"


def _format_template() -> str:
    return (
        "# The settings of this show, read when `planetree serve` starts. Its options, and\n"
        f"# settings sent over OSC, are added below, except {' and '.join(NETWORK_KEYS)}.\n"
        "# Delete a line to restore the default.\n#\n"
        f"{_format_examples(Settings)}#\n# For one model, at the end of the file:\n"
        f"# [models.voice]\n{_format_examples(ModelSettings)}\nformat = 1\n"
    )


def _format_examples(schema: type[OutputSettings]) -> str:
    lines = []
    for key, spec in get_setting_specs(schema).items():
        assignment = f"{key} = {tomlkit.item(_convert_to_toml(spec.example)).as_string()}"
        lines.append(f"# {assignment:<{_EXAMPLE_COLUMN_WIDTH}} # {spec.description}\n")
    return "".join(lines)
