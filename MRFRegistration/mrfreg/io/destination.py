"""Writes files whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mrfreg.errors import InputError
from mrfreg.runtime.folders import is_writable, make_scratch


def is_one_of(path: Path, sources: Iterable[object]) -> bool:
    return _identity(path) in _identities(sources)


def _identity(path: object) -> tuple[int, int] | None:
    status = os.stat(path) if isinstance(path, str | os.PathLike) and os.path.exists(path) else None
    return status and (status.st_dev, status.st_ino)


def _identities(sources: Iterable[object]) -> set[tuple[int, int]]:
    return set(filter(None, map(_identity, sources)))


def check(folder: Path, names: Iterable[str], sources: Iterable[object]) -> None:
    """Refuses, before any work is done, what could not or must not be written."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not is_writable(existing):
        raise InputError(f"The output cannot go in {folder}: {existing} is not a folder that can be written to.")
    present = [name for name in names if (folder / name).exists()]
    inputs = _identities(sources if present else ())
    for name in present:
        if _identity(folder / name) in inputs:
            raise InputError(f"The output {folder / name} would overwrite an input: choose another place for it.")
        if (folder / name).is_dir():
            raise InputError(f"The output {folder / name} is already a folder: choose another place for it.")


def check_all(folder: Path, names: Sequence[str], sources: Iterable[object], others: Iterable[str] = ()) -> None:
    """Also refuses an earlier run's files in the subfolders, or in `others`, that would pass for this one's."""
    check(folder, names, sources)
    planned = {folder / name for name in names}
    for inner in {path.parent for path in planned} - {folder} | {folder / name for name in others}:
        if strays := sorted(set(inner.glob("[!.]*")) - planned):
            raise InputError(f"{strays[0]} would be left over from another run: remove it, or choose another folder.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder. What is in it moves into `folder` once the block has ended without an error."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        scratch = make_scratch(existing)
        try:
            yield scratch
            folder.mkdir(parents=True, exist_ok=True)
            for file in sorted(filter(Path.is_file, scratch.rglob("*"))):
                (target := folder / file.relative_to(scratch)).parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InputError(f"The output could not be written in {folder}: {error.strerror}.") from error
