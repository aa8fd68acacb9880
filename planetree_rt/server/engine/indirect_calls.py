"""Calls a kernel from another kernel by its address, instead of linking it into the caller.

The caller then compiles without it. So the first start compiles only the kernels that its models
need, and the trainer process compiles the confidence kernels into the shared cache concurrently.
"""

from typing import Any, cast

from numba import from_dtype, typeof, types
from numba.extending import intrinsic

from planetree_rt.common.jit import Kernel
from planetree_rt.core.neighbours.confidence_index import write_confidences
from planetree_rt.server.engine.model_slot import PLACEHOLDER_MODEL
from planetree_rt.server.engine.state import ENGINE_STATE, MODEL_STATE, STREAM

_CONFIDENCE_SIGNATURE = types.void(
    typeof(PLACEHOLDER_MODEL.confidence_index),
    types.float32[::1],
    types.int32[::1],
    types.float32[::1],
)
_STATE_SIGNATURE = types.int64(from_dtype(ENGINE_STATE))
_PUBLISHER_SIGNATURE = types.boolean(
    *map(from_dtype, (ENGINE_STATE, MODEL_STATE, STREAM)), types.boolean
)


def load_confidence_address() -> int:
    """Return the address for `call_confidence`."""
    return _load_address(write_confidences, _CONFIDENCE_SIGNATURE)


def load_kernel_address(state_kernel: Kernel) -> int:
    """Return the address for `call_kernel` of a function from ENGINE_STATE to int. Thread-safe."""
    return _load_address(state_kernel, _STATE_SIGNATURE)


def load_publisher_address(publisher: Kernel) -> int:
    """Return the address for `call_publisher`."""
    return _load_address(publisher, _PUBLISHER_SIGNATURE)


@intrinsic
def call_confidence(
    typing_context: Any, address: Any, index: Any, coordinates: Any, classes: Any, confidences: Any
) -> Any:
    """In a kernel, call `write_confidences(index, coordinates, classes, confidences)`."""
    return _define_call(_CONFIDENCE_SIGNATURE)


@intrinsic
def call_kernel(typing_context: Any, address: Any, state: Any) -> Any:
    """In a kernel, call the kernel at `address` with `state`, and return its result."""
    return _define_call(_STATE_SIGNATURE)


@intrinsic
def call_publisher(
    typing_context: Any, address: Any, state: Any, model: Any, stream: Any, has_changed: Any
) -> Any:
    """In a kernel, return `publish_result(state, model, stream, has_changed)`."""
    return _define_call(_PUBLISHER_SIGNATURE)


def _load_address(function: Kernel, signature: Any) -> int:
    """Load `function` from the cache or compile it, and return its address in this process."""
    dispatcher = cast(Any, function)
    dispatcher.compile(signature.args)
    compiled = dispatcher.overloads[signature.args]
    assert compiled.signature.return_type == signature.return_type
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _define_call(signature: Any) -> Any:
    return_type, argument_types = signature.return_type, signature.args

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(return_type, argument_types)
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        status, result = convention.call_function(
            builder, function, return_type, argument_types, arguments[1:]
        )
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return return_type(types.uintp, *argument_types), generate
