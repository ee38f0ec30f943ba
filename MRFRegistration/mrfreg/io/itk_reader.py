"""One image file through SimpleITK, with what ITK would pass over in silence put right or refused."""

import glob
import os
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError, notify
from mrfreg.io import nibabel_reader, nifti_voxels, nrrd_header
from mrfreg.io.itk_paths import itk_path
from mrfreg.io.limits import check_size
from mrfreg.runtime.arrays import Array

Output = TypeVar("Output")
_NIFTI, _PAIR = (".nii", ".nii.gz"), (".hdr", ".img", ".img.gz")
_KNOWN = (*_NIFTI, *_PAIR, *nrrd_header.SUFFIXES, ".mha", ".mhd", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".dcm")
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_FLOAT_TYPES = {"16": "f4", "64": "f8"}
_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_environment_lock = threading.Lock()


class ImageFile:
    """A file whose header has been read."""

    def __init__(self, path: Path, role: str, is_dicom: bool = False) -> None:
        self._path, self._role, self._reader = path, role, sitk.ImageFileReader()
        self._cut_off = f"The {role} is cut off or damaged, so copy or export it again: {path}"
        self._has_nan: bool | None = None
        self.is_nifti, self.nrrd = path.name.lower().endswith(_NIFTI), nrrd_header.read_header(path, role)
        unknown = f"The {role} is not in a format that can be read, so save it as NIfTI or NRRD: {path}"
        with itk_path(path, self._cut_off if path.name.lower().endswith(_KNOWN) else unknown) as name:
            self._reader.SetFileName(name)
            self._reader.SetImageIO("GDCMImageIO" if is_dicom else "")
            self._despite_shear(self._reader.ReadImageInformation)
        self.size: tuple[int, ...] = self._reader.GetSize()
        if path.suffix.lower() in (".tif", ".tiff") and len(self.size) > 2:
            raise InputError(
                f"The {role} is a TIFF stack, whose spacing between slices cannot be read: save it as NRRD or NIfTI "
                "with its voxel size, as Fiji and Slicer can."
            )

    def field(self, key: str) -> str:
        return str(self._reader.GetMetaData(key)) if self._reader.HasMetaDataKey(key) else ""

    def read(self, frame: int | None = None) -> sitk.Image:
        """All of it, or one frame of a 4D file."""
        reader, size = self._reader, self.size if frame is None else self.size[:3]
        check_size(int(np.prod(size, dtype=float)) * reader.GetNumberOfComponents(), self._role)
        self.check_whole()
        if frame is not None:
            reader.SetExtractIndex((0, 0, 0, frame))
            reader.SetExtractSize((*size, 0))
        with itk_path(self._path, self._cut_off):
            image = self._despite_shear(reader.Execute)
        if self._has_nan:
            values = sitk.GetArrayViewFromImage(image)
            values = nibabel_reader.voxels(self._path, self._role, frame).astype(values.dtype).reshape(values.shape)
            geometry, image = image, sitk.GetImageFromArray(values, image.GetNumberOfComponentsPerPixel() > 1)
            image.CopyInformation(geometry)
        if image.GetDimension() > 3 and np.prod(size[3:]) == 1:
            image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
        if self.nrrd:
            self._to_millimetres(image)
        if self.field("nifti_type") == "0":
            notify(f"The {self._role} is an Analyze file, which does not say which side is left: check that.")
        elif self.field("sform_code") not in ("", "0") and image.GetDimension() == 3:
            self._follow_sform(image)
        return image

    def check_whole(self) -> None:
        """The readers of NIfTI and JPEG would pad a cut-off file without a word."""
        if self._has_nan is not None:
            return
        name = self._path.name.lower()
        try:
            self._has_nan = bool(name.endswith(_NIFTI + _PAIR) and self.field("dim[0]") and self._scan_nifti())
            if name.endswith((".jpg", ".jpeg")):
                from PIL import JpegImagePlugin

                with JpegImagePlugin.JpegImageFile(self._path) as picture:
                    picture.load()
        except (OSError, EOFError, zlib.error):
            raise InputError(self._cut_off) from None

    def _scan_nifti(self) -> bool:
        """Goes through the voxels, and says whether any is NaN or infinite."""
        path, sizes = self._path, [int(self.field(f"dim[{n + 1}]")) for n in range(int(self.field("dim[0]")))]
        if path.suffix.lower() == ".hdr":
            path = min(path.parent.glob(glob.escape(path.stem) + ".[iI][mM][gG]*"), default=path)
        length = int(np.prod(sizes, dtype=float)) * int(self.field("bitpix")) // 8
        first = int(float(self.field("vox_offset")))
        return nifti_voxels.has_nan(path, first, length, _FLOAT_TYPES.get(self.field("datatype")))

    def _despite_shear(self, read: Callable[[], Output]) -> Output:
        """ITK refuses a sheared NIfTI file unless a variable is set, and then drops the shear, which we restore.

        The variable is set only for the second try, since the host's own reads would get the altered geometry.
        """
        try:
            return read()
        except RuntimeError:
            if not self.is_nifti:
                raise
        with _environment_lock:
            before, os.environ[_PERMISSIVE] = os.environ.get(_PERMISSIVE), "1"
            try:
                return read()
            finally:
                if before is None:
                    del os.environ[_PERMISSIVE]
                else:
                    os.environ[_PERMISSIVE] = before

    def _to_millimetres(self, image: sitk.Image) -> None:
        count = image.GetDimension()
        scales = np.append(nrrd_header.mm_per_unit(self.nrrd, count, self._role), 1.0)[:count]
        if (scales != 1).any():
            axes = scales[:, None] * np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
            _place(image, axes, scales * image.GetOrigin())

    def _follow_sform(self, image: sitk.Image) -> None:
        """Restores a shear. Otherwise the pose stays ITK's choice between the file's two, which is also Slicer's."""
        sform = np.array([self.field(f"srow_{axis}").split() for axis in "xyz"], float)
        scale = np.array([[-1], [-1], [1]]) * _MM_PER_UNIT.get(int(self.field("xyzt_units") or 0) & 7, 1.0)
        spacing = np.linalg.norm(sform[:, :3], axis=0)
        if spacing.all() and not np.allclose(
            (sform[:, :3] / spacing).T @ (sform[:, :3] / spacing), np.eye(3), atol=1e-4
        ):
            _place(image, scale * sform[:, :3], (scale * sform)[:, 3])
        elif self.field("qform_code") != "0" and not self._qform_matches(sform):
            taken = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()
            which = "sform" if np.allclose(np.column_stack(taken), scale * sform, atol=0.01) else "qform"
            notify(f"The {self._role} has two poses, as its sform and qform differ: the {which} is used, as in Slicer.")

    def _qform_matches(self, sform: Array) -> bool:
        """By the first two axes and the origin, since ITK does not pass on the third one's sign."""
        b, c, d = (float(self.field(f"quatern_{name}")) for name in "bcd")
        a = np.sqrt(max(0.0, 1 - b * b - c * c - d * d))
        first = a * a + b * b - c * c - d * d, 2 * (b * c + a * d), 2 * (b * d - a * c)
        second = 2 * (b * c - a * d), a * a + c * c - b * b - d * d, 2 * (c * d + a * b)
        origin = [float(self.field(f"qoffset_{axis}")) for axis in "xyz"]
        spacing = np.maximum(np.linalg.norm(sform[:, :2], axis=0), 1e-12)
        is_parallel = np.allclose(np.transpose([first, second]), sform[:, :2] / spacing, atol=5e-3)
        return is_parallel and np.allclose(origin, sform[:, 3], atol=0.1 * spacing.min())


def _place(image: sitk.Image, axes: Array, origin: Array) -> None:
    spacing = np.linalg.norm(axes, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    image.SetOrigin(origin.tolist())
