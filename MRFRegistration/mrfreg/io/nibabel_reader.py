"""What ITK cannot read, or would alter: FreeSurfer's .mgz, NIfTI-2, and NaN in a NIfTI file, which ITK sets to 0."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.io.limits import check_size
from mrfreg.runtime.arrays import Array

_NIFTI_2_STARTS = (540).to_bytes(4, "little"), (540).to_bytes(4, "big")
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def takes(path: Path) -> bool:
    name = path.name.lower()
    if not name.endswith((".nii", ".nii.gz")):
        return name.endswith((".mgz", ".mgh", ".mgh.gz"))
    try:
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as stream:
            return stream.read(4) in _NIFTI_2_STARTS
    except (OSError, EOFError, zlib.error):
        return False


def read_frames(path: Path, role: str) -> list[Image]:
    import nibabel

    with _refusing_damage(path, role):
        file = nibabel.load(path)
        check_size(int(np.prod(file.shape, dtype=float)), role)
        if len(file.shape) > 4:
            raise InputError(f"The {role} holds vectors in NIfTI-2, which cannot be read: save it as NIfTI-1 or NRRD.")
        values = np.asanyarray(file.dataobj)
    scale = _MM_PER_UNIT.get(file.header.get_xyzt_units()[0], 1.0) if isinstance(file, nibabel.Nifti2Image) else 1.0
    values = values.astype(values.dtype.newbyteorder("="), copy=False).reshape((*values.shape, 1, 1)[:4], order="F").T
    grid = Grid(values.shape[1:], (np.diag([-scale, -scale, scale, 1]) @ file.affine)[:, [2, 1, 0, 3]])
    return [Image(frame, grid) for frame in values]


def voxels(path: Path, role: str, frame: int | None) -> Array:
    """All of a NIfTI file or one frame, with the axes in ITK's order."""
    import nibabel

    with _refusing_damage(path, role):
        stored = nibabel.load(path).dataobj
        values = np.asanyarray(stored if frame is None else stored[..., frame])
    return np.asarray(np.moveaxis(values.T, 0, -1) if values.ndim == 5 else values.T)


@contextmanager
def _refusing_damage(path: Path, role: str) -> Iterator[None]:
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, TypeError, KeyError, zlib.error, ImageFileError, HeaderDataError):
        raise InputError(f"The {role} is cut off or damaged, so copy or export it again: {path}") from None
