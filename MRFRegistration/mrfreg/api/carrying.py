"""Carrying images, label maps and points through a transform."""

from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg.api.runs import mapping_of, run_behind
from mrfreg.applications import carry
from mrfreg.arrays import Array
from mrfreg.errors import InputError, warn_of
from mrfreg.geometry.intensity import looks_like_labels
from mrfreg.geometry.resample import resample
from mrfreg.io import itk
from mrfreg.io.images import ImageSource, read_channels
from mrfreg.io.points import POINT_SUFFIXES, read_points
from mrfreg.io.transforms import TransformSource
from mrfreg.result import Result


def apply(
    transform: TransformSource | Result,
    source: ImageSource | Array,
    reference: ImageSource | None = None,
    *,
    inverse: bool = False,
    labels: bool = False,
    grid: str = "reference",
) -> sitk.Image | Array:
    """Carries an image or points from the moving scan to the fixed one, or with `inverse` from fixed to moving.

    An image comes back on the grid of `reference`, or with `grid` on a "fine" or "whole" one like it.
    A label map is recognised as one; `labels` insists on it.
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
    if not carry.reaches(channels[0].grid, target.grid, mapping, inverse):
        raise InputError("Nothing of the input lands on the reference: check the direction, and which scan is which.")
    onto = carry.output_grid(grid, target.grid, channels[0].grid, mapping, inverse)
    carried = [resample(channel, mapping, onto, labels, inverse).values for channel in channels]
    return itk.to_itk_image(np.stack(carried, -1) if len(carried) > 1 else carried[0], onto, target.dimension)


def is_points(source: object) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in POINT_SUFFIXES
    return not isinstance(source, sitk.Image)
