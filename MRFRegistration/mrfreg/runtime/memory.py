"""Whether there is room for an array, asked before the work starts."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from mrfreg.errors import InputError

_MEMINFO, _CONTAINER_LIMIT = Path("/proc/meminfo"), Path("/sys/fs/cgroup/memory.max")


def check(size: int, what: str, cure: str) -> None:
    if not _fits(size):
        raise InputError(f"{what}, which needs {size / 1e9:.1f} GB of memory, more than is free: {cure}.")


def _fits(size: int) -> bool:
    try:
        np.empty(size, np.uint8)  # untouched, so it costs nothing; Windows and ulimit refuse here
    except MemoryError:
        return False
    return size < _free_on_linux()


def _free_on_linux() -> float:
    """Linux promises memory that it does not have, and kills the process that uses it."""
    free = math.inf
    with suppress(OSError, ValueError):
        kilobytes = re.findall(r"(?:MemAvailable|SwapFree): *(\d+)", _MEMINFO.read_text())
        free = 1024 * sum(map(int, kilobytes)) or math.inf
        free = min(free, int(_CONTAINER_LIMIT.read_text()))
    return free
