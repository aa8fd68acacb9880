"""The `kernel` decorator. No other module uses numba's private options or its cache index."""

import logging
import sys
from collections.abc import Callable
from functools import cache
from multiprocessing import parent_process
from typing import Any, overload

import numba
from numba.core import event

from planetree_rt.common.compilation import compilation_tracker
from planetree_rt.common.source_digest import compute_source_digest

Kernel = Callable[..., Any]


class _CompileListener(event.Listener):
    def on_start(self, _: object) -> None:
        compilation_tracker.record_start()

    def on_end(self, _: object) -> None:
        compilation_tracker.record_end()


event.register("numba:compile", _CompileListener())


@overload
def kernel(function: Kernel, /, **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Kernel], Kernel]: ...
def kernel(function: Kernel | None = None, /, **options: Any) -> Any:
    """`numba.njit` with caching, without the GIL, and with IEEE arithmetic by default.

    Besides numba's public options, it accepts:

    - `refcount=False`, for a kernel that allocates no array. Reference counting slows compilation
      and can double the time of a call.
    - `python_callable=False`, for a kernel that only other kernels call. Omitting the Python
      wrapper halves its compile time; calling it from Python crashes the process.
    """
    if function is None:
        return lambda decorated: kernel(decorated, **options)
    # Without an explicit fastmath=False, a kernel inherits fastmath from its first caller.
    defaults = {"cache": True, "nogil": True, "fastmath": False, "error_model": "numpy"}
    options = defaults | {"no_cfunc_wrapper": True} | options
    if not options.pop("refcount", True):
        options["_nrt"] = False
    if not options.pop("python_callable", True):
        options["no_cpython_wrapper"] = True
    try:
        dispatcher = numba.njit(function, **options)
    except RuntimeError:  # numba tried NUMBA_CACHE_DIR, __pycache__ and the user's cache directory
        _warn_cache_unwritable()
        return numba.njit(function, **options | {"cache": False})
    # numba checks only the kernel's own file, but inlines the kernels and constants it imports.
    if index := getattr(getattr(dispatcher, "_cache", None), "_cache_file", None):
        module = sys.modules[function.__module__]
        index._source_stamp = (index._source_stamp, compute_source_digest(module))
    return dispatcher


@cache
def _warn_cache_unwritable() -> None:
    if parent_process() is None:
        logging.getLogger(__name__).warning(
            "Compiled kernels cannot be cached: neither the installation directory nor the user's "
            "cache directory is writable, so every start compiles them again. "
            "Set NUMBA_CACHE_DIR to a writable directory."
        )
