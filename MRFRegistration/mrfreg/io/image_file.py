"""One image file through SimpleITK, refused if it is cut off or too large."""

import glob
import gzip
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.io.itk_paths import itk_path

Output = TypeVar("Output")
MOST_VOXELS = 1_500_000_000
LUMINANCE = (0.299, 0.587, 0.114)
_NIFTI = (".nii", ".nii.gz")
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_environment_lock = threading.Lock()


def check_size(values: int, role: str) -> None:
    if values > MOST_VOXELS:
        raise InputError(f"The {role} has {values:,} values, past the limit of {MOST_VOXELS:,}: crop or shrink it.")


def check_one_frame(size: Sequence[int], role: str) -> None:
    if (frames := int(np.prod(size[3:]))) > 1:
        raise InputError(f"The {role} is a series of {frames} volumes: save the one to register by itself.")


class ImageFile:
    """A file whose header has been read."""

    def __init__(self, path: Path, role: str) -> None:
        if not path.is_file():
            raise InputError(f"The {role} does not exist: {path}")
        self._path, self._role, self._reader, self._is_checked = path, role, sitk.ImageFileReader(), False
        self.is_nifti = path.name.lower().endswith(_NIFTI)
        unreadable = f"The {role} is not in a format that can be read, or is cut off or damaged: {path}"
        with itk_path(path, unreadable) as name:
            self._reader.SetFileName(name)
            self._despite_shear(self._reader.ReadImageInformation)
        self.size: tuple[int, ...] = self._reader.GetSize()

    def read(self, frame: int | None = None) -> sitk.Image:
        """All of it, or one frame of a 4D file."""
        reader, size = self._reader, self.size if frame is None else self.size[:3]
        check_size(int(np.prod(size, dtype=float)) * reader.GetNumberOfComponents(), self._role)
        cut_off = f"The {self._role} is cut off or damaged, so copy or export it again: {self._path}"
        if not (self._is_checked or _is_whole(self._path, reader)):
            raise InputError(cut_off)
        self._is_checked = True
        if frame is not None:
            reader.SetExtractIndex((0, 0, 0, frame))
            reader.SetExtractSize((*size, 0))
        with itk_path(self._path, cut_off):
            image = self._despite_shear(reader.Execute)
        if image.GetDimension() > 3 and np.prod(size[3:]) == 1:
            image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
        return _with_shear(image, reader) if self.is_nifti else image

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


def read_file(path: Path, role: str) -> sitk.Image:
    file = ImageFile(path, role)
    check_one_frame(file.size, role)
    return file.read()


def _is_whole(path: Path, header: sitk.ImageFileReader) -> bool:
    """The readers of these formats would pad a cut-off file without a word."""
    name = path.name.lower()
    try:
        if name.endswith((*_NIFTI, ".hdr", ".img", ".img.gz")):
            count = np.prod(
                [int(header.GetMetaData(f"dim[{n + 1}]")) for n in range(int(header.GetMetaData("dim[0]")))],
                dtype=float,
            )
            voxels = (
                path
                if ".hdr" not in name
                else min(path.parent.glob(glob.escape(path.stem) + ".[iI][mM][gG]*"), default=path)
            )
            return _holds(
                voxels, int(float(header.GetMetaData("vox_offset")) + count * int(header.GetMetaData("bitpix")) / 8)
            )
        if name.endswith((".jpg", ".jpeg")):
            from PIL import JpegImagePlugin

            with JpegImagePlugin.JpegImageFile(path) as picture:
                picture.load()
    except (OSError, EOFError, zlib.error):
        return False
    return True


def _holds(path: Path, size: int) -> bool:
    if path.suffix.lower() != ".gz":
        return path.stat().st_size >= size
    with gzip.open(path) as stream:
        return stream.seek(0, os.SEEK_END) >= size


def _with_shear(image: sitk.Image, header: sitk.ImageFileReader) -> sitk.Image:
    if image.GetDimension() != 3 or header.GetMetaData("sform_code") == "0":
        return image
    rows = np.array([header.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float) * [[-1], [-1], [1]]
    rows *= _MM_PER_UNIT.get(int(header.GetMetaData("xyzt_units") or 0) & 7, 1.0)
    spacing = np.linalg.norm(rows[:, :3], axis=0)
    if spacing.all() and not np.allclose((rows[:, :3] / spacing).T @ (rows[:, :3] / spacing), np.eye(3), atol=1e-4):
        image.SetSpacing(spacing.tolist())
        image.SetDirection((rows[:, :3] / spacing).ravel().tolist())
        image.SetOrigin(rows[:, 3].tolist())
    return image
