"""ITK's transform files, with the kinds of transform that Slicer saves in them and ITK itself cannot read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.io import foreign_formats, itk_objects
from mrfreg.io.itk_paths import itk_path
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.composite import Step, chained
from mrfreg.transforms.deformation import along_axes
from mrfreg.transforms.transform import Transform

SUFFIXES = (".h5", ".hdf5", ".tfm", ".txt", ".mat")
_HDF5 = (".h5", ".hdf5")
_DOUBTS = "MRFRegistration doubts"
_HEADER_BYTES = 20_000
_OLD_SPLINE = "BSplineDeformableTransform"
_AS_FIELD = "convert it to a displacement field, as Slicer's Transforms module can"


@dataclass(frozen=True, eq=False)
class _Entry:
    kind: str
    dimension: int
    parameters: Array
    fixed: Array


def read_file(path: Path, role: str) -> tuple[Transform, tuple[str, ...]]:
    """The transform, and the doubts that were saved in it."""
    damaged = f"The {role} is damaged, or is not an ITK transform file: {path}"
    try:
        entries, doubts = _hdf5_entries(path) if path.suffix.lower() in _HDF5 else (_text_entries(path, role), ())
        kinds = [entry.kind for entry in entries]
        if any("Kernel" in kind for kind in kinds):
            raise foreign_formats.refusal(role, "a thin-plate or other kernel spline", _AS_FIELD)
        if len(kinds) > 1 and kinds[0] != "CompositeTransform" and not kinds[0].endswith(_OLD_SPLINE):
            raise InputError(f"The {role} holds {len(kinds)} separate transforms: save the one to use by itself.")
        if any(kind.startswith("Inverse") or kind == _OLD_SPLINE for kind in kinds):
            return _slicers_own(entries, role), doubts
    except InputError:
        raise
    except (OSError, KeyError, ValueError, IndexError, RuntimeError):
        raise InputError(damaged) from None
    with itk_path(path, damaged) as name:
        return converted(sitk.ReadTransform(name), role), doubts


def converted(transform: sitk.Transform, role: str) -> Transform:
    if (found := itk_objects.from_itk_transform(transform)) is None:
        raise foreign_formats.refusal(role, "neither linear, a field nor a cubic B-spline", _AS_FIELD)
    return found


def _entry(name: str, parameters: Array, fixed: Array) -> _Entry:
    kind, _, dimension, *_ = name.split("_")
    return _Entry(kind, int(dimension), parameters, fixed)


def _hdf5_entries(path: Path) -> tuple[list[_Entry], tuple[str, ...]]:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        entries = []
        for _, group in sorted(file["TransformGroup"].items(), key=lambda pair: int(pair[0])):
            stored = {
                key.replace("Tranform", "Transform"): value for key, value in group.items()
            }  # early ITK's spelling
            numbers = [np.array(stored.get(f"Transform{key}Parameters", ()), float) for key in ("", "Fixed")]
            entries.append(_entry(stored["TransformType"].asstr()[0], *numbers))
        return entries, tuple(str(file.attrs.get(_DOUBTS, "")).splitlines())


def _text_entries(path: Path, role: str) -> list[_Entry]:
    """None for ITK's binary .mat."""
    text = path.read_bytes().decode("latin-1")
    if re.search(r'^\(Transform "', text, re.MULTILINE):
        raise foreign_formats.refusal(role, *foreign_formats.ELASTIX)
    if re.fullmatch(r"[-+.\deE\s,]+", text) and len(text.replace(",", " ").split()) in (9, 12, 16):
        raise foreign_formats.refusal(role, *foreign_formats.BARE_MATRIX)
    entries = []
    for name, rest in zip(*[iter(re.split(r"^Transform: *(\S+)", text, flags=re.MULTILINE)[1:])] * 2, strict=True):
        lines = (re.search(rf"^{key}Parameters:(.*)", rest, re.MULTILINE) for key in ("", "Fixed"))
        entries.append(_entry(name, *(np.array(line[1].split() if line else (), float) for line in lines)))
    return entries


def _slicers_own(entries: Sequence[_Entry], role: str) -> Transform:
    if entries[0].kind == "CompositeTransform":
        return chained([_step(entry, role) for entry in reversed(entries[1:])])
    step = _step(entries[0], role)
    if len(entries) > 1 and isinstance(spline := step.transform.deformation, BSpline):
        # ITK 3 adds the spline's displacement to what its bulk transform gives.
        bulk = _step(entries[1], role).matrix
        vectors = np.einsum("ij,j...->i...", np.linalg.inv(bulk[:3, :3]) @ spline.grid.axes, spline.coefficients)
        step = replace(step, transform=Transform(bulk, BSpline(spline.grid, along_axes(spline.grid, vectors))))
    return chained([step])


def _step(entry: _Entry, role: str) -> Step:
    kind = entry.kind.removeprefix("Inverse").replace(_OLD_SPLINE, "BSplineTransform")
    if not (kind.endswith("Transform") and hasattr(sitk, kind)) and kind != "IdentityTransform":
        raise foreign_formats.refusal(role, "a chain with an unusual kind of transform in it", _AS_FIELD)
    if kind == "IdentityTransform":
        return Step(Transform())
    takes_dimension = kind.removesuffix("Transform") in (
        "Affine",
        "BSpline",
        "DisplacementField",
        "Translation",
        "Scale",
    )
    transform = getattr(sitk, kind)(*([entry.dimension] if takes_dimension else []))
    transform.SetFixedParameters(entry.fixed.tolist())
    transform.SetParameters(entry.parameters.tolist())
    return Step(converted(transform, role), entry.kind.startswith("Inverse"))


def write_transform(transform: Transform, dimension: int, path: Path, doubts: Sequence[str] = ()) -> None:
    """An .h5 file, with the doubts where ITK and Slicer pass over them. It is read back, in case the disk was full."""
    path.parent.mkdir(parents=True, exist_ok=True)
    failure, stored = (
        f"{path.name} could not be written: check the free space.",
        itk_objects.to_itk_transform(transform, dimension),
    )
    # HDF5 crashes the process at exit if a write has failed, so the room is tried first.
    count = 3 * int(np.prod(transform.deformation.grid.shape)) if transform.deformation else 0
    path.write_bytes(bytes(_HEADER_BYTES + 8 * count))
    with itk_path(path, failure, writing=True) as name:
        sitk.WriteTransform(stored, name)
        if doubts:
            import h5py

            with h5py.File(path, "r+", locking=False) as file:
                file.attrs[_DOUBTS] = "\n".join(doubts)
        sitk.ReadTransform(name)
