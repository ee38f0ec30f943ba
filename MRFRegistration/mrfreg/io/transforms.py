"""Transform files, through SimpleITK."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.io import itk_objects
from mrfreg.io.images import read_channels
from mrfreg.io.itk_paths import itk_path
from mrfreg.transforms.plain import PlainTransform
from mrfreg.transforms.transform import Transform

TransformSource: TypeAlias = str | PathLike[str] | sitk.Transform


def read_transform(source: TransformSource, role: str = "transform") -> Transform:
    """An ITK transform, or a displacement field image."""
    if not isinstance(source, sitk.Transform):
        path = Path(source)
        if path.suffix.lower() not in (".h5", ".hdf5", ".tfm", ".txt", ".mat"):
            return _checked(_read_field(path, role), role)
        if not path.is_file():
            raise InputError(f"The {role} does not exist: {path}")
        with itk_path(path, f"The {role} is damaged, or is not an ITK transform file: {path}") as name:
            source = sitk.ReadTransform(name)
    transform = itk_objects.from_itk_transform(source)
    if transform is None:
        raise InputError(f"The {role} is of a kind that cannot be used directly: convert it to a displacement field.")
    return _checked(transform, role)


def _read_field(path: Path, role: str) -> Transform:
    components = read_channels(path, role)
    if len(components) != components[0].dimension:
        raise InputError(f"The {role} is an ordinary image, not a transform or a displacement field: {path}")
    vectors = np.zeros((*components[0].grid.shape, 3), np.float32)
    for number, component in enumerate(components):
        vectors[..., number] = component.values
    return Transform.of(PlainTransform(np.eye(4), field=Image(vectors, components[0].grid)))


def _checked(transform: Transform, role: str) -> Transform:
    arrays = [transform.matrix, *([transform.deformation.coefficients] if transform.deformation else [])]
    if not all(np.isfinite(array).all() for array in arrays) or abs(np.linalg.det(transform.matrix)) < 1e-12:
        raise InputError(f"The {role} holds values that are not numbers, or flattens space.")
    return transform


def write_transform(transform: Transform, dimension: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with itk_path(path, f"{path.name} could not be written: check the free space.", writing=True) as name:
        sitk.WriteTransform(itk_objects.to_itk_transform(transform, dimension), name)
