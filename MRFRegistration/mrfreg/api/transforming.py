"""Carrying images, label maps and points through a transform."""

from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg.api.provenance import mapping_of, run_behind
from mrfreg.api.result import Result
from mrfreg.errors import InputError, warn_of
from mrfreg.image.intensity import looks_like_labels
from mrfreg.io import itk_objects
from mrfreg.io.images import ImageSource, read_channels
from mrfreg.io.points import POINT_SUFFIXES, read_points
from mrfreg.io.transforms import TransformSource
from mrfreg.runtime.arrays import Array
from mrfreg.transforms import output_grids
from mrfreg.transforms.resample import resample


def apply(
    transform: TransformSource | Result,
    source: ImageSource | Array,
    reference: ImageSource | None = None,
    *,
    inverse: bool = False,
    labels: bool = False,
    grid: str = "reference",
) -> sitk.Image | Array:
    """Takes an image or points from the moving scan to the fixed one.

    Args:
        transform: From fixed to moving: a result, a transform or field file, or a SimpleITK transform.
        source: An image, or points as a file or an array (n, 3) in LPS millimetres.
        reference: The image whose grid the result takes. Points need none.
        inverse: Go from the fixed scan to the moving one instead.
        labels: Never interpolate between values. Most label maps are recognised without this.
        grid: "reference"; "fine", which keeps all of the source's detail; or "whole", which also keeps all its
            anatomy.

    Returns:
        A SimpleITK image of the source's voxel type, or points (n, 3) in LPS millimetres.

    Example:
        >>> tumour = mrfreg.apply(result, "tumour_on_mr.nrrd", reference="ct.nii.gz")
    """
    mapping = mapping_of(transform)
    if run := run_behind(transform, mapping):
        warn_of(run.doubts)
    if is_points(source):
        positions = read_points(source, "point list", 2 if mapping.is_planar else 3).positions
        positions = mapping.to_moving(positions) if inverse else mapping.to_fixed(positions)
        if reference is not None and not read_channels(reference, "reference image")[0].grid.contains(positions).any():
            raise InputError("No point lands in the reference: check the direction, and which scan is which.")
        return positions
    if reference is None:
        raise InputError("Carrying an image needs a reference image, whose grid the result takes.")
    target, channels = read_channels(reference, "reference image")[0], read_channels(source, "input image")
    labels = labels or (len(channels) == 1 and looks_like_labels(channels[0].values))
    if not output_grids.reaches(channels[0].grid, target.grid, mapping, inverse):
        raise InputError("Nothing of the input lands on the reference: check the direction, and which scan is which.")
    onto = output_grids.output_grid(grid, target.grid, channels[0].grid, mapping, inverse)
    carried = [resample(channel, mapping, onto, labels, inverse).values for channel in channels]
    return itk_objects.to_itk_image(np.stack(carried, -1) if len(carried) > 1 else carried[0], onto, target.dimension)


def is_points(source: object) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in POINT_SUFFIXES
    return not isinstance(source, sitk.Image)
