"""Scans, label maps and doses."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg.api.transforming.request import Request, dicom_scan
from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.image.kinds import Kind
from mrfreg.io import destination, images, itk_objects
from mrfreg.io.images import Volume
from mrfreg.transforms import output_grids
from mrfreg.transforms.resample import resample_volume


def as_labels(volume: Volume) -> Volume:
    return replace(volume, image=replace(volume.image, kind=Kind.LABELS))


def is_series_folder(path: Path) -> bool:
    return not path.suffix or path.is_dir()


def transform_volume(
    volume: Volume, request: Request, reference: Volume, interpolation: str | None, fill: float | None
) -> sitk.Image | Path:
    image, path = volume.image, request.output
    if image.kind is Kind.VECTORS:
        request.transform.check_keeps_directions()
    grid = request.output_grid(reference.image.grid, image.grid)
    output_grids.check_memory(grid, image.values[0, 0, 0].nbytes)
    if path and (is_series_folder(path) or path.suffix.lower() == ".dcm"):
        from mrfreg.io.dicom import dose, series

        scan = dicom_scan(reference)
        if volume.stack and image.kind is Kind.DOSE:
            file = path / "dose.dcm" if is_series_folder(path) else path
            carried = _resampled(volume, request, grid.squared_up(), interpolation, fill)
            with destination.staged(file.parent) as scratch:
                dose.write_dose(carried, volume.stack, scan, request.registration, request.doubts, scratch / file.name)
            return file
        if not is_series_folder(path):
            raise InputError("Only a dose or structures go in one .dcm file: for a scan's series, name a folder.")
        carried = _resampled(volume, request, grid, interpolation, fill)
        with destination.staged(path) as scratch:
            series.write_series(carried, volume.stack, scan, request.doubts, scratch)
        return path
    if path:
        images.check_name(path, reference.image.dimension)
    carried = _resampled(volume, request, grid, interpolation, fill)
    result = itk_objects.to_itk_image(carried.values, grid, reference.image.dimension)
    if not path:
        return result
    with destination.staged(path.parent) as scratch:
        images.write_image(result, scratch / path.name)
    return path


def _resampled(volume: Volume, request: Request, grid: Grid, interpolation: str | None, fill: float | None) -> Image:
    def one(channel: Image) -> Image:
        if channel.values.dtype.kind == "c":
            real, imaginary = (
                one(replace(channel, values=part)) for part in (channel.values.real, channel.values.imag)
            )
            return replace(real, values=(real.values + 1j * imaginary.values).astype(channel.values.dtype))
        return resample_volume(channel, request.transform, grid, request.inverse, interpolation, fill)

    first, *others = map(one, volume.channels)
    return replace(first, values=np.stack([image.values for image in (first, *others)], -1)) if others else first
