"""The files that a registration can write. Loads without numba."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrfreg.errors import InputError, notify
from mrfreg.io import destination
from mrfreg.io.manifest import Manifest

FILES = {
    "transform": ("transform.h5",),
    "warped": ("warped.nii.gz",),
    "report": ("report.json", "report.html"),
    "displacement": ("displacement.nrrd",),
    "inverse": ("inverse.nrrd",),
    "jacobian": ("jacobian.nrrd",),
    "uncertainty": ("uncertainty.nrrd",),
    "registration": ("registration.dcm",),
    "series": ("series",),
}
IMAGES = ("warped", "displacement", "inverse", "jacobian", "uncertainty")
TRANSFORMS = ("transform", "displacement", "inverse", "registration")
_SHEARED = "warped.nrrd"
DEFAULT = ("transform", "warped", "report")


def chosen(write: Iterable[str]) -> list[str]:
    wanted = [name.strip() for name in (write.split(",") if isinstance(write, str) else write)]
    if unknown := [name for name in wanted if name not in FILES]:
        raise InputError(f"There is no output {unknown[0]!r}; choose from {', '.join(FILES)}.")
    return wanted


@dataclass(frozen=True)
class Plan:
    files: dict[str, tuple[str, ...]]
    """By output."""
    stale: list[str]
    """An earlier run's files, which must go unless they are written again."""


def plan(
    folder: Path, write: Iterable[str], sources: Sequence[object], is_dicom: Sequence[bool], is_sheared: bool = False
) -> Plan:
    """The files to write, checked against the inputs in `sources`. `is_dicom` is for the fixed and the moving scan.

    An earlier run's files would mislead beside a new transform, so they are written again though not asked for.
    """
    wanted, inputs = chosen(write), destination.Sources(sources)
    files = FILES | ({"warped": (_SHEARED,)} if is_sheared else {})
    impossible = {"series": not is_dicom[0], "registration": not all(is_dicom)}
    if refused := [name for name in wanted if impossible.get(name)]:
        scans = "the fixed scan" if refused[0] == "series" else "both scans"
        raise InputError(f"The output {refused[0]} is DICOM, so it needs {scans} as DICOM too.")
    manifest, stale = Manifest.of(folder), list[str]()
    for name in files:
        own = (*FILES[name], *([_SHEARED] if name == "warped" else []))
        present = _present(folder, own) if name in wanted or "transform" in wanted else []
        if any(folder / file in inputs for file in (*own, *present)):
            if name == "series" and name in wanted:
                raise InputError(f"The output {folder / name} would overwrite an input: choose another place for it.")
            continue
        ours = [file for file in present if manifest.owns(folder, file)]
        stale += ours
        if name not in wanted and len(ours) < len(present):
            notify(f"{own[0]} is left as it is, and does not belong to this result.")
        elif name not in wanted and ours and not impossible.get(name):
            wanted.append(name)
    planned = {name: files[name] for name in files if name in wanted}
    names = [file for name, own in planned.items() for file in (_present(folder, own) if name == "series" else own)]
    destination.check_results(folder, names, inputs)
    return Plan(planned, stale)


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    """The files of these names, or within folders of these names."""
    paths = [path for name in names for path in (folder / name, *(folder / name).glob("[!.]*"))]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
