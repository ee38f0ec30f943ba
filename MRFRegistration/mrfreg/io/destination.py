"""Writes files whole or not at all, never over an input, and in a result folder never over a file of the user's."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mrfreg.errors import InputError
from mrfreg.io.manifest import Manifest, checksum
from mrfreg.runtime.folders import clear_abandoned, is_writable, scratch_in


class Sources:
    """The inputs, known by the files themselves and not by how their paths are spelled."""

    def __init__(self, sources: Iterable[object]) -> None:
        self._identities = set(filter(None, map(_identity, sources)))

    def __contains__(self, path: Path) -> bool:
        return _identity(path) in self._identities


def _identity(path: object) -> tuple[int, int] | None:
    status = os.stat(path) if isinstance(path, str | os.PathLike) and os.path.exists(path) else None
    return status and (status.st_dev, status.st_ino)


def check(folder: Path, names: Iterable[str], sources: Iterable[object] | Sources) -> None:
    """For files that the user named. Refuses, before any work is done, what could not or must not be written."""
    if not is_writable(existing := _nearest_existing(folder)):
        raise InputError(f"The output cannot go in {folder}: {existing} is not a folder that can be written to.")
    inputs = sources if isinstance(sources, Sources) else Sources(sources)
    for path in (folder / name for name in names):
        if path in inputs:
            raise InputError(f"The output {path} would overwrite an input: choose another place for it.")
        if path.is_dir():
            raise InputError(f"The output {path} is already a folder: choose another place for it.")


def check_results(folder: Path, names: Collection[str], sources: Iterable[object] | Sources) -> None:
    """For files that this program names, and that may therefore clash with the user's own."""
    check(folder, names, sources)
    if present := [name for name in names if (folder / name).exists()]:
        manifest = Manifest.of(folder, names)
        if foreign := [name for name in present if not manifest.owns(folder, name)]:
            raise InputError(
                f"The output would overwrite {folder / foreign[0]}, which this program did not write or which has "
                "been changed since: move it, or choose another folder."
            )


def check_all(folder: Path, names: Sequence[str], sources: Iterable[object], others: Iterable[str] = ()) -> None:
    """Also refuses an earlier run's files in the subfolders, or in `others`, that would pass for this one's."""
    check_results(folder, names, sources)
    planned = {folder / name for name in names}
    for inner in {path.parent for path in planned} - {folder} | {folder / name for name in others}:
        if strays := sorted(set(inner.glob("[!.]*")) - planned):
            raise InputError(f"{strays[0]} would be left over from another run: remove it, or choose another folder.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder. What is in it moves into `folder` once the block has ended without an error."""
    existing = _nearest_existing(folder)
    clear_abandoned(existing)
    try:
        with scratch_in(existing) as scratch:
            yield scratch
            for name in (names := _files_in(scratch)):
                with (scratch / name).open("r+b") as stream:
                    os.fsync(stream)  # a network drive may report a full disk only now
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).replace(folder / name)
    except OSError as error:
        raise InputError(f"The output could not be written in {folder}: {error.strerror}.") from error


@contextmanager
def staged_results(folder: Path, manifest: Manifest | None = None) -> Iterator[Path]:
    """As `staged`, and lists the files in the folder's manifest, which the caller may have added to."""
    manifest = manifest or Manifest.of(folder)
    with staged(folder) as scratch:
        yield scratch
        manifest.checksums |= {name: checksum(scratch / name) for name in _files_in(scratch)}
        manifest.write(scratch)


def _files_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
