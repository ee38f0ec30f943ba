"""Setting up a process of our own: the command line, the worker or the installer."""

import _thread
import ctypes
import faulthandler
import gc
import mmap
import os
import platform
import threading
from typing import TextIO

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_HUGE_PAGES = 14
_EXIT_PATIENCE_S = 10


def dedicate() -> None:
    """What suits a process that does nothing but register. Call it before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the engine's cores
    gc.set_threshold(200_000)  # importing and compiling make millions of objects, and little garbage
    if platform.libc_ver()[0] == "glibc":
        _tune_heap(ctypes.CDLL(None))


def _tune_heap(libc: ctypes.CDLL) -> None:
    """glibc would hand each freed volume back, and fault the next one in afresh, four kilobytes at a time."""
    libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_TRIM_THRESHOLD, 400 << 20)
    libc.sbrk.restype = ctypes.c_void_p
    start = libc.sbrk(ctypes.c_ssize_t(0)) // mmap.PAGESIZE * mmap.PAGESIZE
    libc.mallopt(_TOP_PAD, 300 << 20)
    bytes(16 << 20)  # grows the heap by that pad, which takes no memory until it is used
    libc.mallopt(_TOP_PAD, 1 << 20)
    libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(libc.sbrk(ctypes.c_ssize_t(0)) - start), _HUGE_PAGES)


def private_input() -> TextIO:
    """Moves the standard input to another descriptor. On Windows, a blocked read of it stalls the loading of DLLs."""
    stream = open(os.dup(0), encoding="ascii")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return stream


def limit_time_to_exit() -> None:
    """For a process whose owner has gone: if it has not exited soon, it prints its stacks and is ended."""
    faulthandler.dump_traceback_later(_EXIT_PATIENCE_S, exit=True)


def exit_when_input_closes() -> None:
    """Interrupts the main thread, as Ctrl+C would, when whoever started the process has gone."""

    def watch(stream: TextIO) -> None:
        stream.read()
        _thread.interrupt_main()
        limit_time_to_exit()

    threading.Thread(target=watch, args=(private_input(),), daemon=True).start()
