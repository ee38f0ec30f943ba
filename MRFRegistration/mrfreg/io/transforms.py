"""Reads a transform in whichever format it comes."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.io import foreign_formats, images, itk_transform_file, nibabel_reader
from mrfreg.io.identity import UNKNOWN, Identity
from mrfreg.io.itk_reader import ImageFile
from mrfreg.transforms.composite import Step, chained
from mrfreg.transforms.deformation import InterpolatedDeformation
from mrfreg.transforms.plain import PlainTransform
from mrfreg.transforms.transform import Transform

if TYPE_CHECKING:
    from pydicom import Dataset

TransformSource: TypeAlias = str | PathLike[str] | sitk.Transform


@dataclass(frozen=True, eq=False)
class StoredTransform:
    as_stored: Transform
    is_reversed: bool = False
    """Whether it is stored from moving to fixed."""
    doubts: tuple[str, ...] = ()
    """Those that the file itself holds."""
    path: Path | None = None
    registration: "Dataset | None" = None
    """The DICOM object, if it is one."""

    @property
    def transform(self) -> Transform:
        return chained([Step(self.as_stored, is_inverted=True)]) if self.is_reversed else self.as_stored


def read_transform(source: TransformSource, role: str = "transform") -> Transform:
    return read_stored_transform(source, role).transform


def read_stored_transform(
    source: TransformSource, role: str, fixed: Identity = UNKNOWN, moving: Identity = UNKNOWN
) -> StoredTransform:
    """A DICOM registration is read for the frames of reference of `fixed` and `moving`, as far as they are known."""
    if isinstance(source, sitk.Transform):
        return _checked(StoredTransform(itk_transform_file.converted(source, role)), role)
    path = Path(source)
    if chosen := images.choose_dicom(path, role, None, ("REG",)):
        from mrfreg.io.dicom.registration import read_registration

        found = read_registration(path := chosen.series.files[0], role)
        transform, is_reversed = found.between(fixed.frame, moving.frame, role)
        return _checked(StoredTransform(transform, is_reversed, found.doubts, path, found.dataset), role)
    foreign_formats.check_transform(path, role)
    if path.suffix.lower() in itk_transform_file.SUFFIXES:
        transform, doubts = itk_transform_file.read_file(path, role)
        return _checked(StoredTransform(transform, doubts=doubts, path=path), role)
    return _checked(_read_field(path, role), role)


def _read_field(path: Path, role: str) -> StoredTransform:
    foreign_formats.check_image(path, role)
    if nibabel_reader.takes(path):
        raise foreign_formats.refusal(role, "a field in FreeSurfer's format or NIfTI-2", "save it as ITK does")
    file = ImageFile(path, role)
    if file.field("intent_name") == "NREG_TRANS":
        raise foreign_formats.refusal(
            role, "a NiftyReg field", "convert it to an ITK displacement field with LPS vectors"
        )
    if file.size[3:] == (3,):
        what = "a series of three volumes, as FSL and SPM store a warp"
        raise foreign_formats.refusal(role, what, "convert it with wb_command -convert-warpfield -to-itk")
    components = images.read_file(file, role).channels
    if len(components) != components[0].dimension or components[0].values.dtype.kind == "u":
        raise InputError(f"The {role} is an ordinary image, not a transform or a displacement field: {path}")
    vectors = np.zeros((*components[0].grid.shape, 3), np.float32)
    for number, component in enumerate(components):
        vectors[..., number] = component.values
    transform = Transform.of(PlainTransform(np.eye(4), field=Image(vectors, components[0].grid)))
    return StoredTransform(transform, file.nrrd.get("displacement field type") == "modeling", path=path)


def _checked(stored: StoredTransform, role: str) -> StoredTransform:
    matrix, deformation = stored.as_stored.matrix, stored.as_stored.deformation
    is_finite = np.isfinite(matrix).all()
    if isinstance(deformation, InterpolatedDeformation):
        is_finite &= np.isfinite(deformation.coefficients).all()
    if not is_finite or abs(np.linalg.det(matrix)) < 1e-12:
        raise InputError(f"The {role} holds values that are not numbers, or flattens space.")
    return stored
