"""Scratch folders that behave on Windows, and that a later run clears if this one is killed.

`tempfile` takes a folder that an access list forbids for a clash of names, and tries again two thousand million times.
Its folders are also private, and a file that is moved out of one stays private.
"""

import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PREFIX, _LOCK = ".mrfreg-", ".lock"
_UNLOCKED_SECONDS = 60
"""A scratch folder with no lock is abandoned once it is this old. Any younger, its lock may be on the way."""


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """An empty folder within a hidden one, with the permissions that `parent` hands down."""
    holder = _make_hidden(parent)
    try:
        with _hold(holder / _LOCK):
            (holder / "files").mkdir()
            yield holder / "files"
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def clear_abandoned(parent: Path) -> None:
    """Removes the scratch folders that no living process holds."""
    for holder in parent.glob(f"{_PREFIX}*/"):
        with suppress(OSError):
            if not re.fullmatch(r"\w{8,12}", holder.name.removeprefix(_PREFIX)) or holder.is_symlink():
                continue
            if (holder / _LOCK).exists():
                _release(holder / _LOCK)
            elif time.time() - holder.stat().st_mtime < _UNLOCKED_SECONDS:
                continue
            shutil.rmtree(holder)


def is_writable(folder: Path) -> bool:
    """Tries it, since `os.access` knows nothing of access lists."""
    try:
        _make_hidden(folder).rmdir()
    except OSError:
        return False
    return True


def _make_hidden(parent: Path) -> Path:
    folder = parent / f"{_PREFIX}{uuid.uuid4().hex[:12]}"
    folder.mkdir()
    return folder


# `_release` raises OSError while the process that called `_hold` lives.
if sys.platform == "win32":

    def _hold(lock: Path) -> BinaryIO:
        return lock.open("wb")

    def _release(lock: Path) -> None:
        lock.unlink()

else:
    import fcntl

    def _hold(lock: Path) -> BinaryIO:
        """The lock gets its name only once it is held. On a drive that has no locks, it cannot be released either."""
        stream = lock.with_name("unlocked").open("wb")
        with suppress(OSError):
            fcntl.flock(stream, fcntl.LOCK_EX)
        with suppress(OSError):
            lock.with_name("unlocked").rename(lock)
        return stream

    def _release(lock: Path) -> None:
        with lock.open("r+b") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
