"""Segmentations and structure sets, each structure by itself so that those that overlap stay whole."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg.api.transforming.request import NOTHING_LANDS, Request, dicom_scan
from mrfreg.errors import InputError, notify
from mrfreg.image import segmentation
from mrfreg.image.grid import Grid
from mrfreg.image.kinds import Kind
from mrfreg.image.segmentation import Segment
from mrfreg.io import destination, images, itk_objects, seg_nrrd
from mrfreg.io.images import Volume
from mrfreg.io.structures import Segmentation
from mrfreg.transforms import output_grids
from mrfreg.transforms.segments import resample_segment, share_beyond

_NOTICEABLE_SHARE = 0.005


def is_wanted_for(volume: Volume, path: Path | None) -> bool:
    """Whether a plain label map is to be written as structures."""
    return bool(path and path.name.lower().endswith((".seg.nrrd", ".dcm"))) and volume.image.kind is Kind.LABELS


def transform_structures(given: Segmentation | Volume, request: Request, reference: Volume) -> sitk.Image | Path:
    if isinstance(given, Volume):
        given = Segmentation(segmentation.segments_of(given.scalar("input image")))
    grid, path = _grid_for(given, request, reference.image.grid), request.output
    if path and path.suffix.lower() == ".dcm":
        if request.grid != "reference":
            raise InputError("DICOM structures lie on the reference's own slices, so leave out the grid.")
        with destination.staged(path.parent) as scratch:
            _write_dicom(given, request, reference, scratch / path.name)
        return path
    if path:
        images.check_name(path, reference.image.dimension)
    if any(segment.mask and segment.mask.full > 1 for segment in given.segments):
        notify("A label map has no fractions, so a voxel counts if it is at least half inside. A .dcm keeps them.")
    segments = _resampled(given, request, grid)
    if path and path.suffix.lower() == ".nrrd":
        with destination.staged(path.parent) as scratch:
            count = seg_nrrd.write_segments(segments, grid, given.fields, scratch / path.name)
    else:
        result = _label_image(segments, grid, reference.image.dimension)
        if not path:
            return result
        count = result.GetNumberOfComponentsPerPixel()
        with destination.staged(path.parent) as scratch:
            images.write_image(result, scratch / path.name)
    if count > 1 and not path.name.lower().endswith(".seg.nrrd"):
        notify(f"The structures overlap, so the file holds {count} label maps as components. INPUT#NAME carries one.")
    return path


def _grid_for(given: Segmentation, request: Request, reference: Grid) -> Grid:
    masks = [(segment.name, segment.mask) for segment in given.segments if segment.mask]
    if not masks:
        return reference
    around = masks[0][1].grid.covering(np.concatenate([mask.grid.corners for _, mask in masks]))
    if given.contours is not None:  # they were filled more finely than they were drawn
        around = around.respaced(np.maximum(around.spacing_mm, (0, *[reference.spacing_mm.min()] * 2)))
    grid = request.output_grid(reference, around)
    for name, mask in masks:
        if (share := share_beyond(mask, request.transform, grid, request.inverse)) > _NOTICEABLE_SHARE:
            notify(f"Of {name}, {share:.0%} lies beyond the reference and is cut off.")
    return grid


def _resampled(given: Segmentation, request: Request, grid: Grid) -> list[Segment]:
    output_grids.check_memory(grid, 1)
    segments = [resample_segment(one, request.transform, grid, request.inverse) for one in given.segments]
    if any(one.mask for one in given.segments) and not any(one.mask for one in segments):
        raise InputError(NOTHING_LANDS)
    for before, after in zip(given.segments, segments, strict=True):
        if before.mask and not after.mask:
            notify(f"{before.name} reaches no voxel of the reference, and is empty there.")
    if any(not contour.is_closed for listed in (given.contours or {}).values() for contour in listed):
        notify("Points and open lines have no volume, so only a structure set in a .dcm file keeps them.")
    return segments


def _label_image(segments: Sequence[Segment], grid: Grid, dimension: int) -> sitk.Image:
    layers, dtype = segmentation.in_layers(segments, grid), segmentation.label_type(segments)
    count = max(layers, default=0) + 1
    output_grids.check_memory(grid, count * dtype.itemsize)
    values = np.zeros((*grid.shape, count), dtype)
    for segment, layer in zip(segments, layers, strict=True):
        segmentation.paint([segment], grid, values[..., layer])
    return itk_objects.to_itk_image(values if count > 1 else values[..., 0], grid, dimension)


def _write_dicom(given: Segmentation, request: Request, reference: Volume, path: Path) -> None:
    """A SEG stays one, and so does a structure set unless the name ends in .seg.dcm."""
    from mrfreg.io.dicom import structure_set

    scan, is_set = dicom_scan(reference), given.contours is not None
    if path.name.lower().endswith(".seg.dcm") or (given.dataset and not is_set):
        from mrfreg.io.dicom.segmentation import write_segmentation

        segments = _resampled(given, request, scan.grid)
        write_segmentation(segments, None if is_set else given.dataset, scan, request.doubts, path)
        return
    structures = []
    for segment in given.segments:
        drawn = given.contours.get(structure_set.roi_number(segment), ()) if given.contours else ()
        contours = structure_set.carried_contours(segment, drawn, request.transform, scan, request.inverse)
        if segment.mask and not contours:
            notify(f"{segment.name} reaches no slice of the reference, and is empty there.")
        structures.append((segment, contours))
    structure_set.write_structure_set(structures, given.dataset, scan, request.doubts, path)
