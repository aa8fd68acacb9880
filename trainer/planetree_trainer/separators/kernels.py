"""Array types and decorators for the separators' kernels."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]  # coordinates are float32 values, so products are exact
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

# Kernels allocate nothing: their callers pass every buffer.
entry_kernel = kernel(refcount=False)
inner_kernel = kernel(python_callable=False, refcount=False)  # callable only from other kernels

# Point visits before a kernel returns to Python, which checks the deadline and handles Ctrl-C.
WORK_PER_CALL = 200_000
