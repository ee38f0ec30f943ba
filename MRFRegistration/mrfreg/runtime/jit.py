"""All compilation policy.

Kernels are serial and release the GIL; `parallel` spreads them over threads. Numba's own parallel mode
compiles more than twice as slowly and can abort the process when two Python threads enter it.

A cached kernel does not notice edits in other files, so a kernel calls only helpers from its own file.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime import rtsys

from mrfreg.runtime.folders import is_writable

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that lets loops vectorise, short of assuming that NaN never occurs: NaN marks a missing sample.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiles a function that only ever meets finite numbers."""
    return _cached(function, fastmath=True)


def nan_kernel(function: Function) -> Function:
    """Compiles a function that produces or tests for NaN."""
    return _cached(function, fastmath=_FAST_MATH)


def helper(function: Function) -> Function:
    """Compiles a small function into the kernels that call it."""
    return cast(
        Function, numba.njit(fastmath=_FAST_MATH, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def _cached(function: Function, fastmath: bool | set[str]) -> Function:
    """The cache only saves time, so nothing that is wrong with it may stop a run."""
    if (folder := _cache_folder()) is None:
        return cast(Function, numba.njit(fastmath=fastmath, **_OPTIONS)(function))
    hosts_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher = numba.njit(cache=True, fastmath=fastmath, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = hosts_folder
    dispatcher._cache.load_overload = partial(_load, dispatcher._cache)
    load_or_compile = dispatcher.compile

    def compile_despite_damage(signature: Any) -> Any:
        """A damaged file can raise anything. If it was saving that failed, the second call finds the kernel ready."""
        try:
            return load_or_compile(signature)
        except Exception:
            for file in Path(dispatcher.stats.cache_path).glob(f"*.{function.__name__}-*"):
                file.unlink(missing_ok=True)
            return load_or_compile(signature)

    dispatcher.compile = compile_despite_damage
    return cast(Function, dispatcher)


def _load(stored: Any, signature: Any, context: Any) -> Any:
    """Numba would first import all that it can compile, which takes a quarter of a second. Running needs none of it."""
    rtsys.initialize(context)
    with stored._guard_against_spurious_io_errors():
        return stored._load_overload(signature, context)


@cache
def _cache_folder() -> Path | None:
    """The first of numba's usual places that can be written to. Its own test of them can hang on Windows."""
    users = os.environ.get("LOCALAPPDATA") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for name in filter(None, (numba.config.CACHE_DIR, Path(__file__).with_name("__pycache__"), Path(users, "mrfreg"))):
        with suppress(OSError):
            Path(name).mkdir(parents=True, exist_ok=True)
            if is_writable(Path(name)):
                return Path(name)
    return None
