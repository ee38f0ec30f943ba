"""Volumes in and out."""

from collections.abc import Collection
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.kinds import KIND_OF_MODALITY, Kind, kind_of_values
from mrfreg.worker import exchange
from MRFRegistrationLib.nodes import space
from MRFRegistrationLib.nodes.space import Node

_KEPT = 2
_resampled: dict[tuple[object, ...], Image] = {}
"""The last volumes seen under non-linear parents, as unevenly sliced CT is. Resampling one stalls the window."""


def stored(node: Node) -> Image:
    """A volume without its parent transforms. The voxels are a live view."""
    data = node.GetImageData()
    if data is None or data.GetPointData().GetScalars() is None or not data.GetNumberOfPoints():
        raise InputError(_("A selected volume has no voxels."))
    return image_of(data, space.matrix_from(node.GetIJKToRASMatrix))


def image_of(data: Any, ijk_to_ras: Any) -> Image:
    values = space.array_of(data)
    return Image(values, space.grid_from(ijk_to_ras, values.shape).window(data.GetExtent()[4::-2], values.shape[:3]))


def seen(node: Node, skipped: Collection[Node] = ()) -> Image:
    """A volume as it is seen, under its parent transforms."""
    image, to_world = stored(node), space.to_world(node, skipped)
    if space.linear_part(to_world) is not None:
        return placed(image, to_world, Kind.QUANTITY)  # nothing is resampled, so the kind does not matter
    key = exchange.digest(image), is_labels(node), *(part.GetMTime() for part in space.chain(node, skipped))
    _resampled[key] = _resampled.pop(key) if key in _resampled else placed(image, to_world, kind_of(node))
    for old in list(_resampled)[:-_KEPT]:
        del _resampled[old]
    return _resampled[key]


def forget_resampled() -> None:
    _resampled.clear()


def corners(node: Node, skipped: Collection[Node] = ()) -> list[Any]:
    """The RAS corners of a volume as it is seen; none if there is no volume."""
    if node is None or node.GetImageData() is None or node.GetImageData().GetPointData().GetScalars() is None:
        return []
    return list(space.transformed(space.to_world(node, skipped), space.SIGNS * stored(node).grid.corners).tolist())


def is_labels(node: Node) -> bool:
    return bool(node.IsA("vtkMRMLLabelMapVolumeNode"))


def kind_of(node: Node) -> Kind:
    """By the node's class, or what DICOM said of it; otherwise by its values."""
    hierarchy = node.GetScene().GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    modality = hierarchy.GetItemAttribute(item, "DICOM.Modality") if item else ""
    if is_labels(node):
        return Kind.LABELS
    if node.GetAttribute("DicomRtImport.DoseVolume"):
        return Kind.DOSE
    if (values := stored(node).values).ndim > 3:
        return Kind.VECTORS
    return KIND_OF_MODALITY.get(modality) or kind_of_values(values, 2 if len(values) == 1 else 3)


def placed(image: Image, to_world: Any, kind: Kind) -> Image:
    """A linear transform changes only the geometry. Any other resamples onto a grid that holds the whole image."""
    if (matrix := space.linear_part(to_world)) is not None:
        return Image(image.values, Grid(image.grid.shape, space.FLIP @ matrix @ space.FLIP @ image.grid.matrix))
    lattice = image.grid.lattice(9)
    index = map_points(image.grid.inverse, space.SIGNS * space.transformed(to_world, space.SIGNS * lattice))
    first, last = np.floor(index.min(0) + 0.25), np.ceil(index.max(0) - 0.25)
    return resliced(image, to_world.GetInverse(), image.grid.window(first, last - first + 1), kind)


def resliced(image: Image, to_image: Any, grid: Grid, kind: Kind) -> Image:
    """`image` on `grid`, where the VTK transform `to_image` takes the grid's RAS points to the image's."""
    chain = vtk.vtkGeneralTransform()
    chain.PostMultiply()
    to_ijk = space.ijk_to_ras(image.grid)
    to_ijk.Invert()
    for part in (space.ijk_to_ras(grid), to_image, to_ijk):
        chain.Concatenate(part)
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(space.image_data(image.values))
    reslice.SetResliceTransform(chain)
    reslice.SetInterpolationMode(vtk.VTK_RESLICE_NEAREST if kind is Kind.LABELS else vtk.VTK_RESLICE_LINEAR)
    reslice.SetBackgroundLevel(kind.fill(image.values))
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([end for count in grid.shape[::-1] for end in (0, count - 1)])
    reslice.Update()
    return Image(space.array_of(reslice.GetOutput()).copy(), grid)


def fill(node: Node, image: Image) -> None:
    """Gives an output node these voxels, in world coordinates."""
    with slicer.util.NodeModify(node):
        node.SetAndObserveTransformNodeID(None)
        node.SetIJKToRASMatrix(space.ijk_to_ras(image.grid))
        node.SetAndObserveImageData(space.image_data(image.values))


def fill_field(node: Node, field: Image) -> None:
    """Turns the field into the RAS vectors that a node holds. Marked as spatial, they are saved as ITK's LPS ones."""
    node.SetVoxelVectorType(slicer.vtkMRMLVolumeNode.VoxelVectorTypeSpatial)
    for component in (0, 1):
        np.negative(field.values[..., component], out=field.values[..., component])
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(0)  # its histogram would stall the window after every run
    most_mm = float(np.abs(field.values[::4, ::4, ::4]).max(initial=1))
    node.GetDisplayNode().SetWindowLevelMinMax(-most_mm, most_mm)
    fill(node, field)


def look_like(node: Node, model: Node) -> None:
    """Gives a volume that has no display yet the window, level and colours of `model`."""
    if node.GetDisplayNode():
        return
    node.CreateDefaultDisplayNodes()
    display, other = node.GetDisplayNode(), model.GetDisplayNode()
    if display and other and display.GetClassName() == other.GetClassName():
        display.CopyContent(other)
        display.SetAndObserveColorNodeID(other.GetColorNodeID())
        if display.IsA("vtkMRMLScalarVolumeDisplayNode") and other.GetWindow() > 0:
            display.SetAutoWindowLevel(0)
            display.SetWindowLevel(other.GetWindow(), other.GetLevel())
