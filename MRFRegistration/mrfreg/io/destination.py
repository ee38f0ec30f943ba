"""Writes files whole or not at all, and never over an input."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mrfreg.errors import InputError


def is_one_of(path: Path, sources: Iterable[object]) -> bool:
    files = [source for source in sources if isinstance(source, str | os.PathLike) and os.path.exists(source)]
    return path.exists() and any(path.samefile(source) for source in files)


def check(folder: Path, names: Iterable[str], sources: Iterable[object]) -> None:
    """Refuses, before any work is done, what could not or must not be written."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"The output cannot go in {folder}: {existing} is not a folder that can be written to.")
    for name in names:
        if is_one_of(folder / name, sources):
            raise InputError(f"The output {folder / name} would overwrite an input: choose another place for it.")
        if (folder / name).is_dir():
            raise InputError(f"The output {folder / name} is already a folder: choose another place for it.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder. What is in it moves into `folder` once the block has ended without an error."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        with tempfile.TemporaryDirectory(prefix=".mrfreg-", dir=existing) as scratch:
            yield Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            for file in sorted(Path(scratch).iterdir()):
                file.replace(folder / file.name)
    except OSError as error:
        raise InputError(f"The output could not be written in {folder}: {error.strerror}.") from error
