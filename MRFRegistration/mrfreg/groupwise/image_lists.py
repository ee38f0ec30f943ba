"""Lists of images, and the frames of a sequence, read when they are needed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.groupwise.members import LazyList, ordinal
from mrfreg.image.grid import Image
from mrfreg.io import foreign_formats, images, nibabel_reader
from mrfreg.io.dicom import is_dicom
from mrfreg.io.images import ImageSource, SeriesChoice, read_image
from mrfreg.io.itk_reader import ImageFile

_ONE_FRAME = "The sequence has one frame: give a 4D file, an export of several phases, or one file for each frame."


def read_images(sources: Sequence[ImageSource], kind: str = "image") -> LazyList[Image]:
    if isinstance(sources, str | PathLike | sitk.Image):
        raise InputError(f"This takes a list of {kind}s, not a single one.")
    listed = list(sources)
    return LazyList(len(listed), lambda number: read_image(listed[number], f"{ordinal(number + 1)} {kind}"))


def read_frames(source: ImageSource | Sequence[ImageSource], series: SeriesChoice = None) -> LazyList[Image]:
    """From one image for each frame, a DICOM export, a 4D image, or a sequence saved by Slicer as channels."""
    if not isinstance(source, str | PathLike | sitk.Image):
        if len(source) > 1 and series is not None:
            raise InputError("A series is chosen from one export, not from a list of frames.")
        return read_frames(source[0], series) if len(source) == 1 else read_images(source, "frame")
    role = "sequence"
    if isinstance(source, sitk.Image):
        whole = source
    elif (path := Path(source)).is_dir() or is_dicom(path):
        from mrfreg.io.dicom.choice import choose_phases
        from mrfreg.io.dicom.pixels import read_stack

        if len(stacks := choose_phases(path, role, None if series is None else str(series))) == 1:
            raise InputError(_ONE_FRAME)
        return LazyList(len(stacks), lambda number: images.settled(read_stack(stacks[number], role), role).scalar(role))
    elif not path.exists() or series is not None:
        raise InputError(
            f"The sequence {'is not DICOM, so it has no series' if path.exists() else 'does not exist'}: {path}"
        )
    elif nibabel_reader.takes(path):
        frames = nibabel_reader.read_frames(path, role)
        return LazyList(len(frames), lambda number: images.settled(frames[number], role).scalar(role))
    else:
        foreign_formats.check_image(path, role)
        file = ImageFile(path, role)
        if len(file.size) == 4 and file.is_nifti:  # the one format whose frames can be read singly
            return LazyList(file.size[3], lambda number: read_image(file.read(number), role))
        whole = file.read()
    if whole.GetDimension() == 4:
        return LazyList(whole.GetSize()[3], lambda number: read_image(whole[:, :, :, number], role))
    frames = images.read_volume(whole, role).channels
    if len(frames) == 1 or frames[0].dimension == 2:
        raise InputError(_ONE_FRAME)
    return LazyList(len(frames), lambda number: images.settled(replace(frames[number], kind=None), role).image)


def stem(path: str | PathLike[str]) -> str:
    path = Path(path).absolute()
    return path.name if path.is_dir() else Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem


def stems(sources: Sequence[ImageSource], first: int = 1) -> list[str]:
    """A distinct file name for each. Where stems collide, the folder's name goes in front, and then a number behind."""
    names = [str(n) if isinstance(one, sitk.Image) else stem(one) for n, one in enumerate(sources, first)]
    for is_numbered in (False, True):
        counts = Counter(name.casefold() for name in names)
        for n, one in enumerate(sources):
            if counts[names[n].casefold()] > 1:
                folder = "" if isinstance(one, sitk.Image) else Path(one).absolute().parent.name
                names[n] = f"{names[n]}_{n + first}" if is_numbered else f"{folder}_{names[n]}"
    return names
