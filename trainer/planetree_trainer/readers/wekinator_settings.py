"""The settings of a Wekinator project, from its XML files and the headers of its model files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_CLASSES, MAX_DIMENSIONS, MAX_OUTPUTS
from planetree_rt.common.text import format_name_list
from planetree_rt.core.examples import Examples
from planetree_rt.formats.wekinator_project import (
    GESTURE_MODEL_PATH,
    INPUT_CONFIG_NAME,
    MODEL_PATH_FORMAT,
    OUTPUT_CONFIG_NAME,
    list_wekproj_files,
)
from planetree_rt.formats.wekinator_xml import XmlConfig

_DEFAULT_PORT, _MAX_PORT = 6448, 65535
_MAX_FRAME_COUNT = 1_000_000
_DOWNSAMPLE_POLICIES = {
    "DOWNSAMPLE_TO_MAX_LENGTH": "max_length",
    "DOWNSAMPLE_BY_CONSTANT_FACTOR": "constant",
    "NO_DOWNSAMPLING": "none",
}


@dataclass(frozen=True)
class NumericLimits:
    minimum: float = 0.0  # also the output's initial value
    maximum: float = 1.0
    is_hard: bool = False  # whether predictions are clamped
    is_integer: bool = False  # whether they are then truncated toward zero


@dataclass(frozen=True)
class GestureSettings:
    """The gestures, and the parameters of dynamic time warping, with Wekinator's defaults."""

    names: tuple[str, ...]
    addresses: tuple[str, ...]
    is_active: tuple[bool, ...]
    match_threshold: float = 5.0
    is_continuous: bool = True  # if false, a run is matched once, when it stops
    downsample_policy: str = "max_length"  # or "constant" or "none"
    downsample_max_length: int = 10  # for the policy "max_length"
    downsample_factor: int = 5  # for the policy "constant"
    min_length: int | None = 5  # in downsampled frames; None is that of the shortest example
    hop_size: int = 1
    match_width: int = 5


@dataclass(frozen=True)
class WekinatorOutput:
    name: str
    kind: Literal["class", "numeric", "gesture"]
    examples: Examples  # with every input; class or gesture k has the label k and the number k
    class_count: int | None = None  # the declared classes or gestures; None for a numeric output
    sends_distribution: bool = False
    limits: NumericLimits | None = None
    gestures: GestureSettings | None = None
    inputs: tuple[int, ...] | None = None  # the connected inputs, from 1; None is all
    is_record_enabled: bool = True
    is_run_enabled: bool = True


@dataclass(frozen=True)
class WekinatorProject:
    directory: Path
    receive_port: int
    input_address: str
    input_names: tuple[str, ...]
    output_address: str
    output_host: str
    output_port: int
    outputs: tuple[WekinatorOutput, ...]
    warnings: tuple[str, ...] = ()  # about data that was ignored


def read_settings(directory: Path) -> WekinatorProject:
    """Return the project without examples."""
    input_config = XmlConfig.read(directory / INPUT_CONFIG_NAME)
    output_config = XmlConfig.read(directory / OUTPUT_CONFIG_NAME)
    input_count = input_config.get_integer("numInputs", MAX_DIMENSIONS)
    input_names = input_config.get_list("inputNames", input_count)
    configs = output_config.get_children("outputs/*")
    if not 0 < len(configs) <= MAX_OUTPUTS:
        raise InputError(
            f"{output_config.path}: it lists {len(configs):,} outputs; expected 1 to "
            f"{MAX_OUTPUTS:,}. Save the project again."
        )
    no_examples = Examples(np.empty((0, input_count), np.float32), np.empty(0, np.int32), ())
    outputs = [_parse_output(config, index, no_examples) for index, config in enumerate(configs)]
    if len(outputs) > 1 and any(output.gestures for output in outputs):
        raise InputError(
            f"{output_config.path}: a gesture output must be the only output. "
            "Save the project again."
        )
    receive_port = _DEFAULT_PORT
    if project_files := list_wekproj_files(directory):
        receive_port = XmlConfig.read(project_files[0]).get_integer("oscReceivePort", _MAX_PORT)
    return WekinatorProject(
        directory,
        receive_port,
        input_config.get_text("oscMessage"),
        input_names,
        output_config.get_text("oscMessage"),
        output_config.get_text("hostName"),
        output_config.get_integer("outputPort", _MAX_PORT),
        tuple(
            _read_gesture_model(directory / GESTURE_MODEL_PATH, output)
            if output.gestures
            else _read_model_header(
                directory / MODEL_PATH_FORMAT.format(index), output, input_names
            )
            for index, output in enumerate(outputs)
        ),
    )


