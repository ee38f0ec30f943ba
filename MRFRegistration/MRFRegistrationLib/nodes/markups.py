"""Control points and regions of interest."""

from collections.abc import Collection

import numpy as np
import slicer

from mrfreg.image.grid import Image
from mrfreg.runtime.arrays import Array
from MRFRegistrationLib.nodes import space
from MRFRegistrationLib.nodes.space import Node


def placed_indices(node: Node) -> list[int]:
    count, defined = node.GetNumberOfControlPoints(), slicer.vtkMRMLMarkupsNode.PositionDefined
    return [n for n in range(count) if node.GetNthControlPointPositionStatus(n) == defined]


def seen(node: Node, skipped: Collection[Node] = ()) -> Array:
    """The placed points (n, 3) in LPS, under the node's parent transforms."""
    local = np.reshape([node.GetNthControlPointPosition(n) for n in placed_indices(node)], (-1, 3))
    return np.asarray(space.SIGNS * space.transformed(space.to_world(node, skipped), local)) if len(local) else local


def move(node: Node, points: Array) -> None:
    """Puts the node's placed points at LPS positions."""
    with slicer.util.NodeModify(node):
        for n, point in zip(placed_indices(node), points, strict=True):
            node.SetNthControlPointPosition(n, *(space.SIGNS * np.asarray(point)).tolist())


def is_shape(node: Node) -> bool:
    """A box or a plane, which can move only as a whole."""
    return bool(node.IsA("vtkMRMLMarkupsROINode") or node.IsA("vtkMRMLMarkupsPlaneNode"))


def seen_axes(node: Node, skipped: Collection[Node] = ()) -> Array:
    """A shape's centre, and a step from there along each of the node's axes, in LPS under its parent transforms."""
    return np.asarray(space.SIGNS * space.transformed(space.to_world(node, skipped), _axes(node)))


def move_axes(node: Node, points: Array) -> None:
    """Turns and shifts a shape so that the points of `seen_axes` come to these LPS positions."""
    points, motion = space.SIGNS * points, np.eye(4)
    motion[:3, :3] = (points[1:] - points[0]).T
    motion[:3, 3] = points[0] - motion[:3, :3] @ _axes(node)[0]
    node.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(motion))


def _axes(node: Node) -> Array:
    centre = [0.0] * 3
    node.GetCenter(centre)
    return np.asarray(centre + np.vstack([np.zeros(3), np.eye(3)]))


def box(node: Node) -> Image:
    """A region of interest, without its parent transforms, as voxels that fill it exactly."""
    count = 16
    to_object = np.diag([*np.array(node.GetSize()) / count, 1])
    to_object[:3, 3] = -np.diag(to_object)[:3] * (count - 1) / 2
    to_ras = slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix()) @ to_object
    return Image(np.full((count,) * 3, all(node.GetSize()), np.uint8), space.grid_from(to_ras, (count,) * 3))
