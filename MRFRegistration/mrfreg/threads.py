"""How many threads a run may use. Loads without numba."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mrfreg.errors import InputError

MOST_THREADS = 256
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_USUAL_THREADS = min(CORES, 16)
_threads: ContextVar[int] = ContextVar("threads", default=_USUAL_THREADS)


def thread_count() -> int:
    return _threads.get()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Sets how many threads the calling thread's work uses. None keeps the default, one for each core up to 16."""
    if count is not None and not 1 <= count <= MOST_THREADS:
        raise InputError(f"The number of threads must be from 1 to {MOST_THREADS}, not {count}.")
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)
