"""Transform nodes in and out. The engine's fixed-to-moving map is the node's transform from its parent."""

from typing import Any

import numpy as np
import slicer
import vtk

from mrfreg.image.grid import Grid, Image
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.plain import PlainTransform
from MRFRegistrationLib.nodes import space
from MRFRegistrationLib.nodes.space import FLIP, SIGNS, Node

_FIELD_POINTS = 100
_INTERPOLATION = "MRFRegistration.Interpolation"


def fill(node: Node, transform: PlainTransform) -> None:
    linear = vtk.vtkTransform()
    linear.SetMatrix(slicer.util.vtkMatrixFromArray(FLIP @ transform.matrix @ FLIP))
    whole = linear
    if vectors := transform.coefficients or transform.field:
        whole = vtk.vtkGeneralTransform()
        whole.PostMultiply()
        whole.Concatenate(_bending(vectors, transform))
        whole.Concatenate(linear)
    node.SetAttribute(_INTERPOLATION, "linear") if transform.field else node.RemoveAttribute(_INTERPOLATION)
    node.SetAndObserveTransformFromParent(whole)


def keep_linear(node: Node) -> None:
    """Slicer loads every field as cubic, which would ring where layers slide."""
    for part in _parts(node) if node.GetAttribute(_INTERPOLATION) else ():
        if part.IsA("vtkOrientedGridTransform") and part.GetInterpolationMode() != vtk.VTK_LINEAR_INTERPOLATION:
            part.SetInterpolationModeToLinear()


def _parts(node: Node) -> list[Any]:
    collection = vtk.vtkCollection()
    slicer.vtkMRMLTransformNode.FlattenGeneralTransform(collection, node.GetTransformFromParent())
    return [collection.GetItemAsObject(n) for n in range(collection.GetNumberOfItems())]


def _bending(vectors: Image, transform: PlainTransform) -> Any:
    grid = vectors.grid
    data = space.image_data(vectors.values * SIGNS.astype(np.float64))
    data.SetOrigin(SIGNS * grid.matrix[:3, 3])
    data.SetSpacing(grid.spacing_mm[::-1])
    direction = np.eye(4)
    direction[:3, :3] = SIGNS[:, None] * grid.axes[:, ::-1]
    if transform.field:
        bending = slicer.vtkOrientedGridTransform()
        bending.SetDisplacementGridData(data)
        bending.SetInterpolationModeToLinear()
    else:
        bending = slicer.vtkOrientedBSplineTransform()
        bending.SetCoefficientData(data)
        bending.SetBorderModeToZero() if transform.fades_out else bending.SetBorderModeToEdge()
    bending.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(direction))
    return bending


def exact(node: Node) -> PlainTransform | None:
    """The node's own transform, if it is linear or laid out as `fill` leaves it."""
    whole = node.GetTransformFromParent()
    if (matrix := space.linear_part(whole)) is not None:
        return PlainTransform(FLIP @ matrix @ FLIP)
    bending, *rest = _parts(node)
    matrices = [later for part in rest if (later := space.linear_part(part)) is not None]
    is_field = bending.IsA("vtkOrientedGridTransform")
    if not (is_field or bending.IsA("vtkOrientedBSplineTransform")) or len(matrices) < len(rest):
        return None
    bending.Update()
    bulk = None if is_field else bending.GetBulkTransformMatrix()
    if bending.GetInverseFlag() or bending.GetDisplacementScale() != 1 or (bulk and not bulk.IsIdentity()):
        return None
    matrix, data = np.eye(4), bending.GetDisplacementGrid() if is_field else bending.GetCoefficientData()
    if data is None or (is_field and bending.GetDisplacementShift()):
        return None
    for later in matrices:
        matrix = later @ matrix
    to_ras = space.matrix_from(lambda out: out.DeepCopy(bending.GetGridDirectionMatrix() or vtk.vtkMatrix4x4()))
    to_ras = to_ras @ np.diag([*data.GetSpacing(), 1])
    to_ras[:3, 3] = data.GetOrigin()
    values = (space.array_of(data) * SIGNS).astype(np.float32) + np.float32(0)
    vectors = Image(values, space.grid_from(to_ras, values.shape))
    if is_field:
        return PlainTransform(FLIP @ matrix @ FLIP, field=vectors)
    plain = PlainTransform(FLIP @ matrix @ FLIP, vectors)
    return plain if plain.fades_out else None


def read(node: Node, fixed: Grid) -> PlainTransform:
    """Any node's own transform: exactly where possible, and otherwise sampled over the fixed scan."""
    if plain := exact(node):
        return plain
    grid = fixed.respaced(np.maximum(fixed.spacing_mm, fixed.extent_mm / _FIELD_POINTS))
    points = grid.points().reshape(-1, 3)
    shifts = SIGNS * space.transformed(node.GetTransformFromParent(), SIGNS * points) - points
    return PlainTransform(np.eye(4), field=Image(shifts.reshape(*grid.shape, 3).astype(np.float32), grid))


def probed(node: Node) -> Image:
    """Any node's transform at points throughout a body-sized space, to a hundredth of a millimetre."""
    grid = Grid((9, 9, 9), np.diag([60.0, 60.0, 60.0, 1.0])).window(-4, (9, 9, 9))
    mapped = space.transformed(node.GetTransformFromParent(), grid.points().reshape(-1, 3))
    return Image(np.rint(100 * mapped).astype(np.int64), grid)


def apart_mm(first: Node, second: Node, corners: list[Any]) -> Array:
    """How far two nodes' transforms differ, at points in the middle of the box with these RAS corners."""
    points = np.random.default_rng(0).dirichlet(np.full(len(corners), 0.7), 300) @ corners
    here, there = (space.transformed(node.GetTransformFromParent(), points) for node in (first, second))
    return np.asarray(np.linalg.norm(here - there, axis=1))


def show_handles(node: Node, is_on: bool) -> None:
    """For shifting and turning it in the views."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetEditorScalingSliceEnabled(False)
    display.SetEditorScalingEnabled(False)
    display.SetEditorSliceIntersectionVisibility(is_on)
    display.SetEditorVisibility(is_on)


def has_handles(node: Node) -> bool:
    return bool(node is not None and node.GetDisplayNode() and node.GetDisplayNode().GetEditorVisibility())
