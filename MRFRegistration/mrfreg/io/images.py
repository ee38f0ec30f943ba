"""Reads an image in whichever format it comes, and settles what it is. Writes images that keep their geometry."""

import gzip
import shutil
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.image.kinds import Kind, kind_of_values
from mrfreg.io import foreign_formats, itk_objects, nibabel_reader
from mrfreg.io.dicom import is_dicom
from mrfreg.io.identity import Identity
from mrfreg.io.itk_paths import itk_path
from mrfreg.io.itk_reader import ImageFile
from mrfreg.io.limits import check_one_frame
from mrfreg.runtime.folders import scratch_in

if TYPE_CHECKING:  # pydicom is slow to import
    from mrfreg.io.dicom.choice import Chosen
    from mrfreg.io.dicom.stacks import Stack

ImageSource: TypeAlias = str | PathLike[str] | sitk.Image
SeriesChoice: TypeAlias = str | int | None
_LUMINANCE = (0.299, 0.587, 0.114)
_NIFTI_LABELS = ("1002", "1003")
_NIFTI_VECTORS = ("1004", "1005", "1006")


@dataclass(frozen=True, eq=False)
class Volume:
    """An image as it was stored. Its values have a last axis if there are several in each voxel."""

    image: Image
    stack: "Stack | None" = None
    """The DICOM slices that it came from."""
    identity: Identity = field(default_factory=Identity)

    @property
    def channels(self) -> list[Image]:
        values = self.image.values
        planes = [values] if values.ndim == 3 else np.moveaxis(values, -1, 0)
        return [replace(self.image, values=plane) for plane in planes]

    def scalar(self, role: str) -> Image:
        """One value for each voxel: colour becomes its luminance, and a complex number its magnitude."""
        first, *others = channels = self.channels
        if others and first.kind is Kind.LABELS:
            raise InputError(f"The {role} holds {len(channels)} label maps: save the one to use by itself.")
        if len(channels) in (3, 4) and (first.dimension == 2 or first.values.dtype.kind == "u"):
            grey = sum(np.float32(share) * one.values for share, one in zip(_LUMINANCE, channels, strict=False))
            return replace(first, values=np.asarray(grey, np.float32))
        if others and (len(channels), first.dimension) != (2, 2):  # which is grey with transparency
            raise InputError(f"The {role} has {len(channels)} values in each voxel: save the one to use by itself.")
        return replace(first, values=np.abs(first.values)) if first.values.dtype.kind == "c" else first


def read_image(source: ImageSource, role: str) -> Image:
    """One value for each voxel. `role` names the image in messages."""
    return read_volume(source, role).scalar(role)


def read_volume(source: ImageSource, role: str, series: SeriesChoice = None) -> Volume:
    """`source` is an image file, a DICOM file or folder, or a SimpleITK image."""
    if chosen := choose_dicom(source, role, series, ("images", "RTDOSE")):
        return read_chosen(chosen, role)
    if isinstance(source, sitk.Image):
        check_one_frame(source.GetSize(), role)
        return of_itk_image(source[:, :, :, 0] if source.GetDimension() == 4 else source, role)
    foreign_formats.check_image(Path(source), role)
    if nibabel_reader.takes(Path(source)):
        frames = nibabel_reader.read_frames(Path(source), role)
        check_one_frame((1, 1, 1, len(frames)), role)
        return settled(frames[0], role)
    return read_file(ImageFile(Path(source), role), role)


def choose_dicom(source: ImageSource, role: str, series: SeriesChoice, modalities: tuple[str, ...]) -> "Chosen | None":
    """None if the source is not DICOM."""
    if not isinstance(source, sitk.Image) and not Path(source).exists():
        raise InputError(f"The {role} does not exist: {Path(source)}")
    if not isinstance(source, sitk.Image) and (Path(source).is_dir() or is_dicom(Path(source))):
        from mrfreg.io.dicom.choice import choose

        return choose(Path(source), role, None if series is None else str(series), modalities)
    if series is not None:
        raise InputError(f"A series was chosen for the {role}, which is not DICOM.")
    return None


