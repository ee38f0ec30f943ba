"""Scratch folders that behave on Windows.

`tempfile` takes a folder that an access list forbids for a clash of names, and tries again two thousand million times.
Its folders are also private, and a file that is moved out of one stays private.
"""

import uuid
from pathlib import Path


def make_scratch(parent: Path) -> Path:
    """A new hidden folder with the permissions that `parent` hands down."""
    scratch = parent / f".mrfreg-{uuid.uuid4().hex[:12]}"
    scratch.mkdir()
    return scratch


def is_writable(folder: Path) -> bool:
    """Tries it, since `os.access` knows nothing of access lists."""
    try:
        make_scratch(folder).rmdir()
    except OSError:
        return False
    return True
