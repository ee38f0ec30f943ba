"""On a damaged file, ITK's C libraries print pages to standard error. The command line drops just that."""

import ctypes
import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_real_stderr: int | None = None
_calls_in_progress = 0


def quieten_file_calls() -> None:
    """For a process of our own. Python's output and the report of a crash go on reaching standard error."""
    global _real_stderr
    _real_stderr = os.dup(2)
    sys.stderr = open(_real_stderr, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    if sys.platform == "win32":  # there a native abort would exit with 3, which says that the files were written
        library = ctypes.CDLL("ucrtbase")
        library.signal(int(signal.SIGABRT), library._exit)
    faulthandler.enable(_real_stderr)


@contextmanager
def file_call() -> Iterator[None]:
    """Marks a call that reads or writes a file through ITK. It does nothing in someone else's process."""
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _calls_in_progress
    if _real_stderr is not None:
        with _lock, open(os.devnull, "wb") as nowhere:
            _calls_in_progress += change
            os.dup2(nowhere.fileno() if _calls_in_progress else _real_stderr, 2)
