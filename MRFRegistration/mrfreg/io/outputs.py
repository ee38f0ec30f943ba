"""The files that a registration can write. Loads without numba."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mrfreg.errors import InputError
from mrfreg.io import destination

FILES = {
    "transform": ("transform.h5",),
    "warped": ("warped.nii.gz",),
    "report": ("report.json", "report.html"),
    "displacement": ("displacement.nrrd",),
    "inverse": ("inverse.nrrd",),
    "jacobian": ("jacobian.nrrd",),
    "uncertainty": ("uncertainty.nrrd",),
}
IMAGES = tuple(name for name in FILES if name not in ("transform", "report"))
DEFAULT = ("transform", "warped", "report")


def chosen(write: Iterable[str]) -> list[str]:
    wanted = [name.strip() for name in (write.split(",") if isinstance(write, str) else write)]
    if unknown := [name for name in wanted if name not in FILES]:
        raise InputError(f"There is no output {unknown[0]!r}; choose from {', '.join(FILES)}.")
    return wanted


def plan(folder: Path, write: Iterable[str], sheared: bool, sources: Sequence[object]) -> dict[str, tuple[str, ...]]:
    """The files to write for each output, checked against the inputs in `sources`.

    An earlier run's files would mislead beside a new transform, so they are written again though not asked for.
    """
    wanted = chosen(write)
    files = FILES | ({"warped": ("warped.nrrd",)} if sheared else {})

    def is_stale(name: str) -> bool:
        first = folder / files[name][0]
        return "transform" in wanted and first.is_file() and not destination.is_one_of(first, sources)

    planned = {name: files[name] for name in files if name in wanted or is_stale(name)}
    destination.check(folder, [file for names in planned.values() for file in names], sources)
    return planned
