"""Reads scans as they come, and writes images that keep their geometry."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.io import image_file, itk_objects
from mrfreg.io.itk_paths import itk_path

ImageSource: TypeAlias = str | PathLike[str] | sitk.Image


def read_image(source: ImageSource, role: str) -> Image:
    """One value for each voxel: colour becomes its luminance. `role` names the image in messages."""
    channels = read_channels(source, role)
    first = channels[0]
    is_colour = first.dimension == 2 or first.values.dtype.kind == "u"
    if len(channels) in (3, 4) and is_colour:
        grey = sum(
            np.float32(share) * channel.values for share, channel in zip(image_file.LUMINANCE, channels, strict=False)
        )
        return Image(np.asarray(grey, np.float32), first.grid, first.dimension)
    if len(channels) > 1 and (len(channels), first.dimension) != (2, 2):  # which is grey with transparency
        raise InputError(f"The {role} has {len(channels)} values in each voxel: save the one to register by itself.")
    return first


def read_channels(source: ImageSource, role: str) -> list[Image]:
    """`source` is an image file, a folder of DICOM files or a SimpleITK image."""
    if isinstance(source, sitk.Image):
        image_file.check_one_frame(source.GetSize(), role)
        image = source[:, :, :, 0] if source.GetDimension() == 4 else source
    elif Path(source).is_dir():
        from mrfreg.io import dicom

        image = dicom.read_folder(Path(source), role)
    else:
        image = image_file.read_file(Path(source), role)
    if isinstance(image, Image):
        channels = [image]
    else:
        grid, values = itk_objects.grid_of(image), sitk.GetArrayFromImage(image)
        values = (np.abs(values) if values.dtype.kind == "c" else values).reshape(*grid.shape, -1)
        channels = [Image(values[..., channel], grid, image.GetDimension()) for channel in range(values.shape[3])]
    grid = channels[0].grid
    if not (np.isfinite(grid.matrix).all() and grid.spacing_mm.all() and abs(np.linalg.det(grid.axes)) > 0.05):
        raise InputError(f"The {role} has an impossible geometry: its axes do not span a volume.")
    return channels


def suffix_for(grid: Grid) -> str:
    return ".nrrd" if grid.is_sheared else ".nii.gz"


def check_name(path: Path, dimension: int) -> None:
    pictures = (".png", ".tif", ".tiff", ".jpg", ".jpeg") if dimension == 2 else ()
    if not path.name.lower().endswith((".nii.gz", ".nii", ".nrrd", ".mha", *pictures)):
        raise InputError(f"{path.name} could not keep this image's geometry: choose .nii.gz, .nrrd or .mha.")


def save_image(image: Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_image(itk_objects.of_image(image), path)


def write_image(image: sitk.Image, path: Path) -> None:
    name = path.name.lower()
    if itk_objects.grid_of(image).is_sheared and not name.endswith((".nrrd", ".mha")):
        raise InputError("This grid is sheared, which only .nrrd and .mha files can hold: choose one of those.")
    check_name(path, image.GetDimension())
    compress = not name.endswith(".nii") and "integer" in image.GetPixelIDTypeAsString()
    failure = f"{path.name} could not be written: check the free space, and that its format holds this voxel type."
    with itk_path(path, failure, writing=True) as target:
        sitk.WriteImage(image, target, compress)
