"""All compilation policy.

Kernels are serial and release the GIL; `parallel` spreads them over threads. Numba's own parallel mode
compiles more than twice as slowly and can abort the process when two Python threads enter it.

A cached kernel does not notice edits in other files, so a kernel calls only helpers from its own file.

Importing numba takes a tenth of a short run. So nothing is handed to it until a file's first kernel is called, and
`prepare` lets it load while the scans are being read.
"""

import concurrent.futures.thread  # noqa: F401  numba needs it, and it cannot be imported once the main thread has ended
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

from mrfreg.runtime.folders import is_writable

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that lets loops vectorise, short of assuming that NaN never occurs: NaN marks a missing sample.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_handing_over = threading.Lock()
at_first_miss: list[Callable[[], None]] = []
"""Each is called once, when a kernel is first found missing from the cache."""


def kernel(function: Function) -> Function:
    """Compiles a function that only ever meets finite numbers."""
    return cast(Function, _Deferred(function, partial(_cached, fastmath=True)))


def nan_kernel(function: Function) -> Function:
    """Compiles a function that produces or tests for NaN."""
    return cast(Function, _Deferred(function, partial(_cached, fastmath=_FAST_MATH)))


def helper(function: Function) -> Function:
    """Compiles a small function into the kernels that call it."""
    options = {"fastmath": _FAST_MATH, "forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, _Deferred(function, lambda plain: _numba().njit(**options)(plain)))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that writes LLVM's instructions itself."""
    return _Deferred(function, lambda plain: _numba().extending.intrinsic(plain))


def by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that is given its arguments' types, and returns the version of itself that suits them."""

    def overloaded(plain: Callable[..., Any]) -> Any:
        return _numba().extending.overload(plain, inline="always")(plain)

    return _Deferred(choose, overloaded)


def prepare() -> None:
    """Starts to load numba beside the caller, who should go on with work that does not hold the GIL."""

    def try_to_start() -> None:
        with suppress(Exception):  # the first kernel will meet the same error, and report it
            start_runtime()
            import_module("numba.np.arrayobj")  # which a kernel that makes an array asks for when it is loaded

    with suppress(RuntimeError):  # some releases of Python 3.12 start no thread once the main one has ended
        threading.Thread(target=try_to_start, name="mrfreg").start()


@cache
def start_runtime() -> None:
    """Imports numba, and sets up what compiled code needs in order to run."""
    core = _numba().core
    with core.compiler_lock.global_compiler_lock:
        core.runtime.rtsys.initialize(core.registry.cpu_target.target_context)


@cache
def _numba() -> Any:
    return import_module("numba")


class _Deferred:
    """Stands in a file's globals until one of its kernels is called. Numba's own objects then take all such places."""

    def __init__(self, function: Callable[..., Any], hand_over: Callable[..., Any]) -> None:
        self._function, self._hand_over = function, hand_over
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        with _handing_over:
            for name, deferred in list(self._function.__globals__.items() if self._compiled is None else ()):
                if isinstance(deferred, _Deferred):
                    deferred._compiled = self._function.__globals__[name] = deferred._hand_over(deferred._function)
        return self._compiled(*arguments)


def _cached(function: Function, fastmath: bool | set[str]) -> Function:
    """The cache only saves time, so nothing that is wrong with it may stop a run."""
    numba = _numba()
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
    start_runtime()
    with stored._guard_against_spurious_io_errors():
        loaded = stored._load_overload(signature, context)
        # Two processes that save one kernel at the same moment can leave it under the other's argument types.
        if loaded and loaded.signature.args == signature:
            return loaded
    while at_first_miss:
        at_first_miss.pop()()
    return None


@cache
def _cache_folder() -> Path | None:
    """The first of numba's usual places that can be written to. Its own test of them can hang on Windows."""
    users = os.environ.get("LOCALAPPDATA") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for name in filter(
        None, (_numba().config.CACHE_DIR, Path(__file__).with_name("__pycache__"), Path(users, "mrfreg"))
    ):
        with suppress(OSError):
            Path(name).mkdir(parents=True, exist_ok=True)
            if is_writable(Path(name)):
                return Path(name)
    return None