def _parse_output(config: XmlConfig, index: int, no_examples: Examples) -> WekinatorOutput:
    name = config.get_text("name", f"outputs-{index + 1}")
    match config.element.tag.rpartition(".")[2]:
        case "OSCNumericOutput":
            return WekinatorOutput(name, "numeric", no_examples, limits=_parse_limits(config))
        case "OSCClassificationOutput":
            class_count = config.get_integer("numClasses", MAX_CLASSES - 1)  # class 0 is extra
            sends_distribution = config.get_flag("isSendingDistribution", False)
            return WekinatorOutput(name, "class", no_examples, class_count, sends_distribution)
        case "OSCDtwOutput":
            count = config.get_integer("numGestures", MAX_CLASSES)
            default_names = tuple(f"output_{number + 1}" for number in range(count))
            default_addresses = tuple(f"/{name}" for name in default_names)
            gestures = GestureSettings(
                config.get_list("gestureNames", count, default_names),
                config.get_list("gestureOscMessages", count, default_addresses),
                (True,) * count,
            )
            return WekinatorOutput(name, "gesture", no_examples, count, gestures=gestures)
        case other:
            raise InputError(
                f"{config.path}: the output type {other!r:.60} is not supported. Use class, "
                "numeric or gesture outputs."
            )


def _parse_limits(config: XmlConfig) -> NumericLimits:
    minimum = config.get_number("min", NumericLimits.minimum)
    maximum = config.get_number("max", NumericLimits.maximum)
    if minimum > maximum:
        raise InputError(f"{config.path}: <min> {minimum:g} exceeds <max> {maximum:g}. Correct it.")
    return NumericLimits(
        minimum,
        maximum,
        config.get_choice("limitType", {"SOFT": False, "HARD": True}),
        config.get_choice("outputType", {"REAL": False, "INTEGER": True}),
    )


def _read_model_header(
    path: Path, output: WekinatorOutput, input_names: tuple[str, ...]
) -> WekinatorOutput:
    """Return `output` with the input connections and switches that are saved in `path`."""
    if not path.exists():
        return output
    config = XmlConfig.read_object_stream(path)
    connected_names = set(config.get_list("inputNames"))
    if unknown_names := connected_names.difference(input_names):
        raise InputError(
            f"{path}: the connected inputs {format_name_list(sorted(unknown_names))} are not in "
            f"{INPUT_CONFIG_NAME}. Save the project again, or remove this file to connect every "
            "input."
        )
    return replace(
        output,
        inputs=_list_selected_inputs([name in connected_names for name in input_names]),
        is_record_enabled=config.get_flag("recordEnabled", True),
        is_run_enabled=config.get_flag("runEnabled", True),
    )


def _read_gesture_model(path: Path, output: WekinatorOutput) -> WekinatorOutput:
    """Return `output` with the matching parameters and selected inputs that are saved in `path`."""
    if not path.exists() or (defaults := output.gestures) is None:
        return output
    config = XmlConfig.read(path)

    def get_frame_count(tag: str, default: int | None, min_value: int = 1) -> int:
        return config.get_integer(f"settings/{tag}", _MAX_FRAME_COUNT, default, min_value)

    has_min_length = config.get_choice(
        "settings/minimumLengthRestriction", {"SET_CONSTANT": True, "SET_FROM_EXAMPLES": False}
    )
    min_length = get_frame_count("minAllowedGestureLength", defaults.min_length, 0)
    gestures = replace(
        defaults,
        is_active=config.get_flags("isGestureActive", len(defaults.names)),
        match_threshold=config.get_number("matchThreshold", defaults.match_threshold),
        is_continuous=config.get_choice(
            "settings/runningType", {"LABEL_CONTINUOUSLY": True, "LABEL_ONCE_PER_RECORD": False}
        ),
        downsample_policy=config.get_choice("settings/downsamplePolicy", _DOWNSAMPLE_POLICIES),
        downsample_max_length=get_frame_count(
            "downsampleMaxLength", defaults.downsample_max_length
        ),
        downsample_factor=get_frame_count("downsampleFactor", defaults.downsample_factor),
        min_length=max(min_length, 1) if has_min_length else None,
        hop_size=get_frame_count("hopSizeForContinuousSearch", defaults.hop_size),
        match_width=get_frame_count("matchWidth", defaults.match_width, 0),
    )
    is_selected = config.get_flags("selectedInputs", output.examples.dimensions)
    return replace(output, gestures=gestures, inputs=_list_selected_inputs(list(is_selected)))


def _list_selected_inputs(is_selected: list[bool]) -> tuple[int, ...] | None:
    numbers = tuple(number for number, flag in enumerate(is_selected, 1) if flag)
    return numbers if 0 < len(numbers) < len(is_selected) else None
