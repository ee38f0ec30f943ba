"""How many threads a run may use. Loads without numba."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from mrfreg.errors import InputError

MOST_THREADS = 256


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Those that this process may run on, or fewer if its container has a quota of processor time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup versions 2 and 1
        with suppress(OSError, ValueError):  # no quota is "max" in the one and -1 in the other
            quota, period = (int(word) for name in names for word in (cgroup / name).read_text().split())
            return min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


CORES = usable_cores()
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