def read_chosen(chosen: "Chosen", role: str) -> Volume:
    from mrfreg.io.dicom.pixels import read_stack
    from mrfreg.io.dicom.stacks import read_frames

    frames = read_frames(chosen.series, role)
    if not frames:
        raise InputError(f"The {role} is a DICOM {chosen.series.modality} with no image in it.")
    if len(frames) == 1 and not frames[0].is_placed:  # a radiograph or a photograph
        return read_file(ImageFile(frames[0].path, role, is_dicom=True), role)
    stack = chosen.stack(frames, role)
    return Volume(settled(read_stack(stack, role), role).image, stack, stack.identity)


def read_file(file: ImageFile, role: str) -> Volume:
    check_one_frame(file.size, role)
    kinds, kind = " ".join(file.nrrd.get("kinds", ())), None
    if file.field("intent_code") in _NIFTI_LABELS or "Segment0_ID" in file.nrrd:
        kind = Kind.LABELS
    elif file.field("intent_code") in _NIFTI_VECTORS or "matrix" in kinds or file.nrrd.get("modality") == "DWMRI":
        kind = Kind.VECTORS
    volume = of_itk_image(file.read(), role, kind)
    if volume.image.kind is Kind.VECTORS and not kind and ("list" in kinds or "color" in kinds):
        return Volume(replace(volume.image, kind=Kind.QUANTITY))
    return volume


def of_itk_image(image: sitk.Image, role: str, kind: Kind | None = None) -> Volume:
    grid, values = itk_objects.grid_of(image), sitk.GetArrayFromImage(image)
    values = values.reshape(
        grid.shape if image.GetNumberOfComponentsPerPixel() == 1 or values.dtype.kind == "c" else (*grid.shape, -1)
    )
    return settled(Image(values, grid, image.GetDimension(), kind), role)


def settled(image: Image, role: str) -> Volume:
    """Checks the geometry, and gives the image a kind if its format did not."""
    grid, values = image.grid, image.values
    if not (np.isfinite(grid.matrix).all() and grid.spacing_mm.all() and abs(np.linalg.det(grid.axes)) > 0.05):
        raise InputError(f"The {role} has an impossible geometry: its axes do not span a volume.")
    if image.kind:
        return Volume(image)
    if values.dtype.kind == "c":
        kind = Kind.QUANTITY
    elif values.ndim == 3:
        kind = kind_of_values(values, image.dimension)
    elif values.dtype.kind != "u" and values.shape[3] in (image.dimension, 6, 9):
        kind = Kind.VECTORS
    elif image.dimension == 2 and values.dtype.kind == "u":
        kind = Kind.PICTURE
    else:
        kinds = {kind_of_values(channel) for channel in np.moveaxis(values, -1, 0)}
        kind = kinds.pop() if len(kinds) == 1 else Kind.QUANTITY
    return Volume(replace(image, kind=kind))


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
    """Reads the file back, since ITK's writers do not all report a full disk."""
    name = path.name.lower()
    if itk_objects.grid_of(image).is_sheared and not name.endswith((".nrrd", ".mha")):
        raise InputError("This grid is sheared, which only .nrrd and .mha files can hold: choose one of those.")
    check_name(path, image.GetDimension())
    if name.endswith(".nii.gz"):
        return _write_packed_nifti(image, path)
    compress = not name.endswith(".nii") and "integer" in image.GetPixelIDTypeAsString()
    failure = f"{path.name} could not be written: check the free space, and that its format holds this voxel type."
    with itk_path(path, failure, writing=True) as target:
        sitk.WriteImage(image, target, compress)
    try:
        written = ImageFile(path, "output")
        written.check_whole() if written.is_nifti else written.read()
    except InputError:
        raise InputError(failure) from None


def _write_packed_nifti(image: sitk.Image, path: Path) -> None:
    """ITK's own packing takes five times as long as the lightest, for a file that is hardly smaller."""
    with scratch_in(path.parent) as scratch:
        write_image(image, plain := scratch / path.name[: -len(".gz")])
        with plain.open("rb") as source, path.open("wb") as target, gzip.GzipFile("", "wb", 1, target, 0) as packed:
            shutil.copyfileobj(source, packed, 1 << 22)
