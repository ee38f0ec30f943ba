"""Segments as small binary images, and back."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.kinds import Kind
from MRFRegistrationLib.nodes import space, volumes
from MRFRegistrationLib.nodes.space import Node

LABELMAP = "Binary labelmap"


def names(node: Node) -> dict[str, str]:
    """Each segment's name, by its ID."""
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}


def seen(node: Node, skipped: Collection[Node] = ()) -> dict[str, Image]:
    """Each segment that is not empty, by its ID, under the node's parent transforms."""
    segmentation, images = _with_labelmaps(node), {}
    for key in names(node):
        segment = segmentation.GetSegment(key)
        if (image := _read(segment.GetRepresentation(LABELMAP), segment.GetLabelValue())) is not None:
            images[key] = volumes.placed(image, space.to_world(node, skipped), Kind.LABELS)
    return images


def merged(node: Node, key: str, skipped: Collection[Node] = ()) -> Image:
    """One segment, or if `key` is empty all of them, each with its own label."""
    if key and key not in names(node):
        raise InputError(_("The segment chosen as a mask no longer exists."))
    images = [image for other, image in seen(node, skipped).items() if key in ("", other)]
    if not images:
        raise InputError(_("The segmentation chosen as a region is empty."))
    return joined(images)


def joined(images: Sequence[Image]) -> Image:
    """One label map on the finest of their lattices. Each image's labels follow on from those before it."""
    lattice = min((image.grid for image in images), key=lambda grid: grid.spacing_mm.prod())
    index = map_points(lattice.inverse, np.concatenate([image.grid.corners for image in images]))
    first = np.rint(index.min(0))
    grid = lattice.window(first, np.rint(index.max(0)) - first + 1)
    union, used = np.zeros(grid.shape, np.uint16), 0
    for image in images:
        values = volumes.resliced(image, vtk.vtkTransform(), grid, Kind.LABELS).values
        labels, numbers = np.unique(values[values > 0], return_inverse=True)
        union[values > 0], used = used + 1 + numbers, used + len(labels)
    return Image(union, grid)


def _with_labelmaps(node: Node) -> Any:
    """The node's segmentation, or a converted copy of one that holds only surfaces or planar contours."""
    segmentation = node.GetSegmentation()
    if segmentation.GetNumberOfSegments() and not segmentation.ContainsRepresentation(LABELMAP):
        segmentation = slicer.vtkSegmentation()
        segmentation.DeepCopy(node.GetSegmentation())
        if not segmentation.CreateRepresentation(LABELMAP):
            raise InputError(_("A selected segmentation cannot be converted to a binary labelmap."))
    return segmentation


def _read(data: Any, value: int) -> Image | None:
    """The voxels with this value, cropped to leave one empty voxel around them."""
    if data is None or data.IsEmpty() or data.GetPointData().GetScalars() is None:
        return None
    whole = volumes.image_of(data, space.matrix_from(data.GetImageToWorldMatrix))
    inside = whole.values == value
    if not inside.any():
        return None
    used = [np.flatnonzero(inside.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    values = np.pad(inside[tuple(slice(along[0], along[-1] + 1) for along in used)], 1).astype(np.uint8)
    return Image(values, whole.grid.window([along[0] - 1 for along in used], values.shape))


def fill(node: Node, model: Node, keys: Sequence[str], images: Sequence[Image]) -> None:
    """Gives an empty node the segments of `model` with these keys, shaped as `images`."""
    for key, image in zip(keys, images, strict=True):
        segment = slicer.vtkSegment()
        segment.DeepCopyMetadata(model.GetSegmentation().GetSegment(key))
        segment.SetLabelValue(1)
        segment.AddRepresentation(LABELMAP, oriented(image, images[0].grid))
        node.GetSegmentation().AddSegment(segment, key)


def add(node: Node, name: str, image: Image, colour: Sequence[float]) -> None:
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(*colour)
    segment.AddRepresentation(LABELMAP, oriented(image, image.grid))
    node.GetSegmentation().AddSegment(segment)


def oriented(image: Image, lattice: Grid) -> Any:
    """Segments that lie on one lattice share its origin, and differ in their extents."""
    first = np.rint(map_points(lattice.inverse, image.grid.matrix[:3, 3]))
    if not np.allclose(lattice.window(first, image.grid.shape).matrix, image.grid.matrix, atol=1e-4):
        lattice, first = image.grid, np.zeros(3)
    data = space.image_data(image.values, slicer.vtkOrientedImageData())
    data.SetExtent(
        [
            int(end)
            for low, count in zip(first[::-1], image.grid.shape[::-1], strict=True)
            for end in (low, low + count - 1)
        ]
    )
    data.SetImageToWorldMatrix(space.ijk_to_ras(lattice))
    return data


def drawn_on(node: Node) -> Node:
    """The volume that a segmentation was drawn on, if it says."""
    is_segmentation = node.IsA("vtkMRMLSegmentationNode")
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()) if is_segmentation else None


def volume_ml(image: Image) -> float:
    return float(np.count_nonzero(image.values) * abs(np.linalg.det(image.grid.matrix)) / 1000)
