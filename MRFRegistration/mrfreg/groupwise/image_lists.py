"""Lists of images, and the frames of a sequence, read when they are needed."""

from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.groupwise.members import LazyList, ordinal
from mrfreg.image.grid import Image
from mrfreg.io import image_file
from mrfreg.io.images import ImageSource, read_channels, read_image


def read_images(sources: Sequence[ImageSource], kind: str = "image") -> LazyList[Image]:
    if isinstance(sources, str | PathLike | sitk.Image):
        raise InputError(f"This takes a list of {kind}s, not a single one.")
    listed = list(sources)
    return LazyList(len(listed), lambda number: read_image(listed[number], f"{ordinal(number + 1)} {kind}"))


def read_frames(source: ImageSource | Sequence[ImageSource]) -> LazyList[Image]:
    """From one image for each frame, a 4D image, or a sequence saved by Slicer, whose frames read as channels."""
    if not isinstance(source, str | PathLike | sitk.Image):
        return read_frames(source[0]) if len(source) == 1 else read_images(source, "frame")
    if not isinstance(source, sitk.Image) and not Path(source).is_dir():
        file = image_file.ImageFile(Path(source), "sequence")
        if len(file.size) == 4 and file.is_nifti:  # the one format whose frames can be read singly
            return LazyList(file.size[3], lambda number: read_image(file.read(number), "sequence"))
        source = file.read()
    if isinstance(whole := source, sitk.Image) and whole.GetDimension() == 4:
        return LazyList(whole.GetSize()[3], lambda number: read_image(whole[:, :, :, number], "sequence"))
    channels = read_channels(source, "sequence")
    if len(channels) == 1 or channels[0].dimension == 2:
        raise InputError("The sequence has one frame: give a 4D file, or one file for each frame.")
    return LazyList(len(channels), channels.__getitem__)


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
