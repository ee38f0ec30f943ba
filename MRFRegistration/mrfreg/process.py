"""What suits a process that does nothing but register. Call it before numpy is imported."""

import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def dedicate() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the engine's cores
    gc.set_threshold(200_000)  # importing and compiling make millions of objects, and little garbage
    if platform.libc_ver()[0] == "glibc":  # it would hand each freed volume back, and fault the next one in afresh
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 400 << 20)
