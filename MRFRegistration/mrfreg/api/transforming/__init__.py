"""Carrying images, doses, structures and points through a transform, each as the kind of thing that it is."""

from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from mrfreg.api.result import Result
from mrfreg.api.transforming import points, structures, volumes
from mrfreg.api.transforming.request import Request
from mrfreg.errors import InputError, warn_of
from mrfreg.io import destination
from mrfreg.io.identity import Identity
from mrfreg.io.images import ImageSource, SeriesChoice, Volume, read_volume
from mrfreg.io.points import POINT_SUFFIXES
from mrfreg.io.structures import IMAGES_FIRST, read_structures_or_volume, split_names
from mrfreg.io.transforms import TransformSource
from mrfreg.runtime.arrays import Array


def apply(
    transform: TransformSource | Result, source: ImageSource | Array, reference: ImageSource | None = None, *,
    output: str | PathLike[str] | None = None, inverse: bool = False, labels: bool = False, grid: str = "reference",
    interpolation: str | None = None, fill: float | None = None, input_series: SeriesChoice = None,
    reference_series: SeriesChoice = None,
) -> sitk.Image | Array | Path:  # fmt: skip
    """Takes an image, a dose, structures or points from the moving scan to the fixed one.

    Args:
        transform: From fixed to moving: a result, a transform or field file, a DICOM registration, or a SimpleITK
            transform.
        source: An image, dose or segmentation, or points as a file or an array (n, 3) in LPS millimetres.
        reference: The image whose grid the result takes. Points need none.
        output: A file to write, whose name chooses the format; docs/inputs.md has them. Only a file keeps the names
            of structures and points.
        inverse: Go from the fixed scan to the moving one instead.
        labels: The same as `interpolation="nearest"` with a fill of 0. Most label maps are recognised without this.
        grid: "reference"; "fine", which keeps all of the source's detail; or "whole", which also keeps all its
            anatomy.
        interpolation: "nearest", "linear" or "cubic". By default nearest for labels, and otherwise linear.
        fill: The value beyond the source. By default air for CT, white for a picture on white, and otherwise 0.
        input_series, reference_series: In a DICOM export of several series: a number, a UID or part of a description.

    Returns:
        With an `output`, its path. Otherwise a SimpleITK image of the source's voxel type, with a component for each
        layer of structures that overlap; or points (n, 3) in LPS millimetres, NaN for any that is not placed.

    Example:
        >>> tumour = mrfreg.apply(result, "tumour_on_mr.nrrd", reference="ct.nii.gz")
    """
    path = None if output is None else Path(output)
    if path:
        _check_output(path, transform, source, reference)
    if labels and interpolation not in (None, "nearest"):
        raise InputError("Labels are never interpolated: leave out one of the two options.")
    if reference is None and not _is_points(source):
        raise InputError("Carrying an image needs a reference image, whose grid the result takes.")
    target = None if reference is None else read_volume(reference, "reference image", reference_series)
    result: sitk.Image | Array | Path
    if target is None or _is_points(source):
        request = Request.of(transform, inverse, Identity(), target, grid, path)
        result = points.transform_points(source, request, target)
    else:
        given = read_structures_or_volume(source, "input image", target.image.grid, input_series, IMAGES_FIRST)
        request = Request.of(transform, inverse, given.identity, target, grid, path)
        if isinstance(given, Volume) and labels:
            given = volumes.as_labels(given)
        if isinstance(given, Volume) and not structures.is_wanted_for(given, path):
            result = volumes.transform_volume(given, request, target, interpolation, fill)
        elif interpolation not in (None, "nearest") or fill:
            raise InputError("Structures take no interpolation or fill.")
        else:
            result = structures.transform_structures(given, request, target)
    warn_of(request.doubts)
    return result


def _is_points(source: object) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in POINT_SUFFIXES
    return not isinstance(source, sitk.Image)


def _check_output(path: Path, transform: object, source: ImageSource | Array, reference: object) -> None:
    if _is_points(source) != _is_points(path):
        kind = (
            "points go to .csv, .fcsv or .mrk.json" if _is_points(source) else "an image goes to .nii.gz, .nrrd or .mha"
        )
        raise InputError(f"The output's name does not suit the input: {kind}.")
    if volumes.is_series_folder(path):
        if path.exists() and (path.is_file() or any(path.iterdir())):
            raise InputError(f"A DICOM series needs a new or empty folder, and {path} is neither.")
        destination.check(path, [], [])
    else:
        file = split_names(source)[0] if isinstance(source, str | PathLike) else None
        destination.check(path.parent, [path.name], [transform, file, reference])
