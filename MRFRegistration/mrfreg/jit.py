"""All compilation policy.

Kernels are serial and release the GIL; `parallel` spreads them over threads. Numba's own parallel mode
compiles more than twice as slowly and can abort the process when two Python threads enter it.

A cached kernel does not notice edits in other files, so a kernel calls only helpers from its own file. Looping
over `Turns` is safe: that type's name changes with its code.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that lets loops vectorise, short of assuming that NaN never occurs: NaN marks a missing sample.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiles a function that only ever meets finite numbers."""
    return cast(Function, numba.njit(cache=True, fastmath=True, **_OPTIONS)(function))


def nan_kernel(function: Function) -> Function:
    """Compiles a function that produces or tests for NaN."""
    return cast(Function, numba.njit(cache=True, fastmath=_FAST_MATH, **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compiles a small function into the kernels that call it."""
    return cast(
        Function, numba.njit(fastmath=_FAST_MATH, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )
