"""Reads scans as they come, and writes images that keep their geometry."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.geometry.grid import Image
from mrfreg.io import completeness, itk

ImageSource = str | PathLike[str] | sitk.Image
MOST_VOXELS = 1_500_000_000
_LUMINANCE = (0.299, 0.587, 0.114)


def read_image(source: ImageSource, role: str) -> Image:
    """One value for each voxel: colour becomes its luminance. `role` names the image in messages."""
    channels = read_channels(source, role)
    if len(channels) in (3, 4):
        grey = sum(np.float32(share) * channel.values for share, channel in zip(_LUMINANCE, channels, strict=False))
        return Image(np.asarray(grey, np.float32), channels[0].grid, channels[0].dimension)
    if len(channels) > 1 and (len(channels), channels[0].dimension) != (2, 2):  # which is grey with transparency
        raise InputError(f"The {role} has {len(channels)} values in each voxel: save the one to register by itself.")
    return channels[0]


def read_channels(source: ImageSource, role: str) -> list[Image]:
    image = source if isinstance(source, sitk.Image) else _read_file(Path(source), role)
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * _single_frame(image.GetSize(), role)]
    grid, values = itk.grid_of(image), sitk.GetArrayFromImage(image)
    if not np.isfinite(grid.matrix).all() or abs(np.linalg.det(grid.axes)) < 0.05:
        raise InputError(f"The {role} has an impossible geometry: its axes do not span a volume.")
    values = (np.abs(values) if values.dtype.kind == "c" else values).reshape(*grid.shape, -1)
    return [Image(values[..., channel], grid, image.GetDimension()) for channel in range(values.shape[3])]


def _single_frame(size: Sequence[int], role: str) -> int:
    """The number of axes beyond three, all of which must have length one."""
    frames = int(np.prod(size[3:]))
    if frames > 1:
        raise InputError(f"The {role} is a series of {frames} volumes: save the one to register by itself.")
    return len(size[3:])


def _read_file(path: Path, role: str) -> sitk.Image:
    if not path.is_file():
        raise InputError(f"The {role} {'is a folder, not a file' if path.is_dir() else 'does not exist'}: {path}")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    with refusing(f"The {role} is not in a format that can be read, or its header is damaged: {path}"):
        reader.ReadImageInformation()
    voxels = int(np.prod(reader.GetSize(), dtype=float)) * reader.GetNumberOfComponents()
    if voxels > MOST_VOXELS:
        raise InputError(f"The {role} has {voxels:,} values, past the limit of {MOST_VOXELS:,}: crop or shrink it.")
    _single_frame(reader.GetSize(), role)
    cut_off = f"The {role} is cut off or damaged, so copy or export it again: {path}"
    if not completeness.is_whole(path, reader):
        raise InputError(cut_off)
    with refusing(cut_off):
        image: sitk.Image = reader.Execute()
    return image


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Turns a failure inside SimpleITK, whose messages run to a page of C++, into one sentence."""
    try:
        yield
    except RuntimeError as error:
        raise InputError(message) from error


def write_image(image: sitk.Image, path: Path) -> None:
    name = path.name.lower()
    if itk.grid_of(image).is_sheared and not name.endswith((".nrrd", ".mha")):
        raise InputError("This grid is sheared, which only .nrrd and .mha files can hold: choose one of those.")
    pictures = (".png", ".tif", ".tiff", ".jpg", ".jpeg") if image.GetDimension() == 2 else ()
    if not name.endswith((".nii.gz", ".nii", ".nrrd", ".mha", *pictures)):
        raise InputError(f"{path.name} could not keep this image's geometry: choose .nii.gz, .nrrd or .mha.")
    compress = not name.endswith(".nii") and "integer" in image.GetPixelIDTypeAsString()
    with refusing(
        f"{path.name} could not be written: check the free space, and that its format holds this voxel type."
    ):
        sitk.WriteImage(image, str(path), compress)
