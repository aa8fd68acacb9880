"""The settings of one Wekinator output, as show.toml stores them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from planetree_rt.common.limits import MAX_CLASSES

type OutputKind = Literal["auto", "class", "numeric", "gesture"]

OscAddress = Annotated[str, Meta(pattern="^/")]
ClassCount = Annotated[int, Meta(ge=0, le=MAX_CLASSES)]


class WekinatorOutputSettings(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    kind: OutputKind = "auto"  # "auto" infers it from the messages of the patch
    is_recording_enabled: bool = True
    is_running_enabled: bool = True

    class_count: ClassCount = 0  # of classes or gestures; 0 accepts any number
    probability_address: OscAddress | None = None

    minimum: float = 0.0  # also the initial value
    maximum: float = 1.0
    is_hard: bool = False  # whether the limits apply
    is_integer: bool = False

    gesture_addresses: tuple[OscAddress, ...] = ()  # by default /output_1 onward
    inactive_gestures: tuple[int, ...] = ()
    is_continuous: bool = True  # if False, a run is matched once, when it stops
    downsample_max_length: Annotated[int, Meta(ge=0)] = 10  # 0 selects `downsample_factor`
    downsample_factor: Annotated[int, Meta(ge=1)] = 1
    min_length: Annotated[int, Meta(ge=0)] = 5  # 0 selects that of the shortest recording
    hop_size: Annotated[int, Meta(ge=1)] = 1
