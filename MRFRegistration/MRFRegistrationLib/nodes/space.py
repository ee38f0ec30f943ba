"""Where a node is seen in the world."""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from mrfreg.image.grid import Grid
from mrfreg.runtime.arrays import Array

Node: TypeAlias = Any
FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
"""RAS to LPS, and back."""
SIGNS = np.array([-1, -1, 1], np.int8)
_REVERSED = [2, 1, 0, 3]


def grid_from(ijk_to_ras: Array, shape: tuple[int, ...]) -> Grid:
    return Grid(tuple(shape[:3]), (FLIP @ ijk_to_ras)[:, _REVERSED])


def ijk_to_ras(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray((FLIP @ grid.matrix)[:, _REVERSED])


def matrix_from(getter: Any) -> Array:
    """The matrix that a VTK method writes into its argument."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return np.asarray(slicer.util.arrayFromVTKMatrix(matrix))


def parents(node: Node, skipped: Collection[Node] = ()) -> list[Node]:
    """The transforms above a node, nearest first. Leaving out a run's own output is what keeps runs from stacking."""
    above = []
    while node := node.GetParentTransformNode():
        above += [] if node in skipped else [node]
    return above


def chain(node: Node, skipped: Collection[Node] = ()) -> list[Any]:
    """The VTK transforms that take a node to the world, in order."""
    return [parent.GetTransformToParent() for parent in parents(node, skipped)]


def to_world(node: Node, skipped: Collection[Node] = ()) -> Any:
    whole = vtk.vtkGeneralTransform()
    whole.PostMultiply()
    for part in chain(node, skipped):
        whole.Concatenate(part)
    return whole


def linear_part(transform: Any) -> Array | None:
    """The RAS matrix of a VTK transform, or None if it is not linear."""
    linear = vtk.vtkTransform()
    is_linear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear)
    return matrix_from(linear.GetMatrix) if is_linear else None


def transformed(transform: Any, ras: Array) -> Array:
    """Points (n, 3) through a VTK transform."""
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    target.SetDataTypeToDouble()
    source.SetData(numpy_support.numpy_to_vtk(np.ascontiguousarray(ras, float), deep=True))
    transform.TransformPoints(source, target)
    return np.array(numpy_support.vtk_to_numpy(target.GetData()))


def array_of(data: Any) -> Array:
    """A live view (k, j, i) of VTK image data, with a fourth axis if it has several components."""
    values = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars())
    return np.asarray(values.reshape(*data.GetDimensions()[::-1], *values.shape[1:]))


def image_data(values: Array, data: Any = None) -> Any:
    """A copy of `values` as VTK image data, in `data` if that is given."""
    data = vtk.vtkImageData() if data is None else data
    data.SetDimensions(values.shape[2::-1])
    data.AllocateScalars(numpy_support.get_vtk_array_type(values.dtype), int(np.prod(values.shape[3:])))
    array_of(data)[...] = values
    return data
