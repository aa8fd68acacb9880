"""Reply formats, built from a model's output schema, and the kernel that encodes a reply."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from planetree_rt.core.models.interface_types import OutputField, OutputSchema
from planetree_rt.osc.codec import encode_string
from planetree_rt.server.engine.intrinsics import encode_float, swap_bytes
from planetree_rt.server.engine.primitives import subroutine
from planetree_rt.server.engine.state import (
    AGE_FIELD,
    ASK_REPLY,
    CONFIDENCE_FIELD,
    HIT_REPLY,
    ID_FIELD,
    LABEL_FIELD,
    LOUDNESS_FIELD,
    NUMBER_FIELD,
    PATH_FIELD,
    TIDAL_LABEL_REPLY,
    TIDAL_NUMBER_REPLY,
    VALUES_FIELD,
    VECTOR_REPLY,
    VELOCITY_FIELD,
    Record,
)

_FIELD_CODES = {
    "path": PATH_FIELD,
    "label": LABEL_FIELD,
    "confidence": CONFIDENCE_FIELD,
    "loudness": LOUDNESS_FIELD,
    "velocity": VELOCITY_FIELD,
    "age": AGE_FIELD,
    "number": NUMBER_FIELD,
    "id": ID_FIELD,
}
_ID, _LABEL = OutputField("id", "i"), OutputField("label", "s")
_NUMBER = OutputField("number", "i")
_HIT_FIELDS = (
    OutputField("path", "i"),
    _LABEL,
    *(OutputField(name, "f") for name in ("confidence", "loudness", "velocity")),
    _NUMBER,
    OutputField("age", "f"),
)


def encode_header(address: str, tags: str, constants: Sequence[str] = ()) -> NDArray[np.uint32]:
    """Return the words of a message up to its first variable argument."""
    strings = map(encode_string, (address, f",{tags}", *constants))
    return np.frombuffer(b"".join(strings), np.uint32)


def write_reply_formats(model_state: Record, name: str, schema: OutputSchema) -> None:
    """Set the header and the fields of each reply of the model called `name`."""
    formats, prefix = model_state["reply_formats"], f"/planetree/{name}/"
    if value_count := int(model_state["value_count"]):  # the field names are the user's
        tags = "f" * value_count
        _write_header(formats[VECTOR_REPLY], prefix + schema.address, tags, [VALUES_FIELD])
        _write_header(formats[ASK_REPLY], prefix + "answer", "i" + tags, [ID_FIELD, VALUES_FIELD])
        return
    _write_format(formats[VECTOR_REPLY], prefix + schema.address, schema.fields)
    _write_format(formats[HIT_REPLY], prefix + "hit", _HIT_FIELDS)
    _write_format(formats[ASK_REPLY], prefix + "answer", (_ID, *schema.fields, _NUMBER))
    _write_format(formats[TIDAL_LABEL_REPLY], "/ctrl", [_LABEL], [name])
    _write_format(formats[TIDAL_NUMBER_REPLY], "/ctrl", [_NUMBER], [f"{name}-class"])


def _write_format(
    reply_format: Record, address: str, fields: Sequence[OutputField], constants: Sequence[str] = ()
) -> None:
    tags = "s" * len(constants) + "".join(field.osc_type for field in fields)
    codes = [_FIELD_CODES[field.name] for field in fields]
    _write_header(reply_format, address, tags, codes, constants)


def _write_header(
    reply_format: Record, address: str, tags: str, codes: list[int], constants: Sequence[str] = ()
) -> None:
    header = encode_header(address, tags, constants)
    reply_format["header"][: len(header)] = header
    reply_format["fields"][: len(codes)] = codes
    reply_format["header_size"], reply_format["field_count"] = len(header), len(codes)


@subroutine
def encode_reply(state: Record, reply_format: Record, stream: Record) -> int:
    """Append the current result of `stream` to the outbox, and return its start index."""
    result, outbox = stream.current, state.outbox
    start = state.outbox_size
    for i in range(reply_format.header_size):
        outbox[start + i] = reply_format.header[i]
    end = start + reply_format.header_size
    for field_index in range(reply_format.field_count):
        field = reply_format.fields[field_index]
        if field == LABEL_FIELD:
            for i in range(result.label_size):
                outbox[end + i] = result.label[i]
            end += result.label_size
            continue
        if field == VALUES_FIELD:  # such a result is never held, so it is that of `state.input`
            model_index = state.input.model_index
            model = state.models[model_index]
            for i in range(model.value_count):
                value = state.stream_values[model_index, model.stream_index, i]
                outbox[end + i] = encode_float(value)
            end += model.value_count
            continue
        if field == PATH_FIELD:
            outbox[end] = swap_bytes(result.path)
        elif field == NUMBER_FIELD:
            outbox[end] = swap_bytes(result.class_number)
        elif field == ID_FIELD:
            outbox[end] = swap_bytes(stream.ask_id)
        else:
            if field == CONFIDENCE_FIELD:
                value = result.confidence
            elif field == AGE_FIELD:
                value = np.float32(state.now - result.onset_time)
            else:
                value = result.loudness if field == LOUDNESS_FIELD else result.velocity
            outbox[end] = encode_float(value)
        end += 1
    state.outbox_size = end
    return start
