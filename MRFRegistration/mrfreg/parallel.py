"""One thread pool for every kernel.

Work is cut into slabs and each output element has one writer, so results do not depend on the number of threads.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mrfreg.errors import InputError
from mrfreg.progress import checkpoint

MOST_THREADS = 256
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_USUAL_THREADS = min(CORES, 16)
_threads: ContextVar[int] = ContextVar("threads", default=_USUAL_THREADS)
_pool = ThreadPoolExecutor(MOST_THREADS, "mrfreg")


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


def run_slabs(work: Callable[..., object], count: int, *arguments: Any, least: int = 1, per_thread: int = 8) -> None:
    """Calls `work(start, stop, *arguments)` on slabs that cover `range(count)`, each a multiple of `least` long."""
    checkpoint()
    threads = _threads.get()
    size = least * max(1, -(-count // (per_thread * threads * least)))
    if threads == 1 or count <= size:
        work(0, count, *arguments)
        return
    starts = iter(range(0, count, size))

    def take_slabs() -> None:
        with using_threads(1):
            for start in starts:
                work(start, min(start + size, count), *arguments)

    helpers = [_pool.submit(take_slabs) for _ in range(min(threads, -(-count // size)) - 1)]
    try:
        take_slabs()
    finally:
        wait(helpers)
    for finished in helpers:
        finished.result()
